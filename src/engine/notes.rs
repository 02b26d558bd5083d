//! Tells the observer what happens to an attempt. With no observer, each of these costs one test.

use super::observer::{Attempt, Cause, Note};
use super::state::history::{History, Segment, TakenEvents};
use super::state::ids::AttemptRef;
use super::state::store::Store;
use super::turn::Turn;
use crate::compile::plan::Plan;
use crate::compile::rule::AtomId;

/// `note` is called only if there is an observer.
#[inline]
pub fn about<'n>(turn: &Turn<'_>, store: &Store, attempt: AttemptRef, note: impl FnOnce(Attempt) -> Note<'n>) {
    if let Some(observer) = turn.observer {
        let first = &store.history.events[attempt.first_event];
        let context = turn.context(&store.keys[attempt.key].text);
        observer.note(&context, note(Attempt { event_number: first.event_number, time: first.time }));
    }
}

/// See [`Note::Closed`].
#[inline]
pub fn closed(turn: &Turn<'_>, store: &Store, attempt: AttemptRef, cause: Cause) {
    about(turn, store, attempt, |attempt| Note::Closed { attempt, cause });
}

/// See [`Note::Reached`].
#[inline]
pub fn reached(turn: &Turn<'_>, store: &Store, attempt: AttemptRef, taken: &TakenEvents) {
    if turn.observer.is_some() {
        let counts = count_by_atom(taken, &store.history, turn.rule.plan());
        about(turn, store, attempt, |attempt| Note::Reached { attempt, counts: &counts });
    }
}

#[cold]
fn count_by_atom(taken: &TakenEvents, history: &History, plan: &Plan) -> Vec<(AtomId, u32)> {
    let mut counts: Vec<(AtomId, u32)> = Vec::new();
    let mut add = |atom, count| match counts.iter_mut().rfind(|(other, _)| *other == atom) {
        Some((_, total)) => *total += count,
        None => counts.push((atom, count)),
    };
    for segment in history.segments(taken) {
        match segment {
            Segment::Empty => {}
            Segment::One { take, .. } => add(take.atom, 1),
            Segment::Range(range) if let [only] = plan.loops[range.loop_id].atoms[..] => add(only, range.length),
            Segment::Range(_) | Segment::Slice(_) => history.takes_in(segment).for_each(|take| add(take.atom, 1)),
        }
    }
    counts
}
