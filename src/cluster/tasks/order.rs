//! The order that a single engine would give events and detections, in a form that any partition can work out.
//!
//! A run is a series of steps. Each is an input event, or the timers of one instant, and has a [`LogicalTime`].
//!
//! Within a step, events are ordered by their *lineage*, which is text that sorts as follows. The input event comes
//! first. Derived events follow by rule, and within a rule by the lineage of what triggered them. Those that timers
//! triggered come last, by round and then in the order of their attempts' first events.

use serde::{Deserialize, Serialize};

use crate::compile::RuleId;
use crate::event::Nanos;
use crate::pipeline::MergeQueue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogicalTime {
    pub time: Nanos,
    /// Counts the input events and the changes of rules. It is `u64::MAX` for timers.
    pub step: u64,
}

impl LogicalTime {
    pub const START: LogicalTime = LogicalTime { time: Nanos::MIN, step: 0 };
    pub const END: LogicalTime = LogicalTime::of_timers(Nanos::MAX);

    /// Timers fire after every event of their time.
    pub const fn of_timers(time: Nanos) -> LogicalTime {
        LogicalTime { time, step: u64::MAX }
    }

    pub fn is_of_timers(self) -> bool {
        self == LogicalTime::of_timers(self.time)
    }

    /// The latest time whose timers have fired by now.
    pub fn timers_fired_through(self) -> Nanos {
        if self.is_of_timers() { self.time } else { self.time.saturating_sub(1) }
    }

    /// The event time, or `None` before any event.
    pub fn clock(self) -> Option<Nanos> {
        if self.time == Nanos::MIN { None } else { Some(self.time) }
    }
}

pub const INPUT_LINEAGE: &str = "\0";
/// Sorts after every lineage.
const TIMER_PREFIX: char = '\x7f';

/// Writes the number's length and then seven bits a character. No number is then a prefix of another, and numbers
/// sort as their text does.
fn push_number(number: u64, out: &mut String) {
    let digits = (u64::BITS - number.leading_zeros()).div_ceil(7);
    out.push(char::from(digits as u8));
    for digit in (0..digits).rev() {
        out.push(char::from((number >> (7 * digit)) as u8 & 0x7f));
    }
}

/// An event's logical time and lineage, as one text that sorts. A rule keeps it with the event, to rank the timers of
/// the attempt that the event opens.
pub fn push_order_tag(at: LogicalTime, lineage: &str, out: &mut String) {
    push_number(at.time.abs_diff(Nanos::MIN), out);
    push_number(at.step, out);
    out.push_str(lineage);
}

/// What completed a detection.
#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    Event { lineage: &'a str },
    Timer { round: u32, first_event_tag: &'a str },
}

/// Gives lineages to the detections of one engine, in the order in which it makes them.
#[derive(Default)]
pub struct Lineages {
    /// The last detection's logical time, and its lineage without the sibling number.
    last: Option<(LogicalTime, String)>,
    /// Tells apart the detections that one trigger gives one rule.
    sibling_number: u64,
}

impl Lineages {
    pub fn next(&mut self, at: LogicalTime, rule: RuleId, trigger: Trigger<'_>) -> String {
        let mut lineage = String::new();
        push_number(u64::from(rule.0) + 1, &mut lineage);
        match trigger {
            Trigger::Event { lineage: parent } => lineage.push_str(parent),
            Trigger::Timer { round, first_event_tag } => {
                lineage.extend(std::iter::repeat_n(TIMER_PREFIX, 1 + round as usize));
                lineage.push_str(first_event_tag);
            }
        }
        let current = Some((at, lineage.clone()));
        self.sibling_number = if self.last == current { self.sibling_number + 1 } else { 0 };
        self.last = current;
        push_number(self.sibling_number, &mut lineage);
        lineage
    }
}

/// An encoded event or detection. Items compare in the order of a single engine.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OrderedItem {
    pub at: LogicalTime,
    pub lineage: String,
    pub body: Vec<u8>,
}

/// Items from several senders, which leave in order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ItemQueue(MergeQueue<OrderedItem>);

impl ItemQueue {
    pub fn push(&mut self, at: LogicalTime, lineage: &str, body: &[u8]) {
        self.0.push(OrderedItem { at, lineage: lineage.into(), body: body.into() });
    }

    pub fn pop_through(&mut self, watermark: LogicalTime) -> Option<OrderedItem> {
        self.0.pop_if(|first| first.at <= watermark)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
