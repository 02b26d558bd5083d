//! What the engine's thread receives from the others, and the queue that carries it.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::codec::{Batch, DecodePlan};
use crate::connectors::Closed;
use crate::pipeline::InputChange;
use crate::runner::error::ReadError;

/// How much may be on its way to the engine, in KiB. Beyond it, senders wait.
const QUEUED_KIB: usize = 16 << 10;

pub enum Arrival {
    Batch {
        batch: Box<Batch>,
        /// What it was decoded with, which a change of rules may have outdated since.
        plan: Arc<DecodePlan>,
        /// Its number in the journal, if it is there.
        journalled: Option<u64>,
    },
    Ended(u32, Option<ReadError>),
    Changed(u32, InputChange),
    /// It is to be answered once the batches before it are taken.
    WhenTaken(oneshot::Sender<()>),
    /// It is to be answered once the rules have had this input's events before it, and their detections are delivered.
    WhenMatched(u32, oneshot::Sender<()>),
}

impl Arrival {
    pub fn of_batch(batch: Box<Batch>, plan: &Arc<DecodePlan>) -> Arrival {
        Arrival::Batch { batch, plan: Arc::clone(plan), journalled: None }
    }

    fn kib(&self) -> usize {
        let bytes = if let Arrival::Batch { batch, .. } = self { batch.capacity() } else { 0 };
        (1 + bytes / 1024).min(QUEUED_KIB)
    }
}

/// The queue is bounded by size and not by count, so that many small messages can wait out a checkpoint.
#[derive(Clone)]
pub struct ArrivalSender {
    queue: mpsc::UnboundedSender<(Arrival, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

pub struct ArrivalReceiver {
    queue: mpsc::UnboundedReceiver<(Arrival, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

pub fn channel() -> (ArrivalSender, ArrivalReceiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let room = Arc::new(Semaphore::new(QUEUED_KIB));
    (ArrivalSender { queue: sender, room: Arc::clone(&room) }, ArrivalReceiver { queue: receiver, room })
}

impl ArrivalSender {
    pub async fn send(&self, arrival: Arrival) -> Result<(), Closed> {
        let room = self.reserve(&arrival).await?;
        self.send_reserved(arrival, room)
    }

    pub async fn reserve(&self, arrival: &Arrival) -> Result<OwnedSemaphorePermit, Closed> {
        Arc::clone(&self.room).acquire_many_owned(arrival.kib() as u32).await.map_err(|_| Closed)
    }

    pub fn send_reserved(&self, arrival: Arrival, room: OwnedSemaphorePermit) -> Result<(), Closed> {
        self.queue.send((arrival, room)).map_err(|_| Closed)
    }
}

impl ArrivalReceiver {
    pub fn try_next(&mut self) -> Option<Arrival> {
        self.queue.try_recv().ok().map(|(arrival, _)| arrival)
    }

    pub async fn next(&mut self) -> Option<Arrival> {
        self.queue.recv().await.map(|(arrival, _)| arrival)
    }

    /// Drops what is queued, and refuses any more.
    pub fn close(&mut self) {
        self.room.close();
        self.queue.close();
        while self.try_next().is_some() {}
    }
}
