//! Messages from a stream, through a durable consumer: in order, and with none left out.
//!
//! A server repeats an unacknowledged delivery only after minutes, behind newer messages. So after a crash or a lost
//! delivery those messages are read from the stream by their sequence numbers, before the consumer is asked for more.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio::task::coop::unconstrained;

use super::connection::{OPTIONS, READ_SIZE, connect_watched};
use super::consumer::{Consumer, ConsumerError, covers};
use super::error::NatsError;
use super::jetstream::{JetStream, Puller, StoredMessage};
use crate::codec::Chunk;
use crate::connectors::availability::IsUp;
use crate::connectors::backoff::Backoff;
use crate::connectors::receipts::Receipts;
use crate::connectors::topic::Unpacker;
use crate::connectors::{Address, Error, Framing, Position, Read, ReadError, Reporter, Source};
use crate::event::Nanos;

/// The most messages in one read that are fetched by sequence number, since each takes a request.
const REREAD_BATCH: usize = 256;

pub struct DurableSource {
    jetstream: JetStream,
    consumer: Consumer,
    /// `None` after a failure.
    session: Option<Session>,
    unpacker: Unpacker,
    /// The sequence number of the last message that was unpacked, and when it was stored.
    last_sequence: u64,
    last_stored: Nanos,
    /// The subjects at which messages are still to be acknowledged.
    receipts: Receipts<String>,
    backoff: Backoff,
    is_up: IsUp,
    reporter: Reporter,
}

/// An unbroken series of the consumer's deliveries.
struct Session {
    puller: Puller,
    /// The sequence numbers that are still to be read from the stream itself.
    unacknowledged: Range<u64>,
    /// How many deliveries are acknowledged, or about to be.
    acknowledged: u64,
    /// The number of the consumer's last delivery.
    deliveries: u64,
}

struct Received {
    message: StoredMessage,
    ack_subject: String,
}

impl DurableSource {
    pub async fn open(
        address: &Address,
        name: &str,
        unpacker: Unpacker,
        is_up: IsUp,
        reporter: &Reporter,
    ) -> Result<Self, Error> {
        address.check_options(&["type", "durable", "hold"], OPTIONS)?;
        let is_allowed = |character: char| character.is_alphanumeric() || matches!(character, '-' | '_');
        if name.is_empty() || !name.chars().all(is_allowed) {
            return Err(NatsError::BadDurableName.into());
        }
        let jetstream = JetStream { client: connect_watched(address, is_up.clone(), reporter).await? };
        let cannot_consume = |source| NatsError::CannotConsume { address: address.to_string(), source };
        let found = jetstream.stream_of(unpacker.filter()).await.map_err(|error| cannot_consume(error.into()))?;
        let stream = found.ok_or_else(|| NatsError::NoStreamToRead { address: address.to_string() })?;
        let consumer = Consumer { stream, name: name.into(), filter: unpacker.filter().into() };
        let session = Session::start(&jetstream, &consumer).await.map_err(cannot_consume)?;
        Ok(DurableSource {
            jetstream,
            consumer,
            session: Some(session),
            unpacker,
            last_sequence: 0,
            last_stored: Nanos::MIN,
            receipts: Receipts::new(),
            backoff: Backoff::new(address, reporter),
            is_up,
            reporter: Arc::clone(reporter),
        })
    }

