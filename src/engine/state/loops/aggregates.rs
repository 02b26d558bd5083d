//! Running aggregates that bound their value over any suffix of a loop's events, without reading the suffix.

use std::collections::VecDeque;

use super::distinct::Distinct;
use super::ends::{First, Last};
use super::range_extremes::{Extremes, RangeExtremes};
use crate::compile::expr::Aggregate;
use crate::compile::plan::{AggregatePlan, Measure};
use crate::engine::state::bounds::{Bounds, EXACT, Kind};
use crate::event::{Number, Value};

#[derive(Debug)]
pub enum RunningAggregate {
    Totals(Aggregate, Totals),
    Extreme(Extreme),
    Distinct(Box<Distinct>),
    First(Box<First>),
    Last(Last),
    Linear(LinearSum),
}

impl RunningAggregate {
    pub fn new(plan: &AggregatePlan) -> RunningAggregate {
        match *plan {
            AggregatePlan::Linear { roundings, constants_size, .. } => {
                RunningAggregate::Linear(LinearSum { roundings, constants_size, ..LinearSum::default() })
            }
            AggregatePlan::Single(Measure { aggregate, .. }) => match aggregate {
                Aggregate::Max => RunningAggregate::Extreme(Extreme { sign: 1.0, ..Extreme::default() }),
                Aggregate::Min => RunningAggregate::Extreme(Extreme { sign: -1.0, ..Extreme::default() }),
                Aggregate::Distinct => RunningAggregate::Distinct(Box::default()),
                Aggregate::First => RunningAggregate::First(Box::default()),
                Aggregate::Last => RunningAggregate::Last(Last::default()),
                _ => RunningAggregate::Totals(aggregate, Totals::default()),
            },
        }
    }

    /// Adds an event, of which `value_of` reads a measure's operand.
    #[inline]
    pub fn push<'a>(&mut self, plan: &'a AggregatePlan, value_of: impl Fn(&'a Measure) -> Value<'a>) {
        let value = match plan {
            AggregatePlan::Single(measure) => value_of(measure),
            AggregatePlan::Linear { .. } => Value::Missing,
        };
        match (self, plan) {
            (RunningAggregate::Linear(sum), AggregatePlan::Linear { terms, .. }) => {
                sum.push(terms.iter().filter_map(|(factor, it)| Some((*factor, addend(it.aggregate, &value_of(it))?))));
            }
            (RunningAggregate::Linear(_), AggregatePlan::Single(_)) => unreachable!("it was made from its plan"),
            (RunningAggregate::Totals(aggregate, totals), _) => totals.push(addend(*aggregate, &value)),
            (RunningAggregate::Extreme(extreme), _) => extreme.push(&value),
            (RunningAggregate::Distinct(distinct), _) => distinct.push(&value),
            (RunningAggregate::First(first), _) => first.push(&value),
            (RunningAggregate::Last(last), _) => last.push(&value),
        }
    }

    #[inline]
    pub fn pop(&mut self) {
        match self {
            RunningAggregate::Totals(_, totals) => totals.pop(),
            RunningAggregate::Extreme(extreme) => extreme.first += 1,
            RunningAggregate::Distinct(distinct) => distinct.pop(),
            RunningAggregate::First(first) => first.pop(),
            RunningAggregate::Last(last) => last.pop(),
            RunningAggregate::Linear(sum) => sum.pop(),
        }
    }

    pub fn memory(&self) -> usize {
        let on_heap = match self {
            RunningAggregate::Totals(_, totals) => totals.before.len() * size_of::<Total>(),
            RunningAggregate::Extreme(extreme) => extreme.leaders.len() * size_of::<Leader>(),
            RunningAggregate::Distinct(distinct) => size_of::<Distinct>() + distinct.memory(),
            RunningAggregate::First(first) => first.memory(),
            RunningAggregate::Last(_) => 0,
            RunningAggregate::Linear(sum) => sum.before.memory(),
        };
        size_of::<RunningAggregate>() + on_heap
    }

