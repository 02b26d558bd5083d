//! The detections of one partition, as text, until they are merged.

use std::collections::VecDeque;

use crate::compile::RuleId;
use crate::engine::EventNumber;
use crate::event::Nanos;

/// A partition stops for its output to be taken once it has this many bytes.
const MAX_BYTES: usize = if cfg!(test) { 200 } else { 1 << 20 };

/// Where a detection comes in the output of one engine, as against those of other partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub time: Nanos,
    /// The number of the event that led to it, [`Rank::ROWS`] or [`Rank::TIMER`].
    pub cause: u64,
    pub rule: RuleId,
    pub round: u32,
    pub first_event: EventNumber,
}

impl Rank {
    /// The rows of files come before the first event.
    pub const ROWS: u64 = 0;
    /// Timers fire after every event of their time.
    pub const TIMER: u64 = u64::MAX;
}

#[derive(Default)]
pub struct Outbox {
    /// In the order made, each with where its text ends.
    ranks: VecDeque<(Rank, usize)>,
    text: String,
    /// How much of the text has been taken.
    taken: usize,
}

impl Outbox {
    /// A detection for which `write` appends nothing is left out.
    pub fn add(&mut self, rank: Rank, write: impl FnOnce(&mut String)) {
        if self.ranks.is_empty() {
            self.text.clear();
            self.taken = 0;
        }
        let before = self.text.len();
        write(&mut self.text);
        if self.text.len() > before {
            self.ranks.push_back((rank, self.text.len()));
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        !self.ranks.is_empty() && self.text.len() >= MAX_BYTES
    }

    pub fn peek(&self) -> Option<Rank> {
        self.ranks.front().map(|(rank, _)| *rank)
    }

    /// The text of the first detection.
    pub fn take(&mut self) -> &str {
        let start = self.taken;
        if let Some((_, end)) = self.ranks.pop_front() {
            self.taken = end;
        }
        &self.text[start..self.taken]
    }
}
