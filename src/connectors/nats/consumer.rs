//! Finds or makes the consumer of a durable input.
//!
//! A consumer is never deleted: a stream with interest retention would drop the messages that wait for it.

use std::ops::Range;
use std::time::Duration;

use serde_json::{Value, json};

use super::jetstream::{ErrorCode, JetStream, JetStreamError, PullLimits};
use crate::connectors::{ConnectorError, Window};
use crate::event::time::SECOND;

/// Messages that wait for their acknowledgement take memory, here and in the server.
const LARGEST_WINDOW: u64 = 1 << 18;
/// With these a consumer is taken for one that an input made. The first release had the smaller window.
const OWN_WINDOWS: [u64; 2] = [8192, LARGEST_WINDOW];
const OWN_ACK_WAIT: i64 = 300 * SECOND;

#[derive(Debug, thiserror::Error)]
pub enum ConsumerError {
    #[error(transparent)]
    JetStream(#[from] JetStreamError),
    #[error("the consumer `{name}` of the stream {stream} {fault}")]
    Unsuitable { name: String, stream: String, fault: &'static str },
    #[error(
        "the consumer `{name}` has messages waiting under {left_out}, and the stream {stream} may drop those \
         outside {filter}"
    )]
    FilterWouldLoseMessages { name: String, stream: String, filter: String, left_out: String },
    #[error("the consumer `{name}` of the stream {stream} is for {own}, which does not go with {filter}")]
    OtherFilter { name: String, stream: String, own: String, filter: String },
    #[error("a delivery was lost, or went to another reader of the same consumer")]
    DeliveryLost,
}

impl ConnectorError for ConsumerError {
    fn help(&self) -> String {
        match self {
            Self::Unsuitable { .. } => "give durable= a new name, and the consumer will be made".into(),
            Self::FilterWouldLoseMessages { left_out, .. } => {
                format!("read {left_out} until none wait, or edit the consumer's filter")
            }
            Self::OtherFilter { own, .. } => format!("read {own}, or give durable= a new name"),
            Self::JetStream(_) | Self::DeliveryLost => String::new(),
        }
    }
}

pub struct Consumer {
    pub stream: String,
    pub name: String,
    /// The subjects that the input reads.
    pub filter: String,
}

/// How far a consumer has got.
pub struct Progress {
    /// How many deliveries it has made, repeats included.
    pub deliveries: u64,
    /// How many of them are known to be acknowledged, with none left out.
    pub acknowledged: u64,
    /// Every message that is delivered and not acknowledged has one of these sequence numbers.
    pub unacknowledged: Range<u64>,
    pub window: Window,
    pub limits: PullLimits,
    /// The stream has messages that it has yet to deliver.
    pub has_pending: bool,
    /// The subjects that it delivers.
    pub filters: Vec<String>,
}

impl Consumer {
    /// Makes the consumer if it is missing, and gives it the input's filter if it has another. One that an operator made
    /// is never changed.
    pub async fn prepare(&self, jetstream: &JetStream) -> Result<Progress, ConsumerError> {
        let info = match jetstream.call(format!("CONSUMER.INFO.{}.{}", self.stream, self.name), &Value::Null).await {
            Ok(info) => info,
            Err(error) if error.has_code(ErrorCode::NO_CONSUMER) => {
                // A work queue allows no other policies than these.
                let config = json!({
                    "durable_name": self.name, "filter_subject": self.filter, "deliver_policy": "all",
                    "ack_policy": "explicit", "ack_wait": OWN_ACK_WAIT, "max_ack_pending": LARGEST_WINDOW,
                });
                self.configure(jetstream, config).await?
            }
            Err(error) => return Err(error.into()),
        };
        self.check_settings(&info["config"])?;
        let mut filters = filters_of(&info["config"]);
        if filters != [self.filter.as_str()] {
            let stream = jetstream.call(format!("STREAM.INFO.{}", self.stream), &Value::Null).await?;
            if is_own(&info["config"]) {
                self.change_filter(jetstream, &info, &stream["config"]).await?;
                filters = vec![self.filter.clone()];
            } else {
                self.check_filters(&info["config"], &stream["config"])?;
            }
        }
        Ok(progress_of(&info, filters))
    }

    /// What it delivers beyond the input's subjects is acknowledged unread, which only a stream with limits retention survives.
    fn check_filters(&self, config: &Value, stream: &Value) -> Result<(), ConsumerError> {
        let own = subjects_of(config, stream);
        let is_narrower = own.iter().all(|own| covers(&self.filter, own));
        let overlaps = own.iter().any(|own| covers(&self.filter, own) || covers(own, &self.filter));
        if is_narrower || overlaps && stream["retention"] == "limits" {
            return Ok(());
        }
        let (name, stream, filter) = (self.name.clone(), self.stream.clone(), self.filter.clone());
        Err(ConsumerError::OtherFilter { name, stream, own: own.join(" and "), filter })
    }

