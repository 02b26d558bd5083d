//! The detections of one partition, as text, until they are merged.

use std::collections::VecDeque;

use crate::compile::RuleId;
use crate::engine::Origin;
use crate::event::Nanos;

/// A partition stops for its output to be taken once it has this many bytes.
const MAX_BYTES: usize = if cfg!(test) { 200 } else { 1 << 20 };

/// Where a detection comes in the output of one engine, as against those of other partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub time: Nanos,
    /// The number of the event that led to it, or [`Rank::TIMER`].
    pub cause: u64,
    pub rule: RuleId,
    pub origin: Origin,
}

impl Rank {
    /// Timers fire after every event of their time.
    pub const TIMER: u64 = u64::MAX;

    /// After all that this cause leads to at this time.
    pub fn last(time: Nanos, cause: u64) -> Rank {
        Rank { time, cause, rule: RuleId::END, origin: Origin { round: u32::MAX, ..Origin::default() } }
    }
}

/// What is made of detections: the text to print, and the JSON for a sink that wants it whatever is printed.
#[derive(Default)]
pub struct Texts {
    pub printed: String,
    pub json: String,
}

/// The same for one detection.
#[derive(Clone, Copy)]
pub struct Rendered<'a> {
    /// Its rule is `END` for the engine's own reports, and for text that is no detection's.
    pub rank: Rank,
    pub began: Nanos,
    pub printed: &'a str,
    pub json: &'a str,
}

struct Entry {
    rank: Rank,
    began: Nanos,
    /// Where its two texts end.
    ends: [usize; 2],
}

#[derive(Default)]
pub struct Outbox {
    /// In the order made.
    entries: VecDeque<Entry>,
    texts: Texts,
    /// How much of each has been taken.
    taken: [usize; 2],
}

impl Outbox {
    /// A detection for which `write` appends nothing is left out.
    pub fn add(&mut self, rank: Rank, began: Nanos, write: impl FnOnce(&mut Texts)) {
        if self.entries.is_empty() {
            self.texts.printed.clear();
            self.texts.json.clear();
            self.taken = [0; 2];
        }
        let before = self.ends();
        write(&mut self.texts);
        if self.ends() != before {
            self.entries.push_back(Entry { rank, began, ends: self.ends() });
        }
    }

    #[inline]
    fn ends(&self) -> [usize; 2] {
        [self.texts.printed.len(), self.texts.json.len()]
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.entries.is_empty() && self.ends().iter().sum::<usize>() >= MAX_BYTES
    }

    pub fn peek(&self) -> Option<Rank> {
        self.entries.front().map(|entry| entry.rank)
    }

    /// The first detection.
    pub fn take(&mut self) -> Option<Rendered<'_>> {
        let Entry { rank, began, ends } = self.entries.pop_front()?;
        let starts = std::mem::replace(&mut self.taken, ends);
        Some(Rendered {
            rank,
            began,
            printed: &self.texts.printed[starts[0]..ends[0]],
            json: &self.texts.json[starts[1]..ends[1]],
        })
    }
}
