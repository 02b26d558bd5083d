//! A sequencer that outlives its rules and its process, as a broker's does. It has one input, which is live.

use std::sync::Arc;

use super::clock::NEVER;
use super::{Consumer, HELD_IN_A_BATCH, Sequencer};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::input::batch::{Batch, Role};
use crate::input::logged::HeldEvent;
use crate::input::plan::DecodePlan;

/// A stream whose times are this near the wall clock's is taken to keep up with it.
const CURRENT: Nanos = 60 * SECOND;
/// Publishers that have been silent for this long have sent their backlog.
const BACKLOG_SENT: Nanos = SECOND;

/// All of a sequencer but the events that it holds. `Nanos::MIN` is a time that nothing has set.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderState {
    pub time: Nanos,
    /// The latest time of any event, and the wall time at which the last one came.
    pub newest: Nanos,
    pub last_arrival: Nanos,
    /// How far it had been told that the wall clock had got.
    pub wall: Nanos,
    pub sources: Vec<(String, Nanos)>,
    pub held: u64,
}

/// The time after a restart in which the clock waits for what publishers could not send.
pub struct GracePeriod {
    end: Nanos,
    /// How far a current stream was behind the wall clock.
    lag: Option<Nanos>,
}

impl Sequencer {
    /// For the reports on the next batches.
    pub fn rename_input(&mut self, name: &str) {
        name.clone_into(&mut self.inputs[0].name);
    }

    /// A `push` that says how many of the batch's events are taken.
    pub fn push_counted(&mut self, mut batch: Box<Batch>, now: Nanos, consumer: &mut impl Consumer) -> u64 {
        self.judge(&mut batch, now, consumer);
        let taken = batch.rows.iter().filter(|row| row.role != Role::Report).map(|row| u64::from(row.copies)).sum();
        self.enqueue(batch);
        taken
    }

    pub fn used_batch(&mut self) -> Option<Box<Batch>> {
        Some(self.queue.spare()).filter(|batch| batch.footprint() > 0)
    }

    /// Sets a clock that nothing has set, as an event at `now` would.
    pub fn start_clock(&mut self, now: Nanos) {
        let time = self.clock.less_lateness(now);
        self.time = self.queue.peek().map_or(time, |(first, _)| first.min(time));
        (self.clock.newest, self.clock.last_arrival) = (self.clock.newest.max(now), now);
    }

    /// Time before this was not silence, since publishers were kept waiting.
    pub fn count_silence_from(&mut self, wall: Nanos) {
        self.clock.last_arrival = self.clock.last_arrival.max(wall);
    }

    /// The wall time at which silence will release the next event, or take the clock past `deadline`.
    pub fn wall_time_of_next(&self, deadline: Option<Nanos>) -> Option<Nanos> {
        let next = deadline.map(|due| due.saturating_add(1)).into_iter().chain(self.queue.peek().map(|next| next.0));
        let (clock, horizon) = (&self.clock, next.min()?.saturating_add(self.options.lateness));
        let wall = match clock.waits_for_sources() {
            _ if !self.options.follows_wall || clock.newest == NEVER => return None,
            true => Some(horizon).filter(|horizon| *horizon <= clock.slowest)?,
            false => clock.last_arrival.saturating_add(horizon.saturating_sub(clock.newest)).max(horizon),
        };
        Some(wall).filter(|wall| *wall <= clock.paused_at)
    }

    pub fn change_plan(&mut self, plan: Arc<DecodePlan>) {
        let mut projector = plan.projector();
        self.queue.change_each(|batch| batch.reproject(&self.plan, &plan, &mut projector));
        self.plan = plan;
    }

    /// The events that have come since this was last asked and are still held. Sorted by time, with ties left as
    /// they are, the last [`OrderState::held`] of all that it has ever listed are the ones that are held.
    pub fn newly_held(&mut self) -> Vec<HeldEvent> {
        let waiting = self.queue.waiting_after(std::mem::replace(&mut self.batches_listed, self.batches));
        waiting.iter().flat_map(|run| run.rows.clone().map(|index| run.batch.held(index, &self.plan))).collect()
    }

    pub fn position(&self, now: Nanos) -> OrderState {
        let clock = &self.clock;
        OrderState {
            time: self.time,
            newest: clock.newest,
            last_arrival: clock.last_arrival,
            wall: now.min(clock.paused_at),
            sources: self.plan.options.wait_for.iter().cloned().zip(clock.sources.iter().copied()).collect(),
            held: self.queue.rows() as u64,
        }
    }

    /// For a new sequencer. `held` is in time order. The clock stays paused until the grace is ended.
    pub fn resume(&mut self, position: &OrderState, held: &[HeldEvent], grace_end: Nanos) -> Option<GracePeriod> {
        let OrderState { time, newest, last_arrival, wall, .. } = *position;
        held.chunks(HELD_IN_A_BATCH).for_each(|held| self.enqueue(Batch::of_held(held, &self.plan)));
        (self.time, self.batches_listed) = (time, self.batches);
        self.restore_sources(&position.sources);
        let clock = &mut self.clock;
        (clock.newest, clock.last_arrival, clock.lanes[0].mark) = (newest, last_arrival, newest);
        (newest != NEVER && self.options.follows_wall).then(|| {
            self.inputs[0].last_time = Some(newest);
            clock.paused_at = wall;
            GracePeriod { end: grace_end, lag: Some(last_arrival.saturating_sub(newest)).filter(|lag| *lag < CURRENT) }
        })
    }

    pub(super) fn restore_sources(&mut self, marks: &[(String, Nanos)]) {
        let clock = &mut self.clock;
        for (name, mark) in marks {
            if let Some(source) = self.plan.sources.get(name) {
                clock.sources[usize::from(*source) - 1] = *mark;
            }
        }
        clock.slowest = clock.sources.iter().copied().min().unwrap_or(NEVER);
    }

    /// The wall time at which `end_grace` will next do something.
    pub fn next_step_of(&self, grace: &GracePeriod) -> Nanos {
        match self.clock.paused_at {
            Nanos::MAX => self.clock.last_arrival.saturating_add(BACKLOG_SENT),
            _ => grace.end,
        }
    }

    /// Says whether the grace is over and done with.
    pub fn end_grace(&mut self, grace: &GracePeriod, now: Nanos) -> bool {
        if now < grace.end {
            return false;
        }
        let clock = &mut self.clock;
        clock.paused_at = Nanos::MAX;
        let Some(lag) = grace.lag else { return true };
        // Silence counts from the last arrival, so a short backlog would leave the clock behind by all the downtime.
        let is_silent = now >= clock.last_arrival.saturating_add(BACKLOG_SENT);
        if is_silent {
            clock.last_arrival = clock.last_arrival.min(clock.newest.saturating_add(lag.max(0)));
        }
        is_silent || clock.newest >= grace.end
    }
}
