//! Hands on the events whose turn has come, and moves the clock.

use std::sync::atomic::Ordering;

use super::{Need, Sequencer};
use crate::codec::{Problem, Warning};
use crate::event::Nanos;
use crate::help::{Setting, format_size, help};
use crate::optimisations::Optimisation;
use crate::pipeline::consumer::{Consumer, deliver_row};
use crate::pipeline::order::options::InputKind;
use crate::pipeline::order::queue::Rows;
use crate::prefetch::TextPrefetcher;

/// How many events a file is read ahead by, and how many all files are together.
const LOOK_AHEAD: usize = 100_000;
const TOTAL_LOOK_AHEAD: usize = 16 * LOOK_AHEAD;
/// How many of a file's events go at a time once too many are held.
const STEP_WHEN_FULL: usize = 64;

impl Sequencer {
    /// Hands on every event whose turn has come, and moves the clock.
    pub fn release(&mut self, now: Nanos, consumer: &mut impl Consumer) -> Need {
        if self.has_stopped {
            let limit = self.watermark.open_inputs().map(|input| input.latest).min();
            let is_done = self.release_through(limit.unwrap_or(Nanos::MAX), consumer);
            return if is_done { Need::Nothing } else { Need::Time };
        }
        for input in 0..self.inputs.len() {
            if self.watermark.inputs[input].kind == InputKind::Pipe {
                self.watermark.inputs[input].looks_ahead = self.look_ahead_excess(input) > 0;
            }
        }
        if let Some(input) = (0..self.inputs.len()).find(|input| self.beyond_look_ahead(*input) == 0) {
            return Need::Input(input as u32);
        }
        self.watermark.hold.shrink(now);
        let bound = self.watermark.release_bound(now);
        let limit = bound.unwrap_or(Nanos::MAX);
        while let Some((time, input)) = self.queue.peek() {
            if time > limit {
                if self.queue.bytes() <= self.options.max_held || !self.may_go_early(time, input, now) {
                    break;
                }
                self.warn_of_limit(input, consumer);
            }
            self.release_rows(limit, self.beyond_look_ahead(input as usize), consumer);
            if self.beyond_look_ahead(input as usize) == 0 {
                return Need::Input(input);
            }
            if self.is_paused() {
                return Need::Time;
            }
        }
        if let Some(bound) = bound {
            self.move_clock(bound, consumer);
        }
        match self.watermark.slowest_input() {
            Some(input) => Need::Input(input as u32),
            None if self.watermark.open_inputs().next().is_some() => Need::Time,
            None => Need::Nothing,
        }
    }

    /// Whether an event may go before its turn, to make room.
    fn may_go_early(&self, time: Nanos, input: u32, now: Nanos) -> bool {
        let unconfirmed = &self.watermark.inputs[input as usize].leaps.unconfirmed;
        !self.watermark.is_past_wall(time, now) && unconfirmed.as_ref().is_none_or(|leap| time < leap.row.time)
    }

    /// Every event before `bound` has been released.
    fn move_clock(&mut self, bound: Nanos, consumer: &mut impl Consumer) {
        let watermark = &mut self.watermark;
        watermark.passed = bound;
        if bound <= watermark.released {
            return;
        }
        if !watermark.has_open_live_input() {
            consumer.advance(bound - 1);
            watermark.released = bound;
        } else if let Some(acted) = consumer.pass_silence(bound - 1) {
            watermark.released = watermark.released.max(acted + 1);
        }
    }

    /// How many of an input's events can go before it has to be read again.
    fn beyond_look_ahead(&self, input: usize) -> usize {
        let progress = &self.watermark.inputs[input];
        if progress.looks_ahead && progress.is_open { self.look_ahead_excess(input) } else { usize::MAX }
    }

    /// How many more of an input's events are held than its look-ahead needs.
    fn look_ahead_excess(&self, input: usize) -> usize {
        let held = self.inputs[input].held;
        if self.queue.bytes() > self.options.max_held {
            held.saturating_sub(1).min(STEP_WHEN_FULL)
        } else {
            held.saturating_sub(LOOK_AHEAD.min(TOTAL_LOOK_AHEAD / self.inputs.len()))
        }
    }

    /// Releases the next event, and up to `max_rows` in all that follow it in its batch and are not after `limit`.
    fn release_rows(&mut self, limit: Nanos, max_rows: usize, consumer: &mut impl Consumer) {
        let field_count = self.plan.field_count();
        let pause = &*self.pause;
        let prefetches = self.plan.program.optimisations.has(Optimisation::Prefetch);
        self.queue.offer(limit, max_rows, |Rows { batch, mut rows, .. }| {
            let distance = if rows.len() > 1 { consumer.prefetch_distance() } else { None };
            let text_prefetcher = TextPrefetcher::new(&batch.text, batch.len());
            for index in rows.clone() {
                if prefetches {
                    batch.prefetch_after(index + distance.unwrap_or(0), text_prefetcher);
                }
                if index > rows.start && pause.load(Ordering::Relaxed) {
                    rows.end = index;
                    break;
                }
                if let Some(distance) = distance
                    && index + distance < batch.len()
                {
                    consumer.prefetch(&batch.event(index + distance, field_count));
                }
                deliver_row(batch, index, field_count, consumer);
            }
            self.inputs[batch.input as usize].held -= rows.len();
            self.watermark.released = self.watermark.released.max(batch.rows[rows.end - 1].time);
            rows.len()
        });
    }

    /// Says whether it finished before a pause.
    fn release_through(&mut self, limit: Nanos, consumer: &mut impl Consumer) -> bool {
        while self.queue.peek().is_some_and(|(time, _)| time <= limit) {
            self.release_rows(limit, usize::MAX, consumer);
            if self.is_paused() {
                return false;
            }
        }
        true
    }

    /// For a stop before the inputs have ended: hands on what only the hold still keeps. Says whether it
    /// finished before a pause.
    pub fn flush(&mut self, now: Nanos, consumer: &mut impl Consumer) -> bool {
        let files = self.watermark.open_inputs().filter(|input| input.kind == InputKind::File);
        let of_streams = self.watermark.current(now, false).into_iter().chain(self.watermark.link_bound);
        let limit = files.map(|input| input.latest).chain(of_streams).min();
        self.release_through(limit.unwrap_or(Nanos::MAX), consumer)
    }

    #[cold]
    fn warn_of_limit(&mut self, input: u32, consumer: &mut impl Consumer) {
        if self.has_warned_of_limit {
            return;
        }
        self.has_warned_of_limit = true;
        let limit = format_size(self.options.max_held);
        let cause = format!("waiting events passed the limit of {limit}, so the oldest go on before their turn");
        let mut problem = Problem::warning(0, Warning::TooManyHeld, cause, help!("raise it with ", Setting::MaxHeld));
        problem.origin.input = input;
        consumer.problem(&problem);
    }
}
