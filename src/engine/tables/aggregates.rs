//! A row's aggregates. Values leave in the order that they came, and neither takes a pass over the others.

use std::cmp::Ordering;
use std::collections::VecDeque;

use compact_str::CompactString;
use foldhash::HashMap;

use super::exact_sum::{ExactSum, Term};
use super::percentile::RunningPercentile;
use super::stored::Stored;
use crate::compile::expr::Aggregate;
use crate::event::{Arithmetic, Number, Value};

#[derive(Debug)]
pub enum Running {
    /// How many values there are, and how many of them are `true`.
    Counts {
        present: u64,
        true_ones: u64,
    },
    Sum(Sum),
    Spread(Box<Spread>),
    /// The last value, or where none leaves also the first, least or greatest.
    Chosen {
        value: Stored,
        present: u64,
    },
    /// For `min` and `max`, the values that no later one beats. The first of them is the answer.
    Extremes(VecDeque<Stored>),
    All(VecDeque<Stored>),
    /// How often each identity is there.
    Distinct(HashMap<CompactString, u64>),
    Set(Box<Set>),
    Percentile(Box<RunningPercentile>),
}

#[derive(Debug, Default)]
pub struct Sum {
    pub count: u64,
    /// How many of the numbers are not integers, and how many are too large for a float. Both stop at their maximum,
    /// which a table that lets numbers go again never reaches.
    pub floats: u32,
    pub infinite: u32,
    pub exact: ExactSum,
}

#[derive(Debug, Default)]
pub struct Spread {
    pub sum: Sum,
    pub squares: ExactSum,
}

#[derive(Debug, Default)]
pub struct Set {
    /// For each identity, its values, each with its number in order of arrival.
    members: HashMap<CompactString, VecDeque<(u64, Stored)>>,
    arrivals: u64,
}

impl Running {
    pub fn new(aggregate: Aggregate, values_leave: bool) -> Running {
        use Aggregate::*;
        match aggregate {
            Count | CountTrue | ShareTrue => Running::Counts { present: 0, true_ones: 0 },
            Sum | Avg => Running::Sum(self::Sum::default()),
            Stddev => Running::Spread(Box::default()),
            Min | Max if values_leave => Running::Extremes(VecDeque::new()),
            First if values_leave => Running::All(VecDeque::new()),
            Min | Max | First | Last => Running::Chosen { value: Stored::Missing, present: 0 },
            List => Running::All(VecDeque::new()),
            Distinct => Running::Distinct(HashMap::default()),
            Set => Running::Set(Box::default()),
            Percentile(percent) => Running::Percentile(Box::new(RunningPercentile::new(percent))),
        }
    }

    #[inline]
    pub fn add(&mut self, aggregate: Aggregate, new: &Stored, values_leave: bool) {
        match self {
            _ if matches!(new, Stored::Missing) => {}
            Running::Counts { present, true_ones } => {
                *present += 1;
                *true_ones += u64::from(matches!(new, Stored::Bool(true)));
            }
            Running::Sum(sum) => _ = new.number().map(|number| sum.change(number, false)),
            Running::Spread(spread) => _ = new.number().map(|number| spread.change(number, false)),
            Running::Chosen { value, present } => {
                *present += 1;
                match aggregate {
                    Aggregate::Min | Aggregate::Max if beats(aggregate, new, value) => *value = as_extreme(new),
                    Aggregate::Min | Aggregate::Max => {}
                    Aggregate::First if *present > 1 => {}
                    _ => value.clone_from(new),
                }
            }
            Running::Extremes(unbeaten) if beats(aggregate, new, &Stored::Missing) => {
                while unbeaten.back().is_some_and(|old| beats(aggregate, new, old)) {
                    unbeaten.pop_back();
                }
                unbeaten.push_back(as_extreme(new));
            }
            Running::Extremes(_) => {}
            Running::All(values) => values.push_back(new.clone()),
            Running::Distinct(counts) => *counts.entry(identity(new)).or_default() += 1,
            Running::Set(set) => set.add(new, values_leave),
            Running::Percentile(percentile) => _ = new.number().map(|number| percentile.add(number, 1)),
        }
    }

