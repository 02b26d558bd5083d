//! What a run is waiting for.

use crate::compile::automaton::{BranchSet, StateId};
use crate::compile::plan::LoopId;

/// The runs of one key that have equal wait states share a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WaitState {
    pub state: StateId,
    /// The state's branches that are still open. A run with none has ended.
    pub branches: BranchSet,
    pub tag: BucketTag,
}

/// Whether a bucket's runs are sorted by a value, or move together in a shared loop, or neither.
///
/// A run in a shared loop is the only one of its attempt, and its record may lag behind its bucket. The tag is one number,
/// not an enum, because wait states are compared at almost every event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BucketTag(u16);

impl BucketTag {
    pub const NONE: BucketTag = BucketTag(0);
    pub const SORTED: BucketTag = BucketTag(1);

    #[inline]
    pub fn of(id: LoopId) -> BucketTag {
        BucketTag(u16::from(id.0) + 2)
    }
}

impl WaitState {
    #[inline]
    pub fn new(state: StateId, branches: BranchSet) -> WaitState {
        WaitState { state, branches, tag: BucketTag::NONE }
    }

    #[inline]
    pub fn is_in_shared_loop(self) -> bool {
        self.tag.0 > BucketTag::SORTED.0
    }
}
