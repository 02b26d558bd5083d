//! Where records are in a topic that has partitions, such as Kafka's.

use std::collections::BTreeMap;
use std::fmt;

use crate::event::Nanos;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopicPartition {
    /// The cluster's own id, which stays when its hosts change.
    pub cluster: String,
    pub topic: String,
    pub number: u32,
}

/// For each partition, the offset of the next record to read.
pub type Offsets = BTreeMap<TopicPartition, u64>;

/// The record of a partition that a line came from.
#[derive(Clone, Copy)]
pub struct LineOrigin {
    pub offset: u64,
    /// The record's own time stamp.
    pub time: Option<Nanos>,
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "partition {} of `{}`", self.number, self.topic)
    }
}

/// `line` counts from 1.
pub(super) fn origin_of(origins: &[LineOrigin], line: u64) -> Option<&LineOrigin> {
    origins.get(line.saturating_sub(1) as usize)
}
