//! Holds events until the watermark has passed them, and then releases them in time order.
//!
//! A [`Sequencer`] does no waiting of its own. Its driver pushes resolved batches, and calls `release`, which hands on
//! all that it safely can and says what it needs next.

mod checkpoint;
mod intake;
mod release;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::grace::GracePeriod;
use super::held::Redecoder;
use super::hold::Hold;
use super::options::{InputKind, OrderOptions};
use super::queue::Queue;
use super::senders_ahead::SendersAhead;
use super::watermark::{NEVER, Watermark};
use crate::codec::{Batch, DecodePlan, Projector, excerpt};
use crate::event::Nanos;
use crate::event::time::format_time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The next batch of this input, or its end.
    Input(u32),
    /// A batch of a live input, or time to pass, or the end of a pause.
    Time,
    /// Every input has ended, or `strict` has stopped them.
    Nothing,
}

#[cfg(feature = "server")]
pub struct SourceProgress {
    pub name: String,
    /// The latest that it has sent.
    pub time: Option<Nanos>,
    pub holds_clock_back: bool,
}

struct Input {
    name: String,
    /// How many of its events are in the queue.
    held: usize,
    senders_ahead: SendersAhead,
}

/// The lower bits of a batch's rank, which count batches. Its `tie_break` is above them.
const BATCH_COUNT_BITS: u32 = 44;

pub struct Sequencer {
    plan: Arc<DecodePlan>,
    options: OrderOptions,
    inputs: Vec<Input>,
    watermark: Watermark,
    queue: Queue,
    batches_queued: i64,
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

    /// Holds the clock back for events from this time on, which the input is still to be given.
    pub fn set_backlog_from(&mut self, input: u32, time: Option<Nanos>) {
        self.watermark.inputs[input as usize].backlog_from = time;
    }

    pub fn backlog_from(&self, input: u32) -> Option<Nanos> {
        self.watermark.inputs[input as usize].backlog_from
    }

    /// Holds the clock at this time, since linked brokers may still send events from there on.
    pub fn set_link_bound(&mut self, bound: Option<Nanos>, now: Nanos) {
        self.watermark.set_link_bound(bound, now);
    }

    /// How far events could be released, were it not for links.
    pub fn bound_without_links(&self, now: Nanos) -> Option<Nanos> {
        self.watermark.bound_without_links(now).and_then(if_set)
    }

    /// Whether a link holds back the next event, while so many wait that no more should be taken than is needed.
    pub fn is_filling_up_behind_link(&self) -> bool {
        self.queue.bytes() > self.options.max_held / 4
            && self.next_held_time().is_some_and(|time| self.watermark.waits_for_link_before(time))
    }

    /// Says that a pipe's writer has kept the reader waiting for a while.
    pub fn note_pause(&mut self, input: u32) {
        let progress = &mut self.watermark.inputs[input as usize];
        progress.pauses.note_pause(progress.latest);
    }

    /// What the input has from before the wall time `now` was not delayed, as in a file that is followed.
    pub fn note_first_read(&mut self, input: u32, now: Nanos) {
        self.watermark.inputs[input as usize].read_since = now;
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

    /// As `change_plan`, for plans that keep records. The new rules read those afresh.
    pub fn decode_again(&mut self, plan: Arc<DecodePlan>) {
        let mut redecoder = Redecoder::new(&self.plan, &plan);
        self.queue.change_each(|batch| redecoder.rebuild(batch));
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
        if_set(self.watermark.released.max(self.watermark.passed))
    }

    pub fn hold(&self) -> &Hold {
        &self.watermark.hold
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

    /// The time of the next event to go.
    pub fn next_held_time(&self) -> Option<Nanos> {
        self.queue.peek().map(|(time, _)| time)
    }

    /// One for each source that the clock waits for.
    #[cfg(feature = "server")]
    pub fn sources(&self) -> Vec<SourceProgress> {
        let lagging = self.watermark.lagging_sources();
        let times = self.plan.options.wait_for.iter().zip(self.watermark.sources()).enumerate();
        let progress = |(at, (name, time)): (usize, (&String, &Nanos))| SourceProgress {
            name: name.clone(),
            time: if_set(*time),
            holds_clock_back: lagging.binary_search(&at).is_ok(),
        };
        times.map(progress).collect()
    }

    /// Names the sources that are holding the clock back, if any are.
    pub fn hold_up(&self) -> Option<String> {
        if self.watermark.backlog_from().is_some_and(|from| from < self.watermark.less_hold(self.watermark.newest)) {
            return Some("the clock waits for a file or a partition to be read to its end".into());
        }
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

/// Moving the clock without events.
impl Sequencer {
    /// The consumer has been told that nothing at or before `time` will follow.
    pub fn close_through(&mut self, time: Nanos) {
        self.watermark.released = self.watermark.released.max(time.saturating_add(1));
    }

    /// The consumer is about to act at the clock's time, which this gives. If no event has come, the clock starts as
    /// it would with one at `now`.
    pub fn act_at_clock(&mut self, now: Nanos) -> Nanos {
        let clock = self.time();
        let watermark = &mut self.watermark;
        if clock.is_none() && if_set(watermark.newest).is_none() {
            watermark.newest = now;
            watermark.last_arrival = now;
        }
        let first_reading = watermark.less_hold(watermark.newest.min(now));
        let time = clock.unwrap_or(first_reading.min(watermark.link_bound.and_then(if_set).unwrap_or(Nanos::MAX)));
        watermark.released = self.queue.peek().map_or(time, |(first, _)| first.min(time)).max(watermark.released);
        watermark.released
    }

    /// Time before this was not silence, since publishers were kept waiting.
    pub fn count_silence_from(&mut self, wall: Nanos) {
        self.watermark.last_arrival = self.watermark.last_arrival.max(wall);
    }

    /// The wall time at which silence will release the next event, or take the clock past `deadline`.
    pub fn wall_time_of_next(&self, deadline: Option<Nanos>) -> Option<Nanos> {
        let past_deadline = deadline.map(|due| due.saturating_add(1));
        self.watermark.wall_time_of_release(past_deadline.into_iter().chain(self.next_held_time()).min()?)
    }
}

/// Pausing a live clock.
impl Sequencer {
    /// Holds the wall clock at `now` until the grace period is ended. `None` if the clock does not follow the wall.
    pub(super) fn pause_clock(&mut self, now: Nanos) -> Option<GracePeriod> {
        self.options.follows_wall.then(|| GracePeriod::begin(&mut self.watermark, now, now))
    }

    pub(super) fn is_clock_paused(&self) -> bool {
        self.watermark.paused_at != Nanos::MAX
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
