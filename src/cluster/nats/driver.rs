//! Runs one task: reads its inbox, stores what it sends, and then, now and again, a checkpoint.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, sleep_until};

use super::Cluster;
use super::detections::Writer;
use super::reader::Inbox;
use crate::cluster::flow::{
    self, Mark, Numbered, Record, RecordKind, Report, Shelf, Task, TaskId, is_sealed, seal, unseal,
};
use crate::connect::nats::{Failed, Outgoing};
use crate::connect::{Notice, Trouble};

/// Rounds that find little to do start this far apart, so that each parcel is worth its replication.
const PACE: Duration = Duration::from_millis(25);
/// The ingress waits while this many bytes of its parcels have yet to pass the egress.
const IN_FLIGHT: usize = 32 << 20;
/// Checkpoints are at least this far apart, and take a tenth of a task's time at most.
const CHECKPOINT_AFTER: Duration = Duration::from_secs(2);
/// One is also put off while the inbox has brought little for the size of the state, but only for this long.
const CHECKPOINT_BY: Duration = Duration::from_secs(60);
/// A hindrance that passes sooner is not worth a word.
const WORTH_SAYING: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Board(Mutex<Report>);

impl Board {
    pub fn lock(&self) -> MutexGuard<'_, Report> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Driver {
    pub cluster: Arc<Cluster>,
    pub shelf: Arc<Shelf>,
    pub id: TaskId,
    pub board: Arc<Board>,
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
        loop {
            let Err(trouble) = self.attempt().await;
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

    async fn attempt(&self) -> Result<Infallible, Trouble> {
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
        let mut inbox = Inbox::open(&cluster.jetstream, cluster.names.inbox_stream(id), position + 1, &mut helpers);
        let mut credit = (id == TaskId::Ingress).then(|| Credit::new(cluster, &mut helpers));
        let mut writer = Writer::new(cluster).await.map_err(|failed| Trouble::new(failed, ""))?;
        let (ticks, rules) = (cluster.names.ticks(), cluster.names.rules());
        let mut backlog = 0;
        loop {
            let deliveries = inbox.next_round(|trouble| self.complain(trouble)).await?;
            let started = Instant::now();
            let output = block_in_place(|| {
                for delivery in &deliveries {
                    let (sequence, stored, payload) = (delivery.sequence, delivery.stored, &delivery.message.payload);
                    let kind = match delivery.message.subject.as_str() {
                        subject if subject == ticks => RecordKind::Tick,
                        subject if subject == rules => RecordKind::Rules,
                        _ => RecordKind::Data,
                    };
                    if (id == TaskId::Ingress && kind != RecordKind::Rules) || is_sealed(payload) {
                        task.take(Record { sequence, stored, kind, payload })?;
                    } else {
                        let cause = format!("message {sequence} is not a worker's, and is passed over");
                        self.warn(Trouble::new(cause, format!("publish nothing to {}", delivery.message.subject)));
                    }
                    (position, backlog) = (sequence, delivery.pending);
                    saving.bytes_since += delivery.message.length;
                }
                task.settle()
            })?;
            output.warnings.into_iter().for_each(|(cause, mend)| self.warn(Trouble::new(cause, mend)));
            let bytes = output.parcels.iter().flat_map(|(_, parcels)| parcels).map(Vec::len).sum();
            join_all(output.parcels.into_iter().map(|(to, parcels)| self.send(to, parcels))).await;
            self.write(&mut writer, &output.detections).await?;
            if id == TaskId::Egress {
                _ = cluster.jetstream.client.publish(cluster.names.progress(), seal(&task.mark()).into()).await;
            }
            // A complaint stands until the task has got further than it ever had.
            let earlier = self.board.lock().clone();
            if position >= earlier.position {
                let trouble = earlier.trouble.filter(|_| position == earlier.position);
                *self.board.lock() = Report { position, backlog, trouble, ..task.report() };
            }

            self.save_if_due(&mut *task, position, &mut saving).await;
            if let Some(credit) = &mut credit {
                credit.spend(task.mark(), bytes, &self.board).await;
            }
            if backlog == 0 {
                sleep_until(started + PACE).await;
            }
        }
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

/// Keeps the ingress from running far ahead of the egress, which bounds every queue between the two.
struct Credit {
    egress: watch::Receiver<Mark>,
    /// The bytes of each round that has yet to pass it.
    rounds: VecDeque<(Mark, usize)>,
    bytes: usize,
}

impl Credit {
    fn new(cluster: &Cluster, helpers: &mut JoinSet<()>) -> Credit {
        let (sender, egress) = watch::channel(Mark::START);
        let (client, subject) = (cluster.jetstream.client.clone(), cluster.names.progress());
        helpers.spawn(async move {
            let Ok(mut news) = client.subscribe(subject).await else { return };
            while let Some(message) = news.next().await {
                sender.send_modify(|known| *known = unseal(&message.payload).unwrap_or(*known).max(*known));
            }
        });
        Credit { egress, rounds: VecDeque::new(), bytes: 0 }
    }

    async fn spend(&mut self, mark: Mark, bytes: usize, board: &Board) {
        self.rounds.extend((bytes > 0).then_some((mark, bytes)));
        self.bytes += bytes;
        loop {
            let passed = *self.egress.borrow_and_update();
            while let Some((_, bytes)) = self.rounds.pop_front_if(|(mark, _)| *mark <= passed) {
                self.bytes -= bytes;
            }
            if self.bytes <= IN_FLIGHT {
                return;
            }
            board.lock().hold_up = Some("the ingress waits for the later tasks to catch up".into());
            if self.egress.changed().await.is_err() {
                return;
            }
        }
    }
}
