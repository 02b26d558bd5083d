//! The records of live runs. Each is on two doubly linked lists: its bucket, and the runs of its attempt.

use std::ops::{Index, IndexMut};

use super::index::{Neighbours, RunIndex, follow_list};
use super::merging::Merges;
use super::ordered::OrderedRuns;
use crate::compile::plan::Plan;
use crate::engine::state::events::EventStore;
use crate::engine::state::history::{Segment, TakenEvents};
use crate::engine::state::ids::{AttemptRef, EventId, KeyId, RunId};
use crate::engine::state::keys::{Bucket, Key};
use crate::engine::state::loops::{LoopIndex, LoopRange};
use crate::engine::state::progress::Progress;
use crate::engine::state::rule::{EVENTS_PER_ATTEMPT, Size};
use crate::engine::state::slab::Slab;
use crate::engine::state::store::Store;
use crate::engine::state::wait_state::BucketTag;
use crate::engine::timers::Alarms;
use crate::event::Nanos;

#[derive(Debug, Default)]
pub struct Run {
    pub progress: Progress,
    pub key: KeyId,
    pub first_event: EventId,
    /// The number of the latest turn in which it was visited.
    pub visited_in: u64,
    pub in_bucket: Neighbours,
    pub in_attempt: Neighbours,
}

impl Run {
    #[inline]
    pub fn attempt(&self) -> AttemptRef {
        AttemptRef { key: self.key, first_event: self.first_event }
    }

    /// The range that its events end in. A run that is in a shared loop has one.
    #[inline]
    pub fn loop_range(&self) -> Option<LoopRange> {
        self.progress.taken.last_range()
    }

    /// How far its record is behind its bucket in a shared loop, if at all.
    #[inline]
    pub fn lag(&self, store: &Store) -> Option<Lag> {
        let waiting = self.progress.waiting;
        if !waiting.is_in_shared_loop() {
            return None;
        }
        let carried_to = store.keys[self.key].bucket(waiting)?.carried_to?;
        let range = self.loop_range()?;
        if !range.end().is_before(carried_to) {
            return None;
        }
        let latest = store.history.loop_of(range).get(carried_to.previous()).event;
        Some(Lag { events: carried_to.since(range.end()), latest_time: store.history.events[latest].time })
    }
}

/// The events that a run has taken together with its bucket, but that its own record does not show yet.
pub struct Lag {
    events: u32,
    latest_time: Nanos,
}

impl Lag {
    #[inline]
    pub fn apply(self, run: &mut Progress, plan: &Plan) {
        let Segment::Range(range) = &mut run.taken.last else { return };
        range.length += self.events;
        run.arrived = self.latest_time;
        if let Some(counter) = plan.loops[range.loop_id].counter {
            run.registers[counter.index()] += i64::from(self.events);
        }
    }
}

#[derive(Debug, Default)]
pub struct Runs {
    pub records: Slab<RunId, Run>,
    pub alarms: Alarms,
    pub index: RunIndex,
    pub ordered: OrderedRuns,
    /// The highest id that a choice has had.
    pub last_choice: i64,
    pub merges: Merges,
    /// Its rules can merge attempts. How many runs they have then depends on when that was last done.
    can_merge: bool,
    /// If so, how many runs there are besides the first of each attempt.
    pub extra_runs: usize,
}

impl Runs {
    pub fn new(plan: &Plan) -> Runs {
        Runs { can_merge: plan.merging.is_some(), ..Runs::default() }
    }

    /// Where attempts can merge, each counts as one run, and its others count towards the limit on events.
    #[inline]
    pub fn size(&self) -> Size {
        let events = EVENTS_PER_ATTEMPT * (self.extra_runs + self.merges.extra_runs);
        Size { runs: self.records.live() - self.extra_runs, events }
    }

    #[inline]
    pub fn of_bucket(&self, bucket: &Bucket) -> impl Iterator<Item = RunId> {
        follow_list(bucket.first, |run| self[run].in_bucket.after)
    }

    #[inline]
    pub fn of_attempt(&self, first_event: EventId, events: &EventStore) -> impl Iterator<Item = RunId> {
        follow_list(events[first_event].attempt.run(), |run| self[run].in_attempt.after)
    }

