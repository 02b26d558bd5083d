//! The part of decoding that has to see an input's batches in order: it numbers their lines, completes their dates,
//! and warns of odd times.

use std::sync::Arc;

use super::dates::{DateResolver, DateScan, DateState};
use crate::codec::{Batch, DecodePlan, Finisher, Problem, ProblemKind, Row, Warning};
use crate::event::Nanos;
use crate::event::time::{DAY, HOUR, format_time};
use crate::help::{Setting, help};
use crate::pipeline::admission;

const YEAR: u64 = 366 * DAY as u64;

/// One for each file or connection.
pub struct Resolver {
    plan: Arc<DecodePlan>,
    lines: u64,
    dates: DateResolver,
    finisher: Finisher,
    jumps: JumpCheck,
    /// Each is given once.
    warnings_given: Vec<Warning>,
    /// A live input's stamps in the future are left to the sequencer.
    is_live: bool,
}

impl Resolver {
    pub fn new(plan: Arc<DecodePlan>, is_live: bool) -> Resolver {
        Resolver {
            plan,
            lines: 0,
            dates: DateResolver::default(),
            finisher: Finisher::default(),
            jumps: JumpCheck::default(),
            warnings_given: Vec::new(),
            is_live,
        }
    }

    pub fn plan(&self) -> &DecodePlan {
        &self.plan
    }

    /// For the next file of the same log.
    pub fn successor(&self) -> Resolver {
        let mut next = Resolver::new(Arc::clone(&self.plan), self.is_live);
        next.set_dates(self.dates());
        next
    }

    /// Whether to look further into the input before resolving `batch`. Without that, only `batch` is looked at.
    pub fn needs_date_scan(&self, batch: &Batch) -> bool {
        self.dates.needs_scan(batch)
    }

    pub fn use_date_scan(&mut self, scan: DateScan) {
        self.dates.use_scan(scan);
    }

    pub fn dates(&self) -> DateState {
        self.dates.state()
    }

    pub fn set_dates(&mut self, state: DateState) {
        self.dates = DateResolver::new(state);
    }

    /// The next batch starts after this many lines.
    pub fn set_lines(&mut self, lines: u64) {
        self.lines = lines;
    }

    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// `now` is the wall time.
    pub fn resolve(&mut self, batch: &mut Batch, now: Nanos) {
        for row in &mut batch.rows {
            row.line += self.lines;
        }
        for problem in &mut batch.problems {
            problem.origin.line += self.lines;
        }
        self.lines += batch.lines;
        self.dates.resolve(batch, &self.plan, now);
        if batch.unfinished {
            self.finisher.finish(batch, &self.plan);
        }
        if self.plan.options.refuses_rule_names {
            admission::refuse_rule_names(batch, &self.plan);
        }
        batch.in_order = batch.rows.is_sorted_by_key(|row| row.time);
        if !self.is_live {
            warn_of_future(batch, now);
        }
        self.jumps.check(batch);
        self.tidy_problems(batch);
    }

    /// A batch of the warnings that had to wait for the end of the input.
    pub fn end(&mut self, input: u32) -> Box<Batch> {
        let mut batch = Box::new(Batch { input, ..Batch::default() });
        batch.problems.extend(self.jumps.at_end());
        self.tidy_problems(&mut batch);
        batch
    }

    fn tidy_problems(&mut self, batch: &mut Batch) {
        batch.problems.sort_by_key(|problem| problem.origin.line);
        batch.problems.retain_mut(|problem| {
            problem.origin.input = batch.input;
            let ProblemKind::Warning(warning) = problem.kind else { return true };
            let is_new = !self.warnings_given.contains(&warning);
            if is_new {
                self.warnings_given.push(warning);
            }
            is_new
        });
    }
}

fn warn_of_future(batch: &mut Batch, now: Nanos) {
    let is_future = |row: &&Row| row.time > now.saturating_add(HOUR);
    if batch.in_order && batch.rows.last().is_none_or(|last| !is_future(&last)) {
        return;
    }
    if let Some(row) = batch.rows.iter().find(is_future) {
        let cause = format!("the time {} is in the future", format_time(row.time));
        let help =
            help!("check the writer's clock, ", Setting::Timezone, ", ", Setting::Year, " and ", Setting::TimeFormat);
        batch.problems.push(Problem::warning(row.line, Warning::Future, cause, help));
    }
}

/// Finds a record that is over a year from its neighbours on both sides, or from its only one.
#[derive(Default)]
struct JumpCheck {
    last: Option<Row>,
    last_is_first: bool,
    /// Present if the last row is over a year from the one before it.
    jump: Option<Jump>,
}

#[derive(Clone, Copy)]
struct Jump {
    from: Row,
    is_from_first: bool,
}

impl JumpCheck {
    fn check(&mut self, batch: &mut Batch) {
        let (Some(&first), Some(&last)) = (batch.rows.first(), batch.rows.last()) else { return };
        let is_near = |row: Row| self.last.is_some_and(|before| before.time.abs_diff(row.time) <= YEAR);
        if batch.in_order && self.jump.is_none() && is_near(first) && is_near(last) {
            self.last = Some(last);
            self.last_is_first = false;
            return;
        }
        let mut lone = None;
        for &row in &batch.rows {
            let jumped_from = self.last.filter(|before| before.time.abs_diff(row.time) > YEAR);
            lone = lone.or(match (self.jump, jumped_from) {
                (Some(_), Some(between_jumps)) => Some(between_jumps),
                (Some(Jump { from, is_from_first: true }), None) => Some(from),
                _ => None,
            });
            self.jump = jumped_from.map(|from| Jump { from, is_from_first: self.last_is_first });
            self.last_is_first = self.last.is_none();
            self.last = Some(row);
        }
        batch.problems.extend(lone.map(lone_jump));
    }

    fn at_end(&self) -> Option<Problem> {
        self.jump.and(self.last).map(lone_jump)
    }
}

fn lone_jump(row: Row) -> Problem {
    let cause = format!("the time {} jumps over a year away from the records around it", format_time(row.time));
    Problem::warning(row.line, Warning::LoneJump, cause, "check it, since a jump ahead rings every timer before it")
}
