//! Lets an observer follow what the engine does and why. This is all that `explain` knows.

use super::state::ids::EventNumber;
use crate::compile::RuleId;
use crate::compile::expr::Scope;
use crate::compile::rule::{AtomId, ConditionId, LimitId};
use crate::event::{Event, Nanos, Value};

pub trait Observer {
    fn note(&self, context: &Context<'_>, note: Note<'_>);
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rule: RuleId,
    /// The key's text, which [`super::key_parts`] splits.
    pub key: &'a str,
    /// Counts the rule's events and instants.
    pub event_number: EventNumber,
    pub now: Nanos,
    /// `None` at an instant.
    pub event: Option<&'a Event<'a>>,
}

/// An attempt, known by its first event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attempt {
    pub event_number: EventNumber,
    pub time: Nanos,
}

pub enum Note<'a> {
    /// The rule is offered the event.
    Seen,
    /// The event lacks a key field. The context has no key.
    Keyless,
    /// The event has the type of an atom that is waited for, but the condition is false.
    Unfit {
        atom: AtomId,
        scope: &'a dyn Scope,
    },
    /// The event fits, but began at or before `floor`, when the step before its `;` ended.
    Overlaps {
        atom: AtomId,
        floor: Nanos,
    },
    /// The event could have begun an attempt, but the look-behind saw its own event at `seen`.
    Blocked {
        look_behind: usize,
        seen: Nanos,
    },
    /// The attempt took the event, for each of these atoms.
    Took {
        attempt: Attempt,
        atoms: &'a [AtomId],
    },
    /// The younger attempts in a shared loop took the event just as the one in the last `Took` did.
    Carried,
    /// A timer fired. `duration` is its index among the rule's durations.
    TimerFired {
        attempt: Attempt,
        duration: u32,
    },
    /// The attempt has worked out a limit: when it ends, or the value that it could make nothing of.
    Limit {
        attempt: Attempt,
        limit: LimitId,
        due: Result<Nanos, &'a Value<'a>>,
    },
    /// An attempt that is asked about has a timer running.
    Waits {
        attempt: Attempt,
        duration: u32,
        due: Nanos,
    },
    /// The event has ended the suppression of its key.
    Rearmed,
    /// A `where` was false for a run that has taken so many `events`.
    Unmet {
        attempt: Attempt,
        condition: ConditionId,
        events: usize,
        scope: &'a dyn Scope,
    },
    /// One of the attempt's branches has closed. It may have others.
    Closed {
        attempt: Attempt,
        cause: Cause,
    },
    /// How many events each atom took in a run that has ended, matched or is asked about.
    Reached {
        attempt: Attempt,
        counts: &'a [(AtomId, u32)],
    },
    /// The attempt has no run left, though a match of it may yet be reported in this turn.
    Over {
        attempt: Attempt,
    },
    Matched {
        attempt: Attempt,
        suppressed: bool,
    },
}

/// Why an attempt, or one of its branches, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cause {
    /// The index of a `within` among the rule's durations.
    WindowOver(u32),
    Cancelled(AtomId),
    ConditionFalse(ConditionId),
    BadLimit(LimitId),
    /// `select strict`, and an event that it did not take.
    Interrupted,
    /// A detection used its events, or ended its key.
    Detection,
    /// It was given up to stay within the limit on attempts.
    Dropped,
}
