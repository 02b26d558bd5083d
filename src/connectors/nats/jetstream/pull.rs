//! Reads a pull consumer, with one bounded request open at a time.

use std::time::Duration;

use async_nats::{Client, Message, StatusCode, Subscriber};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{JetStream, JetStreamError, REQUEST_TIMEOUT, Result, StoredMessage};

/// How long a request for messages stays open. The server then says that it has ended, which shows that it is alive.
const PULL_EXPIRY: Duration = Duration::from_millis(500);
const PULL_MESSAGES: usize = 2048;
const PULL_BYTES: usize = 4 << 20;

/// The most that a consumer lets one request ask for.
#[derive(Clone, Copy)]
pub struct PullLimits {
    pub messages: usize,
    pub bytes: usize,
    pub expiry: Duration,
}

impl PullLimits {
    /// `config` is a consumer's, or null.
    pub fn of(config: &Value) -> PullLimits {
        let limit = |name: &str| config[name].as_u64().filter(|limit| *limit > 0).unwrap_or(u64::MAX);
        PullLimits {
            messages: limit("max_batch").min(PULL_MESSAGES as u64) as usize,
            bytes: usize::try_from(limit("max_bytes")).unwrap_or(usize::MAX),
            expiry: Duration::from_nanos(limit("max_expires")).min(PULL_EXPIRY),
        }
    }
}

pub struct Puller {
    pub limits: PullLimits,
    client: Client,
    request_subject: String,
    reply_subject: String,
    messages: Subscriber,
    /// How many more messages the open request may bring. It is 0 if none is open.
    outstanding: usize,
}

pub struct Delivery {
    pub message: StoredMessage,
    pub ack_subject: String,
    /// Counts the consumer's deliveries, repeats included.
    pub number: u64,
    /// How many messages the stream had after it.
    pub pending: u64,
}

impl Puller {
    pub async fn open(jetstream: &JetStream, stream: &str, consumer: &str) -> Result<Puller> {
        let (reply_prefix, messages) = jetstream.subscribe_to_replies().await?;
        Ok(Puller {
            limits: PullLimits::of(&Value::Null),
            client: jetstream.client.clone(),
            request_subject: format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
            reply_subject: format!("{reply_prefix}.pull"),
            messages,
            outstanding: 0,
        })
    }

    /// Sends a request with no reply subject, which brings nothing but shows whether the login may pull.
    pub async fn probe(&self) {
        _ = self.client.publish(self.request_subject.clone(), Default::default()).await;
    }

    /// An error means that the consumer has gone, or cannot be reached.
    pub async fn next(&mut self) -> Result<Delivery> {
        loop {
            if self.outstanding == 0 {
                self.request_more().await?;
            }
            let Ok(Some(message)) = timeout(REQUEST_TIMEOUT, self.messages.next()).await else {
                return Err(JetStreamError::ConsumerSilent);
            };
            let Some(status) = message.status else {
                self.outstanding -= 1;
                return parse_delivery(message).ok_or(JetStreamError::MalformedDelivery);
            };
            // The protocol gives several outcomes the status 409, and tells them apart only by these descriptions.
            match (status, message.description.as_deref().unwrap_or_default()) {
                (StatusCode::TIMEOUT, _) | (_, "Message Size Exceeds MaxBytes") => self.outstanding = 0,
                // This follows a request's last message, so the next request is already open.
                (_, "Batch Completed") => {}
                (_, description) => return Err(JetStreamError::PullEnded { status, description: description.into() }),
            }
        }
    }

    async fn request_more(&mut self) -> Result<()> {
        let max_bytes = PULL_BYTES.max(2 * self.client.max_payload()).min(self.limits.bytes);
        let body = json!({"batch": self.limits.messages, "max_bytes": max_bytes, "expires": self.limits.expiry.as_nanos() as u64});
        let subject = self.request_subject.clone();
        let sent = self.client.publish_with_reply(subject, self.reply_subject.clone(), body.to_string().into()).await;
        sent.map_err(JetStreamError::client)?;
        self.outstanding = self.limits.messages;
        Ok(())
    }
}

/// Its reply subject is `$JS.ACK.stream.consumer.deliveries.sequence.number.time.pending`. Newer servers put a domain
/// and an account before the stream.
fn parse_delivery(message: Message) -> Option<Delivery> {
    let ack_subject = message.reply?.to_string();
    let tokens: Vec<&str> = ack_subject.split('.').collect();
    let sequence_index = if tokens.len() == 9 { 5 } else { 7 };
    let [sequence, number, stored, pending, ..] = tokens.get(sequence_index..)? else { return None };
    let message = StoredMessage {
        sequence: sequence.parse().ok()?,
        stored: stored.parse().ok()?,
        subject: message.subject.to_string(),
        payload: message.payload.into(),
    };
    Some(Delivery { message, number: number.parse().ok()?, pending: pending.parse().ok()?, ack_subject })
}
