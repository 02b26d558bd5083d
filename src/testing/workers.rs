//! A stand-in for threads, with which a test chooses the order of the work.

use crate::pipeline::{Partition, Workers};

/// Works on partitions in any order, in rounds of a few events.
pub struct ShuffledWorkers {
    random: fastrand::Rng,
    count: usize,
    #[expect(clippy::vec_box, reason = "workers are given boxes")]
    started: Vec<Box<Partition>>,
}

impl ShuffledWorkers {
    pub fn new(mut random: fastrand::Rng) -> ShuffledWorkers {
        ShuffledWorkers { count: random.usize(2..5), random, started: Vec::new() }
    }
}

impl Workers for ShuffledWorkers {
    fn count(&self) -> usize {
        self.count
    }

    fn start(&mut self, partition: Box<Partition>) {
        self.started.insert(self.random.usize(..=self.started.len()), partition);
    }

    fn finish(&mut self) -> Option<Box<Partition>> {
        let mut partition = self.started.pop()?;
        partition.work();
        Some(partition)
    }

    fn round_size(&mut self) -> usize {
        1 << self.random.usize(..if self.started.is_empty() { 2 } else { 5 })
    }
}
