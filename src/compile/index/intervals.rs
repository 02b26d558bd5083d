//! A changing set of closed intervals, for stabbing queries: which intervals contain a number?
//!
//! Intervals of about the same width are kept together, sorted by their low ends. A query scans only those that start
//! less than that width below the number, and most of those do contain it.

use smallvec::SmallVec;

/// Bounds the work of an insertion.
const BLOCK_SIZE: usize = 512;

/// With many conditions a query is a chain of cache misses, so the first class and its first block are stored inline.
#[derive(Debug)]
pub struct Intervals<T> {
    classes: SmallVec<[WidthClass<T>; 1]>,
}

#[derive(Debug)]
struct WidthClass<T> {
    width: Width,
    /// In order, and none of them empty.
    blocks: SmallVec<[Block<T>; 1]>,
}

#[derive(Debug)]
struct Block<T> {
    /// The sort key of each interval's low end, or of its high end if it has no low one.
    ends: Vec<i64>,
    /// Each interval's other end, and its item.
    entries: Vec<(f64, T)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Width {
    /// A power of four, or infinity.
    Under(f64),
    /// These have no low end, and are in order of their high ends.
    Unbounded,
}

/// An interval's class, the sort key of the end by which that class is sorted, and its other end.
fn classify(low: f64, high: f64) -> (Width, i64, f64) {
    const MANTISSA_BITS: u32 = 52;
    const INFINITE_EXPONENT: u64 = 0x7ff;
    if low == f64::NEG_INFINITY {
        return (Width::Unbounded, sort_key(high), low);
    }
    let width = if high > low { high - low } else { 0.0 };
    // The next power of four above the width is the float with the next odd biased exponent, and no mantissa.
    let exponent = ((width.to_bits() >> MANTISSA_BITS) + 1) | 1;
    (Width::Under(f64::from_bits(exponent.min(INFINITE_EXPONENT) << MANTISSA_BITS)), sort_key(low), high)
}

/// An integer that sorts as the float does.
#[inline]
fn sort_key(float: f64) -> i64 {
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
    pub fn len(&self) -> usize {
        self.classes.iter().flat_map(|class| &class.blocks).map(|block| block.ends.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn insert(&mut self, low: f64, high: f64, item: T) {
        let (width, end, other_end) = classify(low, high);
        let at = self.classes.iter().position(|class| class.width == width).unwrap_or_else(|| {
            self.classes.push(WidthClass { width, blocks: SmallVec::new() });
            self.classes.len() - 1
        });
        self.classes[at].insert(end, (other_end, item));
    }

    pub fn remove(&mut self, low: f64, high: f64, item: T) {
        let (width, end, other_end) = classify(low, high);
        self.classes.retain(|class| {
            if class.width == width {
                class.remove(end, (other_end, item));
            }
            !class.blocks.is_empty()
        });
    }

    /// Visits the items whose intervals contain the number. With each comes whether the number is strictly inside.
    /// On an end it may be outside after all, because the bound was strict or was rounded.
    #[inline]
    pub fn stab(&self, number: f64, mut visit: impl FnMut(T, bool)) {
        let key = sort_key(number);
        for class in &self.classes {
            let Width::Under(width) = class.width else {
                class.between(key, i64::MAX, |end, (low, item)| visit(item, low < number && key < end));
                continue;
            };
            let lowest = if width.is_finite() { sort_key((number - width).next_down()) } else { i64::MIN };
            class.between(lowest, key, |end, (high, item)| {
                if number <= high {
                    visit(item, end < key && number < high);
                }
            });
        }
    }
}

impl<T: Copy + PartialEq> WidthClass<T> {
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
        if ends.len() > BLOCK_SIZE {
            let upper = Block { ends: ends.split_off(BLOCK_SIZE / 2), entries: entries.split_off(BLOCK_SIZE / 2) };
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
            // A linear scan is faster here than a binary search, because its cache misses overlap.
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
