//! A program and events in, derived events out. No clock and no I/O.
//!
//! `cascade` gives each event and instant to the rules that it concerns. A rule's state is a
//! `Detector`, and it takes a `Turn`: `reach` finds the runs to move, `step` runs the automaton,
//! `races` and `commit` settle and file the moves, and `report` makes detections of the matches.

mod agenda;
mod cascade;
mod commit;
mod deferred;
mod detection;
mod detector;
mod direct;
mod foresight;
mod gauge;
mod held;
mod keys;
mod memory;
mod metering;
mod observe;
mod overflow;
mod races;
mod reach;
mod report;
mod routed;
mod runs;
mod scope;
mod screen;
mod search;
mod slab;
mod snapshot;
mod step;
mod take;
mod tape;
mod trails;

use std::sync::Arc;

use agenda::NEVER;
use cascade::State;
pub use detection::Detection;
pub use detector::Tally;
use foresight::Foresight;
pub use observe::{Attempt, Cause, Context, Note, Observer, key_parts};
pub use routed::{key_text, room_left};
pub use snapshot::{Changes, Snapshot, SnapshotError};

use crate::compile::{Concern, Program, RuleId};
use crate::event::{Event, Header, Nanos};

pub const OVERFLOW: &str = "sys.Overflow";

pub type Sink<'a> = &'a mut dyn FnMut(&Detection<'_>);

/// Where an engine's results go.
pub struct Outlet<'a> {
    pub sink: Sink<'a>,
    pub observer: Option<&'a dyn Observer>,
}

#[derive(Clone, Copy, Debug)]
pub struct EngineOptions {
    /// The most live state that one rule may have.
    pub max_attempts: usize,
}

impl Default for EngineOptions {
    fn default() -> Self {
        EngineOptions { max_attempts: 5_000_000 }
    }
}

#[derive(Debug)]
pub struct Engine {
    program: Arc<Program>,
    state: State,
    /// The rules that the current input event concerns.
    concerned: Vec<Concern>,
    foresight: Foresight,
}

impl Engine {
    pub fn new(program: Arc<Program>, options: EngineOptions) -> Engine {
        Engine { state: State::new(&program, options), program, concerned: Vec::new(), foresight: Foresight::default() }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Rings the timers that are due before the event, then applies it. An event from before the
    /// clock is taken at the clock.
    #[inline]
    pub fn push(&mut self, event: &Event<'_>, sink: Sink<'_>) {
        self.push_observed(event, &mut Outlet { sink, observer: None });
    }

    #[inline]
    pub fn push_observed(&mut self, event: &Event<'_>, outlet: &mut Outlet<'_>) {
        let (program, state) = (&*self.program, &mut self.state);
        let at_the_clock;
        let event = if event.header.time < state.clock {
            at_the_clock = Event { header: Header { time: state.clock, ..event.header }, ..*event };
            &at_the_clock
        } else {
            event
        };
        while state.agenda.first_due() < event.header.time {
            state.ring_next(program, outlet);
        }
        state.clock = event.header.time;
        let concerned = program.dispatch.rules(event, &mut self.concerned);
        if !concerned.is_empty() {
            state.apply(event, concerned, program, outlet);
        }
    }

    /// Rings the timers that are due at or before `time`.
    pub fn advance_to(&mut self, time: Nanos, sink: Sink<'_>) {
        self.advance_observed(time, &mut Outlet { sink, observer: None });
    }

    pub fn advance_observed(&mut self, time: Nanos, outlet: &mut Outlet<'_>) {
        while self.state.agenda.first_due() <= time.min(NEVER - 1) {
            self.state.ring_next(&self.program, outlet);
        }
        self.state.clock = self.state.clock.max(time);
    }

    /// Ends the attempts that only seem to be waiting, which makes [`Engine::tallies`] exact. A rule that
    /// defers its search does not notice vetoes until it searches.
    pub fn settle(&mut self) {
        let mut outlet = Outlet { sink: &mut |_| {}, observer: None };
        for (rule, machine) in (0..).zip(&self.program.machines) {
            if machine.plan.deferral.as_ref().is_some_and(|deferral| deferral.vetoes != 0) {
                self.state.with_turn(Concern::from(rule), None, &self.program, &mut outlet, |turn| turn.note_waiting());
            }
        }
    }

    /// Tells the observer how far each waiting attempt has got.
    pub fn observe_waiting(&mut self, observer: &dyn Observer) {
        let mut outlet = Outlet { sink: &mut |_| {}, observer: Some(observer) };
        for rule in 0..self.program.rules.len() as RuleId {
            self.state.with_turn(rule.into(), None, &self.program, &mut outlet, |turn| turn.note_waiting());
        }
    }

    /// No timer is due before this. There may turn out to be nothing to do then.
    pub fn next_deadline(&self) -> Option<Nanos> {
        Some(self.state.agenda.first_due()).filter(|&due| due != NEVER)
    }

    #[cfg(test)]
    pub fn runs_of(&self, rule: usize) -> usize {
        self.state.detectors[rule].size.runs
    }

    /// One for each rule, in running order. Counting the waiting attempts takes a pass over them.
    pub fn tallies(&self) -> Vec<Tally> {
        let mut tallies: Vec<Tally> = self.state.detectors.iter().map(|detector| detector.tally).collect();
        for (_, first) in self.state.stores.iter().flat_map(|store| store.attempts()) {
            // A rule that defers its search expires attempts only when it next sees their key.
            let window = self.program.machines[first.rule as usize].plan.deferral.as_ref().and_then(|it| it.window);
            let is_open = window.is_none_or(|span| first.time.saturating_add(span) > self.state.clock);
            tallies[first.rule as usize].waiting += u64::from(is_open);
        }
        tallies
    }
}
