//! Merges the partitions' detections into the order of a single run, and gives each its place in the stream.

use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};

use super::link::{Entry, Inbox};
use super::place::{Mark, Waiting};
use super::wire::{Broken, MAX_COUNT, seal};
use super::{Charter, Checkpoint, Output, Record, Report, Task, TaskId};
use crate::event::time::format_time;

#[derive(Clone, Debug, PartialEq)]
pub struct Numbered {
    pub sequence: u64,
    pub name: String,
    pub json: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    inbox: Inbox,
    waiting: Waiting,
    detections: u64,
}

pub struct Egress {
    partitions: u16,
    max_message: usize,
    first: u64,
    state: Saved,
}

impl Egress {
    pub fn new(charter: &Charter, saved: Option<Saved>) -> Result<Egress, Broken> {
        let Charter { partitions, max_message, first_detection: first, .. } = *charter;
        let state = saved.unwrap_or_default();
        if state.detections > MAX_COUNT {
            return Err(Broken::inconsistent_checkpoint());
        }
        Ok(Egress { partitions, max_message, first, state })
    }
}

impl Task for Egress {
    fn take(&mut self, record: Record<'_>) -> Result<(), Broken> {
        self.state.inbox.open(record.payload, |entry| {
            if let Entry::Item { mark, lineage, body, .. } = entry {
                self.state.waiting.push(mark, lineage, body);
            }
        })
    }

    fn settle(&mut self, steps: &AtomicU64) -> Result<Output, Broken> {
        let (limit, mut output) = (self.mark(), Output::default());
        while let Some(item) = self.state.waiting.pop_through(limit) {
            let (mut name, mut json): (String, String) = postcard::from_bytes(&item.body)?;
            if json.len() > self.max_message {
                let error = format!("a detection of {} bytes is past the server's max_payload", json.len());
                output.warnings.push((format!("{name}: {error}"), "emit less".into()));
                let time = format_time(item.mark.time);
                json =
                    serde_json::json!({"type": "sys.Rejected", "time": time, "rule": name, "error": error}).to_string();
                name = "sys.Rejected".into();
            }
            output.detections.push(Numbered { sequence: self.first + self.state.detections, name, json });
            self.state.detections += 1;
            steps.fetch_add(1, Ordering::Relaxed);
        }
        Ok(output)
    }

    /// Its output is no larger than what it held.
    fn has_work_left(&self) -> bool {
        false
    }

    fn mark(&self) -> Mark {
        let progress = |partition| self.state.inbox.progress(TaskId::Partition(partition), 0);
        (0..self.partitions).map(progress).fold(Mark::END, Mark::min)
    }

    fn save(&self, position: u64) -> Checkpoint {
        Checkpoint { position, state: seal(&self.state) }
    }

    fn report(&self) -> Report {
        let (held, detections) = (self.state.waiting.len() as u64, self.state.detections);
        Report { clock: self.mark().clock(), held, detections, ..Report::default() }
    }
}
