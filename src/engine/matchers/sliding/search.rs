//! Finds the attempts that match at the latest event, by halving a window until bounds rule a part out.

use super::window::Window;
use crate::compile::rule::Report;
use crate::engine::state::loops::LoopIndex;

/// What a step budget is charged for looking at a part of a window.
const STEPS_FOR_A_PART: usize = 4;

#[derive(Default)]
pub struct Search {
    /// Where the matches start, the oldest first.
    pub starts: Vec<LoopIndex>,
    /// How many attempts it had to test one by one.
    pub tested: usize,
}

impl Search {
    /// Unless the rule reports each match, it stops at the first.
    #[inline]
    pub fn of(window: &mut Window<'_>) -> Search {
        let mut search = Search::default();
        let events = window.events();
        if let Some(oldest) = events.oldest()
            && let Some(spare) = events.end().since(oldest).checked_sub(window.plan.least)
            && !all_fail(window, oldest, oldest.plus(spare))
        {
            // Until now the aggregates could lag, since loose bounds ruled out every attempt.
            window.update_aggregates();
            search.look_in(window, oldest, oldest.plus(spare));
        }
        search
    }

    fn look_in(&mut self, window: &Window<'_>, oldest: LoopIndex, newest: LoopIndex) {
        let wants_more = self.starts.is_empty() || window.turn.rule.definition.report == Report::Each;
        if !wants_more || !window.store.history.charge(STEPS_FOR_A_PART) {
            return;
        }
        if oldest == newest {
            self.tested += 1;
            self.starts.extend(Some(oldest).filter(|&start| window.events().is_pinned(start) && holds(window, start)));
        } else if !all_fail(window, oldest, newest) {
            let middle = oldest.plus(newest.since(oldest) / 2);
            self.look_in(window, oldest, middle);
            self.look_in(window, middle.plus(1), newest);
        }
    }
}

#[inline]
fn all_fail(window: &Window<'_>, oldest: LoopIndex, newest: LoopIndex) -> bool {
    let taken = window.taken_from(oldest);
    let scope = window.turn.rule.scope(&taken, &window.store.history);
    window.plan.condition.is_some_and(|condition| scope.all_fail(newest, condition))
}

fn holds(window: &Window<'_>, start: LoopIndex) -> bool {
    let taken = window.taken_from(start);
    let scope = window.turn.rule.scope(&taken, &window.store.history);
    window.plan.condition.is_none_or(|condition| scope.satisfies(condition))
}
