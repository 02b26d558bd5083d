//! A partition's offset as it is stored. A change to it needs a new version of both the run's state and the data folder.

use serde::{Deserialize, Serialize};

use crate::codec::TopicPartition;

#[derive(Serialize, Deserialize)]
pub struct SavedOffset {
    cluster: String,
    topic: String,
    partition: u32,
    next: u64,
}

impl SavedOffset {
    pub fn new(TopicPartition { cluster, topic, number }: &TopicPartition, next: u64) -> SavedOffset {
        SavedOffset { cluster: cluster.clone(), topic: topic.clone(), partition: *number, next }
    }

    /// `None` if no partition can have such an offset.
    pub fn restore(self) -> Option<(TopicPartition, u64)> {
        let SavedOffset { cluster, topic, partition, next } = self;
        (next < 1 << 62).then_some((TopicPartition { cluster, topic, number: partition }, next))
    }
}
