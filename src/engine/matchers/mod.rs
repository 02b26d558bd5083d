//! The four ways of matching, and the choice between them. All give the same detections.
//!
//! - `stepping` keeps a record for each run of the automaton, and serves any rule.
//! - `shared_loop` does the same, with one list of events for all the runs in a loop. Its switch is
//!   `Optimisation::SharedLoops`.
//! - `sliding` keeps only that list, for a rule that is just one loop. Its switch is `Optimisation::SlidingWindows`.
//! - `deferred` keeps only the events that fit, and searches them when one can complete a match. Its switch is
//!   `Optimisation::DeferredSearch`.
//!
//! `compile::plan` works out what is possible for a rule, and leaves out what is turned off.

mod deferred;
mod guards;
mod interface;
mod scratch;
mod shared_loop;
mod sliding;
mod stepping;

pub use deferred::{DeferredSearch, QueuedEvent};
pub use interface::{Matcher, Resources};
pub use scratch::Scratch;
use shared_loop::SharedLoop;
pub use sliding::SlidingWindow;
use stepping::Stepping;
pub use stepping::{Expansion, Piece, Run, RunWriter, Runs};

use super::state::ids::{EventId, Handle, KeyId};
use super::state::rule::Size;
use super::timers::Alarms;
use super::turn::Turn;
use crate::compile::plan::Plan;
use crate::engine::versions::EventMark;
use crate::event::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatcherKind {
    Stepping,
    SharedLoop,
    SlidingWindow,
    DeferredSearch,
}

/// The cheapest matcher that can serve the rule.
pub fn choose(plan: &Plan) -> MatcherKind {
    if DeferredSearch::applies(plan) {
        // Under `select any`, stepping would keep a run for every combination of events.
        MatcherKind::DeferredSearch
    } else if SlidingWindow::applies(plan) {
        // A shared loop would still make, file and wake a run for every event.
        MatcherKind::SlidingWindow
    } else if SharedLoop::applies(plan) {
        // Stepping would move every attempt in the loop at every event, which takes quadratic time.
        MatcherKind::SharedLoop
    } else {
        MatcherKind::Stepping
    }
}

/// A matcher of any kind. It is an enum, not a trait object, so that calls to it can be inlined.
#[derive(Debug)]
#[repr(u8)]
pub enum AnyMatcher {
    Stepping(Stepping),
    SharedLoop(SharedLoop),
    SlidingWindow(SlidingWindow),
    DeferredSearch(DeferredSearch),
}

impl AnyMatcher {
    pub fn new(kind: MatcherKind, plan: &Plan) -> AnyMatcher {
        let stepping = || Stepping { runs: Runs::new(plan) };
        match kind {
            MatcherKind::Stepping => AnyMatcher::Stepping(stepping()),
            MatcherKind::SharedLoop => AnyMatcher::SharedLoop(SharedLoop { stepping: stepping() }),
            MatcherKind::SlidingWindow => AnyMatcher::SlidingWindow(SlidingWindow::default()),
            MatcherKind::DeferredSearch => AnyMatcher::DeferredSearch(DeferredSearch::default()),
        }
    }

    /// Its runs, if it keeps any.
    #[inline]
    pub fn runs(&self) -> Option<&Runs> {
        match self {
            AnyMatcher::Stepping(stepping) | AnyMatcher::SharedLoop(SharedLoop { stepping }) => Some(&stepping.runs),
            AnyMatcher::SlidingWindow(_) | AnyMatcher::DeferredSearch(_) => None,
        }
    }

    pub fn runs_mut(&mut self) -> Option<&mut Runs> {
        match self {
            AnyMatcher::Stepping(stepping) | AnyMatcher::SharedLoop(SharedLoop { stepping }) => {
                Some(&mut stepping.runs)
            }
            AnyMatcher::SlidingWindow(_) | AnyMatcher::DeferredSearch(_) => None,
        }
    }
}

/// Evaluates `$call` with `$matcher` bound to the matcher inside `$any`.
macro_rules! dispatch {
    ($any:expr, $matcher:ident => $call:expr) => {
        match $any {
            AnyMatcher::Stepping($matcher) => $call,
            AnyMatcher::SharedLoop($matcher) => $call,
            AnyMatcher::SlidingWindow($matcher) => $call,
            AnyMatcher::DeferredSearch($matcher) => $call,
        }
    };
}

impl Matcher for AnyMatcher {
    #[inline]
    fn size(&self) -> Size {
        dispatch!(self, matcher => matcher.size())
    }

    #[inline]
    fn alarms(&self) -> &Alarms {
        dispatch!(self, matcher => matcher.alarms())
    }

    #[inline(always)]
    fn on_event(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId, opens: bool) {
        dispatch!(self, matcher => matcher.on_event(turn, resources, key, opens));
    }

    #[inline]
    fn on_timers(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, targets: &[Handle]) {
        dispatch!(self, matcher => matcher.on_timers(turn, resources, targets));
    }

    fn is_stale(&self, turn: &Turn<'_>, first_time: Nanos) -> bool {
        dispatch!(self, matcher => matcher.is_stale(turn, first_time))
    }

    fn drop_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) -> KeyId {
        dispatch!(self, matcher => matcher.drop_attempt(turn, resources, first_event))
    }

    fn end_holders(
        &mut self,
        turn: &Turn<'_>,
        resources: &mut Resources<'_>,
        key: KeyId,
        is_used: &dyn Fn(EventMark) -> bool,
    ) -> u64 {
        dispatch!(self, matcher => matcher.end_holders(turn, resources, key, is_used))
    }

    fn review_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) {
        dispatch!(self, matcher => matcher.review_attempt(turn, resources, first_event));
    }

    fn tidy_key(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId) {
        dispatch!(self, matcher => matcher.tidy_key(turn, resources, key));
    }
}
