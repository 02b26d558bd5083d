//! Holds events until the watermark has passed them, and then releases them in time order.
//!
//! A [`Sequencer`] does no waiting of its own. Its driver pushes resolved batches, and calls `release`, which hands on
//! all that it safely can and says what it needs next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::grace::GracePeriod;
use super::held::{self, HeldEvent};
use super::late::LateFilter;
use super::options::{InputKind, OrderOptions};
use super::queue::{Queue, Rows};
use super::senders_ahead::SendersAhead;
use super::state::{OrderCheckpoint, OrderState};
use super::watermark::{NEVER, Watermark};
use crate::codec::{Batch, DecodePlan, Problem, Projector, Role, Warning, excerpt};
use crate::event::Nanos;
use crate::event::time::{SECOND, format_time};
use crate::help::{Setting, format_size, help};
use crate::optimisations::Optimisation;
use crate::pipeline::consumer::{Consumer, deliver_row};
use crate::prefetch::TextPrefetcher;

/// How many events a file is read ahead by, and how many all files are together.
const LOOK_AHEAD: usize = 100_000;
const TOTAL_LOOK_AHEAD: usize = 16 * LOOK_AHEAD;
/// How many of a file's events go at a time once too many are held.
const STEP_WHEN_FULL: usize = 64;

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
    /// How many of its events are in the queue.
    held: usize,
    senders_ahead: SendersAhead,
}

pub struct Sequencer {
    plan: Arc<DecodePlan>,
    options: OrderOptions,
    inputs: Vec<Input>,
    watermark: Watermark,
    queue: Queue,
    batches_queued: i64,
    /// How many of them `newly_held` has been through.
    batches_listed: i64,
    has_stopped: bool,
    has_warned_of_limit: bool,
    pause: Arc<AtomicBool>,
}

impl Sequencer {
    pub fn new(plan: Arc<DecodePlan>, options: OrderOptions) -> Sequencer {
        Sequencer {
            watermark: Watermark::new(&options, plan.options.wait_for.len()),
            plan,
            options,
            inputs: Vec::new(),
            queue: Queue::default(),
            batches_queued: 0,
            batches_listed: 0,
            has_stopped: false,
            has_warned_of_limit: false,
            pause: Arc::default(),
        }
    }

    /// Inputs are numbered from zero, and the lower number wins a tie. All of a socket's senders are one input.
    pub fn add_input(&mut self, name: &str, kind: InputKind) -> u32 {
        self.inputs.push(Input { name: name.into(), held: 0, senders_ahead: SendersAhead::default() });
        self.watermark.add_input(kind);
        self.inputs.len() as u32 - 1
    }

    /// Renames a broker's one input, for the reports on the next batches.
    pub fn rename_input(&mut self, name: &str) {
        name.clone_into(&mut self.inputs[0].name);
    }

    /// While a live input has a backlog, it is asked for batches as a pipe is, and holds the clock back.
    pub fn set_backlog(&mut self, input: u32, has_backlog: bool) {
        self.watermark.inputs[input as usize].has_backlog = has_backlog;
    }

    /// Says that a pipe's writer has kept the reader waiting for a while.
    pub fn note_pause(&mut self, input: u32) {
        let progress = &mut self.watermark.inputs[input as usize];
        progress.pauses.note_pause(progress.latest);
    }

    pub fn close(&mut self, input: u32) {
        self.watermark.inputs[input as usize].is_open = false;
    }

    /// While `flag` is set, `release` and `flush` return after one event, however many more could go.
    pub fn pause_on(&mut self, flag: Arc<AtomicBool>) {
        self.pause = flag;
    }

    fn is_paused(&self) -> bool {
        self.pause.load(Ordering::Relaxed)
    }

    /// Both plans have cells for the type and for the whole event.
    pub fn change_plan(&mut self, plan: Arc<DecodePlan>) {
        let mut projector = Projector::for_plan(&plan);
        self.queue.change_each(|batch| projector.rebuild(batch, &self.plan, &plan));
        self.plan = plan;
    }

    /// A batch whose buffers can be used again, or else a new one.
    pub fn spare(&mut self) -> Box<Batch> {
        self.queue.spare()
    }

    /// A batch whose buffers can be used again.
    pub fn used_batch(&mut self) -> Option<Box<Batch>> {
        Some(self.queue.spare()).filter(|batch| batch.capacity() > 0)
    }

    /// The clock, once an event has set it.
    pub fn time(&self) -> Option<Nanos> {
        if_set(self.watermark.released)
    }

    /// The latest time of any event that was taken.
    pub fn newest(&self) -> Option<Nanos> {
        if_set(self.watermark.newest)
    }

    /// Whether `strict` has stopped it.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// How many events are waiting for their turn.
    pub fn held(&self) -> usize {
        self.queue.rows()
    }

