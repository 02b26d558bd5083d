//! Recognises a file by its content, and so finds where an earlier run left it, whatever it is called now.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::decompressed;
use super::rotated::{Folders, Neighbour};
use crate::codec::{Chunk, HEAD_LENGTH, Prefix};
use crate::pipeline::{Bookmark, DateState, read_towards};

/// Where to begin a file whose position is kept.
#[derive(Clone)]
pub struct Start {
    pub bookmark: Bookmark,
    /// The path under which it was last read, which is what says its format.
    pub former_path: String,
    /// No run has read it, or another file of its name.
    pub is_first: bool,
    /// It was rotated away, so it is not followed and will not grow.
    pub is_rotated: bool,
}

/// How one of the named files goes on.
pub struct ResumedFile {
    /// What was rotated away from its name and has more to read. These come before it.
    pub rotated: Vec<RotatedFile>,
    pub start: Start,
    /// What the user should be told, and any remedy.
    pub notes: Vec<(String, &'static str)>,
}

pub struct RotatedFile {
    pub path: PathBuf,
    pub size: u64,
    pub start: Start,
}

/// Gives one entry for each of `paths`. `bookmarks` were saved at `saved_at`, are oldest first, and lose those that
/// are taken up. `year_of` gives the `year` of a file's settings.
pub fn resume(
    paths: &[&Path],
    bookmarks: &mut Vec<Bookmark>,
    saved_at: Option<SystemTime>,
    year_of: &dyn Fn(&Path) -> Option<i16>,
) -> Vec<ResumedFile> {
    // A file that cannot be read is reported when its turn comes.
    let found: Vec<Option<usize>> = paths.iter().map(|path| recognise(path, bookmarks).ok().flatten()).collect();
    let mut search = Search {
        bookmarks,
        saved_at,
        year_of,
        taken: found.iter().flatten().copied().collect(),
        paths: paths.iter().map(|path| absolute(path)).collect(),
        folders: Folders::default(),
    };
    let resumed = paths.iter().zip(found).map(|(path, found)| search.resume_file(path, found)).collect();
    let taken = search.taken;
    let all = std::mem::take(bookmarks).into_iter().enumerate();
    let left = all.filter(|(index, bookmark)| !taken.contains(index) && bookmark.position.prefix.length > 0);
    bookmarks.extend(left.map(|(_, bookmark)| bookmark));
    resumed
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into()
}

struct Search<'a> {
    bookmarks: &'a [Bookmark],
    saved_at: Option<SystemTime>,
    year_of: &'a dyn Fn(&Path) -> Option<i16>,
    /// The bookmarks that have a file.
    taken: HashSet<usize>,
    /// Of the files that are to be read.
    paths: HashSet<String>,
    folders: Folders,
}

