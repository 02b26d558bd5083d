//! The standard library's instants, to and from the engine's.

use std::time::{Duration, SystemTime};

use super::{Error, ErrorKind};
use crate::event::Nanos;

pub fn to_nanos(time: SystemTime) -> Result<Nanos, Error> {
    let nanos = match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => Nanos::try_from(after.as_nanos()),
        Err(before) => Nanos::try_from(before.duration().as_nanos()).map(|nanos| -nanos),
    };
    nanos.map_err(|_| out_of_range())
}

pub fn later_by(time: Nanos, span: Duration) -> Result<Nanos, Error> {
    Nanos::try_from(span.as_nanos()).ok().and_then(|span| time.checked_add(span)).ok_or_else(out_of_range)
}

pub fn from_nanos(time: Nanos) -> SystemTime {
    let distance = Duration::from_nanos(time.unsigned_abs());
    if time < 0 { SystemTime::UNIX_EPOCH - distance } else { SystemTime::UNIX_EPOCH + distance }
}

fn out_of_range() -> Error {
    Error::new(ErrorKind::BadTime, "the time is outside the years 1677 to 2262")
}
