//! The few calls of JetStream's JSON API that are needed, each with a short timeout and its error code kept.
//!
//! The client's own consumers are not used: they can start again at 1, skip what was trimmed, or stall for half a
//! minute after a server dies, all in silence.

use std::fmt;
use std::time::Duration;

use async_nats::{Client, HeaderMap, Message, Request, RequestErrorKind, StatusCode, Subscriber};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::event::Nanos;

/// How long an answer may take.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// How long a request for messages stays open. The server then says that it has ended, which shows that it is alive.
const PULL_FOR: Duration = Duration::from_millis(500);
const PULL_MESSAGES: usize = 2048;
const PULL_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Failed {
    Refused {
        code: u64,
        description: String,
    },
    /// Nothing listens on the subject, as during an election.
    NoResponders,
    /// What was asked may or may not have been done.
    Unknown(String),
}

impl Failed {
    pub const NO_STREAM: u64 = 10059;
    pub const WRONG_SEQUENCE: u64 = 10071;
    const NO_MESSAGE: u64 = 10037;
    /// No leader yet, too few servers yet, and a stream whose servers are down.
    const PASSING: [u64; 3] = [10008, 10005, 10118];

    pub fn is(&self, wanted: u64) -> bool {
        matches!(self, Failed::Refused { code, .. } if *code == wanted)
    }

    /// Whether the same request may well succeed later.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Failed::Refused { code, .. } if !Failed::PASSING.contains(code))
    }

    fn unknown(error: impl fmt::Display) -> Failed {
        Failed::Unknown(error.to_string())
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failed::Refused { description, .. } | Failed::Unknown(description) => out.write_str(description),
            Failed::NoResponders => out.write_str("JetStream does not answer"),
        }
    }
}

fn answer(message: &Message) -> Result<Value, Failed> {
    if message.status == Some(StatusCode::NO_RESPONDERS) {
        return Err(Failed::NoResponders);
    }
    let answer: Value = serde_json::from_slice(&message.payload).map_err(Failed::unknown)?;
    match &answer["error"] {
        Value::Null => Ok(answer),
        error => Err(Failed::Refused {
            code: error["err_code"].as_u64().unwrap_or_default(),
            description: error["description"].as_str().unwrap_or_default().into(),
        }),
    }
}