impl Search<'_> {
    /// `found` is the bookmark of what is at `path` now.
    fn resume_file(&mut self, path: &Path, found: Option<usize>) -> ResumedFile {
        let name = absolute(path);
        let namesake = self.bookmarks.iter().rposition(|bookmark| bookmark.path == name);
        let start = Start { is_first: found.is_none() && namesake.is_none(), ..self.start(path, found, path) };
        let mut resumed = ResumedFile { rotated: Vec::new(), start, notes: Vec::new() };
        if let (None, Some(old)) = (found, namesake)
            && !self.taken.contains(&old)
            && self.bookmarks[old].position.prefix.length > 0
        {
            self.find_moved(path, old, &mut resumed);
        }
        self.find_missed(path, namesake.and(self.saved_at), &mut resumed);
        resumed
    }

    /// Looks beside `path` for the file that was there when the bookmark `old` was made.
    fn find_moved(&mut self, path: &Path, old: usize, resumed: &mut ResumedFile) {
        let cause = format!("{} is not the file that was read before, and is read from its start", path.display());
        let is_old =
            |other: &Neighbour| recognise(&other.path, &self.bookmarks[old..=old]).is_ok_and(|found| found.is_some());
        let Some(moved) = self.folders.neighbours(path).into_iter().find(is_old) else {
            resumed.notes.push((cause, "if the old one was moved and had more to read, name it too"));
            return;
        };
        resumed.notes.push((format!("{cause}; the old one goes on in {}", moved.path.display()), ""));
        self.paths.insert(absolute(&moved.path));
        resumed.rotated.push(self.take_rotated(moved, Some(old), path));
    }

    /// Finds by their names the rotations that no bookmark of `path` leads to: the log was empty, was rotated again,
    /// or a run stopped while finishing one.
    fn find_missed(&mut self, path: &Path, last_read: Option<SystemTime>, resumed: &mut ResumedFile) {
        let is_new = |other: &Neighbour| last_read.is_some_and(|time| other.written >= time);
        let is_unfinished = |other: &Neighbour| {
            let name = absolute(&other.path);
            let old = self.bookmarks.iter().rfind(|old| old.path == name);
            old.is_some_and(|old| !old.position.has_ended || old.position.prefix.length < other.size)
        };
        for rotated in self.folders.rotations(path, |other| is_new(other) || is_unfinished(other)) {
            if !self.paths.insert(absolute(&rotated.path)) {
                continue;
            }
            if is_new(&rotated) {
                let cause = format!("{} has been written since the last run, and is read too", rotated.path.display());
                resumed.notes.push((cause, ""));
            }
            let old = recognise(&rotated.path, self.bookmarks).ok().flatten();
            resumed.rotated.push(self.take_rotated(rotated, old, path));
        }
    }

    fn take_rotated(&mut self, Neighbour { path, size, .. }: Neighbour, old: Option<usize>, log: &Path) -> RotatedFile {
        self.taken.extend(old);
        let start = Start { is_rotated: true, ..self.start(&path, old, log) };
        RotatedFile { path, size, start }
    }

    /// A file with no bookmark has the format of the `log` that it is, or was rotated from.
    fn start(&self, path: &Path, old: Option<usize>, log: &Path) -> Start {
        let mut bookmark = match old {
            Some(old) => self.bookmarks[old].clone(),
            None => Bookmark {
                path: absolute(log),
                dates: first_dates(self.bookmarks, (self.year_of)(log)),
                ..Bookmark::default()
            },
        };
        let former_path = std::mem::replace(&mut bookmark.path, absolute(path));
        Start { bookmark, former_path, is_first: false, is_rotated: false }
    }
}

/// `year` is the one in which a log starts, so its next file goes on counting from its last.
fn first_dates(bookmarks: &[Bookmark], year: Option<i16>) -> DateState {
    let Some(year) = year else { return DateState::default() };
    let counted = bookmarks.iter().map(|old| old.dates).filter(|old| old.first_year == Some(year.into()));
    let latest = counted.max_by_key(|old| old.recent[0]).unwrap_or_default();
    DateState { first_year: latest.first_year, years: latest.years, ..DateState::default() }
}

/// The longest of the bookmarks that the file starts with.
fn recognise(path: &Path, bookmarks: &[Bookmark]) -> io::Result<Option<usize>> {
    let mut bytes = decompressed(File::open(path)?)?.bytes;
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_LENGTH).read_to_end(&mut head)?;
    let prefix_of = |index: usize| bookmarks[index].position.prefix;
    let has_head = |prefix: Prefix| {
        let own = head.get(..prefix.length.min(HEAD_LENGTH) as usize);
        prefix.length > 0 && own.is_some_and(|own| crc32fast::hash(own) == prefix.head_checksum)
    };
    let mut candidates: Vec<usize> = (0..bookmarks.len()).filter(|index| has_head(prefix_of(*index))).collect();
    candidates.sort_by_key(|index| prefix_of(*index).length);

    let mut bytes = head.chain(bytes);
    let mut read = Prefix::default();
    let mut chunk = Chunk::default();
    let mut longest = None;
    for candidate in candidates {
        while read_towards(prefix_of(candidate), &mut bytes, &mut read, &mut chunk)? {}
        if read == prefix_of(candidate) {
            longest = Some(candidate);
        }
    }
    Ok(longest)
}
