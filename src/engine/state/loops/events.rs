//! The events that one loop has taken for one key. Each attempt in the loop holds a range of them.

use std::collections::VecDeque;

use super::aggregates::RunningAggregate;
use crate::compile::expr::StepBudget;
use crate::compile::plan::{LoopId, Plan};
use crate::engine::state::events::{EventStore, StoredEventScope, Take};
use crate::engine::state::ids::{EventNumber, LoopSetId};
use crate::event::Value;
use crate::prefetch::fetch;

/// Counts a loop's events from its very first, and wraps around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopIndex(u32);

impl LoopIndex {
    /// Starting just short of the wrap makes every test cross it.
    const FIRST: LoopIndex = LoopIndex(u32::MAX - 2);

    #[inline]
    pub fn plus(self, count: u32) -> LoopIndex {
        LoopIndex(self.0.wrapping_add(count))
    }

    #[inline]
    pub fn previous(self) -> LoopIndex {
        LoopIndex(self.0.wrapping_sub(1))
    }

    /// How many events it is after `earlier`.
    #[inline]
    pub fn since(self, earlier: LoopIndex) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    #[inline]
    pub fn is_before(self, other: LoopIndex) -> bool {
        self.since(other).cast_signed() < 0
    }
}

/// Consecutive events of one loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopRange {
    pub set: LoopSetId,
    pub start: LoopIndex,
    pub length: u32,
    pub loop_id: LoopId,
    /// It is all that its run has taken from this loop.
    pub is_whole: bool,
}

impl LoopRange {
    #[inline]
    pub fn end(self) -> LoopIndex {
        self.start.plus(self.length)
    }

    #[inline]
    pub fn is_followed_by(self, next: LoopRange) -> bool {
        self.loop_id == next.loop_id && self.end() == next.start
    }
}

#[derive(Debug)]
struct Entry {
    take: Take,
    /// How many ranges start here.
    pins: u32,
}

#[derive(Debug)]
pub struct LoopEvents {
    first: LoopIndex,
    entries: VecDeque<Entry>,
    /// The entries that `disjoint` detections have used in this turn, in order.
    consumed: Vec<LoopIndex>,
    /// Empty until they are first updated, since most keys never need them.
    aggregates: Vec<RunningAggregate>,
    /// How many of the entries, from the oldest, they have had.
    aggregated: u32,
}

impl LoopEvents {
    pub fn new() -> LoopEvents {
        LoopEvents {
            first: LoopIndex::FIRST,
            entries: VecDeque::new(),
            consumed: Vec::new(),
            aggregates: Vec::new(),
            aggregated: 0,
        }
    }

    #[inline]
    pub fn end(&self) -> LoopIndex {
        self.first.plus(self.entries.len() as u32)
    }

    /// `None` if it has no entry.
    #[inline]
    pub fn oldest(&self) -> Option<LoopIndex> {
        if self.entries.is_empty() { None } else { Some(self.first) }
    }

    pub fn index_of(&self, event_number: EventNumber, events: &EventStore) -> Option<LoopIndex> {
        let offset = self.entries.binary_search_by_key(&event_number, |entry| events[entry.take.event].event_number);
        Some(self.first.plus(offset.ok()? as u32))
    }

    /// The index's position among the entries that are still kept.
    #[inline]
    pub fn offset(&self, index: LoopIndex) -> usize {
        index.since(self.first) as usize
    }

    #[inline]
    pub fn get(&self, index: LoopIndex) -> Take {
        self.entries[self.offset(index)].take
    }

    /// Prefetches what the next event will read first.
    #[inline]
    pub fn fetch_ends(&self) {
        self.entries.front().into_iter().chain(self.entries.back()).for_each(fetch);
        self.aggregates.iter().for_each(fetch);
    }

    /// Prefetches what those lead to.
    #[inline]
    pub fn fetch_oldest_event(&self, events: &EventStore) {
        self.entries.front().inspect(|oldest| fetch(&events[oldest.take.event]));
        for aggregate in &self.aggregates {
            if let RunningAggregate::Distinct(distinct) = aggregate {
                fetch(&**distinct);
            }
        }
    }

    pub fn memory(&self) -> usize {
        let of_aggregates: usize = self.aggregates.iter().map(RunningAggregate::memory).sum();
        size_of::<LoopEvents>() + self.entries.len() * size_of::<Entry>() + of_aggregates
    }

