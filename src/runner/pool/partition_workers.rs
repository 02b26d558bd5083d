//! Runs the engine's partitions on the pool's threads, and sizes their rounds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::shared::Shared;
use crate::pipeline::{Partition, Workers};
use crate::runner::workspace::Workspace;

/// Long rounds spread the cost of handing over. Slow rules get short ones, so that output and Ctrl-C stay prompt.
const SHORTEST_ROUND: usize = 32;
const LONGEST_ROUND_PER_PARTITION: usize = 2_048;
const SLOW_ROUND: Duration = Duration::from_millis(50);
const FEW_EVENTS: usize = 8;
/// One thread routes the events, and it can keep no more than this many busy.
const MAX_PARTITIONS: usize = 8;

pub struct PartitionWorkers {
    pool: Arc<Shared>,
    workspace: Workspace,
    threads: usize,
    /// Those with so little to do that waking a thread would take longer.
    #[expect(clippy::vec_box, reason = "others go from thread to thread")]
    kept: Vec<Box<Partition>>,
    /// How many the pool has.
    running: usize,
    round_size: usize,
    round_began: Instant,
}

impl PartitionWorkers {
    pub(super) fn new(pool: Arc<Shared>, workspace: Workspace, threads: usize) -> PartitionWorkers {
        PartitionWorkers {
            pool,
            workspace,
            threads,
            kept: Vec::new(),
            running: 0,
            round_size: SHORTEST_ROUND,
            round_began: Instant::now(),
        }
    }
}

impl Workers for PartitionWorkers {
    fn count(&self) -> usize {
        self.threads.min(MAX_PARTITIONS)
    }

    fn start(&mut self, partition: Box<Partition>) {
        if partition.backlog() < FEW_EVENTS {
            return self.kept.push(partition);
        }
        self.running += 1;
        self.pool.start_partition(partition);
    }

    fn finish(&mut self) -> Option<Box<Partition>> {
        if let Some(mut partition) = self.kept.pop() {
            partition.work();
            return Some(partition);
        }
        self.running = self.running.checked_sub(1)?;
        Some(self.pool.finish_partition(&mut self.workspace))
    }

    fn round_size(&mut self) -> usize {
        let was_slow = self.round_began.elapsed() > SLOW_ROUND;
        self.round_began = Instant::now();
        let size = if was_slow { self.round_size / 4 } else { self.round_size * 2 };
        self.round_size = size.clamp(SHORTEST_ROUND, LONGEST_ROUND_PER_PARTITION * self.count());
        self.round_size
    }
}
