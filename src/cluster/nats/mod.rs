//! The tasks on JetStream: their streams, checkpoints and leases.

mod backpressure;
mod checkpoints;
mod detections;
mod error;
mod inbox;
mod join;
mod leases;
mod names;
mod overview;
mod retry;
mod rules;
mod runner;
mod spill;
mod streams;
mod trim;
mod worker;

use self::error::ClusterError;
pub use self::join::ClusterLayout;
pub use self::names::Names;
pub use self::overview::{Overview, TaskStatus};
pub use self::worker::Worker;
use super::tasks::ClusterSettings;
use crate::connectors::nats::jetstream::JetStream;

type Result<T> = std::result::Result<T, ClusterError>;

/// A connection to a cluster whose streams exist.
pub struct Cluster {
    jetstream: JetStream,
    pub names: Names,
    pub settings: ClusterSettings,
}
