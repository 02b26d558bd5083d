//! Finds or makes the consumer of a durable input.
//!
//! A consumer is never deleted: a stream with interest retention would drop the messages that wait for it.

use serde_json::{Value, json};

use super::{Failed, JetStream};
use crate::connectors::Trouble;
use crate::event::time::SECOND;

const NO_CONSUMER: u64 = 10014;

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
    pub unacknowledged: std::ops::Range<u64>,
}

impl Consumer {
    /// Makes the consumer if it is missing, and gives it the input's filter if it has another.
    pub async fn prepare(&self, jetstream: &JetStream) -> Result<Progress, Trouble> {
        let info = match jetstream.call(format!("CONSUMER.INFO.{}.{}", self.stream, self.name), &Value::Null).await {
            Ok(info) => info,
            Err(failed) if failed.is(NO_CONSUMER) => {
                // A work queue allows no other policies than these.
                let config = json!({
                    "durable_name": self.name, "filter_subject": self.filter, "deliver_policy": "all",
                    "ack_policy": "explicit", "ack_wait": 300 * SECOND, "max_ack_pending": 8192,
                });
                self.configure(jetstream, config).await?
            }
            Err(failed) => return Err(failed.into()),
        };
        self.check_settings(&info["config"])?;
        if info["config"]["filter_subject"] != self.filter {
            self.change_filter(jetstream, &info).await?;
        }
        Ok(progress_of(&info))
    }

    /// Creates or updates it.
    async fn configure(&self, jetstream: &JetStream, config: Value) -> Result<Value, Failed> {
        let request = json!({"stream_name": self.stream, "config": config});
        jetstream.call(format!("CONSUMER.CREATE.{}.{}", self.stream, self.name), &request).await
    }

    fn check_settings(&self, config: &Value) -> Result<(), Trouble> {
        let fault = if config["deliver_subject"].is_string() {
            "is a push consumer"
        } else if config["ack_policy"] == "none" {
            "takes no acknowledgements, so a crash would lose messages"
        } else if config["headers_only"] == true {
            "delivers only headers"
        } else {
            return Ok(());
        };
        let cause = format!("the consumer `{}` of the stream {} {fault}", self.name, self.stream);
        Err(Trouble::new(cause, "give durable= a new name, and the consumer will be made"))
    }

    async fn change_filter(&self, jetstream: &JetStream, info: &Value) -> Result<(), Trouble> {
        let mut config = info["config"].clone();
        let stream = jetstream.call(format!("STREAM.INFO.{}", self.stream), &Value::Null).await?;
        let old_filters = match (&config["filter_subject"], &config["filter_subjects"]) {
            (one @ Value::String(_), _) => std::slice::from_ref(one),
            (_, Value::Array(several)) => several,
            _ => stream["config"]["subjects"].as_array().map_or(&[][..], Vec::as_slice),
        };
        let has_backlog = info["num_pending"] != 0 || info["num_ack_pending"] != 0;
        let left_out = old_filters.iter().filter_map(Value::as_str).find(|old| !covers(&self.filter, old));
        // Only a stream with limits retention keeps messages that no consumer wants.
        if let Some(left_out) = left_out
            && has_backlog
            && stream["config"]["retention"] != "limits"
        {
            let cause = format!(
                "the consumer `{}` has messages waiting under {left_out}, and the stream {} may drop those outside {}",
                self.name, self.stream, self.filter
            );
            return Err(Trouble::new(cause, format!("read {left_out} until none wait, or edit the consumer's filter")));
        }
        config["filter_subject"] = self.filter.as_str().into();
        config["filter_subjects"] = Value::Null;
        self.configure(jetstream, config).await?;
        Ok(())
    }

    /// Where to acknowledge a message that was read from the stream itself. The server goes by `sequence`, and only
    /// with the policy `all` also needs a `delivery` past those that are acknowledged.
    pub fn acknowledgement_subject(&self, sequence: u64, delivery: u64) -> String {
        format!("$JS.ACK.{}.{}.1.{sequence}.{delivery}.0.0", self.stream, self.name)
    }
}

fn progress_of(info: &Value) -> Progress {
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let first = (number(&info["ack_floor"]["stream_seq"]) + 1).max(number(&info["config"]["opt_start_seq"]));
    let end = if info["num_ack_pending"] == 0 { first } else { number(&info["delivered"]["stream_seq"]) + 1 };
    Progress {
        deliveries: number(&info["delivered"]["consumer_seq"]),
        acknowledged: number(&info["ack_floor"]["consumer_seq"]),
        unacknowledged: first..end,
    }
}

/// Whether `filter` takes every subject that `other` does. `other` may be a plain subject.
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
