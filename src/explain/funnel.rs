//! Counts how far one rule's attempts got and why they ended, in bounded space.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::steps::{Counts, Outcome, Wording};
use crate::compile::rule::{AtomId, ConditionId};
use crate::engine::Cause;
use crate::event::{Header, Nanos, Origin, TypeId};

/// More near misses are kept than shown, since a key leaves the list when it fires.
const NEAR_MISSES: usize = 12;
const FIRED_KEYS: usize = 100_000;

/// One attempt, from its first event to its end.
#[derive(Clone, Debug)]
pub struct Course {
    /// Counts the attempts of its story, from 1. 0 if it is in none.
    pub number: u64,
    pub key: CompactString,
    pub began: Nanos,
    pub ended: Nanos,
    pub counts: Counts,
    pub outcome: Outcome,
    /// Why its latest `where` was false.
    pub unmet: Option<Box<str>>,
    /// How nearly that `where` held, in thousandths.
    pub nearness: u16,
    /// Where in the rule's events the outcome was set.
    pub decided_at: u64,
}

#[derive(Debug)]
pub struct NearMiss {
    pub course: Course,
    score: (u64, u16, u64, Nanos),
    /// The step that it lacked when its window ran out, and when such an event did come.
    pub lacked: Option<AtomId>,
    pub came: Option<Nanos>,
}

/// Something that kept events from being taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Keyless,
    Blocked(usize),
    Unfit(AtomId),
    Overlaps(AtomId),
    Unmet(ConditionId),
}

#[derive(Debug)]
pub struct Instances {
    pub count: u64,
    pub first_at: (Nanos, Origin),
    pub first: String,
    /// An obstacle counts once at one event, however many attempts meet it.
    last_place: u64,
}

#[derive(Debug, Default)]
pub struct Funnel {
    pub inputs_seen: u64,
    pub seen: HashMap<TypeId, u64>,
    pub attempts: u64,
    pub detections: u64,
    /// For each atom and count, up to the count needed, how many attempts got just that far.
    pub reached: BTreeMap<(AtomId, u32), u64>,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub obstacles: BTreeMap<Obstacle, Instances>,
    /// The best first, one for each key.
    pub near_misses: Vec<NearMiss>,
    fired_keys: HashSet<CompactString>,
}

impl Funnel {
    pub fn see(&mut self, header: &Header, key: &str, words: Wording<'_>) {
        *self.seen.entry(header.kind).or_default() += 1;
        self.inputs_seen += u64::from(!header.derived);
        let awaited = |atom: AtomId| words.rule.atoms[atom as usize].kind.is_none_or(|kind| kind == header.kind);
        for miss in &mut self.near_misses {
            if miss.came.is_none() && miss.lacked.is_some_and(awaited) && miss.course.key == key {
                miss.came = Some(header.time);
            }
        }
    }

    pub fn meet(&mut self, obstacle: Obstacle, place: u64, at: (Nanos, Origin), tell: impl FnOnce() -> String) {
        let new = || Instances { count: 0, first_at: at, first: tell(), last_place: u64::MAX };
        let instances = self.obstacles.entry(obstacle).or_insert_with(new);
        instances.count += u64::from(std::mem::replace(&mut instances.last_place, place) != place);
    }

    pub fn close(&mut self, course: Course, words: Wording<'_>) {
        self.attempts += 1;
        *self.outcomes.entry(course.outcome).or_default() += 1;
        for (atom, count) in course.counts.iter() {
            *self.reached.entry((atom, count.min(words.needed(atom).max(1)))).or_default() += 1;
        }
        let keyed = !words.rule.key.is_empty();
        match course.outcome {
            Outcome::Detected if keyed => {
                self.near_misses.retain(|miss| miss.course.key != course.key);
                self.fired_keys.extend((self.fired_keys.len() < FIRED_KEYS).then_some(course.key));
            }
            Outcome::Detected | Outcome::Suppressed | Outcome::Ended(Cause::Detection) => {}
            _ => self.consider(course, words),
        }
    }

    fn consider(&mut self, course: Course, words: Wording<'_>) {
        // Of attempts that lacked only time, the one that lasted longest came closest.
        let (useful, taken) = words.score(&course.counts);
        let lasted =
            if words.lacking(&course.counts).is_none() { course.ended.saturating_sub(course.began) } else { 0 };
        let score = (useful, course.nearness, taken, lasted);
        let rank = self.near_misses.partition_point(|miss| miss.score >= score);
        let same_key = |miss: &NearMiss| miss.course.key == course.key;
        if rank == NEAR_MISSES || self.near_misses[..rank].iter().any(same_key) || self.fired_keys.contains(&course.key)
        {
            return;
        }
        self.near_misses.retain(|miss| !same_key(miss));
        let lacked =
            words.lacking(&course.counts).filter(|_| matches!(course.outcome, Outcome::Ended(Cause::WindowOver(_))));
        self.near_misses.insert(rank, NearMiss { course, score, lacked, came: None });
        self.near_misses.truncate(NEAR_MISSES);
    }
}
