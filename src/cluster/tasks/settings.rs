//! What the first worker decides for the whole life of a cluster.

use serde::{Deserialize, Serialize};

use super::{RuleSet, TaskId};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterSettings {
    pub partitions: u16,
    /// The most bytes in a message.
    pub max_message: usize,
    /// The first sequence number of the events stream that is this cluster's.
    pub first_event: u64,
    /// The same, for the detections stream.
    pub first_detection: u64,
    pub initial_rules: RuleSet,
}

impl ClusterSettings {
    pub fn tasks(&self) -> Vec<TaskId> {
        let mut tasks = vec![TaskId::Ingress];
        tasks.extend((0..self.partitions).map(TaskId::Partition));
        tasks.push(TaskId::Egress);
        tasks
    }

    /// The bytes of output after which a round ends early, since a small record can make any amount.
    pub(super) fn round_limit(&self) -> usize {
        (4 * self.max_message).min(4 << 20)
    }
}