    /// Adds a run with no open branches and no events, which is in no bucket yet.
    #[inline]
    pub fn add(&mut self, attempt: AttemptRef, events: &mut EventStore) -> RunId {
        let id = self.records.claim();
        let after = std::mem::replace(&mut events[attempt.first_event].attempt, id.into()).run();
        let run = &mut self[id];
        run.key = attempt.key;
        run.first_event = attempt.first_event;
        run.in_attempt = Neighbours { before: RunId::NONE, after };
        if after != RunId::NONE {
            self[after].in_attempt.before = id;
            self.extra_runs += usize::from(self.can_merge);
        }
        id
    }

    /// Gives back the run's events, which are still to be released.
    #[inline]
    pub fn remove(&mut self, id: RunId, key: &mut Key, events: &mut EventStore) -> TakenEvents {
        self.leave_bucket(id, key);
        self.index.remove(id);
        self.alarms.clear(id.into());
        let Neighbours { before, after } = self[id].in_attempt;
        self.extra_runs -= usize::from(self.can_merge && self[id].in_attempt != Neighbours::NONE);
        if before == RunId::NONE {
            events[self[id].first_event].attempt = after.into();
        } else {
            self[before].in_attempt.after = after;
        }
        if after != RunId::NONE {
            self[after].in_attempt.before = before;
        }
        self.records.free(id);
        let progress = &mut self[id].progress;
        progress.waiting.branches = 0;
        std::mem::take(&mut progress.taken)
    }

    /// Puts the run in the key's bucket for its wait state.
    #[inline]
    pub fn join_bucket(&mut self, id: RunId, key: &mut Key) {
        let waiting = self[id].progress.waiting;
        let Some(bucket) = key.bucket_mut(waiting) else {
            self[id].in_bucket = Neighbours::NONE;
            key.buckets.push(Bucket { waiting, first: id, last: id, carried_to: None });
            return;
        };
        let neighbours = match self[id].loop_range() {
            Some(range) if waiting.is_in_shared_loop() => self.place_in_loop_order(bucket, range.start),
            _ => Neighbours { before: bucket.last, after: RunId::NONE },
        };
        self[id].in_bucket = neighbours;
        self.set_next_in_bucket(bucket, neighbours.before, id);
        self.set_previous_in_bucket(bucket, neighbours.after, id);
    }

    /// The runs in a shared loop are kept in the order in which they entered it. This finds where one goes that
    /// entered at `start`, which is mostly at either end.
    #[inline]
    fn place_in_loop_order(&self, bucket: &Bucket, start: LoopIndex) -> Neighbours {
        let entered_later = |run: RunId| self[run].loop_range().is_some_and(|range| start.is_before(range.start));
        if entered_later(bucket.first) {
            return Neighbours { before: RunId::NONE, after: bucket.first };
        }
        let mut place = Neighbours { before: bucket.last, after: RunId::NONE };
        while place.before != RunId::NONE && entered_later(place.before) {
            place = Neighbours { before: self[place.before].in_bucket.before, after: place.before };
        }
        place
    }

    /// Does nothing if the run is in no bucket yet.
    #[inline]
    pub fn leave_bucket(&mut self, id: RunId, key: &mut Key) {
        let waiting = self[id].progress.waiting;
        if waiting.tag == BucketTag::SORTED {
            self.ordered.remove(id);
        }
        let neighbours = self[id].in_bucket;
        let Some(position) = key.buckets.iter().position(|bucket| bucket.waiting == waiting) else { return };
        if neighbours == Neighbours::NONE {
            key.buckets.swap_remove(position);
            return;
        }
        let bucket = &mut key.buckets[position];
        self.set_next_in_bucket(bucket, neighbours.before, neighbours.after);
        self.set_previous_in_bucket(bucket, neighbours.after, neighbours.before);
    }

    /// The run after `NONE` is the bucket's first.
    #[inline]
    fn set_next_in_bucket(&mut self, bucket: &mut Bucket, run: RunId, next: RunId) {
        if run == RunId::NONE {
            bucket.first = next;
        } else {
            self[run].in_bucket.after = next;
        }
    }

    /// The run before `NONE` is the bucket's last.
    #[inline]
    fn set_previous_in_bucket(&mut self, bucket: &mut Bucket, run: RunId, previous: RunId) {
        if run == RunId::NONE {
            bucket.last = previous;
        } else {
            self[run].in_bucket.before = previous;
        }
    }
}

impl Index<RunId> for Runs {
    type Output = Run;

    #[inline]
    fn index(&self, id: RunId) -> &Run {
        &self.records[id]
    }
}

impl IndexMut<RunId> for Runs {
    #[inline]
    fn index_mut(&mut self, id: RunId) -> &mut Run {
        &mut self.records[id]
    }
}
