//! Logs events as they come and detections as they are made, and gives the subscribers' patterns what the rules have had.

use std::ops::Range;

use super::oldest_held::OldestHeld;
use crate::broker::log::segment::{Class, Seq};
use crate::broker::log::tail::Tail;
use crate::broker::log::turns::Timing;
use crate::broker::patterns::running::{CopiedEvent, RunningPatterns};
use crate::broker::tables::feed::TableFeed;
use crate::codec::{Batch, DecodePlan, JsonEvent, Problem, Role};
use crate::engine::{Detection, Tables};
use crate::event::Event;
use crate::pipeline::{Output, Verdict, is_tick};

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

    /// Logs an event that nothing has held.
    #[inline]
    pub fn log_due(&mut self, event: &Event<'_>, plan: &DecodePlan) {
        let header = event.header;
        let (name, json) = plan.name_and_json(event);
        let record = JsonEvent { name: &name, began: header.began, time: header.time, json };
        if header.derived {
            self.tail.add(&record, Class::Report);
        } else {
            self.tail.add_input(&record, header.kind, Timing::AtOnce);
        }
    }

    /// Notes that the rules are getting a held event.
    #[inline]
    pub fn log_release(&mut self, event: &Event<'_>, plan: &DecodePlan) {
        let header = event.header;
        let (last_line, last_seq) = self.last_released;
        let seq = if header.origin.line == last_line { last_seq + 1 } else { header.origin.line };
        self.last_released = (header.origin.line, seq);
        self.tail.release(seq, false);
        if !self.patterns.is_empty() {
            let (name, json) = plan.name_and_json(event);
            let record = JsonEvent { name: &name, began: header.began, time: header.time, json };
            let class = if header.derived { Class::Report } else { Class::Input };
            self.released = Some(CopiedEvent::of(seq, &record, class));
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
