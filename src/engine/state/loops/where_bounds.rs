//! Evaluates a `where` condition for many attempts of one loop at once, from bounds on its aggregates.
//! When the bounds leave it open, the caller evaluates each attempt exactly.

use super::bounds::Bounds;
use super::events::{LoopEvents, LoopIndex};
use crate::compile::expr::Scope;
use crate::compile::plan::{LoopCondition, LoopOperand};
use crate::event::Value;

/// Stands for the attempts whose ranges start between `oldest` and `newest`, and end with the loop's latest event.
pub struct WhereBounds<'a, S> {
    pub events: &'a LoopEvents,
    pub oldest: LoopIndex,
    pub newest: LoopIndex,
    /// The scope of any one of them.
    pub scope: &'a S,
}

impl<S: Scope> WhereBounds<'_, S> {
    /// Whether the condition is sure to come out as `answer` for all the attempts.
    ///
    /// Bounds on a mean or a ratio are loose over many attempts. If they leave it open, each half is tried by itself,
    /// as long as `halvings_left` lasts.
    pub fn all_give(&self, condition: &LoopCondition, answer: bool, halvings_left: &mut u32) -> bool {
        if let Some(common) = self.evaluate(condition) {
            return common == answer;
        }
        let width = self.newest.since(self.oldest);
        if width == 0 || *halvings_left == 0 {
            return false;
        }
        *halvings_left -= 1;
        let middle = self.oldest.plus(width / 2);
        let older = WhereBounds { newest: middle, ..*self };
        let newer = WhereBounds { oldest: middle.plus(1), ..*self };
        older.all_give(condition, answer, halvings_left) && newer.all_give(condition, answer, halvings_left)
    }

    /// The condition's value, if it is sure to be the same for all the attempts.
    pub fn evaluate(&self, condition: &LoopCondition) -> Option<bool> {
        match condition {
            LoopCondition::SameForAll(condition) => Some(condition.holds(self.scope)),
            LoopCondition::Compare(comparison, left, right) => {
                self.bounds(left)?.compare(*comparison, self.bounds(right)?)
            }
            LoopCondition::Not(inner) => self.evaluate(inner).map(|answer| !answer),
            LoopCondition::And(parts) => self.evaluate_parts(parts, false),
            LoopCondition::Or(parts) => self.evaluate_parts(parts, true),
            LoopCondition::Unknown => None,
        }
    }

    /// An `and` or an `or`. One part that comes out as `decisive` settles it.
    fn evaluate_parts(&self, parts: &[LoopCondition], decisive: bool) -> Option<bool> {
        let mut all_known = true;
        for part in parts {
            match self.evaluate(part) {
                Some(answer) if answer == decisive => return Some(decisive),
                Some(_) => {}
                None => all_known = false,
            }
        }
        if all_known { Some(!decisive) } else { None }
    }

    fn bounds(&self, loop_operand: &LoopOperand) -> Option<Bounds> {
        match loop_operand {
            LoopOperand::SameForAll(expr) => {
                let value = expr.value(self.scope);
                // Two texts compare as text, even if both spell numbers.
                if matches!(value, Value::Text(_)) {
                    return None;
                }
                let number = value.number()?.to_f64();
                Bounds::between(number, number).if_exact()
            }
            LoopOperand::Aggregate(index) => {
                let oldest = self.events.offset(self.oldest);
                let newest = self.events.offset(self.newest);
                self.events.aggregate(*index).bounds(oldest, newest)?.if_exact()
            }
            LoopOperand::Arithmetic(first, terms) => {
                let mut total = self.bounds(first)?;
                for (operator, term) in terms {
                    total = total.calculate(*operator, self.bounds(term)?)?;
                }
                Some(total)
            }
        }
    }
}
