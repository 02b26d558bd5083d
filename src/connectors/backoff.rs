//! Waits between the retries of a connector.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use super::{Address, Reporter};

/// Each failure adds this to the wait, up to the maximum.
const STEP: Duration = Duration::from_millis(100);
const MAX_WAIT: Duration = Duration::from_secs(1);

/// It reports only the first failure of an outage, and the outage's end.
pub struct Backoff {
    name: String,
    reporter: Reporter,
    failures: u32,
}

impl Backoff {
    pub fn new(address: &Address, reporter: &Reporter) -> Backoff {
        Backoff { name: address.to_string(), reporter: Arc::clone(reporter), failures: 0 }
    }

    /// Returns the wait before the next try.
    pub fn failed(&mut self, cause: impl Display) -> Sleep {
        if self.failures == 0 {
            self.reporter.warn(&format!("{}: {cause}; trying again", self.name), "");
        }
        self.failures = self.failures.saturating_add(1);
        sleep(MAX_WAIT.min(STEP * self.failures))
    }

    pub fn succeeded(&mut self) {
        if self.failures > 0 {
            self.failures = 0;
            self.reporter.note(&format!("{}: working again", self.name), "");
        }
    }
}
