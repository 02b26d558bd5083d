//! Whether an attempt can ever have more than one run.

use crate::compile::automaton::{Automaton, Guard, Leaf, Position, Way};
use crate::compile::rule::{Rule, Select};

/// If so, an event adds at most one run to the rule. It errs towards `false`.
pub fn never_forks(rule: &Rule, automaton: &Automaton) -> bool {
    let waiting = |way: &Way| way.position.map(|position| &automaton.positions[position as usize]);
    let leaves_no_rival = |own: &Way, other: &Way| match (waiting(own), waiting(other)) {
        (Some(from), Some(rival)) if !counts_exclude(own, other) => {
            !may_move_together(from, rival, rule) && always_beats((own, from), (other, rival))
        }
        _ => true,
    };
    let is_plain = |ways: &[Way]| {
        let mut pairs = (0..ways.len()).flat_map(|own| (0..ways.len()).map(move |other| (own, other)));
        pairs.all(|(own, other)| own == other || leaves_no_rival(&ways[own], &ways[other]))
    };
    rule.select != Select::Any
        && !automaton.has_split_states
        && automaton.states.iter().all(|state| is_plain(&state.ways))
}

fn counts_exclude(own: &Way, other: &Way) -> bool {
    let exclude = |a: &Guard, b: &Guard| match (*a, *b) {
        (Guard::Count { register, least, most }, Guard::Count { register: same, least: from, most: to }) => {
            register == same && (most < from || to < least)
        }
        _ => false,
    };
    own.guards.iter().any(|a| other.guards.iter().any(|b| exclude(a, b)))
}

fn may_move_together(own: &Position, other: &Position, rule: &Rule) -> bool {
    let overlap = |a: &Leaf, b: &Leaf| match (*a, *b) {
        (Leaf::Atom { atom: a, .. }, Leaf::Atom { atom: b, .. }) => {
            rule.atoms[a as usize].kind.zip(rule.atoms[b as usize].kind).is_none_or(|(a, b)| a == b)
        }
        (Leaf::Timer(_), Leaf::Timer(_)) => true,
        _ => false,
    };
    own.leaves.iter().any(|a| other.leaves.iter().any(|b| overlap(a, b)))
}

/// Each step from the first wins a race that the second stands idle in.
fn always_beats((own, from): (&Way, &Position), (other, rival): (&Way, &Position)) -> bool {
    from.edges.iter().all(|edge| {
        edge.wins.iter().filter(|(guards, _)| guards.is_empty()).any(|(_, won)| {
            let race = own.races[won.race as usize];
            rival.idle.lanes.iter().any(|idle| other.races[idle.race as usize] == race && idle.lane != won.lane)
        })
    })
}
