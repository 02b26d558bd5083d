//! How an output is doing, for whoever watches its relay.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::availability::IsUp;

pub struct OutputStatus {
    /// A sink with a connection of its own keeps this up to date, even while there is nothing to send.
    pub(super) is_connected: IsUp,
    figures: Mutex<OutputFigures>,
}

#[derive(Clone, Debug, Default)]
pub struct OutputFigures {
    /// Why it cannot deliver, if it cannot.
    pub failure: Option<String>,
    /// It tries no more, as when the receiver has asked for that.
    pub is_stopped: bool,
    pub delivered: u64,
    pub set_aside: u64,
    /// Why its last event was set aside, until it delivers another.
    pub set_aside_cause: Option<String>,
    /// Those past its rate limit.
    pub left_out: u64,
}

impl Default for OutputStatus {
    fn default() -> OutputStatus {
        OutputStatus { is_connected: IsUp::new(true), figures: Mutex::default() }
    }
}

impl OutputStatus {
    pub fn figures(&self) -> OutputFigures {
        let mut figures = self.update().clone();
        if !*self.is_connected.borrow() {
            figures.failure.get_or_insert_with(|| "it is not connected".into());
        }
        figures
    }

    pub fn set_failure(&self, cause: Option<String>) {
        self.update().failure = cause;
    }

    pub(super) fn count_delivered(&self, count: u64) {
        let mut figures = self.update();
        figures.delivered += count;
        figures.set_aside_cause.take_if(|_| count > 0);
    }

    pub(super) fn count_set_aside(&self, cause: &str) {
        let mut figures = self.update();
        figures.set_aside += 1;
        figures.set_aside_cause = Some(cause.into());
    }

    pub fn stop(&self, cause: String) {
        let mut figures = self.update();
        figures.failure = Some(cause);
        figures.is_stopped = true;
    }

    pub(super) fn update(&self) -> MutexGuard<'_, OutputFigures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
