//! The pool's threads as the crew of the engine's partitions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::pool::{Shared, Workbench};
use crate::pipeline::{Partition, Workers};

/// Long rounds spread the cost of handing over. Slow rules get short ones, so that output and Ctrl-C stay prompt.
const SHORTEST_ROUND: usize = 32;
const LONGEST_ROUND: usize = 16_384;
const SLOW_ROUND: Duration = Duration::from_millis(50);
/// Dealing the events out takes one thread, which can feed no more than this many.
const MOST_SHARDS: usize = 8;

pub struct Hands {
    pool: Arc<Shared>,
    bench: Workbench,
    threads: usize,
    started: usize,
    round: usize,
    round_began: Instant,
}

impl Hands {
    pub(super) fn new(pool: Arc<Shared>, bench: Workbench, threads: usize) -> Hands {
        Hands { pool, bench, threads, started: 0, round: SHORTEST_ROUND, round_began: Instant::now() }
    }

    /// How many partitions they can keep busy.
    pub fn count(&self) -> usize {
        self.threads.min(MOST_SHARDS)
    }
}

impl Workers for Hands {
    fn start(&mut self, partition: Box<Partition>) {
        self.started += 1;
        self.pool.post(partition);
    }

    fn finish(&mut self) -> Option<Box<Partition>> {
        self.started = self.started.checked_sub(1)?;
        Some(self.pool.collect(&mut self.bench))
    }

    fn round_size(&mut self) -> usize {
        let was_slow = std::mem::replace(&mut self.round_began, Instant::now()).elapsed() > SLOW_ROUND;
        self.round = if was_slow { self.round / 4 } else { self.round * 2 }.clamp(SHORTEST_ROUND, LONGEST_ROUND);
        self.round
    }
}
