//! What the versions of an edited rule share, so that they report as one rule would: what `suppress` remembers, and
//! which events a detection has used up.

use compact_str::CompactString;

use super::state::rule::RuleState;
use crate::compile::rule::Report;
use crate::compile::{Program, RuleId};
use crate::event::{Nanos, TypeId};

/// Each version stores and numbers its own copy of an event. So they know the events of one key by time and type, and
/// `None` is any type.
pub type EventMark = (Nanos, Option<TypeId>);

/// The events of a detection that ends the attempts of one other version.
#[derive(Debug)]
pub struct UsedEvents {
    pub version: RuleId,
    pub key: CompactString,
    /// The rule that made the detection has this policy, which is `disjoint` or `serial`.
    pub report: Report,
    /// In order of time.
    pub events: Vec<EventMark>,
}

impl UsedEvents {
    /// Whether it ends an attempt that holds this event.
    pub fn ends(&self, event: EventMark) -> bool {
        self.report == Report::Serial || self.position_of(event).is_some()
    }

    /// For an event that the version is only now being given. Says whether the detection has used it.
    pub fn take(&mut self, event: EventMark) -> bool {
        self.position_of(event).map(|position| self.events.remove(position)).is_some()
    }

    fn position_of(&self, (time, kind): EventMark) -> Option<usize> {
        let first = self.events.partition_point(|(used, _)| *used < time);
        let mut of_time = self.events[first..].iter().take_while(|(used, _)| *used == time);
        of_time.position(|(_, used)| used.is_none() || kind.is_none() || *used == kind).map(|offset| first + offset)
    }
}

/// The versions that have the same key and `suppress` as `rule`, and that one too.
pub fn suppressing_alike(rule: RuleId, program: &Program) -> impl Iterator<Item = RuleId> {
    program.rules[rule].suppressing_alike.iter().copied().chain([rule])
}

/// Versions that suppress alike have one table between them. This moves it to `rule`.
#[cold]
pub fn fetch_suppressions(rule: RuleId, states: &mut [RuleState], program: &Program) {
    let table = suppressing_alike(rule, program).find_map(|holder| states[holder].suppressions.take());
    states[rule].suppressions = table;
}
