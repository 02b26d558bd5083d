//! The part of reading an input that has to see its batches in order.

use std::sync::Arc;

use super::batch::{Batch, Row};
use super::calendar::{Calendar, Survey};
use super::declare::Classifier;
use super::finish::finish;
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Warning};
use super::saved::SavedCalendar;
use crate::event::Nanos;
use crate::event::time::{DAY, format_time};

const YEAR: u64 = 366 * DAY as u64;

/// One for each file or connection.
pub struct Resolver {
    plan: Arc<DecodePlan>,
    lines: u64,
    calendar: Calendar,
    classifier: Option<Classifier>,
    warned: Vec<Warning>,
    last: Option<Row>,
    /// The row before the last, if the two are over a year apart, and whether it was the first of all.
    before_jump: Option<(Row, bool)>,
    last_is_first: bool,
    /// Stamps in the future are someone else's to judge.
    is_live: bool,
}

impl Resolver {
    pub fn new(plan: Arc<DecodePlan>, is_live: bool) -> Resolver {
        let (calendar, warned) = Default::default();
        Resolver {
            plan,
            lines: 0,
            calendar,
            classifier: None,
            warned,
            last: None,
            before_jump: None,
            last_is_first: false,
            is_live,
        }
    }

    /// Whether to look further into the input before settling `batch`. Without that, `batch` alone is the survey.
    pub fn needs_survey(&self, batch: &Batch) -> bool {
        self.calendar.needs_survey(batch)
    }

    pub fn adopt(&mut self, survey: Survey) {
        self.calendar.adopt(survey);
    }

    pub fn calendar(&self) -> SavedCalendar {
        self.calendar.save()
    }

    pub fn set_calendar(&mut self, saved: SavedCalendar) {
        self.calendar = Calendar::restore(saved);
    }

    /// The next batch starts after this many lines.
    pub fn set_lines(&mut self, lines: u64) {
        self.lines = lines;
    }

    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// Numbers the lines, and settles the times that were in doubt.
    pub fn settle(&mut self, batch: &mut Batch, now: Nanos) {
        batch.rows.iter_mut().for_each(|row| row.line += self.lines);
        batch.problems.iter_mut().for_each(|problem| problem.origin.line += self.lines);
        self.lines += batch.lines;
        self.calendar.settle(batch, &self.plan, now);
        if batch.unfinished {
            finish(batch, &mut self.classifier, &self.plan);
        }
        batch.in_order = batch.rows.is_sorted_by_key(|row| row.time);
        self.check_times(batch, now);
        self.tidy_problems(batch);
    }

    /// What there is to say once the input has ended.
    pub fn end(&mut self, input: u32) -> Box<Batch> {
        let mut batch = Box::new(Batch { input, ..Batch::default() });
        batch.problems.extend(self.last.filter(|_| self.before_jump.is_some()).map(lone_jump));
        self.tidy_problems(&mut batch);
        batch
    }

    fn tidy_problems(&mut self, batch: &mut Batch) {
        batch.problems.sort_by_key(|problem| problem.origin.line);
        batch.problems.retain_mut(|problem| {
            problem.origin.input = batch.input;
            let ProblemKind::Warning(caveat) = problem.kind else { return true };
            let is_new = !self.warned.contains(&caveat);
            self.warned.extend(is_new.then_some(caveat));
            is_new
        });
    }

    fn check_times(&mut self, batch: &mut Batch, now: Nanos) {
        let (Some(&first), Some(&last)) = (batch.rows.first(), batch.rows.last()) else { return };
        let future = if self.is_live { Nanos::MAX } else { now.saturating_add(DAY / 24) };
        let is_near = |row: Row| self.last.is_some_and(|last| last.time.abs_diff(row.time) <= YEAR);
        if batch.in_order && last.time <= future && is_near(first) && is_near(last) && self.before_jump.is_none() {
            (self.last, self.last_is_first) = (Some(last), false);
            return;
        }
        if let Some(row) = batch.rows.iter().find(|row| row.time > future) {
            let cause = format!("the time {} is in the future", format_time(row.time));
            let help = "check the writer's clock, --timezone, --year and --time-format";
            batch.problems.push(Problem::warning(row.line, Warning::Future, cause, help));
        }
        let mut lone = None;
        for &row in &batch.rows {
            let jump = self.last.filter(|last| last.time.abs_diff(row.time) > YEAR);
            lone = lone.or(match (self.before_jump, jump) {
                (Some(_), Some(between_jumps)) => Some(between_jumps),
                (Some((first, true)), None) => Some(first),
                _ => None,
            });
            self.before_jump = jump.map(|last| (last, self.last_is_first));
            self.last_is_first = self.last.replace(row).is_none();
        }
        batch.problems.extend(lone.map(lone_jump));
    }
}

fn lone_jump(row: Row) -> Problem {
    let cause = format!("the time {} jumps over a year away from the records around it", format_time(row.time));
    Problem::warning(row.line, Warning::LoneJump, cause, "check it, since a jump ahead rings every timer before it")
}