    async fn receive(&mut self) -> Result<(), ConsumerError> {
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                // JetStream may be down while the connection is not.
                let started = Session::start(&self.jetstream, &self.consumer).await;
                self.is_up.send_replace(started.is_ok());
                started?
            }
        };
        if session.unacknowledged.is_empty() {
            self.backoff.succeeded();
            self.pull_batch(&mut session).await?;
        } else {
            self.reread_batch(&mut session).await?;
        }
        self.session = Some(session);
        Ok(())
    }

    /// Waits for a delivery, and adds those that have come behind it.
    async fn pull_batch(&mut self, session: &mut Session) -> Result<(), ConsumerError> {
        self.add(session.pull().await?);
        while self.unpacker.size() < READ_SIZE
            && let Some(received) = unconstrained(session.pull()).now_or_never()
        {
            self.add(received?);
        }
        Ok(())
    }

    async fn reread_batch(&mut self, session: &mut Session) -> Result<(), ConsumerError> {
        for _ in 0..REREAD_BATCH {
            let Some(received) = session.reread(&self.jetstream, &self.consumer).await? else { break };
            self.add(received);
            if self.unpacker.size() >= READ_SIZE {
                break;
            }
        }
        Ok(())
    }

    fn add(&mut self, Received { message, ack_subject }: Received) {
        // A stream that was made again numbers its messages from 1, so only the time tells them from repeats.
        let is_repeat = message.sequence <= self.last_sequence && message.stored <= self.last_stored;
        // A consumer still repeats what it delivered under an earlier filter.
        if !is_repeat && covers(&self.consumer.filter, &message.subject) {
            self.unpacker.add(&message.subject, &message.payload);
            self.last_sequence = message.sequence;
            self.last_stored = message.stored;
        }
        self.receipts.push(ack_subject);
    }
}

impl Session {
    async fn start(jetstream: &JetStream, consumer: &Consumer) -> Result<Session, ConsumerError> {
        let progress = consumer.prepare(jetstream).await?;
        Ok(Session {
            puller: Puller::open(jetstream, &consumer.stream, &consumer.name).await?,
            unacknowledged: progress.unacknowledged,
            acknowledged: progress.acknowledged,
            deliveries: progress.deliveries,
        })
    }

    /// The next of the messages that were unacknowledged at the start.
    async fn reread(&mut self, jetstream: &JetStream, consumer: &Consumer) -> Result<Option<Received>, ConsumerError> {
        let found = jetstream.first_from(&consumer.stream, &consumer.filter, self.unacknowledged.start).await?;
        let Some(message) = found.filter(|message| message.sequence < self.unacknowledged.end) else {
            self.unacknowledged.start = self.unacknowledged.end;
            return Ok(None);
        };
        self.unacknowledged.start = message.sequence + 1;
        self.acknowledged = (self.acknowledged + 1).min(self.deliveries);
        let ack_subject = consumer.ack_subject(message.sequence, self.acknowledged);
        Ok(Some(Received { message, ack_subject }))
    }

    async fn pull(&mut self) -> Result<Received, ConsumerError> {
        let delivery = self.puller.next().await?;
        if delivery.number != self.deliveries + 1 {
            return Err(ConsumerError::DeliveryLost);
        }
        self.deliveries = delivery.number;
        Ok(Received { message: delivery.message, ack_subject: delivery.ack_subject })
    }
}

#[async_trait]
impl Source for DurableSource {
    fn framing(&self) -> Framing {
        Framing::Messages
    }

    fn can_acknowledge(&self) -> bool {
        true
    }

    async fn ready(&mut self) {
        loop {
            let outcome = self.receive().await;
            if self.unpacker.size() > 0 {
                return;
            }
            // There were only repeats. Each read is acknowledged before the next, so the rules have had them.
            self.acknowledge(&self.receipts.position()).await;
            if let Err(error) = outcome {
                self.backoff.failed(error).await;
            }
        }
    }

    fn read(&mut self, chunk: &mut Chunk, _: usize) -> Result<Read, ReadError> {
        self.unpacker.fill(chunk, &self.reporter);
        Ok(Read::Bytes(self.receipts.position()))
    }

    async fn acknowledge(&mut self, position: &Position) {
        let subjects = self.receipts.take_through(position);
        if subjects.is_empty() {
            return;
        }
        for subject in subjects {
            // An acknowledgement that is lost only brings its message again.
            _ = self.jetstream.client.publish(subject, Default::default()).await;
        }
        self.jetstream.round_trip().await;
    }
}
