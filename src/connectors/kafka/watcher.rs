//! Keeps asking Kafka what partitions an input's topics have, and where they end.
//!
//! It has a client of its own, so that its questions never wait behind a large fetch.

use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{ConnectionLog, OffsetsByPartition, START_TIMEOUT, connect, look_up, partitions_of, take_errors};
use super::config::ClientSettings;
use super::error::Fault;

pub const ASK_EVERY: Duration = Duration::from_millis(500);
/// An answer that takes longer means that Kafka is down.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);

pub struct Watcher {
    consumer: BaseConsumer<ConnectionLog>,
    pub cluster: String,
    topics: Vec<String>,
}

pub struct Answer {
    pub asked_at: Instant,
    pub answered_at: Instant,
    pub ends: Result<OffsetsByPartition, Fault>,
}

impl Watcher {
    /// Also gives the partitions' ends.
    pub fn connect(settings: &ClientSettings, topics: &[String]) -> Result<(Watcher, OffsetsByPartition), Fault> {
        let mut config = settings.config(&[]);
        // The ends then include what is not committed yet, which the clock has to wait for.
        config.set("isolation.level", "read_uncommitted");
        let consumer: BaseConsumer<ConnectionLog> = config.create_with_context(ConnectionLog::default())?;
        let cluster = connect(consumer.client(), consumer.context(), || _ = take_errors(&consumer))?;
        let watcher = Watcher { consumer, cluster, topics: topics.into() };
        let ends = watcher.ask(START_TIMEOUT)?;
        Ok((watcher, ends))
    }

    /// Asks until the receiver is dropped. `waker` gets a message after each answer.
    pub fn spawn(self, waker: SyncSender<()>) -> Result<Receiver<Answer>, Fault> {
        let (answers, receiver) = sync_channel(1);
        let watch = move || {
            loop {
                std::thread::sleep(ASK_EVERY);
                let asked_at = Instant::now();
                let ends = self.ask(ANSWER_WITHIN);
                let sent = answers.try_send(Answer { asked_at, answered_at: Instant::now(), ends });
                if let Err(TrySendError::Disconnected(_)) = sent {
                    return;
                }
                _ = waker.try_send(());
            }
        };
        std::thread::Builder::new().name("kafka-watcher".into()).spawn(watch).map_err(Fault::Thread)?;
        Ok(receiver)
    }

    fn ask(&self, timeout: Duration) -> Result<OffsetsByPartition, Fault> {
        let ends = self.ends(timeout);
        take_errors(&self.consumer);
        let outage = self.consumer.context().take_outage();
        ends.map_err(|fault| outage.unwrap_or(fault))
    }

    fn ends(&self, timeout: Duration) -> Result<OffsetsByPartition, Fault> {
        let mut partitions = Vec::new();
        for topic in &self.topics {
            partitions.extend(partitions_of(self.consumer.client(), topic, timeout)?);
        }
        look_up(&self.consumer, &partitions, Offset::End, timeout)
    }
}
