//! Messages to a topic.

use async_trait::async_trait;
use rumqttc::{Packet, Publish, QoS};

use super::connection::{ConnectOptions, Connection, MAX_PACKET_SIZE};
use super::error::MqttError;
use super::topics::TOPICS;
use crate::connectors::topic::TopicTemplate;
use crate::connectors::{Address, Delivered, Error, Message, Sink};

/// How many messages may wait for their acknowledgements.
const WINDOW: usize = 20;
/// Room in a packet for its header and topic.
const PACKET_OVERHEAD: usize = 128 << 10;

pub struct MqttSink {
    options: ConnectOptions,
    /// `None` after a failure.
    connection: Option<Connection>,
    topic: TopicTemplate,
    retains: bool,
}

impl MqttSink {
    pub async fn open(address: &Address) -> Result<MqttSink, Error> {
        let topic = TopicTemplate::new(address, &TOPICS)?;
        address.check_options(&["only", "client", "retain"], &[])?;
        // The relay sends again what is not acknowledged, so the broker need not keep a session.
        let options = ConnectOptions::new(address, false)?;
        let retains = address.boolean_option("retain")?;
        let connection = options.connect().await.map_err(|error| error.while_opening(address))?;
        Ok(MqttSink { options, connection: Some(connection), topic, retains })
    }

    /// Sets each message's flag as its acknowledgement comes. A message's packet id is its index plus one.
    async fn publish(&mut self, messages: &[Message], is_acknowledged: &mut [bool]) -> Result<(), MqttError> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.options.connect().await?,
        };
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
        MAX_PACKET_SIZE - PACKET_OVERHEAD
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let window = &messages[..messages.len().min(WINDOW)];
        let mut is_acknowledged = vec![false; window.len()];
        let outcome = self.publish(window, &mut is_acknowledged).await;
        let count = is_acknowledged.iter().take_while(|is_acknowledged| **is_acknowledged).count();
        Delivered { count, error: outcome.err().map(Error::from) }
    }

    /// If the connection breaks, the next `send` makes another.
    async fn keep_alive(&mut self) {
        if let Some(connection) = &mut self.connection {
            while connection.next_packet().await.is_ok() {}
            self.connection = None;
        }
    }
}
