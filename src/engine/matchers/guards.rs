//! Tests the guards of a run that comes to a state: its counts, and its `where` conditions.

use crate::compile::automaton::{BranchSet, Guard, StateId};
use crate::compile::plan::LoopId;
use crate::compile::rule::ConditionId;
use crate::engine::notes;
use crate::engine::observer::Note;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::AttemptRef;
use crate::engine::state::store::Store;
use crate::engine::turn::Turn;

/// How one `where` came out for one run.
#[derive(Clone, Copy, Debug)]
pub struct WhereResult {
    pub condition: ConditionId,
    pub holds: bool,
    /// The shared loop that the run's events then ended in, if they had all its events in one range.
    pub in_loop: Option<LoopId>,
}

/// A run, as its guards see it.
pub struct GuardTest<'a> {
    pub turn: &'a Turn<'a>,
    pub store: &'a Store,
    pub attempt: AttemptRef,
    pub registers: &'a [i64],
    pub taken: &'a TakenEvents,
}

impl GuardTest<'_> {
    /// The branches of `state` whose guards the run passes. `record` is given each `where` that is tested.
    #[inline]
    pub fn open_branches(&self, state: StateId, mut record: impl FnMut(WhereResult)) -> BranchSet {
        let mut branches = 0;
        for (index, branch) in self.turn.rule.automaton.state(state).branches.iter().enumerate() {
            branches |= BranchSet::from(self.passes(&branch.guards, &mut record)) << index;
        }
        branches
    }

    #[inline]
    pub fn passes(&self, guards: &[Guard], mut record: impl FnMut(WhereResult)) -> bool {
        guards.iter().all(|guard| match *guard {
            Guard::Count { .. } => guard.allows_count(self.registers),
            Guard::Where(condition) => {
                let result = self.test_where(condition);
                record(result);
                result.holds
            }
        })
    }

    #[inline]
    fn test_where(&self, condition: ConditionId) -> WhereResult {
        let history = &self.store.history;
        let scope = self.turn.rule.scope(self.taken, history);
        let holds = scope.satisfies(condition);
        if !holds {
            notes::about(self.turn, self.store, self.attempt, |attempt| Note::Unmet {
                attempt,
                condition,
                events: history.length(self.taken),
                scope: &scope,
            });
        }
        let whole_range = self.taken.last_range().filter(|range| range.is_whole);
        WhereResult { condition, holds, in_loop: whole_range.map(|range| range.loop_id) }
    }
}
