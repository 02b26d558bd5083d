//! Where in the log one subscription's unread events are. Each is a *hit*, and they are listed as ranges.
//!
//! The list is bounded. When it overflows, its oldest hits are dropped: a reliable reader then tests that part of the
//! log for itself, and a best-effort one skips it. Either way a slow reader costs the others nothing.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::Waker;

use crate::broker::budget::Overrun;
use crate::broker::log::segment::Seq;
use crate::broker::log::{Gap, GapReason, Log, Page};

/// The most ranges that a reliable backlog lists, and the most until it is first read.
const MAX_RANGES: usize = 8192;
const MAX_RANGES_UNREAD: usize = 256;
/// The most ranges of all backlogs together, shared equally, and the least that a backlog's share is.
const MAX_RANGES_IN_ALL: usize = 4 << 20;
const FEWEST_RANGES: usize = 16;
const HITS_AT_ONCE: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qos {
    Reliable,
    /// Never further behind than this many of its own events.
    BestEffort(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Since the backlog was opened.
    pub matched: u64,
    /// How many of those its reader has yet to pass.
    pub backlog: u64,
    /// Why it has stopped counting, if it has.
    pub overrun: Option<Overrun>,
}

/// How many ranges each backlog may list, when there are so many.
pub fn ranges_per_backlog(backlogs: usize) -> usize {
    (MAX_RANGES_IN_ALL / backlogs.max(1)).max(FEWEST_RANGES)
}

pub struct Backlog {
    /// The latest range of hits is kept apart, so that most hits touch no other memory.
    latest: Range<Seq>,
    earlier: VecDeque<Range<Seq>>,
    /// How many hits those hold.
    listed: u64,
    matched: u64,
    /// Hits in here are not listed.
    unlisted: Range<Seq>,
    /// How many hits were dropped from the list since the reader was last past the unlisted part.
    dropped: u64,
    qos: Qos,
    was_read: bool,
    /// Its reader found nothing, and has not been woken since.
    is_awaited: bool,
    waker: Waker,
    /// Its subscription ends once the reader has had what came before.
    overrun: Option<Overrun>,
}

impl Backlog {
    /// For a reader at `next`, when the log ends at `end`.
    pub fn new(next: Seq, end: Seq, qos: Qos, waker: Waker) -> Backlog {
        Backlog {
            latest: 0..0,
            earlier: VecDeque::new(),
            listed: 0,
            matched: 0,
            unlisted: next.min(end)..end,
            dropped: 0,
            qos,
            was_read: false,
            is_awaited: false,
            waker,
            overrun: None,
        }
    }

    pub fn counts(&self) -> Counts {
        Counts { matched: self.matched, backlog: self.listed + self.dropped, overrun: self.overrun }
    }

    /// It takes no more hits. Gives the waker of a reader that is waiting.
    pub fn end(&mut self, overrun: Overrun) -> Option<Waker> {
        self.overrun.get_or_insert(overrun);
        self.wake()
    }

    fn wake(&mut self) -> Option<Waker> {
        if !self.is_awaited {
            return None;
        }
        self.is_awaited = false;
        Some(self.waker.clone())
    }

    /// Hits come in order, some twice. `share` is [`ranges_per_backlog`]. Gives the waker of a reader that is waiting.
    #[inline]
    pub fn hit(&mut self, seq: Seq, share: usize) -> Option<Waker> {
        if seq < self.latest.end || self.overrun.is_some() {
            return None;
        }
        if seq > self.latest.end {
            let range = std::mem::replace(&mut self.latest, seq..seq);
            if !range.is_empty() {
                self.earlier.push_back(range);
            }
        }
        self.latest.end += 1;
        self.listed += 1;
        self.matched += 1;
        let max_ranges = match self.qos {
            Qos::Reliable => share.min(if self.was_read { MAX_RANGES } else { MAX_RANGES_UNREAD }),
            Qos::BestEffort(max_behind) => {
                if self.listed > max_behind {
                    self.drop_oldest(1);
                }
                share
            }
        };
        while self.earlier.len() >= max_ranges {
            self.drop_oldest(self.earlier[0].end - self.earlier[0].start);
        }
        if self.earlier.capacity() > 2 * share {
            self.earlier.shrink_to(share);
        }
        self.wake()
    }

    fn drop_oldest(&mut self, count: u64) {
        let first = self.earlier.front().unwrap_or(&self.latest).start;
        self.unlisted = if self.unlisted.is_empty() { first } else { self.unlisted.start }..first + count;
        self.dropped += count;
        self.forget_before(first + count);
    }

    fn forget_before(&mut self, seq: Seq) {
        while let Some(range) = self.earlier.pop_front_if(|range| range.end <= seq) {
            self.listed -= range.end - range.start;
        }
        let oldest = self.earlier.front_mut().unwrap_or(&mut self.latest);
        let start = seq.clamp(oldest.start, oldest.end);
        self.listed -= start - oldest.start;
        oldest.start = start;
    }

    /// `next` is the first event that the reader has not passed. It never goes back.
    pub fn page(&mut self, next: Seq, log: &Log) -> Page {
        self.was_read = true;
        self.forget_before(next);
        self.unlisted.start = self.unlisted.start.max(next);
        match self.qos {
            _ if self.unlisted.is_empty() => self.dropped = 0,
            Qos::BestEffort(_) if self.dropped > 0 => {
                return Page::Gap(Gap { seqs: self.unlisted.clone(), reason: GapReason::Skipped });
            }
            _ => return log.page(self.unlisted.clone()),
        }
        if self.listed == 0 {
            if let Some(overrun) = self.overrun {
                return Page::Overrun(overrun);
            }
            self.is_awaited = true;
            return Page::End(log.seqs().end);
        }
        let mut room = HITS_AT_ONCE;
        let ranges = self.earlier.iter().chain([&self.latest]).map_while(|range| {
            let count = room.min(range.end - range.start);
            room -= count;
            (count > 0).then_some(range.start..range.start + count)
        });
        log.page_of_hits(ranges.collect())
    }
}
