//! Reads a stream from a sequence number on, with nothing twice, and nothing left out that is still stored.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Cluster;
use crate::cluster::TaskId;
use crate::connectors::nats::{Failed, StoredMessage};
use crate::connectors::{Notice, Trouble};

/// The most records, and bytes, that are read ahead and so that a round takes.
const AHEAD: usize = 8192;
const AHEAD_BYTES: usize = 4 << 20;
/// A round comes at least this often.
const IDLE: Duration = Duration::from_millis(250);
/// How long the server keeps a consumer that nobody reads.
const ABANDONED: Duration = Duration::from_secs(10);
/// So many failures in a row are worth a word.
const WORTH_SAYING: u32 = 3;

pub struct Received {
    pub message: StoredMessage,
    /// How many messages were behind it.
    pub backlog: u64,
}

enum Read {
    Received(Received, OwnedSemaphorePermit),
    /// It is trying again.
    Hindered(Trouble),
    Stopped(Trouble),
}

pub struct Inbox(mpsc::Receiver<Read>);

impl Inbox {
    pub fn open(cluster: Arc<Cluster>, task: TaskId, next: u64, helpers: &mut JoinSet<()>) -> Inbox {
        let (out, reads) = mpsc::channel(AHEAD);
        let room = Arc::new(Semaphore::new(AHEAD_BYTES));
        let stream = cluster.names.inbox_stream(task);
        helpers.spawn(Reader { cluster, task, stream, next, room, out, failures: 0 }.run());
        Inbox(reads)
    }

    /// Whatever has come, which may be nothing.
    pub async fn next_round(&mut self, complain: impl Fn(Trouble)) -> Result<VecDeque<Received>, Trouble> {
        let (mut reads, mut round) = (Vec::new(), VecDeque::new());
        _ = timeout(IDLE, self.0.recv_many(&mut reads, AHEAD)).await;
        for read in reads {
            match read {
                Read::Received(received, _room) => round.push_back(received),
                Read::Hindered(trouble) => complain(trouble),
                Read::Stopped(trouble) => return Err(trouble),
            }
        }
        Ok(round)
    }
}

struct Reader {
    cluster: Arc<Cluster>,
    task: TaskId,
    stream: String,
    next: u64,
    room: Arc<Semaphore>,
    out: mpsc::Sender<Read>,
    failures: u32,
}

impl Reader {
    async fn run(mut self) {
        while let Err(failed) = self.follow().await {
            self.failures += 1;
            if self.failures >= WORTH_SAYING {
                let trouble = Trouble::new(format!("cannot read {} for now: {failed}", self.stream), "");
                _ = self.out.send(Read::Hindered(trouble)).await;
            }
            sleep(Duration::from_millis(200)).await;
        }
        let cause =
            format!("message {} of {} is gone, so it goes back to its latest checkpoint", self.next, self.stream);
        _ = self.out.send(Read::Stopped(Trouble::new(cause, ""))).await;
    }

    /// Ends well only if the task cannot go on from the next message. The consumer keeps nothing of worth, so any doubt
    /// about it is settled by making another.
    async fn follow(&mut self) -> Result<(), Failed> {
        let (jetstream, stream) = (self.cluster.jetstream.clone(), &self.stream.clone());
        let name = jetstream.client.new_inbox().replace("_INBOX.", "cantab-");
        let config = json!({
            "name": name, "deliver_policy": "by_start_sequence", "opt_start_seq": self.next, "ack_policy": "none",
            "num_replicas": 1, "mem_storage": true, "inactive_threshold": ABANDONED.as_nanos() as u64,
        });
        let request = json!({"stream_name": stream, "config": config});
        jetstream.call(format!("CONSUMER.CREATE.{stream}.{name}"), &request).await?;
        let mut puller = jetstream.puller(stream, &name).await?;
        loop {
            let delivery = puller.next().await?;
            if delivery.message.sequence > self.next {
                let first = jetstream.first_from(stream, ">", self.next).await?;
                if let Some(first) = first.filter(|first| first.sequence > self.next)
                    && !self.cross_gap(first.sequence, delivery.pending + 1).await?
                {
                    return Ok(());
                }
            }
            if delivery.message.sequence > self.next {
                return Err(Failed::Unknown("a delivery went missing".into()));
            } else if delivery.message.sequence == self.next {
                self.pass_on(Received { message: delivery.message, backlog: delivery.pending }).await;
            }
        }
    }

    async fn pass_on(&mut self, received: Received) {
        (self.next, self.failures) = (received.message.sequence + 1, 0);
        let bytes = received.message.size().min(AHEAD_BYTES) as u32;
        let room = Arc::clone(&self.room).acquire_many_owned(bytes).await.expect("it is never closed");
        _ = self.out.send(Read::Received(received, room)).await;
    }

    /// The stream has nothing before `end`. Says whether the task can go on from there: only the ingress can, if the
    /// messages were spilled or someone has deleted them, and not if they were trimmed behind a newer checkpoint.
    async fn cross_gap(&mut self, end: u64, backlog: u64) -> Result<bool, Failed> {
        if self.task != TaskId::Ingress {
            return Ok(false);
        }
        // In this order, since a batch leaves the index only after a checkpoint has passed it.
        let (_, batches) = self.cluster.spill_index().await?;
        if self.cluster.events_checkpointed().await? >= self.next {
            return Ok(false);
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
        Ok(true)
    }

    fn skip_deleted(&mut self, end: u64) {
        let deleted = match end - self.next {
            0 => return,
            1 => format!("message {} of {} was", self.next, self.stream),
            _ => format!("messages {} to {} of {} were", self.next, end - 1, self.stream),
        };
        let cause = format!("ingress: {deleted} deleted unread, so the rules go on without any events there");
        (self.cluster.voice)(Notice::Warning(Trouble::new(cause, "publish them again if they are needed")));
        self.next = end;
    }
}
