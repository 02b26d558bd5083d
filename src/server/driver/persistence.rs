//! With a data folder: stores each transaction before anyone hears of it.
//!
//! The broker runs ahead of the writer. If a write fails, the transactions that were not stored never happened, and
//! the broker is recovered as after a crash.

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::checkpoint_schedule::CheckpointSchedule;
use super::recovery::recover;
use super::writer::{Write, Writer, store};
use crate::broker::{Broker, Output, Overflow, Segment};
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::server::state::{Effects, Job, Phase, Shared};
use crate::server::tasks::lock;
use crate::storage::data_folder::{Commit, Spill, StoreError, pack_checkpoint, pack_segment};

const PROBE_EVERY: Duration = Duration::from_millis(250);

pub struct Persistence {
    shared: Arc<Shared>,
    /// `None` during an outage.
    writer: Option<Writer>,
    /// What the present transaction has logged beyond its share of memory.
    spill: Arc<Mutex<Spill>>,
    schedule: CheckpointSchedule,
}

impl Persistence {
    pub fn start(shared: Arc<Shared>, schedule: CheckpointSchedule) -> Persistence {
        let writer = Some(Writer::start(Arc::clone(&shared)));
        Persistence { shared, writer, spill: Arc::default(), schedule }
    }

    /// Keeps segments on disk until the transaction that logged them is committed.
    pub(super) fn overflow(&self) -> Overflow {
        let spill = Arc::clone(&self.spill);
        let folder = self.shared.config.data.clone().expect("there is a store");
        Box::new(move |segment| lock(&spill).add(pack_segment(&segment), segment.size(), &folder))
    }

    /// Queues a transaction for the writer. Gives `false` if the writer has failed.
    pub(super) fn commit(&mut self, broker: &mut Broker, now: Nanos, output: Output, effects: Effects) -> bool {
        let Output { appended, receipts, oldest_held, .. } = output;
        let segments = &appended.segments;
        let spill = std::mem::take(&mut *lock(&self.spill));
        let has_logged = !segments.is_empty() || !spill.is_empty();
        // Releases count too, or the last checkpoint would keep its copies of held events for ever.
        let logged_bytes = segments.iter().map(Segment::size).sum::<usize>() + size_of_val(&appended.trailing[..]);
        if has_logged || logged_bytes > 0 {
            self.schedule.add_logged(spill.plain_bytes + logged_bytes, now);
        }

        let mut checkpoint = None;
        if effects.needs_checkpoint || self.schedule.is_due(now, effects.is_last, self.shared.config.retention.age) {
            let (next_seq, body) = pack_checkpoint(&broker.checkpoint());
            self.schedule = CheckpointSchedule::after_checkpoint(body.len(), now);
            checkpoint = Some((next_seq, body));
        }

        let has_anything_to_store = has_logged
            || !appended.trailing.is_empty()
            || checkpoint.is_some()
            || !receipts.is_empty()
            || !effects.changes.is_empty()
            || effects.has_published
            || effects.is_last;
        let mut commit = None;
        if has_anything_to_store {
            commit = Some(Commit {
                spill,
                segments: Vec::new(),
                receipts,
                receipt_count: broker.receipt_count(),
                changes: effects.changes,
                checkpoint,
                position: broker.position(now),
            });
        }
        match &self.writer {
            Some(writer) => writer.queue(Write { commit, appended, oldest_held, replies: effects.replies }),
            None => false,
        }
    }

    pub(super) fn close(mut self) -> Result<(), StoreError> {
        self.stop_writer()?;
        store(&self.shared).tidy()
    }

    /// Refuses every job until the store works again, and then gives the broker as it was at the last commit.
    /// `ahead` is the broker that ran past that. Gives `None` if the server is stopped first.
    pub(super) fn recover_after_outage(
        &mut self,
        ahead: Broker,
        jobs: &Receiver<Job>,
    ) -> Result<Option<Broker>, StoreError> {
        let shared = Arc::clone(&self.shared);
        let down_since = wall_clock();
        let mut outcome = self.stop_writer();
        while let Err(error) = outcome {
            if !matches!(error, StoreError::Io(_)) {
                return Err(error);
            }
            refuse_jobs(jobs, PROBE_EVERY);
            if shared.health.phase() > Phase::Serving {
                return Ok(None);
            }
            outcome = store(&shared).probe();
        }
        let recovered = recover(&store(&shared), &shared.config, down_since, |recovery| Ok(recovery.inherit(ahead)?))?;
        shared.plan.set(Arc::clone(recovered.broker.plan()));
        *self = Persistence::start(Arc::clone(&shared), recovered.schedule);
        shared.health.end_outage();
        Ok(Some(recovered.broker))
    }

    fn stop_writer(&mut self) -> Result<(), StoreError> {
        match self.writer.take() {
            Some(writer) => writer.finish(),
            None => Ok(()),
        }
    }
}

/// Dropping a job tells its caller that it was not stored.
fn refuse_jobs(jobs: &Receiver<Job>, period: Duration) {
    let end = Instant::now() + period;
    while Instant::now() < end {
        drop(jobs.recv_timeout(end.saturating_duration_since(Instant::now())));
    }
}
