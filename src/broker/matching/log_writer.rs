//! Logs events as they come and detections as they are made, and gives the subscribers' patterns what the rules have had.

use std::ops::Range;

use super::oldest_held::OldestHeld;
use super::routed::RoutedEvents;
use crate::broker::log::segment::{Class, Seq};
use crate::broker::log::tail::Tail;
use crate::broker::log::turns::Timing;
use crate::broker::patterns::running::{CopiedEvent, RunningPatterns};
use crate::broker::tables::feed::TableFeed;
use crate::codec::{Batch, DecodePlan, JsonEvent, Problem, Role};
use crate::engine::{Detection, Tables};
use crate::event::{Event, Header, Nanos};
use crate::pipeline::{Output, Rank, Rendered, Texts, Verdict, is_tick};

/// The line of a held row is its number in the log. A heartbeat that no rule named is not logged, and has this.
pub const UNLOGGED: Seq = 0;
/// The line of a row that nothing holds, which is logged as the rules get it.
pub const DUE: Seq = Seq::MAX;

pub struct LogWriter {
    pub tail: Tail,
    pub patterns: RunningPatterns,
    pub tables: TableFeed,
    pub problems: Vec<Problem>,
    pub oldest_held: OldestHeld,
    /// The event that the rules are working on, until the patterns have had it.
    released: Option<CopiedEvent>,
    /// The line of the last row that was released, and the number of the last of its copies.
    last_released: (u64, Seq),
    /// The patterns have had everything before this, and nothing but notices has been logged since.
    pub fed_to: Seq,
    pub routed: RoutedEvents,
    /// The last instant at which partitions' timers led to a detection.
    last_instant: Option<Nanos>,
}

/// What partitions make of a detection for a [`LogWriter`].
pub fn render(detection: &Detection<'_>, texts: &mut Texts) {
    texts.printed.push_str(detection.name);
    detection.write_json(&mut texts.json);
}

impl Output for LogWriter {
    fn detection(&mut self, detection: &Detection<'_>) {
        match self.tables.note(detection) {
            None => self.tail.add_detection(detection, Class::Derived),
            Some(true) => self.tail.add_detection(detection, Class::Change),
            Some(false) => return,
        }
        // One event can lead to any number of detections.
        if self.tail.is_overfull() {
            self.feed_patterns(detection.tables);
        }
    }

    fn rendered(&mut self, Rendered { rank, began, printed: name, json }: Rendered<'_>) {
        self.log_routed_before(rank);
        if rank.cause == Rank::TIMER && self.last_instant.replace(rank.time) != Some(rank.time) {
            self.bring_patterns_through(rank.time - 1);
        }
        self.tail.add(&JsonEvent { name, began, time: rank.time, json }, Class::Derived);
        if self.tail.is_overfull() {
            self.feed_patterns(None);
        }
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.push(problem.clone());
    }
}

impl LogWriter {
    pub fn new(patterns: RunningPatterns, tables: TableFeed, next: Seq) -> LogWriter {
        let tail = Tail::new(next);
        LogWriter {
            tail,
            patterns,
            tables,
            problems: Vec::new(),
            oldest_held: OldestHeld::default(),
            released: None,
            last_released: (UNLOGGED, 0),
            fed_to: next,
            routed: RoutedEvents::default(),
            last_instant: None,
        }
    }