    /// `None` unless it has had every entry.
    #[inline]
    pub(super) fn aggregate(&self, index: usize) -> Option<&RunningAggregate> {
        self.aggregates.get(index).filter(|_| self.aggregated as usize == self.entries.len())
    }

    /// The most that a `count` or a `distinct` can be from an offset on, if each entry that it has not had adds one.
    #[inline]
    pub(super) fn count_at_most(&self, index: usize, offset: usize) -> f64 {
        let aggregated = self.aggregated as usize;
        let counted =
            self.aggregates.get(index).filter(|_| offset < aggregated).and_then(|it| it.bounds(offset, offset));
        match counted {
            Some(counted) => counted.high + (self.entries.len() - aggregated) as f64,
            None => (self.entries.len() - offset) as f64,
        }
    }

    pub fn all_takes(&self) -> impl Iterator<Item = Take> {
        self.entries.iter().map(|entry| entry.take)
    }

    /// Appends `take` unless it is the last entry already, and gives its index. Gives `None` if another atom of the
    /// loop has taken the same event.
    #[inline]
    pub fn record(
        &mut self,
        take: Take,
        plan: &Plan,
        events: &mut EventStore,
        step_budget: Option<&StepBudget>,
    ) -> Option<LoopIndex> {
        match self.entries.back() {
            Some(last) if last.take == take => {}
            Some(last) if last.take.event == take.event => return None,
            _ => {
                self.push(take, events);
                self.update_aggregates(plan, events, step_budget);
            }
        }
        Some(self.end().previous())
    }

    /// Appends a take of a later event than any that it has, and leaves the aggregates as they are.
    #[inline]
    pub fn push(&mut self, take: Take, events: &mut EventStore) {
        events.retain(take.event);
        events[take.event].is_shared = true;
        self.entries.push_back(Entry { take, pins: 0 });
    }

    /// Gives them the entries that they have not had. They are not made for just one entry.
    #[inline]
    pub fn update_aggregates(&mut self, plan: &Plan, events: &EventStore, step_budget: Option<&StepBudget>) {
        let Some(own) = self.entries.back().and_then(|last| plan.atoms[last.take.atom].in_loop) else { return };
        let own = &plan.loops[own];
        if self.aggregates.is_empty() {
            if self.entries.len() == 1 || own.aggregates.is_empty() {
                return;
            }
            self.aggregates = own.aggregates.iter().map(RunningAggregate::new).collect();
        }
        let first_new = std::mem::replace(&mut self.aggregated, self.entries.len() as u32) as usize;
        for Entry { take, .. } in self.entries.range(first_new..) {
            let scope = StoredEventScope { events, event: take.event, kept: &plan.kept_fields, step_budget };
            for (running, planned) in self.aggregates.iter_mut().zip(&own.aggregates) {
                running.push(planned, |measure| match &measure.operand {
                    _ if plan.atoms[take.atom].label != Some(measure.label) => Value::Missing,
                    Some(operand) => operand.value(&scope),
                    None => Value::Bool(true),
                });
            }
        }
    }

    /// Whether some range starts there.
    pub fn is_pinned(&self, index: LoopIndex) -> bool {
        self.entries[self.offset(index)].pins > 0
    }

    /// Keeps the entries from `index` on, until it is unpinned.
    #[inline]
    pub fn pin(&mut self, index: LoopIndex) {
        let offset = self.offset(index);
        self.entries[offset].pins += 1;
    }

    #[inline]
    pub fn unpin(&mut self, index: LoopIndex) {
        let offset = self.offset(index);
        self.entries[offset].pins -= 1;
    }

    /// Frees the entries before the oldest range.
    #[inline]
    pub fn trim(&mut self, events: &mut EventStore) {
        self.consumed.clear();
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.pins == 0) {
            events.release(entry.take.event);
            self.first = self.first.plus(1);
            if self.aggregated > 0 {
                self.aggregated -= 1;
                self.aggregates.iter_mut().for_each(RunningAggregate::pop);
            }
        }
    }

    /// Marks the event at `event_number`, if the loop has it, as used by a `disjoint` detection.
    pub fn consume(&mut self, event_number: EventNumber, events: &EventStore) {
        if let Some(index) = self.index_of(event_number, events) {
            let position = self.consumed.partition_point(|other| other.is_before(index));
            self.consumed.insert(position, index);
        }
    }

    pub fn has_consumed_event(&self, range: LoopRange) -> bool {
        let from = self.consumed.partition_point(|index| index.is_before(range.start));
        self.consumed.get(from).is_some_and(|index| index.is_before(range.end()))
    }
}
