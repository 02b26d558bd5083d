//! Numbers that count from 1970.

use super::{BadTime, Nanos, SECOND};

/// The unit that puts a count of this size between 1973 and 5138; smaller counts are seconds.
#[inline]
fn unit_by_size(size: u64) -> Nanos {
    match size {
        ..100_000_000_000 => SECOND,
        100_000_000_000..100_000_000_000_000 => 1_000_000,
        100_000_000_000_000..100_000_000_000_000_000 => 1_000,
        _ => 1,
    }
}

#[inline]
pub fn from_integer(count: i64, unit: Option<Nanos>) -> Result<Nanos, BadTime> {
    count.checked_mul(unit.unwrap_or_else(|| unit_by_size(count.unsigned_abs()))).ok_or(BadTime::OutOfRange)
}

/// Reads a decimal number exactly, without going through a float. `None` if `text` is not one.
pub fn from_decimal(text: &str, unit: Option<Nanos>) -> Option<Result<Nanos, BadTime>> {
    const MOST_DECIMALS: usize = 18;
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let fraction = &fraction[..fraction.len().min(MOST_DECIMALS)];
    let exponent = exponent.parse::<i32>().ok()?.saturating_sub(fraction.len() as i32);
    Some(match to_nanos(whole.bytes().chain(fraction.bytes()), exponent, unit) {
        Some(nanos) if text.starts_with('-') => Ok(-nanos),
        Some(nanos) => Ok(nanos),
        None => Err(BadTime::OutOfRange),
    })
}

/// The nanoseconds in `digits` × 10^`exponent` units. `None` on overflow.
fn to_nanos(digits: impl Iterator<Item = u8>, exponent: i32, unit: Option<Nanos>) -> Option<Nanos> {
    let mut number = 0_i128;
    for digit in digits {
        number = number.checked_mul(10)?.checked_add((digit - b'0').into())?;
    }
    let size = u64::try_from(times_power_of_ten(number, exponent)?).ok()?;
    let unit = unit.unwrap_or_else(|| unit_by_size(size));
    Nanos::try_from(times_power_of_ten(number, exponent.saturating_add(unit.ilog10() as i32))?).ok()
}

/// Rounds towards zero. `None` on overflow.
fn times_power_of_ten(number: i128, exponent: i32) -> Option<i128> {
    let power = 10_i128.checked_pow(exponent.unsigned_abs());
    if exponent < 0 { Some(power.map_or(0, |power| number / power)) } else { number.checked_mul(power?) }
}
