//! How an input spells its times.

use super::epoch::{self, OtherEpoch};
use super::strftime::Strftime;
use super::{BadTime, Lookalike, Nanos, Reading, SECOND, Stamp, Zone, fixed_form, free_form};

#[derive(Debug, thiserror::Error)]
pub enum TimeFormatError {
    #[error("`%Z` can only end a time format")]
    ZoneNotLast,
    #[error(r#"write strftime's codes, as in "%d/%m/%Y %H:%M:%S", or "day-first" or "month-first", or what a number counts: "s", "ms", "us", "ns", "filetime", "ticks" or "spreadsheet""#)]
    NotStrftime,
}

#[derive(Clone, Debug)]
pub enum TimeFormat {
    /// Any unambiguous spelling.
    Any,
    /// Any spelling, with the order of the day and the month in a date such as `03/04/2024` given.
    Ordered {
        is_month_first: bool,
    },
    /// A count of this many nanoseconds.
    Epoch(Nanos),
    OtherEpoch(OtherEpoch),
    Strftime(Strftime),
}

impl TimeFormat {
    /// `format` is strftime, an order of day and month, or the name of what a number counts.
    pub fn new(format: &str) -> Result<TimeFormat, TimeFormatError> {
        let units = [("s", SECOND), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];
        if let Some((_, unit)) = units.into_iter().find(|(name, _)| *name == format) {
            return Ok(TimeFormat::Epoch(unit));
        }
        match format {
            "day-first" => Ok(TimeFormat::Ordered { is_month_first: false }),
            "month-first" => Ok(TimeFormat::Ordered { is_month_first: true }),
            "filetime" => Ok(TimeFormat::OtherEpoch(OtherEpoch::WindowsFileTime)),
            "ticks" => Ok(TimeFormat::OtherEpoch(OtherEpoch::DotNetTicks)),
            "spreadsheet" => Ok(TimeFormat::OtherEpoch(OtherEpoch::SpreadsheetDays)),
            _ => Strftime::new(format).map(TimeFormat::Strftime),
        }
    }

    /// A fast path for [`TimeFormat::read`]: the instant of a whole number that can only count from 1970.
    #[inline(always)]
    pub fn count(&self, count: i64) -> Option<Nanos> {
        match self {
            TimeFormat::Any if Lookalike::is_ruled_out(count) => epoch::from_integer(count, None).ok(),
            TimeFormat::Epoch(unit) => epoch::from_integer(count, Some(*unit)).ok(),
            _ => None,
        }
    }

    /// A fast path for [`TimeFormat::read`]: the instant of an RFC 3339 time, unless the clocks showed it twice.
    #[inline(never)]
    pub fn rfc3339(&self, text: &str, zone: &Zone) -> Option<Nanos> {
        let TimeFormat::Any = self else { return None };
        let stamp = fixed_form::read_rfc3339(text.as_bytes())?;
        let [earlier, later] = zone.instants(&stamp, stamp.year?).ok()?;
        if earlier == later { Some(earlier) } else { None }
    }

    #[inline]
    pub fn read(&self, text: &str, zone: &Zone) -> Result<Reading, BadTime> {
        if let TimeFormat::Any = self
            && let Some(stamp) =
                fixed_form::read_rfc3339(text.as_bytes()).or_else(|| fixed_form::read_rfc3164(text.as_bytes()))
        {
            return Ok(Reading::Stamp(stamp));
        }
        self.read_uncommon(text.trim(), zone)
    }

    fn read_uncommon(&self, text: &str, zone: &Zone) -> Result<Reading, BadTime> {
        match self {
            TimeFormat::Any => match (epoch::from_decimal(text, None), fixed_form::read_compact(text.as_bytes())) {
                (Some(Err(_)) | None, Some(stamp)) => Ok(Reading::Stamp(stamp)),
                (Some(instant), _) => instant.map(Reading::Instant),
                (None, None) if let Some(count) = epoch::in_dotnet_date(text) => {
                    epoch::from_integer(count, Some(1_000_000)).map(Reading::Instant)
                }
                (None, None) => free_form::read(text, zone).map(Reading::Stamp),
            },
            TimeFormat::Ordered { is_month_first } => Ok(match TimeFormat::Any.read(text, zone)? {
                Reading::Stamp(stamp) if stamp.unordered => {
                    let stamp = if *is_month_first { stamp.month_first() } else { stamp };
                    Reading::Stamp(Stamp { unordered: false, ..stamp })
                }
                reading => reading,
            }),
            TimeFormat::Epoch(unit) => {
                epoch::from_decimal(text, Some(*unit)).ok_or(BadTime::Unreadable)?.map(Reading::Instant)
            }
            TimeFormat::OtherEpoch(counting) => counting.read(text),
            TimeFormat::Strftime(format) => format.read(text, zone),
        }
    }
}
