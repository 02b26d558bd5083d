//! A changing set of closed intervals, which finds those that hold a number.
//!
//! Intervals of about the same width are kept together, in order of their low ends. Those that hold a number then
//! start less than that width below it, and most of those that start there do hold it.

use smallvec::SmallVec;

/// Bounds the work of an insertion.
const BLOCK: usize = 512;

/// With many conditions a search is a chain of cache misses, so the usual case has as few links as it can.
#[derive(Debug)]
pub struct Intervals<T> {
    classes: SmallVec<[Class<T>; 1]>,
}

#[derive(Debug)]
struct Class<T> {
    width: Width,
    /// In order, and none of them empty.
    blocks: SmallVec<[Block<T>; 1]>,
}

#[derive(Debug)]
struct Block<T> {
    ends: Vec<i64>,
    /// Each interval's other end, and its item.
    entries: Vec<(f64, T)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Width {
    /// A power of four, or infinity.
    Under(f64),
    /// These have no low end, and are in order of their high ends.
    FromBelow,
}

/// An interval's class, the end by which it is filed, and its other end.
fn file(low: f64, high: f64) -> (Width, i64, f64) {
    if low == f64::NEG_INFINITY {
        return (Width::FromBelow, ordered(high), low);
    }
    let width = if high > low { high - low } else { 0.0 };
    let exponent = ((width.to_bits() >> 52) + 1) | 1;
    (Width::Under(f64::from_bits(exponent.min(0x7ff) << 52)), ordered(low), high)
}

/// An integer that sorts as the float does.
#[inline]
fn ordered(float: f64) -> i64 {
    // Adding zero turns -0.0 into 0.0.
    let bits = (float + 0.0).to_bits() as i64;
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Intervals { classes: SmallVec::new() }
    }
}

impl<T: Copy + PartialEq> Intervals<T> {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn insert(&mut self, low: f64, high: f64, item: T) {
        let (width, end, other_end) = file(low, high);
        let at = self.classes.iter().position(|class| class.width == width).unwrap_or_else(|| {
            self.classes.push(Class { width, blocks: SmallVec::new() });
            self.classes.len() - 1
        });
        self.classes[at].insert(end, (other_end, item));
    }

    pub fn remove(&mut self, low: f64, high: f64, item: T) {
        let (width, end, other_end) = file(low, high);
        self.classes.retain(|class| {
            if class.width == width {
                class.remove(end, (other_end, item));
            }
            !class.blocks.is_empty()
        });
    }

    /// With each item comes whether the number is clear of both ends. On an end, rounding may have hidden its side.
    #[inline]
    pub fn stab(&self, number: f64, mut visit: impl FnMut(T, bool)) {
        let key = ordered(number);
        for class in &self.classes {
            let Width::Under(width) = class.width else {
                class.between(key, i64::MAX, |end, (low, item)| visit(item, low < number && key < end));
                continue;
            };
            let lowest = if width.is_finite() { ordered((number - width).next_down()) } else { i64::MIN };
            class.between(lowest, key, |end, (high, item)| {
                if number <= high {
                    visit(item, end < key && number < high);
                }
            });
        }
    }
}

impl<T: Copy + PartialEq> Class<T> {
    /// The first block that may have `end` or a later one.
    #[inline]
    fn block_of(&self, end: i64) -> usize {
        self.blocks.get(1..).unwrap_or_default().partition_point(|block| block.ends[0] < end)
    }

    fn insert(&mut self, end: i64, entry: (f64, T)) {
        if self.blocks.is_empty() {
            self.blocks.push(Block { ends: Vec::new(), entries: Vec::new() });
        }
        let number = self.block_of(end);
        let Block { ends, entries } = &mut self.blocks[number];
        let at = ends.partition_point(|other| *other < end);
        ends.insert(at, end);
        entries.insert(at, entry);
        if ends.len() > BLOCK {
            let upper = Block { ends: ends.split_off(BLOCK / 2), entries: entries.split_off(BLOCK / 2) };
            self.blocks.insert(number + 1, upper);
        }
    }

    fn remove(&mut self, end: i64, entry: (f64, T)) {
        for number in self.block_of(end)..self.blocks.len() {
            let Block { ends, entries } = &mut self.blocks[number];
            if let Some(at) = (0..ends.len()).find(|at| ends[*at] == end && entries[*at] == entry) {
                ends.remove(at);
                entries.remove(at);
                if ends.is_empty() {
                    self.blocks.remove(number);
                }
                return;
            }
        }
    }

    #[inline]
    fn between(&self, first: i64, last: i64, mut visit: impl FnMut(i64, (f64, T))) {
        for Block { ends, entries } in &self.blocks[self.block_of(first)..] {
            // A scan's cache misses overlap, and a bisection's do not.
            let skipped = ends.chunks(8).take_while(|eight| eight[eight.len() - 1] < first).count() * 8;
            for (at, &end) in ends.iter().enumerate().skip(skipped).skip_while(|(_, end)| **end < first) {
                if end > last {
                    return;
                }
                visit(end, entries[at]);
            }
        }
    }
}
