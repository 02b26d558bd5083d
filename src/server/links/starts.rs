//! A broker's latest starts. They show whether a neighbour's position is in a part of the log that has been lost, as it is
//! when the data folder has been restored from a backup.

use crate::broker::Seq;
use crate::clock::wall_clock;
use crate::server::random::random;
use crate::storage::data_folder::{LinkPosition, ProcessStart};

const MOST_KEPT: usize = 64;

/// The last is this process.
pub struct Starts(pub Vec<ProcessStart>);

impl Starts {
    pub fn with_this_process(mut earlier: Vec<ProcessStart>, first: Seq) -> Starts {
        // It is the time, so that a later start has a higher number. Chance parts two brokers that start together.
        let now = wall_clock() as u64 ^ u64::from(u16::from_le_bytes(random()));
        let process = earlier.last().map_or(now, |last| now.max(last.process.saturating_add(1)));
        // Of several starts with nothing logged between them, the last stands for all.
        earlier.pop_if(|last| last.first == first);
        earlier.push(ProcessStart { process, first });
        earlier.drain(..earlier.len().saturating_sub(MOST_KEPT));
        Starts(earlier)
    }

    pub fn process(&self) -> u64 {
        self.0[self.0.len() - 1].process
    }

    /// If the process that gave the position had logged more than the next one started with: where that one started.
    pub fn fork_before(&self, position: LinkPosition) -> Option<Seq> {
        let next_start = self.0.iter().find(|start| start.process > position.process).or(self.0.last())?;
        Some(next_start.first).filter(|first| position.process != self.process() && position.next > *first)
    }
}
