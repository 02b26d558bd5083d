//! The task that decodes what producers publish, puts it in time order, and partitions it by key.
//!
//! Only this task decides that time has passed. It goes by when its stream stored each record, so the failover of any
//! task can only cause a delay.

mod partitioner;
mod state;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use self::partitioner::Partitioner;
pub use self::state::{Progress, SavedHold, SavedIngress, SavedOrder};
use super::compiled_rules::CompiledRules;
use super::task::MAX_COUNT;
use super::versions::decode_rule_set;
use super::{
    Checkpoint, ClusterSettings, LogicalTime, Record, RecordKind, RoundOutput, RuleCache, Task, TaskError, TaskReport,
    envelope,
};
use crate::codec::{Batch, Chunk, Decoder, FormatHint};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::pipeline::{GracePeriod, InputKind, LONGEST_GRACE, OrderCheckpoint, Sequencer, StreamDecoder};

const INPUT_NAME: &str = "events";
/// The most that one message's rows may take once they have their columns' names.
const MAX_DECODED_TEXT: usize = 64 << 20;
/// A gap this long between records is an outage. Several ticks are missing, so the stream was taking no events either.
const OUTAGE: Nanos = 3 * SECOND / 4;
/// What rules that were stored in version 1 have in place of [`LONGEST_GRACE`].
const LONGEST_GRACE_IN_VERSION_1: Nanos = 5 * SECOND;
/// The least time between two saved states.
const SAVE_INTERVAL: Nanos = SECOND;
/// What each held event adds to that, since it makes saving slower.
const SAVE_INTERVAL_PER_EVENT: Nanos = 20_000;

pub struct Ingress {
    cache: Arc<RuleCache>,
    decoder: Decoder,
    chunk: Chunk,
    sequencer: Sequencer,
    partitioner: Partitioner,
    /// When the last record was stored.
    now: Nanos,
    pause: Option<ClockPause>,
    /// What a checkpoint would hold now.
    saved: SavedIngress,
    /// A round has filled up before the sequencer had released all that it could.
    is_releasing: bool,
}

/// The clock stands still after an outage.
struct ClockPause {
    grace: GracePeriod,
    until: Nanos,
}

impl Ingress {
    pub fn new(
        settings: &ClusterSettings,
        cache: Arc<RuleCache>,
        saved: Option<SavedIngress>,
    ) -> Result<Self, TaskError> {
        let saved = saved.unwrap_or_else(|| SavedIngress::initial(settings));
        let Progress { steps, read, rejected, late, .. } = saved.progress;
        let largest_count = steps.max(read).max(rejected).max(late);
        if largest_count > MAX_COUNT || !(0..Nanos::MAX - LONGEST_GRACE).contains(&saved.order.wall) {
            return Err(TaskError::InconsistentCheckpoint);
        }
        let rules = cache.get(&saved.rules)?;
        let order_state = saved.order.state(&saved.hold);
        let held = saved.order.held_events();
        let mut ingress = Ingress {
            cache,
            decoder: Decoder::new(Arc::clone(&rules.plan)),
            chunk: Chunk::default(),
            sequencer: new_sequencer(&rules),
            partitioner: Partitioner::new(settings, rules, &saved),
            now: saved.order.wall,
            pause: None,
            saved,
            is_releasing: false,
        };
        ingress.restart_sequencer(&OrderCheckpoint { state: order_state, held }, None);
        Ok(ingress)
    }

    fn save_order(&self) -> OrderCheckpoint {
        OrderCheckpoint { state: self.sequencer.state(self.now), held: self.sequencer.held_as_json() }
    }

    /// The new sequencer's clock stands still until the wall time `paused_until`, if that is given.
    fn restart_sequencer(&mut self, OrderCheckpoint { state, held }: &OrderCheckpoint, paused_until: Option<Nanos>) {
        self.sequencer = new_sequencer(&self.partitioner.rules);
        self.sequencer.pause_on(Arc::clone(&self.partitioner.round_full_flag));
        self.pause = None;
        let Some(grace) = self.sequencer.resume(state, held, paused_until.unwrap_or(Nanos::MIN)) else { return };
        match paused_until {
            Some(until) => self.pause = Some(ClockPause { grace, until }),
            None => _ = self.sequencer.end_grace(&grace, self.now),
        }
    }

    /// It goes on from the state that it saves, exactly as a worker that takes over would. Whatever saving leaves out
    /// is then left out for both, at the same record.
    fn save(&mut self) {
        let order = self.save_order();
        self.saved = SavedIngress {
            rules: self.partitioner.rules.rule_set.clone(),
            position: self.partitioner.position,
            progress: self.partitioner.progress,
            sender: self.partitioner.sender.as_flushed(),
            order: SavedOrder::new(&order.state, &order.held),
            hold: SavedHold::new(order.state.hold.clone()),
        };
        self.restart_sequencer(&order, None);
    }

    fn is_due_to_save(&self) -> bool {
        let interval = SAVE_INTERVAL + SAVE_INTERVAL_PER_EVENT * self.sequencer.held() as Nanos;
        self.pause.is_none() && self.now - self.saved.order.wall >= interval
    }

