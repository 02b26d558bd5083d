//! Sets aside the events of a batch that are late or too far ahead, and reports them and the rejected records.

use super::options::{InputKind, OrderOptions};
use super::watermark::{NEVER, Watermark};
use crate::codec::{Batch, DecodePlan, Problem, ProblemKind, Role, Row, add_report_cells};
use crate::event::time::{SECOND, format_span, format_time};
use crate::event::{Nanos, Origin, TypeId};
use crate::help::{Setting, help};
use crate::pipeline::consumer::Consumer;

/// An event that is no older than this is of the present.
const MAX_CURRENT_AGE: Nanos = 60 * SECOND;
/// One that is older than this is history, for which a longer lateness is no remedy.
const MIN_HISTORY_AGE: Nanos = 600 * SECOND;

/// For one batch.
pub struct LateFilter<'a, C> {
    pub plan: &'a DecodePlan,
    pub options: &'a OrderOptions,
    pub watermark: &'a mut Watermark,
    /// Set at the first problem, under `strict`.
    pub has_stopped: &'a mut bool,
    pub input: usize,
    pub input_name: &'a str,
    /// How far ahead of the wall clock an event may be: `max_ahead`, or less if room is short.
    pub allowed_ahead: Nanos,
    /// The wall time.
    pub now: Nanos,
    pub consumer: &'a mut C,
}

