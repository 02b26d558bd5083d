//! Saves a sequencer, and brings one back.

use std::sync::Arc;

use super::{BATCH_COUNT_BITS, Sequencer, if_set};
use crate::codec::{Batch, Role};
use crate::event::{Nanos, Origin};
use crate::pipeline::order::grace::GracePeriod;
use crate::pipeline::order::held::{self, HeldEvent};
use crate::pipeline::order::leaps::{self, Unconfirmed};
use crate::pipeline::order::queue::Rows;
use crate::pipeline::order::state::{OrderCheckpoint, OrderState};
use crate::pipeline::order::watermark::NEVER;

impl Sequencer {
    pub fn state(&self, now: Nanos) -> OrderState {
        let watermark = &self.watermark;
        OrderState {
            time: watermark.released,
            newest: watermark.newest,
            last_arrival: watermark.last_arrival,
            wall: now.min(watermark.paused_at),
            sources: self.plan.options.wait_for.iter().cloned().zip(watermark.sources().iter().copied()).collect(),
            hold: watermark.hold.state.clone(),
            held: self.queue.rows() as u64,
        }
    }

    /// Its state, and all that it holds as records.
    pub fn checkpoint(&self, now: Nanos) -> OrderCheckpoint {
        let fields = held::fields_of(&self.plan);
        let mut held = self.save_held(|batch, index| HeldEvent::as_record(batch, index, &self.plan, &fields));
        held.sort_by_key(|event| (event.input, event.time));
        let mut state = self.state(now);
        if !(0..self.inputs.len()).any(|input| self.watermark.is_live(input)) {
            // Only a live input can be silent.
            state.last_arrival = state.wall;
        }
        OrderCheckpoint { state, held }
    }

    /// All that it holds as JSON, in the order of their turns.
    pub fn held_as_json(&self) -> Vec<HeldEvent> {
        let mut held = self.save_held(|batch, index| HeldEvent::as_json(batch, index, &self.plan));
        held.sort_by_key(|event| event.time);
        held
    }

    fn save_held(&self, save: impl Fn(&Batch, usize) -> HeldEvent) -> Vec<HeldEvent> {
        let mut held = Vec::new();
        for Rows { batch, rows, rank } in self.queue.waiting() {
            let tie_break = (rank >> BATCH_COUNT_BITS) as u32;
            held.extend(rows.map(|index| HeldEvent { tie_break, ..save(batch, index) }));
        }
        held
    }

    /// For a new sequencer that has its inputs.
    fn restore(&mut self, state: &OrderState, held: &[HeldEvent]) {
        let plan = Arc::clone(&self.plan);
        for batch in held::to_batches(held, &plan) {
            self.restore_unconfirmed(&batch, state);
            self.enqueue(batch);
        }
        self.watermark.hold.state = state.hold.clone();
        for (name, latest) in &state.sources {
            if let Some(source) = plan.sources.get(name) {
                self.watermark.set_source(usize::from(*source) - 1, *latest);
            }
        }
        self.watermark.released = state.time;
        self.watermark.newest = state.newest;
        self.watermark.last_arrival = state.last_arrival;
    }

    /// Only an event that waits to be confirmed is that far ahead of the newest.
    fn restore_unconfirmed(&mut self, batch: &Batch, state: &OrderState) {
        let index = batch.len() - 1;
        let row = batch.rows[index];
        if row.role == Role::Report || !leaps::is_over_a_year(row.time.saturating_sub(state.newest)) {
            return;
        }
        let mut problem = leaps::wild_stamp(&row);
        problem.origin = Origin { input: batch.input, line: 0 };
        problem.record = batch.record(index, self.plan.record_cell.or(self.plan.whole_cell));
        let input = batch.input as usize;
        let unconfirmed = Unconfirmed { row, sender: self.inputs[input].name.clone(), problem };
        self.watermark.inputs[input].leaps.unconfirmed = Some(Box::new(unconfirmed));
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
        Some(GracePeriod::begin(&mut self.watermark, state.wall, grace_end))
    }
}
