//! Messages from a stream, through a durable consumer: in order, and with none left out.
//!
//! A server repeats an unacknowledged delivery only after minutes, behind newer messages. So after a crash or a lost
//! delivery those messages are read from the stream by their sequence numbers, before the consumer is asked for more.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use serde_json::Value;
use tokio::task::coop::unconstrained;

use super::connection::{READ_SIZE, connect_watched};
use super::consumer::{Consumer, ConsumerError, covers};
use super::error::NatsError;
use super::jetstream::{JetStream, Puller, StoredMessage};
use super::trimmed::TrimWatch;
use crate::codec::Chunk;
use crate::connectors::availability::{Availability, GapSender, IsUp};
use crate::connectors::backoff::{Backoff, Pauses};
use crate::connectors::receipts::Receipts;
use crate::connectors::topic::Unpacker;
use crate::connectors::{Address, Error, Framing, Position, Read, ReadError, Reporter, Source, Window};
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
    /// Where the last read ended.
    read_to: Position,
    window: Window,
    backoff: Backoff,
    trim_watch: TrimWatch,
    gaps: GapSender,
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
    window: Window,
    /// The consumer's, which may be narrower than the input's.
    filters: Vec<String>,
    had_pending: bool,
}

struct Received {
    message: StoredMessage,
    ack_subject: String,
    /// How many messages the stream had for the consumer after it.
    pending: u64,
}

impl DurableSource {
    pub async fn open(
        address: &Address,
        name: &str,
        unpacker: Unpacker,
        availability: &Availability,
        reporter: &Reporter,
    ) -> Result<Self, Error> {
        let is_up = availability.sender();
        let (client, refusals) = connect_watched(address, is_up.clone(), reporter).await?;
        let jetstream = JetStream { client };
        // A request that is not permitted only times out.
        let cannot_consume = |source| match refusals.any() {
            Some(subject) => NatsError::NotPermitted { subject },
            None => NatsError::CannotConsume { address: address.to_string(), source },
        };
        let mut streams =
            jetstream.streams_of(unpacker.filter()).await.map_err(|error| cannot_consume(error.into()))?;
        if streams.len() > 1 {
            return Err(NatsError::SeveralStreams { address: address.to_string(), streams }.into());
        }
        let stream = streams.pop().ok_or_else(|| NatsError::NoStreamToRead { address: address.to_string() })?;
        let consumer = Consumer { stream, name: name.into(), filter: unpacker.filter().into() };
        let session = Session::start(&jetstream, &consumer).await.map_err(cannot_consume)?;
        session.puller.probe().await;
        refusals.settle(&jetstream).await;
        if let Some(subject) = refusals.any().filter(|subject| subject.starts_with("$JS.")) {
            return Err(NatsError::NotPermitted { subject }.into());
        }
        let info = jetstream.call(format!("STREAM.INFO.{}", consumer.stream), &Value::Null).await.unwrap_or_default();
        let mut trim_watch = TrimWatch::new(&consumer.stream, &info["config"], &session.filters);
        session.resume(&mut trim_watch);
        Ok(DurableSource {
            jetstream,
            consumer,
            window: session.window,
            session: Some(session),
            read_to: Position::single(0),
            unpacker,
            last_sequence: 0,
            last_stored: Nanos::MIN,
            receipts: Receipts::new(),
            backoff: Backoff::new(address, Pauses::FOR_A_BROKER, reporter),
            trim_watch,
            gaps: availability.gap_sender(),
            is_up,
            reporter: Arc::clone(reporter),
        })
    }

    /// Waits for a message, and adds those that have come behind it.
    async fn receive(&mut self) -> Result<(), ConsumerError> {
        if self.session.is_none() {
            // JetStream may be down while the connection is not.
            let started = Session::start(&self.jetstream, &self.consumer).await;
            self.is_up.send_replace(started.is_ok());
            self.session.insert(started?).resume(&mut self.trim_watch);
        }
        if let Some(lost) = self.trim_watch.take_lost(&self.jetstream).await {
            self.gaps.send(lost);
        }
        if self.session.as_ref().is_some_and(|session| !session.unacknowledged.is_empty()) {
            return self.reread_batch().await;
        }
        self.backoff.succeeded();
        self.pull_one().await?;
        while self.unpacker.size() < READ_SIZE
            && let Some(pulled) = unconstrained(self.pull_one()).now_or_never()
        {
            pulled?;
        }
        Ok(())
    }

