//! One key's events, and the attempts that begin at them. An attempt is a pin on its first event.

use crate::compile::plan::{LoopId, SlidingWindowPlan};
use crate::engine::state::events::Take;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{AttemptRef, EventId, Handle, KeyId, LoopSetId};
use crate::engine::state::loops::{LoopEvents, LoopIndex, LoopRange};
use crate::engine::state::store::Store;
use crate::engine::turn::Turn;
use crate::event::Nanos;

pub struct Window<'a> {
    pub turn: &'a Turn<'a>,
    pub plan: &'a SlidingWindowPlan,
    pub store: &'a mut Store,
    key: KeyId,
    set: LoopSetId,
    /// The matcher's count, for all keys.
    waiting: &'a mut usize,
}

/// The events of the attempt that begins at `start`.
#[inline]
pub fn range_from(start: LoopIndex, set: LoopSetId, store: &Store) -> LoopRange {
    let length = store.history.loops[set][0].end().since(start);
    LoopRange { set, loop_id: LoopId::from_index(0), start, length, is_whole: true }
}

impl<'a> Window<'a> {
    #[inline]
    pub fn of(key: KeyId, turn: &'a Turn<'a>, store: &'a mut Store, waiting: &'a mut usize) -> Window<'a> {
        let plan = turn.rule.plan().sliding_window.as_ref().expect("this matcher is chosen only for such rules");
        Window { turn, plan, set: store.loops_of(key, 1), store, key, waiting }
    }

    #[inline]
    pub fn events(&self) -> &LoopEvents {
        &self.store.history.loops[self.set][0]
    }

    #[inline]
    pub fn time_at(&self, index: LoopIndex) -> Nanos {
        self.store.history.events[self.events().get(index).event].time
    }

    pub fn index_of(&self, event: EventId) -> Option<LoopIndex> {
        let stored = &self.store.history.events;
        self.events().index_of(stored[event].event_number, stored)
    }

    pub fn attempt_at(&self, start: LoopIndex) -> AttemptRef {
        AttemptRef { key: self.key, first_event: self.events().get(start).event }
    }

    /// It is good until an attempt ends.
    #[inline]
    pub fn taken_from(&self, start: LoopIndex) -> TakenEvents {
        TakenEvents::uncounted(range_from(start, self.set, self.store))
    }

    /// Every attempt takes the event.
    #[inline]
    pub fn push(&mut self, event: EventId) -> LoopIndex {
        let history = &mut self.store.history;
        let events = &mut history.loops[self.set][0];
        let take = Take { event, atom: self.plan.atom };
        events.push(take, &mut history.events);
        events.end().previous()
    }

    pub fn update_aggregates(&mut self) {
        let history = &mut self.store.history;
        history.loops[self.set][0].update_aggregates(
            self.turn.rule.plan(),
            &history.events,
            history.step_budget.as_ref(),
        );
    }

    #[inline]
    pub fn begin_attempt(&mut self, start: LoopIndex) {
        let history = &mut self.store.history;
        let events = &mut history.loops[self.set][0];
        events.pin(start);
        history.events[events.get(start).event].attempt = self.key.into();
        *self.waiting += 1;
    }

    /// Frees the events that no older attempt holds.
    #[inline]
    pub fn end_attempt(&mut self, start: LoopIndex) {
        let history = &mut self.store.history;
        let events = &mut history.loops[self.set][0];
        events.unpin(start);
        history.events[events.get(start).event].attempt = Handle::NONE;
        events.trim(&mut history.events);
        *self.waiting -= 1;
    }

    /// Ends the oldest attempts for as long as `is_over` holds for their starts, and counts them.
    #[inline]
    pub fn end_oldest_while(&mut self, is_over: impl Fn(&Window<'_>, LoopIndex) -> bool) -> u64 {
        let mut count = 0;
        while let Some(oldest) = self.events().oldest().filter(|&oldest| is_over(self, oldest)) {
            self.end_attempt(oldest);
            count += 1;
        }
        count
    }

    /// Ends the attempts whose windows end at or before `time`.
    #[inline]
    pub fn expire(&mut self, time: Nanos) {
        self.end_oldest_while(|window, start| window.plan.has_expired(window.time_at(start), time));
    }
}
