//! Messages to a subject: simply sent, or with `?jetstream=true` stored by a stream.

use async_nats::Client;
use async_trait::async_trait;

use super::connection::connect_watched;
use super::error::NatsError;
use super::jetstream::{BatchPublisher, JetStream, JetStreamError, Outgoing};
use super::subjects::SUBJECTS;
use crate::connectors::availability::IsUp;
use crate::connectors::topic::TopicTemplate;
use crate::connectors::{Address, Delivered, Error, Message, Reporter, SendFailure, Sink};

/// Room for the header that carries a message's id.
const HEADER_SIZE: usize = 128;

pub struct NatsSink {
    client: Client,
    subject: TopicTemplate,
    /// `None` if no stream has to acknowledge the messages.
    publisher: Option<BatchPublisher>,
    /// Ends each message's id. Other outputs get the same events with the same ids, and may share the stream.
    id_suffix: String,
}

impl NatsSink {
    pub async fn open(address: &Address, is_up: IsUp, reporter: &Reporter) -> Result<NatsSink, Error> {
        let subject = TopicTemplate::new(address, &SUBJECTS)?;
        let uses_jetstream = address.boolean_option("jetstream")?;
        let client = connect_watched(address, is_up, reporter).await?;
        let mut publisher = None;
        if uses_jetstream {
            let opened = BatchPublisher::open(&JetStream { client: client.clone() }).await;
            publisher =
                Some(opened.map_err(|source| NatsError::CannotPublish { address: address.to_string(), source })?);
        }
        let identity = format!("{address} {}", address.option("only").unwrap_or_default());
        let id_suffix = format!("-{:08x}", crc32fast::hash(identity.as_bytes()));
        Ok(NatsSink { client, subject, publisher, id_suffix })
    }

    async fn send_unacknowledged(&mut self, messages: &[Message]) -> Delivered {
        for Message { json, .. } in messages {
            // It fails only for a message that is too large, or a subject that is not valid.
            _ = self.client.publish(self.subject.topic_of(json), json.clone().into()).await;
        }
        _ = self.client.flush().await;
        Delivered { count: messages.len(), failure: None }
    }
}

#[async_trait]
impl Sink for NatsSink {
    fn max_message_size(&self) -> usize {
        self.client.max_payload().saturating_sub(HEADER_SIZE)
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let Some(publisher) = &mut self.publisher else { return self.send_unacknowledged(messages).await };
        let mut outgoing = Vec::new();
        for Message { id, json, .. } in messages {
            let message = Outgoing::new(self.subject.topic_of(json), json.as_bytes());
            outgoing.push(message.with_header("Nats-Msg-Id", format!("{id}{}", self.id_suffix)));
        }
        let published = publisher.publish(&outgoing).await;
        let failure = published.error.map(|error| match error {
            JetStreamError::NoResponders => {
                SendFailure::retry(NatsError::NoStreamToWrite { subject: outgoing[published.stored].subject.clone() })
            }
            error => SendFailure::retry(error),
        });
        Delivered { count: published.stored, failure }
    }
}
