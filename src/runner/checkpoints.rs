//! Decides when a run's checkpoint is due, and keeps what it needs besides the open inputs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::journal_replay::JournalReplay;
use super::live::SharedJournal;
use crate::codec::Offsets;
use crate::event::Nanos;
use crate::pipeline::{Bookmark, Checkpoint, OrderCheckpoint};

/// How many files that are no longer read are remembered.
pub const MAX_CLOSED_FILES: usize = 10_000;
/// However large the state, the run goes on for this many times as long as it took to save.
const WORK_PER_SAVE: u32 = 9;

/// If none of this has changed, there is nothing new to save.
#[derive(Clone, Copy, PartialEq)]
pub struct Activity {
    pub records_read: u64,
    pub events_held: usize,
    pub clock: Option<Nanos>,
}

pub struct JournalProgress {
    pub journal: Arc<SharedJournal>,
    /// What an earlier run left in it, until that is taken.
    pub replay: Option<JournalReplay>,
    /// The number of the last record that the sequencer has had.
    pub taken: u64,
}

pub struct Checkpoints {
    pub journal: JournalProgress,
    /// Oldest first.
    closed_files: Vec<Bookmark>,
    /// Those of partitions that are no longer read stay, since a later run may read them again.
    pub offsets: Offsets,
    /// For each input, a name that lasts from run to run.
    input_names: Vec<String>,
    interval: Duration,
    last_saved: Instant,
    /// From the last to the next.
    wait: Duration,
    last_activity: Option<Activity>,
    /// How many followed files had nothing read at the last.
    unread_files: usize,
}

impl Checkpoints {
    /// `at_once` asks for one before anything is read.
    pub fn new(
        closed_files: Vec<Bookmark>,
        offsets: Offsets,
        input_names: Vec<String>,
        journal: JournalProgress,
        interval: Duration,
        at_once: bool,
    ) -> Checkpoints {
        Checkpoints {
            journal,
            closed_files,
            offsets,
            input_names,
            interval,
            last_saved: Instant::now(),
            wait: if at_once { Duration::ZERO } else { interval },
            last_activity: None,
            unread_files: 0,
        }
    }

    pub fn add_closed_file(&mut self, bookmark: Bookmark) {
        self.closed_files.push(bookmark);
        self.closed_files.drain(..self.closed_files.len().saturating_sub(MAX_CLOSED_FILES));
    }

    pub fn move_offsets(&mut self, offsets: Offsets) {
        if !offsets.is_empty() {
            self.offsets.extend(offsets);
            // They can move with no record read, as at a gap.
            self.last_activity = None;
        }
    }

    pub fn is_due(&self, activity: Activity, unread_files: usize) -> bool {
        // Until some of a file's content is saved, nothing would find it after a rotation and a crash.
        let has_begun_a_file = unread_files < self.unread_files;
        self.last_activity != Some(activity) && (has_begun_a_file || self.last_saved.elapsed() >= self.wait)
    }

    pub fn make(&self, open_files: impl Iterator<Item = Bookmark>, order: OrderCheckpoint) -> Checkpoint {
        let files = self.closed_files.iter().cloned().chain(open_files).collect();
        let (offsets, inputs) = (self.offsets.clone(), self.input_names.clone());
        Checkpoint { files, offsets, inputs, order, journalled: self.journal.taken }
    }

    /// Call it once a checkpoint that `make` has just given is saved.
    pub fn trim_journal(&self) {
        self.journal.journal.lock().discard_through(self.journal.taken);
    }

    pub fn note_saved(&mut self, activity: Activity, unread_files: usize, time_taken: Duration) {
        self.trim_journal();
        self.wait = self.interval.max(time_taken * WORK_PER_SAVE);
        self.last_saved = Instant::now();
        self.last_activity = Some(activity);
        self.unread_files = unread_files;
    }
}
