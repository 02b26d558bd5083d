//! Chooses the values by which waiting runs are indexed, so that `Paid(id == order.id)` finds its run with one lookup.

use super::atoms::{AtomPlan, JoinKey};
use crate::compile::automaton::State;
use crate::compile::expr::{Expr, ExprKind, Subject};
use crate::event::TypeId;
use crate::syntax::Span;

/// Choosing among the equalities of a state is quadratic, so no more than this are considered.
const MAX_CANDIDATES: usize = 64;

/// The earlier value that most of a state's atoms test for equality. On a tie, the first written.
pub fn choose(state: &State, atoms: &[AtomPlan]) -> Option<JoinKey> {
    let equalities = state.watches.iter().flat_map(|watch| atoms[watch.atom].equalities());
    let candidates: Vec<JoinKey> = equalities.map(|(key, _)| *key).take(MAX_CANDIDATES).collect();
    let uses = |key: &JoinKey| candidates.iter().filter(|other| *other == key).count();
    // `max_by_key` takes the last of equals.
    candidates.iter().rev().copied().max_by_key(uses)
}

/// For each atom that looks runs up by `key`, or gives `key` its value: the atom's type, and that value.
pub fn prefetch_values(key: JoinKey, atoms: &[AtomPlan]) -> Vec<(Option<TypeId>, Expr)> {
    let mut values = Vec::new();
    for atom in atoms {
        if let Some((_, value)) = atom.equalities().iter().find(|(tested, _)| *tested == key) {
            values.push((atom.kind, value.clone()));
        } else if atom.label == Some(key.label) {
            let own_value = Expr { kind: ExprKind::Read(Subject::This, key.attribute), span: Span::default() };
            values.push((atom.kind, own_value));
        }
    }
    values
}
