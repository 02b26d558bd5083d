//! The tasks of a cluster, as pure functions of their inboxes. No I/O and no clock.
//!
//! How records are grouped into rounds changes how output is cut into parcels, and nothing else.

mod edition;
mod egress;
mod ingress;
mod link;
mod partition;
mod place;
mod rulebook;
#[cfg(test)]
mod tests;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

pub use self::edition::{ClockSettings, Edition};
use self::egress::Egress;
pub use self::egress::Numbered;
use self::ingress::Ingress;
use self::partition::Partition;
pub use self::place::Mark;
pub use self::rulebook::Shelf;
pub use self::wire::{Broken, is_sealed, seal, unseal};
use crate::event::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaskId {
    Ingress,
    Partition(u16),
    Egress,
}

impl fmt::Display for TaskId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TaskId::Ingress => out.pad("ingress"),
            TaskId::Partition(number) => out.pad(&format!("partition-{number}")),
            TaskId::Egress => out.pad("egress"),
        }
    }
}

/// What the first worker decides, once and for all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charter {
    pub partitions: u16,
    /// The most bytes in a message.
    pub max_message: usize,
    /// The first sequence numbers of the events and detections streams that are this cluster's.
    pub first_event: u64,
    pub first_detection: u64,
    /// The rules with which every task starts.
    pub edition: Edition,
}

impl Charter {
    pub fn tasks(&self) -> Vec<TaskId> {
        let partitions = (0..self.partitions).map(TaskId::Partition);
        [TaskId::Ingress].into_iter().chain(partitions).chain([TaskId::Egress]).collect()
    }

    /// The bytes of output after which a round ends early, since a small record can make any amount.
    fn round_limit(&self) -> usize {
        (4 * self.max_message).min(4 << 20)
    }
}

/// One message of an inbox.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub sequence: u64,
    /// When the stream stored it. This is the only wall clock that a task sees.
    pub stored: Nanos,
    pub kind: RecordKind,
    pub payload: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// Events for the ingress, and a parcel for any other task.
    Data,
    Tick,
    /// A sealed [`Edition`].
    Rules,
}

/// What one round gives. It is all stored before the next round, and before any checkpoint.
#[derive(Default)]
pub struct Output {
    /// Each receiver's parcels, in order.
    pub parcels: Vec<(TaskId, Vec<Vec<u8>>)>,
    pub detections: Vec<Numbered>,
    /// Causes and mends, for the log.
    pub warnings: Vec<(String, String)>,
}

/// How a task is doing. Workers tell each other as JSON, so it only ever grows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The last record of its inbox that it has taken, and how many more there were then.
    pub position: u64,
    pub backlog: u64,
    pub clock: Option<Nanos>,
    /// Events or detections that wait for their turn.
    pub held: u64,
    pub read: u64,
    pub rejected: u64,
    pub late: u64,
    pub detections: u64,
    /// How often a rule has said that it drops attempts.
    pub overflows: u64,
    /// What it knows to be holding its clock back.
    pub hold_up: Option<String>,
    /// Why it is not running.
    pub trouble: Option<String>,
}

pub trait Task: Send {
    /// Records come in order, and only while it has no work left.
    fn take(&mut self, record: Record<'_>) -> Result<(), Broken>;

    /// Ends a round. It adds to `steps` as its rules take events, which shows that they are not stuck.
    fn settle(&mut self, steps: &AtomicU64) -> Result<Output, Broken>;

    /// Its records make more output than one round may have, and further rounds will give the rest.
    fn has_work_left(&self) -> bool;

    /// Everything up to here has been sent.
    fn mark(&self) -> Mark;

    /// Its state as of some record, at or before `position`, which ended the last round.
    fn save(&self, position: u64) -> Checkpoint;

    fn report(&self) -> Report;
}

#[derive(Clone)]
pub struct Checkpoint {
    pub position: u64,
    pub state: Vec<u8>,
}

/// A task from a checkpoint's state, or from the start.
pub fn start(id: TaskId, charter: &Charter, shelf: &Arc<Shelf>, state: Option<&[u8]>) -> Result<Box<dyn Task>, Broken> {
    let shelf = Arc::clone(shelf);
    Ok(match id {
        TaskId::Ingress => Box::new(Ingress::new(charter, shelf, state.map(unseal).transpose()?)?),
        TaskId::Partition(own) => Box::new(Partition::new(own, charter, shelf, state.map(unseal).transpose()?)?),
        TaskId::Egress => Box::new(Egress::new(charter, state.map(unseal).transpose()?)?),
    })
}

/// The rules in force at a checkpoint of the ingress.
pub fn edition_of(state: &[u8]) -> Result<Edition, Broken> {
    unseal::<ingress::Saved>(state).map(|saved| saved.edition)
}
