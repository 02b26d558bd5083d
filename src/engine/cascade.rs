//! Gives each event and instant to the rules in running order, with what earlier rules derive from it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use foldhash::HashMap;

use super::agenda::{Agenda, Wake};
use super::detector::{Detector, Scratch, Store, Turn};
use super::keys::Spelling;
use super::slab::{NONE, beside};
use super::{Detection, EngineOptions, OVERFLOW, Outlet};
use crate::compile::{Concern, Machine, Program, RuleId};
use crate::event::time::SECOND;
use crate::event::{Event, Nanos, OwnedEvent, Path, TypeId, Value};
use crate::optimisations::Optimisation;

/// However low `--max-attempts` is, this many detections of one event or instant can wait for each rule that reads them.
const FEWEST_PENDING: usize = 100_000;

#[derive(Debug)]
pub struct State {
    options: EngineOptions,
    pub detectors: Vec<Detector>,
    pub stores: Vec<Store>,
    pub agenda: Agenda,
    /// Everything up to here has been applied.
    pub clock: Nanos,
    derived: Derived,
    /// The rules and sleepers whose alarms are for the current instant.
    woken: BinaryHeap<Reverse<(RuleId, u32)>>,
    pub last_overflow: BTreeMap<RuleId, Nanos>,
    scratch: Scratch,
    sleepers: Vec<u32>,
    pub key_room: String,
}

/// Derived events on their way to the rules that read them.
#[derive(Debug, Default)]
struct Derived {
    /// By rule, then in the order derived.
    pending: BTreeMap<(RuleId, u64), Arc<OwnedEvent>>,
    count: u64,
    readers: Vec<Concern>,
    /// By rule: how many are pending, and how many it has lost since the last that it got.
    backlogs: Vec<(usize, u64)>,
    /// The most that may be pending for one rule. One event can lead to any number.
    limit: usize,
}

impl Derived {
    fn send(&mut self, detection: &Detection<'_>, kind: TypeId, program: &Program) {
        if kind != TypeId::OTHER && program.dispatch.is_read(kind) {
            let event = Arc::new(detection.to_event(kind, &program.schema));
            self.count += 1;
            for concern in program.dispatch.rules(&event.view(), &mut self.readers) {
                let (pending, lost) = beside(&mut self.backlogs, concern.rule);
                if *pending < self.limit {
                    *pending += 1;
                    self.pending.insert((concern.rule, self.count), Arc::clone(&event));
                } else {
                    *lost += 1;
                }
            }
        }
    }
}

#[inline]
fn is_wanted(wake: Wake, detectors: &[Detector], stores: &[Store]) -> bool {
    stores[detectors[wake.rule as usize].store as usize].runs.alarms.is_set(wake)
}

impl State {
    pub fn new(program: &Program, options: EngineOptions) -> State {
        let most_atoms = program.rules.iter().map(|rule| rule.atoms.len()).max().unwrap_or(0);
        let mut stores = HashMap::default();
        let mut detector = |(id, (rule, machine)): (usize, (_, &Machine))| {
            let apart = (!program.optimisations.has(Optimisation::SharedStores)).then_some(id);
            let shape =
                (Arc::as_ptr(&machine.automaton), machine.plan.kept.len(), machine.plan.deferral.is_some(), apart);
            let next = stores.len() as u32;
            Detector::new(rule, *stores.entry(shape).or_insert(next), program.dispatch.acts_as[id])
        };
        State {
            options,
            detectors: program.rules.iter().zip(&program.machines).enumerate().map(&mut detector).collect(),
            stores: stores.values().map(|_| Store::default()).collect(),
            agenda: Agenda::default(),
            clock: Nanos::MIN,
            derived: Derived { limit: options.max_attempts.max(FEWEST_PENDING), ..Derived::default() },
            woken: BinaryHeap::new(),
            last_overflow: BTreeMap::new(),
            scratch: Scratch { fits: vec![0.into(); most_atoms], ..Scratch::default() },
            sleepers: Vec::new(),
            key_room: String::new(),
        }
    }

    /// Applies an input event at the clock. `concerned` is in running order.
    #[inline]
    pub fn apply(&mut self, event: &Event<'_>, concerned: &[Concern], program: &Program, outlet: &mut Outlet<'_>) {
        for &concern in concerned {
            self.apply_to(event, concern, program, outlet);
        }
        self.finish(program, outlet);
    }

    #[inline]
    pub fn apply_to(&mut self, event: &Event<'_>, concern: Concern, program: &Program, outlet: &mut Outlet<'_>) {
        self.run_cascade_before(concern.rule, program, outlet);
        self.with_turn(concern, Some(event), program, outlet, |turn| turn.on_event());
    }

