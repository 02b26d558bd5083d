//! Sums with no rounding, so that taking a number out again leaves just what was there before.

use smallvec::{SmallVec, smallvec};

use crate::event::Number;

/// A fixed-point number in two's complement, with as many limbs as it needs.
#[derive(Clone, Debug, Default)]
pub struct ExactSum {
    /// The least significant first.
    pub limbs: SmallVec<[u64; 2]>,
    /// The first limb counts in units of 2 to the power of 64 times this.
    pub lowest: i32,
}

type Scratch = SmallVec<[u64; 8]>;

/// `magnitude` times 2 to the power of `exponent`.
#[derive(Clone, Copy)]
pub struct Term {
    magnitude: u128,
    exponent: i32,
    is_negative: bool,
}

impl Term {
    /// The number is finite.
    #[inline]
    pub fn of(number: Number) -> Term {
        match number {
            Number::Int(integer) => Term { magnitude: integer.unsigned_abs(), exponent: 0, is_negative: integer < 0 },
            Number::Float(float) => {
                let (biased, fraction) = ((float.to_bits() >> 52 & 0x7ff) as i32, float.to_bits() & ((1 << 52) - 1));
                let mantissa = if biased == 0 { fraction } else { fraction | 1 << 52 };
                Term { magnitude: mantissa.into(), exponent: biased.max(1) - 1075, is_negative: float < 0.0 }
            }
        }
    }

    /// Its magnitude has at most 64 bits.
    #[inline]
    pub fn squared(self) -> Term {
        Term { magnitude: self.magnitude * self.magnitude, exponent: 2 * self.exponent, is_negative: false }
    }

    #[inline]
    fn small(self) -> Option<i64> {
        let magnitude = i64::try_from(self.magnitude).ok().filter(|_| self.exponent == 0)?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    #[inline]
    pub fn negated_if(self, is_negated: bool) -> Term {
        Term { is_negative: self.is_negative != is_negated, ..self }
    }
}

impl ExactSum {
    /// No sum of squares of floats reaches further from the point than this many limbs.
    pub const REACH: i32 = 40;

    /// Its value, if it is a whole number in one limb, as most sums are.
    #[inline]
    fn small(&self) -> Option<i64> {
        if let ([only], 0) = (&self.limbs[..], self.lowest) { Some(*only as i64) } else { None }
    }

    #[inline]
    pub fn add(&mut self, term: Term) {
        match self.small().and_then(|sum| sum.checked_add(term.small()?)) {
            Some(sum) => self.limbs[0] = sum as u64,
            None => self.add_wide(term),
        }
    }

    #[inline(never)]
    fn add_wide(&mut self, Term { magnitude, exponent, is_negative }: Term) {
        if magnitude == 0 {
            return;
        }
        let shift = (exponent & 63) as u32;
        let low = magnitude << shift;
        let parts = [low as u64, (low >> 64) as u64, magnitude.unbounded_shr(128 - shift) as u64];
        let start = parts.iter().position(|part| *part != 0).unwrap_or(0);
        let end = parts.iter().rposition(|part| *part != 0).unwrap_or(0);
        self.add_limbs(&parts[start..=end], (exponent >> 6) + start as i32, is_negative);
    }

    #[inline]
    fn add_limbs(&mut self, parts: &[u64], place: i32, is_negative: bool) {
        let end = place + parts.len() as i32;
        if place < self.lowest || end > self.end() {
            self.widen(place, end);
        }
        let limbs = &mut self.limbs[(place - self.lowest) as usize..];
        let extension_before = sign_extension(limbs);
        let flip = if is_negative { u64::MAX } else { 0 };
        let mut carry = u64::from(is_negative);
        for (index, limb) in limbs.iter_mut().enumerate() {
            let sum = u128::from(*limb) + u128::from(parts.get(index).unwrap_or(&0) ^ flip) + u128::from(carry);
            (*limb, carry) = (sum as u64, (sum >> 64) as u64);
        }
        let next = extension_before.wrapping_add(flip).wrapping_add(carry);
        if next != sign_extension(limbs) {
            self.limbs.push(next);
        }
    }

    #[inline]
    fn end(&self) -> i32 {
        self.lowest + self.limbs.len() as i32
    }

    #[cold]
    fn widen(&mut self, start: i32, end: i32) {
        if self.limbs.is_empty() {
            self.lowest = start;
        }
        while self.end() < end {
            self.limbs.push(sign_extension(&self.limbs));
        }
        while self.lowest > start {
            self.limbs.insert(0, 0);
            self.lowest -= 1;
        }
    }

    /// For a sum of integers. `None` if it does not fit.
    #[inline]
    pub fn to_integer(&self) -> Option<i128> {
        if let Some(small) = self.small() {
            return Some(small.into());
        }
        let extension = sign_extension(&self.limbs);
        let limb = |place: i32| match usize::try_from(place - self.lowest) {
            Ok(index) => self.limbs.get(index).copied().unwrap_or(extension),
            Err(_) => 0,
        };
        let integer = (u128::from(limb(1)) << 64 | u128::from(limb(0))) as i128;
        ((2..self.end()).all(|place| limb(place) == extension) && (integer < 0) == (extension != 0)).then_some(integer)
    }

    /// The nearest float.
    #[inline]
    pub fn to_float(&self) -> f64 {
        let sign = if sign_extension(&self.limbs) == 0 { 1.0 } else { -1.0 };
        sign * self.with_magnitude(|magnitude| nearest_float(magnitude, self.lowest))
    }

