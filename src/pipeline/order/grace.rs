//! The time after an outage in which the clock waits for what publishers could not send.

use super::watermark::Watermark;
use crate::event::Nanos;
use crate::event::time::SECOND;

/// Publishers that have been silent for this long have sent their backlog.
const BACKLOG_SENT: Nanos = SECOND;
pub const LONGEST_GRACE: Nanos = 60 * SECOND;

/// Publishers that back off between their tries may take as long again as the outage to come back.
pub fn grace_after(downtime: Nanos) -> Nanos {
    downtime.clamp(BACKLOG_SENT, LONGEST_GRACE)
}

pub struct GracePeriod {
    /// A wall time.
    end: Nanos,
    /// How far the stream was behind the wall clock, if it kept up.
    lag: Option<Nanos>,
}

impl GracePeriod {
    /// Holds the wall clock at `paused_at`.
    pub(super) fn begin(watermark: &mut Watermark, paused_at: Nanos, end: Nanos) -> GracePeriod {
        watermark.paused_at = paused_at;
        GracePeriod { end, lag: watermark.current_lag() }
    }

    pub(super) fn end(&self) -> Nanos {
        self.end
    }

    pub(super) fn set_end(&mut self, end: Nanos) {
        self.end = end;
    }

    /// The wall time at which [`GracePeriod::step`] will next do something.
    pub(super) fn next_step(&self, watermark: &Watermark) -> Nanos {
        let is_paused = watermark.paused_at != Nanos::MAX;
        if is_paused { self.end } else { watermark.last_arrival.saturating_add(BACKLOG_SENT) }
    }

    /// Says whether it is over.
    pub(super) fn step(&self, watermark: &mut Watermark, now: Nanos) -> bool {
        if now < self.end {
            return false;
        }
        watermark.paused_at = Nanos::MAX;
        let Some(lag) = self.lag else { return true };
        // Silence counts from the last arrival, so a short backlog would leave the clock behind by all the downtime.
        let is_silent = now >= watermark.last_arrival.saturating_add(BACKLOG_SENT);
        if is_silent {
            watermark.last_arrival = watermark.last_arrival.min(watermark.newest.saturating_add(lag.max(0)));
        }
        is_silent || watermark.newest >= self.end
    }
}
