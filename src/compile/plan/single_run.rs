//! Whether an attempt can ever have more than one run.

use crate::compile::automaton::{Automaton, Guard, Lane, Leaf, Position, Way};
use crate::compile::rule::{Rule, Select};

/// Whether every attempt has just one run, so that an event adds at most one run to the rule. If unsure, `false`.
pub fn never_forks(rule: &Rule, automaton: &Automaton) -> bool {
    if rule.select == Select::Any || automaton.has_split_states {
        return false;
    }
    for state in &automaton.states {
        for (index, way) in state.ways.iter().enumerate() {
            for (other_index, other) in state.ways.iter().enumerate() {
                if index != other_index && !step_ends_other(way, other, rule, automaton) {
                    return false;
                }
            }
        }
    }
    true
}

/// Whether no run is left on the branch `other` once a step has been taken on the branch `own`.
fn step_ends_other(own: &Way, other: &Way, rule: &Rule, automaton: &Automaton) -> bool {
    let (Some(own_position), Some(other_position)) = (automaton.position_of(own), automaton.position_of(other)) else {
        return true;
    };
    if counts_exclude(own, other) {
        return true;
    }
    !may_move_together(own_position, other_position, rule) && always_beats(own, own_position, other, other_position)
}

/// Whether their guards on a counter cannot both hold, so that the two are never open together.
fn counts_exclude(own: &Way, other: &Way) -> bool {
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
        (Leaf::Atom { atom: a, .. }, Leaf::Atom { atom: b, .. }) => {
            match (rule.atoms[a as usize].kind, rule.atoms[b as usize].kind) {
                (Some(a), Some(b)) => a == b,
                (None, _) | (_, None) => true,
            }
        }
        (Leaf::Timer(_), Leaf::Timer(_)) => true,
        _ => false,
    };
    own.leaves.iter().any(|a| other.leaves.iter().any(|b| overlap(a, b)))
}

/// Whether every step on the branch `own` is sure to decide a choice against the branch `other`.
fn always_beats(own: &Way, own_position: &Position, other: &Way, other_position: &Position) -> bool {
    let defeats_other = |won: &Lane| {
        let race = own.races[won.race as usize];
        other_position.idle.lanes.iter().any(|idle| other.races[idle.race as usize] == race && idle.lane != won.lane)
    };
    own_position.edges.iter().all(|edge| edge.wins.iter().any(|(guards, won)| guards.is_empty() && defeats_other(won)))
}
