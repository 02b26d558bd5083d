//! Decides when the broker's state is checkpointed.

use crate::event::Nanos;
use crate::event::time::SECOND;

/// How much the log must grow before the next checkpoint: the larger of a floor and a multiple of the last one's size.
/// So checkpoints cost a fixed share of the work, and a replay is no longer than a multiple of the live state.
struct Growth {
    min_bytes: usize,
    multiple: usize,
}

const WHEN_BUSY: Growth = Growth { min_bytes: 8 << 20, multiple: 64 };
/// A checkpoint holds up nobody while the broker is idle, so it is taken sooner then.
const WHEN_IDLE: Growth = Growth { min_bytes: 256 << 10, multiple: 4 };
const IDLE_AFTER: Nanos = SECOND / 10;
/// Old events cannot be trimmed until a checkpoint covers them.
const LONGEST_INTERVAL: Nanos = 600 * SECOND;

#[derive(Clone, Copy)]
pub struct CheckpointSchedule {
    /// Since the last checkpoint.
    logged_bytes: usize,
    last_logged_at: Nanos,
    /// The last checkpoint's stored size.
    checkpoint_bytes: usize,
    checkpoint_at: Nanos,
}

impl CheckpointSchedule {
    /// For a checkpoint of this size that has just been taken or read.
    pub fn after_checkpoint(checkpoint_bytes: usize, now: Nanos) -> CheckpointSchedule {
        CheckpointSchedule { logged_bytes: 0, last_logged_at: now, checkpoint_bytes, checkpoint_at: now }
    }

    pub fn add_logged(&mut self, bytes: usize, now: Nanos) {
        self.logged_bytes += bytes;
        self.last_logged_at = now;
    }

    /// `retained_age` is that of `--retain`.
    pub fn is_due(&self, now: Nanos, is_stopping: bool, retained_age: Option<Nanos>) -> bool {
        if self.logged_bytes == 0 {
            return false;
        }
        let longest_interval = retained_age.map_or(LONGEST_INTERVAL, |age| age.clamp(SECOND, LONGEST_INTERVAL));
        if is_stopping || now - self.checkpoint_at > longest_interval {
            return true;
        }
        let growth = if now - self.last_logged_at >= IDLE_AFTER { WHEN_IDLE } else { WHEN_BUSY };
        self.logged_bytes >= growth.min_bytes.max(growth.multiple * self.checkpoint_bytes)
    }
}
