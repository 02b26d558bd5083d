//! Reads a stream from a sequence number on, with nothing left out and nothing twice.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::connect::Trouble;
use crate::connect::nats::{Delivery, Failed, JetStream};

/// The most records, and bytes, that are read ahead and so that a round takes.
const AHEAD: usize = 8192;
const AHEAD_BYTES: usize = 4 << 20;
/// A round comes at least this often.
const IDLE: Duration = Duration::from_millis(250);
/// How long the server keeps a consumer that nobody reads.
const ABANDONED: Duration = Duration::from_secs(10);
/// So many failures in a row are worth a word.
const WORTH_SAYING: u32 = 3;

enum Read {
    Delivery(Box<Delivery>, OwnedSemaphorePermit),
    /// It is trying again.
    Hindered(Trouble),
    Stopped(Trouble),
}

pub struct Inbox(mpsc::Receiver<Read>);

impl Inbox {
    pub fn open(jetstream: &JetStream, stream: String, next: u64, helpers: &mut JoinSet<()>) -> Inbox {
        let (out, reads) = mpsc::channel(AHEAD);
        let room = Arc::new(Semaphore::new(AHEAD_BYTES));
        helpers.spawn(Reader { jetstream: jetstream.clone(), stream, next, room, out, failures: 0 }.run());
        Inbox(reads)
    }

    /// Whatever has come, which may be nothing.
    pub async fn next_round(&mut self, complain: impl Fn(Trouble)) -> Result<Vec<Delivery>, Trouble> {
        let (mut reads, mut deliveries) = (Vec::new(), Vec::new());
        _ = timeout(IDLE, self.0.recv_many(&mut reads, AHEAD)).await;
        for read in reads {
            match read {
                Read::Delivery(delivery, _room) => deliveries.push(*delivery),
                Read::Hindered(trouble) => complain(trouble),
                Read::Stopped(trouble) => return Err(trouble),
            }
        }
        Ok(deliveries)
    }
}

struct Reader {
    jetstream: JetStream,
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

    /// Ends well only if the next message has been trimmed. The consumer keeps nothing of worth, so any doubt about it
    /// is settled by making another.
    async fn follow(&mut self) -> Result<(), Failed> {
        let (jetstream, stream) = (&self.jetstream, &self.stream);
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
            if delivery.sequence > self.next {
                let is_there = jetstream.at(stream, self.next).await?.is_some();
                return if is_there { Err(Failed::Unknown("a delivery went missing".into())) } else { Ok(()) };
            } else if delivery.sequence == self.next {
                (self.next, self.failures) = (self.next + 1, 0);
                let bytes = delivery.message.length.min(AHEAD_BYTES) as u32;
                let room = Arc::clone(&self.room).acquire_many_owned(bytes).await.expect("it is never closed");
                _ = self.out.send(Read::Delivery(Box::new(delivery), room)).await;
            }
        }
    }
}
