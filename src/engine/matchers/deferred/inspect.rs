//! Searches that ask about one waiting attempt, for `explain` and for exact tallies.

use foldhash::HashSet;

use super::queues::{KeyQueues, QueuedEvent, atoms_in};
use super::search::{Future, Search};
use crate::compile::plan::DeferredSearchPlan;
use crate::compile::rule::AtomId;
use crate::engine::notes;
use crate::engine::observer::Cause;
use crate::engine::state::history::History;
use crate::engine::state::ids::{AttemptRef, EventNumber, KeyId};
use crate::engine::state::store::Store;
use crate::engine::turn::Turn;

/// Tells the observer how far an attempt gets by taking each event that brings it further.
/// Gives the veto that then cancelled it, if one did.
#[cold]
pub fn note_furthest(
    turn: &Turn<'_>,
    deferred_search: &DeferredSearchPlan,
    queues: &KeyQueues,
    store: &mut Store,
    key: KeyId,
    start: QueuedEvent,
) -> Option<Cause> {
    let automaton = turn.rule.automaton;
    let attempt = AttemptRef { key, first_event: start.event };
    let mut search = Search::new(&turn.rule, deferred_search, EventNumber::END, queues, &mut store.history);
    let mut seen_futures = HashSet::default();
    let mut next = Some(start);
    while let Some(entry) = next {
        let runs = search.take(entry, &mut store.history);
        let mut got_further = false;
        for run in &runs {
            notes::reached(turn, store, attempt, &run.taken);
            if run.open_branches(automaton).next().is_some() {
                got_further |= seen_futures.insert(Future::of(run, automaton));
            }
        }
        search.descend(entry, runs, queues);
        if !got_further {
            search.backtrack(queues, &mut store.history);
        }
        next = if search.depth() > 1 { search.next_event(queues) } else { None };
    }
    let last_closed_at = if search.depth() > 1 { search.closing_numbers().max() } else { None };
    search.cut_to(0, &mut store.history);

    let closed_at = last_closed_at.filter(|&event_number| event_number != EventNumber::END)?;
    let fits_there =
        |&atom: &AtomId| queues.next_for(atom, closed_at).is_some_and(|entry| entry.event_number == closed_at);
    atoms_in(deferred_search.vetoes).find(fits_there).map(Cause::Cancelled)
}

/// Whether vetoes have closed every branch of an attempt, whichever events it takes.
#[cold]
pub fn is_cancelled(
    turn: &Turn<'_>,
    deferred_search: &DeferredSearchPlan,
    queues: &KeyQueues,
    history: &mut History,
    start: QueuedEvent,
) -> bool {
    let mut search = Search::new(&turn.rule, deferred_search, EventNumber::END, queues, history);
    let runs = search.take(start, history);
    search.descend(start, runs, queues);
    while search.depth() > 1 && search.closing_numbers().all(|event_number| event_number != EventNumber::END) {
        match search.next_event(queues) {
            Some(entry) => {
                let runs = search.take(entry, history);
                search.descend(entry, runs, queues);
            }
            None => search.backtrack(queues, history),
        }
    }
    let is_cancelled = search.depth() == 1;
    search.cut_to(0, history);
    is_cancelled
}