    /// `old` is the oldest value that has been added and not removed.
    #[inline]
    pub fn remove(&mut self, aggregate: Aggregate, old: &Stored) {
        match self {
            _ if matches!(old, Stored::Missing) => {}
            Running::Counts { present, true_ones } => {
                *present -= 1;
                *true_ones -= u64::from(matches!(old, Stored::Bool(true)));
            }
            Running::Sum(sum) => _ = old.number().map(|number| sum.change(number, true)),
            Running::Spread(spread) => _ = old.number().map(|number| spread.change(number, true)),
            Running::Chosen { value, present } => {
                *present -= 1;
                if *present == 0 {
                    *value = Stored::Missing;
                }
            }
            Running::Extremes(unbeaten) => {
                if unbeaten.front().is_some_and(|best| !beats(aggregate, best, old)) {
                    unbeaten.pop_front();
                }
            }
            Running::All(values) => _ = values.pop_front(),
            Running::Distinct(counts) => {
                let identity = identity(old);
                match counts.get_mut(&identity) {
                    Some(count @ 2..) => *count -= 1,
                    _ => _ = counts.remove(&identity),
                }
            }
            Running::Set(set) => set.remove(old),
            Running::Percentile(percentile) => _ = old.number().map(|number| percentile.remove(number)),
        }
    }

    #[inline]
    pub fn value(&self, aggregate: Aggregate) -> Value<'_> {
        match self {
            Running::Counts { present, .. } if aggregate == Aggregate::Count => Value::Int(*present as i64),
            Running::Counts { true_ones, .. } if aggregate == Aggregate::CountTrue => Value::Int(*true_ones as i64),
            Running::Counts { present, true_ones } => mean(Some(Number::Int((*true_ones).into())), *present),
            Running::Sum(sum) if aggregate == Aggregate::Avg => mean(sum.total(), sum.count),
            Running::Sum(sum) => sum.total().map_or(Value::Missing, Number::into_value),
            Running::Spread(spread) => spread.sample_deviation(),
            Running::Chosen { value, .. } => value.value(),
            Running::All(values) if aggregate == Aggregate::List => {
                Value::List(values.iter().map(Stored::value).collect())
            }
            Running::Extremes(values) | Running::All(values) => values.front().map_or(Value::Missing, Stored::value),
            Running::Distinct(counts) => Value::Int(counts.len() as i64),
            Running::Set(set) => Value::List(set.in_order().map(Stored::value).collect()),
            Running::Percentile(percentile) => percentile.value(),
        }
    }

    /// How many values it keeps one by one, where none leaves.
    pub fn kept_count(&self) -> usize {
        match self {
            Running::Counts { .. } | Running::Sum(_) | Running::Spread(_) | Running::Chosen { .. } => 0,
            Running::Extremes(values) | Running::All(values) => values.len(),
            Running::Distinct(counts) => counts.len(),
            Running::Set(set) => set.members.len(),
            Running::Percentile(percentile) => percentile.counts().len(),
        }
    }
}

impl Sum {
    /// Says whether the number is finite.
    #[inline]
    fn change(&mut self, number: Number, is_leaving: bool) -> bool {
        let step = if is_leaving { -1 } else { 1 };
        self.count = self.count.wrapping_add_signed(step.into());
        if let Number::Float(float) = number {
            self.floats = self.floats.saturating_add_signed(step);
            if !float.is_finite() {
                self.infinite = self.infinite.saturating_add_signed(step);
                return false;
            }
        }
        self.exact.add(Term::of(number).negated_if(is_leaving));
        true
    }

    #[inline]
    fn total(&self) -> Option<Number> {
        match (self.floats, self.infinite) {
            (0, _) => self.exact.to_integer().map(Number::Int),
            (_, 0) => Some(Number::Float(self.exact.to_float())),
            _ => None,
        }
    }
}

impl Spread {
    #[inline]
    fn change(&mut self, number: Number, is_leaving: bool) {
        // It is rounded as a rule's `stddev` rounds it.
        let number = match number {
            Number::Int(integer) if integer.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => number,
            _ => Number::Float(number.to_f64()),
        };
        if self.sum.change(number, is_leaving) {
            self.squares.add(Term::of(number).squared().negated_if(is_leaving));
        }
    }

    #[inline]
    fn sample_deviation(&self) -> Value<'static> {
        let Sum { count, infinite, ref exact, .. } = self.sum;
        if count < 2 || infinite > 0 {
            return Value::Missing;
        }
        let variance = exact.scaled_spread(&self.squares, count) / (count as f64 * (count - 1) as f64);
        Number::Float(variance.sqrt()).into_value()
    }
}