    /// Whether it is sure to have one value for every suffix that starts between two offsets, both included.
    pub fn is_steady(&self, oldest: usize, newest: usize) -> bool {
        match self {
            RunningAggregate::First(first) => first.is_steady(oldest, newest),
            RunningAggregate::Last(last) => last.is_steady(oldest, newest),
            _ => false,
        }
    }

    /// Bounds for every suffix that starts between two offsets, both included.
    #[inline]
    pub fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        match self {
            RunningAggregate::Totals(Aggregate::Count, totals) => Some(totals.count(oldest, newest)),
            RunningAggregate::Totals(Aggregate::Sum, totals) => Some(totals.sum(oldest, newest)),
            RunningAggregate::Totals(Aggregate::CountTrue, totals) => Some(totals.ones(oldest, newest)),
            RunningAggregate::Totals(Aggregate::ShareTrue, totals) => {
                totals.ones(oldest, newest).divided_by_count(totals.count(oldest, newest))
            }
            RunningAggregate::Totals(_, totals) => {
                totals.sum(oldest, newest).divided_by_count(totals.count(oldest, newest))
            }
            RunningAggregate::Extreme(extreme) => extreme.bounds(oldest, newest),
            RunningAggregate::Distinct(distinct) => {
                Some(Bounds::between(distinct.count_from(newest) as f64, distinct.count_from(oldest) as f64))
            }
            RunningAggregate::First(first) => first.bounds(oldest, newest),
            RunningAggregate::Last(last) => last.bounds(oldest, newest),
            RunningAggregate::Linear(sum) => Some(sum.bounds(oldest, newest)),
        }
    }
}

/// What one value adds to a count, a sum or a mean. `None` if that skips it.
#[inline]
fn addend(aggregate: Aggregate, value: &Value<'_>) -> Option<f64> {
    match (aggregate, value) {
        (_, Value::Missing) => None,
        (Aggregate::Count, _) => Some(1.0),
        (Aggregate::CountTrue | Aggregate::ShareTrue, _) => Some(f64::from(matches!(value, Value::Bool(true)))),
        _ => value.number().map(Number::to_f64),
    }
}

/// The kind of all the values so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kinds {
    common: Option<Kind>,
    are_mixed: bool,
}

impl Kinds {
    pub fn add(&mut self, kind: Kind) {
        self.are_mixed |= self.common.is_some_and(|common| (common == Kind::Time) != (kind == Kind::Time));
        self.common = self.common.max(Some(kind));
    }

