//! Whether an attempt can ever have more than one run.

use crate::compile::automaton::{Arm, Automaton, Branch, Guard, Leaf, Position};
use crate::compile::rule::{Rule, Select};

/// Whether every attempt has just one run, so that an event adds at most one run to the rule. If unsure, `false`.
pub fn has_single_run(rule: &Rule, automaton: &Automaton) -> bool {
    if rule.select == Select::Any || automaton.has_split_states {
        return false;
    }
    for state in &automaton.states {
        for (index, branch) in state.branches.iter().enumerate() {
            for (other_index, other) in state.branches.iter().enumerate() {
                if index != other_index && !step_ends_other(branch, other, rule, automaton) {
                    return false;
                }
            }
        }
    }
    true
}

/// Whether no run is left on the branch `other` once a step has been taken on the branch `own`.
fn step_ends_other(own: &Branch, other: &Branch, rule: &Rule, automaton: &Automaton) -> bool {
    let (Some(own_position), Some(other_position)) = (automaton.position_of(own), automaton.position_of(other)) else {
        return true;
    };
    if counts_exclude(own, other) {
        return true;
    }
    !may_move_together(own_position, other_position, rule) && always_beats(own, own_position, other, other_position)
}

/// Whether their guards on a counter cannot both hold, so that the two are never open together.
fn counts_exclude(own: &Branch, other: &Branch) -> bool {
    let exclude = |a: &Guard, b: &Guard| match (*a, *b) {
        (
            Guard::Count { register, least, most },
            Guard::Count { register: other_register, least: other_least, most: other_most },
        ) => register == other_register && (most < other_least || other_most < least),
        _ => false,
    };
    own.guards.iter().any(|a| other.guards.iter().any(|b| exclude(a, b)))
}

/// Whether one event, or one instant, could move both.
fn may_move_together(own: &Position, other: &Position, rule: &Rule) -> bool {
    let overlap = |a: &Leaf, b: &Leaf| match (*a, *b) {
        (Leaf::Atom { atom: a, .. }, Leaf::Atom { atom: b, .. }) => match (rule.atoms[a].kind, rule.atoms[b].kind) {
            (Some(a), Some(b)) => a == b,
            (None, _) | (_, None) => true,
        },
        (Leaf::Timer(_), Leaf::Timer(_)) => true,
        _ => false,
    };
    own.leaves.iter().any(|a| other.leaves.iter().any(|b| overlap(a, b)))
}

/// Whether every step on the branch `own` is sure to decide a choice against the branch `other`.
fn always_beats(own: &Branch, own_position: &Position, other: &Branch, other_position: &Position) -> bool {
    let defeats_other = |won: &Arm| {
        let choice = own.choices[won.choice as usize];
        other_position.idle.arms.iter().any(|idle| other.choices[idle.choice as usize] == choice && idle.arm != won.arm)
    };
    own_position.edges.iter().all(|edge| edge.wins.iter().any(|(guards, won)| guards.is_empty() && defeats_other(won)))
}
