//! The task that merges the partitions' detections into the order of a single engine, and numbers them.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::exchange::{Entry, Receiver};
use super::order::ItemQueue;
use super::task::MAX_COUNT;
use super::{
    Checkpoint, ClusterSettings, LogicalTime, NumberedDetection, Record, RoundOutput, Task, TaskError, TaskId,
    TaskReport, Warning, envelope,
};
use crate::event::Nanos;
use crate::event::time::format_time;

/// The body of an item that a partition sends here.
#[derive(Serialize, Deserialize)]
pub struct WireDetection<'a> {
    pub name: &'a str,
    pub json: &'a str,
}

#[derive(Default, Serialize, Deserialize)]
pub struct EgressState {
    receiver: Receiver,
    queue: ItemQueue,
    /// How many it has given out.
    detections: u64,
}

pub struct Egress {
    partitions: u16,
    max_message: usize,
    first_sequence: u64,
    state: EgressState,
}

impl Egress {
    pub fn new(settings: &ClusterSettings, saved: Option<EgressState>) -> Result<Egress, TaskError> {
        let state = saved.unwrap_or_default();
        if state.detections > MAX_COUNT {
            return Err(TaskError::InconsistentCheckpoint);
        }
        Ok(Egress {
            partitions: settings.partitions,
            max_message: settings.max_message,
            first_sequence: settings.first_detection,
            state,
        })
    }

    /// One that is too large for a message is replaced by a `sys.Rejected`.
    fn emit(&mut self, WireDetection { name, json }: WireDetection<'_>, time: Nanos, output: &mut RoundOutput) {
        let sequence = self.first_sequence + self.state.detections;
        self.state.detections += 1;
        if json.len() <= self.max_message {
            output.detections.push(NumberedDetection { sequence, name: name.into(), json: json.into() });
            return;
        }
        let error = format!("a detection of {} bytes is past the server's max_payload", json.len());
        output.warnings.push(Warning { cause: format!("{name}: {error}"), help: "emit less".into() });
        let json = json!({"type": "sys.Rejected", "time": format_time(time), "rule": name, "error": error}).to_string();
        output.detections.push(NumberedDetection { sequence, name: "sys.Rejected".into(), json });
    }
}

impl Task for Egress {
    fn take(&mut self, record: Record<'_>) -> Result<(), TaskError> {
        self.state.receiver.receive(record.payload, |entry| {
            if let Entry::Item { at, lineage, body, .. } = entry {
                self.state.queue.push(at, lineage, body);
            }
        })
    }

    fn end_round(&mut self, steps: &AtomicU64) -> Result<RoundOutput, TaskError> {
        let watermark = self.watermark();
        let mut output = RoundOutput::default();
        while let Some(item) = self.state.queue.pop_through(watermark) {
            self.emit(postcard::from_bytes(&item.body)?, item.at.time, &mut output);
            steps.fetch_add(1, Ordering::Relaxed);
        }
        Ok(output)
    }

    /// Its output is no larger than what it held, so a round never ends early.
    fn has_work_left(&self) -> bool {
        false
    }

    fn watermark(&self) -> LogicalTime {
        let watermarks = (0..self.partitions).map(|number| self.state.receiver.watermark(TaskId::Partition(number), 0));
        watermarks.min().unwrap_or(LogicalTime::END)
    }

    fn checkpoint(&self, position: u64) -> Checkpoint {
        Checkpoint { position, state: envelope::encode(&self.state) }
    }

    fn report(&self) -> TaskReport {
        TaskReport {
            clock: self.watermark().clock(),
            held: self.state.queue.len() as u64,
            detections: self.state.detections,
            ..TaskReport::default()
        }
    }
}
