//! How far a pipe's events may be released before its look-ahead is full, because its writer has been slow.

use crate::event::Nanos;

/// An event is released early only after two pauses, so that a writer that is briefly held up changes nothing.
pub struct PipePauses {
    /// The pipe's latest time at its last pause, and at the one before.
    latest_at_last: Nanos,
    latest_at_one_before: Nanos,
    has_sent_since_last: bool,
    /// It sent nothing between the last two pauses, and has sent nothing since.
    is_idle: bool,
}

impl Default for PipePauses {
    fn default() -> PipePauses {
        PipePauses {
            latest_at_last: Nanos::MIN,
            latest_at_one_before: Nanos::MIN,
            has_sent_since_last: false,
            is_idle: false,
        }
    }
}

impl PipePauses {
    pub fn note_event(&mut self) {
        self.has_sent_since_last = true;
        self.is_idle = false;
    }

    pub fn note_pause(&mut self, latest: Nanos) {
        self.is_idle = !self.has_sent_since_last;
        self.has_sent_since_last = false;
        self.latest_at_one_before = self.latest_at_last;
        self.latest_at_last = latest;
    }

    /// Whether any event has been let go before the look-ahead was full.
    pub fn has_released_early(&self) -> bool {
        self.latest_at_one_before != Nanos::MIN
    }

    /// Events up to this time no longer wait for the look-ahead.
    pub fn bound(&self) -> Nanos {
        if self.is_idle { Nanos::MAX } else { self.latest_at_one_before }
    }
}
