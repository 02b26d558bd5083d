//! Checks on a process that may be stuck. They have threads of their own, since the async runtime may be stuck too.

#[cfg(feature = "server")]
mod stall;
mod stop;

use std::time::Duration;

#[cfg(feature = "server")]
pub use stall::StallDetector;
pub use stop::limit_time_to_stop;

const CHECK_EVERY: Duration = Duration::from_millis(200);
