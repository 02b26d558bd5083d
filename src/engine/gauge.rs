//! Running aggregates that bound their value over any tail of a tape, without reading the tail.

use std::cell::Cell;
use std::collections::VecDeque;

use compact_str::{CompactString, ToCompactString};
use foldhash::HashMap;

use super::screen::Bounds;
use crate::compile::plan::GaugeKind;
use crate::event::{Number, Value};

#[derive(Debug)]
pub enum Running {
    Totals(GaugeKind, Totals),
    Extreme(Extreme),
    Distinct(Distinct),
}

impl Running {
    pub fn new(kind: GaugeKind) -> Running {
        match kind {
            GaugeKind::Count | GaugeKind::Sum | GaugeKind::Avg => Running::Totals(kind, Totals::default()),
            GaugeKind::CountTrue | GaugeKind::ShareTrue => Running::Totals(kind, Totals::default()),
            GaugeKind::Max => Running::Extreme(Extreme { sign: 1.0, ..Extreme::default() }),
            GaugeKind::Min => Running::Extreme(Extreme { sign: -1.0, ..Extreme::default() }),
            GaugeKind::Distinct => Running::Distinct(Distinct::default()),
        }
    }

    pub fn push(&mut self, value: &Value<'_>) {
        match self {
            Running::Totals(GaugeKind::Count, totals) => totals.push((!value.is_missing()).then_some(0.0)),
            Running::Totals(GaugeKind::CountTrue | GaugeKind::ShareTrue, totals) => totals.push(match value {
                Value::Bool(holds) => Some(f64::from(*holds)),
                _ => None,
            }),
            Running::Totals(_, totals) => totals.push(value.number().map(Number::to_f64)),
            Running::Extreme(extreme) => extreme.push(value),
            Running::Distinct(distinct) => distinct.push(value),
        }
    }

    pub fn pop(&mut self) {
        match self {
            Running::Totals(_, totals) => totals.pop(),
            Running::Extreme(extreme) => extreme.first += 1,
            Running::Distinct(distinct) => distinct.pop(),
        }
    }

    pub fn memory(&self) -> usize {
        size_of::<Running>()
            + match self {
                Running::Totals(_, totals) => totals.before.len() * size_of::<Total>(),
                Running::Extreme(extreme) => extreme.leaders.len() * size_of::<(u64, f64)>(),
                Running::Distinct(distinct) => distinct.latest.keys().map(|value| 48 + value.len()).sum(),
            }
    }

