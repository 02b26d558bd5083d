//! Batches from any number of inputs to one stream of events in time order.
//!
//! A [`Sequencer`] does no waiting of its own. Its driver pushes settled batches, and calls `release`, which hands on
//! all that it safely can and says what it needs next.

mod clock;
mod keep;
mod queue;
pub mod resume;
mod sift;
pub mod sort;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clock::Clock;
use queue::{Popped, Queue};
pub use sift::round_up;

use super::batch::{Batch, Role};
use super::plan::DecodePlan;
use super::problem::{Problem, Warning, excerpt, format_size};
use crate::event::time::{SECOND, format_time};
use crate::event::{Event, Nanos, TypeId};
use crate::optimisations::Optimisation;
use crate::prefetch::TextPace;

/// How many events a file is read ahead by, and how many all files are together.
const LOOK_AHEAD: usize = 100_000;
const TOTAL_LOOK_AHEAD: usize = 16 * LOOK_AHEAD;
/// How many restored events share a batch.
const HELD_IN_A_BATCH: usize = 1024;

pub trait Consumer {
    /// Times never go back.
    fn event(&mut self, event: &Event<'_>);

    /// No event at or before `time` will follow.
    fn advance(&mut self, time: Nanos);

    fn problem(&mut self, problem: &Problem);

    /// How many events ahead it would like to be told of them, if at all.
    fn prefetch_distance(&self) -> Option<usize> {
        None
    }

    /// An event that will probably come soon.
    fn prefetch(&mut self, _: &Event<'_>) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    /// Read on demand, and put in order by looking ahead.
    File,
    /// Read on demand, and held for the lateness.
    Pipe,
    /// Comes when it comes, and is held for the lateness.
    Live,
}

#[derive(Clone, Debug)]
pub struct OrderOptions {
    pub lateness: Nanos,
    /// A late event is taken at the clock, and not skipped.
    pub uses_late: bool,
    /// With a live input, the clock moves through silence, and never passes the wall clock.
    pub follows_wall: bool,
    pub max_ahead: Nanos,
    /// The most bytes of events that may wait. Beyond it the oldest go on early.
    pub max_held: usize,
    /// Stop at the first record that is rejected or late.
    pub strict: bool,
}

impl Default for OrderOptions {
    fn default() -> OrderOptions {
        let (max_ahead, max_held) = (3_600 * SECOND, 256 << 20);
        OrderOptions { lateness: SECOND, uses_late: false, follows_wall: true, max_ahead, max_held, strict: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The next batch of this input, or its end.
    Input(u32),
    /// A batch of a live input, or time to pass, or the end of a pause.
    Time,
    /// Every input has ended, or `strict` has stopped them.
    Nothing,
}

struct Input {
    name: String,
    held: usize,
    /// Of its last event that was on time.
    last_time: Option<Nanos>,
}

pub struct Sequencer {
    plan: Arc<DecodePlan>,
    options: OrderOptions,
    inputs: Vec<Input>,
    clock: Clock,
    queue: Queue,
    /// Nothing before this can be handed on any more.
    time: Nanos,
    batches: i64,
    /// How many of them `newly_held` has been through.
    batches_listed: i64,
    stopped: bool,
    was_crowded: bool,
    pause: Arc<AtomicBool>,
}

impl Sequencer {
    pub fn new(plan: Arc<DecodePlan>, options: OrderOptions) -> Sequencer {
        let (clock, queue) = (Clock::new(&options, plan.options.wait_for.len()), Queue::default());
        let (inputs, time) = (Vec::new(), Nanos::MIN);
        Sequencer {
            plan,
            options,
            inputs,
            clock,
            queue,
            time,
            batches: 0,
            batches_listed: 0,
            stopped: false,
            was_crowded: false,
            pause: Arc::default(),
        }
    }

    /// Inputs are numbered from zero, and the lower number wins a tie. All of a socket's senders are one input.
    pub fn add_input(&mut self, name: &str, pace: InputKind) -> u32 {
        self.inputs.push(Input { name: name.into(), held: 0, last_time: None });
        self.clock.add(pace);
        self.inputs.len() as u32 - 1
    }

    /// While a live input has a backlog, it is asked for batches as a pipe is, and holds the clock back.
    pub fn set_backlog(&mut self, input: u32, has_backlog: bool) {
        self.clock.lanes[input as usize].has_backlog = has_backlog;
    }

    /// While `flag` is set, `release` and `flush` return after one event, however many more could go.
    pub fn pause_on(&mut self, flag: Arc<AtomicBool>) {
        self.pause = flag;
    }

    fn is_paused(&self) -> bool {
        self.pause.load(Ordering::Relaxed)
    }

    pub fn close(&mut self, input: u32) {
        self.clock.lanes[input as usize].open = false;
    }

    /// A batch whose buffers can be used again.
    pub fn spare(&mut self) -> Box<Batch> {
        self.queue.spare()
    }

    /// The clock, once an event has set it.
    pub fn time(&self) -> Option<Nanos> {
        Some(self.time).filter(|time| *time != Nanos::MIN)
    }

    /// Whether `strict` has stopped it.
    pub fn has_stopped(&self) -> bool {
        self.stopped
    }

    /// How many events are waiting for their turn.
    pub fn held(&self) -> usize {
        self.queue.rows()
    }

    /// `batch` is settled. `now` is the wall time, which matters only to live inputs.
    pub fn push(&mut self, mut batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) {
        self.judge(&mut batch, now, consumer);
        self.enqueue(batch);
    }

    /// Leaves in `batch` what is taken, in time order.
    fn judge(&mut self, batch: &mut Batch, now: Nanos, consumer: &mut impl Consumer) {
        let input = batch.input as usize;
        let is_plain = batch.problems.is_empty() && batch.in_order && !self.clock.waits_for_sources() && !self.stopped;
        match batch.rows.first().zip(batch.rows.last()) {
            Some((first, last))
                if is_plain && first.time >= self.threshold(input, now) && last.time <= self.ceiling(input, now) =>
            {
                self.clock.observe(input, last, now);
                self.inputs[input].last_time = Some(last.time);
            }
            _ => self.sift(batch, now, consumer),
        }
    }

    fn enqueue(&mut self, batch: Box<Batch>) {
        self.inputs[batch.input as usize].held += batch.len();
        self.batches += 1;
        self.queue.push(batch, self.batches);
    }

    /// An event before this is late.
    #[inline]
    fn threshold(&self, input: usize, now: Nanos) -> Nanos {
        self.clock.less_lateness(self.clock.front(input, now)).max(self.time)
    }

    /// An event after this is rejected.
    #[inline]
    fn ceiling(&self, input: usize, now: Nanos) -> Nanos {
        if self.clock.is_live(input) { now.saturating_add(self.options.max_ahead) } else { Nanos::MAX }
    }

    /// Hands on every event whose turn has come, and moves the clock.
    pub fn release(&mut self, now: Nanos, consumer: &mut impl Consumer) -> Need {
        if self.stopped {
            let open = self.clock.lanes.iter().filter(|lane| lane.open);
            let is_done = self.release_through(open.map(|lane| lane.mark).min().unwrap_or(Nanos::MAX), consumer);
            return if is_done { Need::Nothing } else { Need::Time };
        }
        if let Some(input) = (0..self.inputs.len()).find(|input| self.surplus(*input) == 0) {
            return Need::Input(input as u32);
        }
        let bound = self.clock.horizon(now, true).map(|horizon| self.clock.less_lateness(horizon));
        let limit = bound.unwrap_or(Nanos::MAX);
        while let Some((time, input)) = self.queue.peek() {
            if time > limit {
                if self.queue.bytes() <= self.options.max_held {
                    break;
                }
                self.warn_of_crowding(input, consumer);
            }
            self.pop(limit, self.surplus(input as usize), consumer);
            if self.surplus(input as usize) == 0 {
                return Need::Input(input);
            } else if self.is_paused() {
                return Need::Time;
            }
        }
        if let Some(bound) = bound.filter(|bound| *bound > self.time) {
            self.time = bound;
            consumer.advance(bound - 1);
        }
        match self.clock.laggard() {
            Some(input) => Need::Input(input as u32),
            None if self.clock.lanes.iter().any(|lane| lane.open) => Need::Time,
            None => Need::Nothing,
        }
    }

    /// How many of an input's events can go before it has to be read again.
    fn surplus(&self, input: usize) -> usize {
        let (lane, held) = (&self.clock.lanes[input], self.inputs[input].held);
        match lane.pace {
            InputKind::File if lane.open && self.queue.bytes() > self.options.max_held => {
                held.saturating_sub(1).min(64)
            }
            InputKind::File if lane.open => held.saturating_sub(LOOK_AHEAD.min(TOTAL_LOOK_AHEAD / self.inputs.len())),
            _ => usize::MAX,
        }
    }

    fn pop(&mut self, limit: Nanos, most: usize, consumer: &mut impl Consumer) {
        let fields = self.plan.cell_slots.len();
        let pause = &*self.pause;
        let fetches = self.plan.program.optimisations.has(Optimisation::Prefetch);
        self.queue.offer(limit, most, |Popped { batch, mut rows, .. }| {
            let foresight = consumer.prefetch_distance().filter(|_| rows.len() > 1);
            let pace = TextPace::new(&batch.text, batch.len());
            for index in rows.clone() {
                if fetches {
                    batch.fetch_beyond(index + foresight.unwrap_or(0), pace);
                }
                if index > rows.start && pause.load(Ordering::Relaxed) {
                    rows.end = index;
                    break;
                }
                if let Some(later) = foresight.map(|ahead| index + ahead).filter(|&later| later < batch.len()) {
                    consumer.prefetch(&batch.event(later, fields));
                }
                let row = &batch.rows[index];
                if row.role == Role::Heartbeat && row.kind == TypeId::OTHER {
                    // Events of the same instant may still come.
                    consumer.advance(row.time.saturating_sub(1));
                    continue;
                }
                let event = batch.event(index, fields);
                (0..row.copies).for_each(|_| consumer.event(&event));
            }
            self.inputs[batch.input as usize].held -= rows.len();
            self.time = batch.rows[rows.end - 1].time;
            rows.len()
        });
    }

    /// Says whether it finished before a pause.
    fn release_through(&mut self, limit: Nanos, consumer: &mut impl Consumer) -> bool {
        while self.queue.peek().is_some_and(|(time, _)| time <= limit) {
            self.pop(limit, usize::MAX, consumer);
            if self.is_paused() {
                return false;
            }
        }
        true
    }

    /// For a stop before the inputs have ended: hands on what only the lateness still holds. Says whether it
    /// finished before a pause.
    pub fn flush(&mut self, now: Nanos, consumer: &mut impl Consumer) -> bool {
        let files = self.clock.lanes.iter().filter(|lane| lane.open && lane.pace == InputKind::File);
        let limit = files.map(|lane| lane.mark).chain(self.clock.horizon(now, false)).min();
        self.release_through(limit.unwrap_or(Nanos::MAX), consumer)
    }

    #[cold]
    fn warn_of_crowding(&mut self, input: u32, consumer: &mut impl Consumer) {
        if !std::mem::replace(&mut self.was_crowded, true) {
            let limit = format_size(self.options.max_held);
            let cause = format!("waiting events passed the limit of {limit}, so the oldest go on before their turn");
            let mut problem = Problem::warning(0, Warning::Crowded, cause, "raise it with --max-held");
            problem.origin.input = input;
            consumer.problem(&problem);
        }
    }

    /// Names the sources of `--wait-for` that are holding the clock back, if any are.
    pub fn hold_up(&self) -> Option<String> {
        let (sources, time) = self.clock.slowest_sources()?;
        let names: Vec<String> = sources.iter().take(10).map(|at| excerpt(&self.plan.options.wait_for[*at])).collect();
        let since = time.map_or("nothing yet".into(), |time| format!("nothing since {}", format_time(time)));
        let (noun, verb) = if names.len() == 1 { ("source", "has") } else { ("sources", "have") };
        Some(format!("the clock is held back by the {noun} {}, which {verb} sent {since}", names.join(", ")))
    }
}
