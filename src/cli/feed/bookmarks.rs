//! Knows a file by its content, and so finds where an earlier run left it, whatever it is called now.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use super::reader::{CHUNK, unzipped};
use super::rotated::{Folders, Neighbour};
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

/// A start for each source that is a named file. What was rotated away since `saved_at` is added before the file
/// that took its name. `known` is oldest first, and loses the bookmarks that are taken up.
pub fn place(
    sources: Vec<Source>,
    known: &mut Vec<Bookmark>,
    saved_at: Option<SystemTime>,
    plan: &Plan,
) -> Vec<(Source, Option<Start>)> {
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
    let fresh =
        |path: &Path| Bookmark { path: absolute(path), calendar: first_calendar(known, plan), ..Bookmark::default() };
    let mut paths: HashSet<String> = sources.iter().filter_map(path_of).map(|path| absolute(&path)).collect();
    let (mut placed, mut folders) = (Vec::new(), Folders::default());
    for (source, found) in sources.into_iter().zip(found) {
        let Some(path) = path_of(&source) else {
            placed.push((source, None));
            continue;
        };
        let name = absolute(&path);
        let namesake = known.iter().rposition(|bookmark| bookmark.path == name);
        let mut add_rotated = |Neighbour { path, size, .. }, bookmark: &Bookmark| {
            let start = Start { is_rotated: true, ..start(&path, bookmark) };
            placed.push((Source::File { path: Some(path), size }, Some(start)));
        };
        let is_unfound = |old: &usize| found.is_none() && !taken.contains(old) && known[*old].reached.prefix.length > 0;
        if let Some(old) = namesake.filter(is_unfound) {
            let cause = format!("{} is not the file that was read before, and is read from its start", path.display());
            let is_old =
                |other: &Neighbour| recognise(&other.path, &known[old..=old]).is_ok_and(|found| found.is_some());
            if let Some(rotated) = folders.neighbours(&path).into_iter().find(is_old) {
                terminal::say(Level::Note, &format!("{cause}; the old one goes on in {}", rotated.path.display()), "");
                paths.insert(absolute(&rotated.path));
                add_rotated(rotated, &known[old]);
                taken.push(old);
            } else {
                terminal::say(Level::Note, &cause, "if the old one was moved and had more to read, name it too");
            }
        }
        // Content cannot lead to these: the log was empty, was rotated again, or a run stopped while finishing one.
        let is_new = |other: &Neighbour| namesake.and(saved_at).is_some_and(|time| other.written >= time);
        let is_unfinished = |other: &Neighbour| {
            let name = absolute(&other.path);
            known
                .iter()
                .rfind(|old| old.path == name)
                .is_some_and(|old| !old.reached.ended || old.reached.prefix.length < other.size)
        };
        let missed = folders.rotations(&path, |other| is_new(other) || is_unfinished(other));
        for rotated in missed.into_iter().filter(|rotated| paths.insert(absolute(&rotated.path))) {
            if is_new(&rotated) {
                let cause = format!("{} has been written since the last run, and is read too", rotated.path.display());
                terminal::say(Level::Note, &cause, "");
            }
            let old = recognise(&rotated.path, known).ok().flatten();
            add_rotated(rotated, &old.map_or_else(|| fresh(&path), |old| known[old].clone()));
            taken.extend(old);
        }
        let own = found.map_or_else(|| fresh(&path), |found| known[found].clone());
        placed.push((source, Some(Start { is_first: found.or(namesake).is_none(), ..start(&path, &own) })));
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
