//! Where an event stands in the order of a single run, in a form that any partition can work out and compare.
//!
//! A run is a series of steps, each an input event or the instant of some timers: that is the [`Mark`]. Within a
//! step the input event comes first. Derived events follow by rule, then by what set the rule off, with its timers
//! last and ranked by their attempts' first events: that is the lineage, as text that sorts in that order.

use serde::{Deserialize, Serialize};

use crate::event::Nanos;
use crate::pipeline::MergeQueue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub time: Nanos,
    /// Counts the input events and the changes of rules.
    pub step: u64,
}

impl Mark {
    pub const START: Mark = Mark { time: Nanos::MIN, step: 0 };
    pub const END: Mark = Mark::instant(Nanos::MAX);

    /// Timers ring after every event of their time.
    pub const fn instant(time: Nanos) -> Mark {
        Mark { time, step: u64::MAX }
    }

    /// The last instant that is no later than this.
    pub fn rung_through(self) -> Nanos {
        if self.step == u64::MAX { self.time } else { self.time.saturating_sub(1) }
    }

    pub fn clock(self) -> Option<Nanos> {
        Some(self.time).filter(|time| *time != Nanos::MIN)
    }
}

/// The lineage of an input event.
pub const INPUT: &str = "\0";
/// Sorts after every lineage.
const TIMER: char = '\x7f';

/// Its length and then seven bits a character, so that no number starts another and text order is numeric order.
fn push_number(number: u64, out: &mut String) {
    let digits = (u64::BITS - number.leading_zeros()).div_ceil(7);
    out.push(char::from(digits as u8));
    out.extend((0..digits).rev().map(|digit| char::from((number >> (7 * digit)) as u8 & 0x7f)));
}

/// An event's whole place. A rule keeps it with the event, to rank the timers of the attempt that the event opens.
pub fn push_tag(mark: Mark, lineage: &str, out: &mut String) {
    push_number(mark.time.abs_diff(Nanos::MIN), out);
    push_number(mark.step, out);
    out.push_str(lineage);
}

#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    Event { lineage: &'a str },
    Timer { opener_tag: &'a str },
}

/// Gives lineages to the detections of one engine, in the order in which it makes them.
#[derive(Default)]
pub struct Lineages {
    last: Option<(Mark, String)>,
    siblings: u64,
}

impl Lineages {
    pub fn next(&mut self, mark: Mark, rule: usize, trigger: Trigger<'_>) -> String {
        let mut lineage = String::new();
        push_number(rule as u64 + 1, &mut lineage);
        match trigger {
            Trigger::Event { lineage: parent } => lineage.push_str(parent),
            Trigger::Timer { opener_tag } => lineage.extend([TIMER].into_iter().chain(opener_tag.chars())),
        }
        let family = Some((mark, lineage.clone()));
        self.siblings = if self.last == family { self.siblings + 1 } else { 0 };
        self.last = family;
        push_number(self.siblings, &mut lineage);
        lineage
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Item {
    pub mark: Mark,
    pub lineage: String,
    pub body: Vec<u8>,
}

/// Items from several senders, which leave in the order of a single run.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Waiting(MergeQueue<Item>);

impl Waiting {
    pub fn push(&mut self, mark: Mark, lineage: &str, body: &[u8]) {
        self.0.push(Item { mark, lineage: lineage.into(), body: body.into() });
    }

    pub fn pop_through(&mut self, limit: Mark) -> Option<Item> {
        self.0.pop_if(|first| first.mark <= limit)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
