//! Joining a cluster, which the first worker founds.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::worker::LEASE;
use super::{Cluster, Names};
use crate::cluster::flow::{Charter, Edition, TaskId, seal, unseal};
use crate::connectors::nats::{self, Failed, JetStream, Outgoing};
use crate::connectors::{Address, Trouble, Voice};

/// Older servers let two writers both win a compare-and-set.
const OLDEST_SERVER: [u64; 3] = [2, 10, 27];
/// Long enough for servers that are starting, or have lost one of theirs, to elect leaders.
const SETTLING: Duration = Duration::from_secs(30);
const DETECTIONS_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Room for a message's headers.
const HEADERS: usize = 256;

/// What the first worker decides.
pub struct Layout {
    pub partitions: u16,
    /// Three if the server is one of a cluster, and else one.
    pub replicas: Option<u8>,
}

/// Tries until JetStream gives an answer that waiting would not change. `action` is such as `read the stream x`.
pub(super) async fn settled<T>(action: &str, attempt: impl AsyncFn() -> Result<T, Failed>) -> Result<T, Trouble> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(failed) if failed.may_pass() && started.elapsed() < SETTLING => sleep(Duration::from_millis(250)).await,
            Err(failed) => {
                let help =
                    "check that enough of the servers are up for --replicas, and restart any that has not joined";
                return Err(Trouble::new(
                    format!("cannot {action}: {failed}"),
                    if failed.may_pass() { help } else { "" },
                ));
            }
        }
    }
}

fn check_version(version: &str) -> Result<(), Trouble> {
    let numbers: Vec<u64> = version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect();
    if numbers[..] >= OLDEST_SERVER[..] {
        return Ok(());
    }
    let cause = format!("nats-server {version} is unfit, since it can let two writers both win a compare-and-set");
    Err(Trouble::new(
        cause,
        format!("use nats-server {} or later", OLDEST_SERVER.map(|part| part.to_string()).join(".")),
    ))
}

async fn connect(address: &Address, voice: &Voice) -> Result<JetStream, Trouble> {
    let client = nats::connect(address, voice).await?;
    let server = client.server_info();
    check_version(&server.version)?;
    if !server.jetstream && server.cluster.is_none() {
        return Err(Trouble::new(format!("{address} has no JetStream"), "start nats-server with --jetstream"));
    }
    Ok(JetStream { client })
}

async fn read_charter(jetstream: &JetStream, names: &Names) -> Result<Option<Charter>, Trouble> {
    let read = async || match jetstream.last(&names.stream("checkpoints"), &names.charter()).await {
        Err(failed) if failed.is(Failed::NO_STREAM) => Ok(None),
        found => found,
    };
    let found = settled("read the cluster's settings", read).await?;
    Ok(found.map(|(_, bytes)| unseal(&bytes)).transpose()?)
}

impl Cluster {
    /// One that a worker has founded.
    pub async fn find(address: &Address, names: Names, voice: &Voice) -> Result<Cluster, Trouble> {
        let jetstream = connect(address, voice).await?;
        let Some(charter) = read_charter(&jetstream, &names).await? else {
            let cause = format!("{address} has no cluster called `{}`", names.name());
            return Err(Trouble::new(cause, "start `cantab worker`, or give its --name"));
        };
        Ok(Cluster { jetstream, voice: Arc::clone(voice), names, charter })
    }

