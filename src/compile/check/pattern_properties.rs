//! Properties of a pattern that do not depend on the events.

use crate::compile::rule::{AtomId, Duration, Length, Pattern};
use crate::event::Nanos;
use crate::syntax::Span;

/// Whether it could be complete with no event and no timer.
pub fn may_be_empty(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Atom(_) | Pattern::Wait(_) | Pattern::Either(_) => false,
        Pattern::Repeat { least, .. } => *least == 0,
        _ => pattern.parts().all(may_be_empty),
    }
}

/// Whether it could be complete with no event.
pub fn may_take_nothing(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Atom(_) => false,
        Pattern::Either(parts) => parts.iter().any(may_take_nothing),
        Pattern::Repeat { least, .. } => *least == 0,
        _ => pattern.parts().all(may_take_nothing),
    }
}

/// The atoms that could take its first event.
pub fn opening_atoms(pattern: &Pattern) -> Vec<AtomId> {
    let mut atoms = if let Pattern::Atom(atom) = pattern { vec![*atom] } else { Vec::new() };
    for part in pattern.parts() {
        atoms.extend(opening_atoms(part));
        if matches!(pattern, Pattern::Chain(_)) && !may_take_nothing(part) {
            break;
        }
    }
    atoms
}

/// A timer that could be the first thing to happen.
pub fn opening_timer(pattern: &Pattern) -> Option<Span> {
    match pattern {
        Pattern::Wait(duration) => Some(duration.span),
        Pattern::Chain(links) => {
            for link in links {
                let timer = opening_timer(&link.step);
                if timer.is_some() || !may_be_empty(&link.step) {
                    return timer;
                }
            }
            None
        }
        Pattern::Both(sides) => {
            let mut first_timer = None;
            for side in sides {
                match opening_timer(side) {
                    Some(timer) => first_timer = first_timer.or(Some(timer)),
                    None if may_be_empty(side) => {}
                    // This side must begin with an event, and the timers of the others count from it.
                    None => return None,
                }
            }
            first_timer
        }
        _ => pattern.parts().find_map(opening_timer),
    }
}

/// The least time that its timers take.
pub fn shortest_duration(pattern: &Pattern) -> Nanos {
    let parts = pattern.parts().map(shortest_duration);
    match pattern {
        Pattern::Wait(Duration { length: Length::Fixed(nanos), .. }) => *nanos,
        Pattern::Either(_) => parts.min().unwrap_or(0),
        Pattern::Both(_) => parts.max().unwrap_or(0),
        Pattern::Repeat { body, least, .. } => shortest_duration(body).saturating_mul((*least).into()),
        _ => parts.fold(0, Nanos::saturating_add),
    }
}
