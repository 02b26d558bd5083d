//! How events are put in order.

use crate::event::Nanos;
use crate::event::time::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// Read on demand, and put in order by looking ahead.
    File,
    /// Read on demand, held for the lateness, and also put in order by looking ahead until its writer pauses.
    Pipe,
    /// Comes when it comes, and is held for the lateness.
    Live,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lateness {
    Fixed(Nanos),
    /// It fits the delays that are seen.
    Adaptive,
}

/// What a live event is judged against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    /// The latest instant at which the consumer has acted. Wild stamps are set aside.
    LastAction,
    /// The watermark, as each event before it left that. A cluster that was stored in version 1 has to replay so.
    Watermark,
}

#[derive(Clone, Debug)]
pub struct OrderOptions {
    pub lateness: Lateness,
    pub judgement: Judgement,
    /// A late event is taken at the clock, and not skipped.
    pub uses_late: bool,
    /// With a live input, the clock moves through silence, and never passes the wall clock.
    pub follows_wall: bool,
    /// How far ahead of the wall clock a live event may be.
    pub max_ahead: Nanos,
    /// The most bytes of events that may wait. Beyond it the oldest go on early, and live events from the future are
    /// refused.
    pub max_held: usize,
    /// Stop at the first record that is rejected or late.
    pub strict: bool,
}

impl Default for OrderOptions {
    fn default() -> OrderOptions {
        OrderOptions {
            lateness: Lateness::Adaptive,
            judgement: Judgement::LastAction,
            uses_late: false,
            follows_wall: true,
            max_ahead: 3_600 * SECOND,
            max_held: 256 << 20,
            strict: false,
        }
    }
}