    async fn pull_one(&mut self) -> Result<(), ConsumerError> {
        if let Some(session) = &mut self.session {
            let received = session.pull().await?;
            self.add(received);
        }
        Ok(())
    }

    async fn reread_batch(&mut self) -> Result<(), ConsumerError> {
        for _ in 0..REREAD_BATCH {
            let Some(session) = &mut self.session else { break };
            let Some(received) = session.reread(&self.jetstream, &self.consumer).await? else { break };
            self.add(received);
            if self.unpacker.size() >= READ_SIZE {
                break;
            }
        }
        Ok(())
    }

    fn add(&mut self, Received { message, ack_subject, pending }: Received) {
        self.trim_watch.note_delivered(message.sequence, pending);
        // A stream that was made again numbers its messages from 1, so only the time tells them from repeats.
        let is_repeat = message.sequence <= self.last_sequence && message.stored <= self.last_stored;
        // A consumer may have a wider filter, and still repeats what it delivered under an earlier one.
        if !is_repeat && covers(&self.consumer.filter, &message.subject) {
            self.unpacker.add_stored(&message.subject, &message.payload, message.stored);
            self.last_sequence = message.sequence;
            self.last_stored = message.stored;
        }
        self.receipts.push(ack_subject);
    }
}

impl Session {
    async fn start(jetstream: &JetStream, consumer: &Consumer) -> Result<Session, ConsumerError> {
        let progress = consumer.prepare(jetstream).await?;
        let mut puller = Puller::open(jetstream, &consumer.stream, &consumer.name).await?;
        puller.limits = progress.limits;
        Ok(Session {
            puller,
            filters: progress.filters,
            had_pending: progress.has_pending,
            unacknowledged: progress.unacknowledged,
            acknowledged: progress.acknowledged,
            deliveries: progress.deliveries,
            window: progress.window,
        })
    }

    fn resume(&self, trim_watch: &mut TrimWatch) {
        if self.deliveries == 0 {
            trim_watch.start_again();
        } else {
            trim_watch.resume_at(self.unacknowledged.start, self.had_pending || !self.unacknowledged.is_empty());
        }
    }

    /// The next of the messages that were unacknowledged at the start.
    async fn reread(&mut self, jetstream: &JetStream, consumer: &Consumer) -> Result<Option<Received>, ConsumerError> {
        let message = loop {
            let found = jetstream.first_from(&consumer.stream, &consumer.filter, self.unacknowledged.start).await?;
            let Some(message) = found.filter(|message| message.sequence < self.unacknowledged.end) else {
                self.unacknowledged.start = self.unacknowledged.end;
                return Ok(None);
            };
            self.unacknowledged.start = message.sequence + 1;
            if self.filters.iter().any(|filter| covers(filter, &message.subject)) {
                break message;
            }
        };
        self.acknowledged = (self.acknowledged + 1).min(self.deliveries);
        let ack_subject = consumer.ack_subject(message.sequence, self.acknowledged);
        Ok(Some(Received { message, ack_subject, pending: 0 }))
    }

    async fn pull(&mut self) -> Result<Received, ConsumerError> {
        let delivery = self.puller.next().await?;
        if delivery.number != self.deliveries + 1 {
            return Err(ConsumerError::DeliveryLost);
        }
        self.deliveries = delivery.number;
        Ok(Received { message: delivery.message, ack_subject: delivery.ack_subject, pending: delivery.pending })
    }
}

#[async_trait]
impl Source for DurableSource {
    fn framing(&self) -> Framing {
        Framing::Messages
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    /// A read that has only repeats is empty, and is acknowledged like any other.
    async fn ready(&mut self) {
        while self.receipts.position() == self.read_to {
            if let Err(error) = self.receive().await {
                self.session = None;
                self.backoff.failed(error).await;
            }
        }
    }

    fn read(&mut self, chunk: &mut Chunk, _: usize) -> Result<Read, ReadError> {
        self.unpacker.fill(chunk, &self.reporter);
        self.read_to = self.receipts.position();
        Ok(Read::Bytes(self.read_to.clone()))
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
