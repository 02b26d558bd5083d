//! `first` and `last` of any suffix of a loop's events. Both pass over events that have no value.

use std::collections::VecDeque;

use super::aggregates::Kinds;
use super::range_extremes::{Extremes, RangeExtremes};
use crate::engine::state::bounds::{Bounds, Kind};
use crate::event::Value;

#[derive(Debug, Default)]
pub struct First {
    values: RangeExtremes,
    kinds: Kinds,
    /// How many entries have left. A position is an offset plus this.
    popped: u64,
    latest: Value<'static>,
    /// The position after that value's entry.
    latest_end: u64,
    /// The positions from which a suffix has another first value than the one before it, apart from `latest_end`.
    changes: VecDeque<u64>,
}

impl First {
    pub fn push(&mut self, value: &Value<'_>) {
        self.values.push(match Kind::measure(value) {
            Some((kind, number)) => {
                self.kinds.add(kind);
                Extremes::of(number)
            }
            None if value.is_missing() => Extremes::EMPTY,
            None => Extremes::UNKNOWN,
        });
        if value.is_missing() {
            return;
        }
        // 0.0 and -0.0 are equal, and yet are written differently.
        if *value != self.latest || matches!(value, Value::Float(_) | Value::List(_)) {
            self.changes.push_back(self.latest_end);
            self.latest = value.clone().into_owned();
        }
        self.latest_end = self.popped + self.values.len() as u64;
    }

    pub fn pop(&mut self) {
        self.values.pop();
        self.popped += 1;
        while self.changes.pop_front_if(|change| *change <= self.popped).is_some() {}
    }

    pub fn memory(&self) -> usize {
        size_of::<First>() + self.values.memory() + self.changes.len() * size_of::<u64>() + self.latest.heap_size()
    }

    pub fn is_steady(&self, oldest: usize, newest: usize) -> bool {
        let later_starts = self.popped + oldest as u64 + 1..=self.popped + newest as u64;
        let next_change = self.changes.get(self.changes.partition_point(|change| change < later_starts.start()));
        !later_starts.contains(next_change.unwrap_or(&self.latest_end))
    }

    pub fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        // An attempt whose first event has no value has that of a later one, or none.
        let has_value = self.values.between(newest, newest) != Extremes::EMPTY;
        let Extremes { least, greatest } =
            self.values.between(oldest, if has_value { newest } else { self.values.len() - 1 });
        self.kinds.bounds(least, greatest, !has_value)
    }
}

#[derive(Debug, Default)]
pub struct Last {
    /// The latest entry that has a value: its offset, and that value.
    latest: Option<(usize, Option<Bounds>)>,
    length: usize,
}

impl Last {
    pub fn push(&mut self, value: &Value<'_>) {
        if !value.is_missing() {
            self.latest = Some((self.length, Bounds::of(value)));
        }
        self.length += 1;
    }

    pub fn pop(&mut self) {
        self.latest = self.latest.and_then(|(offset, bounds)| Some((offset.checked_sub(1)?, bounds)));
        self.length -= 1;
    }

    pub fn is_steady(&self, oldest: usize, newest: usize) -> bool {
        self.latest.is_none_or(|(offset, _)| !(oldest..newest).contains(&offset))
    }

    pub fn bounds(&self, oldest: usize, newest: usize) -> Option<Bounds> {
        match self.latest {
            Some((offset, bounds)) if offset >= oldest => Some(Bounds { may_be_missing: offset < newest, ..bounds? }),
            _ => Some(Bounds::MISSING),
        }
    }
}
