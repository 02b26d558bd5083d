//! Reads a stream as a durable consumer, in order and with nothing left out.
//!
//! A server repeats an unacknowledged delivery only after minutes, behind newer messages. So after a crash or a lost
//! delivery those messages are read from the stream by their sequence numbers, before the consumer is asked for more.

use std::ops::Range;

use futures_util::FutureExt;
use tokio::task::coop::unconstrained;

use super::consumer::{Consumer, covers};
use super::input::GATHER;
use super::{JetStream, Puller, StoredMessage};
use crate::connectors::topic::Unpacker;
use crate::connectors::{Outage, Trouble};
use crate::event::Nanos;

/// The most messages in a batch that are read by sequence number, each with a request of its own.
const REREAD_BATCH: usize = 256;

pub struct Durable {
    jetstream: JetStream,
    consumer: Consumer,
    /// `None` after any failure.
    session: Option<Session>,
    /// The sequence number of the last message taken, and when it was stored.
    last_taken: (u64, Nanos),
    /// Where to acknowledge what has been gathered.
    to_acknowledge: Vec<String>,
    outage: Outage,
}

struct Session {
    puller: Puller,
    /// The sequence numbers that are still to be read from the stream itself.
    unacknowledged: Range<u64>,
    acknowledged: u64,
    /// The number of the consumer's last delivery.
    deliveries: u64,
}

struct Received {
    message: StoredMessage,
    acknowledge_at: String,
}

impl Session {
    async fn start(jetstream: &JetStream, consumer: &Consumer) -> Result<Session, Trouble> {
        let progress = consumer.prepare(jetstream).await?;
        Ok(Session {
            puller: jetstream.puller(&consumer.stream, &consumer.name).await?,
            unacknowledged: progress.unacknowledged,
            acknowledged: progress.acknowledged,
            deliveries: progress.deliveries,
        })
    }

    /// The next of the messages that were unacknowledged at the start.
    async fn reread(&mut self, jetstream: &JetStream, consumer: &Consumer) -> Result<Option<Received>, Trouble> {
        let found = jetstream.first_from(&consumer.stream, &consumer.filter, self.unacknowledged.start).await?;
        let Some(message) = found.filter(|message| message.sequence < self.unacknowledged.end) else {
            self.unacknowledged.start = self.unacknowledged.end;
            return Ok(None);
        };
        self.unacknowledged.start = message.sequence + 1;
        self.acknowledged = (self.acknowledged + 1).min(self.deliveries);
        let acknowledge_at = consumer.acknowledgement_subject(message.sequence, self.acknowledged);
        Ok(Some(Received { message, acknowledge_at }))
    }

    async fn pull(&mut self) -> Result<Received, Trouble> {
        let delivery = self.puller.next().await?;
        if delivery.number != self.deliveries + 1 {
            return Err(Trouble::new("a delivery was lost, or went to another reader of the same consumer", ""));
        }
        self.deliveries = delivery.number;
        Ok(Received { message: delivery.message, acknowledge_at: delivery.acknowledge_at })
    }
}

impl Durable {
    pub async fn open(jetstream: JetStream, consumer: Consumer, outage: Outage) -> Result<Durable, Trouble> {
        let session = Some(Session::start(&jetstream, &consumer).await?);
        Ok(Durable { jetstream, consumer, session, last_taken: (0, Nanos::MIN), to_acknowledge: Vec::new(), outage })
    }

    /// Waits for a new message, and adds those that have come behind it.
    pub async fn gather(&mut self, unpacker: &mut Unpacker) {
        loop {
            let outcome = self.read_batch(unpacker).await;
            if unpacker.size() > 0 {
                return;
            }
            // There were only repeats, which the rules have had.
            self.acknowledge().await;
            if let Err(trouble) = outcome {
                self.outage.wait(trouble.cause).await;
            }
        }
    }

    async fn read_batch(&mut self, unpacker: &mut Unpacker) -> Result<(), Trouble> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => Session::start(&self.jetstream, &self.consumer).await?,
        };
        if session.unacknowledged.is_empty() {
            self.outage.end();
            self.take(session.pull().await?, unpacker);
            while unpacker.size() < GATHER
                && let Some(received) = unconstrained(session.pull()).now_or_never()
            {
                self.take(received?, unpacker);
            }
        } else {
            while unpacker.size() < GATHER
                && self.to_acknowledge.len() < REREAD_BATCH
                && let Some(received) = session.reread(&self.jetstream, &self.consumer).await?
            {
                self.take(received, unpacker);
            }
        }
        self.session = Some(session);
        Ok(())
    }

    fn take(&mut self, received: Received, unpacker: &mut Unpacker) {
        let Received { message, acknowledge_at } = received;
        // The time tells a repeat from a new message of a stream that was made again, whose numbers start anew.
        let (last_sequence, last_stored) = self.last_taken;
        let is_repeat = message.sequence <= last_sequence && message.stored <= last_stored;
        // A consumer still repeats what it delivered under an earlier filter.
        if !is_repeat && covers(&self.consumer.filter, &message.subject) {
            unpacker.add(&message.subject, &message.payload);
            self.last_taken = (message.sequence, message.stored);
        }
        self.to_acknowledge.push(acknowledge_at);
    }

    /// An acknowledgement that is lost only brings its message again.
    pub async fn acknowledge(&mut self) {
        if self.to_acknowledge.is_empty() {
            return;
        }
        for subject in self.to_acknowledge.drain(..) {
            _ = self.jetstream.client.publish(subject, Default::default()).await;
        }
        self.jetstream.round_trip().await;
    }
}