impl Set {
    fn add(&mut self, new: &Stored, values_leave: bool) {
        let values = self.members.entry(identity(new)).or_insert_with(|| VecDeque::with_capacity(1));
        if values_leave || values.is_empty() {
            values.push_back((self.arrivals, new.clone()));
            self.arrivals += 1;
        }
    }

    fn remove(&mut self, old: &Stored) {
        let identity = identity(old);
        match self.members.get_mut(&identity) {
            Some(values) if values.len() > 1 => _ = values.pop_front(),
            _ => _ = self.members.remove(&identity),
        }
    }

    /// The oldest value of each identity, the oldest first.
    pub fn in_order(&self) -> impl Iterator<Item = &Stored> {
        let mut oldest: Vec<_> = self.members.values().filter_map(VecDeque::front).collect();
        oldest.sort_unstable_by_key(|(arrival, _)| *arrival);
        oldest.into_iter().map(|(_, value)| value)
    }
}

#[inline]
fn mean(total: Option<Number>, count: u64) -> Value<'static> {
    let mean = total.and_then(|total| total.calculate(Arithmetic::Divide, Number::Int(count.into())));
    mean.map_or(Value::Missing, Number::into_value)
}

fn identity(value: &Stored) -> CompactString {
    match value {
        Stored::Int(integer) => itoa::Buffer::new().format(*integer).into(),
        _ => value.value().identity().into(),
    }
}

/// Whether `min` or `max` prefers it to the other. Any number beats any time, and both beat all else.
#[inline]
fn beats(aggregate: Aggregate, value: &Stored, other: &Stored) -> bool {
    let wanted = if aggregate == Aggregate::Min { Ordering::Less } else { Ordering::Greater };
    match (value.number(), other.number(), value, other) {
        (Some(number), Some(best), ..) => number.order(best) == Some(wanted),
        (Some(_), None, ..) => true,
        (None, None, Stored::Time(time), Stored::Time(best)) => time.cmp(best) == wanted,
        (None, None, Stored::Time(_), _) => true,
        (None, ..) => false,
    }
}

/// Text that spells a number is that number.
#[inline]
fn as_extreme(value: &Stored) -> Stored {
    if let Stored::Text(digits) = value { Stored::new(&Value::from_digits(digits)) } else { value.clone() }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::{Running, Stored};
    use crate::compile::expr::{Accumulator, Aggregate, Percent};
    use crate::event::{Value, json};

    fn any_value(random: &mut fastrand::Rng) -> Value<'static> {
        match random.u8(..12) {
            0 => Value::Missing,
            1 => Value::Bool(random.bool()),
            2 => Value::Time(random.i64(0..4)),
            3 => Value::Text(["a", "2", "-1.5"][random.usize(..3)].into()),
            4 => Value::from_digits("2.50"),
            5 | 6 => Value::Float(f64::from(random.i8(-9..9)) / 4.0),
            _ => Value::Int(random.i64(-3..6)),
        }
    }

    #[test]
    fn each_aggregate_is_that_of_the_values_held() {
        let percentiles = [0.0, 33.0, 95.0, 100.0].map(|percent| Aggregate::Percentile(Percent::new(percent).unwrap()));
        let others = percentiles.into_iter().chain([Aggregate::CountTrue, Aggregate::ShareTrue]);
        let mut random = fastrand::Rng::with_seed(1);
        for aggregate in Aggregate::NAMED.iter().map(|(_, aggregate, _)| *aggregate).chain(others) {
            for values_leave in [true, false] {
                let (mut running, mut held) = (Running::new(aggregate, values_leave), VecDeque::new());
                for _ in 0..if values_leave { 3_000 } else { 100 } {
                    if values_leave && random.usize(..12) < held.len() {
                        running.remove(aggregate, &held.pop_front().unwrap());
                    } else {
                        held.push_back(Stored::new(&any_value(&mut random)));
                        running.add(aggregate, &held[held.len() - 1], values_leave);
                    }
                    let mut expected = Accumulator::new(aggregate);
                    held.iter().for_each(|value| expected.add(value.value()));
                    match (running.value(aggregate), expected.value()) {
                        (Value::Float(got), Value::Float(expected)) => {
                            assert!((got - expected).abs() < 1e-9, "{held:?}")
                        }
                        (got, expected) => assert_eq!(json::to_string(&got), json::to_string(&expected), "{held:?}"),
                    }
                }
            }
        }
    }
}
