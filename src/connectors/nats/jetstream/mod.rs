//! The few calls of JetStream's JSON API that are needed, each with a short timeout and its error code kept.
//!
//! The client's own consumers are not used: they can start again at 1, skip what was trimmed, or stall for half a
//! minute after a server dies, all in silence.

mod error;
mod publish;
mod pull;

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::{Client, Message, Request, RequestErrorKind, StatusCode, Subscriber};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

pub use self::error::{ErrorCode, JetStreamError};
pub use self::publish::{BatchPublisher, Outgoing};
pub use self::pull::{PullLimits, Puller};
use crate::event::Nanos;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

type Result<T> = std::result::Result<T, JetStreamError>;

#[derive(Clone)]
pub struct JetStream {
    pub client: Client,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StreamState {
    pub first_seq: u64,
    pub last_seq: u64,
    /// How many messages each has.
    pub subjects: BTreeMap<String, u64>,
}

/// A message as its stream has it.
pub struct StoredMessage {
    pub sequence: u64,
    /// When the stream stored it.
    pub stored: Nanos,
    pub subject: String,
    pub payload: Vec<u8>,
}

impl StoredMessage {
    pub fn size(&self) -> usize {
        self.subject.len() + self.payload.len()
    }
}

impl JetStream {
    /// `operation` is such as `STREAM.INFO.orders`.
    pub async fn call(&self, operation: String, body: &Value) -> Result<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(format!("$JS.API.{operation}"), Request::new().payload(body.into())).await
    }

    /// Waits until the server has read all that was sent before, by making a request that nobody answers.
    pub async fn round_trip(&self) {
        _ = self.request(self.client.new_inbox(), Request::new()).await;
    }

    /// The names of the streams that keep any of `subject`.
    pub async fn streams_of(&self, subject: &str) -> Result<Vec<String>> {
        let found = self.call("STREAM.NAMES".into(), &json!({"subject": subject})).await?;
        Ok(found["streams"].as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect())
    }

    /// Returns the message's sequence number.
    pub async fn publish(&self, message: &Outgoing) -> Result<u64> {
        let request = Request::new().headers(message.headers()).payload(message.payload.clone().into());
        sequence_of(&self.request(message.subject.clone(), request).await?)
    }

    /// It lists the stored subjects that match `filter`, unless that is empty.
    pub async fn state(&self, stream: &str, filter: &str) -> Result<StreamState> {
        let mut info = self.call(format!("STREAM.INFO.{stream}"), &json!({"subjects_filter": filter})).await?;
        serde_json::from_value(info["state"].take()).map_err(JetStreamError::client)
    }

    pub async fn message_at(&self, stream: &str, sequence: u64) -> Result<Option<StoredMessage>> {
        self.get_message(stream, json!({"seq": sequence})).await
    }

    pub async fn last_message(&self, stream: &str, subject: &str) -> Result<Option<StoredMessage>> {
        self.get_message(stream, json!({"last_by_subj": subject})).await
    }

    /// The first message at or after `sequence` that matches `filter`.
    pub async fn first_from(&self, stream: &str, filter: &str, sequence: u64) -> Result<Option<StoredMessage>> {
        self.get_message(stream, json!({"seq": sequence, "next_by_subj": filter})).await
    }

    /// Removes the messages before `sequence` that match `filter`. An empty filter matches all.
    pub async fn trim(&self, stream: &str, filter: &str, sequence: u64) -> Result<()> {
        // To the server both 0 and 1 mean everything.
        if sequence > 1 {
            self.call(format!("STREAM.PURGE.{stream}"), &json!({"filter": filter, "seq": sequence})).await?;
        }
        Ok(())
    }

    async fn request(&self, subject: String, request: Request) -> Result<Value> {
        // The client's own timeout does not cover the wait for room in its queue.
        match timeout(REQUEST_TIMEOUT, self.client.send_request(subject, request)).await {
            Ok(Ok(message)) => parse_answer(&message),
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => Err(JetStreamError::NoResponders),
            Ok(Err(error)) => Err(JetStreamError::client(error)),
            Err(_) => Err(JetStreamError::TimedOut),
        }
    }

    /// Only the leader answers this, whereas a direct get can be stale.
    async fn get_message(&self, stream: &str, selector: Value) -> Result<Option<StoredMessage>> {
        let found = match self.call(format!("STREAM.MSG.GET.{stream}"), &selector).await {
            Ok(found) => found,
            Err(error) if error.has_code(ErrorCode::NO_MESSAGE) => return Ok(None),
            Err(error) => return Err(error),
        };
        let message = &found["message"];
        let data = message["data"].as_str().unwrap_or_default();
        Ok(Some(StoredMessage {
            sequence: sequence_of(message)?,
            stored: parse_time(&message["time"])?,
            subject: message["subject"].as_str().unwrap_or_default().into(),
            payload: BASE64_STANDARD.decode(data).map_err(JetStreamError::client)?,
        }))
    }

    /// Returns a new prefix for reply subjects, and the subscription to the subjects one level below it.
    async fn subscribe_to_replies(&self) -> Result<(String, Subscriber)> {
        let prefix = self.client.new_inbox();
        let subscriber = self.client.subscribe(format!("{prefix}.*")).await.map_err(JetStreamError::client)?;
        Ok((prefix, subscriber))
    }
}

fn parse_answer(message: &Message) -> Result<Value> {
    if message.status == Some(StatusCode::NO_RESPONDERS) {
        return Err(JetStreamError::NoResponders);
    }
    let answer: Value = serde_json::from_slice(&message.payload).map_err(JetStreamError::client)?;
    match &answer["error"] {
        Value::Null => Ok(answer),
        error => Err(JetStreamError::Refused {
            code: ErrorCode(error["err_code"].as_u64().unwrap_or_default()),
            description: error["description"].as_str().unwrap_or_default().into(),
        }),
    }
}

/// A server without a quorum can acknowledge, with sequence 0, a message that it never stored.
fn sequence_of(answer: &Value) -> Result<u64> {
    match answer["seq"].as_u64() {
        None | Some(0) => Err(JetStreamError::NotStored),
        Some(sequence) => Ok(sequence),
    }
}

/// A time in one of the server's answers.
pub fn parse_time(value: &Value) -> Result<Nanos> {
    let time: jiff::Timestamp = value.as_str().unwrap_or_default().parse().map_err(JetStreamError::client)?;
    time.as_nanosecond().try_into().map_err(JetStreamError::client)
}
