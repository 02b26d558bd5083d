//! The waiting attempts of all keys. An attempt is just its first event, in its key's queue of starts.

use super::inspect;
use super::queues::{KeyQueues, QueuedEvent};
use crate::compile::plan::DeferredSearchPlan;
use crate::engine::notes;
use crate::engine::observer::{Cause, Note};
use crate::engine::state::events::EventStore;
use crate::engine::state::ids::{AttemptRef, EventNumber, Handle, KeyId};
use crate::engine::state::slab::SideTable;
use crate::engine::state::store::Store;
use crate::engine::turn::Turn;
use crate::event::Nanos;

/// The end of the window around the whole pattern, which is the only duration of a rule that defers its search.
pub const WINDOW_OVER: Cause = Cause::WindowOver(0);

#[inline]
pub fn search_plan_of<'a>(turn: &Turn<'a>) -> &'a DeferredSearchPlan {
    turn.rule
        .plan()
        .deferred_search
        .as_ref()
        .expect("this matcher is chosen only for rules that can defer their search")
}

#[derive(Debug, Default)]
pub struct Attempts {
    pub queues: SideTable<KeyId, KeyQueues>,
    count: usize,
}

impl Attempts {
    #[inline]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn open(&mut self, key: KeyId, start: QueuedEvent, events: &mut EventStore) {
        events.retain(start.event);
        events[start.event].attempt = key.into();
        self.queues.entry(key).starts.push_back(start);
        self.count += 1;
    }

    /// Ends the attempt that began at `event_number`, and says whether there was one.
    #[inline]
    pub fn end(
        &mut self,
        turn: &Turn<'_>,
        store: &mut Store,
        key: KeyId,
        event_number: EventNumber,
        cause: Cause,
    ) -> bool {
        let Some(start) = self.queues[key].remove_start(event_number) else { return false };
        if turn.observer.is_some() {
            self.note_end(turn, store, key, start, cause);
        }
        self.count -= 1;
        store.history.events[start.event].attempt = Handle::NONE;
        store.history.events.release(start.event);
        true
    }

    #[cold]
    fn note_end(&self, turn: &Turn<'_>, store: &mut Store, key: KeyId, start: QueuedEvent, cause: Cause) {
        let veto = inspect::note_furthest(turn, search_plan_of(turn), &self.queues[key], store, key, start);
        // A veto goes unnoticed until the window ends, but it came first.
        let cause = if cause == WINDOW_OVER { veto.unwrap_or(cause) } else { cause };
        let attempt = AttemptRef { key, first_event: start.event };
        notes::closed(turn, store, attempt, cause);
        notes::about(turn, store, attempt, |attempt| Note::Over { attempt });
    }

    /// Ends the key's attempts whose windows end at or before `time`.
    #[inline]
    pub fn expire(&mut self, turn: &Turn<'_>, store: &mut Store, key: KeyId, time: Nanos) {
        let Some(window) = search_plan_of(turn).window else { return };
        while let Some(&start) = self.queues[key].starts.front()
            && store.history.events[start.event].time.saturating_add(window) <= time
        {
            self.end(turn, store, key, start.event_number, WINDOW_OVER);
        }
    }
}
