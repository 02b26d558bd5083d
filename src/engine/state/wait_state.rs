//! What a run is waiting for.

use crate::compile::automaton::{BranchSet, StateId};
use crate::compile::plan::LoopId;

/// The runs of one key that have equal wait states share a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WaitState {
    pub state: StateId,
    /// The state's branches that are still open. A run with none has ended.
    pub branches: BranchSet,
    pub shared_loop: LoopTag,
}

/// The shared loop in which a run moves together with its bucket, if any.
///
/// Such a run is the only one of its attempt, and its record may lag behind its bucket. The tag is one number, not an
/// `Option`, because wait states are compared at almost every event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoopTag(u16);

impl LoopTag {
    pub const NONE: LoopTag = LoopTag(0);

    #[inline]
    pub fn of(id: LoopId) -> LoopTag {
        LoopTag(u16::from(id.0) + 1)
    }
}

impl WaitState {
    #[inline]
    pub fn new(state: StateId, branches: BranchSet) -> WaitState {
        WaitState { state, branches, shared_loop: LoopTag::NONE }
    }

    #[inline]
    pub fn is_in_shared_loop(self) -> bool {
        self.shared_loop != LoopTag::NONE
    }
}
