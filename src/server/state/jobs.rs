//! The queue of work for the broker's thread, which is the only way to reach the broker.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use tokio::sync::oneshot;

use super::health::Health;
use crate::broker::{Broker, KeyReused, Outcome, Publication, Status};
use crate::event::Nanos;
use crate::server::error::Result;
use crate::storage::data_folder::Change;

/// More than the default limits on connections, and on what each may have in flight, let queue up.
const QUEUED_JOBS: usize = 1 << 17;

pub type Job = Box<dyn FnOnce(&mut Transaction<'_>) + Send>;
pub type Reply = Box<dyn FnOnce() + Send>;

/// What a job works on. The jobs that are waiting share one transaction, which is stored whole or not at all.
pub struct Transaction<'b> {
    pub broker: &'b mut Broker,
    /// The wall time. It never goes back.
    pub now: Nanos,
    pub effects: Effects,
}

/// What a transaction has done besides logging events.
#[derive(Default)]
pub struct Effects {
    pub changes: Vec<Change>,
    /// A publisher's events were accepted.
    pub has_published: bool,
    pub needs_checkpoint: bool,
    /// The driver stops after this transaction.
    pub is_last: bool,
    pub replies: Vec<Reply>,
    /// The transaction takes no further job, and this is the first of the next.
    pub follow_up: Option<Job>,
}

impl Transaction<'_> {
    /// Runs `reply` once the transaction is stored. If it cannot be, `reply` is dropped instead.
    pub fn once_stored(&mut self, reply: impl FnOnce() + Send + 'static) {
        self.effects.replies.push(Box::new(reply));
    }

    /// The broker, with its clock moved on through any silence. It does not do that while nothing is due.
    pub fn broker_at_now(&mut self) -> &mut Broker {
        self.broker.tick(self.now);
        self.broker
    }

    pub fn status(&mut self) -> Status {
        let now = self.now;
        self.broker_at_now().status(now)
    }

    pub fn publish(&mut self, publication: Publication) -> Result<Arc<Outcome>, KeyReused> {
        let accepted_before = self.broker.totals().accepted;
        let outcome = self.broker.publish(publication, self.now);
        self.effects.has_published |= self.broker.totals().accepted > accepted_before;
        outcome
    }
}

pub struct JobQueue {
    sender: SyncSender<Job>,
    health: Arc<Health>,
}

impl JobQueue {
    pub fn new(health: Arc<Health>) -> (JobQueue, Receiver<Job>) {
        let (sender, receiver) = sync_channel(QUEUED_JOBS);
        (JobQueue { sender, health }, receiver)
    }

    /// Queues `work`. Jobs run in the order of the calls, whether or not anyone waits for their results.
    pub fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> T + Send + 'static,
    ) -> Pending<T> {
        let (job, pending) = self.job_for(work);
        self.queue(job);
        pending
    }

    /// As `call`, for work that reads the log: that has everything that the broker has done when the work begins.
    pub async fn call_with_whole_log<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> T + Send + 'static,
    ) -> Result<T> {
        let (job, pending) = self.job_for(work);
        self.queue(Box::new(|transaction| {
            let (shown, is_shown) = sync_channel(1);
            transaction.once_stored(move || _ = shown.send(()));
            transaction.effects.follow_up = Some(Box::new(move |next| {
                if is_shown.recv().is_ok() {
                    job(next);
                }
            }));
        }));
        pending.stored().await
    }

    fn job_for<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> T + Send + 'static,
    ) -> (Job, Pending<T>) {
        let (sender, result) = oneshot::channel();
        let job: Job = Box::new(move |transaction| {
            let result = work(transaction);
            transaction.once_stored(move || _ = sender.send(result));
        });
        (job, Pending { result, health: Arc::clone(&self.health) })
    }

    /// If the queue is full the job is dropped with its sender, and so the caller is told to try again.
    fn queue(&self, job: Job) {
        _ = self.sender.try_send(job);
    }

    /// Queues `work`, and waits until it is stored.
    pub async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Transaction<'_>) -> T + Send + 'static,
    ) -> Result<T> {
        self.submit(work).stored().await
    }

    /// Makes the driver run a transaction, in which it will notice that the writer has failed.
    pub fn wake_driver(&self) {
        self.submit(|_| ());
    }
}

/// A job's result, which comes once all that the job did is stored.
pub struct Pending<T> {
    result: oneshot::Receiver<T>,
    health: Arc<Health>,
}

impl<T> Pending<T> {
    pub async fn stored(self) -> Result<T> {
        self.result.await.map_err(|_| self.health.unavailable())
    }

    /// Whether the result has come.
    pub fn is_ready(&self) -> bool {
        !self.result.is_empty()
    }
}
