//! What every task takes, gives and reports.

use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};

use super::{LogicalTime, TaskError, TaskId};
use crate::engine::RuleWarning;
use crate::event::Nanos;
use crate::help::Help;

/// A checkpoint with a larger count is damaged. Counting on from here cannot overflow.
pub const MAX_COUNT: u64 = 1 << 62;

pub trait Task: Send {
    /// Records come in order, and only while it has no work left.
    fn take(&mut self, record: Record<'_>) -> Result<(), TaskError>;

    /// It adds to `steps` as its rules take events, which shows that they are not stuck.
    fn end_round(&mut self, steps: &AtomicU64) -> Result<RoundOutput, TaskError>;

    /// Its records make more output than one round may have, and further rounds will give the rest.
    fn has_work_left(&self) -> bool;

    /// It has given all its output up to here.
    fn watermark(&self) -> LogicalTime;

    /// `position` is the record that ended the last round. The checkpoint may be from an earlier one.
    fn checkpoint(&self, position: u64) -> Checkpoint;

    fn report(&self) -> TaskReport;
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
    /// Events for the ingress, and a packet for any other task.
    Data,
    /// It only tells the time.
    Tick,
    /// An encoded [`RuleSet`](super::RuleSet).
    Rules,
}

/// It is all stored before the next round, and before any checkpoint.
#[derive(Default)]
pub struct RoundOutput {
    pub packets: Vec<Packets>,
    pub detections: Vec<NumberedDetection>,
    pub warnings: Vec<Warning>,
}

/// The messages for one other task, in order.
pub struct Packets {
    pub to: TaskId,
    pub payloads: Vec<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NumberedDetection {
    /// Where it belongs in the detections stream.
    pub sequence: u64,
    pub name: String,
    pub json: String,
}

pub struct Warning {
    pub cause: String,
    pub help: Help,
}

impl From<RuleWarning> for Warning {
    fn from(warning: RuleWarning) -> Warning {
        Warning { cause: warning.cause, help: warning.help.into() }
    }
}

#[derive(Clone)]
pub struct Checkpoint {
    /// The sequence number of the last record that the state includes.
    pub position: u64,
    pub state: Vec<u8>,
}

/// How a task is doing. Workers of different versions exchange it as JSON, so fields can only be added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskReport {
    /// The sequence number of the last record that it has taken.
    pub position: u64,
    /// How many more records there were then.
    pub backlog: u64,
    pub clock: Option<Nanos>,
    /// Events or detections that wait for their turn.
    pub held: u64,
    /// How long the ingress holds events, and the message whose delay set that.
    pub hold: Option<Nanos>,
    pub hold_sender: Option<String>,
    pub read: u64,
    pub rejected: u64,
    pub late: u64,
    pub detections: u64,
    /// How often a rule has said that it drops attempts.
    pub overflows: u64,
    /// For a partition: the checksum of its rule set, the earlier versions that have attempts, and how many attempts of
    /// each rule the change to that rule set ended.
    pub rules: Option<u32>,
    pub finishing: Vec<VersionReport>,
    pub ended: Vec<(String, u64)>,
    /// What it knows to be holding its clock back.
    pub hold_up: Option<String>,
    /// Why it is not running.
    #[serde(rename = "trouble")]
    pub error: Option<String>,
}

/// As a [`Finishing`](crate::engine::Finishing).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VersionReport {
    pub rule: String,
    pub edition: u64,
    pub attempts: u64,
    pub until: Option<Nanos>,
}