    /// Logs rows that have just come, and gives each its number as its line. Rows that are on time are in time order.
    pub fn log_arrivals(&mut self, batch: &mut Batch, rows: Range<usize>, verdict: Verdict, plan: &DecodePlan) {
        match verdict {
            Verdict::Due => return batch.rows[rows].iter_mut().for_each(|row| row.line = DUE),
            Verdict::OnTime => self.oldest_held.add(self.tail.next_seq(), batch.rows[rows.end - 1].time),
            Verdict::Late => {}
        }
        for index in rows {
            let row = batch.rows[index];
            if is_tick(&row) {
                batch.rows[index].line = UNLOGGED;
                continue;
            }
            let seq = self.tail.next_seq();
            let (name, json) = plan.name_and_json(&batch.event(index, batch.width));
            let record = JsonEvent { name: &name, began: row.began, time: row.time, json };
            for _ in 0..row.copies {
                match (verdict, row.role) {
                    (_, Role::Typed | Role::Untyped) if let Some(link) = &batch.link => {
                        let timing = if verdict == Verdict::Late { Timing::Never } else { Timing::Held };
                        self.tail.add_linked(&record, timing, &link.crossing, row.line);
                    }
                    (Verdict::Late, _) => self.tail.add_timed(&record, Class::Input, Timing::Never),
                    (_, Role::Heartbeat | Role::Report) => self.tail.add_timed(&record, Class::Report, Timing::Held),
                    (_, Role::Typed | Role::Untyped) => self.tail.add_input(&record, row.kind, Timing::Held),
                }
                self.tail.seal_if_full();
            }
            if verdict == Verdict::OnTime {
                batch.rows[index].line = seq;
            }
        }
        self.mark_fed();
    }

    /// Logs an event as the rules get it. With its number in partitions, it waits for the detections before it.
    #[inline]
    pub fn log_turn(&mut self, event: &Event<'_>, number_in_partitions: Option<u64>, plan: &DecodePlan) {
        let header = &event.header;
        let needs_text = header.origin.line == DUE || !self.patterns.is_empty();
        let (name, json) = if needs_text { plan.name_and_json(event) } else { Default::default() };
        match number_in_partitions {
            Some(number) => self.routed.add(number, *header, &name, json),
            None => self.add_turn(header, &JsonEvent { name: &name, began: header.began, time: header.time, json }),
        }
    }

    #[inline]
    fn add_turn(&mut self, header: &Header, record: &JsonEvent<'_>) {
        match header.origin.line {
            DUE if header.derived => self.tail.add(record, Class::Report),
            DUE => self.tail.add_input(record, header.kind, Timing::AtOnce),
            _ => self.add_release(header, record),
        }
    }

    /// Notes that the rules are getting a held event.
    #[inline]
    fn add_release(&mut self, header: &Header, record: &JsonEvent<'_>) {
        let (last_line, last_seq) = self.last_released;
        let seq = if header.origin.line == last_line { last_seq + 1 } else { header.origin.line };
        self.last_released = (header.origin.line, seq);
        self.tail.release(seq, false);
        if !self.patterns.is_empty() {
            let class = if header.derived { Class::Report } else { Class::Input };
            self.released = Some(CopiedEvent::of(seq, record, class));
        }
    }

    fn log_routed_before(&mut self, rank: Rank) {
        let mut routed = std::mem::take(&mut self.routed);
        while let Some((header, record)) = routed.take_before(rank) {
            self.bring_patterns_through(header.time.saturating_sub(1));
            self.add_turn(header, &record);
        }
        self.routed = routed;
    }

    /// For when partitions have given all their detections, and have fired their timers through `time`.
    pub fn log_all_routed(&mut self, time: Nanos) {
        self.log_routed_before(Rank::last(Nanos::MAX, Rank::TIMER));
        self.routed.clear();
        self.bring_patterns_through(time);
    }

    /// Rules that are in partitions have no tables.
    #[inline]
    fn bring_patterns_through(&mut self, time: Nanos) {
        self.feed_patterns(None);
        while let Some(due) = self.patterns.next_deadline().filter(|due| *due <= time) {
            self.patterns.advance_to(&mut self.tail, due, None);
            self.mark_fed();
        }
    }

    #[inline]
    pub fn feed_patterns(&mut self, tables: Option<&Tables>) {
        if !self.patterns.is_empty() {
            self.patterns.feed(&mut self.tail, self.released.take().as_ref(), self.fed_to, tables);
        }
        self.mark_fed();
    }

    #[inline]
    pub fn mark_fed(&mut self) {
        self.fed_to = self.tail.next_seq();
        self.tail.seal_if_full();
    }
}
