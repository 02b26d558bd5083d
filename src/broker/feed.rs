//! Where in the log one subscription's unread events are.
//!
//! The list is bounded. When it overflows, the oldest part of the log becomes unknown: a reliable reader then tests
//! that part for itself, and a best-effort one skips it. Either way a slow reader costs the others nothing.

use std::collections::VecDeque;
use std::ops::Range;
use std::task::Waker;

use super::Seq;
use super::budget::Overrun;
use super::log::{Gap, GapReason, Log, Page};

/// The most runs that a reliable feed lists, and the most until it is first read.
const MAX_RUNS: usize = 8192;
const MAX_RUNS_UNREAD: usize = 256;
/// The most runs of all feeds together, shared equally, and the least that a feed's share is.
const MAX_RUNS_IN_ALL: usize = 4 << 20;
const FEWEST_RUNS: usize = 16;
const HITS_AT_ONCE: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qos {
    Reliable,
    /// Never further behind than this many of its own events.
    BestEffort(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// Since the feed was opened.
    pub matched: u64,
    /// How many of those its reader has yet to pass.
    pub backlog: u64,
    /// Why it has stopped counting, if it has.
    pub overrun: Option<Overrun>,
}

/// How many runs each feed may list, when there are so many.
pub fn share_of_runs(feeds: usize) -> usize {
    (MAX_RUNS_IN_ALL / feeds.max(1)).max(FEWEST_RUNS)
}

pub struct Feed {
    /// The latest run of hits is kept apart, so that most hits touch no other memory.
    latest: Range<Seq>,
    earlier: VecDeque<Range<Seq>>,
    listed: u64,
    matched: u64,
    /// Hits in here are not listed.
    unknown: Range<Seq>,
    /// How many hits were dropped from the list since the reader was last past the unknown.
    dropped: u64,
    qos: Qos,
    was_read: bool,
    /// Its reader found nothing, and has not been woken since.
    is_awaited: bool,
    waker: Waker,
    /// Its subscription ends once the reader has had what came before.
    overrun: Option<Overrun>,
}

impl Feed {
    /// For a reader at `next`, when the log ends at `end`.
    pub fn new(next: Seq, end: Seq, qos: Qos, waker: Waker) -> Feed {
        let (latest, earlier, unknown) = (0..0, VecDeque::new(), next.min(end)..end);
        Feed {
            latest,
            earlier,
            listed: 0,
            matched: 0,
            unknown,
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
        std::mem::take(&mut self.is_awaited).then(|| self.waker.clone())
    }

    /// Hits come in order, some twice. `share` is [`share_of_runs`]. Gives the waker of a reader that is waiting.
    #[inline]
    pub fn hit(&mut self, seq: Seq, share: usize) -> Option<Waker> {
        if seq < self.latest.end || self.overrun.is_some() {
            return None;
        }
        if seq > self.latest.end {
            let run = std::mem::replace(&mut self.latest, seq..seq);
            if !run.is_empty() {
                self.earlier.push_back(run);
            }
        }
        self.latest.end += 1;
        self.listed += 1;
        self.matched += 1;
        let most_runs = match self.qos {
            Qos::Reliable => share.min(if self.was_read { MAX_RUNS } else { MAX_RUNS_UNREAD }),
            Qos::BestEffort(most) => {
                if self.listed > most {
                    self.drop_oldest(1);
                }
                share
            }
        };
        while self.earlier.len() >= most_runs {
            self.drop_oldest(self.earlier[0].end - self.earlier[0].start);
        }
        if self.earlier.capacity() > 2 * share {
            self.earlier.shrink_to(share);
        }
        self.wake()
    }

    fn drop_oldest(&mut self, count: u64) {
        let first = self.earlier.front().unwrap_or(&self.latest).start;
        self.unknown = if self.unknown.is_empty() { first } else { self.unknown.start }..first + count;
        self.dropped += count;
        self.forget_before(first + count);
    }

    fn forget_before(&mut self, seq: Seq) {
        while let Some(run) = self.earlier.pop_front_if(|run| run.end <= seq) {
            self.listed -= run.end - run.start;
        }
        let oldest = self.earlier.front_mut().unwrap_or(&mut self.latest);
        let start = seq.clamp(oldest.start, oldest.end);
        self.listed -= start - std::mem::replace(&mut oldest.start, start);
    }

    /// `next` is the first event that the reader has not passed. It never goes back.
    pub fn page(&mut self, next: Seq, log: &Log) -> Page {
        self.was_read = true;
        self.forget_before(next);
        self.unknown.start = self.unknown.start.max(next);
        match self.qos {
            _ if self.unknown.is_empty() => self.dropped = 0,
            Qos::BestEffort(_) if self.dropped > 0 => {
                return Page::Gap(Gap { seqs: self.unknown.clone(), reason: GapReason::Skipped });
            }
            _ => return log.page(self.unknown.clone()),
        }
        if let Some(overrun) = self.overrun.filter(|_| self.listed == 0) {
            return Page::Overrun(overrun);
        }
        if self.listed == 0 {
            self.is_awaited = true;
            return Page::End(log.seqs().end);
        }
        let mut room = HITS_AT_ONCE;
        let runs = self.earlier.iter().chain([&self.latest]).map_while(|run| {
            let count = room.min(run.end - run.start);
            room -= count;
            (count > 0).then_some(run.start..run.start + count)
        });
        log.page_of_hits(runs.collect())
    }
}
