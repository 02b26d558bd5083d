//! A lease says that a worker is alive, and how its tasks are doing. It is a message that expires unless it is
//! replaced.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Cluster, Result};
use crate::cluster::TaskReport;
use crate::connectors::nats::jetstream::Outgoing;

/// A worker that has not renewed its lease for this long is taken for dead.
pub const LEASE_DURATION: Duration = Duration::from_secs(3);

/// It is stored as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub version: String,
    /// By name.
    pub tasks: BTreeMap<String, TaskReport>,
}

impl Cluster {
    /// The names of the workers that have leases, sorted.
    pub(super) async fn live_workers(&self) -> Result<Vec<String>> {
        let leases = self.jetstream.state(&self.names.stream("leases"), &self.names.lease("*")).await?;
        Ok(leases.subjects.keys().filter_map(|subject| subject.rsplit('.').next()).map(String::from).collect())
    }

    /// `None` if it has just expired, or is not a lease.
    pub(super) async fn read_lease(&self, worker: &str) -> Result<Option<Lease>> {
        let found = self.jetstream.last_message(&self.names.stream("leases"), &self.names.lease(worker)).await?;
        Ok(found.and_then(|message| serde_json::from_slice(&message.payload).ok()))
    }

    pub(super) async fn write_lease(&self, worker: &str, lease: &Lease) -> Result<()> {
        self.jetstream.publish(&Outgoing::new(self.names.lease(worker), json!(lease).to_string())).await?;
        Ok(())
    }

    pub(super) async fn release_lease(&self, worker: &str) -> Result<()> {
        let purge = format!("STREAM.PURGE.{}", self.names.stream("leases"));
        self.jetstream.call(purge, &json!({"filter": self.names.lease(worker)})).await?;
        Ok(())
    }
}
