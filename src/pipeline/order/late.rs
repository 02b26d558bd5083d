//! Sets aside the events of a batch that are late, too far ahead or wild, and reports them and the rejected records.

use super::leaps::{self, Unconfirmed};
use super::options::{InputKind, Judgement, OrderOptions};
use super::watermark::{NEVER, Watermark};
use crate::codec::{Batch, DecodePlan, Problem, ProblemKind, Role, Row, add_report_cells};
use crate::event::time::{SECOND, format_span, format_time};
use crate::event::{Nanos, Origin, TypeId};
use crate::help::{Setting, help};
use crate::pipeline::consumer::{Consumer, Verdict};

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
    /// That of an event that is on time.
    pub verdict: Verdict,
    /// The wall time.
    pub now: Nanos,
    pub consumer: &'a mut C,
}

impl<C: Consumer> LateFilter<'_, C> {
    /// Leaves `batch` in time order, without the rows that are set aside and with the reports that rules read. Says
    /// whether the input's latest event, which is in the queue, has turned out to be wild.
    pub fn apply(mut self, batch: &mut Batch) -> bool {
        if self.is_all_on_time(batch) {
            self.accept(&batch.rows[batch.len() - 1]);
            self.consumer.arrive(batch, 0..batch.len(), self.verdict);
            return false;
        }
        batch.width = self.plan.width();
        let row_count = batch.len();
        let mut kept = Vec::with_capacity(row_count);
        let first = batch.rows.first().map(|row| row.time);
        let is_wild = first.is_some_and(|next| self.settle_unconfirmed(Some(next), batch, &mut kept));
        self.check_each_row(batch, row_count, &mut kept);
        batch.sort(&mut kept);
        is_wild
    }

    /// As `apply`, at the end of the input. `batch` is empty.
    pub fn finish(mut self, batch: &mut Batch) -> bool {
        self.settle_unconfirmed(None, batch, &mut Vec::new())
    }

    fn is_all_on_time(&self, batch: &Batch) -> bool {
        let (Some(first), Some(last)) = (batch.rows.first(), batch.rows.last()) else { return false };
        let progress = &self.watermark.inputs[self.input];
        batch.problems.is_empty()
            && batch.in_order
            && !was_late_upstream(batch)
            && !self.watermark.waits_for_sources()
            && !*self.has_stopped
            && first.time >= self.late_before()
            && !self.is_too_far_ahead(last)
            && progress.leaps.has_none(first.time, last.time, progress.latest)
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

    /// Rows and problems are taken in the order of their lines. Reports are added as rows after the first `row_count`.
    fn check_each_row(&mut self, batch: &mut Batch, row_count: usize, kept: &mut Vec<u32>) {
        let mut problems = std::mem::take(&mut batch.problems).into_iter().peekable();
        for index in 0..=row_count {
            let next = batch.rows[..row_count].get(index).copied();
            let comes_first = |problem: &Problem| next.is_none_or(|row| problem.origin.line <= row.line);
            while !*self.has_stopped
                && let Some(problem) = problems.next_if(comes_first)
            {
                let time = self.time_of_rejection(next);
                self.report(&problem, time, batch, kept);
            }
            let Some(row) = next.filter(|_| !*self.has_stopped) else { break };
            if self.may_be_wild(&row) {
                let following = batch.rows[..row_count].get(index + 1).map(|row| row.time);
                self.check_leap(batch, index, following, kept);
            } else {
                self.check_row(batch, index, kept);
            }
        }
    }

    /// A record that could not be read is taken to be as near as can be to its neighbours.
    fn time_of_rejection(&self, next: Option<Row>) -> Nanos {
        let next = next.filter(|row| !self.may_be_wild(row));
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
        } else if was_late_upstream(batch) && !self.uses_late() {
            self.consumer.arrive(batch, index..index + 1, Verdict::Late);
            let problem = Problem::new(
                row.line,
                ProblemKind::Late { used: false, lateness: None },
                format!(
                    "it is late: its time {} was behind the clock of the broker that sent it",
                    format_time(row.time)
                ),
                help!("a longer ", Setting::Lateness, " there would have caught it"),
            );
            self.report_row(problem, late_before, batch, index, kept);
        } else if row.time >= late_before || row.stamped {
            if row.time < late_before {
                batch.rows[index] = row.moved_to(late_before);
            }
            self.accept(&batch.rows[index]);
            self.keep(batch, index, kept);
        } else if row.role != Role::Heartbeat {
            if self.uses_late() {
                self.report_row(self.late(&row, late_before), late_before, batch, index, kept);
                batch.rows[index] = row.moved_to(late_before);
                self.keep(batch, index, kept);
            } else {
                self.consumer.arrive(batch, index..index + 1, Verdict::Late);
                self.report_row(self.late(&row, late_before), late_before, batch, index, kept);
            }
        }
    }

    #[inline]
    fn keep(&mut self, batch: &mut Batch, index: usize, kept: &mut Vec<u32>) {
        self.consumer.arrive(batch, index..index + 1, self.verdict);
        kept.push(index as u32);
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
        let hold = &self.watermark.hold;
        let stream_time = self.watermark.current(self.now, true).unwrap_or(NEVER);
        let needed = stream_time.max(self.watermark.released.saturating_add(hold.shortest())).saturating_sub(row.time);
        let progress = &self.watermark.inputs[self.input];
        let (lateness, help) = match progress.kind {
            InputKind::File if progress.backlog_from.is_some() => {
                (Some(needed), help!(Setting::Lateness, " ", round_up(needed), CAUGHT))
            }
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
            InputKind::Live if hold.is_adaptive() && needed <= hold.span() => {
                (Some(needed), help!("the hold has grown to ", format_span(hold.span()), ", which covers such a delay"))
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
        let problem = self.with_record(problem, batch, index);
        self.report(&problem, if time == NEVER { self.now } else { time }, batch, kept);
    }

    fn with_record(&self, problem: Problem, batch: &Batch, index: usize) -> Problem {
        let origin = Origin { input: batch.input, ..problem.origin };
        Problem { origin, record: batch.record(index, self.plan.record_cell.or(self.plan.whole_cell)), ..problem }
    }

    fn report(&mut self, problem: &Problem, time: Nanos, batch: &mut Batch, kept: &mut Vec<u32>) {
        let placed = batch.partition.as_ref().map(|partition| Problem {
            cause: format!("{} (offset {} in {partition})", problem.cause, problem.origin.line),
            ..problem.clone()
        });
        let problem = placed.as_ref().unwrap_or(problem);
        self.consumer.problem(problem);
        self.add_report_row(problem, self.input_name, time, batch, kept);
    }

    /// It adds one only if a rule names `sys.Late` or `sys.Rejected`.
    fn add_report_row(&mut self, problem: &Problem, sender: &str, time: Nanos, batch: &mut Batch, kept: &mut Vec<u32>) {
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
        add_report_cells(batch, &problem.to_json(sender, &problem.record_as_json()), self.plan);
        let row = Row::of_report(kind, time, problem.origin.line);
        // With no event yet, a live clock starts from the report, or it would wait for ever.
        if self.watermark.is_live(self.input) && self.watermark.inputs[self.input].last_time.is_none() {
            self.watermark.observe(self.input, &row, self.now);
        }
        batch.rows.push(row);
        self.keep(batch, batch.len() - 1, kept);
    }
}

/// Wild stamps.
impl<C: Consumer> LateFilter<'_, C> {
    /// The input's latest time, or else that of any input.
    #[inline]
    fn latest(&self) -> Nanos {
        let own = self.watermark.inputs[self.input].latest;
        if own == NEVER { self.watermark.newest } else { own }
    }

    #[inline]
    fn may_be_wild(&self, row: &Row) -> bool {
        leaps::may_be_wild(row.time, self.latest(), self.now)
            && self.options.judgement == Judgement::LastAction
            && !self.is_too_far_ahead(row)
            && row.time >= self.late_before()
    }

    /// For an event that may be wild, and the time of the next, or `None` at the end of the input.
    fn is_wild(&self, time: Nanos, next: Option<Nanos>) -> bool {
        let Some(next) = next else { return self.latest() != NEVER && !leaps::is_future(self.latest(), self.now) };
        // A file may be in any order, so one that is all in the future has no wild stamp.
        let is_live = self.watermark.inputs[self.input].kind == InputKind::Live;
        leaps::is_over_a_year(time.saturating_sub(next)) && (is_live || !leaps::is_future(next, self.now))
    }

    /// `next` is the time of the batch's next row.
    #[cold]
    fn check_leap(&mut self, batch: &mut Batch, index: usize, next: Option<Nanos>, kept: &mut Vec<u32>) {
        let row = batch.rows[index];
        if next.is_none() {
            let problem = self.with_record(leaps::wild_stamp(&row), batch, index);
            self.keep(batch, index, kept);
            let unconfirmed = Unconfirmed { row: batch.rows[index], sender: self.input_name.into(), problem };
            self.watermark.inputs[self.input].leaps.unconfirmed = Some(Box::new(unconfirmed));
        } else if self.is_wild(row.time, next) {
            let time = self.time_of_rejection(Some(batch.rows[index + 1]));
            self.report_row(leaps::wild_stamp(&row), time, batch, index, kept);
        } else {
            self.check_row(batch, index, kept);
        }
    }

    /// Says whether there was an event that waited to be confirmed, and is wild.
    fn settle_unconfirmed(&mut self, next: Option<Nanos>, batch: &mut Batch, kept: &mut Vec<u32>) -> bool {
        let Some(unconfirmed) = self.watermark.inputs[self.input].leaps.unconfirmed.take() else { return false };
        let Unconfirmed { row, sender, problem } = *unconfirmed;
        if !self.is_wild(row.time, next) {
            self.accept(&Row { line: problem.origin.line, ..row });
            return false;
        }
        self.consumer.withdraw(&row, &sender, &problem);
        let time = self.time_of_rejection(batch.rows.first().copied());
        self.add_report_row(&problem, &sender, time, batch, kept);
        true
    }
}

#[inline]
fn was_late_upstream(batch: &Batch) -> bool {
    batch.link.as_ref().is_some_and(|link| link.was_late)
}

/// A span that is at least as long, in round units.
pub fn round_up(span: Nanos) -> String {
    let unit = [60 * SECOND, SECOND].into_iter().find(|unit| span >= 10 * unit).unwrap_or(SECOND / 1_000);
    format_span((span.saturating_add(unit - 1) / unit) * unit)
}