    #[inline]
    pub fn with_turn<T>(
        &mut self,
        concern: Concern,
        event: Option<&Event<'_>>,
        program: &Program,
        outlet: &mut Outlet<'_>,
        act: impl FnOnce(&mut Turn<'_>) -> T,
    ) -> T {
        let (rule, machine) = (&program.rules[concern.acts_as as usize], &program.machines[concern.acts_as as usize]);
        let own = &mut self.detectors[concern.rule as usize];
        let live = &mut self.stores[own.store as usize];
        let others = live.size().less(own.size);
        let mut emit = |detection: &Detection<'_>| {
            let rule = &program.rules[concern.rule as usize];
            if !rule.private {
                (outlet.sink)(detection);
            }
            self.derived.send(detection, rule.kind, program);
        };
        let mut turn = Turn {
            concern,
            program,
            rule,
            machine,
            automaton: &machine.automaton,
            limit: self.options.max_attempts,
            own,
            live,
            others,
            scratch: &mut self.scratch,
            agenda: &mut self.agenda,
            emit: &mut emit,
            observer: outlet.observer,
            now: self.clock,
            event,
            key_text: "",
            key_room: Some(&mut self.key_room),
            spelling: Spelling::default(),
            held: NONE,
        };
        let result = act(&mut turn);
        own.size = live.size().less(others);
        result
    }

    #[inline]
    fn run_cascade_before(&mut self, rule: RuleId, program: &Program, outlet: &mut Outlet<'_>) {
        while !self.derived.pending.is_empty() && self.deliver_next(rule, program, outlet) {}
    }

    /// Delivers the next derived event, if it is for a rule before `rule`.
    fn deliver_next(&mut self, rule: RuleId, program: &Program, outlet: &mut Outlet<'_>) -> bool {
        let Some(entry) = self.derived.pending.first_entry().filter(|entry| entry.key().0 < rule) else { return false };
        let ((reader, _), event) = entry.remove_entry();
        let (pending, lost) = &mut self.derived.backlogs[reader as usize];
        *pending -= 1;
        let lost = std::mem::take(lost);
        self.with_turn(reader.into(), Some(&event.view()), program, outlet, |turn| {
            turn.count_dropped(lost);
            turn.on_event();
        });
        true
    }

    /// Runs the earliest instant on the agenda. Each rule gets what earlier rules derived at that
    /// instant, and then its own timers.
    pub fn ring_next(&mut self, program: &Program, outlet: &mut Outlet<'_>) {
        let now = self.agenda.first_due();
        self.clock = self.clock.max(now);
        loop {
            while let Some(wake) = self.agenda.take_due(now) {
                if is_wanted(wake, &self.detectors, &self.stores) {
                    self.woken.push(Reverse((wake.rule, wake.sleeper)));
                }
            }
            let next = self.woken.peek().map(|Reverse((rule, _))| *rule);
            let through = next.map_or(RuleId::MAX, |rule| rule + 1);
            if !self.derived.pending.is_empty() && self.deliver_next(through, program, outlet) {
                continue;
            }
            let Some(rule) = next else { break };
            let mut sleepers = std::mem::take(&mut self.sleepers);
            sleepers.clear();
            while let Some(&Reverse((_, sleeper))) = self.woken.peek().filter(|Reverse(wake)| wake.0 == rule) {
                sleepers.push(sleeper);
                self.woken.pop();
            }
            let concern = Concern { acts_as: self.detectors[rule as usize].acts_as, ..rule.into() };
            self.with_turn(concern, None, program, outlet, |turn| turn.on_instant(&sleepers));
            self.sleepers = sleepers;
        }
        self.finish(program, outlet);
    }

    /// Ends the work for one input event or one instant.
    #[inline]
    pub fn finish(&mut self, program: &Program, outlet: &mut Outlet<'_>) {
        self.run_cascade_before(RuleId::MAX, program, outlet);
        while let Some(rule) = self.scratch.overflowed.pop() {
            self.report_overflow(rule, program, outlet);
        }
        self.agenda.sweep_if_grown(|wake| is_wanted(*wake, &self.detectors, &self.stores));
    }

    /// At most one report a second for each rule, since a full rule drops something at every event.
    #[cold]
    fn report_overflow(&mut self, rule: RuleId, program: &Program, outlet: &mut Outlet<'_>) {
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
        let report =
            Detection { name: OVERFLOW, rule: None, began, time, first_event: 0, fields: &fields, events: None };
        (outlet.sink)(&report);
        self.derived.send(&report, program.schema.type_id(OVERFLOW), program);
        self.run_cascade_before(RuleId::MAX, program, outlet);
    }
}
