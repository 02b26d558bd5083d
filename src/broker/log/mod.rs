//! The events that are kept, and the pages in which subscribers are given them.

pub mod decoder;
pub mod segment;
pub mod tail;
pub mod turns;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use self::segment::{Segment, Seq};
use self::turns::{Place, Release, Turn, turns_of};
use super::budget::Overrun;
use crate::event::Nanos;

/// About how many events a page has for a reader to test.
const SCANNED_AT_ONCE: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub bytes: u64,
    pub age: Option<Nanos>,
}

impl Retention {
    /// For the part of the log that has events which wait for their turn. That is spared, unless it takes `room` too.
    pub fn sparing(self, room: usize) -> Retention {
        Retention { bytes: self.bytes.saturating_add(room as u64), age: None }
    }

    /// Whether the oldest segment goes. `newer` is the size of all the others, so the newest always fits.
    pub fn drops(&self, sealed: Nanos, size: u64, newer: u64, now: Nanos) -> bool {
        (newer > 0 && size + newer > self.bytes) || self.age.is_some_and(|age| now.saturating_sub(sealed) > age)
    }
}

/// What may be trimmed from the log.
#[derive(Clone, Copy)]
pub struct Trimming {
    pub retention: Retention,
    /// The events from this one on have the other retention.
    pub spared: Option<(Seq, Retention)>,
}

impl Trimming {
    /// For a segment that ends before the event `next`.
    pub fn retention_of(&self, next: Seq) -> Retention {
        self.spared.filter(|(first, _)| next > *first).map_or(self.retention, |(_, retention)| retention)
    }
}

/// A stretch of the log in which a subscriber may have missed events.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub seqs: Range<Seq>,
    pub reason: GapReason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GapReason {
    /// The log no longer has them.
    Retention,
    /// A best-effort subscriber fell behind.
    Skipped,
    /// Nobody was subscribed to the pattern then.
    Unwatched,
    /// The store has them, but cannot read them.
    Damaged,
    /// The subscriber was reading another log, which has gone.
    Restarted,
}

impl Gap {
    /// The members of its `sys.Gap`.
    pub fn fields(&self) -> serde_json::Value {
        let reason = match self.reason {
            GapReason::Retention => "retention",
            GapReason::Skipped => "best-effort",
            GapReason::Damaged => "damaged",
            GapReason::Unwatched => "unwatched",
            GapReason::Restarted => return serde_json::json!({"reason": "restarted"}),
        };
        serde_json::json!({"from": self.seqs.start, "to": self.seqs.end - 1, "reason": reason})
    }
}

/// What comes next for a reader.
#[derive(Debug)]
pub enum Page {
    /// Events that are known to fit.
    Hits {
        segments: Vec<Arc<Segment>>,
        runs: Vec<Range<Seq>>,
    },
    /// Events that the reader has to test.
    Scan {
        segments: Vec<Arc<Segment>>,
        seqs: Range<Seq>,
    },
    /// The same, but they have to be fetched from the store.
    Stored(Range<Seq>),
    Gap(Gap),
    /// There is nothing more before this.
    End(Seq),
    /// There will be nothing more, since the subscription went past a budget.
    Overrun(Overrun),
}

#[derive(Debug)]
pub struct Log {
    segments: VecDeque<Arc<Segment>>,
    bytes: u64,
    end: Seq,
    /// The releases since the last entry.
    trailing: Vec<Release>,
    /// A store has the events from here on, also those that have left memory.
    pub stored_from: Option<Seq>,
}

impl Log {
    pub fn new(end: Seq) -> Log {
        Log { segments: VecDeque::new(), bytes: 0, end, trailing: Vec::new(), stored_from: None }
    }

    /// The events that can still be read.
    pub fn seqs(&self) -> Range<Seq> {
        self.stored_from.unwrap_or_else(|| self.memory_start())..self.end
    }

    fn memory_start(&self) -> Seq {
        self.segments.front().map_or(self.end, |segment| segment.first)
    }

