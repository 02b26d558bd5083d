//! Messages from a subscription.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rumqttc::{Packet, PubAck, Publish, QoS, Subscribe, SubscribeReasonCode};

use super::connection::{ConnectOptions, Connection};
use super::error::MqttError;
use super::topics::TOPICS;
use crate::codec::Chunk;
use crate::compile::settings::InputSettings;
use crate::connectors::availability::IsUp;
use crate::connectors::backoff::{Backoff, Pauses};
use crate::connectors::receipts::Receipts;
use crate::connectors::topic::Unpacker;
use crate::connectors::{Address, Error, Framing, Position, Read, ReadError, Reporter, Source, Window};

/// MQTT 3.1.1 has no way to ask for the broker's window. This is Mosquitto's.
const DEFAULT_WINDOW: u64 = 20;
/// Some brokers send a message again after 20 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub struct MqttSource {
    options: ConnectOptions,
    /// `None` after a failure.
    session: Option<Session>,
    takes_retained: bool,
    unpacker: Unpacker,
    /// The packet ids that are still to be acknowledged.
    receipts: Receipts<u16>,
    window: Window,
    /// The packet ids of messages that have been read, and that the broker will send again on this connection.
    expected_repeats: BTreeSet<u16>,
    backoff: Backoff,
    is_up: IsUp,
    reporter: Reporter,
}

/// A connection that is subscribed.
struct Session {
    connection: Connection,
    /// Not yet unpacked. Some may come before the subscription is confirmed.
    received: Vec<Publish>,
}

impl MqttSource {
    pub async fn open(
        address: &Address,
        settings: &InputSettings,
        is_up: IsUp,
        reporter: &Reporter,
    ) -> Result<MqttSource, Error> {
        let unpacker = Unpacker::new(address, &TOPICS, settings)?;
        let keeps_session = address.option("client").is_some();
        let options = ConnectOptions::new(address, keeps_session)?;
        let messages = address.count_option("window")?.unwrap_or(DEFAULT_WINDOW);
        let takes_retained = address.boolean_option("retained")?;
        let connection = options.connect().await.map_err(|error| error.while_opening(address))?;
        // Even a session that the broker has kept is subscribed, since an earlier run may have had another topic.
        let mut session = Session { connection, received: Vec::new() };
        session.subscribe(unpacker.filter()).await.map_err(|error| error.while_opening(address))?;
        Ok(MqttSource {
            options,
            session: Some(session),
            takes_retained,
            unpacker,
            receipts: Receipts::new(),
            window: Window { messages: if keeps_session { messages } else { 0 }, wait: LONGEST_WAIT },
            expected_repeats: BTreeSet::new(),
            backoff: Backoff::new(address, Pauses::FOR_A_BROKER, reporter),
            is_up,
            reporter: Arc::clone(reporter),
        })
    }

    async fn reconnect(&mut self) -> Result<Session, MqttError> {
        let mut session = Session { connection: self.options.connect().await?, received: Vec::new() };
        if !session.connection.resumes_session {
            self.expected_repeats.clear();
            session.subscribe(self.unpacker.filter()).await?;
        }
        self.backoff.succeeded();
        self.is_up.send_replace(true);
        Ok(session)
    }

    async fn receive(&mut self) -> Result<(), MqttError> {
        let session = match &mut self.session {
            Some(session) => session,
            None => {
                let session = self.reconnect().await?;
                self.session.insert(session)
            }
        };
        for message in session.next_messages().await? {
            let is_repeat = self.expected_repeats.remove(&message.pkid) && message.dup;
            if message.qos != QoS::AtMostOnce {
                self.receipts.push(message.pkid);
            }
            if !is_repeat && self.wants(&message) {
                self.unpacker.add(&message.topic, &message.payload);
            }
        }
        Ok(())
    }

    fn lose_connection(&mut self) {
        self.session = None;
        self.is_up.send_replace(false);
        // They are acknowledged when they come again.
        self.expected_repeats.extend(self.receipts.take_through(&self.receipts.position()));
    }

    fn wants(&self, message: &Publish) -> bool {
        // The broker marks as retained only what it replays to a new subscription.
        if message.retain && !self.takes_retained {
            return false;
        }
        // A kept session may also have an earlier run's subscription.
        let filter = self.unpacker.filter();
        TOPICS.sharing_levels(filter) > 0 || matches_filter(&message.topic, filter)
    }
}

impl Session {
    async fn subscribe(&mut self, filter: &str) -> Result<(), MqttError> {
        self.connection.queue(Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new(filter, QoS::AtLeastOnce) }))?;
        loop {
            match self.connection.next_packet().await? {
                Packet::SubAck(answer) if answer.return_codes.contains(&SubscribeReasonCode::Failure) => {
                    return Err(MqttError::SubscriptionRefused(filter.into()));
                }
                Packet::SubAck(_) => return Ok(()),
                packet => self.keep_if_message(packet),
            }
        }
    }

    /// Waits for a message, and adds those that have come behind it.
    async fn next_messages(&mut self) -> Result<Vec<Publish>, MqttError> {
        while self.received.is_empty() {
            let packet = self.connection.next_packet().await?;
            self.keep_if_message(packet);
        }
        while let Some(packet) = self.connection.buffered_packet()? {
            self.keep_if_message(packet);
        }
        Ok(std::mem::take(&mut self.received))
    }

    fn keep_if_message(&mut self, packet: Packet) {
        if let Packet::Publish(message) = packet {
            self.received.push(message);
        }
    }

    async fn acknowledge(&mut self, packet_ids: Vec<u16>) -> Result<(), MqttError> {
        for id in packet_ids {
            self.connection.queue(Packet::PubAck(PubAck::new(id)))?;
        }
        self.connection.flush().await
    }
}

#[async_trait]
impl Source for MqttSource {
    fn framing(&self) -> Framing {
        Framing::Messages
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    async fn ready(&mut self) {
        while let Err(error) = self.receive().await {
            self.lose_connection();
            self.backoff.failed(error).await;
        }
    }

    fn read(&mut self, chunk: &mut Chunk, _: usize) -> Result<Read, ReadError> {
        self.unpacker.fill(chunk, &self.reporter);
        Ok(Read::Bytes(self.receipts.position()))
    }

    async fn acknowledge(&mut self, position: &Position) {
        if let Some(session) = &mut self.session {
            // If this fails, the next `ready` finds the connection broken.
            _ = session.acknowledge(self.receipts.take_through(position)).await;
        }
    }
}

/// rumqttc's own `matches` panics on a topic whose first character is not ASCII.
fn matches_filter(topic: &str, filter: &str) -> bool {
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        if wanted == "#" {
            return true;
        }
        let Some(level) = levels.next() else { return false };
        if wanted != "+" && wanted != level {
            return false;
        }
    }
    levels.next().is_none()
}
