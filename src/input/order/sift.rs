//! A batch with something wrong in it, a record at a time: what is late, what is too far ahead, what was rejected.

use super::{Consumer, Sequencer};
use crate::event::time::{format_span, format_time};
use crate::event::{Nanos, Origin, TypeId};
use crate::input::batch::{Batch, Role, Row};
use crate::input::json::walk;
use crate::input::order::InputKind;
use crate::input::plan::DecodePlan;
use crate::input::problem::{Problem, ProblemKind};
use crate::input::raw::{DecimalMark, Raw};

impl Sequencer {
    /// Leaves `batch` in time order, without the rows that are set aside and with the reports that rules want.
    pub(super) fn sift(&mut self, batch: &mut Batch, now: Nanos, consumer: &mut impl Consumer) {
        let input = batch.input as usize;
        batch.width = self.plan.width();
        let mut problems = std::mem::take(&mut batch.problems).into_iter().peekable();
        let (rows, mut kept) = (batch.len(), Vec::with_capacity(batch.len()));
        for index in 0..=rows {
            let next = batch.rows[..rows].get(index).copied();
            while !self.stopped
                && let Some(problem) =
                    problems.next_if(|problem| next.is_none_or(|row| problem.origin.line <= row.line))
            {
                let fallback = if self.clock.is_live(input) { now } else { 0 };
                let near = self.inputs[input].last_time.or(next.map(|row| row.time)).unwrap_or(fallback);
                let time = near.max(self.threshold(input, now));
                self.report(&problem, time, batch, &mut kept, now, consumer);
            }
            let Some(row) = next.filter(|_| !self.stopped) else { break };
            let threshold = self.threshold(input, now);
            let problem = if row.time > self.ceiling(input, now) {
                self.too_far_ahead(&row, now)
            } else if row.time >= threshold || row.stamped {
                let row = if row.time < threshold { row.moved_to(threshold) } else { row };
                batch.rows[index] = row;
                self.clock.observe(input, &row, now);
                self.inputs[input].last_time = Some(row.time);
                kept.push(index as u32);
                continue;
            } else if row.role == Role::Heartbeat {
                continue;
            } else {
                self.late(&row, input, threshold, now)
            };
            let origin = Origin { input: batch.input, line: row.line };
            let problem = Problem {
                origin,
                record: batch.record(index, self.plan.record_cell.or(self.plan.whole_cell)),
                ..problem
            };
            let time = if problem.kind == ProblemKind::Rejected {
                self.clock.front(input, now).max(threshold)
            } else {
                threshold
            };
            self.report(&problem, if time == Nanos::MIN { now } else { time }, batch, &mut kept, now, consumer);
            if matches!(problem.kind, ProblemKind::Late { used: true, .. }) {
                batch.rows[index] = row.moved_to(threshold);
                kept.push(index as u32);
            }
        }
        batch.sort(&mut kept);
    }

    fn too_far_ahead(&self, row: &Row, now: Nanos) -> Problem {
        let (ahead, limit) = (round_up(row.time.saturating_sub(now)), format_span(self.options.max_ahead));
        let cause = format!("its time {} is {ahead} in the future, past --max-ahead {limit}", format_time(row.time));
        Problem::new(
            row.line,
            ProblemKind::Rejected,
            cause,
            "check the sender's clock and --timezone, or use --clock event",
        )
    }

    fn late(&self, row: &Row, input: usize, threshold: Nanos, now: Nanos) -> Problem {
        let front = self.clock.front(input, now).max(self.time.saturating_add(self.options.lateness));
        let lateness = (self.clock.lanes[input].pace != InputKind::File).then(|| front.saturating_sub(row.time));
        let help = match (lateness, self.clock.lanes[input].pace) {
            (Some(needed), InputKind::Pipe) => {
                format!("--lateness {} or --sort would have caught it", round_up(needed))
            }
            (Some(needed), _) => format!("--lateness {} would have caught it", round_up(needed)),
            (None, _) => "--sort would have caught it".into(),
        };
        let used = self.options.uses_late && !self.options.strict;
        let (time, clock) = (format_time(row.time), format_time(threshold));
        let fate = if used { ", and is taken at the clock" } else { "" };
        let cause = format!("it is late: its time {time} is behind the clock at {clock}{fate}");
        Problem::new(row.line, ProblemKind::Late { used, lateness }, cause, help)
    }

    /// Tells the consumer, and the rules that name `sys.Late` or `sys.Rejected`.
    fn report(
        &mut self,
        problem: &Problem,
        time: Nanos,
        batch: &mut Batch,
        kept: &mut Vec<u32>,
        now: Nanos,
        consumer: &mut impl Consumer,
    ) {
        consumer.problem(problem);
        let schema = &self.plan.program.schema;
        let kind = match problem.kind {
            ProblemKind::Rejected => schema.type_id("sys.Rejected"),
            ProblemKind::Late { .. } => schema.type_id("sys.Late"),
            ProblemKind::Warning(_) => return,
        };
        if self.options.strict {
            self.stopped = true;
        } else if kind != TypeId::OTHER {
            let report = problem.to_json(&self.inputs[batch.input as usize].name, &problem.record_as_json());
            batch.add_report_cells(&report, &self.plan);
            let row = Row {
                time,
                began: time,
                line: problem.origin.line,
                kind,
                copies: 1,
                source: 0,
                role: Role::Report,
                stamped: false,
            };
            // With no event yet, a live clock starts from the report, or it would wait for ever.
            if self.clock.is_live(batch.input as usize) && self.inputs[batch.input as usize].last_time.is_none() {
                self.clock.observe(batch.input as usize, &row, now);
            }
            kept.push(batch.len() as u32);
            batch.rows.push(row);
        }
    }
}

impl Batch {
    /// The cells of a `sys.Late` or a `sys.Rejected`, from its JSON.
    pub(super) fn add_report_cells(&mut self, report: &str, plan: &DecodePlan) {
        let paths = plan.program.schema.paths().iter();
        let found = paths.map(|path| walk::find(report, &path.0).map_or(Raw::Missing, Raw::of_json));
        let record = plan.record_cell.map(|_| Raw::Text(report));
        self.cells.extend(found.chain(record).map(|raw| raw.store(DecimalMark::Point, &mut self.text)));
    }
}

/// A span that is at least as long, in round units.
pub fn round_up(span: Nanos) -> String {
    use crate::event::time::SECOND;
    let unit = [60 * SECOND, SECOND].into_iter().find(|unit| span >= 10 * unit).unwrap_or(1_000_000);
    format_span((span.saturating_add(unit - 1) / unit) * unit)
}
