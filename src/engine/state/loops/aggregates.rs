//! Running aggregates that bound their value over any suffix of a loop's events, without reading the suffix.

use std::cell::Cell;
use std::collections::VecDeque;

use compact_str::{CompactString, ToCompactString};
use foldhash::HashMap;

use super::bounds::Bounds;
use crate::compile::plan::AggregateKind;
use crate::event::{Number, Value};

#[derive(Debug)]
pub enum RunningAggregate {
    Totals(AggregateKind, Totals),
    Extreme(Extreme),
    Distinct(Distinct),
}

impl RunningAggregate {
    pub fn new(kind: AggregateKind) -> RunningAggregate {
        match kind {
            AggregateKind::Count | AggregateKind::Sum | AggregateKind::Avg => {
                RunningAggregate::Totals(kind, Totals::default())
            }
            AggregateKind::CountTrue | AggregateKind::ShareTrue => RunningAggregate::Totals(kind, Totals::default()),
            AggregateKind::Max => RunningAggregate::Extreme(Extreme { sign: 1.0, ..Extreme::default() }),
            AggregateKind::Min => RunningAggregate::Extreme(Extreme { sign: -1.0, ..Extreme::default() }),
            AggregateKind::Distinct => RunningAggregate::Distinct(Distinct::default()),
        }
    }

    pub fn push(&mut self, value: &Value<'_>) {
        match self {
            RunningAggregate::Totals(AggregateKind::Count, totals) => {
                totals.push(if value.is_missing() { None } else { Some(0.0) })
            }
            RunningAggregate::Totals(AggregateKind::CountTrue | AggregateKind::ShareTrue, totals) => {
                totals.push(match value {
                    Value::Bool(holds) => Some(f64::from(*holds)),
                    _ => None,
                })
            }
            RunningAggregate::Totals(_, totals) => totals.push(value.number().map(Number::to_f64)),
            RunningAggregate::Extreme(extreme) => extreme.push(value),
            RunningAggregate::Distinct(distinct) => distinct.push(value),
        }
    }

    pub fn pop(&mut self) {
        match self {
            RunningAggregate::Totals(_, totals) => totals.pop(),
            RunningAggregate::Extreme(extreme) => extreme.first += 1,
            RunningAggregate::Distinct(distinct) => distinct.pop(),
        }
    }

    pub fn memory(&self) -> usize {
        let on_heap = match self {
            RunningAggregate::Totals(_, totals) => totals.before.len() * size_of::<Total>(),
            RunningAggregate::Extreme(extreme) => extreme.leaders.len() * size_of::<Leader>(),
            RunningAggregate::Distinct(distinct) => distinct.latest.keys().map(|value| 48 + value.len()).sum(),
        };
        size_of::<RunningAggregate>() + on_heap
    }

    /// Bounds for every suffix that starts between two offsets, both included.
    pub fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        match self {
            RunningAggregate::Totals(AggregateKind::Count, totals) => Some(totals.count(oldest, newest)),
            RunningAggregate::Totals(AggregateKind::Sum, totals) => Some(totals.sum(oldest, newest)),
            RunningAggregate::Totals(AggregateKind::CountTrue, totals) => Some(totals.ones(oldest, newest)),
            RunningAggregate::Totals(AggregateKind::ShareTrue, totals) => {
                totals.ones(oldest, newest).divided_by_count(totals.count(oldest, newest))
            }
            RunningAggregate::Totals(_, totals) => {
                totals.sum(oldest, newest).divided_by_count(totals.count(oldest, newest))
            }
            RunningAggregate::Extreme(extreme) => extreme.bounds(oldest, newest),
            RunningAggregate::Distinct(distinct) => {
                Some(Bounds::between(distinct.count_from(newest), distinct.count_from(oldest)))
            }
        }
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
    /// With no numbers, `min` and `max` are over times, of which nothing is known here.
    has_times: bool,
}

impl Extreme {
    fn push(&mut self, value: &Value<'_>) {
        self.has_times |= matches!(value, Value::Time(_));
        while self.leaders.front().is_some_and(|leader| leader.position < self.first) {
            self.leaders.pop_front();
        }
        if let Some(number) = value.number() {
            let number = number.to_f64() * self.sign;
            while self.leaders.back().is_some_and(|leader| leader.number <= number) {
                self.leaders.pop_back();
            }
            self.leaders.push_back(Leader { position: self.end, number });
        }
        self.end += 1;
    }

    fn leader_from(&self, offset: usize) -> Option<&Leader> {
        let start = self.first + offset as u64;
        self.leaders.get(self.leaders.partition_point(|leader| leader.position < start))
    }

    fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        if self.has_times {
            return None;
        }
        let of_longest = self.leader_from(oldest)?.number * self.sign;
        let newest_leader = self.leader_from(newest);
        let of_shortest = newest_leader.or(self.leaders.back())?.number * self.sign;
        Some(Bounds {
            low: of_longest.min(of_shortest),
            high: of_longest.max(of_shortest),
            may_be_missing: newest_leader.is_none(),
        })
    }
}

/// The number of distinct values from a position on.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    position: u64,
    count: u64,
}

/// A suffix has as many distinct values as it has entries that are the latest with their value.
#[derive(Debug, Default)]
pub struct Distinct {
    /// The position of each value's latest entry.
    latest: HashMap<CompactString, u64>,
    is_latest: VecDeque<bool>,
    first: u64,
    /// Two recent answers. The oldest and the newest attempt move slowly, so the next question is near one of them.
    cursors: [Cell<Cursor>; 2],
}

impl Distinct {
    fn push(&mut self, value: &Value<'_>) {
        let position = self.first + self.is_latest.len() as u64;
        self.is_latest.push_back(!value.is_missing());
        let identity = match value {
            Value::Missing => return,
            Value::Int(integer) => integer.to_compact_string(),
            _ => value.identity().into(),
        };
        let replaced = self.latest.insert(identity, position).filter(|&earlier| earlier >= self.first);
        if let Some(earlier) = replaced {
            self.is_latest[(earlier - self.first) as usize] = false;
        }
        for cursor in self.cursors.iter_mut().map(Cell::get_mut) {
            let is_new = replaced.is_none_or(|earlier| earlier < cursor.position);
            cursor.count += u64::from(is_new);
        }
    }

    fn pop(&mut self) {
        let was_latest = self.is_latest.pop_front() == Some(true);
        for cursor in self.cursors.iter_mut().map(Cell::get_mut) {
            if cursor.position == self.first {
                cursor.position += 1;
                cursor.count -= u64::from(was_latest);
            }
        }
        self.first += 1;
        // Values that have left are swept out in bulk, which spares a lookup for each.
        if self.latest.len() > 2 * self.is_latest.len() + 8 {
            self.latest.retain(|_, position| *position >= self.first);
            self.latest.shrink_to(4 * self.is_latest.len() + 16);
        }
    }

    /// Moves the nearer cursor to `offset`, and gives its count.
    fn count_from(&self, offset: usize) -> f64 {
        let target = self.first + offset as u64;
        let [one, other] = &self.cursors;
        let distance = |cursor: &Cell<Cursor>| cursor.get().position.abs_diff(target);
        let nearer = if distance(one) <= distance(other) { one } else { other };
        let Cursor { position, count } = nearer.get();
        let from = (position.min(target) - self.first) as usize;
        let to = (position.max(target) - self.first) as usize;
        let between = self.is_latest.range(from..to).filter(|&&is_latest| is_latest).count() as u64;
        let count = if position < target { count - between } else { count + between };
        nearer.set(Cursor { position: target, count });
        count as f64
    }
}
