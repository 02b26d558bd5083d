//! How an input spells its times.

use chrono::Datelike;
use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};

use super::cursor::Cursor;
use super::{BadTime, Nanos, Reading, SECOND, Stamp, Zone, epoch, fixed_form, free_form};

#[derive(Debug, thiserror::Error)]
pub enum TimeFormatError {
    #[error("`%Z` can only end a time format")]
    ZoneNotLast,
    #[error(r#"write strftime's codes, as in "%d/%m/%Y %H:%M:%S", or the unit of a number: "s", "ms", "us" or "ns""#)]
    NotStrftime,
}

#[derive(Clone, Debug)]
pub enum TimeFormat {
    /// Any unambiguous spelling.
    Any,
    /// A count of this many nanoseconds.
    Epoch(Nanos),
    Strftime {
        items: Vec<Item<'static>>,
        ends_in_zone: bool,
    },
}

impl TimeFormat {
    /// `format` is strftime, or one of `s`, `ms`, `us` and `ns`.
    pub fn new(format: &str) -> Result<TimeFormat, TimeFormatError> {
        let units = [("s", SECOND), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];
        if let Some((_, unit)) = units.into_iter().find(|(name, _)| *name == format) {
            return Ok(TimeFormat::Epoch(unit));
        }
        let ends_in_zone = format.ends_with("%Z");
        let body = format.strip_suffix("%Z").unwrap_or(format);
        if body.contains("%Z") {
            return Err(TimeFormatError::ZoneNotLast);
        }
        // chrono takes a bare `%f` as a count of nanoseconds, where everyone who writes it means a fraction.
        let body = body.replace(".%f", "%.f").replace(",%f", ",%3f");
        match StrftimeItems::new(&body).parse_to_owned() {
            Ok(items) if body.contains('%') => Ok(TimeFormat::Strftime { items, ends_in_zone }),
            _ => Err(TimeFormatError::NotStrftime),
        }
    }

    /// The instant of a whole number, if this format counts from 1970.
    #[inline]
    pub fn count(&self, count: i64) -> Option<Nanos> {
        match self {
            TimeFormat::Any => epoch::from_integer(count, None).ok(),
            TimeFormat::Epoch(unit) => epoch::from_integer(count, Some(*unit)).ok(),
            TimeFormat::Strftime { .. } => None,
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
                (None, None) => free_form::read(text, zone).map(Reading::Stamp),
            },
            TimeFormat::Epoch(unit) => {
                epoch::from_decimal(text, Some(*unit)).ok_or(BadTime::Unreadable)?.map(Reading::Instant)
            }
            TimeFormat::Strftime { items, ends_in_zone } => {
                let mut parsed = Parsed::new();
                let rest = parse_and_remainder(&mut parsed, text, items.iter()).map_err(|_| BadTime::Unreadable)?;
                let has_zone_name = !rest.is_empty();
                if has_zone_name != *ends_in_zone {
                    return Err(BadTime::Unreadable);
                }
                from_parsed(&parsed, rest, zone)
            }
        }
    }
}

fn from_parsed(parsed: &Parsed, zone_name: &str, zone: &Zone) -> Result<Reading, BadTime> {
    let mut stamp = Stamp { nanos: parsed.nanosecond().unwrap_or(0), offset: parsed.offset(), ..Stamp::default() };
    if let Some(seconds) = parsed.timestamp() {
        return stamp.instant(seconds, 0).map(Reading::Instant);
    }
    let has_year = parsed.year().or(parsed.year_mod_100()).or(parsed.isoyear()).is_some();
    if let Ok(date) = parsed.to_naive_date() {
        stamp.year = Some(date.year());
        stamp.month = date.month() as u8;
        stamp.day = date.day() as u8;
    } else if !has_year && let (Some(month), Some(day)) = (parsed.month(), parsed.day()) {
        stamp.month = month as u8;
        stamp.day = day as u8;
    } else {
        return Err(BadTime::NoSuchDate);
    }
    let hour = match (parsed.hour_div_12(), parsed.hour_mod_12()) {
        (None, Some(_)) => return Err(BadTime::Unreadable),
        (half, hour) => half.unwrap_or(0) * 12 + hour.unwrap_or(0),
    };
    stamp.set_clock(hour, parsed.minute().unwrap_or(0), parsed.second().unwrap_or(0))?;
    if !zone_name.is_empty() {
        stamp.offset = match Cursor(zone_name.as_bytes()).offset().or(stamp.offset) {
            Some(written) => Some(written),
            None => Some(zone.offset_named(zone_name, &stamp)?),
        };
    }
    Ok(Reading::Stamp(stamp))
}
