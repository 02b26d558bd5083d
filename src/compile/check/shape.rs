//! What a pattern could do, whatever the events.

use crate::compile::rule::Pattern;
use crate::event::Nanos;
use crate::syntax::Span;

impl Pattern {
    /// The patterns directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = &Pattern> {
        let (links, others) = match self {
            Pattern::Atom(_) | Pattern::Wait(_) | Pattern::Not(_) => (&[][..], &[][..]),
            Pattern::Chain(links) => (&links[..], &[][..]),
            Pattern::Either(parts) | Pattern::Both(parts) => (&[][..], &parts[..]),
            Pattern::Repeat { body, .. }
            | Pattern::Within(body, _)
            | Pattern::Unless(body, _)
            | Pattern::Where(body, _) => (&[][..], std::slice::from_ref(&**body)),
        };
        links.iter().map(|link| &link.step).chain(others)
    }
}

/// Visits a pattern and all those inside it.
pub fn walk<'p>(pattern: &'p Pattern, visit: &mut impl FnMut(&'p Pattern)) {
    visit(pattern);
    pattern.parts().for_each(|part| walk(part, visit));
}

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

/// A timer that could be the first thing to happen.
pub fn opening_timer(pattern: &Pattern) -> Option<Span> {
    let mut found = None;
    match pattern {
        Pattern::Wait(duration) => found = Some(duration.span),
        Pattern::Chain(links) => {
            for link in links {
                found = opening_timer(&link.step);
                if found.is_some() || !may_be_empty(&link.step) {
                    break;
                }
            }
        }
        Pattern::Both(sides) => {
            for side in sides {
                match opening_timer(side) {
                    Some(timer) => found = found.or(Some(timer)),
                    None if may_be_empty(side) => {}
                    None => return None,
                }
            }
        }
        _ => found = pattern.parts().find_map(opening_timer),
    }
    found
}

/// The least time that its timers take.
pub fn shortest(pattern: &Pattern) -> Nanos {
    let parts = pattern.parts().map(shortest);
    match pattern {
        Pattern::Wait(duration) => duration.nanos,
        Pattern::Either(_) => parts.min().unwrap_or(0),
        Pattern::Both(_) => parts.max().unwrap_or(0),
        Pattern::Repeat { body, least, .. } => shortest(body).saturating_mul((*least).into()),
        _ => parts.fold(0, Nanos::saturating_add),
    }
}
