//! Times in a format of strftime's codes.

use chrono::Datelike;
use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};

use super::cursor::Cursor;
use super::{BadTime, Reading, Stamp, TimeFormatError, Zone};

/// The codes for parts of a second that are read here. chrono takes a bare `%f` as a count of nanoseconds, and has no
/// code for milliseconds that are not padded.
const FRACTION_CODES: [(&str, Fraction); 7] = [
    (",%f", Fraction::AfterComma),
    ("%f", Fraction::Bare),
    ("%1f", Fraction::Count { most_digits: 1 }),
    ("%2f", Fraction::Count { most_digits: 2 }),
    ("%-3f", Fraction::Count { most_digits: 3 }),
    ("%-6f", Fraction::Count { most_digits: 6 }),
    ("%-9f", Fraction::Count { most_digits: 9 }),
];

#[derive(Clone, Copy, Debug)]
enum Fraction {
    AfterComma,
    Bare,
    /// Of tenths, hundredths, milliseconds and so on.
    Count {
        most_digits: usize,
    },
}

#[derive(Clone, Debug)]
pub struct Strftime {
    items: Vec<Item<'static>>,
    /// One of [`FRACTION_CODES`], and the items after it.
    ending: Option<(Fraction, Vec<Item<'static>>)>,
    ends_in_zone: bool,
}

impl Strftime {
    pub fn new(format: &str) -> Result<Strftime, TimeFormatError> {
        let ends_in_zone = format.ends_with("%Z");
        let body = format.strip_suffix("%Z").unwrap_or(format).replace(".%f", "%.f");
        if body.contains("%Z") {
            return Err(TimeFormatError::ZoneNotLast);
        }
        if !body.contains('%') {
            return Err(TimeFormatError::NotStrftime);
        }
        let items_of = |codes| StrftimeItems::new(codes).parse_to_owned().map_err(|_| TimeFormatError::NotStrftime);
        for (code, fraction) in FRACTION_CODES {
            if let Some((before, after)) = body.split_once(code) {
                return Ok(Strftime {
                    items: items_of(before)?,
                    ending: Some((fraction, items_of(after)?)),
                    ends_in_zone,
                });
            }
        }
        Ok(Strftime { items: items_of(&body)?, ending: None, ends_in_zone })
    }

    pub fn read(&self, text: &str, zone: &Zone) -> Result<Reading, BadTime> {
        let mut parsed = Parsed::new();
        let mut rest = parse_and_remainder(&mut parsed, text, self.items.iter()).map_err(|_| BadTime::Unreadable)?;
        if let Some((fraction, items)) = &self.ending {
            let (nanos, after) = fraction.read(rest)?;
            parsed.set_nanosecond(nanos.into()).map_err(|_| BadTime::Unreadable)?;
            rest = parse_and_remainder(&mut parsed, after, items.iter()).map_err(|_| BadTime::Unreadable)?;
        }
        let has_zone_name = !rest.is_empty();
        if has_zone_name != self.ends_in_zone {
            return Err(BadTime::Unreadable);
        }
        from_parsed(&parsed, rest, zone)
    }
}

impl Fraction {
    /// The nanoseconds at the start of `text`, and what follows them.
    fn read(self, text: &str) -> Result<(u32, &str), BadTime> {
        let nanos_in = |digits: usize| 10_u32.pow(9 - digits as u32);
        let mut rest = Cursor(text.as_bytes());
        let nanos = match self {
            Fraction::AfterComma => rest.fraction(),
            Fraction::Bare => match rest.number(9).ok_or(BadTime::Unreadable)? {
                (1.., 1 | 2) => return Err(BadTime::ShortFraction),
                (count, digits) => count * nanos_in(digits),
            },
            Fraction::Count { most_digits } => {
                let (count, _) = rest.number(most_digits).ok_or(BadTime::Unreadable)?;
                count * nanos_in(most_digits)
            }
        };
        Ok((nanos, &text[text.len() - rest.0.len()..]))
    }
}

fn from_parsed(parsed: &Parsed, zone_name: &str, zone: &Zone) -> Result<Reading, BadTime> {
    let nanos = parsed.nanosecond().unwrap_or(0);
    let mut stamp = Stamp { nanos, offset: parsed.offset(), ..Stamp::default() };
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
    } else if !has_year && parsed.month().or(parsed.day()).or(parsed.ordinal()).is_none() {
        return Err(BadTime::NoDate);
    } else {
        return Err(BadTime::NoSuchDate);
    }
    let hour = match (parsed.hour_div_12(), parsed.hour_mod_12()) {
        (None, Some(_)) => return Err(BadTime::Unreadable),
        (half, hour) => half.unwrap_or(0) * 12 + hour.unwrap_or(0),
    };
    stamp.set_clock(hour, parsed.minute().unwrap_or(0), parsed.second().unwrap_or(0), nanos)?;
    if !zone_name.is_empty() {
        stamp.offset = match Cursor(zone_name.as_bytes()).offset().or(stamp.offset) {
            Some(written) => Some(written),
            None => Some(zone.offset_named(zone_name, &stamp)?),
        };
    }
    Ok(Reading::Stamp(stamp))
}
