//! The live runs of one rule, each on three lists: those that wait as it does (its bucket), those
//! of its attempt, and, if its state is indexed, those that wait for the same value.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::agenda::Alarms;
use super::held::{AttemptId, Held};
use super::keys::{Key, KeyId};
use super::slab::{NONE, Slab, beside};
use super::tape::TapeIndex;
use super::trails::{Piece, Stretch, Trail, tape_order};
use crate::compile::automaton::{Clock, StateId, Way, Ways};
use crate::event::{Nanos, Value};
use crate::hash_table::Table;

pub type RunId = u32;

/// Counts and times, then the ids of races. A race that is decided has the id 0.
pub type Registers = SmallVec<[i64; 2]>;

/// Where a run is in the automaton, and what it has gathered on the way.
#[derive(Debug, Default)]
pub struct Progress {
    pub stance: Stance,
    pub arrived: Nanos,
    pub registers: Registers,
    pub trail: Trail,
}

/// Runs of one key with equal stances share a bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stance {
    pub state: StateId,
    /// The ways that are still open. A run with none has ended.
    pub ways: Ways,
    /// One more than the loop that the run rides, or 0. A rider is the only run of its attempt,
    /// and its trail may lag behind its bucket.
    pub riding: u16,
}

#[derive(Debug)]
pub struct Bucket {
    pub stance: Stance,
    pub first: RunId,
    pub last: RunId,
    /// How far along the tape the riders have been carried.
    pub carried_to: Option<TapeIndex>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    pub before: RunId,
    pub after: RunId,
}

#[derive(Debug, Default)]
pub struct Run {
    pub progress: Progress,
    pub key: KeyId,
    pub attempt: AttemptId,
    /// The latest turn in which it was visited.
    pub seen: u64,
    pub in_bucket: Neighbours,
    pub in_attempt: Neighbours,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Indexed {
    under: Option<u32>,
    neighbours: Neighbours,
}

#[derive(Debug, Default)]
pub struct Runs {
    pub records: Slab<Run>,
    pub alarms: Alarms,
    /// The first run that waits for each value.
    pub index: Table,
    pub indexed: Vec<Indexed>,
    seed: RandomState,
}

impl Key {
    #[inline]
    pub fn bucket(&mut self, stance: Stance) -> Option<&mut Bucket> {
        self.buckets.iter_mut().find(|bucket| bucket.stance == stance)
    }
}

impl Progress {
    /// When a timer or a window of one of its ways runs out.
    #[inline]
    pub fn due(&self, way: &Way, clock: &Clock) -> Nanos {
        way.time(clock.register, &self.registers, self.arrived).saturating_add(clock.span)
    }
}

impl Run {
    /// The stretch of tape that its trail ends in, as a rider's does.
    #[inline]
    pub fn stretch(&self) -> Option<Stretch> {
        if let Piece::Stretch(stretch) = self.progress.trail.last { Some(stretch) } else { None }
    }
}

#[inline]
fn follow(first: RunId, after: impl Fn(RunId) -> RunId) -> impl Iterator<Item = RunId> {
    let some = |run| (run != NONE).then_some(run);
    std::iter::successors(some(first), move |&run| some(after(run)))
}

impl Runs {
    #[inline]
    pub fn of_bucket(&self, bucket: &Bucket) -> impl Iterator<Item = RunId> {
        follow(bucket.first, |run| self.records[run].in_bucket.after)
    }

    #[inline]
    pub fn of_attempt(&self, attempt: AttemptId, held: &Held) -> impl Iterator<Item = RunId> {
        follow(held.events[attempt].runs, |run| self.records[run].in_attempt.after)
    }

    /// The runs filed under `value`, and perhaps a few others.
    #[inline]
    pub fn waiting_for(&self, key: &Key, value: &Value<'_>) -> impl Iterator<Item = RunId> {
        let first = self.index_entry(key.hash, value).and_then(|entry| self.index.find(entry, |_| true));
        follow(first.unwrap_or(NONE), |run| self.indexed[run as usize].neighbours.after)
    }

    #[inline]
    pub fn index_entry(&self, key_hash: u32, value: &Value<'_>) -> Option<u32> {
        Some(self.seed.hash_one((key_hash, value.equality_hash(&self.seed)?)) as u32)
    }

