//! Interval arithmetic, for values of which only a lowest and a highest are known, and conditions judged by it.

use std::cmp::Ordering;

use crate::compile::expr::Scope;
use crate::compile::plan::{BoundedComparison, BoundedCondition, Operand};
use crate::event::time::SECOND;
use crate::event::{Arithmetic, Comparison, Value};

/// Up to here, a float holds every integer exactly.
pub const EXACT: f64 = 9e15;
/// In seconds, nearly the furthest that a time can be from 1970.
const LAST_TIME: f64 = 9e9;
/// More than a time is rounded by, as a float of seconds.
const TIME_ERROR: f64 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Number,
    /// Some may be text that spells a number. Two such texts can be unequal although their numbers are equal.
    NumberOrText,
    /// In seconds.
    Time,
}

impl Kind {
    /// The number that stands for the value. `None` if it has none.
    #[inline]
    pub fn measure(value: &Value<'_>) -> Option<(Kind, f64)> {
        match value {
            Value::Time(time) => Some((Kind::Time, *time as f64 / SECOND as f64)),
            Value::Text(_) => Some((Kind::NumberOrText, value.number()?.to_f64())),
            _ => Some((Kind::Number, value.number()?.to_f64())),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
    pub kind: Kind,
    pub may_be_missing: bool,
}

impl Bounds {
    pub const MISSING: Bounds =
        Bounds { low: f64::INFINITY, high: f64::NEG_INFINITY, kind: Kind::Number, may_be_missing: true };

    #[inline]
    pub fn between(low: f64, high: f64) -> Bounds {
        Bounds { low, high, kind: Kind::Number, may_be_missing: false }
    }

    /// For values that were measured as from `low` to `high`.
    #[inline]
    pub fn measured(kind: Kind, low: f64, high: f64) -> Bounds {
        let error = if kind == Kind::Time { TIME_ERROR } else { 0.0 };
        Bounds { low: low - error, high: high + error, kind, may_be_missing: false }
    }

    #[inline]
    pub fn of(value: &Value<'_>) -> Option<Bounds> {
        if value.is_missing() {
            return Some(Bounds::MISSING);
        }
        Kind::measure(value).map(|(kind, number)| Bounds::measured(kind, number, number))
    }

    #[inline]
    fn is_missing(self) -> bool {
        self.low > self.high
    }

    /// A mean, which is missing when the count is zero.
    pub fn divided_by_count(self, count: Bounds) -> Option<Bounds> {
        if count.high == 0.0 {
            return Some(Bounds::MISSING);
        }
        let positive = Bounds { low: count.low.max(1.0), may_be_missing: count.low == 0.0, ..count };
        self.calculate(Arithmetic::Divide, positive)
    }

    /// Rounding keeps order, so the results for the four pairs of ends bound all the rounded results between them.
    fn calculate(self, operator: Arithmetic, other: Bounds) -> Option<Bounds> {
        if self.is_missing() || other.is_missing() {
            return Some(Bounds::MISSING);
        }
        let kind = match (self.kind == Kind::Time, operator, other.kind == Kind::Time) {
            (false, _, false) | (true, Arithmetic::Subtract, true) => Kind::Number,
            (true, Arithmetic::Add | Arithmetic::Subtract, false) | (false, Arithmetic::Add, true) => Kind::Time,
            _ => return Some(Bounds::MISSING),
        };
        let apply: fn(f64, f64) -> f64 = match operator {
            Arithmetic::Add => |a, b| a + b,
            Arithmetic::Subtract => |a, b| a - b,
            Arithmetic::Multiply => |a, b| a * b,
            Arithmetic::Divide if other.low > 0.0 || other.high < 0.0 => |a, b| a / b,
            Arithmetic::Divide | Arithmetic::Remainder => return None,
        };
        let results = [
            apply(self.low, other.low),
            apply(self.low, other.high),
            apply(self.high, other.low),
            apply(self.high, other.high),
        ];
        let result =
            Bounds::measured(kind, results.into_iter().reduce(f64::min)?, results.into_iter().reduce(f64::max)?);
        Bounds { may_be_missing: self.may_be_missing || other.may_be_missing, ..result }.if_exact()
    }

    fn abs(self) -> Bounds {
        if self.is_missing() || self.kind == Kind::Time {
            return Bounds::MISSING;
        }
        let (low, high) = (self.low.max(-self.high).max(0.0), self.high.max(-self.low));
        Bounds { low, high, kind: Kind::Number, ..self }
    }

    /// `None` if the numbers are so large that floats and integers could disagree, or a time could overflow.
    #[inline]
    fn if_exact(self) -> Option<Bounds> {
        let limit = if self.kind == Kind::Time { LAST_TIME } else { EXACT };
        if -limit < self.low && self.high < limit { Some(self) } else { None }
    }

    /// The comparison's result, if it is the same for all values within the bounds.
    #[inline]
    fn compare(self, comparison: Comparison, other: Bounds) -> Option<bool> {
        if self.is_missing() || other.is_missing() {
            return Some(false);
        }
        let may_be_equal = self.low <= other.high && other.low <= self.high;
        let is_by_spelling = (self.kind, other.kind) == (Kind::NumberOrText, Kind::NumberOrText)
            && matches!(comparison, Comparison::Equal | Comparison::NotEqual);
        if (self.kind == Kind::Time) != (other.kind == Kind::Time) || (is_by_spelling && may_be_equal) {
            return None;
        }
        let orders = [
            (Ordering::Less, self.low < other.high),
            (Ordering::Equal, may_be_equal),
            (Ordering::Greater, self.high > other.low),
        ];
        let can_be =
            |answer| orders.iter().any(|&(order, is_possible)| is_possible && comparison.accepts(order) == answer);
        let can_be_true = can_be(true);
        let can_be_false = can_be(false) || self.may_be_missing || other.may_be_missing;
        if can_be_true && can_be_false { None } else { Some(can_be_true) }
    }
}

/// Stands for many runs.
pub struct ManyRuns<'a, S, V> {
    /// For what is the same for them all.
    pub scope: &'a S,
    /// Bounds a value that is not.
    pub bounds_of: &'a dyn Fn(&V) -> Option<Bounds>,
    /// Whether such a value happens to be the same for all these runs and for the run of `scope`.
    pub is_steady: &'a dyn Fn(&V) -> bool,
}

impl<S: Scope, V> ManyRuns<'_, S, V> {
    /// The condition's value, if it is sure to be the same for all the runs.
    pub fn evaluate(&self, condition: &BoundedCondition<V>) -> Option<bool> {
        match condition {
            BoundedCondition::SameForAll(condition) => Some(condition.holds(self.scope)),
            BoundedCondition::Compare(comparison) => self.compare(comparison),
            BoundedCondition::Not(inner) => self.evaluate(inner).map(|answer| !answer),
            BoundedCondition::And(parts) => self.evaluate_all(parts, false),
            BoundedCondition::Or(parts) => self.evaluate_all(parts, true),
            BoundedCondition::OfEnds(it) => self
                .evaluate(&it.bounded)
                .or_else(|| it.ends.iter().all(self.is_steady).then(|| it.test.holds(self.scope))),
            BoundedCondition::Unknown => None,
        }
    }

