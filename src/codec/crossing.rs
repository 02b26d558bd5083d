//! How events came over a link from another broker.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Crossing {
    /// The name of the broker that first logged them.
    pub origin: Arc<str>,
    /// It changes when that broker's numbers start again.
    pub origin_log: u64,
    /// The name of the neighbour that sent them here.
    pub via: Arc<str>,
    /// A rule at their origin made them.
    pub is_detection: bool,
    /// As [`Batch::tie_break`](super::Batch::tie_break).
    pub tie_break: u32,
}

/// What holds for all of a batch from a link. Its lines are the events' numbers at their origin.
#[derive(Clone, Debug)]
pub struct FromLink {
    pub crossing: Arc<Crossing>,
    /// The clock here waits for the sender's, so the hold need not cover their delay.
    pub is_waited_for: bool,
    /// They were late for the sender's rules.
    pub was_late: bool,
}
