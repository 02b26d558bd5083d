//! Times that are written as counts.

use chrono::{DateTime, Datelike, Timelike};

use super::cursor::Cursor;
use super::{BadTime, Nanos, Reading, SECOND, Stamp};

/// Counts that do not start in 1970.
#[derive(Clone, Copy, Debug)]
pub enum OtherEpoch {
    /// 100 nanoseconds, from 1601 in UTC.
    WindowsFileTime,
    /// 100 nanoseconds, from the year 1 on the writer's clock.
    DotNetTicks,
    /// Days, from 30 December 1899 on the writer's clock.
    SpreadsheetDays,
}

impl OtherEpoch {
    pub fn read(self, text: &str) -> Result<Reading, BadTime> {
        let from_ticks = |seconds_before_1970: i128| {
            let ticks: i64 = text.parse().map_err(|_| BadTime::Unreadable)?;
            Nanos::try_from(i128::from(ticks) * 100 - seconds_before_1970 * i128::from(SECOND))
                .map_err(|_| BadTime::OutOfRange)
        };
        match self {
            OtherEpoch::WindowsFileTime => from_ticks(11_644_473_600).map(Reading::Instant),
            OtherEpoch::DotNetTicks => from_ticks(62_135_596_800).map(local_stamp),
            OtherEpoch::SpreadsheetDays => {
                const DAYS_BEFORE_1970: f64 = 25_569.0;
                let days = text.replace(',', ".").parse().ok().filter(|days: &f64| days.is_finite());
                // A spreadsheet keeps milliseconds at most, so anything finer is an error of rounding.
                let milliseconds = ((days.ok_or(BadTime::Unreadable)? - DAYS_BEFORE_1970) * 86_400_000.0).round();
                from_integer(milliseconds as i64, Some(1_000_000)).map(local_stamp)
            }
        }
    }
}

/// `local` counts from 1970 on the writer's clock.
fn local_stamp(local: Nanos) -> Reading {
    let civil = DateTime::from_timestamp_nanos(local);
    Reading::Stamp(Stamp {
        year: Some(civil.year()),
        month: civil.month() as u8,
        day: civil.day() as u8,
        second_of_day: civil.num_seconds_from_midnight(),
        nanos: civil.nanosecond(),
        ..Stamp::default()
    })
}

/// The milliseconds in `/Date(1741597200123+0100)/`. They count in UTC, whatever the offset.
pub fn in_dotnet_date(text: &str) -> Option<i64> {
    let inside = text.trim_matches(['/', '\\']).strip_prefix("Date(")?.strip_suffix(')')?;
    let offset_start = inside.rfind(['+', '-']).filter(|at| *at > 0);
    inside[..offset_start.unwrap_or(inside.len())].parse().ok()
}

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

/// A fast path for [`from_decimal`]: ten digits of seconds and any fraction, such as `1711360800.25`.
#[inline]
pub fn seconds_from_1970(text: &str) -> Option<Nanos> {
    let (whole, rest) = text.as_bytes().split_first_chunk::<10>()?;
    let mut seconds = 0;
    for digit in whole {
        seconds = seconds * 10 + i64::from(char::from(*digit).to_digit(10)?);
    }
    let mut rest = Cursor(rest);
    let nanos = rest.fraction();
    if rest.0.is_empty() { seconds.checked_mul(SECOND)?.checked_add(nanos.into()) } else { None }
}

/// Reads a decimal number exactly, without going through a float. `None` if `text` is not one.
pub fn from_decimal(text: &str, unit: Option<Nanos>) -> Option<Result<Nanos, BadTime>> {
    const MOST_DECIMALS: usize = 18;
    if let Some(time) = seconds_from_1970(text).filter(|_| unit.is_none_or(|unit| unit == SECOND)) {
        return Some(Ok(time));
    }
    if let Ok(count @ 0..) = text.parse::<i64>()
        && text.starts_with(|first: char| first.is_ascii_digit())
    {
        return Some(from_integer(count, unit));
    }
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