    /// Makes whatever is missing. Any number of workers may do so at once.
    pub async fn join(
        address: &Address,
        names: Names,
        voice: &Voice,
        layout: &Layout,
        edition: &Edition,
    ) -> Result<Cluster, Trouble> {
        let jetstream = connect(address, voice).await?;
        let max_message = jetstream.client.max_payload().saturating_sub(HEADERS);
        let is_clustered = jetstream.client.server_info().cluster.is_some();
        let replicas = layout.replicas.map_or(if is_clustered { 3 } else { 1 }, u64::from);
        let mut maker = Maker { jetstream: &jetstream, names: &names, replicas };
        let checkpoints = maker.stream("checkpoints", &["checkpoints.>"], json!({})).await?;
        maker.replicas = checkpoints["config"]["num_replicas"].as_u64().unwrap_or(replicas);
        let events = maker.stream("events", &["events", "events.>", "control.*"], json!({})).await?;
        let week = json!({"max_age": DETECTIONS_KEPT.as_nanos() as u64, "discard": "old"});
        let detections = maker.stream("detections", &["detections.>"], week).await?;
        let lease = json!({"max_age": LEASE.as_nanos() as u64, "max_msgs_per_subject": 1});
        maker.stream("leases", &["leases.*"], lease).await?;

        let charter = loop {
            if let Some(charter) = read_charter(&jetstream, &names).await? {
                break charter;
            }
            let number = |info: &Value, name: &str| info["state"][name].as_u64().unwrap_or_default();
            let (first_event, first_detection) =
                (number(&events, "first_seq").max(1), number(&detections, "last_seq") + 1);
            let (partitions, edition) = (layout.partitions, edition.clone());
            let sealed = seal(&Charter { partitions, max_message, first_event, first_detection, edition });
            check_size(&sealed, max_message)?;
            let message = Outgoing::new(names.charter(), sealed).with("Nats-Expected-Last-Subject-Sequence", 0);
            let found = async || match jetstream.publish(&message).await {
                Err(failed) if !failed.is(Failed::WRONG_SEQUENCE) => Err(failed),
                _ => Ok(()),
            };
            settled("store the cluster's settings", found).await?;
        };
        for task in charter.tasks().into_iter().filter(|task| *task != TaskId::Ingress) {
            maker.stream(&task.to_string(), &[&format!("inbox.{task}")], json!({})).await?;
        }
        Ok(Cluster { jetstream, voice: Arc::clone(voice), names, charter })
    }
}

pub(super) fn check_size(sealed_rules: &[u8], max_message: usize) -> Result<(), Trouble> {
    if sealed_rules.len() <= max_message {
        return Ok(());
    }
    let cause = format!("the rules take {} bytes, and a message can hold {max_message}", sealed_rules.len());
    Err(Trouble::usage(cause, "raise the servers' max_payload"))
}

struct Maker<'a> {
    jetstream: &'a JetStream,
    names: &'a Names,
    replicas: u64,
}

impl Maker<'_> {
    /// Gives the server's description of the stream. One that exists is left as it is, if it will do.
    async fn stream(&self, part: &str, subjects: &[&str], mut config: Value) -> Result<Value, Trouble> {
        let name = self.names.stream(part);
        let subjects: Vec<Value> = subjects.iter().map(|subject| self.names.subject(subject).into()).collect();
        let needed = match part {
            "detections" => json!({}),
            "leases" => config.clone(),
            _ => json!({"retention": "limits", "max_age": 0, "max_msgs_per_subject": -1, "discard": "new"}),
        };
        let common = json!({"name": name, "subjects": subjects, "storage": "file", "num_replicas": self.replicas});
        for (key, value) in [&needed, &common].into_iter().filter_map(Value::as_object).flatten() {
            config[key] = value.clone();
        }
        let find_or_make = async || match self.jetstream.call(format!("STREAM.INFO.{name}"), &json!({})).await {
            Err(failed) if failed.is(Failed::NO_STREAM) => {
                self.jetstream.call(format!("STREAM.CREATE.{name}"), &config).await
            }
            found => found,
        };
        let info = settled(&format!("make the stream {name}"), find_or_make).await?;

        // A server ignores the settings that it does not know, and the stream may have been made by hand.
        let actual = &info["config"];
        let has = |subject: &&Value| actual["subjects"].as_array().is_some_and(|all| all.contains(subject));
        let lack = subjects.iter().find(|subject| !has(subject)).map(|subject| format!("the subject {subject}"));
        let mut settings = needed.as_object().into_iter().flatten();
        let differing =
            settings.find(|(key, value)| actual[key] != **value).map(|(key, value)| format!("{key} {value}"));
        match lack.or(differing) {
            Some(need) => {
                Err(Trouble::new(format!("the stream {name} needs {need}"), "edit it, or use another --name"))
            }
            None => Ok(info),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn an_unfit_server_is_refused_by_name() {
        for version in ["2.10.27", "2.11.0-RC.1", "2.12.3", "3.0.0"] {
            assert_eq!(check_version(version), Ok(()));
        }
        for version in ["2.9.10", "2.10.3", "1.4.1"] {
            assert!(check_version(version).unwrap_err().cause.starts_with(&format!("nats-server {version} is unfit")));
        }
    }
}
