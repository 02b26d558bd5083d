//! The wall clock, for the layers that may read it.

use std::time::SystemTime;

use crate::event::Nanos;

pub fn wall_clock() -> Nanos {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as Nanos)
}
