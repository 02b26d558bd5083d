//! A program and events in, derived events out. No clock and no I/O.
//!
//! This file runs the cascade. Each rule has a [`Detector`], and takes a [`Turn`] for each event or
//! instant that concerns it: `reach` finds the runs to move, `step` runs the automaton, `races` and
//! `commit` settle and file the moves, and `report` makes detections of the matches.

mod agenda;
mod commit;
mod deferred;
mod detection;
mod detector;
mod gauge;
mod held;
mod keys;
mod memory;
mod overflow;
mod races;
mod reach;
mod report;
mod runs;
mod scope;
mod screen;
mod search;
mod slab;
mod step;
mod tape;
mod trails;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use agenda::{Agenda, NEVER};
pub use detection::Detection;
pub use detector::Tally;
use detector::{Detector, Scratch, Turn};

use crate::compile::{Program, RuleId};
use crate::event::time::SECOND;
use crate::event::{Event, Nanos, OwnedEvent, Path, TypeId, Value};

pub const OVERFLOW: &str = "sys.Overflow";

pub type Sink<'a> = &'a mut dyn FnMut(&Detection<'_>);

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
    concerned: Vec<RuleId>,
}

#[derive(Debug)]
struct State {
    options: EngineOptions,
    detectors: Vec<Detector>,
    agenda: Agenda,
    /// Everything up to here has been applied.
    clock: Nanos,
    cascade: Cascade,
    /// The rules and sleepers whose alarms are for the current instant.
    woken: BinaryHeap<Reverse<(RuleId, u32)>>,
    /// Rules that have dropped state since the last input event or instant.
    overflowed: Vec<RuleId>,
    last_overflow: BTreeMap<RuleId, Nanos>,
    scratch: Scratch,
    sleepers: Vec<u32>,
    key_room: String,
}

/// Derived events on their way to the rules that read them.
#[derive(Debug, Default)]
struct Cascade {
    /// By rule, then in the order derived.
    pending: BTreeMap<(RuleId, u64), Arc<OwnedEvent>>,
    derived: u64,
    readers: Vec<RuleId>,
}

impl Cascade {
    fn send(&mut self, detection: &Detection<'_>, kind: TypeId, program: &Program) {
        if kind != TypeId::OTHER && program.dispatch.is_read(kind) {
            let event = Arc::new(detection.to_event(kind, &program.schema));
            self.derived += 1;
            for &rule in program.dispatch.rules(&event.view(), &mut self.readers) {
                self.pending.insert((rule, self.derived), Arc::clone(&event));
            }
        }
    }
}

impl Engine {
    pub fn new(program: Arc<Program>, options: EngineOptions) -> Engine {
        let most_atoms = program.rules.iter().map(|rule| rule.atoms.len()).max().unwrap_or(0);
        let state = State {
            options,
            detectors: program.rules.iter().map(Detector::new).collect(),
            agenda: Agenda::default(),
            clock: Nanos::MIN,
            cascade: Cascade::default(),
            woken: BinaryHeap::new(),
            overflowed: Vec::new(),
            last_overflow: BTreeMap::new(),
            scratch: Scratch { fits: vec![0; most_atoms], ..Scratch::default() },
            sleepers: Vec::new(),
            key_room: String::new(),
        };
        Engine { program, state, concerned: Vec::new() }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Rings the timers that are due before the event, then applies it. An event from before the
    /// clock is taken at the clock.
    #[inline]
    pub fn push(&mut self, event: &Event<'_>, sink: Sink<'_>) {
        let (program, state) = (&*self.program, &mut self.state);
        let mut event = *event;
        event.header.time = event.header.time.max(state.clock);
        while state.agenda.first_due() < event.header.time {
            state.ring_next(program, sink);
        }
        state.clock = event.header.time;
        for &rule in program.dispatch.rules(&event, &mut self.concerned) {
            state.run_cascade_before(rule, program, sink);
            state.turn(rule, Some(&event), program, sink);
        }
        state.finish(program, sink);
    }

    /// Rings the timers that are due at or before `time`.
    pub fn advance_to(&mut self, time: Nanos, sink: Sink<'_>) {
        while self.state.agenda.first_due() <= time.min(NEVER - 1) {
            self.state.ring_next(&self.program, sink);
        }
        self.state.clock = self.state.clock.max(time);
    }

    /// No timer is due before this. There may turn out to be nothing to do then.
    pub fn next_deadline(&self) -> Option<Nanos> {
        Some(self.state.agenda.first_due()).filter(|&due| due != NEVER)
    }

    /// One for each rule, in running order. Counting the waiting attempts takes a pass over them.
    pub fn tallies(&self) -> Vec<Tally> {
        let tally = |(detector, machine): (&Detector, &crate::compile::Machine)| {
            // A rule that defers its search expires attempts only when it next sees their key.
            let window = machine.plan.deferral.as_ref().and_then(|deferral| deferral.window);
            let began = |event| detector.trails.held.events[event].time;
            let open = |&(_, event): &_| window.is_none_or(|span| began(event).saturating_add(span) > self.state.clock);
            Tally { waiting: detector.attempts().filter(open).count() as u64, ..detector.tally }
        };
        self.state.detectors.iter().zip(&self.program.machines).map(tally).collect()
    }
}

impl State {
    /// Gives one rule an event or, with none, the instant for which `sleepers` were woken.
    #[inline]
    fn turn(&mut self, id: RuleId, event: Option<&Event<'_>>, program: &Program, sink: Sink<'_>) {
        let (rule, live) = (&program.rules[id as usize], &mut self.detectors[id as usize]);
        let dropped = live.tally.dropped;
        let mut emit = |detection: &Detection<'_>| {
            if !rule.private {
                sink(detection);
            }
            self.cascade.send(detection, rule.kind, program);
        };
        let mut turn = Turn {
            id,
            rule,
            machine: &program.machines[id as usize],
            whole: program.whole,
            limit: self.options.max_attempts,
            live,
            scratch: &mut self.scratch,
            agenda: &mut self.agenda,
            emit: &mut emit,
            now: self.clock,
            event,
            spelling: keys::Spelling::default(),
            held: slab::NONE,
        };
        match event {
            Some(event) => turn.on_event(event, &mut self.key_room),
            None => turn.on_instant(&self.sleepers),
        }
        if live.tally.dropped > dropped {
            self.overflowed.push(id);
        }
    }

