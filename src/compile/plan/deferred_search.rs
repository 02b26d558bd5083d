//! Which `select any` rules can keep just their events, and search for combinations on demand.
//!
//! That needs runs whose future depends on their state alone: no timers, no `;`, no condition on
//! earlier events before the last step, and no window but one around the whole pattern.

use crate::compile::automaton::{Automaton, Branch, BranchSet, Guard, Node, PatternLayout, State};
use crate::compile::rule::{AtomId, Rule};
use crate::event::{Header, Nanos, TypeId};

/// A set of a rule's atoms, a bit for each.
pub type AtomSet = u64;

#[derive(Debug, Default)]
pub struct DeferredSearchPlan {
    /// The `within` around the whole pattern.
    pub window: Option<Nanos>,
    /// The atoms that can take an attempt's first event.
    pub opening: AtomSet,
    /// Those of them after which the attempt can still be waiting.
    pub lasting: AtomSet,
    /// The atoms that can take a later event.
    pub continuing: AtomSet,
    /// The atoms that can take a match's last event.
    pub completing: AtomSet,
    /// The atoms of `not` and `unless`, which end attempts.
    pub vetoes: AtomSet,
    /// Each atom that names a type, with that type.
    typed: Vec<(TypeId, AtomSet)>,
    /// The atoms that are `any`.
    untyped: AtomSet,
    /// The atoms that have a condition.
    pub tested: AtomSet,
}

impl DeferredSearchPlan {
    /// `None` if the rule cannot be matched by a deferred search.
    pub fn of(rule: &Rule, layout: &PatternLayout, automaton: &Automaton) -> Option<DeferredSearchPlan> {
        let window = layout.outer_window().map(|window| window.span);
        let clocks = layout.nodes.iter().filter(|node| matches!(node, Node::Wait(_) | Node::Within(..))).count();
        let has_other_clocks = clocks > usize::from(window.is_some());
        if has_other_clocks
            || !rule.limits.is_empty()
            || rule.atoms.len() > AtomSet::BITS as usize
            || automaton.states.iter().any(depends_on_history)
        {
            return None;
        }
        let mut plan = DeferredSearchPlan { window, ..DeferredSearchPlan::default() };
        plan.classify_by_type(rule);
        plan.classify_by_place(automaton);
        // With no window, only a veto would free a kept event, and the search does not look for that.
        if window.is_none() && plan.vetoes != 0 {
            return None;
        }
        Some(plan)
    }

    fn classify_by_type(&mut self, rule: &Rule) {
        for (number, atom) in rule.atoms.iter().enumerate() {
            let bit = 1 << number;
            match atom.kind {
                Some(kind) => self.typed.push((kind, bit)),
                None => self.untyped |= bit,
            }
            if atom.condition.is_some() {
                self.tested |= bit;
            }
        }
    }

    fn classify_by_place(&mut self, automaton: &Automaton) {
        let positions_of = |state| automaton.waiting(state, BranchSet::MAX).map(|(_, _, position)| position);
        let edges_from = |state| positions_of(state).flat_map(|position| &position.edges);
        for edge in automaton.start.targets.iter().flat_map(|first| edges_from(first.state)) {
            self.opening |= DeferredSearchPlan::set(&edge.takes);
            if edge.arrival.targets.iter().any(|target| positions_of(target.state).next().is_some()) {
                self.lasting |= DeferredSearchPlan::set(&edge.takes);
            }
        }
        for position in &automaton.positions {
            self.vetoes |= DeferredSearchPlan::set(&position.idle.vetoes);
            for edge in &position.edges {
                for target in &edge.arrival.targets {
                    if automaton.state(target.state).accepting != 0 {
                        self.completing |= DeferredSearchPlan::set(&edge.takes);
                    }
                    for next_edge in edges_from(target.state) {
                        self.continuing |= DeferredSearchPlan::set(&next_edge.takes);
                    }
                }
            }
        }
    }

    /// The atoms whose type the event has. It multiplies instead of branching, because types are hard to predict.
    #[inline]
    pub fn of_type(&self, header: &Header) -> AtomSet {
        let untyped = self.untyped * AtomSet::from(!header.derived);
        self.typed.iter().fold(untyped, |all, &(kind, atoms)| all | (atoms * AtomSet::from(kind == header.kind)))
    }

    pub fn set(atoms: &[AtomId]) -> AtomSet {
        atoms.iter().fold(0, |set, atom| set | 1 << atom.0)
    }
}

/// Whether a run's earlier events matter here: through a `;`, or a `where` before the end of the pattern.
fn depends_on_history(state: &State) -> bool {
    let has_early_where = |branch: &Branch| {
        branch.position.is_some() && branch.guards.iter().any(|guard| matches!(guard, Guard::Where(_)))
    };
    state.branches.iter().any(has_early_where) || state.watches.iter().any(|watch| watch.follows_semicolon)
}
