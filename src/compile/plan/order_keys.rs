//! Chooses the values by which waiting runs are sorted, so that `Tick(price > a.price * 1.1)` finds the runs that it fits
//! without testing the others.

use super::atoms::AtomPlan;
use super::bounded::{BoundedCondition, Bounder};
use crate::compile::automaton::Automaton;
use crate::compile::expr::{Dependency, Expr, ExprKind, Subject};
use crate::compile::ids::{AtomId, LabelId};

/// An atom with more tests than this has only its first looked at.
const MAX_TESTS: usize = 16;

/// A value of a run's earlier events, and the tests that bounds on it can settle.
#[derive(Debug)]
pub struct OrderKey {
    /// As a `where` would read it.
    pub value: Expr,
    tests: Vec<(AtomId, BoundedCondition<()>)>,
}

impl OrderKey {
    /// The atom cannot fit a run unless these all hold.
    pub fn tests_of(&self, atom: AtomId) -> impl Iterator<Item = &BoundedCondition<()>> {
        self.tests.iter().filter(move |(own, _)| *own == atom).map(|(_, test)| test)
    }
}

#[derive(Debug, Default)]
pub struct OrderKeys {
    pub keys: Vec<OrderKey>,
    /// By state, an index into those.
    pub by_state: Vec<Option<usize>>,
}

impl OrderKeys {
    pub fn of(automaton: &Automaton, atoms: &[AtomPlan]) -> OrderKeys {
        let mut keys: Vec<OrderKey> = Vec::new();
        let mut first_keys = vec![None; atoms.len()];
        for (id, atom) in (0..).map(AtomId).zip(atoms) {
            for test in atom.split.iter().flat_map(|split| &split.per_run).take(MAX_TESTS) {
                let Some(value) = earlier_value(test, atom.label) else { continue };
                let test = OneValue { value, own_label: atom.label }.condition(test);
                if !test.can_show(false) {
                    continue;
                }
                let value = as_taken(value);
                let known = keys.iter().rev().take(MAX_TESTS).position(|key| is_same_read(&key.value, &value));
                let index = keys.len() - known.map_or(0, |from_end| from_end + 1);
                if known.is_none() {
                    keys.push(OrderKey { value, tests: Vec::new() });
                }
                keys[index].tests.push((id, test));
                first_keys[id].get_or_insert(index);
            }
        }
        if keys.is_empty() {
            return OrderKeys::default();
        }
        let states = automaton.states.iter();
        let by_state = states.map(|state| state.watches.iter().find_map(|watch| first_keys[watch.atom])).collect();
        OrderKeys { keys, by_state }
    }
}

/// All that the test needs of earlier events: one field that it may read many times, or else one part of it.
fn earlier_value(test: &Expr, own_label: Option<LabelId>) -> Option<&Expr> {
    let is_earlier = |expr: &&Expr| expr.dependency().is_some() && !expr.reads().only_this_event(own_label);
    let mut reads = test.descendants().filter(is_earlier);
    let first = reads.next()?;
    if is_same_read(first, first) && reads.all(|read| is_same_read(first, read)) {
        return Some(first);
    }
    let mut part = test;
    while !reads_only_other_labels(part, own_label) {
        let mut children = part.children().filter(|child| !child.reads().only_this_event(own_label));
        part = children.next().filter(|_| children.next().is_none() && part.dependency().is_none())?;
    }
    Some(part)
}

fn reads_only_other_labels(expr: &Expr, own_label: Option<LabelId>) -> bool {
    expr.descendants().filter_map(Expr::dependency).all(|dependency| match dependency {
        Dependency::Event(Subject::Label(label), _) | Dependency::AllEventsOf(label) => Some(label) != own_label,
        Dependency::Event(Subject::This | Subject::Prev, _) | Dependency::Table => false,
    })
}

fn is_same_read(one: &Expr, other: &Expr) -> bool {
    matches!(one.kind, ExprKind::Read(..)) && one.dependency() == other.dependency()
}

/// What an atom calls `prev` is the last event taken.
fn as_taken(value: &Expr) -> Expr {
    match value.kind {
        ExprKind::Read(Subject::Prev, attribute) => {
            Expr { kind: ExprKind::Read(Subject::This, attribute), span: value.span }
        }
        _ => value.clone(),
    }
}

struct OneValue<'a> {
    value: &'a Expr,
    own_label: Option<LabelId>,
}

impl Bounder for OneValue<'_> {
    type Varying = ();

    fn is_same_for_all(&self, expr: &Expr) -> bool {
        expr.reads().only_this_event(self.own_label)
    }

    fn varying(&mut self, expr: &Expr) -> Option<()> {
        (std::ptr::eq(expr, self.value) || is_same_read(expr, self.value)).then_some(())
    }
}