    /// Names the sources that are holding the clock back, if any are.
    pub fn hold_up(&self) -> Option<String> {
        let sources = self.watermark.lagging_sources();
        let since = match if_set(self.watermark.sources()[*sources.first()?]) {
            Some(time) => format!("nothing since {}", format_time(time)),
            None => "nothing yet".into(),
        };
        let names: Vec<String> = sources.iter().take(10).map(|at| excerpt(&self.plan.options.wait_for[*at])).collect();
        let (noun, verb) = if names.len() == 1 { ("source", "has") } else { ("sources", "have") };
        Some(format!("the clock is held back by the {noun} {}, which {verb} sent {since}", names.join(", ")))
    }
}

/// Taking events in, and releasing them.
impl Sequencer {
    /// `batch` is resolved. `now` is the wall time, which matters only to live inputs.
    pub fn push(&mut self, mut batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) {
        self.set_aside_late(&mut batch, now, consumer);
        self.enqueue(batch);
    }

    /// A `push` that says how many of the batch's events are taken.
    pub fn push_counted(&mut self, mut batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) -> u64 {
        self.set_aside_late(&mut batch, now, consumer);
        let taken = batch.rows.iter().filter(|row| row.role != Role::Report).map(|row| u64::from(row.copies)).sum();
        self.enqueue(batch);
        taken
    }

    fn set_aside_late(&mut self, batch: &mut Batch, now: Nanos, consumer: &mut impl Consumer) {
        let input = batch.input as usize;
        let filter = LateFilter {
            allowed_ahead: self.allowed_ahead(batch, now),
            plan: &self.plan,
            options: &self.options,
            watermark: &mut self.watermark,
            has_stopped: &mut self.has_stopped,
            input,
            input_name: &self.inputs[input].name,
            now,
            consumer,
        };
        filter.apply(batch);
        if self.watermark.is_live(input) {
            let Input { name, senders_ahead, .. } = &mut self.inputs[input];
            if let Some(warning) = senders_ahead.check(name, batch, now) {
                consumer.problem(&warning);
            }
        }
    }

    /// Events from the future cannot be released early, so they are refused when there is no room for them. Those from
    /// far in the future get only half of the room, which leaves the rest for putting current events in order.
    fn allowed_ahead(&self, batch: &Batch, now: Nanos) -> Nanos {
        let OrderOptions { max_ahead, max_held, lateness, .. } = self.options;
        let bytes = self.queue.bytes() + batch.size();
        if bytes <= max_held / 2 {
            return max_ahead;
        }
        let holds_only_future = self.queue.peek().is_some_and(|(time, _)| time > now);
        if bytes > max_held && holds_only_future { 0 } else { max_ahead.min(lateness.max(SECOND)) }
    }