    /// A run of `attempt` with no ways and no trail, which is in no bucket yet.
    #[inline]
    pub fn add(&mut self, key: KeyId, attempt: AttemptId, held: &mut Held) -> RunId {
        let id = self.records.claim();
        let after = std::mem::replace(&mut held.events[attempt].runs, id);
        let run = &mut self.records[id];
        (run.key, run.attempt, run.in_attempt) = (key, attempt, Neighbours { before: NONE, after });
        if after != NONE {
            self.records[after].in_attempt.before = id;
        }
        id
    }

    /// Gives back the run's trail, which is still to be released.
    #[inline]
    pub fn remove(&mut self, id: RunId, key: &mut Key, held: &mut Held) -> Trail {
        self.leave_bucket(id, key);
        self.leave_index(id);
        self.alarms.clear(id);
        let Run { attempt, in_attempt: Neighbours { before, after }, .. } = self.records[id];
        *(if before == NONE { &mut held.events[attempt].runs } else { &mut self.records[before].in_attempt.after }) =
            after;
        if after != NONE {
            self.records[after].in_attempt.before = before;
        }
        self.records.free(id);
        let progress = &mut self.records[id].progress;
        progress.stance.ways = 0;
        std::mem::take(&mut progress.trail)
    }

    /// Riders are kept in the order in which they entered their loop.
    #[inline]
    pub fn join_bucket(&mut self, id: RunId, key: &mut Key) {
        let stance = self.records[id].progress.stance;
        let Some(bucket) = key.bucket(stance) else {
            self.records[id].in_bucket = Neighbours { before: NONE, after: NONE };
            return key.buckets.push(Bucket { stance, first: id, last: id, carried_to: None });
        };
        let (mut before, mut after) = (bucket.last, NONE);
        if let Some(own) = self.records[id].stretch().filter(|_| stance.riding != 0) {
            let is_later = |other: Stretch| tape_order(other.start, own.start).is_gt();
            if self.records[bucket.first].stretch().is_some_and(is_later) {
                (before, after) = (NONE, bucket.first);
            }
            while before != NONE && self.records[before].stretch().is_some_and(is_later) {
                (before, after) = (self.records[before].in_bucket.before, before);
            }
        }
        self.records[id].in_bucket = Neighbours { before, after };
        *(if before == NONE { &mut bucket.first } else { &mut self.records[before].in_bucket.after }) = id;
        *(if after == NONE { &mut bucket.last } else { &mut self.records[after].in_bucket.before }) = id;
    }

    #[inline]
    pub fn leave_bucket(&mut self, id: RunId, key: &mut Key) {
        let Run { in_bucket: Neighbours { before, after }, progress: Progress { stance, .. }, .. } = self.records[id];
        let Some(position) = key.buckets.iter().position(|bucket| bucket.stance == stance) else { return };
        if (before, after) == (NONE, NONE) {
            key.buckets.swap_remove(position);
            return;
        }
        let bucket = &mut key.buckets[position];
        *(if before == NONE { &mut bucket.first } else { &mut self.records[before].in_bucket.after }) = after;
        *(if after == NONE { &mut bucket.last } else { &mut self.records[after].in_bucket.before }) = before;
    }

    #[inline]
    pub fn join_index(&mut self, id: RunId, entry: u32) {
        let after = self.index.replace(entry, id);
        *beside(&mut self.indexed, id) = Indexed { under: Some(entry), neighbours: Neighbours { before: NONE, after } };
        if after != NONE {
            self.indexed[after as usize].neighbours.before = id;
        }
    }

    #[inline]
    pub fn leave_index(&mut self, id: RunId) {
        let Some(Indexed { under: Some(entry), neighbours: Neighbours { before, after } }) =
            self.indexed.get_mut(id as usize).map(std::mem::take)
        else {
            return;
        };
        match (before, after) {
            (NONE, NONE) => _ = self.index.remove(entry, id),
            (NONE, _) => _ = self.index.replace(entry, after),
            _ => self.indexed[before as usize].neighbours.after = after,
        }
        if after != NONE {
            self.indexed[after as usize].neighbours.before = before;
        }
    }
}