impl<C: Consumer> LateFilter<'_, C> {
    /// Leaves `batch` in time order, without the rows that are set aside and with the reports that rules read.
    pub fn apply(mut self, batch: &mut Batch) {
        if self.is_all_on_time(batch) {
            self.accept(&batch.rows[batch.len() - 1]);
        } else {
            self.check_each_row(batch);
        }
    }

    fn is_all_on_time(&self, batch: &Batch) -> bool {
        let (Some(first), Some(last)) = (batch.rows.first(), batch.rows.last()) else { return false };
        batch.problems.is_empty()
            && batch.in_order
            && !self.watermark.waits_for_sources()
            && !*self.has_stopped
            && first.time >= self.late_before()
            && !self.is_too_far_ahead(last)
    }

    #[inline]
    fn late_before(&self) -> Nanos {
        self.watermark.late_before(self.input, self.now)
    }

    #[inline]
    fn is_too_far_ahead(&self, row: &Row) -> bool {
        self.watermark.is_live(self.input) && !row.stamped && row.time > self.now.saturating_add(self.allowed_ahead)
    }

    #[inline]
    fn accept(&mut self, row: &Row) {
        self.watermark.observe(self.input, row, self.now);
        self.watermark.inputs[self.input].last_time = Some(row.time);
    }

    /// Rows and problems are taken in the order of their lines, so the result does not depend on where batches end.
    fn check_each_row(&mut self, batch: &mut Batch) {
        batch.width = self.plan.width();
        let mut problems = std::mem::take(&mut batch.problems).into_iter().peekable();
        // Reports are added as rows after these.
        let row_count = batch.len();
        let mut kept = Vec::with_capacity(row_count);
        for index in 0..=row_count {
            let next = batch.rows[..row_count].get(index).copied();
            let comes_first = |problem: &Problem| next.is_none_or(|row| problem.origin.line <= row.line);
            while !*self.has_stopped
                && let Some(problem) = problems.next_if(comes_first)
            {
                let time = self.time_of_rejection(next);
                self.report(&problem, time, batch, &mut kept);
            }
            if next.is_none() || *self.has_stopped {
                break;
            }
            self.check_row(batch, index, &mut kept);
        }
        batch.sort(&mut kept);
    }

    /// A record that could not be read is taken to be as near as can be to its neighbours.
    fn time_of_rejection(&self, next: Option<Row>) -> Nanos {
        let neighbour = self.watermark.inputs[self.input].last_time.or(next.map(|row| row.time));
        let fallback = if self.watermark.is_live(self.input) { self.now } else { 0 };
        neighbour.unwrap_or(fallback).max(self.late_before())
    }

    #[inline]
    fn check_row(&mut self, batch: &mut Batch, index: usize, kept: &mut Vec<u32>) {
        let row = batch.rows[index];
        let late_before = self.late_before();
        if self.is_too_far_ahead(&row) {
            let time = self.watermark.stream_time(self.input, self.now).max(late_before);
            self.report_row(self.too_far_ahead(&row), time, batch, index, kept);
        } else if row.time >= late_before || row.stamped {
            if row.time < late_before {
                batch.rows[index] = row.moved_to(late_before);
            }
            self.accept(&batch.rows[index]);
            kept.push(index as u32);
        } else if row.role != Role::Heartbeat {
            self.report_row(self.late(&row, late_before), late_before, batch, index, kept);
            if self.uses_late() {
                batch.rows[index] = row.moved_to(late_before);
                kept.push(index as u32);
            }
        }
    }

    fn uses_late(&self) -> bool {
        self.options.uses_late && !self.options.strict
    }

    #[cold]
    fn too_far_ahead(&self, row: &Row) -> Problem {
        let ahead = row.time.saturating_sub(self.now);
        let fault = format!("its time {} is {} in the future", format_time(row.time), round_up(ahead));
        if ahead <= self.options.max_ahead {
            let cause = format!("{fault}, and there is no room to hold it until then");
            let help = help!("check the sender's clock and ", Setting::Timezone, ", or raise ", Setting::MaxHeld);
            return Problem::new(row.line, ProblemKind::Rejected, cause, help);
        }
        let cause = format!("{fault}, past {} {}", Setting::MaxAhead, format_span(self.options.max_ahead));
        let help = help!("check the sender's clock and ", Setting::Timezone, ", or use ", Setting::Clock, " event");
        Problem::new(row.line, ProblemKind::Rejected, cause, help)
    }

    #[cold]
    fn late(&self, row: &Row, late_before: Nanos) -> Problem {
        const CAUGHT: &str = " would have caught it";
        let released_from = self.watermark.released.saturating_add(self.options.lateness);
        let needed = self.watermark.stream_time(self.input, self.now).max(released_from).saturating_sub(row.time);
        let (lateness, help) = match self.watermark.inputs[self.input].kind {
            InputKind::File => (None, help!(Setting::Sort, CAUGHT)),
            InputKind::Pipe => {
                (Some(needed), help!(Setting::Lateness, " ", round_up(needed), " or ", Setting::Sort, CAUGHT))
            }
            InputKind::Live if self.is_history_after_present(row) => {
                let help = help!(
                    "it looks like history, but a current event has already set the clock; replay history first, \
                     oldest to newest and before any current event, or give its file to `cantab run`"
                );
                (Some(needed), help)
            }
            InputKind::Live => (Some(needed), help!(Setting::Lateness, " ", round_up(needed), CAUGHT)),
        };
        let used = self.uses_late();
        let cause = format!(
            "it is late: its time {} is behind the clock at {}{}",
            format_time(row.time),
            format_time(late_before),
            if used { ", and is taken at the clock" } else { "" },
        );
        Problem::new(row.line, ProblemKind::Late { used, lateness }, cause, help)
    }

    fn is_history_after_present(&self, row: &Row) -> bool {
        let clock_is_current = self.watermark.newest >= self.now.saturating_sub(MAX_CURRENT_AGE);
        clock_is_current && row.time < self.now.saturating_sub(MIN_HISTORY_AGE)
    }

    fn report_row(&mut self, problem: Problem, time: Nanos, batch: &mut Batch, index: usize, kept: &mut Vec<u32>) {
        let origin = Origin { input: batch.input, ..problem.origin };
        let record = batch.record(index, self.plan.record_cell.or(self.plan.whole_cell));
        let time = if time == NEVER { self.now } else { time };
        self.report(&Problem { origin, record, ..problem }, time, batch, kept);
    }

    /// Tells the consumer, and adds a row if a rule names `sys.Late` or `sys.Rejected`.
    fn report(&mut self, problem: &Problem, time: Nanos, batch: &mut Batch, kept: &mut Vec<u32>) {
        self.consumer.problem(problem);
        let schema = &self.plan.program.schema;
        let kind = match problem.kind {
            ProblemKind::Rejected => schema.type_id("sys.Rejected"),
            ProblemKind::Late { .. } => schema.type_id("sys.Late"),
            ProblemKind::Warning(_) => return,
        };
        if self.options.strict {
            *self.has_stopped = true;
            return;
        }
        if kind == TypeId::OTHER {
            return;
        }
        add_report_cells(batch, &problem.to_json(self.input_name, &problem.record_as_json()), self.plan);
        let line = problem.origin.line;
        let row = Row { time, began: time, line, kind, copies: 1, source: 0, role: Role::Report, stamped: false };
        // With no event yet, a live clock starts from the report, or it would wait for ever.
        if self.watermark.is_live(self.input) && self.watermark.inputs[self.input].last_time.is_none() {
            self.watermark.observe(self.input, &row, self.now);
        }
        kept.push(batch.len() as u32);
        batch.rows.push(row);
    }
}

/// A span that is at least as long, in round units.
pub fn round_up(span: Nanos) -> String {
    let unit = [60 * SECOND, SECOND].into_iter().find(|unit| span >= 10 * unit).unwrap_or(SECOND / 1_000);
    format_span((span.saturating_add(unit - 1) / unit) * unit)
}
