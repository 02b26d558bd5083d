//! The matcher for `select any`, which keeps events instead of their combinations.
//!
//! Each key has a queue for each atom, of the events that fit it. All the runs in one state would have the same future,
//! so the queues stand for them all. The combinations are searched only when an event can complete a match.

mod attempts;
mod inspect;
mod queues;
mod report;
mod search;

use std::collections::VecDeque;

use attempts::{Attempts, WINDOW_OVER, search_plan_of};
pub use queues::QueuedEvent;
use queues::{KeyQueues, atoms_in};

use super::interface::{Matcher, Resources};
use crate::compile::plan::Plan;
use crate::compile::rule::{AtomId, ConditionId};
use crate::engine::notes;
use crate::engine::observer::{Cause, Note};
use crate::engine::state::ids::{AttemptRef, EventId, EventNumber, Handle, KeyId};
use crate::engine::state::rule::Size;
use crate::engine::timers::Alarms;
use crate::engine::turn::Turn;
use crate::engine::versions::EventMark;
use crate::event::Nanos;
use crate::optimisations::Optimisation;

#[derive(Debug, Default)]
pub struct DeferredSearch {
    pub attempts: Attempts,
    /// By key.
    alarms: Alarms,
}

impl DeferredSearch {
    /// The rule is `select any`, and the future of each run depends on its state alone.
    pub fn applies(plan: &Plan) -> bool {
        plan.deferred_search.is_some()
    }
}

impl Matcher for DeferredSearch {
    #[inline]
    fn size(&self) -> Size {
        Size { runs: self.attempts.count(), events: 0 }
    }

    #[inline]
    fn alarms(&self) -> &Alarms {
        &self.alarms
    }

    fn on_event(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId, opens: bool) {
        let Some(event) = turn.event else { return };
        let deferred_search = search_plan_of(turn);
        let store = &mut *resources.store;
        // A new key may have no queues yet.
        self.attempts.queues.entry(key);
        self.attempts.expire(turn, store, key, turn.now.saturating_sub(1));

        let mut fits = deferred_search.of_type(&event.header);
        for atom in atoms_in(fits & deferred_search.tested) {
            if !turn.may_fit(atom, &store.history) {
                fits &= !(1 << atom.0);
            }
        }
        let entry = QueuedEvent { event: turn.store_event(event, store), event_number: turn.event_number, fits };
        let queues = &mut self.attempts.queues[key];
        if !queues.starts.is_empty() {
            queues.push(entry, fits & (deferred_search.continuing | deferred_search.vetoes), &mut store.history.events);
        }
        let opening = fits & deferred_search.opening;
        if opens && opening != 0 {
            self.attempts.open(key, entry, &mut store.history.events);
            let first_atom = [AtomId(opening.trailing_zeros())];
            let attempt = AttemptRef { key, first_event: entry.event };
            notes::about(turn, store, attempt, |attempt| Note::Took { attempt, atoms: &first_atom });
        }
        if fits & deferred_search.completing != 0 && !resources.reporter.is_muted {
            report::report_matches(turn, &mut self.attempts, resources, key, entry);
        }
        // An attempt that can only match with its first event alone has had its chance.
        if opening != 0 && fits & deferred_search.lasting == 0 {
            self.attempts.end(turn, resources.store, key, entry.event_number, Cause::ConditionFalse(ConditionId(0)));
        }
        self.tidy_key(turn, resources, key);
    }

    fn on_timers(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, targets: &[Handle]) {
        for &target in targets {
            if self.alarms.take(turn.timer(turn.now, target)) {
                self.attempts.expire(turn, resources.store, target.key(), turn.now);
                self.tidy_key(turn, resources, target.key());
            }
        }
    }

    fn is_stale(&self, turn: &Turn<'_>, first_time: Nanos) -> bool {
        search_plan_of(turn).window.is_some_and(|window| first_time.saturating_add(window) < turn.now)
    }

    fn drop_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) -> KeyId {
        let first = &resources.store.history.events[first_event];
        let key = first.attempt.key();
        let event_number = first.event_number;
        self.attempts.end(turn, resources.store, key, event_number, Cause::Dropped);
        key
    }

    /// Runs that skip the event go on, so only the attempts that began with it end.
    fn end_holders(
        &mut self,
        turn: &Turn<'_>,
        resources: &mut Resources<'_>,
        key: KeyId,
        is_used: &dyn Fn(EventMark) -> bool,
    ) -> u64 {
        let events = &resources.store.history.events;
        let is_queued_used = |entry: &QueuedEvent| {
            atoms_in(entry.fits).any(|atom| is_used((events[entry.event].time, turn.rule.definition.atoms[atom].kind)))
        };
        let queues = &self.attempts.queues[key];
        let used = |queue: &VecDeque<QueuedEvent>| -> Vec<EventNumber> {
            queue.iter().filter(|entry| is_queued_used(entry)).map(|entry| entry.event_number).collect()
        };
        let starts = used(&queues.starts);
        let continuing = atoms_in(search_plan_of(turn).continuing);
        let later: Vec<_> =
            continuing.filter_map(|atom| Some((atom, used(queues.by_atom.get(atom.index())?)))).collect();
        for &event_number in &starts {
            self.attempts.end(turn, resources.store, key, event_number, Cause::Detection);
        }
        for (atom, event_numbers) in later {
            for event_number in event_numbers {
                self.attempts.queues[key].remove_for(atom, event_number, &mut resources.store.history.events);
            }
        }
        starts.len() as u64
    }

    fn review_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) {
        let deferred_search = search_plan_of(turn);
        let store = &mut *resources.store;
        let first = &store.history.events[first_event];
        let key = first.attempt.key();
        let queues = &self.attempts.queues[key];
        let start = queues.next_start(first.event_number).expect("a waiting attempt is among its key's starts");
        let has_expired = deferred_search.window.is_some_and(|window| first.time.saturating_add(window) <= turn.now);
        if has_expired || inspect::is_cancelled(turn, deferred_search, queues, &mut store.history, start) {
            self.attempts.end(turn, store, key, start.event_number, WINDOW_OVER);
        } else if turn.observer.is_some() {
            inspect::note_furthest(turn, deferred_search, queues, store, key, start);
        }
    }

    /// Events do most of the expiring, so the key's alarm is only for when its last attempt's window ends.
    #[inline]
    fn tidy_key(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId) {
        let store = &mut *resources.store;
        let queues = &mut self.attempts.queues[key];
        queues.trim(&mut store.history.events, turn.rule.program.optimisations.has(Optimisation::Memos));
        let (Some(oldest), Some(newest)) = (queues.starts.front(), queues.starts.back()) else {
            *queues = KeyQueues::default();
            self.alarms.clear(key.into());
            store.keys.remove(key);
            return;
        };
        if let Some(window) = search_plan_of(turn).window {
            // In a damaged snapshot the oldest can be the later. An alarm that expired nothing would fire for ever.
            let events = &store.history.events;
            let due = events[newest.event].time.max(events[oldest.event].time).saturating_add(window);
            self.alarms.set(turn.timer(due, key), resources.timers);
        }
    }
}
