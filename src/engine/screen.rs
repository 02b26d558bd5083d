//! Judges a `where` condition for many attempts of one loop at once, from bounds on its aggregates.
//! When the bounds leave it open, each attempt is evaluated exactly.

use super::tape::{Tape, TapeIndex};
use crate::compile::expr::Scope;
use crate::compile::plan::{Amount, Screen};
use crate::event::{Arithmetic, Comparison, Value};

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

    /// Rounding keeps order, so results at the corners bound the rounded results between them.
    fn calculate(self, operator: Arithmetic, other: Bounds) -> Option<Bounds> {
        let apply: fn(f64, f64) -> f64 = match operator {
            Arithmetic::Add => |a, b| a + b,
            Arithmetic::Subtract => |a, b| a - b,
            Arithmetic::Multiply => |a, b| a * b,
            Arithmetic::Divide if other.low > 0.0 || other.high < 0.0 => |a, b| a / b,
            Arithmetic::Divide | Arithmetic::Remainder => return None,
        };
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| apply(a, b)));
        let corners = corners.as_flattened().iter().copied();
        let (low, high) = (corners.clone().reduce(f64::min)?, corners.reduce(f64::max)?);
        Bounds { low, high, may_be_missing: self.may_be_missing || other.may_be_missing }.if_exact()
    }

    fn if_exact(self) -> Option<Bounds> {
        (-EXACT < self.low && self.high < EXACT).then_some(self)
    }

    fn compare(self, comparison: Comparison, other: Bounds) -> Option<bool> {
        let possible = [
            (self.low < other.high, std::cmp::Ordering::Less),
            (self.low <= other.high && other.low <= self.high, std::cmp::Ordering::Equal),
            (self.high > other.low, std::cmp::Ordering::Greater),
        ];
        let can_be = |answer| possible.iter().any(|&(can, order)| can && comparison.accepts(order) == answer);
        match (can_be(true), can_be(false) || self.may_be_missing || other.may_be_missing) {
            (true, true) => None,
            (answer, _) => Some(answer),
        }
    }
}

/// The attempts whose stretches start between `oldest` and `newest` and run to the tape's end.
pub struct Crowd<'a, S> {
    pub tape: &'a Tape,
    pub oldest: TapeIndex,
    pub newest: TapeIndex,
    /// The scope of any one of them.
    pub scope: &'a S,
}

impl<S: Scope> Crowd<'_, S> {
    /// Whether the condition is sure to come out as `answer` for all. Bounds on a mean or a ratio are
    /// loose for a wide crowd, so one that they leave open is halved, as long as `tries` last.
    pub fn all_answer(&self, screen: &Screen, answer: bool, tries: &mut u32) -> bool {
        let width = self.newest.wrapping_sub(self.oldest);
        match self.judge(screen) {
            Some(judged) => judged == answer,
            None if width == 0 || *tries == 0 => false,
            None => {
                *tries -= 1;
                let middle = self.oldest.wrapping_add(width / 2);
                Crowd { newest: middle, ..*self }.all_answer(screen, answer, tries)
                    && Crowd { oldest: middle.wrapping_add(1), ..*self }.all_answer(screen, answer, tries)
            }
        }
    }

    /// The condition's value, if it is sure to be the same for all.
    pub fn judge(&self, screen: &Screen) -> Option<bool> {
        let decided_by = |parts: &[Screen], decisive: bool| {
            let mut all_known = true;
            for part in parts {
                match self.judge(part) {
                    Some(answer) if answer == decisive => return Some(decisive),
                    answer => all_known &= answer.is_some(),
                }
            }
            all_known.then_some(!decisive)
        };
        match screen {
            Screen::Same(condition) => Some(condition.holds(self.scope)),
            Screen::Compare(comparison, left, right) => self.bounds(left)?.compare(*comparison, self.bounds(right)?),
            Screen::Not(inner) => self.judge(inner).map(|answer| !answer),
            Screen::And(parts) => decided_by(parts, false),
            Screen::Or(parts) => decided_by(parts, true),
            Screen::Unknown => None,
        }
    }

    fn bounds(&self, amount: &Amount) -> Option<Bounds> {
        match amount {
            Amount::Same(expr) => {
                // Two texts compare as text, even if both spell numbers.
                let number = Some(expr.value(self.scope)).filter(|value| !matches!(value, Value::Text(_)));
                let number = number?.number()?.to_f64();
                Bounds::between(number, number).if_exact()
            }
            Amount::Gauge(index) => {
                self.tape.gauge(*index).bounds(self.tape.offset(self.oldest), self.tape.offset(self.newest))?.if_exact()
            }
            Amount::Arithmetic(first, terms) => (terms.iter())
                .try_fold(self.bounds(first)?, |total, (operator, term)| {
                    total.calculate(*operator, self.bounds(term)?)
                }),
        }
    }
}
