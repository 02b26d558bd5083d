//! What happened to one key of one rule, in order, in bounded space.

use std::cmp::Ordering;
use std::collections::VecDeque;

use super::funnel::AttemptRecord;
use super::steps::Outcome;
use crate::compile::rule::{AtomId, LimitId};
use crate::engine::EventNumber;
use crate::event::{Header, Nanos};

/// Beyond this many remarks, an entry takes only those about the end of an attempt.
const MAX_REMARKS: usize = 8;

/// One event or instant of a rule.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub event_number: EventNumber,
    pub time: Nanos,
    pub event: Option<Header>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Began,
    Took(AtomId),
    /// The index of the timer among the rule's durations.
    TimerFired(u32),
    /// With when it ends.
    SetLimit(LimitId, Nanos),
    Rearmed,
    /// `progress` says how far the first of the attempts had got.
    Ended {
        outcome: Outcome,
        progress: String,
    },
    /// Why the event was not taken, or why a `where` was false.
    Blocked(String),
}

impl Action {
    /// Whether one remark can stand for both.
    fn is_like(&self, other: &Action) -> bool {
        match (self, other) {
            (Action::Ended { outcome, .. }, Action::Ended { outcome: other, .. }) => outcome == other,
            _ => self == other,
        }
    }
}

/// One action, of one attempt or several.
#[derive(Debug)]
pub struct Remark {
    pub action: Action,
    /// The lowest number among the attempts, or 0 if the action is no attempt's.
    pub attempt: u64,
    pub others: u64,
    /// Younger attempts in the same loop did the same.
    pub and_younger: bool,
}

/// What happened at one moment.
#[derive(Debug)]
pub struct Entry {
    pub moment: Moment,
    pub remarks: Vec<Remark>,
}

impl Entry {
    /// Whether another remark would be kept.
    pub fn has_room(&self) -> bool {
        self.remarks.len() < MAX_REMARKS
    }

    pub fn add(&mut self, action: Action, attempt: u64) {
        let Some(remark) = self.remarks.iter_mut().find(|remark| remark.action.is_like(&action)) else {
            if self.has_room() || matches!(action, Action::Ended { .. }) {
                self.remarks.push(Remark { action, attempt, others: 0, and_younger: false });
            }
            return;
        };
        match attempt.cmp(&remark.attempt) {
            Ordering::Equal => {}
            Ordering::Greater => remark.others += 1,
            Ordering::Less => {
                remark.action = action;
                remark.attempt = attempt;
                remark.others += 1;
            }
        }
    }

    pub fn extend_last_take_to_younger(&mut self) {
        if let Some(remark) = self.remarks.iter_mut().rfind(|remark| matches!(remark.action, Action::Took(_))) {
            remark.and_younger = true;
        }
    }
}

/// It keeps its first entries and its latest, and counts those between.
#[derive(Debug)]
pub struct Story {
    pub key: String,
    max_length: usize,
    attempts_begun: u64,
    pub first_entries: Vec<Entry>,
    pub left_out: u64,
    pub latest_entries: VecDeque<Entry>,
    /// The latest entries stop moving on once enough of them are after this time.
    around: Option<Nanos>,
    /// How many entries have come since they stopped, and the last of those.
    pub left_out_at_end: u64,
    pub last_left_out: Option<Entry>,
    /// The first attempts and the latest, to draw.
    pub attempts: VecDeque<AttemptRecord>,
}

impl Story {
    pub fn new(key: &str, max_length: usize, around: Option<Nanos>) -> Story {
        Story {
            key: key.into(),
            max_length: max_length.max(2),
            attempts_begun: 0,
            first_entries: Vec::new(),
            left_out: 0,
            latest_entries: VecDeque::new(),
            around,
            left_out_at_end: 0,
            last_left_out: None,
            attempts: VecDeque::new(),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.first_entries.iter().chain(&self.latest_entries)
    }

    /// The entry for a moment, which must be the latest so far.
    pub fn entry(&mut self, moment: Moment) -> &mut Entry {
        if self.latest_entries.back().is_none_or(|entry| entry.moment.event_number != moment.event_number) {
            if self.has_stopped() {
                self.last_left_out.take_if(|entry| entry.moment.event_number != moment.event_number);
                self.left_out_at_end += u64::from(self.last_left_out.is_none());
                return self.last_left_out.get_or_insert_with(|| Entry { moment, remarks: Vec::new() });
            }
            if self.first_entries.len() < self.max_length / 2 {
                self.first_entries.extend(self.latest_entries.pop_front());
            } else if self.first_entries.len() + self.latest_entries.len() >= self.max_length {
                self.latest_entries.pop_front();
                self.left_out += 1;
            }
            self.latest_entries.push_back(Entry { moment, remarks: Vec::new() });
        }
        self.latest_entries.back_mut().expect("it has the moment's entry")
    }

    /// Whether it is full, and a quarter of its latest entries are after the time that it is kept around.
    fn has_stopped(&self) -> bool {
        let latest = &self.latest_entries;
        let is_past = |around| latest.get(latest.len() * 3 / 4).is_some_and(|entry| entry.moment.time > around);
        self.first_entries.len() + latest.len() >= self.max_length && self.around.is_some_and(is_past)
    }

    pub fn next_attempt_number(&mut self) -> u64 {
        self.attempts_begun += 1;
        self.attempts_begun
    }

    pub fn add_attempt(&mut self, attempt: AttemptRecord) {
        if self.left_out_at_end > 0 {
            return;
        }
        if self.attempts.len() >= self.max_length {
            self.attempts.remove(self.max_length / 2);
        }
        self.attempts.push_back(attempt);
    }
}
