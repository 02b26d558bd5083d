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

/// A decimal number, exactly: no float comes between. `None` if `text` is not one.
pub fn from_decimal(text: &str, unit: Option<Nanos>) -> Option<Result<Nanos, BadTime>> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let fraction = fraction.get(..18).filter(|_| fraction.bytes().all(|b| b.is_ascii_digit())).unwrap_or(fraction);
    let digits = || whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let shift = exponent.parse::<i32>().ok()?.saturating_sub(fraction.len() as i32);
    let scaled = |number: i128, shift: i32| match 10_i128.checked_pow(shift.unsigned_abs()) {
        power if shift < 0 => Some(power.map_or(0, |power| number / power)),
        power => number.checked_mul(power?),
    };
    let nanos = || {
        let number = digits().try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        let size = u64::try_from(scaled(number, shift)?).ok()?;
        let unit = unit.unwrap_or_else(|| unit_by_size(size));
        let nanos = Nanos::try_from(scaled(number, shift.saturating_add(unit.ilog10() as i32))?).ok()?;
        Some(if text.starts_with('-') { -nanos } else { nanos })
    };
    Some(nanos().ok_or(BadTime::OutOfRange))
}
