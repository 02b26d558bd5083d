//! Runs one task: reads its inbox, stores what it sends, and then, now and again, a checkpoint.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, sleep_until};

use super::Cluster;
use super::credit::Credit;
use super::detections::Writer;
use super::reader::{Inbox, Received};
use super::trim::Trimmer;
use crate::cluster::flow::{self, Broken, Numbered, Record, RecordKind, Report, Shelf, Task, TaskId, is_sealed, seal};
use crate::connectors::nats::{Failed, Outgoing, StoredMessage};
use crate::connectors::{Notice, Trouble};
use crate::watchdog::StallDetector;

/// Rounds that find little to do start this far apart, so that each parcel is worth its replication.
const PACE: Duration = Duration::from_millis(25);
/// The ingress waits while this many bytes of its parcels have yet to pass the egress. The partitions share as many.
const IN_FLIGHT: usize = 32 << 20;
/// Checkpoints are at least this far apart, and take a tenth of a task's time at most.
const CHECKPOINT_AFTER: Duration = Duration::from_secs(2);
/// One is also put off while the inbox has brought little for the size of the state, but only for this long.
const CHECKPOINT_BY: Duration = Duration::from_secs(60);
/// A hindrance that passes sooner is not worth a word.
const WORTH_SAYING: Duration = Duration::from_secs(2);

/// What a task shows to its worker.
#[derive(Default)]
pub struct Board {
    report: Mutex<Report>,
    /// While the task is working through a round.
    round_started: Mutex<Option<Instant>>,
    /// Nothing that the task has sent comes from a later message than this.
    pub last_received: AtomicU64,
}

