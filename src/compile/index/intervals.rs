//! A changing set of closed intervals, which finds those that hold a number.
//!
//! Intervals of about the same width are kept together, in order of their low ends. Those that hold a number then
//! start less than that width below it, and most of those that start there do hold it.

use std::collections::BTreeMap;

use smallvec::SmallVec;

#[derive(Debug)]
pub struct Intervals<T> {
    classes: Vec<Class<T>>,
}

#[derive(Debug)]
struct Class<T> {
    width: Width,
    /// Each interval's other end, and its item.
    by_end: BTreeMap<i64, SmallVec<[(f64, T); 1]>>,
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
        Intervals { classes: Vec::new() }
    }
}

impl<T: Copy + PartialEq> Intervals<T> {
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    pub fn insert(&mut self, low: f64, high: f64, item: T) {
        let (width, end, other_end) = file(low, high);
        let at = self.classes.iter().position(|class| class.width == width).unwrap_or_else(|| {
            self.classes.push(Class { width, by_end: BTreeMap::new() });
            self.classes.len() - 1
        });
        self.classes[at].by_end.entry(end).or_default().push((other_end, item));
    }

    pub fn remove(&mut self, low: f64, high: f64, item: T) {
        let (width, end, other_end) = file(low, high);
        self.classes.retain_mut(|class| {
            if class.width == width
                && let Some(entries) = class.by_end.get_mut(&end)
            {
                entries.retain(|entry| *entry != (other_end, item));
                if entries.is_empty() {
                    class.by_end.remove(&end);
                }
            }
            !class.by_end.is_empty()
        });
    }

    /// With each item comes whether the number is clear of both ends. On an end, rounding may have hidden its side.
    #[inline]
    pub fn stab(&self, number: f64, mut visit: impl FnMut(T, bool)) {
        let key = ordered(number);
        for Class { width, by_end } in &self.classes {
            let Width::Under(width) = *width else {
                for (end, entries) in by_end.range(key..) {
                    entries.iter().for_each(|&(low, item)| visit(item, low < number && key < *end));
                }
                continue;
            };
            let lowest = if width.is_finite() { ordered((number - width).next_down()) } else { i64::MIN };
            for (end, entries) in by_end.range(lowest..).take_while(|(end, _)| **end <= key) {
                for &(high, item) in entries.iter().filter(|(high, _)| number <= *high) {
                    visit(item, *end < key && number < high);
                }
            }
        }
    }
}
