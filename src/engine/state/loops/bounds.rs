//! Interval arithmetic, for numbers of which only a lowest and a highest value are known.

use std::cmp::Ordering;

use crate::event::{Arithmetic, Comparison};

/// Up to here, a float holds every integer exactly.
const EXACT: f64 = 9e15;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
    pub may_be_missing: bool,
}

impl Bounds {
    pub fn between(low: f64, high: f64) -> Bounds {
        Bounds { low, high, may_be_missing: false }
    }

    /// A mean, which is missing when the count is zero.
    pub fn divided_by_count(self, count: Bounds) -> Option<Bounds> {
        let positive = Bounds { low: count.low.max(1.0), high: count.high.max(1.0), may_be_missing: count.low == 0.0 };
        self.calculate(Arithmetic::Divide, positive)
    }

    /// Rounding keeps order, so the results for the four pairs of ends bound all the rounded results between them.
    pub fn calculate(self, operator: Arithmetic, other: Bounds) -> Option<Bounds> {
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
        let low = results.into_iter().reduce(f64::min)?;
        let high = results.into_iter().reduce(f64::max)?;
        Bounds { low, high, may_be_missing: self.may_be_missing || other.may_be_missing }.if_exact()
    }

    /// `None` if the numbers are so large that floats and integers could disagree.
    pub fn if_exact(self) -> Option<Bounds> {
        if -EXACT < self.low && self.high < EXACT { Some(self) } else { None }
    }

    /// The comparison's result, if it is the same for all values within the bounds.
    pub fn compare(self, comparison: Comparison, other: Bounds) -> Option<bool> {
        let orders = [
            (Ordering::Less, self.low < other.high),
            (Ordering::Equal, self.low <= other.high && other.low <= self.high),
            (Ordering::Greater, self.high > other.low),
        ];
        let can_be =
            |answer| orders.iter().any(|&(order, is_possible)| is_possible && comparison.accepts(order) == answer);
        let can_be_true = can_be(true);
        let can_be_false = can_be(false) || self.may_be_missing || other.may_be_missing;
        if can_be_true && can_be_false { None } else { Some(can_be_true) }
    }
}