    /// `count * squares - self * self`, which is `count` times the sum of the squared distances from the mean.
    #[inline]
    pub fn scaled_spread(&self, squares: &ExactSum, count: u64) -> f64 {
        match (self.small().map(i128::from), squares.small().map(i128::from)) {
            (Some(sum), Some(squares)) => Number::Int(i128::from(count) * squares - sum * sum).to_f64(),
            _ => self.wide_spread(squares, count),
        }
    }

    #[inline(never)]
    fn wide_spread(&self, squares: &ExactSum, count: u64) -> f64 {
        let lowest = squares.lowest.min(2 * self.lowest);
        let end = (squares.end() + 1).max(2 * self.end());
        let mut result: Scratch = smallvec![0; (end - lowest) as usize];
        let result = &mut result[..];
        self.with_magnitude(|magnitude| {
            for (place, &factor) in (2 * self.lowest..).zip(magnitude) {
                add_product(&mut result[(place - lowest) as usize..], magnitude, factor);
            }
        });
        negate(result);
        add_product(&mut result[(squares.lowest - lowest) as usize..], &squares.limbs, count);
        nearest_float(result, lowest)
    }

    #[inline]
    fn with_magnitude<T>(&self, read: impl FnOnce(&[u64]) -> T) -> T {
        if sign_extension(&self.limbs) == 0 {
            return read(&self.limbs);
        }
        let mut magnitude = Scratch::from_slice(&self.limbs);
        negate(&mut magnitude);
        read(&magnitude)
    }
}

/// What every limb above these would be.
#[inline]
fn sign_extension(limbs: &[u64]) -> u64 {
    limbs.last().map_or(0, |top| (*top as i64 >> 63) as u64)
}

#[inline]
fn negate(limbs: &mut [u64]) {
    let mut carry = true;
    for limb in limbs {
        (*limb, carry) = (!*limb).overflowing_add(carry.into());
    }
}

#[inline]
fn add_product(sum: &mut [u64], limbs: &[u64], factor: u64) {
    let mut carry = 0;
    for (index, limb) in sum.iter_mut().enumerate() {
        let total = u128::from(*limb) + u128::from(*limbs.get(index).unwrap_or(&0)) * u128::from(factor) + carry;
        (*limb, carry) = (total as u64, total >> 64);
    }
}

#[inline]
fn nearest_float(magnitude: &[u64], lowest: i32) -> f64 {
    let Some(top) = magnitude.iter().rposition(|limb| *limb != 0) else { return 0.0 };
    let (next, rest) = magnitude[..top].split_last().unwrap_or((&0, &[]));
    let shift = magnitude[top].leading_zeros();
    let aligned = (u128::from(magnitude[top]) << 64 | u128::from(*next)) << shift;
    // The last bit stands for all that is cut off, which decides a tie in rounding.
    let is_cut = aligned as u64 != 0 || rest.iter().any(|limb| *limb != 0);
    let mantissa = ((aligned >> 64) as u64 | u64::from(is_cut)) as f64;
    match 64 * (lowest + top as i32) - shift as i32 {
        exponent @ -1022..=1023 => mantissa * f64::from_bits(((exponent + 1023) as u64) << 52),
        exponent => mantissa * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2),
    }
}

#[cfg(test)]
mod tests {
    use super::{ExactSum, Term};
    use crate::event::Number;

    fn sum_of(floats: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        floats.iter().for_each(|float| sum.add(Term::of(Number::Float(*float))));
        sum
    }

    #[test]
    fn two_floats_round_as_the_processor_rounds_them_whatever_has_come_and_gone() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut float = |reach: i32| (random.f64() - 0.5) * 2_f64.powi(random.i32(-reach..reach));
        for _ in 0..20_000 {
            let (a, b, passing) = (float(70), float(70), float(1000));
            assert_eq!(sum_of(&[passing, a, b, -passing]).to_float(), a + b, "{a:e} {b:e} {passing:e}");
        }
        assert_eq!(sum_of(&[f64::MAX, f64::MAX, -f64::MAX]).to_float(), f64::MAX);
        assert_eq!(sum_of(&[5e-324, 5e-324]).to_float(), 1e-323);
    }

    #[test]
    fn integers_are_exact_until_they_do_not_fit() {
        let mut sum = ExactSum::default();
        for (term, expected) in [(-3, Some(-3)), (i128::MIN, None), (4, Some(i128::MIN + 1)), (i128::MAX, Some(0))] {
            sum.add(Term::of(Number::Int(term)));
            assert_eq!(sum.to_integer(), expected);
        }
    }

    #[test]
    fn small_sums_give_what_wide_ones_do() {
        let mut random = fastrand::Rng::with_seed(2);
        for bits in (1..=63).cycle().take(2_000) {
            let [mut sum, mut squares, mut wide_sum, mut wide_squares] = <[ExactSum; 4]>::default();
            for count in 1..8 {
                let term = Term::of(Number::Int((random.i64(..) >> bits).into()));
                sum.add(term);
                squares.add(term.squared());
                wide_sum.add_wide(term);
                wide_squares.add_wide(term.squared());
                assert_eq!(sum.to_float(), wide_sum.to_float());
                assert_eq!(sum.scaled_spread(&squares, count), wide_sum.wide_spread(&wide_squares, count));
            }
        }
    }

    #[test]
    fn the_spread_of_large_close_values_is_exact() {
        for (values, expected) in [([1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0], 6.0), ([-0.1; 3], 0.0), ([0.0; 3], 0.0)] {
            let mut squares = ExactSum::default();
            values.iter().for_each(|value| squares.add(Term::of(Number::Float(*value)).squared()));
            assert_eq!(sum_of(&values).scaled_spread(&squares, 3), expected);
        }
    }
}
