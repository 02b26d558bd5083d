//! Connecting to a cluster. The first worker to join creates it.

use super::retry::with_retries;
use super::rules::check_size;
use super::streams::StreamCreator;
use super::{Cluster, ClusterError, Names, Result};
use crate::cluster::tasks::{ClusterSettings, RuleSet, TaskId, decode_settings, envelope};
use crate::connectors::nats::jetstream::{ErrorCode, JetStream, Outgoing};
use crate::connectors::{Address, Reporter, nats};

/// Older servers let two writers both win a compare-and-set.
const OLDEST_SERVER: [u64; 3] = [2, 10, 27];
/// Room for a message's headers.
const HEADER_SIZE: usize = 256;

/// What the first worker decides.
pub struct ClusterLayout {
    pub partitions: u16,
    /// By default three if the server is one of a cluster, and else one.
    pub replicas: Option<u8>,
}

impl Cluster {
    /// One that a worker has created.
    pub async fn find(address: &Address, names: Names, reporter: &Reporter) -> Result<Cluster> {
        let jetstream = connect(address, reporter).await?;
        match read_settings(&jetstream, &names).await? {
            Some(settings) => Ok(Cluster { jetstream, names, settings }),
            None => Err(ClusterError::NoCluster { address: address.to_string(), name: names.name().into() }),
        }
    }

    /// Creates whatever is missing. Any number of workers may do so at once.
    pub async fn join(
        address: &Address,
        names: Names,
        reporter: &Reporter,
        layout: &ClusterLayout,
        rules: &RuleSet,
    ) -> Result<Cluster> {
        let jetstream = connect(address, reporter).await?;
        let default_replicas = if jetstream.client.server_info().cluster.is_some() { 3 } else { 1 };
        let replicas = layout.replicas.map_or(default_replicas, u64::from);
        let mut streams = StreamCreator { jetstream: &jetstream, names: &names, replicas };
        // The first stream decides the replicas of the others, whichever worker creates them.
        let checkpoints = streams.checkpoints().await?;
        streams.replicas = checkpoints["config"]["num_replicas"].as_u64().unwrap_or(replicas);
        let events = streams.events().await?;
        let detections = streams.detections().await?;
        streams.leases().await?;

        let proposed = ClusterSettings {
            partitions: layout.partitions,
            max_message: jetstream.client.max_payload().saturating_sub(HEADER_SIZE),
            first_event: events["state"]["first_seq"].as_u64().unwrap_or_default().max(1),
            first_detection: detections["state"]["last_seq"].as_u64().unwrap_or_default() + 1,
            initial_rules: rules.clone(),
        };
        let settings = loop {
            match read_settings(&jetstream, &names).await? {
                Some(settings) => break settings,
                None => propose_settings(&jetstream, &names, &proposed).await?,
            }
        };
        for task in settings.tasks().into_iter().filter(|task| *task != TaskId::Ingress) {
            streams.inbox(task).await?;
        }
        Ok(Cluster { jetstream, names, settings })
    }
}

async fn connect(address: &Address, reporter: &Reporter) -> Result<JetStream> {
    let client = nats::connect(address, reporter).await.map_err(ClusterError::Connect)?;
    let server = client.server_info();
    check_version(&server.version)?;
    if !server.jetstream && server.cluster.is_none() {
        return Err(ClusterError::NoJetStream { address: address.to_string() });
    }
    Ok(JetStream { client })
}

fn check_version(version: &str) -> Result<()> {
    let numbers: Vec<u64> = version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect();
    if numbers[..] < OLDEST_SERVER[..] {
        return Err(ClusterError::OldServer { version: version.into(), oldest_fit: OLDEST_SERVER });
    }
    Ok(())
}

async fn read_settings(jetstream: &JetStream, names: &Names) -> Result<Option<ClusterSettings>> {
    let read = async || match jetstream.last_message(&names.stream("checkpoints"), &names.settings()).await {
        Err(error) if error.has_code(ErrorCode::NO_STREAM) => Ok(None),
        found => Ok(found?),
    };
    match with_retries("read the cluster's settings", read).await? {
        Some(message) => Ok(Some(decode_settings(&message.payload)?)),
        None => Ok(None),
    }
}

/// Stores them, unless another worker has just stored its own.
async fn propose_settings(jetstream: &JetStream, names: &Names, settings: &ClusterSettings) -> Result<()> {
    let encoded = envelope::encode(settings);
    check_size(&encoded, settings.max_message)?;
    let message = Outgoing::new(names.settings(), encoded).with_header("Nats-Expected-Last-Subject-Sequence", 0);
    let store = async || match jetstream.publish(&message).await {
        Err(error) if !error.has_code(ErrorCode::WRONG_SEQUENCE) => Err(error.into()),
        _ => Ok(()),
    };
    with_retries("store the cluster's settings", store).await
}

#[cfg(test)]
mod tests {
    use super::check_version;

    #[test]
    fn an_unfit_server_is_refused_by_name() {
        for version in ["2.10.27", "2.11.0-RC.1", "2.12.3", "3.0.0"] {
            assert!(check_version(version).is_ok(), "{version}");
        }
        for version in ["2.9.10", "2.10.3", "1.4.1"] {
            let cause = check_version(version).unwrap_err().to_string();
            assert!(cause.starts_with(&format!("nats-server {version} is unfit")));
        }
    }
}
