//! Evaluates a `where` condition for many attempts of one loop at once, from bounds on its aggregates.
//! When the bounds leave it open, the caller evaluates each attempt exactly.

use super::events::{LoopEvents, LoopIndex};
use crate::compile::expr::{Aggregate, Scope};
use crate::compile::plan::{LoopCondition, LoopPlan, LoopValue};
use crate::engine::state::bounds::{Bounds, ManyRuns};

/// Stands for the attempts whose ranges start between `oldest` and `newest`, and end with the loop's latest event.
pub struct WhereBounds<'a, S> {
    pub events: &'a LoopEvents,
    pub plan: &'a LoopPlan,
    pub oldest: LoopIndex,
    pub newest: LoopIndex,
    /// The scope of the attempt whose range starts at `own`, which is `oldest` or earlier.
    pub own: LoopIndex,
    pub scope: &'a S,
}

impl<S: Scope> WhereBounds<'_, S> {
    /// Whether the condition is sure to come out as `answer` for all the attempts.
    ///
    /// Bounds on a mean or a ratio are loose over many attempts. If they leave it open, each half is tried by itself,
    /// as long as `halvings_left` lasts.
    pub fn all_give(&self, condition: &LoopCondition, answer: bool, halvings_left: &mut u32) -> bool {
        let width = self.newest.since(self.oldest);
        match self.evaluate(condition) {
            Some(common) if common == answer => return true,
            // The attempt that began here may have ended.
            _ if width == 0 => return !self.events.is_pinned(self.oldest),
            _ if *halvings_left == 0 => return false,
            _ => *halvings_left -= 1,
        }
        let middle = self.oldest.plus(width / 2);
        let older = WhereBounds { newest: middle, ..*self };
        let newer = WhereBounds { oldest: middle.plus(1), ..*self };
        older.all_give(condition, answer, halvings_left) && newer.all_give(condition, answer, halvings_left)
    }

    /// The condition's value, if it is sure to be the same for all the attempts.
    #[inline]
    pub fn evaluate(&self, condition: &LoopCondition) -> Option<bool> {
        let bounds_of = &|value: &LoopValue| self.bounds(*value);
        ManyRuns { scope: self.scope, bounds_of, is_steady: &|value| self.is_steady(*value) }.evaluate(condition)
    }

    fn is_steady(&self, value: LoopValue) -> bool {
        let LoopValue::Aggregate(index) = value else { return false };
        let (own, newest) = (self.events.offset(self.own), self.events.offset(self.newest));
        self.events.aggregate(index).is_some_and(|aggregate| aggregate.is_steady(own, newest))
    }

    #[inline]
    fn bounds(&self, value: LoopValue) -> Option<Bounds> {
        let (oldest, newest) = (self.events.offset(self.oldest), self.events.offset(self.newest));
        let bounds = |index| self.events.aggregate(index)?.bounds(oldest, newest);
        match value {
            LoopValue::Aggregate(index) => bounds(index).or_else(|| self.bounds_by_length(index)),
            LoopValue::Repeats { count, distinct } => {
                // All three are least for the newest attempt, and greatest for the oldest.
                let (count, distinct) = (bounds(count)?, bounds(distinct)?);
                Some(Bounds::between(count.low - distinct.low, count.high - distinct.high))
            }
        }
    }

    /// What is known of a count while the running aggregates are behind.
    #[inline]
    fn bounds_by_length(&self, index: usize) -> Option<Bounds> {
        let measure = self.plan.measure(index)?;
        let [shortest, longest] = [self.newest, self.oldest].map(|start| f64::from(self.events.end().since(start)));
        match measure.aggregate {
            Aggregate::Count if measure.operand.is_none() && self.plan.atoms.len() == 1 => {
                Some(Bounds::between(shortest, longest))
            }
            Aggregate::Count | Aggregate::Distinct => {
                Some(Bounds::between(0.0, self.events.count_at_most(index, self.events.offset(self.oldest))))
            }
            _ => None,
        }
    }
}