    /// Bounds for every tail that starts between two offsets, both included.
    pub fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        match self {
            Running::Totals(GaugeKind::Count, totals) => Some(totals.count(oldest, newest)),
            Running::Totals(GaugeKind::Sum, totals) => Some(totals.sum(oldest, newest)),
            Running::Totals(GaugeKind::CountTrue, totals) => Some(totals.ones(oldest, newest)),
            Running::Totals(GaugeKind::ShareTrue, totals) => {
                totals.ones(oldest, newest).divided_by_count(totals.count(oldest, newest))
            }
            Running::Totals(_, totals) => totals.sum(oldest, newest).divided_by_count(totals.count(oldest, newest)),
            Running::Extreme(extreme) => extreme.bounds(oldest, newest),
            Running::Distinct(distinct) => Some(Bounds::between(distinct.from(newest), distinct.from(oldest))),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Total {
    count: u64,
    gains: f64,
    losses: f64,
}

/// The totals before each entry. Gains and losses are kept apart so that each only grows.
#[derive(Debug, Default)]
pub struct Totals {
    before: VecDeque<Total>,
    all: Total,
}

impl Totals {
    fn push(&mut self, number: Option<f64>) {
        self.before.push_back(self.all);
        if let Some(number) = number {
            self.all.count += 1;
            self.all.gains += number.max(0.0);
            self.all.losses -= number.min(0.0);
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

    /// The sum of zeros and ones. It never rounds, so it settles a comparison even with its own value.
    fn ones(&self, oldest: usize, newest: usize) -> Bounds {
        let from = |offset: usize| self.all.gains - self.before[offset].gains;
        Bounds::between(from(newest), from(oldest))
    }

    fn sum(&self, oldest: usize, newest: usize) -> Bounds {
        let gains = |offset: usize| self.all.gains - self.before[offset].gains;
        let losses = |offset: usize| self.all.losses - self.before[offset].losses;
        // Each addition, here and in the exact sum, may round by half a unit of the grand total.
        let rounding = (self.before.len() - oldest + 4) as f64 * f64::EPSILON * (self.all.gains + self.all.losses);
        Bounds::between(gains(newest) - losses(oldest) - rounding, gains(oldest) - losses(newest) + rounding)
    }
}

/// The numbers that no later one beats, with their positions. A minimum is kept negated.
#[derive(Debug, Default)]
pub struct Extreme {
    sign: f64,
    leaders: VecDeque<(u64, f64)>,
    first: u64,
    end: u64,
    /// With no numbers, `min` and `max` are over times, of which nothing is known here.
    has_times: bool,
}

impl Extreme {
    fn push(&mut self, value: &Value<'_>) {
        self.has_times |= matches!(value, Value::Time(_));
        while self.leaders.pop_front_if(|&mut (position, _)| position < self.first).is_some() {}
        if let Some(number) = value.number().map(|number| number.to_f64() * self.sign) {
            while self.leaders.pop_back_if(|&mut (_, leader)| leader <= number).is_some() {}
            self.leaders.push_back((self.end, number));
        }
        self.end += 1;
    }

    fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        let from = |offset: usize| {
            let start = self.first + offset as u64;
            self.leaders.get(self.leaders.partition_point(|&(position, _)| position < start))
        };
        let longest = from(oldest).filter(|_| !self.has_times)?.1 * self.sign;
        let shortest = from(newest).or(self.leaders.back())?.1 * self.sign;
        let bounds = Bounds::between(longest.min(shortest), longest.max(shortest));
        Some(Bounds { may_be_missing: from(newest).is_none(), ..bounds })
    }
}

/// A tail has as many distinct values as it has entries that are their value's latest.
#[derive(Debug, Default)]
pub struct Distinct {
    latest: HashMap<CompactString, u64>,
    is_latest: VecDeque<bool>,
    first: u64,
    /// Two positions that were asked about, each with its answer. Questions creep along the tape,
    /// so the next is a few steps from one of them.
    cursors: [Cell<(u64, u64)>; 2],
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
        for (at, count) in self.cursors.iter_mut().map(Cell::get_mut) {
            *count += u64::from(replaced.is_none_or(|earlier| earlier < *at));
        }
    }

    fn pop(&mut self) {
        let was_latest = self.is_latest.pop_front() == Some(true);
        for (at, count) in self.cursors.iter_mut().map(Cell::get_mut).filter(|(at, _)| *at == self.first) {
            *at += 1;
            *count -= u64::from(was_latest);
        }
        self.first += 1;
        // Values that have left are swept out in bulk, which spares a lookup for each.
        if self.latest.len() > 2 * self.is_latest.len() + 8 {
            self.latest.retain(|_, position| *position >= self.first);
            self.latest.shrink_to(4 * self.is_latest.len() + 16);
        }
    }

    fn from(&self, offset: usize) -> f64 {
        let target = self.first + offset as u64;
        let [a, b] = &self.cursors;
        let cursor = if a.get().0.abs_diff(target) <= b.get().0.abs_diff(target) { a } else { b };
        let (at, count) = cursor.get();
        let passed = (at.min(target) - self.first) as usize..(at.max(target) - self.first) as usize;
        let between = self.is_latest.range(passed).filter(|&&is_latest| is_latest).count() as u64;
        let count = if at < target { count - between } else { count + between };
        cursor.set((target, count));
        count as f64
    }
}
