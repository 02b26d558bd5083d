//! The matcher for sliding windows, such as `a: A+ within 1m where distinct(a.user) > 5`.
//!
//! It keeps each key's events as a shared loop does, but no runs: an attempt has taken all the events from its first on.
//! Attempts expire when their key is next seen. It makes no notes of steps, so an observed engine does not use it.

mod search;
mod window;

use search::Search;
use window::{Window, range_from};

use super::interface::{Matcher, Resources};
use crate::compile::plan::Plan;
use crate::compile::rule::Report;
use crate::engine::notes;
use crate::engine::reporter::Reporter;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{AttemptRef, EventId, Handle, KeyId, LoopSetId};
use crate::engine::state::loops::{LoopIndex, LoopRange};
use crate::engine::state::rule::Size;
use crate::engine::state::store::Store;
use crate::engine::timers::Alarms;
use crate::engine::turn::Turn;
use crate::engine::versions::EventMark;
use crate::event::Nanos;

#[derive(Debug, Default)]
pub struct SlidingWindow {
    waiting: usize,
    /// By key.
    alarms: Alarms,
}

impl SlidingWindow {
    pub fn applies(plan: &Plan) -> bool {
        plan.sliding_window.is_some()
    }

    /// The events of a waiting attempt.
    pub fn range_of(first_event: EventId, store: &Store) -> LoopRange {
        let first = &store.history.events[first_event];
        let set = store.keys[first.attempt.key()].loops;
        let start = store.history.loops[set][0].index_of(first.event_number, &store.history.events);
        range_from(start.expect("a waiting attempt is among its key's events"), set, store)
    }

    /// Adds a saved attempt, after the older ones of its key. Only the oldest has its `events` read. `None` if they do not
    /// fit together.
    pub fn restore(
        &mut self,
        turn: &Turn<'_>,
        store: &mut Store,
        attempt: AttemptRef,
        events: impl FnOnce() -> Option<Vec<EventId>>,
    ) -> Option<()> {
        let is_oldest = store.keys[attempt.key].loops == LoopSetId::NONE;
        let mut window = Window::of(attempt.key, turn, store, &mut self.waiting);
        if is_oldest {
            let stored = &window.store.history.events;
            let events = events().filter(|events| events.first() == Some(&attempt.first_event))?;
            if !events.is_sorted_by(|&earlier, &later| stored[earlier].event_number < stored[later].event_number) {
                return None;
            }
            events.into_iter().for_each(|event| _ = window.push(event));
        }
        let is_new = window.store.history.events[attempt.first_event].attempt == Handle::NONE;
        window.begin_attempt(window.index_of(attempt.first_event).filter(|_| is_new)?);
        Some(())
    }

    fn end_attempt(&mut self, turn: &Turn<'_>, store: &mut Store, first_event: EventId) -> KeyId {
        let (key, range) =
            (store.history.events[first_event].attempt.key(), SlidingWindow::range_of(first_event, store));
        Window::of(key, turn, store, &mut self.waiting).end_attempt(range.start);
        key
    }
}

impl Matcher for SlidingWindow {
    #[inline]
    fn size(&self) -> Size {
        Size { runs: self.waiting, events: 0 }
    }

    #[inline]
    fn alarms(&self) -> &Alarms {
        &self.alarms
    }

    fn on_event(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId, opens: bool) {
        let mut window = Window::of(key, turn, resources.store, &mut self.waiting);
        window.expire(turn.timers_fired_through);
        let is_wanted =
            opens || (window.events().oldest().is_some() && turn.may_fit(window.plan.atom, &window.store.history));
        if let Some(event) = turn.event.filter(|_| is_wanted) {
            let event = turn.store_event(event, window.store);
            let index = window.push(event);
            if opens {
                window.begin_attempt(index);
            }
            let search = Search::of(&mut window);
            resources.reporter.count_visits(turn, search.tested);
            let has_most = |window: &Window<'_>, start| window.events().end().since(start) >= window.plan.most;
            // One that has all the events that it may have, and no match, is over before any detection could end it.
            window.end_oldest_while(|window, start| has_most(window, start) && search.starts.first() != Some(&start));
            if resources.reporter.is_muted {
                resources.reporter.state.tally.ended_by_detection += window.end_oldest_while(has_most);
            } else if !search.starts.is_empty() {
                report(&mut window, &mut resources.reporter, &search.starts);
            }
        }
        self.tidy_key(turn, resources, key);
    }

    fn on_timers(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, targets: &[Handle]) {
        for &target in targets {
            if self.alarms.take(turn.timer(turn.now, target)) {
                Window::of(target.key(), turn, resources.store, &mut self.waiting).expire(turn.now);
                self.tidy_key(turn, resources, target.key());
            }
        }
    }

    fn is_stale(&self, turn: &Turn<'_>, first_time: Nanos) -> bool {
        turn.rule.plan().has_left_window(first_time, turn.timers_fired_through)
    }

    fn drop_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) -> KeyId {
        self.end_attempt(turn, resources.store, first_event)
    }

    fn end_holders(
        &mut self,
        turn: &Turn<'_>,
        resources: &mut Resources<'_>,
        key: KeyId,
        is_used: &dyn Fn(EventMark) -> bool,
    ) -> u64 {
        let mut window = Window::of(key, turn, resources.store, &mut self.waiting);
        window.expire(turn.timers_fired_through);
        let Some(oldest) = window.events().oldest() else { return 0 };
        let kind = turn.rule.definition.atoms[window.plan.atom].kind;
        let mut indexes = (0..window.events().end().since(oldest)).map(|offset| oldest.plus(offset));
        let Some(last_used) = indexes.rfind(|&index| is_used((window.time_at(index), kind))) else { return 0 };
        window.end_oldest_while(|_, start| !last_used.is_before(start))
    }

    fn review_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) {
        let first = &resources.store.history.events[first_event];
        if self.is_stale(turn, first.time) {
            self.end_attempt(turn, resources.store, first_event);
            return;
        }
        let attempt = AttemptRef { key: first.attempt.key(), first_event };
        let taken = TakenEvents::uncounted(SlidingWindow::range_of(first_event, resources.store));
        notes::reached(turn, resources.store, attempt, &taken);
    }

    /// Events do most of the expiring, so the key's alarm is only for when its last event leaves the window.
    #[inline]
    fn tidy_key(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId) {
        let window = Window::of(key, turn, resources.store, &mut self.waiting);
        let Some(oldest) = window.events().oldest() else {
            self.alarms.clear(key.into());
            resources.store.free_loops(key);
            resources.store.keys.remove(key);
            return;
        };
        if !self.alarms.is_set(key.into()) {
            // In a damaged snapshot the oldest can be the later. An alarm that expired nothing would fire for ever.
            let latest_time = window.time_at(window.events().end().previous()).max(window.time_at(oldest));
            self.alarms.set(turn.timer(window.plan.deadline(latest_time).max(turn.now), key), resources.timers);
        }
    }
}

/// Every attempt has the latest event, so a detection that uses its events up ends them all.
fn report(window: &mut Window<'_>, reporter: &mut Reporter<'_>, starts: &[LoopIndex]) {
    for &start in starts {
        reporter.report(window.turn, window.store, window.attempt_at(start), &window.taken_from(start));
        window.end_attempt(start);
    }
    if window.turn.rule.definition.report != Report::Each {
        reporter.state.tally.ended_by_detection += window.end_oldest_while(|_, _| true);
    }
}
