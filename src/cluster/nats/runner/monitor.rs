//! What a running task shows to its worker, for the lease, the metrics and `/healthz`.

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use crate::cluster::TaskReport;

#[derive(Default)]
pub struct TaskMonitor {
    report: Mutex<TaskReport>,
    round_started: Mutex<Option<Instant>>,
    /// Nothing that the task has sent comes from a later message than this.
    pub last_received: AtomicU64,
}

impl TaskMonitor {
    pub fn report(&self) -> MutexGuard<'_, TaskReport> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` unless the task is computing a round.
    pub fn round_started(&self) -> MutexGuard<'_, Option<Instant>> {
        self.round_started.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
