//! The machine's time zone, in which live syslog is read.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

/// `None` if it is UTC, or is not known.
pub fn local_zone() -> Option<TimeZone> {
    let zone = TimeZone::try_system().ok()?;
    let now = Timestamp::now();
    let stays_utc = zone.to_offset(now) == Offset::UTC && zone.following(now).next().is_none();
    if stays_utc { None } else { Some(zone) }
}

/// The same as text, for other machines. A zone that has no name is given by its present offset.
#[cfg(feature = "nats")]
pub fn local_zone_name() -> Option<String> {
    let zone = local_zone()?;
    let name = |zone: &TimeZone| jiff::fmt::temporal::DateTimePrinter::new().time_zone_to_string(zone).ok();
    name(&zone).or_else(|| name(&TimeZone::fixed(zone.to_offset(Timestamp::now()))))
}