    pub fn bounds(self, low: f64, high: f64, may_be_missing: bool) -> Option<Bounds> {
        let kind = self.common.unwrap_or(Kind::Number);
        (!self.are_mixed).then(|| Bounds { may_be_missing, ..Bounds::measured(kind, low, high) })
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Total {
    count: u64,
    positive: f64,
    negative: f64,
}

/// Prefix sums. Positive and negative numbers are summed apart, so that each sum only grows.
#[derive(Debug, Default)]
pub struct Totals {
    /// The total before each entry.
    before: VecDeque<Total>,
    all: Total,
}

impl Totals {
    fn push(&mut self, number: Option<f64>) {
        self.before.push_back(self.all);
        if let Some(number) = number {
            self.all.count += 1;
            self.all.positive += number.max(0.0);
            self.all.negative -= number.min(0.0);
        }
    }

    fn pop(&mut self) {
        self.before.pop_front();
        if self.before.is_empty() {
            self.all = Total::default();
        }
    }

    fn count(&self, oldest: usize, newest: usize) -> Bounds {
        let from = |offset: usize| (self.all.count - self.before[offset].count) as f64;
        Bounds::between(from(newest), from(oldest))
    }

    /// The sum of zeros and ones. It never rounds, so the bounds need no margin.
    fn ones(&self, oldest: usize, newest: usize) -> Bounds {
        let from = |offset: usize| self.all.positive - self.before[offset].positive;
        Bounds::between(from(newest), from(oldest))
    }

    fn sum(&self, oldest: usize, newest: usize) -> Bounds {
        let positive = |offset: usize| self.all.positive - self.before[offset].positive;
        let negative = |offset: usize| self.all.negative - self.before[offset].negative;
        // Each addition, here and in the exact sum, may round by half a unit of the grand total.
        let rounding = (self.before.len() - oldest + 4) as f64 * f64::EPSILON * (self.all.positive + self.all.negative);
        Bounds::between(positive(newest) - negative(oldest) - rounding, positive(oldest) - negative(newest) + rounding)
    }
}

/// A number that is larger than all later ones.
#[derive(Debug)]
struct Leader {
    position: u64,
    number: f64,
}

/// A sliding maximum, kept in a monotonic queue. For a minimum the numbers are negated.
#[derive(Debug, Default)]
pub struct Extreme {
    sign: f64,
    leaders: VecDeque<Leader>,
    first: u64,
    end: u64,
    kinds: Kinds,
}

impl Extreme {
    fn push(&mut self, value: &Value<'_>) {
        while self.leaders.front().is_some_and(|leader| leader.position < self.first) {
            self.leaders.pop_front();
        }
        if let Some((kind, number)) = Kind::measure(value) {
            // The result is a number even if it was spelt as text.
            self.kinds.add(if kind == Kind::Time { kind } else { Kind::Number });
            let number = number * self.sign;
            while self.leaders.back().is_some_and(|leader| leader.number <= number) {
                self.leaders.pop_back();
            }
            self.leaders.push_back(Leader { position: self.end, number });
        }
        self.end += 1;
    }

    fn leader_from(&self, offset: usize) -> Option<&Leader> {
        let start = self.first + offset as u64;
        // Most questions are about the oldest attempts, or the newest.
        let is_first_from = |index: &usize| {
            self.leaders.get(*index).is_some_and(|leader| leader.position >= start)
                && index.checked_sub(1).is_none_or(|before| self.leaders[before].position < start)
        };
        let near_ends = [0, 1, 2, self.leaders.len().saturating_sub(1), self.leaders.len().saturating_sub(2)];
        let index = near_ends.into_iter().find(is_first_from);
        self.leaders.get(index.unwrap_or_else(|| self.leaders.partition_point(|leader| leader.position < start)))
    }

    fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        let Some(of_longest) = self.leader_from(oldest).map(|leader| leader.number * self.sign) else {
            return Some(Bounds::MISSING);
        };
        let newest_leader = self.leader_from(newest);
        let of_shortest = newest_leader.or(self.leaders.back())?.number * self.sign;
        self.kinds.bounds(of_longest.min(of_shortest), of_longest.max(of_shortest), newest_leader.is_none())
    }
}

/// Prefix sums of what each event adds to several counts and sums, each times its factor.
#[derive(Debug, Default)]
pub struct LinearSum {
    before: RangeExtremes,
    all: f64,
    /// The sum of the sizes of all that was added.
    size: f64,
    has_fractions: bool,
    /// The most terms that one event has had.
    terms: usize,
    roundings: u32,
    constants_size: f64,
}

impl LinearSum {
    fn push(&mut self, terms: impl Iterator<Item = (f64, f64)>) {
        self.before.push(Extremes::of(self.all));
        for (count, (factor, number)) in (1..).zip(terms) {
            self.all += factor * number;
            self.size += (factor * number).abs();
            self.has_fractions |= number != (number as i64) as f64;
            self.terms = self.terms.max(count);
        }
    }

    fn pop(&mut self) {
        self.before.pop();
        if self.before.len() == 0 {
            (self.all, self.size, self.has_fractions) = (0.0, 0.0, false);
        }
    }

    fn bounds(&self, oldest: usize, newest: usize) -> Bounds {
        let size = self.size + self.constants_size;
        if size >= EXACT || size.is_nan() {
            return Bounds::between(f64::NEG_INFINITY, f64::INFINITY);
        }
        let is_exact = self.roundings == 0 && !self.has_fractions;
        // Each operation, here and in the exact result, may round by half a unit of the size.
        let operations = 2 * self.terms * (self.before.len() - oldest + 8) + self.roundings as usize + 256;
        let rounding = if is_exact { 0.0 } else { operations as f64 * f64::EPSILON * size };
        let Extremes { least, greatest } = self.before.between(oldest, newest);
        Bounds::between(self.all - greatest - rounding, self.all - least + rounding)
    }
}