impl Board {
    pub fn lock(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn round_started(&self) -> MutexGuard<'_, Option<Instant>> {
        self.round_started.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Driver {
    pub cluster: Arc<Cluster>,
    pub shelf: Arc<Shelf>,
    pub id: TaskId,
    pub board: Arc<Board>,
    pub stalls: StallDetector,
}

/// When the next checkpoint is due.
struct Saving {
    last: Instant,
    cost: Duration,
    size: usize,
    bytes_since: usize,
}

impl Driver {
    /// Whatever breaks a task, it starts again from its checkpoint.
    pub async fn run(self) {
        // It is watched from a failure until the task gets further, so that failing again and again is a stall.
        let mut failing = None;
        loop {
            let Err(trouble) = self.attempt(&mut failing).await;
            failing.get_or_insert_with(|| self.stalls.watch());
            self.complain(trouble);
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn warn(&self, trouble: Trouble) {
        (self.cluster.voice)(Notice::Warning(Trouble { cause: format!("{}: {}", self.id, trouble.cause), ..trouble }));
    }

    fn complain(&self, trouble: Trouble) {
        let earlier = self.board.lock().trouble.replace(trouble.cause.clone());
        if earlier.as_ref() != Some(&trouble.cause) {
            self.warn(trouble);
        }
    }

    /// Waits before another try at something that was first tried at `since`.
    async fn back_off(&self, action: &str, failed: Failed, since: Instant) {
        if since.elapsed() > WORTH_SAYING {
            self.complain(Trouble::new(format!("cannot {action} for now: {failed}"), ""));
        }
        sleep((since.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(250))).await;
    }

    async fn attempt(&self, failing: &mut Option<Arc<AtomicU64>>) -> Result<Infallible, Trouble> {
        let (cluster, id, since) = (&*self.cluster, self.id, Instant::now());
        let checkpoint = loop {
            match cluster.load(id).await {
                Ok(checkpoint) => break checkpoint,
                Err(failed) => self.back_off("read its checkpoint", failed, since).await,
            }
        };
        let state = checkpoint.as_ref().map(|checkpoint| &checkpoint.state[..]);
        let mut task = block_in_place(|| flow::start(id, &cluster.charter, &self.shelf, state))?;
        let size = state.map_or(0, <[u8]>::len);
        let mut saving = Saving { last: Instant::now(), cost: since.elapsed() / 10, size, bytes_since: 0 };
        let start = if id == TaskId::Ingress { cluster.charter.first_event - 1 } else { 0 };
        let mut position = checkpoint.map_or(start, |checkpoint| checkpoint.position);

        // These end with this attempt.
        let mut helpers = JoinSet::new();
        let mut inbox = Inbox::open(Arc::clone(&self.cluster), id, position + 1, &mut helpers);
        let mut credit = match id {
            TaskId::Ingress => {
                helpers.spawn(Trimmer::new(Arc::clone(&self.cluster), Arc::clone(&self.board)).run());
                Some(Credit::new(cluster, IN_FLIGHT, &mut helpers))
            }
            TaskId::Partition(_) => {
                Some(Credit::new(cluster, IN_FLIGHT / usize::from(cluster.charter.partitions), &mut helpers))
            }
            TaskId::Egress => None,
        };
        let mut writer = Writer::new(cluster).await?;
        let (ticks, rules) = (cluster.names.ticks(), cluster.names.rules());
        let (mut unread, mut backlog) = (VecDeque::new(), 0);
        loop {
            if unread.is_empty() && !task.has_work_left() {
                unread = inbox.next_round(|trouble| self.complain(trouble)).await?;
                let last = unread.back().map_or(position, |last: &Received| last.message.sequence);
                self.board.last_received.fetch_max(last, Ordering::Relaxed);
            }
            let (started, is_idle) = (Instant::now(), unread.is_empty());
            let output = self.compute(|steps| {
                while !task.has_work_left()
                    && let Some(Received { message, backlog: behind }) = unread.pop_front()
                {
                    let kind = match &message.subject {
                        subject if *subject == ticks => RecordKind::Tick,
                        subject if *subject == rules => RecordKind::Rules,
                        _ => RecordKind::Data,
                    };
                    self.give(&mut *task, kind, &message)?;
                    (position, backlog) = (message.sequence, behind);
                    saving.bytes_since += message.size();
                    steps.fetch_add(1, Ordering::Relaxed);
                }
                task.settle(steps)
            })?;
            output.warnings.into_iter().for_each(|(cause, help)| self.warn(Trouble::new(cause, help)));
            let bytes = output.parcels.iter().flat_map(|(_, parcels)| parcels).map(Vec::len).sum();
            join_all(output.parcels.into_iter().map(|(to, parcels)| self.send(to, parcels))).await;
            self.write(&mut writer, &output.detections).await?;
            if id == TaskId::Egress {
                _ = cluster.jetstream.client.publish(cluster.names.progress(), seal(&task.mark()).into()).await;
            }
            // A complaint stands until the task has got further than it ever had.
            let earlier = self.board.lock().clone();
            if position > earlier.position || (is_idle && position == earlier.position) {
                *failing = None;
            }
            if position >= earlier.position {
                let trouble = earlier.trouble.filter(|_| position == earlier.position);
                *self.board.lock() = Report { position, backlog, trouble, ..task.report() };
            }

            self.save_if_due(&mut *task, position, &mut saving).await;
            if let Some(credit) = &mut credit {
                let on_wait =
                    || self.board.lock().hold_up = Some(format!("{id} waits for the later tasks to catch up"));
                credit.spend(task.mark(), bytes, on_wait).await;
            }
            if backlog == 0 && unread.is_empty() && !task.has_work_left() {
                sleep_until(started + PACE).await;
            }
        }
    }

    /// Runs `work` off the runtime's threads. It counts its steps, and is stalled if it takes none for long.
    fn compute<T>(&self, work: impl FnOnce(&AtomicU64) -> T) -> T {
        *self.board.round_started() = Some(Instant::now());
        let outcome = block_in_place(|| work(&self.stalls.watch()));
        *self.board.round_started() = None;
        outcome
    }

    fn give(&self, task: &mut dyn Task, kind: RecordKind, message: &StoredMessage) -> Result<(), Broken> {
        let StoredMessage { sequence, stored, ref subject, ref payload } = *message;
        if (self.id == TaskId::Ingress && kind != RecordKind::Rules) || is_sealed(payload) {
            return task.take(Record { sequence, stored, kind, payload });
        }
        let cause = format!("message {sequence} is not a worker's, and is passed over");
        self.warn(Trouble::new(cause, format!("publish nothing to {subject}")));
        Ok(())
    }

    /// One at a time, so that none can overtake another.
    async fn send(&self, to: TaskId, parcels: Vec<Vec<u8>>) {
        for parcel in parcels {
            let (message, since) = (Outgoing::new(self.cluster.names.inbox(to), parcel), Instant::now());
            while let Err(failed) = self.cluster.jetstream.publish(&message).await {
                self.back_off(&format!("send to {to}"), failed, since).await;
            }
        }
    }

    async fn write(&self, writer: &mut Writer<'_>, mut rest: &[Numbered]) -> Result<(), Trouble> {
        let mut since = Instant::now();
        loop {
            let before = rest.len();
            match writer.write(&mut rest).await {
                Ok(outcome) => return outcome,
                Err(_) if rest.len() < before => since = Instant::now(),
                Err(failed) => self.back_off("store detections", failed, since).await,
            }
        }
    }

    async fn save_if_due(&self, task: &mut dyn Task, position: u64, saving: &mut Saving) {
        let waited = saving.last.elapsed();
        let is_worth_it = saving.bytes_since >= saving.size / 4 || waited > CHECKPOINT_BY || self.id == TaskId::Ingress;
        if saving.bytes_since == 0 || waited < CHECKPOINT_AFTER.max(9 * saving.cost).min(CHECKPOINT_BY) || !is_worth_it
        {
            return;
        }
        let started = Instant::now();
        let checkpoint = block_in_place(|| task.save(position));
        match self.cluster.store(self.id, &checkpoint).await {
            Ok(()) => (saving.cost, saving.size, saving.bytes_since) = (started.elapsed(), checkpoint.state.len(), 0),
            // The task goes on meanwhile, and its inbox is kept.
            Err(failed) => self.complain(Trouble::new(format!("cannot store a checkpoint for now: {failed}"), "")),
        }
        saving.last = Instant::now();
    }
}
