//! When a task's next checkpoint is due.

use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::TaskId;

/// Checkpoints are further apart than this if they would take more than a tenth of a task's time.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
/// One is also put off while the inbox has brought little for the size of the state, but only for this long.
const MAX_INTERVAL: Duration = Duration::from_secs(60);

pub struct CheckpointSchedule {
    last_attempt: Instant,
    /// How long the last checkpoint took, and how many bytes it had.
    cost: Duration,
    size: usize,
    /// What the task has taken from its inbox since then.
    pub input_bytes: usize,
}

impl CheckpointSchedule {
    pub fn new(cost: Duration, size: usize) -> CheckpointSchedule {
        CheckpointSchedule { last_attempt: Instant::now(), cost, size, input_bytes: 0 }
    }

    pub fn is_due(&self, task: TaskId) -> bool {
        let waited = self.last_attempt.elapsed();
        if self.input_bytes == 0 || waited < (9 * self.cost).clamp(MIN_INTERVAL, MAX_INTERVAL) {
            return false;
        }
        // The ingress's are never put off, since `cluster update` and the trimming of events wait for them.
        self.input_bytes >= self.size / 4 || waited > MAX_INTERVAL || task == TaskId::Ingress
    }

    pub fn postpone(&mut self) {
        self.last_attempt = Instant::now();
    }
}
