//! One rule at one event or one instant: what stays fixed during the turn, and which atoms the event fits.

use std::cell::Cell;

use super::detection::Origin;
use super::observer::{Context, Note, Observer};
use super::scope::{EventScope, RunScope};
use super::state::history::{History, TakenEvents};
use super::state::ids::{EventId, EventNumber, Handle};
use super::state::key_text::EventKey;
use super::state::periods::PeriodPlace;
use super::state::store::Store;
use super::tables::Tables;
use super::timers::Timer;
use crate::compile::automaton::Automaton;
use crate::compile::expr::NamedValues;
use crate::compile::plan::Plan;
use crate::compile::rule::{AtomId, Rule};
use crate::compile::{Candidate, Program, RuleId, RuleProgram};
use crate::event::{Event, Nanos};
use crate::optimisations::Optimisation;

/// The parts of the program that one rule runs by. They are those of the rule that it acts as.
#[derive(Clone, Copy)]
pub struct CompiledRule<'a> {
    candidate: Candidate,
    pub program: &'a Program,
    pub definition: &'a Rule,
    pub rule_program: &'a RuleProgram,
    pub automaton: &'a Automaton,
    /// What its lookups read.
    pub tables: &'a Tables,
}

impl<'a> CompiledRule<'a> {
    #[inline]
    pub fn new(candidate: Candidate, program: &'a Program, tables: &'a Tables) -> CompiledRule<'a> {
        let definition = &program.rules[candidate.representative];
        let rule_program = &program.rule_programs[candidate.representative];
        CompiledRule { candidate, program, definition, rule_program, automaton: &rule_program.automaton, tables }
    }

    #[inline]
    pub fn id(&self) -> RuleId {
        self.candidate.rule
    }

    #[inline]
    pub fn plan(&self) -> &'a Plan {
        &self.rule_program.plan
    }

    /// What expressions see of a run that has taken these events.
    #[inline]
    pub fn scope<'s>(&'s self, taken: &'s TakenEvents, history: &'s History) -> RunScope<'s> {
        RunScope { rule: self.definition, plan: self.plan(), history, taken, tested: None, tables: self.tables }
    }
}

/// Remembers which atoms the current event fits, so that each is tested once for all runs.
#[derive(Debug, Default)]
pub struct AtomCache {
    /// Counts turns, so that the results need never be cleared.
    turn: u64,
    /// For each atom, twice the turn in which it was last tested, plus 1 if it fitted.
    results: Vec<Cell<u64>>,
    /// For the current input event, unless that memo is turned off.
    named_values: Option<NamedValues>,
}

impl AtomCache {
    pub fn new(program: &Program) -> AtomCache {
        let most_atoms = program.rules.iter().map(|rule| rule.atoms.len()).max().unwrap_or(0);
        let named_values = program.optimisations.has(Optimisation::Memos).then(NamedValues::default);
        AtomCache { turn: 0, results: vec![Cell::new(0); most_atoms], named_values }
    }

    #[inline]
    pub fn next_input_event(&mut self) {
        if let Some(named_values) = &mut self.named_values {
            named_values.next_event();
        }
    }

    #[inline]
    pub fn next_turn(&mut self) {
        self.turn += 1;
    }

    #[inline]
    fn get_or_test(&self, atom: AtomId, test: impl FnOnce() -> bool) -> bool {
        let result = &self.results[atom];
        if result.get() >> 1 != self.turn {
            result.set(self.turn << 1 | u64::from(test()));
        }
        result.get() & 1 == 1
    }
}

#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub rule: CompiledRule<'a>,
    pub now: Nanos,
    /// Windows that end by then are over. It is `now`, or just before.
    pub timers_fired_through: Nanos,
    /// The event's number among those of the rule.
    pub event_number: EventNumber,
    /// `None` at an instant.
    pub event: Option<&'a Event<'a>>,
    /// `None` at an instant, or if the event lacks a key field.
    pub key: Option<EventKey<'a>>,
    /// Present at an event, if the rule has `per`.
    pub period: Option<&'a PeriodPlace>,
    /// At an instant, how many times the rule's timers have fired at it already. A limit can set one for now.
    pub round: u32,
    /// At an event that a rule derived, the origin of that detection.
    pub cause: Option<&'a Origin>,
    pub observer: Option<&'a dyn Observer>,
    pub atoms: &'a AtomCache,
}

