//! A percentile of numbers that come and go, in logarithmic time for each.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::compile::expr::Percent;
use crate::event::{Number, Value};

#[derive(Clone, Copy, Debug)]
struct Ordered(Number);

impl Ord for Ordered {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.order(other.0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Ordered {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ordered {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ordered {}

/// How often each number is there, and a cursor on the one that the percentile lies at or just above.
#[derive(Debug)]
pub struct RunningPercentile {
    percent: Percent,
    counts: BTreeMap<Ordered, u64>,
    total: u64,
    cursor: Ordered,
    /// How many are less than the cursor.
    below: u64,
}

impl RunningPercentile {
    pub fn new(percent: Percent) -> RunningPercentile {
        RunningPercentile { percent, counts: BTreeMap::new(), total: 0, cursor: Ordered(Number::Int(0)), below: 0 }
    }

    pub fn add(&mut self, number: Number, times: u64) {
        *self.counts.entry(Ordered(number)).or_default() += times;
        self.total += times;
        self.below += if Ordered(number) < self.cursor { times } else { 0 };
        self.move_cursor();
    }

    pub fn remove(&mut self, number: Number) {
        let Entry::Occupied(mut count) = self.counts.entry(Ordered(number)) else { return };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
        self.total -= 1;
        self.below -= u64::from(Ordered(number) < self.cursor);
        self.move_cursor();
    }

    fn move_cursor(&mut self) {
        let Some(last) = self.total.checked_sub(1) else { return };
        let wanted = (self.percent.place(last) as u64).min(last);
        if wanted < self.below {
            for (&number, count) in self.counts.range(..self.cursor).rev() {
                (self.cursor, self.below) = (number, self.below - count);
                if self.below <= wanted {
                    return;
                }
            }
        }
        for (&number, count) in self.counts.range(self.cursor..) {
            self.cursor = number;
            if wanted < self.below + count {
                return;
            }
            self.below += count;
        }
    }

    pub fn value(&self) -> Value<'static> {
        let mut upwards = self.counts.range(self.cursor..);
        let Some((&Ordered(at), count)) = upwards.next() else { return Value::Missing };
        let place = self.percent.place(self.total - 1);
        let above =
            if place as u64 + 1 < self.below + count { Some(at) } else { upwards.next().map(|(next, _)| next.0) };
        Percent::between(at, above, place)
    }

    pub fn counts(&self) -> impl ExactSizeIterator<Item = (Number, u64)> {
        self.counts.iter().map(|(number, count)| (number.0, *count))
    }
}
