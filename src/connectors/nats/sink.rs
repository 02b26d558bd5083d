//! Messages to a subject: simply sent, or with `?jetstream=true` stored by a stream.

use std::collections::HashSet;

use async_trait::async_trait;

use super::connection::connect_watched;
use super::error::NatsError;
use super::jetstream::{BatchPublisher, ErrorCode, JetStream, JetStreamError, Outgoing};
use super::refusals::Refusals;
use super::subjects::SUBJECTS;
use crate::connectors::availability::IsUp;
use crate::connectors::topic::TopicTemplate;
use crate::connectors::{Address, Delivered, Error, Message, Reporter, SendFailure, Sink};

/// Room for the header that carries a message's id.
const HEADER_SIZE: usize = 128;
const MAX_PERMITTED: usize = 10_000;

pub struct NatsSink {
    jetstream: JetStream,
    refusals: Refusals,
    /// The subjects that the server has let pass, so that it need not be waited for again.
    permitted: HashSet<String>,
    /// So many of the next messages were published along with one that was refused.
    sent_ahead: usize,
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
        let (client, refusals) = connect_watched(address, is_up, reporter).await?;
        let jetstream = JetStream { client };
        let mut publisher = None;
        if uses_jetstream {
            let opened = BatchPublisher::open(&jetstream).await;
            publisher =
                Some(opened.map_err(|source| NatsError::CannotPublish { address: address.to_string(), source })?);
        }
        let identity = format!("{address} {}", address.option("only").unwrap_or_default());
        let id_suffix = format!("-{:08x}", crc32fast::hash(identity.as_bytes()));
        Ok(NatsSink { jetstream, refusals, permitted: HashSet::new(), sent_ahead: 0, subject, publisher, id_suffix })
    }

    async fn send_unacknowledged(&mut self, messages: &[Message]) -> Delivered {
        let messages = if self.sent_ahead > 0 { &messages[..self.sent_ahead.min(messages.len())] } else { messages };
        let subjects: Vec<String> = messages.iter().map(|message| self.subject.topic_of(&message.json)).collect();
        if self.sent_ahead == 0 {
            self.publish_unacknowledged(messages, &subjects).await;
            self.sent_ahead = messages.len();
        }
        let refused = subjects.iter().position(|subject| self.refusals.has(subject));
        let count = refused.unwrap_or(messages.len());
        self.sent_ahead -= count + usize::from(refused.is_some());
        Delivered { count, failure: refused.map(|position| not_permitted(&subjects[position])) }
    }

    async fn publish_unacknowledged(&mut self, messages: &[Message], subjects: &[String]) {
        let refused = self.refusals.take();
        if self.permitted.len() > MAX_PERMITTED {
            self.permitted.clear();
        } else if !refused.is_empty() {
            self.permitted.retain(|subject| !refused.contains(subject));
        }
        let client = &self.jetstream.client;
        for (message, subject) in messages.iter().zip(subjects) {
            // It fails only for a message that is too large, or a subject that is not valid.
            _ = client.publish(subject.clone(), message.json.clone().into()).await;
        }
        _ = client.flush().await;
        if subjects.iter().any(|subject| !self.permitted.contains(subject)) {
            self.refusals.settle(&self.jetstream).await;
            self.permitted.extend(subjects.iter().filter(|subject| !self.refusals.has(subject)).cloned());
        }
    }
}

fn not_permitted(subject: &str) -> SendFailure {
    SendFailure::set_aside(NatsError::NotPermitted { subject: subject.into() })
}

#[async_trait]
impl Sink for NatsSink {
    fn max_message_size(&self) -> usize {
        self.jetstream.client.max_payload().saturating_sub(HEADER_SIZE)
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let Some(publisher) = &mut self.publisher else { return self.send_unacknowledged(messages).await };
        // After a refusal it sends one at a time, since all that follow the next would be sent again.
        let was_refused = !self.refusals.take().is_empty();
        let messages = if was_refused { &messages[..1] } else { messages };
        let mut outgoing = Vec::new();
        for Message { id, json, .. } in messages {
            let message = Outgoing::new(self.subject.topic_of(json), json.as_bytes());
            outgoing.push(message.with_header("Nats-Msg-Id", format!("{id}{}", self.id_suffix)));
        }
        // A message that is not permitted gets no answer.
        let published = loop {
            let position = tokio::select! {
                published = publisher.publish(&outgoing) => break published,
                position = self.refusals.first_of(outgoing.iter().map(|it| it.subject.as_str())) => position,
            };
            if position == 0 {
                return Delivered::first(Err(not_permitted(&outgoing[0].subject)));
            }
            outgoing.truncate(position);
        };
        let failure = published.error.map(|error| match error {
            JetStreamError::NoResponders => {
                SendFailure::retry(NatsError::NoStreamToWrite { subject: outgoing[published.stored].subject.clone() })
            }
            error if error.has_code(ErrorCode::MESSAGE_TOO_LARGE) => {
                let size = outgoing[published.stored].payload.len();
                SendFailure::set_aside(format!("its {size} bytes are past the stream's limit"))
            }
            error => SendFailure::retry(error),
        });
        Delivered { count: published.stored, failure }
    }
}
