//! A feed that one run leaves and the next takes up: how far each file was read, and the events that still wait.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::{Feed, Input, Sink, wall_clock};
use crate::cli::failure::Failure;
use crate::event::Nanos;
use crate::input::saved::{Bookmark, SavedFeed};

/// How many files that are no longer read are remembered.
const MAX_RETIRED: usize = 10_000;
/// However large the state, the run goes on for this many times as long as it took to save.
const WORK_FOR_A_SAVE: u32 = 9;

pub struct Keeping {
    /// `None` for the first run.
    pub saved: Option<SavedFeed>,
    /// By the clock that stamps files.
    pub saved_at: Option<SystemTime>,
    pub interval: Duration,
}

pub struct Keeper {
    /// Of the files that are not being read, oldest first.
    pub retired: Vec<Bookmark>,
    /// For each input, a name that lasts from run to run.
    pub inputs: Vec<String>,
    interval: Duration,
    saved_at: Instant,
    wait: Duration,
    /// The records read, the events held and the clock, at the last checkpoint.
    progress: Option<(u64, usize, Option<Nanos>)>,
    /// How many followed files had nothing read then.
    unread: usize,
}

impl Keeper {
    /// `at_once` asks for a checkpoint before anything is read.
    pub fn new(retired: Vec<Bookmark>, interval: Duration, at_once: bool) -> Keeper {
        let wait = if at_once { Duration::ZERO } else { interval };
        Keeper { retired, inputs: Vec::new(), interval, saved_at: Instant::now(), wait, progress: None, unread: 0 }
    }

    pub fn retire(&mut self, bookmark: Option<Bookmark>) {
        self.retired.extend(bookmark);
        self.retired.drain(..self.retired.len().saturating_sub(MAX_RETIRED));
    }
}

impl Input {
    pub(super) fn bookmark(&self) -> Option<Bookmark> {
        match self {
            Input::Pulled(pulled) => pulled.bookmark(),
            Input::Followed { follower, .. } => follower.bookmark(),
            Input::Pushed => None,
        }
    }
}

impl Feed {
    /// `None` if the engine is at a point that no bookmark can name: part of the way through a sort, or through the
    /// batch at which `--strict` stopped.
    pub fn save(&self) -> Option<SavedFeed> {
        let is_merging = |input: &Input| matches!(input, Input::Pulled(pulled) if pulled.is_merging());
        let can_save = !self.sequencer.has_stopped() && !self.inputs.iter().any(is_merging);
        let keeper = self.keeper.as_ref().filter(|_| can_save)?;
        Some(SavedFeed {
            files: keeper.retired.iter().cloned().chain(self.inputs.iter().filter_map(Input::bookmark)).collect(),
            inputs: keeper.inputs.clone(),
            order: self.sequencer.save(wall_clock()),
        })
    }

    /// Call it only when the sink has been flushed.
    pub(super) fn checkpoint_if_due(&mut self, sink: &mut impl Sink) -> Result<(), Failure> {
        let Some(keeper) = &self.keeper else { return Ok(()) };
        let progress = Some((self.census.read, self.sequencer.held(), self.sequencer.time()));
        // Until some of a file's content is saved, nothing would find it after a rotation and a crash.
        let is_unread = |input: &&Input| matches!(input, Input::Followed { follower, .. } if follower.is_at_start());
        let unread = self.inputs.iter().filter(is_unread).count();
        if keeper.progress == progress || (keeper.saved_at.elapsed() < keeper.wait && unread >= keeper.unread) {
            return Ok(());
        }
        let started = Instant::now();
        if let Some((saved, keeper)) = self.save().zip(self.keeper.as_mut()) {
            sink.checkpoint(saved)?;
            keeper.wait = keeper.interval.max(started.elapsed() * WORK_FOR_A_SAVE);
            (keeper.saved_at, keeper.progress, keeper.unread) = (Instant::now(), progress, unread);
        }
        Ok(())
    }

    /// Breaks up long releases of events, so that a slow engine has checkpoints too.
    pub(super) fn pause_regularly(&self) {
        let pause = Arc::downgrade(&self.pause);
        // With no thread, checkpoints still come between batches.
        _ = thread::Builder::new().name("checkpoints".into()).spawn(move || {
            while let Some(pause) = pause.upgrade() {
                thread::sleep(Duration::from_millis(100));
                pause.store(true, Ordering::Relaxed);
            }
        });
    }
}