    #[inline]
    fn run_cascade_before(&mut self, rule: RuleId, program: &Program, sink: Sink<'_>) {
        while !self.cascade.pending.is_empty() && self.deliver_next(rule, program, sink) {}
    }

    /// Delivers the next derived event, if it is for a rule before `rule`.
    fn deliver_next(&mut self, rule: RuleId, program: &Program, sink: Sink<'_>) -> bool {
        let Some(entry) = self.cascade.pending.first_entry().filter(|entry| entry.key().0 < rule) else { return false };
        let ((reader, _), event) = entry.remove_entry();
        self.turn(reader, Some(&event.view()), program, sink);
        true
    }

    /// Runs the earliest instant on the agenda. Each rule gets what earlier rules derived at that
    /// instant, and then its own timers.
    fn ring_next(&mut self, program: &Program, sink: Sink<'_>) {
        let now = self.agenda.first_due();
        self.clock = self.clock.max(now);
        loop {
            while let Some(wake) = self.agenda.take_due(now) {
                if self.detectors[wake.rule as usize].runs.alarms.is_set(wake.sleeper, now) {
                    self.woken.push(Reverse((wake.rule, wake.sleeper)));
                }
            }
            let next = self.woken.peek().map(|Reverse((rule, _))| *rule);
            let through = next.map_or(RuleId::MAX, |rule| rule + 1);
            if !self.cascade.pending.is_empty() && self.deliver_next(through, program, sink) {
                continue;
            }
            let Some(rule) = next else { break };
            self.sleepers.clear();
            while let Some(&Reverse((_, sleeper))) = self.woken.peek().filter(|Reverse(wake)| wake.0 == rule) {
                self.sleepers.push(sleeper);
                self.woken.pop();
            }
            self.turn(rule, None, program, sink);
        }
        self.finish(program, sink);
    }

    /// Ends the work for one input event or one instant.
    #[inline]
    fn finish(&mut self, program: &Program, sink: Sink<'_>) {
        self.run_cascade_before(RuleId::MAX, program, sink);
        while let Some(rule) = self.overflowed.pop() {
            self.report_overflow(rule, program, sink);
        }
        let detectors = &self.detectors;
        self.agenda.sweep_if_grown(|wake| detectors[wake.rule as usize].runs.alarms.is_set(wake.sleeper, wake.due));
    }

    /// At most one report a second for each rule, since a full rule drops something at every event.
    #[cold]
    fn report_overflow(&mut self, rule: RuleId, program: &Program, sink: Sink<'_>) {
        if self.last_overflow.get(&rule).is_some_and(|&last| self.clock.saturating_sub(last) < SECOND) {
            return;
        }
        self.last_overflow.insert(rule, self.clock);
        let names = ["rule", "dropped", "limit"].map(Path::name);
        let count = |count: u64| Value::Int(count.try_into().unwrap_or(i64::MAX));
        let values = [
            Value::Text(program.rules[rule as usize].name.as_str().into()),
            count(self.detectors[rule as usize].tally.dropped),
            count(self.options.max_attempts as u64),
        ];
        let fields: Vec<_> = names.iter().zip(values).collect();
        let (began, time) = (self.clock, self.clock);
        let report = Detection { name: OVERFLOW, rule: None, began, time, fields: &fields, events: None };
        sink(&report);
        self.cascade.send(&report, program.schema.type_id(OVERFLOW), program);
        self.run_cascade_before(RuleId::MAX, program, sink);
    }
}