/// A server without a quorum can acknowledge, with sequence 0, a message that it never stored.
fn sequence_of(acknowledgement: &Value) -> Result<u64, Failed> {
    acknowledgement["seq"].as_u64().filter(|sequence| *sequence > 0).ok_or_else(|| Failed::unknown("it was not stored"))
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StreamState {
    pub first_seq: u64,
    pub last_seq: u64,
    pub subjects: std::collections::BTreeMap<String, u64>,
}

/// A message as its stream has it.
pub struct StoredMessage {
    pub sequence: u64,
    pub stored: Nanos,
    pub subject: String,
    pub payload: Vec<u8>,
}

impl StoredMessage {
    pub fn size(&self) -> usize {
        self.subject.len() + self.payload.len()
    }
}

/// A time in one of the server's answers.
pub fn time_of(value: &Value) -> Result<Nanos, Failed> {
    let time: jiff::Timestamp = value.as_str().unwrap_or_default().parse().map_err(Failed::unknown)?;
    time.as_nanosecond().try_into().map_err(Failed::unknown)
}

pub struct Outgoing {
    pub subject: String,
    pub header: Option<(&'static str, String)>,
    pub payload: Vec<u8>,
}

impl Outgoing {
    pub fn new(subject: impl Into<String>, payload: impl Into<Vec<u8>>) -> Outgoing {
        Outgoing { subject: subject.into(), header: None, payload: payload.into() }
    }

    /// One header at most: an id together with an expected sequence can be acknowledged without being stored.
    pub fn with(self, name: &'static str, value: impl ToString) -> Outgoing {
        Outgoing { header: Some((name, value.to_string())), ..self }
    }

    fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        self.header.iter().for_each(|(name, value)| headers.insert(*name, value.as_str()));
        headers
    }
}

#[derive(Clone)]
pub struct JetStream {
    pub client: Client,
}

impl JetStream {
    async fn request(&self, subject: String, request: Request) -> Result<Value, Failed> {
        // The client's own timeout does not cover the wait for room in its queue.
        match timeout(PATIENCE, self.client.send_request(subject, request)).await {
            Ok(Ok(message)) => answer(&message),
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => Err(Failed::NoResponders),
            Ok(Err(error)) => Err(Failed::unknown(error)),
            Err(_) => Err(Failed::unknown("request timed out")),
        }
    }

    /// `operation` is such as `STREAM.INFO.orders`.
    pub async fn call(&self, operation: String, body: &Value) -> Result<Value, Failed> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(format!("$JS.API.{operation}"), Request::new().payload(body.into())).await
    }

    /// Once the server has said that nobody is there, it has also read all that was sent before.
    pub async fn round_trip(&self) {
        _ = self.request(self.client.new_inbox(), Request::new()).await;
    }

    pub async fn stream_of(&self, subject: &str) -> Result<Option<String>, Failed> {
        let found = self.call("STREAM.NAMES".into(), &json!({"subject": subject})).await?;
        Ok(found["streams"][0].as_str().map(String::from))
    }

    /// Gives its sequence number.
    pub async fn publish(&self, message: &Outgoing) -> Result<u64, Failed> {
        let request = Request::new().headers(message.headers()).payload(message.payload.clone().into());
        sequence_of(&self.request(message.subject.clone(), request).await?)
    }

    /// With the stored subjects that fit `filter`, unless that is empty.
    pub async fn state(&self, stream: &str, filter: &str) -> Result<StreamState, Failed> {
        let mut info = self.call(format!("STREAM.INFO.{stream}"), &json!({"subjects_filter": filter})).await?;
        serde_json::from_value(info["state"].take()).map_err(Failed::unknown)
    }

    /// Only the leader answers this, whereas a direct get can be stale.
    async fn get(&self, stream: &str, which: Value) -> Result<Option<StoredMessage>, Failed> {
        let found = match self.call(format!("STREAM.MSG.GET.{stream}"), &which).await {
            Ok(found) => found,
            Err(failed) if failed.is(Failed::NO_MESSAGE) => return Ok(None),
            Err(failed) => return Err(failed),
        };
        let message = &found["message"];
        Ok(Some(StoredMessage {
            sequence: sequence_of(message)?,
            stored: time_of(&message["time"])?,
            subject: message["subject"].as_str().unwrap_or_default().into(),
            payload: BASE64_STANDARD.decode(message["data"].as_str().unwrap_or_default()).map_err(Failed::unknown)?,
        }))
    }

    pub async fn at(&self, stream: &str, sequence: u64) -> Result<Option<Vec<u8>>, Failed> {
        Ok(self.get(stream, json!({"seq": sequence})).await?.map(|message| message.payload))
    }

    /// With its sequence number.
    pub async fn last(&self, stream: &str, subject: &str) -> Result<Option<(u64, Vec<u8>)>, Failed> {
        let found = self.get(stream, json!({"last_by_subj": subject})).await?;
        Ok(found.map(|message| (message.sequence, message.payload)))
    }

    /// The first message at or after `sequence` that fits `filter`.
    pub async fn first_from(&self, stream: &str, filter: &str, sequence: u64) -> Result<Option<StoredMessage>, Failed> {
        self.get(stream, json!({"seq": sequence, "next_by_subj": filter})).await
    }

    /// Removes the messages before `sequence` that fit `filter`, which may be empty.
    pub async fn trim(&self, stream: &str, filter: &str, sequence: u64) -> Result<(), Failed> {
        // To the server both 0 and 1 mean everything.
        if sequence <= 1 {
            return Ok(());
        }
        let body = json!({"filter": filter, "seq": sequence});
        self.call(format!("STREAM.PURGE.{stream}"), &body).await.map(drop)
    }

    async fn inbox(&self) -> Result<(String, Subscriber), Failed> {
        let inbox = self.client.new_inbox();
        let subscriber = self.client.subscribe(format!("{inbox}.*")).await.map_err(Failed::unknown)?;
        Ok((inbox, subscriber))
    }

    pub async fn pipeline(&self) -> Result<Pipeline, Failed> {
        let (inbox, answers) = self.inbox().await?;
        Ok(Pipeline { client: self.client.clone(), inbox, answers, sent: 0 })
    }

    pub async fn puller(&self, stream: &str, consumer: &str) -> Result<Puller, Failed> {
        let (inbox, messages) = self.inbox().await?;
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}");
        Ok(Puller { client: self.client.clone(), subject, inbox: inbox + ".pull", messages, wanted: 0 })
    }
}

