//! Publishes many messages in order, and only then waits for their acknowledgements.

use async_nats::{Client, HeaderMap, Message, Subscriber};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::{JetStream, JetStreamError, REQUEST_TIMEOUT, Result, parse_answer, sequence_of};

pub struct Outgoing {
    pub subject: String,
    header: Option<(&'static str, String)>,
    pub payload: Vec<u8>,
}

impl Outgoing {
    pub fn new(subject: impl Into<String>, payload: impl Into<Vec<u8>>) -> Outgoing {
        Outgoing { subject: subject.into(), header: None, payload: payload.into() }
    }

    /// It has one header at most, since a message with both an id and an expected sequence number can be acknowledged
    /// without being stored.
    pub fn with_header(self, name: &'static str, value: impl ToString) -> Outgoing {
        Outgoing { header: Some((name, value.to_string())), ..self }
    }

    pub(super) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        if let Some((name, value)) = &self.header {
            headers.insert(*name, value.as_str());
        }
        headers
    }
}

pub struct BatchPublisher {
    client: Client,
    /// A message's reply subject is this and then its number.
    reply_prefix: String,
    replies: Subscriber,
    next_number: u64,
}

pub struct Published {
    /// How many messages, from the first, are stored.
    pub stored: usize,
    /// Why the next one is not.
    pub error: Option<JetStreamError>,
}

impl BatchPublisher {
    pub async fn open(jetstream: &JetStream) -> Result<BatchPublisher> {
        let (reply_prefix, replies) = jetstream.subscribe_to_replies().await?;
        Ok(BatchPublisher { client: jetstream.client.clone(), reply_prefix, replies, next_number: 0 })
    }

    pub async fn publish(&mut self, messages: &[Outgoing]) -> Published {
        let first_number = self.next_number;
        for message in messages {
            if let Err(error) = self.send(message).await {
                return Published { stored: 0, error: Some(error) };
            }
        }
        let mut replies = vec![None; messages.len()];
        for index in 0..messages.len() {
            if let Err(error) = self.wait_until_stored(index, first_number, &mut replies).await {
                return Published { stored: index, error: Some(error) };
            }
        }
        Published { stored: messages.len(), error: None }
    }

    async fn send(&mut self, message: &Outgoing) -> Result<()> {
        let reply = format!("{}.{}", self.reply_prefix, self.next_number);
        self.next_number += 1;
        let subject = message.subject.clone();
        let payload = message.payload.clone().into();
        let sent = self.client.publish_with_reply_and_headers(subject, reply, message.headers(), payload).await;
        sent.map_err(JetStreamError::client)
    }

    /// Replies to the batch's other messages are kept in `replies`. Late ones to earlier batches are dropped.
    async fn wait_until_stored(
        &mut self,
        index: usize,
        first_number: u64,
        replies: &mut [Option<Message>],
    ) -> Result<()> {
        loop {
            if let Some(reply) = replies[index].take() {
                sequence_of(&parse_answer(&reply)?)?;
                return Ok(());
            }
            let Ok(Some(reply)) = timeout(REQUEST_TIMEOUT, self.replies.next()).await else {
                return Err(JetStreamError::TimedOut);
            };
            if let Some(index) = index_in_batch(&reply, first_number)
                && let Some(slot) = replies.get_mut(index)
            {
                *slot = Some(reply);
            }
        }
    }
}

fn index_in_batch(reply: &Message, first_number: u64) -> Option<usize> {
    let number: u64 = reply.subject.rsplit('.').next()?.parse().ok()?;
    Some(number.checked_sub(first_number)? as usize)
}