    fn enqueue(&mut self, batch: Box<Batch>) {
        self.inputs[batch.input as usize].held += batch.len();
        self.batches_queued += 1;
        self.queue.push(batch, self.batches_queued);
    }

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
        let bound = self.watermark.release_bound(now);
        let limit = bound.unwrap_or(Nanos::MAX);
        while let Some((time, input)) = self.queue.peek() {
            if time > limit {
                if self.queue.bytes() <= self.options.max_held || self.watermark.is_past_wall(time, now) {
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
        if let Some(bound) = bound
            && bound > self.watermark.released
        {
            self.watermark.released = bound;
            consumer.advance(bound - 1);
        }
        match self.watermark.slowest_input() {
            Some(input) => Need::Input(input as u32),
            None if self.watermark.open_inputs().next().is_some() => Need::Time,
            None => Need::Nothing,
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
            self.watermark.released = batch.rows[rows.end - 1].time;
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

    /// For a stop before the inputs have ended: hands on what only the lateness still holds. Says whether it
    /// finished before a pause.
    pub fn flush(&mut self, now: Nanos, consumer: &mut impl Consumer) -> bool {
        let files = self.watermark.open_inputs().filter(|input| input.kind == InputKind::File);
        let limit = files.map(|input| input.latest).chain(self.watermark.current(now, false)).min();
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

/// Moving the clock without events.
impl Sequencer {
    /// The consumer has been told that nothing at or before `time` will follow.
    pub fn close_through(&mut self, time: Nanos) {
        self.watermark.released = self.watermark.released.max(time.saturating_add(1));
    }

    /// Sets a clock that nothing has set, as an event at `now` would.
    pub fn start_clock(&mut self, now: Nanos) {
        let watermark = &mut self.watermark;
        let time = watermark.less_lateness(now);
        watermark.released = self.queue.peek().map_or(time, |(first, _)| first.min(time));
        watermark.newest = watermark.newest.max(now);
        watermark.last_arrival = now;
    }

    /// Time before this was not silence, since publishers were kept waiting.
    pub fn count_silence_from(&mut self, wall: Nanos) {
        self.watermark.last_arrival = self.watermark.last_arrival.max(wall);
    }

    /// The wall time at which silence will release the next event, or take the clock past `deadline`.
    pub fn wall_time_of_next(&self, deadline: Option<Nanos>) -> Option<Nanos> {
        let past_deadline = deadline.map(|due| due.saturating_add(1));
        let next_event = self.queue.peek().map(|(time, _)| time);
        self.watermark.wall_time_of_release(past_deadline.into_iter().chain(next_event).min()?)
    }
}

/// Saving and restoring.
impl Sequencer {
    pub fn state(&self, now: Nanos) -> OrderState {
        let watermark = &self.watermark;
        OrderState {
            time: watermark.released,
            newest: watermark.newest,
            last_arrival: watermark.last_arrival,
            wall: now.min(watermark.paused_at),
            sources: self.plan.options.wait_for.iter().cloned().zip(watermark.sources().iter().copied()).collect(),
            held: self.queue.rows() as u64,
        }
    }

    /// Its state, and all that it holds as records.
    pub fn checkpoint(&self, now: Nanos) -> OrderCheckpoint {
        let fields: Arc<[String]> = self.plan.program.schema.paths().iter().map(ToString::to_string).collect();
        let mut held = self.held_after(0, |batch, index| HeldEvent::as_record(batch, index, &self.plan, &fields));
        held.sort_by_key(|event| (event.input, event.time));
        let mut state = self.state(now);
        if !(0..self.inputs.len()).any(|input| self.watermark.is_live(input)) {
            // Only a live input can be silent.
            state.last_arrival = state.wall;
        }
        OrderCheckpoint { state, held }
    }

    /// As JSON, the events that have come since this was last asked and are still held. Sorted by time, with ties left
    /// as they are, the last [`OrderState::held`] of all that it has ever listed are the ones that are held.
    pub fn newly_held(&mut self) -> Vec<HeldEvent> {
        let held = self.held_after(self.batches_listed, |batch, index| HeldEvent::as_json(batch, index, &self.plan));
        self.batches_listed = self.batches_queued;
        held
    }

    fn held_after(&self, batch_number: i64, save: impl Fn(&Batch, usize) -> HeldEvent) -> Vec<HeldEvent> {
        let mut held = Vec::new();
        for Rows { batch, rows, .. } in self.queue.waiting_after(batch_number) {
            held.extend(rows.map(|index| save(batch, index)));
        }
        held
    }

    /// For a new sequencer that has its inputs.
    fn restore(&mut self, state: &OrderState, held: &[HeldEvent]) {
        let plan = Arc::clone(&self.plan);
        for batch in held::to_batches(held, &plan) {
            self.enqueue(batch);
        }
        self.batches_listed = self.batches_queued;
        for (name, latest) in &state.sources {
            if let Some(source) = plan.sources.get(name) {
                self.watermark.set_source(usize::from(*source) - 1, *latest);
            }
        }
        self.watermark.released = state.time;
        self.watermark.newest = state.newest;
        self.watermark.last_arrival = state.last_arrival;
    }

    /// Restores a run, for which the time that it was stopped is not silence.
    pub fn resume_run(&mut self, OrderCheckpoint { state, held }: &OrderCheckpoint, now: Nanos) {
        self.restore(state, held);
        let silence = state.wall.saturating_sub(state.last_arrival).max(0);
        self.watermark.last_arrival = now.saturating_sub(silence);
        for input in &mut self.watermark.inputs {
            input.last_time = if_set(state.newest);
        }
    }

    /// Restores a broker, which has one input. If its clock follows the wall, that stays paused until the grace period
    /// is ended.
    pub fn resume(&mut self, state: &OrderState, held: &[HeldEvent], grace_end: Nanos) -> Option<GracePeriod> {
        self.restore(state, held);
        self.watermark.inputs[0].latest = state.newest;
        if state.newest == NEVER || !self.options.follows_wall {
            return None;
        }
        self.watermark.inputs[0].last_time = Some(state.newest);
        Some(GracePeriod::begin(&mut self.watermark, state, grace_end))
    }

    /// The wall time at which `end_grace` will next do something.
    pub fn next_step_of(&self, grace: &GracePeriod) -> Nanos {
        grace.next_step(&self.watermark)
    }

    /// Says whether the grace period is over.
    pub fn end_grace(&mut self, grace: &GracePeriod, now: Nanos) -> bool {
        grace.step(&mut self.watermark, now)
    }
}

fn if_set(time: Nanos) -> Option<Nanos> {
    if time == NEVER { None } else { Some(time) }
}
