//! Messages to a topic.

use std::time::Duration;

use async_trait::async_trait;
use rumqttc::{Packet, Publish, QoS};

use super::connection::{ConnectOptions, Connection, MAX_PACKET_SIZE};
use super::error::MqttError;
use super::topics::TOPICS;
use crate::connectors::availability::IsUp;
use crate::connectors::topic::TopicTemplate;
use crate::connectors::{Address, Delivered, Error, Message, SendFailure, Sink};

/// How many messages may wait for their acknowledgements.
const WINDOW: usize = 20;
/// Room in a packet for its header and topic.
const PACKET_OVERHEAD: usize = 128 << 10;
/// A message is taken to be the cause if the broker closes so many new connections in a row as it is sent.
const MAX_CLOSES: u32 = 3;
const RECONNECT_WHILE_IDLE: Duration = Duration::from_secs(1);

pub struct MqttSink {
    options: ConnectOptions,
    /// `None` after a failure.
    connection: Option<Connection>,
    is_up: IsUp,
    topic: TopicTemplate,
    retains: bool,
    max_size: usize,
    /// How often the broker has closed the connection since it last acknowledged anything.
    closes: u32,
}

impl MqttSink {
    pub async fn open(address: &Address, is_up: IsUp) -> Result<MqttSink, Error> {
        let topic = TopicTemplate::new(address, &TOPICS)?;
        // The relay sends again what is not acknowledged, so the broker need not keep a session.
        let options = ConnectOptions::new(address, false)?;
        let retains = address.boolean_option("retain")?;
        let connection = options.connect().await.map_err(|error| error.while_opening(address))?;
        let max_size = address.count_option("max-size")?.map_or(usize::MAX, |size| size as usize);
        let max_size = max_size.min(MAX_PACKET_SIZE - PACKET_OVERHEAD);
        Ok(MqttSink { options, connection: Some(connection), is_up, topic, retains, max_size, closes: 0 })
    }

    /// Sets each message's flag as its acknowledgement comes. A message's packet id is its index plus one.
    async fn publish(
        &mut self,
        mut connection: Connection,
        messages: &[Message],
        is_acknowledged: &mut [bool],
    ) -> Result<(), MqttError> {
        for (pkid, Message { json, .. }) in (1..).zip(messages) {
            let publish = Publish::new(self.topic.topic_of(json), QoS::AtLeastOnce, json.as_bytes());
            connection.queue(Packet::Publish(Publish { pkid, retain: self.retains, ..publish }))?;
        }
        while is_acknowledged.contains(&false) {
            if let Packet::PubAck(answer) = connection.next_packet().await?
                && (1..=messages.len()).contains(&usize::from(answer.pkid))
            {
                is_acknowledged[usize::from(answer.pkid) - 1] = true;
            }
        }
        self.connection = Some(connection);
        Ok(())
    }
}

#[async_trait]
impl Sink for MqttSink {
    fn max_message_size(&self) -> usize {
        self.max_size
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let connection = match self.connection.take() {
            Some(connection) => Ok(connection),
            None => self.options.connect().await,
        };
        self.is_up.send_replace(connection.is_ok());
        let connection = match connection {
            Ok(connection) => connection,
            Err(error) => {
                self.closes = 0;
                return Delivered::first(Err(SendFailure::retry(error)));
            }
        };
        // MQTT 3.1.1 refuses a message only by closing the connection, so after that they go one at a time.
        let window = &messages[..messages.len().min(if self.closes > 0 { 1 } else { WINDOW })];
        let mut is_acknowledged = vec![false; window.len()];
        let outcome = self.publish(connection, window, &mut is_acknowledged).await;
        let count = is_acknowledged.iter().take_while(|is_acknowledged| **is_acknowledged).count();
        self.is_up.send_replace(outcome.is_ok());
        self.closes = if matches!(outcome, Err(MqttError::Closed | MqttError::Io(_))) { self.closes + 1 } else { 0 };
        if self.closes > MAX_CLOSES {
            self.closes = 0;
            let (size, topic) = (messages[0].json.len(), self.topic.topic_of(&messages[0].json));
            let cause = format!(
                "the broker closes the connection at its {size} bytes for {topic}, as too large or not permitted"
            );
            return Delivered::first(Err(SendFailure::set_aside(cause)));
        }
        Delivered { count, failure: outcome.err().map(SendFailure::retry) }
    }

    async fn keep_alive(&mut self) {
        loop {
            if let Some(connection) = &mut self.connection {
                self.is_up.send_replace(true);
                while connection.next_packet().await.is_ok() {}
                self.connection = None;
            }
            self.is_up.send_replace(false);
            tokio::time::sleep(RECONNECT_WHILE_IDLE).await;
            self.connection = self.options.connect().await.ok();
        }
    }
}