    fn paused_until(&self) -> Option<Nanos> {
        self.pause.as_ref().map(|pause| pause.until).filter(|until| self.now < *until)
    }

    fn advance_wall_clock(&mut self, now: Nanos) {
        let gap = now - self.now;
        if gap >= OUTAGE {
            // The clock waits for as long again, so that producers can send what they could not.
            let is_of_version_1 = self.partitioner.rules.rule_set.clock.is_of_version_1();
            self.pause_clock(now + gap.min(if is_of_version_1 { LONGEST_GRACE_IN_VERSION_1 } else { LONGEST_GRACE }));
        }
        self.now = now;
        if let Some(pause) = &self.pause
            && now >= pause.until
        {
            let has_ended = self.sequencer.end_grace(&pause.grace, now);
            if has_ended {
                self.pause = None;
            }
        }
    }

    fn pause_clock(&mut self, until: Nanos) {
        if let Some(pause) = &mut self.pause
            && self.now < pause.until
        {
            pause.until = pause.until.max(until);
        } else {
            let order = self.save_order();
            self.restart_sequencer(&order, Some(until));
        }
    }

    /// Each message is decoded by itself, so that nothing depends on those before a checkpoint.
    fn decode(&mut self, payload: &[u8]) {
        let mut stream = StreamDecoder::new(&self.partitioner.rules.plan, 0, FormatHint::UNNAMED);
        let mut batch = self.sequencer.spare();
        self.chunk.set(payload);
        self.chunk.max_text = Some(MAX_DECODED_TEXT);
        match stream.decode(&mut self.chunk, true, &mut self.decoder, &mut batch, self.now) {
            Ok(true) => {}
            Ok(false) => return,
            Err(unreadable) => batch = Batch::of_problem(0, unreadable.into()),
        }
        self.partitioner.progress.read += batch.len() as u64;
        // Nothing names a producer, but its message can be looked up.
        self.sequencer.rename_input(&format!("message {}", self.partitioner.position));
        self.sequencer.learn_from(std::slice::from_ref(&batch), self.now, &mut self.partitioner);
        self.sequencer.rename_input(INPUT_NAME);
        self.sequencer.push_learnt(batch, self.now, &mut self.partitioner);
    }

    /// Sends on the events whose turn has come, until the round is full.
    fn release(&mut self) {
        self.partitioner.send_unsent_copies();
        if !self.partitioner.is_round_full() {
            self.sequencer.release(self.now, &mut self.partitioner);
        }
        self.is_releasing = self.partitioner.is_round_full();
        if !self.is_releasing && self.is_due_to_save() {
            self.save();
        }
    }

    /// Events that wait for their turn go to the new rules.
    fn change_rules(&mut self, encoded_rules: &[u8]) -> Result<(), TaskError> {
        let rules = self.cache.get(&decode_rule_set(encoded_rules)?)?;
        let order = self.save_order();
        self.decoder = Decoder::new(Arc::clone(&rules.plan));
        self.partitioner.rules = rules;
        self.restart_sequencer(&order, self.paused_until());
        self.partitioner.send_rule_change(encoded_rules);
        Ok(())
    }
}

fn new_sequencer(rules: &CompiledRules) -> Sequencer {
    let mut sequencer = Sequencer::new(Arc::clone(&rules.plan), rules.rule_set.clock.order_options());
    sequencer.add_input(INPUT_NAME, InputKind::Live);
    sequencer
}

impl Task for Ingress {
    fn take(&mut self, record: Record<'_>) -> Result<(), TaskError> {
        self.partitioner.position = record.sequence;
        // A new leader's clock may be behind the old one's.
        self.advance_wall_clock(record.stored.max(self.now));
        match record.kind {
            RecordKind::Data => self.decode(record.payload),
            RecordKind::Rules => self.change_rules(record.payload)?,
            RecordKind::Tick => {}
        }
        self.release();
        Ok(())
    }

    fn end_round(&mut self, _: &AtomicU64) -> Result<RoundOutput, TaskError> {
        if self.is_releasing {
            self.release();
        }
        Ok(self.partitioner.end_round())
    }

    fn has_work_left(&self) -> bool {
        self.is_releasing
    }

    fn watermark(&self) -> LogicalTime {
        self.partitioner.progress.watermark
    }

    fn checkpoint(&self, _: u64) -> Checkpoint {
        Checkpoint { position: self.saved.position, state: envelope::encode(&self.saved) }
    }

    fn report(&self) -> TaskReport {
        let Progress { watermark, read, rejected, late, .. } = self.partitioner.progress;
        let mut hold_up = self.sequencer.hold_up();
        if hold_up.is_none() && self.paused_until().is_some() {
            hold_up = Some("the clock waits for producers to catch up after an outage".into());
        }
        let held = self.sequencer.held() as u64;
        let hold = Some(self.sequencer.hold().span());
        let hold_sender = self.sequencer.hold().sender().map(String::from);
        TaskReport {
            clock: watermark.clock(),
            held,
            hold,
            hold_sender,
            read,
            rejected,
            late,
            hold_up,
            ..TaskReport::default()
        }
    }
}
