//! Knows a file by its content, and so finds where an earlier run left it, whatever it is called now.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use super::reader::unzipped;
use super::rotated::{Folders, Neighbour};
use super::source::Source;
use crate::cli::terminal::{self, Level};
use crate::codec::{Chunk, DecodePlan};
use crate::input::saved::{Bookmark, HEAD, Prefix, SavedCalendar};
use crate::pipeline::read_towards;

/// Where to begin a file whose place is kept.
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

fn absolute(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).to_string_lossy().into()
}

/// A start for each source that is a named file. What was rotated away since `saved_at` is added before the file
/// that took its name. `known` is oldest first, and loses the bookmarks that are taken up.
pub fn place(
    sources: Vec<Source>,
    known: &mut Vec<Bookmark>,
    saved_at: Option<SystemTime>,
    plan: &DecodePlan,
) -> Vec<(Source, Option<Start>)> {
    // A file that cannot be read is reported when its turn comes.
    let find = |source| recognise(path_of(source)?, known).ok()?;
    let found: Vec<Option<usize>> = sources.iter().map(find).collect();
    let mut placing = Placing {
        known,
        saved_at,
        calendar: first_calendar(known, plan),
        taken: found.iter().flatten().copied().collect(),
        paths: sources.iter().filter_map(path_of).map(absolute).collect(),
        folders: Folders::default(),
        placed: Vec::new(),
    };
    for (source, found) in sources.into_iter().zip(found) {
        let start = path_of(&source).map(|path| placing.start_after_rotated(path, found));
        placing.placed.push((source, start));
    }
    let (Placing { taken, placed, .. }, mut numbers) = (placing, 0..);
    known.retain(|old| numbers.next().is_some_and(|at| !taken.contains(&at)) && old.reached.prefix.length > 0);
    placed
}

fn path_of(source: &Source) -> Option<&Path> {
    match source {
        Source::File { path, .. } => path.as_deref(),
        _ => None,
    }
}

struct Placing<'a> {
    known: &'a [Bookmark],
    saved_at: Option<SystemTime>,
    /// For a file that has no bookmark.
    calendar: SavedCalendar,
    /// Which of `known` have a file.
    taken: Vec<usize>,
    /// Of the files that are to be read.
    paths: HashSet<String>,
    folders: Folders,
    placed: Vec<(Source, Option<Start>)>,
}

impl Placing<'_> {
    /// Adds what was rotated away from `path`, and gives the start of what is there now, whose bookmark is `found`.
    fn start_after_rotated(&mut self, path: &Path, found: Option<usize>) -> Start {
        let name = absolute(path);
        let namesake = self.known.iter().rposition(|bookmark| bookmark.path == name);
        let is_unfound = |old: &usize| !self.taken.contains(old) && self.known[*old].reached.prefix.length > 0;
        if let Some(old) = namesake.filter(|old| found.is_none() && is_unfound(old)) {
            self.add_moved(path, old);
        }
        self.add_missed(path, namesake.and(self.saved_at));
        Start { is_first: found.or(namesake).is_none(), ..self.start(path, found, path) }
    }

    /// Looks beside `path` for the file that was there when the bookmark `old` was made.
    fn add_moved(&mut self, path: &Path, old: usize) {
        let cause = format!("{} is not the file that was read before, and is read from its start", path.display());
        let is_old =
            |other: &Neighbour| recognise(&other.path, &self.known[old..=old]).is_ok_and(|found| found.is_some());
        let Some(moved) = self.folders.neighbours(path).into_iter().find(is_old) else {
            return terminal::say(Level::Note, &cause, "if the old one was moved and had more to read, name it too");
        };
        terminal::say(Level::Note, &format!("{cause}; the old one goes on in {}", moved.path.display()), "");
        self.paths.insert(absolute(&moved.path));
        self.add_rotated(moved, Some(old), path);
    }

    /// Content cannot lead to these: the log was empty, was rotated again, or a run stopped while finishing one.
    fn add_missed(&mut self, path: &Path, last_read: Option<SystemTime>) {
        let is_new = |other: &Neighbour| last_read.is_some_and(|time| other.written >= time);
        let is_unfinished = |other: &Neighbour| {
            let name = absolute(&other.path);
            let old = self.known.iter().rfind(|old| old.path == name);
            old.is_some_and(|old| !old.reached.ended || old.reached.prefix.length < other.size)
        };
        for rotated in self.folders.rotations(path, |other| is_new(other) || is_unfinished(other)) {
            if !self.paths.insert(absolute(&rotated.path)) {
                continue;
            }
            if is_new(&rotated) {
                let cause = format!("{} has been written since the last run, and is read too", rotated.path.display());
                terminal::say(Level::Note, &cause, "");
            }
            let old = recognise(&rotated.path, self.known).ok().flatten();
            self.add_rotated(rotated, old, path);
        }
    }

    fn add_rotated(&mut self, Neighbour { path, size, .. }: Neighbour, old: Option<usize>, log: &Path) {
        let start = Start { is_rotated: true, ..self.start(&path, old, log) };
        self.placed.push((Source::File { path: Some(path), size }, Some(start)));
        self.taken.extend(old);
    }

    /// A file with no bookmark has the format of the `log` that it is, or was rotated from.
    fn start(&self, path: &Path, old: Option<usize>, log: &Path) -> Start {
        let fresh = || Bookmark { path: absolute(log), calendar: self.calendar, ..Bookmark::default() };
        let mut bookmark = old.map_or_else(fresh, |old| self.known[old].clone());
        let former_path = std::mem::replace(&mut bookmark.path, absolute(path));
        Start { bookmark, former_path, is_first: false, is_rotated: false }
    }
}

/// `year` is the one in which a log starts, so its next file goes on counting from its last.
fn first_calendar(known: &[Bookmark], plan: &DecodePlan) -> SavedCalendar {
    let year = plan.program.input.year.map(i32::from);
    let counted = known.iter().map(|old| old.calendar).filter(|old| year.is_some() && old.first_year == year);
    let SavedCalendar { first_year, years_passed, month, .. } =
        counted.max_by_key(|old| old.recent[0]).unwrap_or_default();
    SavedCalendar { first_year, years_passed, month, ..SavedCalendar::default() }
}

/// The longest of the bookmarks that the file starts with.
fn recognise(path: &Path, known: &[Bookmark]) -> io::Result<Option<usize>> {
    let (mut bytes, mut head) = (unzipped(File::open(path)?)?.bytes, Vec::new());
    bytes.by_ref().take(HEAD).read_to_end(&mut head)?;
    let has_head = |Prefix { length, head: checksum, .. }: Prefix| {
        length > 0 && head.get(..length.min(HEAD) as usize).is_some_and(|head| crc32fast::hash(head) == checksum)
    };
    let mut candidates: Vec<usize> = (0..known.len()).filter(|at| has_head(known[*at].reached.prefix)).collect();
    candidates.sort_by_key(|at| known[*at].reached.prefix.length);
    let (mut bytes, mut read, mut chunk) = (head.chain(bytes), Prefix::default(), Chunk::default());
    let mut longest = None;
    for candidate in candidates {
        let wanted = known[candidate].reached.prefix;
        while read_towards(wanted, &mut bytes, &mut read, &mut chunk)? {}
        longest = if read == wanted { Some(candidate) } else { longest };
    }
    Ok(longest)
}
