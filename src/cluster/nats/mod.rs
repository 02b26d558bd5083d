//! The tasks on JetStream: their streams, checkpoints and leases.

mod checkpoints;
mod credit;
mod detections;
mod driver;
mod names;
mod reader;
mod setup;
mod spill;
mod status;
mod trim;
mod worker;

pub use self::names::Names;
pub use self::setup::Layout;
pub use self::status::{Overview, TaskStatus};
pub use self::worker::Worker;
use super::flow::{Broken, Charter};
use crate::connectors::nats::JetStream;
use crate::connectors::{Trouble, Voice};

/// A connection to a cluster whose streams exist.
pub struct Cluster {
    jetstream: JetStream,
    voice: Voice,
    pub names: Names,
    pub charter: Charter,
}

impl From<Broken> for Trouble {
    fn from(broken: Broken) -> Trouble {
        Trouble::new(broken, "")
    }
}
