//! For an engine that has only some of the keys, and is told which rules each event is for.

use std::sync::Arc;

use super::cascade::{Cascade, Outputs};
use super::snapshot::{self, HasState, Place, Snapshot};
use super::state::ids::EventNumber;
use super::state::rule::{RuleState, Size};
use super::tables::Contents;
use super::{Engine, EngineOptions, Sink};
use crate::compile::{Candidate, RuleId};
use crate::event::{Event, Nanos};

/// The events that are derived from one input event have the numbers between its own and the next one's.
const DERIVED_BITS: u32 = 20;
/// It leaves room for the numbers of restored events.
const FIRST_NUMBER: u64 = 1 << (u32::BITS - DERIVED_BITS);

impl Engine {
    /// A `push` for some rules only, which are in running order. The event is not from before the clock.
    pub fn push_to(&mut self, event: &Event<'_>, rules: &[RuleId], sink: Sink<'_>) {
        self.advance_to(event.header.time.saturating_sub(1), sink);
        self.cascade.clock = event.header.time;
        self.cascade.tables.end_moment();
        self.concerned.clear();
        self.concerned.extend(rules.iter().copied().map(Candidate::from));
        self.cascade.apply(event, &self.concerned, &self.program, &mut Outputs::to(sink));
    }

    /// Applies an event to some rules only, once every earlier timer has fired. `number` counts the events of all
    /// engines from 1, so that the engines which share a rule agree on the order of its events.
    #[inline]
    pub fn push_numbered(
        &mut self,
        event: &Event<'_>,
        number: u64,
        rules: impl Iterator<Item = Candidate>,
        sink: Sink<'_>,
    ) {
        let outputs = &mut Outputs::to(sink);
        self.cascade.clock = event.header.time;
        self.cascade.tables.end_moment();
        self.cascade.begin_input_event();
        self.cascade.least_event_number = EventNumber((number + FIRST_NUMBER) << DERIVED_BITS);
        for candidate in rules {
            self.cascade.apply_to(event, candidate, &self.program, outputs);
        }
        self.cascade.finish(&self.program, outputs);
    }

    #[inline]
    pub fn has_timer_due(&self, through: Nanos) -> bool {
        self.cascade.timers.has_due(through)
    }

    /// Fires the timers of the earliest instant that has any.
    #[inline]
    pub fn fire_next_timers(&mut self, sink: Sink<'_>) {
        self.cascade.fire_next_timers(&self.program, &mut Outputs::to(sink));
    }

    /// Moves the clock to where other engines have got, without firing the timers of that instant.
    pub fn set_clock(&mut self, time: Nanos) {
        self.cascade.clock = time;
    }

    /// Notes that every timer up to `time` has fired.
    pub fn set_advanced_to(&mut self, time: Nanos) {
        self.cascade.advanced_to = self.cascade.advanced_to.max(time);
    }

    /// One engine for each of `count` partitions, with this one's state between them. It has no rows to announce.
    pub fn split(&self, count: usize, place: Place<'_>) -> Vec<Engine> {
        let mut parts: Vec<Engine> = (0..count).map(|_| self.like_new()).collect();
        let mut cascades: Vec<&mut Cascade> = parts.iter_mut().map(|part| &mut part.cascade).collect();
        snapshot::split(&self.cascade, &mut cascades, &self.program, place);
        parts
    }

    /// The reverse of [`Engine::split`], for engines that have one clock.
    pub fn join(parts: &[&Engine], has_state: HasState<'_>) -> Engine {
        let mut whole = parts[0].like_new();
        snapshot::join(&cascades_of(parts), &mut whole.cascade, &whole.program, has_state);
        whole
    }

    /// What that engine would save.
    pub fn save_joined(parts: &[&Engine], has_state: HasState<'_>) -> Snapshot {
        snapshot::save_joined(&cascades_of(parts), &parts[0].program, has_state)
    }

    /// With its program and options, and no state.
    pub fn like_new(&self) -> Engine {
        Engine::new(Arc::clone(&self.program), self.options())
    }

    pub fn options(&self) -> EngineOptions {
        self.cascade.options
    }

    pub fn clock(&self) -> Nanos {
        self.cascade.clock
    }
}

fn cascades_of<'e>(engines: &[&'e Engine]) -> Vec<&'e Cascade> {
    engines.iter().map(|engine| &engine.cascade).collect()
}

/// How far one rule is from its limits, across some engines.
pub struct Room {
    /// How many more events it can be given.
    pub for_events: usize,
    /// How many more keys its `suppress` can remember.
    pub for_suppressions: usize,
    pub attempts_waiting: usize,
}

pub fn room_left(engines: &[&Engine], rule: RuleId, options: EngineOptions) -> Room {
    let limit = Size::limit(options.max_attempts);
    let total = |count: &dyn Fn(&RuleState) -> usize| engines.iter().map(|it| count(&it.cascade.rules[rule])).sum();
    let attempts_waiting: usize = total(&|state| state.size.runs);
    let remembered: usize = total(&|state| {
        let of_look_behinds = state.look_behinds.iter().map(|seen| seen.times.len());
        of_look_behinds.chain(state.periods.as_ref().map(|periods| periods.key_count())).max().unwrap_or(0)
    });
    let suppressed = total(&|state| state.suppressions.as_ref().map_or(0, |started| started.times.len()));
    let mut for_events = limit.runs.saturating_sub(attempts_waiting.max(remembered));
    for_events = for_events.min(limit.events.saturating_sub(total(&|state| state.size.events)));
    if let Some(plan) = engines[0].program.rules[rule].table_plan() {
        let size = |engine: &&Engine| match &engine.table(rule).contents {
            Contents::Events(table) => table.size(),
            Contents::File(_) => 0,
        };
        // An event can add a value to each of the totals.
        let rows_left = options.max_rows.saturating_sub(engines.iter().map(size).sum());
        for_events = for_events.min(rows_left / plan.aggregates.len().max(1));
    }
    Room { for_events, for_suppressions: limit.runs.saturating_sub(suppressed), attempts_waiting }
}
