//! Knows a file by its content, and so finds where an earlier run left it, whatever it is called now.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::reader::{CHUNK, unzipped};
use super::source::Source;
use crate::cli::terminal::{self, Level};
use crate::input::saved::{Bookmark, HEAD, Prefix, SavedCalendar};
use crate::input::{Chunk, Plan};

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

/// A start for each source that is a named file. The rest of a file that was rotated away is added before the file
/// that took its name. `known` is oldest first, and loses the bookmarks that are taken up.
pub fn place(sources: Vec<Source>, known: &mut Vec<Bookmark>, plan: &Plan) -> Vec<(Source, Option<Start>)> {
    let path_of = |source: &Source| match source {
        Source::File { path, .. } => path.clone(),
        _ => None,
    };
    // A file that cannot be read is reported when its turn comes.
    let find = |source| recognise(&path_of(source)?, known).ok()?;
    let found: Vec<Option<usize>> = sources.iter().map(find).collect();
    let mut taken: Vec<usize> = found.iter().flatten().copied().collect();
    let start = |path: &Path, bookmark: &Bookmark| Start {
        bookmark: Bookmark { path: absolute(path), ..bookmark.clone() },
        former_path: bookmark.path.clone(),
        is_first: false,
        is_rotated: false,
    };
    let mut placed = Vec::new();
    for (source, found) in sources.into_iter().zip(found) {
        let Some(path) = path_of(&source) else {
            placed.push((source, None));
            continue;
        };
        if let Some(found) = found {
            placed.push((source, Some(start(&path, &known[found]))));
            continue;
        }
        let name = absolute(&path);
        let namesake = known.iter().rposition(|bookmark| bookmark.path == name);
        if let Some(old) = namesake.filter(|old| !taken.contains(old) && known[*old].reached.prefix.length > 0) {
            let cause = format!("{} is not the file that was read before, and is read from its start", path.display());
            if let Some((rotated, size)) = find_rotated(&path, &known[old]) {
                terminal::say(Level::Note, &format!("{cause}; the old one goes on in {}", rotated.display()), "");
                let start = Start { is_rotated: true, ..start(&rotated, &known[old]) };
                placed.push((Source::File { path: Some(rotated), size }, Some(start)));
                taken.push(old);
            } else {
                terminal::say(Level::Note, &cause, "if the old one was moved and had more to read, name it too");
            }
        }
        let fresh = Bookmark { path: name, calendar: first_calendar(known, plan), ..Bookmark::default() };
        placed.push((source, Some(Start { is_first: namesake.is_none(), ..start(&path, &fresh) })));
    }
    let mut numbers = 0..;
    known.retain(|old| numbers.next().is_some_and(|at| !taken.contains(&at)) && old.reached.prefix.length > 0);
    placed
}

/// `year` is the one in which a log starts, so its next file goes on counting from its last.
fn first_calendar(known: &[Bookmark], plan: &Plan) -> SavedCalendar {
    let year = plan.program.input.year.map(i32::from);
    let counted = known.iter().map(|old| old.calendar).filter(|old| year.is_some() && old.first_year == year);
    let SavedCalendar { first_year, years_passed, month, .. } =
        counted.max_by_key(|old| old.recent[0]).unwrap_or_default();
    SavedCalendar { first_year, years_passed, month, ..SavedCalendar::default() }
}

/// The longest of the bookmarks that the file starts with.
fn recognise(path: &Path, known: &[Bookmark]) -> io::Result<Option<usize>> {
    let (mut bytes, mut head) = (unzipped(File::open(path)?)?.0, Vec::new());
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

/// Reads a chunk that does not pass the end of `wanted`, and says whether there was one.
pub fn read_towards(wanted: Prefix, bytes: &mut impl Read, read: &mut Prefix, chunk: &mut Chunk) -> io::Result<bool> {
    let most = wanted.length.saturating_sub(read.length).min(CHUNK as u64);
    let length = io::copy(&mut bytes.take(most), &mut chunk.space(most as usize))?;
    chunk.filled(length as usize);
    read.extend(chunk.bytes());
    Ok(length > 0)
}

/// Looks beside `path`, among the names that start as its does: `app.log.1`, `app-0325.log.gz`.
fn find_rotated(path: &Path, bookmark: &Bookmark) -> Option<(PathBuf, u64)> {
    let stem = path.file_stem()?.as_encoded_bytes();
    let entries = fs::read_dir(std::path::absolute(path).ok()?.parent()?).ok()?.flatten();
    let names = entries.map(|entry| entry.file_name()).filter(|name| name.as_encoded_bytes().starts_with(stem));
    let mut paths: Vec<PathBuf> = names.map(|name| path.with_file_name(name)).collect();
    paths.sort();
    paths.into_iter().find_map(|path| {
        let size = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
        recognise(&path, std::slice::from_ref(bookmark)).ok()?.map(|_| (path, size))
    })
}
