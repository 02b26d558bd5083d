//! The engines' state at one place in the log. Recovery replays the log from there.

use crate::broker::log::segment::Seq;
use crate::engine::Snapshot;
use crate::syntax::Sources;

/// The detectors, as they were before the event `next`.
pub struct Checkpoint {
    pub next: Seq,
    pub sources: Sources,
    pub rules: Snapshot,
    pub patterns: Vec<SavedPattern>,
}

pub struct SavedPattern {
    pub key: String,
    /// The first event that its detector saw.
    pub first: Seq,
    pub state: Snapshot,
}
