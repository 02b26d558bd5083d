//! Counts how far one rule's attempts got and why they ended, in bounded space.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};

use super::steps::{Counts, Outcome};
use super::wording::Wording;
use crate::compile::rule::{AtomId, ConditionId, LimitId};
use crate::engine::{Cause, EventNumber};
use crate::event::{Header, Nanos, Origin, TypeId};

/// More near misses are kept than shown, since a key leaves the list when it has a detection.
const MAX_NEAR_MISSES: usize = 12;
const MAX_DETECTED_KEYS: usize = 100_000;

/// One attempt, from its first event to its end.
#[derive(Clone, Debug)]
pub struct AttemptRecord {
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
    /// The latest limit that it worked out, and its end.
    pub limit: Option<(LimitId, Nanos)>,
    /// The first of its timers, by index among the rule's durations, if it is still waiting at the end.
    pub timer: Option<(Nanos, u32)>,
    /// The event or instant at which the outcome was set.
    pub decided_at: EventNumber,
}

impl AttemptRecord {
    pub fn new(number: u64, key: &str, began: Nanos) -> AttemptRecord {
        AttemptRecord {
            number,
            key: key.into(),
            began,
            ended: began,
            counts: Counts::default(),
            outcome: Outcome::Waiting,
            unmet: None,
            nearness: 0,
            limit: None,
            timer: None,
            decided_at: EventNumber::START,
        }
    }
}

#[derive(Debug)]
pub struct NearMiss {
    pub attempt: AttemptRecord,
    closeness: Closeness,
    /// The step that it lacked when its window ran out.
    pub lacked: Option<AtomId>,
    /// When an event of that step's type did come.
    pub came: Option<Nanos>,
}

/// How close an attempt came to a match. The fields are compared in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Closeness {
    /// Its events that count towards a match.
    useful_events: u64,
    nearness: u16,
    all_events: u64,
    /// How long it lasted, if it lacked only time.
    lasted: Nanos,
}

/// Something that kept events from being taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Keyless,
    /// The index of a look-behind.
    Blocked(usize),
    Unfit(AtomId),
    Overlaps(AtomId),
    Unmet(ConditionId),
    BadLimit(LimitId),
}

/// How often an obstacle was met, and the first time that it was.
#[derive(Debug)]
pub struct Instances {
    pub count: u64,
    pub first_time: Nanos,
    pub first_origin: Origin,
    pub first_description: String,
    last_number: EventNumber,
}

#[derive(Debug, Default)]
pub struct Funnel {
    /// The events seen that were not derived.
    pub inputs_seen: u64,
    pub seen: HashMap<TypeId, u64>,
    pub attempts: u64,
    pub detections: u64,
    /// For each atom and count, up to the count needed, how many attempts got just that far.
    reached: BTreeMap<(AtomId, u32), u64>,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub obstacles: BTreeMap<Obstacle, Instances>,
    /// The closest first, one for each key.
    pub near_misses: Vec<NearMiss>,
    detected_keys: HashSet<CompactString>,
}

impl Funnel {
    /// How many attempts took at least `count` events for the atom.
    pub fn attempts_with(&self, atom: AtomId, count: u32) -> u64 {
        self.reached.range((atom, count)..=(atom, u32::MAX)).map(|(_, attempts)| attempts).sum()
    }

    /// The most events that an attempt took for the atom, up to the count needed.
    pub fn highest_count(&self, atom: AtomId) -> u32 {
        self.reached.range((atom, 0)..=(atom, u32::MAX)).next_back().map_or(0, |(&(_, count), _)| count)
    }

    pub fn add_event(&mut self, header: &Header, key: &str, words: Wording<'_>) {
        *self.seen.entry(header.kind).or_default() += 1;
        self.inputs_seen += u64::from(!header.derived);
        let has_its_type = |atom: AtomId| words.rule.atoms[atom].kind.is_none_or(|kind| kind == header.kind);
        for miss in &mut self.near_misses {
            if miss.came.is_none() && miss.lacked.is_some_and(has_its_type) && miss.attempt.key == key {
                miss.came = Some(header.time);
            }
        }
    }

    /// An obstacle counts once at one event or instant, however many attempts meet it.
    pub fn add_obstacle(
        &mut self,
        obstacle: Obstacle,
        event_number: EventNumber,
        time: Nanos,
        origin: Origin,
        describe: impl FnOnce() -> String,
    ) {
        let instances = self.obstacles.entry(obstacle).or_insert_with(|| Instances {
            count: 1,
            first_time: time,
            first_origin: origin,
            first_description: describe(),
            last_number: event_number,
        });
        if instances.last_number != event_number {
            instances.last_number = event_number;
            instances.count += 1;
        }
    }

    pub fn add_attempt(&mut self, attempt: AttemptRecord, words: Wording<'_>) {
        self.attempts += 1;
        *self.outcomes.entry(attempt.outcome).or_default() += 1;
        for (atom, count) in attempt.counts.iter() {
            *self.reached.entry((atom, words.useful_count(atom, count))).or_default() += 1;
        }
        match attempt.outcome {
            Outcome::Detected if !words.rule.key.is_empty() => {
                self.near_misses.retain(|miss| miss.attempt.key != attempt.key);
                if self.detected_keys.len() < MAX_DETECTED_KEYS {
                    self.detected_keys.insert(attempt.key);
                }
            }
            Outcome::Detected | Outcome::Suppressed | Outcome::Ended(Cause::Detection) => {}
            Outcome::Ended(_) | Outcome::Waiting => self.add_if_near_miss(attempt, words),
        }
    }

    fn add_if_near_miss(&mut self, attempt: AttemptRecord, words: Wording<'_>) {
        let lacking = words.lacking(&attempt.counts);
        let closeness = Closeness {
            useful_events: attempt.counts.iter().map(|(atom, count)| u64::from(words.useful_count(atom, count))).sum(),
            nearness: attempt.nearness,
            all_events: attempt.counts.iter().map(|(_, count)| u64::from(count)).sum(),
            lasted: if lacking.is_none() { attempt.ended.saturating_sub(attempt.began) } else { 0 },
        };
        let rank = self.near_misses.partition_point(|miss| miss.closeness >= closeness);
        let has_same_key = |miss: &NearMiss| miss.attempt.key == attempt.key;
        if rank == MAX_NEAR_MISSES
            || self.near_misses[..rank].iter().any(has_same_key)
            || self.detected_keys.contains(&attempt.key)
        {
            return;
        }
        self.near_misses.retain(|miss| !has_same_key(miss));
        let lacked = if matches!(attempt.outcome, Outcome::Ended(Cause::WindowOver(_))) { lacking } else { None };
        self.near_misses.insert(rank, NearMiss { attempt, closeness, lacked, came: None });
        self.near_misses.truncate(MAX_NEAR_MISSES);
    }
}
