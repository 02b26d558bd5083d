//! Instants and spans. chrono is used here and nowhere else, so that it can be replaced.

mod calendar;
mod cursor;
mod epoch;
mod fixed_form;
mod format;
mod free_form;
mod guess;
mod lookalike;
mod month_names;
mod period;
mod stamp;
mod strftime;
mod working_hours;
mod zone;

use chrono::{DateTime, Datelike, SecondsFormat};

pub use calendar::{WideInstant, may_be_iso};
pub use epoch::seconds_from_1970;
pub use fixed_form::nanos_of_day;
pub use format::{TimeFormat, TimeFormatError};
pub use guess::formats_that_read;
pub use lookalike::Lookalike;
pub use period::Period;
pub use stamp::{BadTime, Reading, Stamp};
pub use working_hours::WorkingHours;
pub use zone::{Zone, is_common_abbreviation};

/// An instant since the Unix epoch, or a span, in nanoseconds. Instants cover 1677 to 2262.
pub type Nanos = i64;

pub const SECOND: Nanos = 1_000_000_000;
pub const HOUR: Nanos = 3_600 * SECOND;
pub const DAY: Nanos = 86_400 * SECOND;

/// The units of a duration in a rule, longest first.
pub const UNITS: [(&str, Nanos); 7] =
    [("d", DAY), ("h", HOUR), ("m", 60 * SECOND), ("s", SECOND), ("ms", 1_000_000), ("us", 1_000), ("ns", 1)];

/// The year of an instant, in UTC.
pub fn year_of(time: Nanos) -> i32 {
    DateTime::from_timestamp_nanos(time).year()
}

/// RFC 3339 in UTC, with 0, 3, 6 or 9 decimals.
pub fn format_time(time: Nanos) -> String {
    DateTime::from_timestamp_nanos(time).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

#[cfg(feature = "server")]
pub fn in_seconds(span: Nanos) -> f64 {
    span as f64 / SECOND as f64
}

/// A span as a rule would spell it: `1h30m`, `250ms`.
pub fn format_span(span: Nanos) -> String {
    if span == 0 {
        return "0s".into();
    }
    let mut text = String::from(if span < 0 { "-" } else { "" });
    let mut rest = span.saturating_abs();
    for (unit, size) in UNITS {
        if rest >= size {
            text += &format!("{}{unit}", rest / size);
            rest %= size;
        }
    }
    text
}

#[cfg(test)]
mod tests;
