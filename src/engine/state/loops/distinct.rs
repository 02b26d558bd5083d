//! How many distinct values any suffix of a loop's events has: as many as it has entries that are the latest with their value.

use std::collections::VecDeque;
use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::event::Value;

const BLOCK: u64 = if cfg!(test) { 4 } else { 128 };

#[derive(Debug, Default)]
pub struct Distinct {
    /// The position of each value's latest entry. Integers are apart, since they are far cheaper to hash and to keep.
    latest_of_integers: HashMap<i64, u64>,
    latest_of_others: HashMap<CompactString, u64>,
    is_latest: VecDeque<bool>,
    /// How many of those are true in all, and in each `BLOCK` of positions from the one that has `first`.
    count: usize,
    block_counts: VecDeque<u32>,
    first: u64,
}

impl Distinct {
    pub fn push(&mut self, value: &Value<'_>) {
        let position = self.first + self.is_latest.len() as u64;
        if position.is_multiple_of(BLOCK) {
            self.block_counts.push_back(0);
        }
        self.is_latest.push_back(false);
        let earlier = match value {
            Value::Missing => return,
            Value::Int(integer) => self.latest_of_integers.insert(*integer, position),
            _ => match value.identity() {
                identity if let Some(integer) = as_integer(&identity) => {
                    self.latest_of_integers.insert(integer, position)
                }
                identity => self.latest_of_others.insert(identity.into(), position),
            },
        };
        self.set(position, true);
        if let Some(earlier) = earlier.filter(|&earlier| earlier >= self.first) {
            self.set(earlier, false);
        }
    }

    pub fn pop(&mut self) {
        self.set(self.first, false);
        self.is_latest.pop_front();
        self.first += 1;
        if self.first.is_multiple_of(BLOCK) {
            self.block_counts.pop_front();
        }
        // Values that have left are swept out in bulk, which spares a lookup for each.
        if self.latest_of_integers.len() + self.latest_of_others.len() > 2 * self.is_latest.len() + 8 {
            self.latest_of_integers.retain(|_, position| *position >= self.first);
            self.latest_of_integers.shrink_to(4 * self.is_latest.len() + 16);
            self.latest_of_others.retain(|_, position| *position >= self.first);
            self.latest_of_others.shrink_to(4 * self.is_latest.len() + 16);
        }
    }

    #[inline]
    fn set(&mut self, position: u64, is_latest: bool) {
        let was_latest = std::mem::replace(&mut self.is_latest[(position - self.first) as usize], is_latest);
        let of_block = &mut self.block_counts[(position / BLOCK - self.first / BLOCK) as usize];
        *of_block = *of_block + u32::from(is_latest) - u32::from(was_latest);
        self.count = self.count + usize::from(is_latest) - usize::from(was_latest);
    }

    /// It counts from the nearer end.
    #[inline]
    pub fn count_from(&self, offset: usize) -> usize {
        let length = self.is_latest.len();
        if offset < length / 2 { self.count - self.count_in(0..offset) } else { self.count_in(offset..length) }
    }

    #[inline]
    fn count_in(&self, offsets: Range<usize>) -> usize {
        let one_by_one = |from: u64, to: u64| {
            self.is_latest.range((from - self.first) as usize..(to - self.first) as usize).filter(|it| **it).count()
        };
        let (start, end) = (self.first + offsets.start as u64, self.first + offsets.end as u64);
        let (first_block, end_block) = (start.div_ceil(BLOCK), end / BLOCK);
        if first_block >= end_block {
            return one_by_one(start, end);
        }
        let index = |block: u64| (block - self.first / BLOCK) as usize;
        let of_blocks: u32 = self.block_counts.range(index(first_block)..index(end_block)).sum();
        one_by_one(start, first_block * BLOCK) + of_blocks as usize + one_by_one(end_block * BLOCK, end)
    }

    pub fn memory(&self) -> usize {
        let of_others: usize = self.latest_of_others.keys().map(|value| 48 + value.len()).sum();
        32 * self.latest_of_integers.len() + of_others
    }
}

/// The integer that has this identity.
fn as_integer(identity: &str) -> Option<i64> {
    identity.parse().ok().filter(|integer: &i64| itoa::Buffer::new().format(*integer) == identity)
}
