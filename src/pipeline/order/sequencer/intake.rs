//! Takes batches in: learns their delays, judges their events, and queues those that are on time.

use std::collections::VecDeque;
use std::ops::Range;

use super::{BATCH_COUNT_BITS, Sequencer};
use crate::codec::{Batch, Problem, Row, Warning, add_report_cells};
use crate::event::time::{SECOND, format_span};
use crate::event::{Nanos, TypeId};
use crate::help::{Setting, help};
use crate::pipeline::consumer::{Consumer, Verdict};
use crate::pipeline::order::late::LateFilter;
use crate::pipeline::order::leaps;
use crate::pipeline::order::options::InputKind;

/// Delays of up to a second are usual, and this covers them.
const LONGEST_UNREMARKED_HOLD: Nanos = 2 * SECOND;

impl Sequencer {
    /// `batch` is resolved. `now` is the wall time.
    pub fn push(&mut self, batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) {
        self.push_all([batch], now, consumer);
    }

    /// For batches of one input that came together. An adaptive hold learns from them all before any event goes.
    pub fn push_all<B>(&mut self, batches: B, now: Nanos, consumer: &mut impl Consumer)
    where
        B: AsRef<[Box<Batch>]> + IntoIterator<Item = Box<Batch>>,
    {
        self.learn_from(batches.as_ref(), now, consumer);
        for batch in batches {
            if self.watermark.hold.is_adaptive() || self.watermark.inputs[batch.input as usize].kind != InputKind::Live
            {
                self.push_learnt(batch, now, consumer);
            } else {
                self.push_in_turn(batch, now, consumer);
            }
        }
    }

    /// With a fixed lateness, what is late does not depend on where batches end. So events are released before any
    /// that they could make late is judged.
    fn push_in_turn(&mut self, mut batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) {
        let mut start = 0;
        let mut latest = Nanos::MIN;
        let mut problems = VecDeque::from(std::mem::take(&mut batch.problems));
        for index in 0..if batch.in_order { 0 } else { batch.len() } {
            let Row { time, line, .. } = batch.rows[index];
            if time < self.watermark.less_hold(latest) {
                let count = problems.iter().take_while(|problem| problem.origin.line < line).count();
                let part = self.part_of(&batch, start..index, problems.drain(..count).collect());
                self.push_learnt(part, now, consumer);
                self.release(now, consumer);
                (start, latest) = (index, Nanos::MIN);
            }
            if !leaps::may_be_wild(time, latest, now) {
                latest = latest.max(time);
            }
        }
        if start > 0 {
            batch = self.part_of(&batch, start..batch.len(), Vec::new());
        }
        batch.problems = problems.into();
        self.push_learnt(batch, now, consumer);
        self.release(now, consumer);
    }

    fn part_of(&mut self, batch: &Batch, rows: Range<usize>, problems: Vec<Problem>) -> Box<Batch> {
        let mut part = self.spare();
        part.reset(batch.input, batch.width);
        part.append(batch, rows);
        part.in_order = part.rows.is_sorted_by_key(|row| row.time);
        part.layout = batch.layout.clone();
        part.partition = batch.partition.clone();
        part.link = batch.link.clone();
        part.tie_break = batch.tie_break;
        part.problems = problems;
        part
    }

    /// Fits the hold to batches of one input that came together. This comes before any of them is pushed.
    pub fn learn_from(&mut self, batches: &[Box<Batch>], now: Nanos, consumer: &mut impl Consumer) {
        let Some(input) = batches.first().map(|batch| batch.input) else { return };
        let progress = &self.watermark.inputs[input as usize];
        let is_held = progress.kind == InputKind::Live || progress.pauses.has_released_early();
        let is_waited_for = batches[0].link.as_ref().is_some_and(|link| link.is_waited_for);
        if !is_held || is_waited_for || !self.watermark.hold.is_adaptive() {
            return;
        }
        let delays = self.watermark.delays(input as usize, batches.iter().flat_map(|batch| &batch.rows), now);
        let hold = &mut self.watermark.hold;
        let before = hold.span();
        hold.learn(delays, &self.inputs[input as usize].name, now);
        if hold.span() > LONGEST_UNREMARKED_HOLD && hold.span() >= before + before / 2 {
            let cause = format!("its events come delayed, so all are now held for {}", format_span(hold.span()));
            let help = help!("the hold shrinks again by itself; ", Setting::Lateness, " fixes it");
            let mut note = Problem::warning(0, Warning::HoldGrown, cause, help);
            note.origin.input = input;
            consumer.problem(&note);
        }
    }

