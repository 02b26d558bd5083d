//! What happened to one key of one rule, in order, in bounded space.

use std::collections::VecDeque;

use super::funnel::Course;
use super::steps::Outcome;
use crate::compile::rule::AtomId;
use crate::event::{Header, Nanos};

const MOST_REMARKS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Began,
    Took(AtomId),
    Rang(u32),
    /// With how far the first of the attempts had got.
    Ended(Outcome, String),
    /// An event that was not taken, or a `where` that was false, and why.
    Stalled(String),
}

/// One deed, of one attempt or several.
#[derive(Debug)]
pub struct Remark {
    pub deed: Deed,
    /// The lowest number among them, or 0 if the deed is no attempt's.
    pub attempt: u64,
    pub others: u64,
    /// Younger attempts in the same loop did the same.
    pub and_younger: bool,
}

/// One event or instant.
#[derive(Debug)]
pub struct Entry {
    place: u64,
    pub time: Nanos,
    pub event: Option<Header>,
    pub remarks: Vec<Remark>,
}

#[derive(Debug)]
pub struct Story {
    pub key: String,
    length: usize,
    pub attempts: u64,
    pub opening: Vec<Entry>,
    pub left_out: u64,
    pub closing: VecDeque<Entry>,
    /// The first attempts and the latest, to draw.
    pub courses: VecDeque<Course>,
}

impl Story {
    pub fn new(key: &str, length: usize) -> Story {
        let (opening, closing, courses) = Default::default();
        Story { key: key.into(), length: length.max(2), attempts: 0, opening, left_out: 0, closing, courses }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.opening.iter().chain(&self.closing)
    }

    /// The entry for a place, which is the latest so far.
    pub fn entry(&mut self, place: u64, time: Nanos, event: Option<Header>) -> &mut Entry {
        if self.closing.back().is_none_or(|entry| entry.place != place) {
            if self.opening.len() < self.length / 2 {
                self.opening.extend(self.closing.pop_front());
            } else if self.opening.len() + self.closing.len() >= self.length {
                self.closing.pop_front();
                self.left_out += 1;
            }
            self.closing.push_back(Entry { place, time, event, remarks: Vec::new() });
        }
        let last = self.closing.len() - 1;
        &mut self.closing[last]
    }

    pub fn add_course(&mut self, course: Course) {
        if self.courses.len() >= self.length {
            self.courses.remove(self.length / 2);
        }
        self.courses.push_back(course);
    }
}

impl Entry {
    /// Whether another remark would be kept.
    pub fn has_room(&self) -> bool {
        self.remarks.len() < MOST_REMARKS
    }

    pub fn remark(&mut self, deed: Deed, attempt: u64) {
        let alike = |remark: &&mut Remark| match (&remark.deed, &deed) {
            (Deed::Ended(a, _), Deed::Ended(b, _)) => a == b,
            (a, b) => a == b,
        };
        let has_room = self.has_room();
        match self.remarks.iter_mut().find(alike) {
            Some(remark) if remark.attempt == attempt => {}
            Some(remark) if remark.attempt < attempt => remark.others += 1,
            Some(remark) => *remark = Remark { deed, attempt, others: remark.others + 1, ..*remark },
            None if has_room || matches!(deed, Deed::Ended(..)) => {
                self.remarks.push(Remark { deed, attempt, others: 0, and_younger: false });
            }
            None => {}
        }
    }
}
