//! Waits between the retries of a connector.

use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::Reporter;

/// Each pause is twice the one before it, up to the longest.
#[derive(Clone, Copy)]
pub struct Pauses {
    pub first: Duration,
    pub longest: Duration,
}

impl Pauses {
    pub const FOR_A_BROKER: Pauses = Pauses { first: Duration::from_millis(100), longest: Duration::from_secs(1) };
}

/// It reports only the first failure of an outage, and the outage's end.
pub struct Backoff {
    name: String,
    reporter: Reporter,
    pauses: Pauses,
    /// `None` unless the last try failed.
    last_pause: Option<Duration>,
}

impl Backoff {
    pub fn new(name: impl ToString, pauses: Pauses, reporter: &Reporter) -> Backoff {
        Backoff { name: name.to_string(), reporter: Arc::clone(reporter), pauses, last_pause: None }
    }

    /// Returns the wait before the next try.
    pub fn failed(&mut self, cause: impl Display) -> Sleep {
        let pause = match self.last_pause {
            Some(last) => self.pauses.longest.min(2 * last),
            None => {
                self.reporter.warn(&format!("{}: {cause}; trying again", self.name), "");
                self.pauses.first
            }
        };
        self.last_pause = Some(pause);
        sleep(with_jitter(pause))
    }

    pub fn succeeded(&mut self) {
        if self.last_pause.take().is_some() {
            self.reporter.note(&format!("{}: working again", self.name), "");
        }
    }

    /// For when a message is given up, so that the next starts with the first pause.
    pub fn reset(&mut self) {
        self.last_pause = None;
    }
}

/// Between three quarters of `pause` and all of it, so that senders which failed together do not retry together.
fn with_jitter(pause: Duration) -> Duration {
    let random_byte = RandomState::new().hash_one(0) as u8;
    pause.mul_f64(0.75 + f64::from(random_byte) / 1024.0)
}
