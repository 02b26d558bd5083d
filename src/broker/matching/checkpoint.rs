//! The engines' state at one place in the log. Recovery replays the log from there.

use crate::broker::log::segment::Seq;
use crate::broker::log::turns::{Place, Release};
use crate::engine::Snapshot;
use crate::pipeline::HeldEvent;
use crate::syntax::Sources;

/// The detectors, as they were at one place in the rules' order.
pub struct Checkpoint {
    /// The first entry of the log that it does not cover.
    pub next: Seq,
    /// The releases since the entry before that, which it covers.
    pub trailing: Vec<Release>,
    /// The events that waited for their turn. Each one's line is its number.
    pub held: Vec<HeldEvent>,
    pub sources: Sources,
    pub rules: Snapshot,
    pub patterns: Vec<SavedPattern>,
}

impl Checkpoint {
    pub fn place(&self) -> Place {
        self.trailing.last().map_or(Place::before(self.next), Release::end)
    }
}

pub struct SavedPattern {
    pub key: String,
    /// The first event that its detector saw.
    pub first: Seq,
    pub state: Snapshot,
}