    /// An `and` or an `or`. One part that comes out as `decisive` settles it.
    pub fn evaluate_all<'c>(
        &self,
        parts: impl IntoIterator<Item = &'c BoundedCondition<V>>,
        decisive: bool,
    ) -> Option<bool>
    where
        V: 'c,
    {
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

    #[inline]
    fn compare(
        &self,
        BoundedComparison { comparison, left, right, difference }: &BoundedComparison<V>,
    ) -> Option<bool> {
        // Having bounds also shows that neither side overflows, which their difference would not.
        let (left, right) = (self.bounds(left)?, self.bounds(right)?);
        let by_difference = || self.bounds(difference.as_ref()?)?.compare(*comparison, Bounds::between(0.0, 0.0));
        left.compare(*comparison, right).or_else(by_difference)
    }

    fn bounds(&self, operand: &Operand<V>) -> Option<Bounds> {
        match operand {
            Operand::SameForAll(expr) => Bounds::of(&expr.value(self.scope))?.if_exact(),
            Operand::Number(number) => Bounds::between(*number, *number).if_exact(),
            Operand::Varying(varying) => (self.bounds_of)(varying)?.if_exact(),
            Operand::Abs(inner) => Some(self.bounds(inner)?.abs()),
            Operand::Arithmetic(first, terms) => {
                terms.iter().try_fold(self.bounds(first)?, |total, (operator, term)| {
                    total.calculate(*operator, self.bounds(term)?)
                })
            }
        }
    }
}
