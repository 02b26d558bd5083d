//! Follows the files that fit some names and globs, for a broker: they come and go, and their positions are stored.

mod scan;

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use self::scan::Version;
use super::checkpoints::MAX_CLOSED_FILES;
use super::inputs::Inputs;
use crate::codec::{Batch, DecodePlan};
use crate::connectors::Reporter;
use crate::event::Nanos;
use crate::pipeline::{Bookmark, Next};

/// Positions, in rows that can be stored one at a time. An empty row is one to delete.
pub type BookmarkRows = BTreeMap<u64, Vec<Bookmark>>;

/// The row of the files that are no longer read. Each open file has one of its own.
const CLOSED_ROW: u64 = 0;

pub struct FileSet {
    patterns: Vec<Pattern>,
    plan: Arc<DecodePlan>,
    reporter: Reporter,
    groups: Vec<Group>,
    /// Oldest first.
    closed: Vec<Bookmark>,
    /// The files that have been read to their end or have failed, as they were then.
    done: HashMap<PathBuf, Done>,
    changed_rows: BookmarkRows,
    next_row: u64,
}

struct Pattern {
    path: PathBuf,
    /// Why it stands for no file, if it does not.
    absence: Option<String>,
}

/// Files that were opened together.
struct Group {
    inputs: Inputs,
    /// One for each input.
    files: Vec<Member>,
}

/// A file of a group.
struct Member {
    path: PathBuf,
    pattern: usize,
    /// As it was when it was opened.
    version: Option<Version>,
    row: u64,
    is_open: bool,
    /// It may have more to read.
    has_backlog: bool,
    /// The time of its latest event.
    latest: Nanos,
}

struct Done {
    pattern: usize,
    version: Option<Version>,
    /// Why it failed, and when.
    failure: Option<(String, Instant)>,
}

pub struct FileBatch {
    /// The position among the patterns of the one that its file fits.
    pub pattern: usize,
    pub name: String,
    pub batch: Box<Batch>,
}

/// How the files of one pattern are doing.
#[derive(Clone, Default)]
pub struct PatternState {
    pub failure: Option<String>,
    pub unread_bytes: u64,
}

impl FileSet {
    /// Goes on from the `stored` positions, which were last known to be current at `saved_at`. With `from_end`, files
    /// that have none are followed from their end.
    pub fn open(
        patterns: &[PathBuf],
        plan: Arc<DecodePlan>,
        stored: &BookmarkRows,
        saved_at: Option<SystemTime>,
        from_end: bool,
        reporter: &Reporter,
    ) -> FileSet {
        let mut set = FileSet {
            patterns: patterns.iter().map(|path| Pattern { path: path.clone(), absence: None }).collect(),
            plan,
            reporter: Arc::clone(reporter),
            groups: Vec::new(),
            closed: stored.values().flatten().cloned().collect(),
            done: HashMap::new(),
            changed_rows: stored.keys().map(|row| (*row, Vec::new())).collect(),
            next_row: CLOSED_ROW + 1,
        };
        set.open_new_files(saved_at, from_end);
        set.add_closed([]);
        set
    }

    /// Makes [`FileSet::next`] look again at the files that it has read to their end.
    pub fn poll_all(&mut self) {
        for file in self.groups.iter_mut().flat_map(|group| &mut group.files) {
            file.has_backlog = file.is_open;
        }
    }

    /// The time that the file which is furthest behind has got to. `None` if all are read to their end.
    pub fn backlog_from(&self) -> Option<Nanos> {
        self.furthest_behind().map(|(group, input)| self.groups[group].files[input].latest)
    }

    fn furthest_behind(&self) -> Option<(usize, usize)> {
        let files = self.groups.iter().enumerate().flat_map(|(number, group)| {
            group.files.iter().enumerate().map(move |(input, file)| ((number, input), file))
        });
        files.filter(|(_, file)| file.has_backlog).min_by_key(|(_, file)| file.latest).map(|(place, _)| place)
    }

    /// The next batch of the file that is furthest behind, so that they keep pace with each other.
    pub fn next(&mut self, mut spare: impl FnMut() -> Box<Batch>) -> Option<FileBatch> {
        loop {
            let (group, input) = self.furthest_behind()?;
            let Group { inputs, files } = &mut self.groups[group];
            let next = inputs.pull(input as u32, spare());
            let (reading, file) = (&mut inputs.list[input], &mut files[input]);
            let left_behind = reading.followed().and_then(|followed| followed.closed_file.take());
            let batch = match next {
                Ok(Next::Batch(batch)) => batch,
                Ok(Next::Pending) => {
                    file.has_backlog = reading.followed().is_none();
                    continue;
                }
                Ok(Next::Ended) => {
                    self.close(group, input, None);
                    continue;
                }
                Err(error) => {
                    let cause = scan::describe(&file.path, &error.into());
                    self.close(group, input, Some(cause));
                    continue;
                }
            };
            file.latest = batch.rows.last().map_or(file.latest, |row| row.time.max(file.latest));
            // No position can name a part of a sort, so a crash then reads the file again.
            if !reading.is_merging() {
                self.changed_rows.insert(file.row, reading.bookmarks().collect());
            }
            let found = FileBatch { pattern: file.pattern, name: reading.name.clone(), batch };
            if left_behind.is_some() {
                self.add_closed(left_behind);
            }
            return Some(found);
        }
    }

    fn close(&mut self, group: usize, input: usize, failure: Option<String>) {
        let Group { inputs, files } = &mut self.groups[group];
        let (reading, file) = (&mut inputs.list[input], &mut files[input]);
        let bookmarks = reading.bookmarks();
        reading.end();
        (file.is_open, file.has_backlog) = (false, false);
        self.changed_rows.insert(file.row, Vec::new());
        let failure = failure.map(|cause| (cause, Instant::now()));
        self.done.insert(file.path.clone(), Done { pattern: file.pattern, version: file.version, failure });
        self.add_closed(bookmarks);
    }

    fn add_closed(&mut self, bookmarks: impl IntoIterator<Item = Bookmark>) {
        self.closed.extend(bookmarks);
        self.closed.drain(..self.closed.len().saturating_sub(MAX_CLOSED_FILES));
        self.changed_rows.insert(CLOSED_ROW, self.closed.clone());
    }

    /// The rows that have changed. They are to be stored together with the batches so far.
    pub fn take_changed_rows(&mut self) -> BookmarkRows {
        std::mem::take(&mut self.changed_rows)
    }

    /// One for each pattern.
    pub fn states(&mut self) -> Vec<PatternState> {
        let mut states: Vec<PatternState> = self
            .patterns
            .iter()
            .map(|pattern| PatternState { failure: pattern.absence.clone(), unread_bytes: 0 })
            .collect();
        let mut failures: Vec<_> =
            self.done.values().filter_map(|it| Some((&it.failure.as_ref()?.0, it.pattern))).collect();
        failures.sort_unstable();
        for (cause, pattern) in failures {
            states[pattern].failure.get_or_insert_with(|| cause.clone());
        }
        for Group { inputs, files } in &mut self.groups {
            for (reading, file) in inputs.list.iter_mut().zip(files) {
                let open_files = reading.followed().into_iter().flat_map(|followed| followed.open_files());
                let unread = open_files.map(|open| open.length().unwrap_or(0).saturating_sub(open.offset()));
                states[file.pattern].unread_bytes += unread.sum::<u64>();
            }
        }
        states
    }
}
