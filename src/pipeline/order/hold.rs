//! How long events are held to put them in order: a span that was given, or one that fits the delays that are seen.

use super::options::Lateness;
use crate::event::Nanos;
use crate::event::time::SECOND;

pub const SHORTEST_HOLD: Nanos = SECOND;
/// A longer delay teaches nothing.
pub const LONGEST_HOLD: Nanos = 60 * SECOND;
/// The hold covers the delays of this period and the one before. Beyond those it shrinks by a quarter each period.
const PERIOD: Nanos = 60 * SECOND;
/// A hold is a whole number of these.
const STEP: Nanos = SECOND / 10;

/// All that an adaptive hold has learnt.
#[derive(Clone, Debug, PartialEq)]
pub struct HoldState {
    pub span: Nanos,
    /// Whose delay set the span. Empty while that is the shortest.
    pub sender: String,
    /// A wall time.
    pub period_start: Nanos,
    /// The longest hold that was needed in this period, and in the one before.
    pub needed: [Nanos; 2],
    /// The longest recent delay, which teaches once another is like it, and the wall time at which it was seen.
    pub longest_delay: (Nanos, Nanos),
}

impl HoldState {
    /// For a hold of which only the span and the sender were stored.
    pub fn of(span: Nanos, sender: String) -> HoldState {
        let span = span.clamp(SHORTEST_HOLD, LONGEST_HOLD);
        HoldState { span, sender, period_start: Nanos::MIN, needed: [span, 0], longest_delay: (0, Nanos::MIN) }
    }
}

impl Default for HoldState {
    fn default() -> HoldState {
        HoldState::of(SHORTEST_HOLD, String::new())
    }
}

/// The two longest of some events' delays, of those that can teach.
#[derive(Clone, Copy, Default)]
pub struct Delays {
    longest: Nanos,
    second: Nanos,
}

impl Delays {
    #[inline]
    pub fn add(&mut self, delay: Nanos) {
        if delay > self.second && delay <= LONGEST_HOLD {
            self.second = delay.min(self.longest);
            self.longest = delay.max(self.longest);
        }
    }

    /// The longest, unless that is a lone straggler's.
    fn longest_shared(self) -> Nanos {
        if self.longest <= self.second + self.second / 3 { self.longest } else { self.second }
    }
}

pub struct Hold {
    lateness: Lateness,
    pub state: HoldState,
}

impl Hold {
    pub fn new(lateness: Lateness) -> Hold {
        Hold { lateness, state: HoldState::default() }
    }

    pub fn is_adaptive(&self) -> bool {
        self.lateness == Lateness::Adaptive
    }

    #[inline]
    pub fn span(&self) -> Nanos {
        match self.lateness {
            Lateness::Fixed(span) => span,
            Lateness::Adaptive => self.state.span,
        }
    }

    /// What the span is before anything is learnt.
    #[inline]
    pub fn shortest(&self) -> Nanos {
        match self.lateness {
            Lateness::Fixed(span) => span,
            Lateness::Adaptive => SHORTEST_HOLD,
        }
    }

    /// Whose delay set the span, if anyone's did.
    pub fn sender(&self) -> Option<&str> {
        (self.span() > self.shortest()).then_some(&self.state.sender)
    }

    /// `delays` are of events that came together at the wall time `now`.
    pub fn learn(&mut self, mut delays: Delays, sender: &str, now: Nanos) {
        self.shrink(now);
        let state = &mut self.state;
        let (remembered, seen_at) = state.longest_delay;
        let remembered = if now.saturating_sub(seen_at) <= 2 * PERIOD { remembered } else { 0 };
        if delays.longest >= remembered {
            state.longest_delay = (delays.longest, now);
        }
        // An earlier straggler vouches for a delay as long as its own, and is not learnt from again.
        delays.add(remembered.min(delays.longest));
        let needed = hold_for(delays.longest_shared());
        state.needed[0] = state.needed[0].max(needed);
        if needed > state.span {
            state.span = needed;
            sender.clone_into(&mut state.sender);
        }
    }

    /// Ends the periods that are over at the wall time `now`.
    #[inline]
    pub fn shrink(&mut self, now: Nanos) {
        if now.saturating_sub(self.state.period_start) >= PERIOD {
            self.end_periods(now);
        }
    }

    #[cold]
    fn end_periods(&mut self, now: Nanos) {
        let state = &mut self.state;
        if state.period_start == Nanos::MIN {
            state.period_start = now;
        }
        while state.span > SHORTEST_HOLD && now.saturating_sub(state.period_start) >= PERIOD {
            let [latest, earlier] = state.needed;
            let shrunk = state.span / STEP * 3 / 4 * STEP;
            state.span = shrunk.max(latest).max(earlier).clamp(SHORTEST_HOLD, state.span);
            state.needed = [0, latest];
            state.period_start += PERIOD;
        }
        if state.span == SHORTEST_HOLD {
            *state = HoldState { period_start: now, longest_delay: state.longest_delay, ..HoldState::default() };
        }
    }
}

/// The delay, with a margin for its jitter.
fn hold_for(delay: Nanos) -> Nanos {
    let with_margin = delay + delay.min(SECOND).max(delay / 4);
    ((with_margin + STEP - 1) / STEP * STEP).min(LONGEST_HOLD)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the hold afterwards, in seconds.
    fn learn(hold: &mut Hold, seconds: &[f64], at_second: Nanos) -> f64 {
        let mut delays = Delays::default();
        for delay in seconds {
            delays.add((delay * 1e9) as Nanos);
        }
        hold.learn(delays, "sender", at_second * SECOND);
        hold.span() as f64 / 1e9
    }

    #[test]
    fn a_lone_straggler_or_a_delay_of_over_a_minute_teaches_nothing() {
        let hold = &mut Hold::new(Lateness::Adaptive);
        assert_eq!(learn(hold, &[0.01, 30.0, 0.2], 0), 1.0);
        assert_eq!(learn(hold, &[0.01, 0.3], 1), 1.0);
        assert_eq!(learn(hold, &[61.0, 62.0, 3_000.0], 2), 1.0);
        assert_eq!(learn(hold, &[20.0], 500), 1.0);
        assert_eq!(hold.sender(), None);
    }

    #[test]
    fn a_delay_that_recurs_is_covered_until_it_has_long_been_absent() {
        let hold = &mut Hold::new(Lateness::Adaptive);
        assert_eq!(learn(hold, &[5.0], 0), 1.0);
        assert_eq!(learn(hold, &[5.0], 1), 6.3);
        assert_eq!(learn(hold, &[60.0, 59.0], 2), 60.0);
        let minutes: Vec<f64> = (1..20).map(|minute| learn(hold, &[10.0, 9.0], minute * 60)).collect();
        assert_eq!(minutes[..4], [60.0, 60.0, 45.0, 33.7]);
        assert_eq!(minutes[10..], [12.5; 9]);
        assert_eq!(learn(hold, &[], 3_000), 1.0);
    }
}
