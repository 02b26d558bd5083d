//! Arithmetic that keeps integers exact and never overflows.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Number {
    /// Text that plainly spells a number: `503` and `-1.50`, but not `007`, `1e3` or `+1`.
    pub fn plain(text: &str) -> Option<Number> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if !unsigned.as_bytes().first()?.is_ascii_digit() {
            return None;
        }
        let all_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        let padded = whole.len() > 1 && whole.starts_with('0');
        if padded || !all_digits(whole) || !all_digits(fraction) {
            return None;
        }
        text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Float)).ok()
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            // Converting an i64 is one instruction, and converting an i128 is a call.
            Number::Int(integer) => {
                i64::try_from(integer).map_or_else(|_| wide_to_f64(integer), |narrow| narrow as f64)
            }
            Number::Float(float) => float,
        }
    }

    /// Compares exactly, even an integer with a float that is too coarse to hold it.
    pub fn order(self, other: Number) -> Option<Ordering> {
        match (self, other) {
            (Number::Int(a), Number::Int(b)) => Some(a.cmp(&b)),
            (Number::Float(a), Number::Float(b)) => a.partial_cmp(&b),
            (Number::Int(a), Number::Float(b)) => {
                Some(self.to_f64().partial_cmp(&b)?.then_with(|| a.cmp(&(b as i128))))
            }
            (Number::Float(_), Number::Int(_)) => other.order(self).map(Ordering::reverse),
        }
    }

    /// `None` on division by zero and on overflow of the working range.
    pub fn calculate(self, operator: Arithmetic, other: Number) -> Option<Number> {
        if let (Number::Int(a), Number::Int(b)) = (self, other) {
            let exact = match operator {
                Arithmetic::Add => a.checked_add(b),
                Arithmetic::Subtract => a.checked_sub(b),
                Arithmetic::Multiply => a.checked_mul(b),
                Arithmetic::Remainder => remainder(a, b),
                Arithmetic::Divide if remainder(a, b)? == 0 => a.checked_div(b),
                Arithmetic::Divide => return Some(Number::Float(self.to_f64() / other.to_f64())),
            };
            return exact.map(Number::Int);
        }
        let a = self.to_f64();
        let b = other.to_f64();
        let result = match operator {
            Arithmetic::Add => a + b,
            Arithmetic::Subtract => a - b,
            Arithmetic::Multiply => a * b,
            Arithmetic::Divide => a / b,
            Arithmetic::Remainder => a % b,
        };
        if result.is_finite() { Some(Number::Float(result)) } else { None }
    }
}

/// Dividing an i64 is one instruction, and dividing an i128 is a call.
#[inline]
fn remainder(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b @ 1..)) => Some((a % b).into()),
        _ => a.checked_rem(b),
    }
}

#[cold]
#[inline(never)]
fn wide_to_f64(integer: i128) -> f64 {
    integer as f64
}

/// The shortest text that reads back as `float`; a whole number has no fraction.
pub fn format_float(float: f64) -> String {
    if float.fract() == 0.0 && float.abs() < 1e21 { (float as i128).to_string() } else { format!("{float:?}") }
}

/// A number that is too large for a float, in a form that has one spelling. Those of one sign are ordered by their size.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Huge {
    is_negative: bool,
    /// The power of ten by which `0.digits` is multiplied.
    exponent: i128,
    /// With no zero at either end.
    digits: String,
}

impl Huge {
    /// `text` is in JSON's syntax.
    pub fn of(text: &str) -> Huge {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all = format!("{whole}{fraction}");
        let significant = all.trim_start_matches('0');
        let shift = significant.len() as i128 - fraction.len() as i128;
        Huge {
            is_negative: unsigned.len() < mantissa.len(),
            exponent: exponent.parse().unwrap_or(i128::MAX).saturating_add(shift),
            digits: significant.trim_end_matches('0').into(),
        }
    }
}

impl fmt::Display for Huge {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}0.{}e{}", if self.is_negative { "-" } else { "" }, self.digits, self.exponent)
    }
}