    /// Judges and queues a batch, after `learn_from`. It releases nothing.
    pub fn push_learnt(&mut self, mut batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) {
        let input = batch.input as usize;
        if self.filter(&batch, now, consumer).apply(&mut batch) {
            self.remove_wild(input);
        }
        if self.watermark.is_live(input) {
            let input = &mut self.inputs[input];
            if let Some(warning) = input.senders_ahead.check(&input.name, &batch, now) {
                consumer.problem(&warning);
            }
        }
        if self.watermark.inputs[input].kind == InputKind::Live {
            self.warn_of_leap(input, |_| false, consumer);
        }
        self.enqueue(batch);
    }

    /// Queues one of Cantab's own events at the clock, if a rule names its type. `json` is all of it but its time.
    pub fn push_report(&mut self, input: u32, name: &str, json: &str, now: Nanos) {
        let kind = self.plan.program.schema.type_id(name);
        if kind == TypeId::OTHER {
            return;
        }
        let time = self.act_at_clock(now);
        let mut batch = self.spare();
        batch.reset(input, self.plan.width());
        add_report_cells(&mut batch, json, &self.plan);
        batch.rows.push(Row::of_report(kind, time, 0));
        self.enqueue(batch);
    }

    /// The input has ended.
    pub fn close(&mut self, input: u32, now: Nanos, consumer: &mut impl Consumer) {
        let mut reports = self.spare();
        reports.reset(input, self.plan.width());
        if self.filter(&reports, now, consumer).finish(&mut reports) {
            self.remove_wild(input as usize);
        }
        self.enqueue(reports);
        // Whoever read the file has warned of a longer one.
        self.warn_of_leap(input as usize, leaps::is_over_a_year, consumer);
        self.watermark.inputs[input as usize].is_open = false;
    }

    fn filter<'a, C>(&'a mut self, batch: &Batch, now: Nanos, consumer: &'a mut C) -> LateFilter<'a, C> {
        let input = batch.input as usize;
        LateFilter {
            verdict: if self.is_all_due(batch, now) { Verdict::Due } else { Verdict::OnTime },
            allowed_ahead: self.allowed_ahead(batch, now),
            plan: &self.plan,
            options: &self.options,
            watermark: &mut self.watermark,
            has_stopped: &mut self.has_stopped,
            input,
            input_name: &self.inputs[input].name,
            now,
            consumer,
        }
    }

    /// Whether nothing will hold those of the batch's events that are on time.
    fn is_all_due(&self, batch: &Batch, now: Nanos) -> bool {
        self.watermark.hold.span() == 0
            && self.inputs.len() == 1
            && !self.watermark.waits_for_sources()
            && !self.is_clock_paused()
            && self.watermark.backlog_from().is_none()
            && self.watermark.link_bound.is_none()
            && batch.link.is_none()
            && batch.in_order
            && batch.rows.last().is_some_and(|last| (self.watermark.released..=now).contains(&last.time))
    }

    /// Events from the future cannot be released early, so they are refused when there is no room for them. Those from
    /// far in the future get only half of the room, which leaves the rest for putting current events in order.
    fn allowed_ahead(&self, batch: &Batch, now: Nanos) -> Nanos {
        let options = &self.options;
        let bytes = self.queue.bytes() + batch.size();
        if bytes <= options.max_held / 2 {
            return options.max_ahead;
        }
        let holds_only_future = self.queue.peek().is_some_and(|(time, _)| time > now);
        if bytes > options.max_held && holds_only_future {
            return 0;
        }
        options.max_ahead.min(self.watermark.hold.shortest().max(SECOND))
    }

    fn remove_wild(&mut self, input: usize) {
        self.queue.remove_latest(input as u32);
        self.inputs[input].held -= 1;
    }

    fn warn_of_leap(&mut self, input: usize, is_reported: fn(Nanos) -> bool, consumer: &mut impl Consumer) {
        if let Some(mut warning) = self.watermark.inputs[input].leaps.take_warning(is_reported) {
            warning.origin.input = input as u32;
            consumer.problem(&warning);
        }
    }

    pub(super) fn enqueue(&mut self, batch: Box<Batch>) {
        self.inputs[batch.input as usize].held += batch.len();
        self.batches_queued += 1;
        let rank = (i64::from(batch.tie_break) << BATCH_COUNT_BITS) + self.batches_queued;
        self.queue.push(batch, rank);
    }
}
