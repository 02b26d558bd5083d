//! What a broker says of itself: to its operator, and to its store.

use crate::engine::{Finishing, Tally};
use crate::event::Nanos;
use crate::pipeline::{OrderState, SourceProgress};

#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub accepted: u64,
    pub rejected: u64,
    pub late: u64,
}

pub struct Status {
    pub totals: Totals,
    pub rules: Vec<(String, Tally)>,
    pub finishing: Vec<Finishing>,
    pub patterns: usize,
    pub held: usize,
    pub clock: Option<Nanos>,
    /// How long events are held, and the publisher whose delay set that.
    pub hold: (Nanos, Option<String>),
    /// What is holding the clock back.
    pub hold_up: Option<String>,
    pub sources: Vec<SourceProgress>,
}

/// What a recovery needs besides a checkpoint and the log.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    pub order: OrderState,
    /// How many events have been released since the log's last entry.
    pub trailing: u64,
}