    /// Creates or updates it.
    async fn configure(&self, jetstream: &JetStream, config: Value) -> Result<Value, JetStreamError> {
        let request = json!({"stream_name": self.stream, "config": config});
        jetstream.call(format!("CONSUMER.CREATE.{}.{}", self.stream, self.name), &request).await
    }

    fn check_settings(&self, config: &Value) -> Result<(), ConsumerError> {
        let fault = if config["deliver_subject"].is_string() {
            "is a push consumer"
        } else if config["ack_policy"] == "none" {
            "takes no acknowledgements, so a crash would lose messages"
        } else if config["headers_only"] == true {
            "delivers only headers"
        } else {
            return Ok(());
        };
        Err(ConsumerError::Unsuitable { name: self.name.clone(), stream: self.stream.clone(), fault })
    }

    async fn change_filter(&self, jetstream: &JetStream, info: &Value, stream: &Value) -> Result<(), ConsumerError> {
        let mut config = info["config"].clone();
        let has_backlog = info["num_pending"] != 0 || info["num_ack_pending"] != 0;
        let left_out = subjects_of(&config, stream).into_iter().find(|old| !covers(&self.filter, old));
        // Only a stream with limits retention keeps messages that no consumer wants.
        if let Some(left_out) = left_out
            && has_backlog
            && stream["retention"] != "limits"
        {
            return Err(ConsumerError::FilterWouldLoseMessages {
                name: self.name.clone(),
                stream: self.stream.clone(),
                filter: self.filter.clone(),
                left_out,
            });
        }
        config["filter_subject"] = self.filter.as_str().into();
        config["filter_subjects"] = Value::Null;
        self.configure(jetstream, config).await?;
        Ok(())
    }

    /// The subject that acknowledges a message which was read from the stream itself. The server goes by `sequence`.
    /// With the policy `all`, `delivery` also has to be later than those that are already acknowledged.
    pub fn ack_subject(&self, sequence: u64, delivery: u64) -> String {
        format!("$JS.ACK.{}.{}.1.{sequence}.{delivery}.0.0", self.stream, self.name)
    }
}

fn is_own(config: &Value) -> bool {
    config["ack_wait"] == OWN_ACK_WAIT && OWN_WINDOWS.iter().any(|window| config["max_ack_pending"] == *window)
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

/// `>` if the consumer has none.
fn filters_of(config: &Value) -> Vec<String> {
    let several = Some(texts(&config["filter_subjects"])).filter(|several| !several.is_empty());
    several.unwrap_or_else(|| vec![config["filter_subject"].as_str().unwrap_or(">").into()])
}

/// The same, but the stream's own subjects if the consumer has no filter.
fn subjects_of(config: &Value, stream: &Value) -> Vec<String> {
    Some(filters_of(config)).filter(|filters| *filters != [">"]).unwrap_or_else(|| texts(&stream["subjects"]))
}

fn progress_of(info: &Value, filters: Vec<String>) -> Progress {
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let first = (number(&info["ack_floor"]["stream_seq"]) + 1).max(number(&info["config"]["opt_start_seq"]));
    let end = if info["num_ack_pending"] == 0 { first } else { number(&info["delivered"]["stream_seq"]) + 1 };
    Progress {
        deliveries: number(&info["delivered"]["consumer_seq"]),
        acknowledged: number(&info["ack_floor"]["consumer_seq"]),
        unacknowledged: first..end,
        limits: PullLimits::of(&info["config"]),
        has_pending: info["num_pending"] != 0,
        filters,
        window: Window {
            // It is -1 if there is no limit.
            messages: info["config"]["max_ack_pending"].as_u64().unwrap_or(LARGEST_WINDOW).min(LARGEST_WINDOW),
            wait: Duration::from_nanos(number(&info["config"]["ack_wait"]) / 2),
        },
    }
}

/// Whether `filter` matches every subject that `other` does. `other` may be a plain subject.
pub fn covers(filter: &str, other: &str) -> bool {
    let mut others = other.split('.');
    for level in filter.split('.') {
        match (level, others.next()) {
            (">", Some(_)) => return true,
            ("*", Some(other)) if other != ">" => {}
            (level, Some(other)) if level == other => {}
            _ => return false,
        }
    }
    others.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_filter_covers_what_is_no_wider() {
        for (filter, other) in [("a.b", "a.b"), ("a.*", "a.b"), ("a.*", "a.*"), ("a.>", "a.*.c"), (">", "a.>")] {
            assert!(covers(filter, other), "{filter} {other}");
        }
        for (filter, other) in [("a.b", "a.*"), ("a.*", "a.>"), ("a.*", "a.b.c"), ("a.>", "a"), ("a.b", "a.c")] {
            assert!(!covers(filter, other), "{filter} {other}");
        }
    }
}