impl Turn<'_> {
    /// No other turn of the engine has this number.
    #[inline]
    pub fn number(&self) -> u64 {
        self.atoms.turn
    }

    /// A timer of this rule.
    #[inline]
    pub fn timer(&self, due: Nanos, target: impl Into<Handle>) -> Timer {
        Timer { due, rule: self.rule.id(), target: target.into() }
    }

    /// Whether the event has the atom's type and passes the tests that are the same for all runs.
    #[inline]
    pub fn may_fit(&self, id: AtomId, history: &History) -> bool {
        let Some(event) = self.event else { return false };
        let atom = &self.rule.plan().atoms[id];
        let has_type = match atom.kind {
            Some(kind) => kind == event.header.kind,
            None => !event.header.derived,
        };
        if !has_type {
            return false;
        }
        let Candidate { rule, proven_atoms, representative } = self.rule.candidate;
        if !atom.has_condition || proven_atoms.unbounded_shr(id.0) & 1 == 1 {
            return true;
        }
        // A rule that acts as another has other constants in its conditions, and the rule index has tested them all.
        representative == rule && self.passes_shared_tests(id, event, history)
    }

    /// What an expression that reads only the turn's event sees.
    #[inline]
    pub fn scope_of<'s>(&'s self, event: &'s Event<'s>, history: &'s History) -> EventScope<'s> {
        let named_values = self.atoms.named_values.as_ref().filter(|_| !event.header.derived);
        EventScope { event, step_budget: history.step_budget.as_ref(), named_values, rows: Some(self.rule.tables) }
    }

    fn passes_shared_tests(&self, id: AtomId, event: &Event<'_>, history: &History) -> bool {
        self.atoms.get_or_test(id, || {
            let tests = match &self.rule.plan().atoms[id].split {
                Some(split) => &split.shared,
                None => self.rule.definition.atoms[id].condition.as_slice(),
            };
            let scope = self.scope_of(event, history);
            let passes = tests.iter().all(|test| test.holds(&scope));
            if !passes {
                self.note(|| Note::Unfit { atom: id, scope: &scope });
            }
            passes
        })
    }

    /// Whether the event passes those tests of the atom that read a run's earlier events.
    #[inline]
    pub fn passes_run_tests(&self, id: AtomId, taken: &TakenEvents, history: &History) -> bool {
        let atom = &self.rule.plan().atoms[id];
        let Some(split) = &atom.split else { return true };
        let tested = self.event.map(|event| (event, atom.label));
        let scope = RunScope { tested, ..self.rule.scope(taken, history) };
        let passes = split.per_run.iter().all(|test| test.holds(&scope));
        if !passes {
            self.note(|| Note::Unfit { atom: id, scope: &scope });
        }
        passes
    }

    /// Whether the event fits the atom, for a run that has taken these events.
    #[inline]
    pub fn fits(&self, atom: AtomId, taken: &TakenEvents, history: &History) -> bool {
        self.may_fit(atom, history) && self.passes_run_tests(atom, taken, history)
    }

    /// Stores the turn's event, unless that has been done. The runner releases it at the end of the turn.
    #[inline(always)]
    pub fn store_event(&self, event: &Event<'_>, store: &mut Store) -> EventId {
        if store.current_event == EventId::NONE {
            let events = &mut store.history.events;
            let value_of = |&field| event.field(field);
            let kept = self.rule.plan().kept_fields.iter().map(value_of);
            let id = events.insert(self.rule.id(), self.event_number, event.header.began, event.header.time, kept);
            events.set_key(
                id,
                self.key.unwrap_or_default().types,
                self.rule.definition.key.iter().map(|part| part.value(event)),
            );
            store.current_event = id;
        }
        store.current_event
    }

    /// Tells the observer something about the event. `note` is called only if there is an observer.
    #[inline]
    pub fn note<'n>(&self, note: impl FnOnce() -> Note<'n>) {
        if let Some(observer) = self.observer {
            observer.note(&self.context(self.key.map_or("", |key| key.text)), note());
        }
    }

    #[inline]
    pub fn context<'c>(&'c self, key: &'c str) -> Context<'c> {
        Context { rule: self.rule.id(), key, event_number: self.event_number, now: self.now, event: self.event }
    }
}