/// Publishes many messages in order, and only then waits for the acknowledgements.
pub struct Pipeline {
    client: Client,
    inbox: String,
    answers: Subscriber,
    sent: u64,
}

impl Pipeline {
    /// How many messages from the start are stored, and what befell the next.
    pub async fn publish(&mut self, messages: &[Outgoing]) -> (usize, Option<Failed>) {
        let first = self.sent;
        for message in messages {
            let (reply, payload) = (format!("{}.{}", self.inbox, self.sent), message.payload.clone().into());
            self.sent += 1;
            let subject = message.subject.clone();
            if let Err(error) =
                self.client.publish_with_reply_and_headers(subject, reply, message.headers(), payload).await
            {
                return (0, Some(Failed::unknown(error)));
            }
        }
        let (mut outcomes, mut stored) = (vec![None; messages.len()], 0);
        while stored < messages.len() {
            match outcomes[stored].take() {
                Some(Ok(_)) => stored += 1,
                Some(Err(failed)) => return (stored, Some(failed)),
                None => {
                    let Ok(Some(message)) = timeout(PATIENCE, self.answers.next()).await else {
                        return (stored, Some(Failed::unknown("request timed out")));
                    };
                    let number = message.subject.rsplit('.').next().and_then(|number| number.parse::<u64>().ok());
                    let outcome = number.and_then(|number| outcomes.get_mut(number.checked_sub(first)? as usize));
                    if let Some(outcome) = outcome {
                        *outcome = Some(answer(&message).and_then(|answer| sequence_of(&answer)));
                    }
                }
            }
        }
        (stored, None)
    }
}

pub struct Delivery {
    pub message: StoredMessage,
    pub acknowledge_at: String,
    /// Counts the consumer's deliveries, repeats included.
    pub number: u64,
    /// How many messages the stream had after it.
    pub pending: u64,
}

impl Delivery {
    /// Its reply subject is `$JS.ACK.stream.consumer.deliveries.sequence.own sequence.time.pending`, in newer servers
    /// with a domain and an account before the stream.
    fn of(message: Message) -> Option<Delivery> {
        let acknowledge_at = message.reply?.to_string();
        let tokens: Vec<&str> = acknowledge_at.split('.').collect();
        let [sequence, number, stored, pending, ..] = tokens.get(if tokens.len() == 9 { 5 } else { 7 }..)? else {
            return None;
        };
        let message = StoredMessage {
            sequence: sequence.parse().ok()?,
            stored: stored.parse().ok()?,
            subject: message.subject.to_string(),
            payload: message.payload.into(),
        };
        Some(Delivery { message, number: number.parse().ok()?, pending: pending.parse().ok()?, acknowledge_at })
    }
}

/// Reads a consumer, with one bounded request open at a time.
pub struct Puller {
    client: Client,
    subject: String,
    inbox: String,
    messages: Subscriber,
    wanted: usize,
}

impl Puller {
    /// An error means that the consumer, or the way to it, has gone.
    pub async fn next(&mut self) -> Result<Delivery, Failed> {
        loop {
            if self.wanted == 0 {
                let max_bytes = PULL_BYTES.max(2 * self.client.max_payload());
                let body =
                    json!({"batch": PULL_MESSAGES, "max_bytes": max_bytes, "expires": PULL_FOR.as_nanos() as u64});
                let request =
                    self.client.publish_with_reply(self.subject.clone(), self.inbox.clone(), body.to_string().into());
                request.await.map_err(Failed::unknown)?;
                self.wanted = PULL_MESSAGES;
            }
            let Ok(Some(message)) = timeout(PATIENCE, self.messages.next()).await else {
                return Err(Failed::unknown("the consumer has fallen silent"));
            };
            match (message.status, message.description.as_deref().unwrap_or_default()) {
                (None, _) => {
                    self.wanted -= 1;
                    return Delivery::of(message).ok_or_else(|| Failed::unknown("a delivery has no sequence number"));
                }
                (Some(StatusCode::TIMEOUT), _) | (_, "Message Size Exceeds MaxBytes") => self.wanted = 0,
                // This follows a request's last message, so the next request is already open.
                (_, "Batch Completed") => {}
                (Some(status), description) => return Err(Failed::unknown(format!("{status} {description}"))),
            }
        }
    }
}
