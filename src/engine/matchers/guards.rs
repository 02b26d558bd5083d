//! Tests the guards of a run that comes to a state: its counts, its `where` conditions and its limits.

use smallvec::SmallVec;

use crate::compile::automaton::{BranchSet, Guard, Register, StateId};
use crate::compile::expr::Scope;
use crate::compile::plan::LoopId;
use crate::compile::rule::{ConditionId, LimitId};
use crate::engine::notes;
use crate::engine::observer::{Cause, Note};
use crate::engine::scope::FirstEventScope;
use crate::engine::state::history::{Segment, TakenEvents};
use crate::engine::state::ids::AttemptRef;
use crate::engine::state::store::Store;
use crate::engine::turn::Turn;
use crate::engine::warnings::BadLimit;

/// How one `where` came out for one run.
#[derive(Clone, Copy, Debug)]
pub struct WhereResult {
    pub condition: ConditionId,
    pub holds: bool,
    /// The shared loop that the run's events then ended in, if they had all its events in one range.
    pub in_loop: Option<LoopId>,
}

/// What testing guards has found out.
#[derive(Debug, Default)]
pub struct GuardResults {
    /// The `where` conditions that were tested for the latest run to move.
    pub wheres: SmallVec<[WhereResult; 4]>,
    /// Those of this turn.
    pub bad_limits: Vec<BadLimit>,
}

/// A run, as its guards see it.
pub struct GuardTest<'a> {
    pub turn: &'a Turn<'a>,
    pub store: &'a Store,
    pub attempt: AttemptRef,
    pub registers: &'a mut [i64],
    pub taken: &'a TakenEvents,
}

impl GuardTest<'_> {
    /// The branches of `state`, of those in `among`, whose guards the run passes.
    #[inline]
    pub fn open_branches(&mut self, state: StateId, among: BranchSet, results: &mut GuardResults) -> BranchSet {
        let mut branches = 0;
        for (index, branch) in self.turn.rule.automaton.state(state).branches.iter().enumerate() {
            branches |= BranchSet::from(among >> index & 1 == 1 && self.passes(&branch.guards, results)) << index;
        }
        branches
    }

    #[inline(always)]
    pub fn passes(&mut self, guards: &[Guard], results: &mut GuardResults) -> bool {
        for guard in guards {
            let is_passed = match *guard {
                Guard::Count { .. } => guard.allows_count(self.registers),
                Guard::Where(condition) => self.test_where(condition, results),
                Guard::Limit(limit, register) => self.work_out(limit, register, results),
            };
            if !is_passed {
                return false;
            }
        }
        true
    }

    #[inline(never)]
    fn work_out(&mut self, limit: LimitId, register: Register, results: &mut GuardResults) -> bool {
        let (turn, history) = (self.turn, &self.store.history);
        let due = match self.taken.last {
            Segment::Empty => self.due(limit, &FirstEventScope { turn, history }, results),
            _ => self.due(limit, &turn.rule.scope(self.taken, history), results),
        };
        due.inspect(|due| self.registers[register] = *due).is_some()
    }

    #[inline]
    fn due(&self, limit: LimitId, scope: &impl Scope, results: &mut GuardResults) -> Option<i64> {
        let rule = self.turn.rule.definition;
        let due = rule.limits[limit].due(self.turn.now, &rule.zone, scope);
        notes::about(self.turn, self.store, self.attempt, |attempt| Note::Limit {
            attempt,
            limit,
            due: due.as_ref().copied(),
        });
        due.map_err(|value| {
            notes::closed(self.turn, self.store, self.attempt, Cause::BadLimit(limit));
            let first_event = self.store.history.events[self.attempt.first_event].event_number;
            results.bad_limits.push(BadLimit { first_event, limit, value: value.into_owned() });
        })
        .ok()
    }

    #[inline(never)]
    fn test_where(&self, condition: ConditionId, results: &mut GuardResults) -> bool {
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
        results.wheres.push(WhereResult { condition, holds, in_loop: whole_range.map(|range| range.loop_id) });
        holds
    }
}
