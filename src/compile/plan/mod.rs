//! Facts about a rule that let the engine skip work. None of them changes what it detects.

mod atoms;
mod bounded;
mod deferred_search;
mod join_keys;
mod linear;
mod merging;
mod order_keys;
mod running_totals;
mod shared_loops;
mod single_run;
mod sliding_window;

pub use atoms::{AtomPlan, JoinKey};
pub use bounded::{BoundedComparison, BoundedCondition, Operand};
pub use deferred_search::{AtomSet, DeferredSearchPlan};
pub use merging::{MergingPlan, needs_own_events};
pub use order_keys::OrderKey;
use order_keys::OrderKeys;
pub use running_totals::TotalsPlan;
pub use shared_loops::{AggregatePlan, LoopCondition, LoopPlan, LoopValue, Measure};
pub use single_run::has_single_run;
pub use sliding_window::SlidingWindowPlan;

use super::automaton::{Automaton, Leaf, PatternLayout, State, StateId};
use super::expr::{Expr, Subject};
pub use super::ids::LoopId;
use super::rule::{AtomId, Rule, Select};
use crate::event::{FieldId, Nanos, TypeId};
use crate::optimisations::{Optimisation, Optimisations};

#[derive(Debug)]
pub struct Plan {
    pub atoms: Vec<AtomPlan>,
    /// For each state, the earlier value by which its runs are indexed. Empty if no atom reads an earlier event.
    pub join_keys: Vec<Option<JoinKey>>,
    order_keys: OrderKeys,
    /// For events of some types, the value that they will probably look up in that index, so it can be prefetched.
    /// `None` stands for every type.
    pub prefetch_values: Vec<(Option<TypeId>, Expr)>,
    /// The fields to keep of an event that is taken.
    pub kept_fields: Vec<FieldId>,
    pub loops: Vec<LoopPlan>,
    pub sliding_window: Option<SlidingWindowPlan>,
    pub merging: Option<MergingPlan>,
    pub deferred_search: Option<DeferredSearchPlan>,
    pub totals: Option<TotalsPlan>,
    /// Two runs of one attempt can take the same events and come to the same state.
    pub ambiguous: bool,
    /// Some guard reads labels, so it matters which atom took an event.
    pub guards_read_labels: bool,
    /// A run with one open branch can be updated in place. Not under `select any`, where the old run must stay too.
    pub steps_in_place: bool,
}

impl Plan {
    /// `whole_event_field` holds the entire event, if detections are to show their events.
    pub fn new(
        rule: &Rule,
        layout: &PatternLayout,
        automaton: &Automaton,
        whole_event_field: Option<FieldId>,
        optimisations: Optimisations,
    ) -> Plan {
        let mut atoms: Vec<_> = rule.atoms.iter().map(AtomPlan::of).collect();
        let reads_earlier_events = atoms.iter().any(AtomPlan::reads_earlier_events);

        let (mut join_keys, mut order_keys) = (Vec::new(), OrderKeys::default());
        if reads_earlier_events && rule.select != Select::Strict && optimisations.has(Optimisation::AttemptIndex) {
            join_keys = automaton.states.iter().map(|state| join_keys::choose(state, &atoms)).collect();
            order_keys = OrderKeys::of(automaton, &atoms);
        }
        let prefetch_values = match join_keys.iter().flatten().next() {
            Some(&first_key) => join_keys::prefetch_values(first_key, &atoms),
            None => Vec::new(),
        };
        let mut loops = Vec::new();
        // Under `per` a key has one attempt at a time in the loop, so there is nothing to share.
        if rule.select != Select::Any && rule.period.is_none() && optimisations.has(Optimisation::SharedLoops) {
            loops = shared_loops::find(rule, layout, &mut atoms);
        }
        let mut deferred_search = None;
        if rule.select == Select::Any && !reads_earlier_events && optimisations.has(Optimisation::DeferredSearch) {
            deferred_search = DeferredSearchPlan::of(rule, layout, automaton);
        }
        let mut sliding_window = None;
        if optimisations.has(Optimisation::SlidingWindows) {
            sliding_window = SlidingWindowPlan::of(rule, layout, automaton, &loops);
        }
        Plan {
            merging: MergingPlan::of(rule, layout, automaton, &atoms, optimisations.has(Optimisation::MergedAttempts)),
            totals: TotalsPlan::of(rule, &atoms, optimisations.has(Optimisation::RunningTotals)),
            kept_fields: kept_fields(rule, &atoms, whole_event_field),
            ambiguous: automaton.states.iter().any(|state| is_ambiguous(state, rule, automaton)),
            guards_read_labels: reads_earlier_events || !rule.conditions.is_empty() || !rule.limits.is_empty(),
            steps_in_place: rule.select != Select::Any && optimisations.has(Optimisation::StepsInPlace),
            atoms,
            join_keys,
            order_keys,
            prefetch_values,
            loops,
            sliding_window,
            deferred_search,
        }
    }

    #[inline]
    pub fn join_key(&self, state: StateId) -> Option<JoinKey> {
        self.join_keys.get(state.index()).copied().flatten()
    }

    /// Whether the rule is a sliding window, and an attempt is over once the timers through `time` have fired.
    pub fn has_left_window(&self, first_time: Nanos, time: Nanos) -> bool {
        self.sliding_window.as_ref().is_some_and(|window| window.has_expired(first_time, time))
    }

    /// Whether sorting runs can rule some out for the atom.
    pub fn is_sorted_for(&self, atom: AtomId) -> bool {
        self.order_keys.keys.iter().any(|key| key.tests_of(atom).next().is_some())
    }

    /// What the state's runs are sorted by, if there are many.
    #[inline]
    pub fn order_key(&self, state: StateId) -> Option<&OrderKey> {
        Some(&self.order_keys.keys[(*self.order_keys.by_state.get(state.index())?)?])
    }
}

/// The fields that are read from an event after it has been taken.
fn kept_fields(rule: &Rule, atoms: &[AtomPlan], whole_event_field: Option<FieldId>) -> Vec<FieldId> {
    let mut kept = Vec::from_iter(whole_event_field);
    let splits = atoms.iter().filter_map(|atom| atom.split.as_ref());
    for part in splits.flat_map(|split| &split.per_run) {
        // In an atom's condition, `this` is the event under test, which has not been taken yet.
        kept.extend(part.reads().fields().filter(|read| read.subject != Subject::This).map(|read| read.field));
    }
    for expr in rule.result_expressions() {
        kept.extend(expr.reads().fields().map(|read| read.field));
    }
    kept.sort_unstable();
    kept.dedup();
    kept
}

/// Whether one event can move a run of this state along two edges.
fn is_ambiguous(state: &State, rule: &Rule, automaton: &Automaton) -> bool {
    let positions = state.branches.iter().filter_map(|branch| automaton.position_of(branch));
    let awaited = positions.flat_map(|position| &position.leaves).filter_map(Leaf::atom);
    let mut types: Vec<Option<TypeId>> = awaited.map(|atom| rule.atoms[atom].kind).collect();
    // `None`, an atom of any type, sorts first and overlaps with every other.
    types.sort_unstable();
    types.windows(2).any(|pair| pair[0].is_none() || pair[0] == pair[1])
}
