//! Which `select any` rules can keep just their events, and search for combinations on demand.
//!
//! That needs runs whose future depends on their state alone: no timers, no `;`, no condition on
//! earlier events before the last step, and no window but one around the whole pattern.

use crate::compile::automaton::{Automaton, Guard, Layout, Node, State, Way};
use crate::compile::rule::{AtomId, Rule};
use crate::event::{Header, Nanos, TypeId};

/// A set of a rule's atoms, a bit for each.
pub type Atoms = u64;

#[derive(Debug, Default)]
pub struct Deferral {
    pub window: Option<Nanos>,
    /// The atoms that can take an attempt's first event.
    pub opening: Atoms,
    /// Those of them after which the attempt can still be waiting.
    pub lasting: Atoms,
    /// The atoms that can take a later event.
    pub continuing: Atoms,
    /// The atoms that can take a match's last event.
    pub completing: Atoms,
    pub vetoes: Atoms,
    /// Each atom that names a type, those that are `any`, and those with a condition.
    typed: Vec<(TypeId, Atoms)>,
    untyped: Atoms,
    pub tested: Atoms,
}

impl Deferral {
    pub fn of(rule: &Rule, layout: &Layout, automaton: &Automaton) -> Option<Deferral> {
        let mut outer = layout.node(layout.root());
        while let Node::Unless(body, _) | Node::Where(body, _) = *outer {
            outer = layout.node(body);
        }
        let window = if let Node::Within(_, clock) = outer { Some(clock.span) } else { None };
        let clocks = layout.nodes.iter().filter(|node| matches!(node, Node::Wait(_) | Node::Within(..))).count();
        let tests_early = |way: &Way| way.position.is_some() && way.guards.iter().any(|g| matches!(g, Guard::Where(_)));
        let unfit = |state: &State| state.ways.iter().any(tests_early) || state.watches.iter().any(|w| w.floored);
        if clocks > usize::from(window.is_some())
            || rule.atoms.len() > Atoms::BITS as usize
            || automaton.states.iter().any(unfit)
        {
            return None;
        }

        let mut deferral = Deferral { window, ..Deferral::default() };
        for (number, atom) in rule.atoms.iter().enumerate() {
            match atom.kind {
                Some(kind) => deferral.typed.push((kind, 1 << number)),
                None => deferral.untyped |= 1 << number,
            }
            deferral.tested |= Atoms::from(atom.condition.is_some()) << number;
        }
        let first_states = || automaton.start.targets.iter().map(|target| target.state);
        for (_, _, position) in first_states().flat_map(|state| automaton.waiting(state, !0)) {
            for edge in &position.edges {
                let lasts = edge.arrival.targets.iter().any(|to| automaton.waiting(to.state, !0).next().is_some());
                deferral.opening |= Deferral::set(&edge.takes);
                deferral.lasting |= if lasts { Deferral::set(&edge.takes) } else { 0 };
            }
        }
        for position in &automaton.positions {
            deferral.vetoes |= Deferral::set(&position.idle.vetoes);
            for edge in &position.edges {
                for target in &edge.arrival.targets {
                    let accepts = automaton.state(target.state).accepting != 0;
                    deferral.completing |= if accepts { Deferral::set(&edge.takes) } else { 0 };
                    let onward = automaton.waiting(target.state, !0).flat_map(|(_, _, position)| &position.edges);
                    deferral.continuing |= onward.fold(0, |atoms, edge| atoms | Deferral::set(&edge.takes));
                }
            }
        }
        // With no window, only a veto would free a kept event, and the search does not look for that.
        (window.is_some() || deferral.vetoes == 0).then_some(deferral)
    }

    /// The atoms that the event has the type for. Types come in no order, so this does not branch on them.
    #[inline]
    pub fn of_type(&self, header: &Header) -> Atoms {
        let untyped = self.untyped * Atoms::from(!header.derived);
        self.typed.iter().fold(untyped, |all, &(kind, atoms)| all | (atoms * Atoms::from(kind == header.kind)))
    }

    pub fn set(atoms: &[AtomId]) -> Atoms {
        atoms.iter().fold(0, |set, atom| set | 1 << atom)
    }
}
