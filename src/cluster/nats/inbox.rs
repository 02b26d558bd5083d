//! Reads a task's stream from a sequence number on, with nothing twice, and nothing left out that is still stored.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{Cluster, ClusterError, Result};
use crate::cluster::TaskId;
use crate::connectors::nats::jetstream::{Puller, StoredMessage};

/// The most messages, and bytes, that are read ahead. A round takes no more.
const READ_AHEAD_MESSAGES: usize = 8192;
const READ_AHEAD_BYTES: usize = 4 << 20;
/// A round comes at least this often, even if it is empty.
const MAX_ROUND_WAIT: Duration = Duration::from_millis(250);
/// How long the server keeps a consumer that nobody reads.
const CONSUMER_EXPIRY: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// Fewer failures in a row are not reported.
const FAILURES_BEFORE_WARNING: u32 = 3;

pub struct Received {
    pub message: StoredMessage,
    /// How many messages were behind it.
    pub backlog: u64,
}

enum FromReader {
    Message(Received, OwnedSemaphorePermit),
    Retrying(ClusterError),
    Stopped(ClusterError),
}

pub struct Inbox(mpsc::Receiver<FromReader>);

impl Inbox {
    /// It reads ahead for as long as `background` lives.
    pub fn open(cluster: Arc<Cluster>, task: TaskId, next: u64, background: &mut JoinSet<()>) -> Inbox {
        let (out, receiver) = mpsc::channel(READ_AHEAD_MESSAGES);
        let byte_budget = Arc::new(Semaphore::new(READ_AHEAD_BYTES));
        let stream = cluster.names.inbox_stream(task);
        background.spawn(Reader { cluster, task, stream, next, byte_budget, out, failures: 0 }.run());
        Inbox(receiver)
    }

    /// Whatever has come, which may be nothing.
    pub async fn next_round(&mut self, on_retry: impl Fn(&ClusterError)) -> Result<VecDeque<Received>> {
        let mut items = Vec::new();
        _ = timeout(MAX_ROUND_WAIT, self.0.recv_many(&mut items, READ_AHEAD_MESSAGES)).await;
        let mut round = VecDeque::new();
        for item in items {
            match item {
                FromReader::Message(received, _permit) => round.push_back(received),
                FromReader::Retrying(error) => on_retry(&error),
                FromReader::Stopped(error) => return Err(error),
            }
        }
        Ok(round)
    }
}

struct Reader {
    cluster: Arc<Cluster>,
    task: TaskId,
    stream: String,
    /// The sequence number to pass on next.
    next: u64,
    byte_budget: Arc<Semaphore>,
    out: mpsc::Sender<FromReader>,
    failures: u32,
}

impl Reader {
    async fn run(mut self) {
        loop {
            let Err(error) = self.follow().await;
            if matches!(error, ClusterError::InboxTrimmed { .. }) {
                _ = self.out.send(FromReader::Stopped(error)).await;
                return;
            }
            self.failures += 1;
            if self.failures >= FAILURES_BEFORE_WARNING {
                _ = self.out.send(FromReader::Retrying(error.while_retrying(format!("read {}", self.stream)))).await;
            }
            sleep(RETRY_DELAY).await;
        }
    }

    /// Reads through one consumer. That keeps nothing of worth, so after any failure another is made.
    async fn follow(&mut self) -> Result<Infallible> {
        let mut puller = self.create_consumer().await?;
        loop {
            let delivery = puller.next().await?;
            let sequence = delivery.message.sequence;
            if sequence > self.next {
                let first_stored = self.cluster.jetstream.first_from(&self.stream, ">", self.next).await?;
                if let Some(first_stored) = first_stored
                    && first_stored.sequence > self.next
                {
                    self.cross_gap(first_stored.sequence, delivery.pending + 1).await?;
                }
            }
            if sequence > self.next {
                return Err(ClusterError::DeliveryMissing);
            }
            if sequence == self.next {
                self.pass_on(Received { message: delivery.message, backlog: delivery.pending }).await;
            }
        }
    }

    async fn create_consumer(&self) -> Result<Puller> {
        let Reader { cluster, stream, .. } = self;
        let name = cluster.jetstream.client.new_inbox().replace("_INBOX.", "cantab-");
        let config = json!({
            "name": name, "deliver_policy": "by_start_sequence", "opt_start_seq": self.next, "ack_policy": "none",
            "num_replicas": 1, "mem_storage": true, "inactive_threshold": CONSUMER_EXPIRY.as_nanos() as u64,
        });
        let request = json!({"stream_name": stream, "config": config});
        cluster.jetstream.call(format!("CONSUMER.CREATE.{stream}.{name}"), &request).await?;
        Ok(Puller::open(&cluster.jetstream, stream, &name).await?)
    }

    async fn pass_on(&mut self, received: Received) {
        self.next = received.message.sequence + 1;
        self.failures = 0;
        let bytes = received.message.size().min(READ_AHEAD_BYTES) as u32;
        let permit = Arc::clone(&self.byte_budget).acquire_many_owned(bytes).await.expect("it is never closed");
        _ = self.out.send(FromReader::Message(received, permit)).await;
    }

    /// Goes on to `end`, before which the stream has nothing. Only the ingress can, and only if the messages were
    /// spilled or someone has deleted them. If they were trimmed, there is a newer checkpoint to start from.
    async fn cross_gap(&mut self, end: u64, backlog: u64) -> Result<()> {
        let trimmed = ClusterError::InboxTrimmed { stream: self.stream.clone(), sequence: self.next };
        if self.task != TaskId::Ingress {
            return Err(trimmed);
        }
        // The index is read first, since a batch leaves it only after a checkpoint has passed that batch.
        let batches = self.cluster.read_spill_index().await?.value;
        if self.cluster.last_checkpointed_event().await? >= self.next {
            return Err(trimmed);
        }
        for batch in &batches {
            if batch.last < self.next || self.next >= end {
                continue;
            }
            for message in self.cluster.read_spilled(batch).await? {
                if (self.next..end).contains(&message.sequence) {
                    self.skip_deleted(message.sequence);
                    self.pass_on(Received { backlog: backlog + (end - 1 - message.sequence), message }).await;
                }
            }
        }
        self.skip_deleted(end);
        Ok(())
    }

    fn skip_deleted(&mut self, end: u64) {
        let deleted = match end - self.next {
            0 => return,
            1 => format!("message {} of {} was", self.next, self.stream),
            _ => format!("messages {} to {} of {} were", self.next, end - 1, self.stream),
        };
        let help = "publish them again if they are needed";
        warn!(help, "ingress: {deleted} deleted unread, so the rules go on without any events there");
        self.next = end;
    }
}
