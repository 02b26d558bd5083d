//! What a partition's checkpoint holds.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::cluster::tasks::exchange::{Receiver, Sender};
use crate::cluster::tasks::order::ItemQueue;
use crate::cluster::tasks::{LogicalTime, RuleSet};

#[derive(Serialize, Deserialize)]
pub struct SavedPartition {
    pub rules: RuleSet,
    pub exchange: ExchangeState,
    /// The engines, by level. Each has its own format's version.
    pub snapshots: Vec<Vec<u8>>,
}

/// All of a partition's state that is outside its engines.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExchangeState {
    pub receiver: Receiver,
    pub sender: Sender,
    /// By level, the events that wait for it.
    pub queues: Vec<ItemQueue>,
    /// How far each level has run.
    pub watermarks: Vec<LogicalTime>,
    /// Those that the levels have not reached yet.
    pub rule_changes: VecDeque<RuleChange>,
    pub overflows: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RuleChange {
    pub at: LogicalTime,
    /// An encoded [`RuleSet`].
    pub rules: Vec<u8>,
}

/// Makes the queue if it is missing, since a partition that has passed a change of rules may send events for a level
/// that does not exist here yet.
pub fn queue_at(queues: &mut Vec<ItemQueue>, level: usize) -> &mut ItemQueue {
    if queues.len() <= level {
        queues.resize_with(level + 1, ItemQueue::default);
    }
    &mut queues[level]
}
