//! Creates a cluster's streams, and checks those that exist. Each method returns the server's description of its
//! stream.

use std::time::Duration;

use serde_json::{Value, json};

use super::leases::LEASE_DURATION;
use super::retry::with_retries;
use super::{ClusterError, Names, Result};
use crate::cluster::TaskId;
use crate::connectors::nats::jetstream::{ErrorCode, JetStream};

const DETECTIONS_MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct StreamCreator<'a> {
    pub jetstream: &'a JetStream,
    pub names: &'a Names,
    pub replicas: u64,
}

/// The settings of a stream that loses no message until a worker removes it.
fn lossless() -> Value {
    json!({"retention": "limits", "max_age": 0, "max_msgs_per_subject": -1, "discard": "new"})
}

impl StreamCreator<'_> {
    pub async fn checkpoints(&self) -> Result<Value> {
        self.ensure("checkpoints", &["checkpoints.>"], lossless(), json!({})).await
    }

    pub async fn events(&self) -> Result<Value> {
        self.ensure("events", &["events", "events.>", "control.*"], lossless(), json!({})).await
    }

    pub async fn detections(&self) -> Result<Value> {
        let defaults = json!({"max_age": DETECTIONS_MAX_AGE.as_nanos() as u64, "discard": "old"});
        self.ensure("detections", &["detections.>"], json!({}), defaults).await
    }

    pub async fn leases(&self) -> Result<Value> {
        let required = json!({"max_age": LEASE_DURATION.as_nanos() as u64, "max_msgs_per_subject": 1});
        self.ensure("leases", &["leases.*"], required, json!({})).await
    }

    pub async fn inbox(&self, task: TaskId) -> Result<Value> {
        self.ensure(&task.to_string(), &[&format!("inbox.{task}")], lossless(), json!({})).await
    }

    /// A stream that exists is left as it is, if it has the subjects and the `required` settings.
    async fn ensure(&self, part: &str, subjects: &[&str], required: Value, defaults: Value) -> Result<Value> {
        let name = self.names.stream(part);
        let subjects: Vec<Value> = subjects.iter().map(|subject| self.names.subject(subject).into()).collect();
        let mut config = json!({"name": name, "subjects": subjects, "storage": "file", "num_replicas": self.replicas});
        for (key, value) in members(&defaults).chain(members(&required)) {
            config[key] = value.clone();
        }
        let find_or_create = async || match self.jetstream.call(format!("STREAM.INFO.{name}"), &json!({})).await {
            Err(error) if error.has_code(ErrorCode::NO_STREAM) => {
                Ok(self.jetstream.call(format!("STREAM.CREATE.{name}"), &config).await?)
            }
            found => Ok(found?),
        };
        let info = with_retries(&format!("make the stream {name}"), find_or_create).await?;

        // A server ignores the settings that it does not know, and the stream may have been made by hand.
        match unmet_need(&info["config"], &subjects, &required) {
            Some(need) => Err(ClusterError::UnsuitableStream { stream: name, need }),
            None => Ok(info),
        }
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn unmet_need(config: &Value, subjects: &[Value], required: &Value) -> Option<String> {
    for subject in subjects {
        if !config["subjects"].as_array().is_some_and(|all| all.contains(subject)) {
            return Some(format!("the subject {subject}"));
        }
    }
    let (key, value) = members(required).find(|(key, value)| config[key] != **value)?;
    Some(format!("{key} {value}"))
}
