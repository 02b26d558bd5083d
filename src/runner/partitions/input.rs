//! A run's input of partitions. A thread of its own reads a few steps ahead of the sequencer.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use tokio::sync::watch;

use super::uncommitted::Uncommitted;
use super::{PartitionReader, Step};
use crate::codec::{DecodePlan, Offsets};
use crate::connectors::{self, Address, OffsetCommitter};
use crate::event::Nanos;
use crate::pipeline::Redecoder;
use crate::runner::error::ReadError;
use crate::runner::options::RunOptions;

const STEPS_AHEAD: usize = 8;
/// How often the thread looks whether the run has ended, or the clock should stop waiting for history.
const POLL_EVERY: Duration = Duration::from_millis(50);

/// With the plan that it was decoded for.
type Sent = Result<(Step, Arc<DecodePlan>), connectors::Error>;

pub struct PartitionedInput {
    steps: Receiver<Sent>,
    /// It has been received, and not taken.
    ready: Option<Sent>,
    /// That of the running rules.
    plan: watch::Sender<Arc<DecodePlan>>,
    committer: Option<Arc<dyn OffsetCommitter>>,
    uncommitted: Uncommitted,
}

impl PartitionedInput {
    pub fn open(
        address: &Address,
        input: u32,
        plan: &Arc<DecodePlan>,
        stored: &Offsets,
        options: &RunOptions,
    ) -> Result<PartitionedInput, ReadError> {
        let opened = PartitionReader::open(address, input, plan, stored, options.order.max_held, &options.reporter);
        let reader = opened.map_err(ReadError::Connector)?;
        let committer = reader.committer();
        let (sender, steps) = sync_channel(STEPS_AHEAD);
        let (plan, running_plan) = watch::channel(Arc::clone(plan));
        std::thread::Builder::new()
            .name("partitions".into())
            .spawn(move || read_all(reader, &running_plan, &sender))?;
        Ok(PartitionedInput { steps, ready: None, plan, committer, uncommitted: Uncommitted::default() })
    }

    pub fn change_plan(&self, plan: &Arc<DecodePlan>) {
        self.plan.send_replace(Arc::clone(plan));
    }

    /// Whether its next step can be had without waiting.
    pub fn is_ready(&self) -> bool {
        self.ready.is_some()
    }

    pub fn next(&mut self, max_wait: Duration) -> Result<Option<Step>, connectors::Error> {
        let Some(sent) = self.ready.take().or_else(|| self.steps.recv_timeout(max_wait).ok()) else { return Ok(None) };
        self.ready = self.steps.try_recv().ok();
        let (mut step, decoded_for) = sent?;
        let running = self.plan.borrow().clone();
        if let Some(batch) = &mut step.batch
            && !Arc::ptr_eq(&decoded_for, &running)
        {
            Redecoder::new(&decoded_for, &running).rebuild(batch);
        }
        if self.committer.is_some() {
            self.uncommitted.add(&step);
        }
        Ok(Some(step))
    }

    /// Whether its broker is told how far it has been read.
    pub fn commits(&self) -> bool {
        self.committer.is_some()
    }

    /// Commits the offsets before which no event is still held. `next_held` is the time of the next event that is.
    pub fn commit(&mut self, next_held: Option<Nanos>) {
        if let Some(committer) = &self.committer {
            committer.commit(self.uncommitted.take_matched(next_held));
        }
    }

    /// See [`OffsetCommitter::flush`].
    pub fn flush_commits(&self) {
        if let Some(committer) = &self.committer {
            committer.flush();
        }
    }
}

/// Until its end, an error, or the end of the run.
fn read_all(mut reader: PartitionReader, running_plan: &watch::Receiver<Arc<DecodePlan>>, steps: &SyncSender<Sent>) {
    while running_plan.has_changed().is_ok() {
        let plan = running_plan.borrow().clone();
        reader.use_plan(&plan);
        let Some(next) = reader.next(POLL_EVERY, Box::default).transpose() else { continue };
        let is_last = next.as_ref().map_or(true, |step| step.is_last);
        if steps.send(next.map(|step| (step, plan))).is_err() || is_last {
            return;
        }
    }
}