    /// The wall time at which an event was logged, if it is in memory.
    pub fn stored_at(&self, seq: Seq) -> Option<Nanos> {
        self.segments_from(seq).next().filter(|segment| segment.seqs().contains(&seq)).map(|segment| segment.sealed)
    }

    /// What its segments take in memory.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn append(&mut self, segment: Arc<Segment>) {
        debug_assert_eq!(segment.first, self.end);
        self.end = segment.seqs().end;
        self.bytes += segment.size() as u64;
        self.segments.push_back(segment);
        self.trailing.clear();
    }

    /// They replace any that are not before them.
    pub(super) fn add_trailing(&mut self, releases: Vec<Release>) {
        let Some(first) = releases.first() else { return };
        self.trailing.truncate(self.trailing.partition_point(|release| release.place < first.place));
        self.trailing.extend(releases);
    }

    /// Where the rules' order has got to.
    pub fn end_place(&self) -> Place {
        self.trailing.last().map_or(Place::before(self.end), Release::end)
    }

    /// Up to `count` turns from a place on, unless an entry has followed that.
    pub fn trailing_turns(&self, from: Place, count: usize) -> Option<Vec<Turn>> {
        (from.seq >= self.end).then(|| turns_of(&self.trailing, from).take(count).collect())
    }

    /// The event of the last turn before a place, if that is in memory.
    pub fn turn_before(&self, place: Place) -> Option<Seq> {
        let last = |turns: &mut dyn Iterator<Item = Turn>| turns.take_while(|turn| turn.place < place).last();
        let start = Place::before(0);
        let of_segments = || self.segments.iter().rev().find_map(|segment| last(&mut segment.turns(start)));
        last(&mut turns_of(&self.trailing, start)).or_else(of_segments).map(|turn| turn.seq)
    }

    pub fn trim(&mut self, trimming: Trimming, now: Nanos) {
        while let Some(oldest) = self.segments.front()
            && let size = oldest.size() as u64
            && trimming.retention_of(oldest.seqs().end).drops(oldest.sealed, size, self.bytes - size, now)
        {
            self.bytes -= size;
            self.segments.pop_front();
        }
    }

    /// The first page of `seqs`, for a reader that has to test them itself.
    pub fn page(&self, seqs: Range<Seq>) -> Page {
        let start = self.seqs().start;
        let in_memory = self.memory_start();
        match seqs.start {
            _ if seqs.is_empty() => Page::End(seqs.end),
            first if first < start => Page::Gap(Gap { seqs: first..start.min(seqs.end), reason: GapReason::Retention }),
            first if first < in_memory => Page::Stored(first..in_memory.min(seqs.end)),
            first => {
                let mut rest = self.segments_from(first);
                let mut segments = Vec::from_iter(rest.next().cloned());
                let wanted = seqs.end.min(first + SCANNED_AT_ONCE as Seq);
                segments.extend(rest.take_while(|segment| segment.first < wanted).cloned());
                Page::Scan { segments, seqs: first..wanted }
            }
        }
    }

    /// `runs` are in order, and there is at least one.
    pub(super) fn page_of_hits(&self, runs: Vec<Range<Seq>>) -> Page {
        if runs[0].start < self.memory_start().max(self.seqs().start) {
            return self.page(runs[0].start..self.end);
        }
        let mut segments: Vec<Arc<Segment>> = Vec::new();
        for run in &runs {
            let from = segments.last().map_or(run.start, |last| last.seqs().end.max(run.start));
            if from < run.end {
                segments.extend(self.segments_from(from).take_while(|segment| segment.first < run.end).cloned());
            }
        }
        Page::Hits { segments, runs }
    }

    fn segments_from(&self, seq: Seq) -> impl Iterator<Item = &Arc<Segment>> {
        // Most readers want the newest.
        let at = match self.segments.back() {
            Some(newest) if newest.first <= seq => self.segments.len() - 1,
            _ => self.segments.partition_point(|segment| segment.seqs().end <= seq),
        };
        self.segments.range(at..)
    }
}
