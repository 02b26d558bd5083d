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
