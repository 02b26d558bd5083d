//! Brings a broker back from a checkpoint and the log that followed it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::broker::{Broker, with_versions_for};
use super::checkpoint::{Checkpoint, SavedPattern};
use super::options::BrokerOptions;
use super::status::Position;
use crate::broker::links::Origins;
use crate::broker::log::decoder::LogDecoder;
use crate::broker::log::segment::{Class, Segment, Seq};
use crate::broker::log::turns::{Place, Timing};
use crate::broker::patterns::detector::{PatternDetector, PatternHandle, WorkLimit};
use crate::broker::patterns::ended::is_end_of_pattern;
use crate::broker::patterns::pattern::Pattern;
use crate::broker::patterns::running::CopiedEvent;
use crate::broker::receipts::Receipt;
use crate::codec::{DecodePlan, HEARTBEAT, JsonEvent, Role};
use crate::compile::Program;
use crate::engine::{EditError, Engine, Outputs, SnapshotError};
use crate::event::Nanos;
use crate::pipeline::{ClockWaits, Consumer, HeldEvent, MatchStage};

/// What the rules and patterns detect during a recovery is in the log already, and is dropped.
pub struct Recovery {
    broker: Broker,
    /// The broker gets its engine at the end.
    rules: MatchStage<()>,
    decoder: LogDecoder,
    checkpoint: Checkpoint,
    /// The events that wait for their turn, each with its tie-break.
    held: BTreeMap<Seq, (CopiedEvent, u32)>,
    /// That of the last event that was replayed. What is derived later than that came from a timer.
    time_given: Nanos,
}

impl Recovery {
    /// `plan` is of the checkpoint's rules, and `next` is the end of the log.
    pub fn new(
        plan: Arc<DecodePlan>,
        options: BrokerOptions,
        mut checkpoint: Checkpoint,
        next: Seq,
    ) -> Result<Self, EditError> {
        let plan = with_versions_for(&checkpoint.rules, plan)?;
        let (engine, _) = Engine::restore(Arc::clone(&plan.program), options.engine, &checkpoint.rules)?;
        let mut held = BTreeMap::new();
        for event in std::mem::take(&mut checkpoint.held) {
            let seqs = event.line..event.line.saturating_add(event.copies.into());
            held.extend(seqs.map(|seq| (seq, copy_of(seq, &event))));
        }
        let mut broker = Broker::new(Arc::clone(&plan), options, next);
        if checkpoint.next == next {
            broker.detectors.tail().open.releases.clone_from(&checkpoint.trailing);
        }
        Ok(Recovery {
            held,
            time_given: Nanos::MIN,
            rules: MatchStage::new(engine, ()),
            decoder: LogDecoder::new(&plan.program),
            broker,
            checkpoint,
        })
    }

    pub fn plan(&self) -> &DecodePlan {
        self.broker.plan()
    }

    /// Brings back a pattern's detector that started at `first`. This comes before the replay.
    pub fn watch(&mut self, pattern: &Pattern, first: Seq) -> Result<PatternHandle, SnapshotError> {
        match self.broker.detectors.patterns().by_key.get(&pattern.key) {
            // A pattern gets a second detector only once its first has gone past a budget.
            Some(later) if later.first > first => return Ok(PatternHandle::of_ended(first)),
            Some(same)
                if same.first == first
                    && let Some(handle) = same.share(first) =>
            {
                return Ok(handle);
            }
            _ => {}
        }
        // One that the checkpoint should have and lacks starts again from there.
        let is_saved = self.saved(&pattern.key, first).is_some();
        let complete_from = if is_saved { first } else { first.max(self.checkpoint.next) };
        let engine = self.pattern_engine(&pattern.key, &pattern.program, first)?;
        let memory = self.broker.options.memory.reserve(pattern.memory + engine.memory());
        let (detector, handle) = PatternDetector::new(pattern, engine, first, complete_from, memory);
        self.broker.detectors.patterns().by_key.insert(Arc::clone(&pattern.key), detector);
        Ok(handle)
    }

    /// The same for all the patterns of a broker that ran ahead of what could be stored. Their handles stay good.
    pub fn inherit(&mut self, earlier: Broker) -> Result<(), SnapshotError> {
        for (key, mut detector) in earlier.detectors.stage.output.patterns.by_key {
            detector.engine = self.pattern_engine(&key, detector.engine.program(), detector.first)?;
            self.broker.detectors.patterns().by_key.insert(key, detector);
        }
        self.broker.totals = earlier.totals;
        self.broker.links.inherit(&earlier.links);
        self.broker.follow_links(0);
        Ok(())
    }

    fn saved(&self, key: &str, first: Seq) -> Option<&SavedPattern> {
        self.checkpoint.patterns.iter().find(|saved| saved.key == key && saved.first == first)
    }

    fn pattern_engine(&self, key: &str, program: &Arc<Program>, first: Seq) -> Result<Engine, SnapshotError> {
        let program = Arc::clone(program);
        let options = self.broker.options.pattern_engine;
        match self.saved(key, first) {
            Some(saved) => Engine::restore(program, options, &saved.state).map(|(engine, _)| engine),
            None => Ok(Engine::new(program, options)),
        }
    }

    /// Segments come in order, from the one that holds the checkpoint's place.
    pub fn replay(&mut self, segment: &Segment) {
        let from = self.checkpoint.place();
        for (row, seq) in segment.seqs().enumerate() {
            let kind = segment.kind(row);
            if kind.timing == Timing::Held && seq >= from.seq {
                let tie_break = kind.crossing.as_ref().map_or(0, |crossing| crossing.tie_break);
                self.held.insert(seq, (CopiedEvent::of(seq, &segment.record(row), kind.class.clone()), tie_break));
            }
        }
        for turn in segment.turns(from) {
            if turn.place != Place::of_entry(turn.seq) {
                if let Some((event, _)) = self.held.remove(&turn.seq).filter(|_| turn.is_given) {
                    self.give(turn.seq, &event.record(), &event.class);
                }
            } else if turn.is_given {
                self.replay_entry(segment, turn.seq);
            }
        }
    }

    fn replay_entry(&mut self, segment: &Segment, seq: Seq) {
        let row = (seq - segment.first) as usize;
        let kind = segment.kind(row);
        if is_end_of_pattern(kind) {
            let has_ended = |key: &Arc<str>, first| kind.class == Class::Match(Arc::clone(key)) && first <= seq;
            self.broker.detectors.patterns().by_key.retain(|key, detector| !has_ended(key, detector.first));
        }
        self.give(seq, &segment.record(row), &kind.class);
    }

    /// To the rules, and then to the patterns.
    fn give(&mut self, seq: Seq, record: &JsonEvent<'_>, class: &Class) {
        self.bring_tables_to(record.time, class);
        if !matches!(class, Class::Derived | Class::Change)
            && let Some(event) = self.decoder.decode(record, class)
            && !(*class == Class::Input && self.broker.plan().is_derived[event.header.kind.index()])
        {
            self.rules.event(&event);
        }
        let patterns = self.broker.detectors.patterns();
        for detector in patterns.by_key.values_mut().filter(|detector| detector.first <= seq) {
            let outputs = &mut Outputs { sink: &mut |_| {}, observer: None, tables: Some(self.rules.engine.tables()) };
            detector.push(record, class, patterns.type_field.as_ref(), WorkLimit::Replay, outputs);
        }
    }

    /// Makes the tables what they were for the event, even if no rule reads it, so that patterns look up the same rows.
    fn bring_tables_to(&mut self, time: Nanos, class: &Class) {
        if self.rules.engine.tables().iter().next().is_none() || matches!(class, Class::Notice | Class::Match(_)) {
            return;
        }
        self.fire_timers_before(time);
        if matches!(class, Class::Input | Class::Report) || time > self.time_given {
            self.rules.advance(time.saturating_sub(1));
            self.rules.engine.end_moment();
        }
        if *class == Class::Input && self.rules.engine.has_rows_to_announce() {
            self.rules.announce_rows(time);
            self.rules.engine.end_moment();
        }
        self.time_given = time;
    }

    /// Those of the patterns, each with the tables as they were at its instant.
    fn fire_timers_before(&mut self, time: Nanos) {
        let writer = &mut self.broker.detectors.stage.output;
        while let Some(due) = writer.patterns.next_deadline().filter(|due| *due < time) {
            self.rules.advance(due.saturating_sub(1));
            self.rules.engine.end_moment();
            let tables = Some(self.rules.engine.tables());
            writer.patterns.run_each(&mut writer.tail, tables, |detector, _, _, _| {
                detector.advance_to(due, WorkLimit::Replay, &mut Outputs { sink: &mut |_| {}, observer: None, tables });
            });
        }
    }

    /// Says how far each origin's events have been taken.
    pub fn set_origins(&mut self, origins: Origins) {
        self.broker.origins = origins;
    }

    /// Logs held events that were stored apart from the log. This comes after the replay.
    pub fn log_held(&mut self, events: &[HeldEvent]) {
        let writer = &mut self.broker.detectors.stage.output;
        for event in events {
            for _ in 0..event.copies {
                let seq = writer.tail.next_seq();
                writer.tail.add_timed(&record_of(event), class_of(event), Timing::Held);
                writer.mark_fed();
                self.held.insert(seq, copy_of(seq, event));
            }
        }
    }

    /// Until the wall time `grace_end`, the clock takes the wall to stand where it did when `position` was saved, so that
    /// publishers can send what has happened since.
    pub fn finish(mut self, position: &Position, receipts: Vec<Receipt>, grace_end: Nanos) -> Broker {
        for (event, _) in self.held.values() {
            self.broker.detectors.stage.output.oldest_held.add(event.seq, event.time);
        }
        let mut held = Vec::from_iter(std::mem::take(&mut self.held).into_values());
        held.sort_by_key(|(event, tie_break)| (event.time, *tie_break));
        let held = self.release_trailing(held, position.trailing);

        self.broker.waits = ClockWaits::after_restart(self.broker.sequencer.resume(&position.order, &held, grace_end));
        if let Some(time) = self.broker.sequencer.time() {
            self.broker.detectors.tail().now = position.order.wall;
            self.fire_timers_before(time);
            self.rules.advance(time - 1);
            let writer = &mut self.broker.detectors.stage.output;
            writer.patterns.run_each(&mut writer.tail, None, |detector, _, _, _| {
                detector.advance_to(time - 1, WorkLimit::Replay, &mut Outputs::to(&mut |_| {}));
            });
            writer.mark_fed();
        }
        let Recovery { mut broker, rules, .. } = self;
        broker.detectors.stage.engine = rules.engine;
        for receipt in receipts {
            broker.receipts.add(receipt);
        }
        broker
    }

    /// Releases after the log's last entry are stored only as a count. They are of the earliest events. Gives the others.
    fn release_trailing(&mut self, held: Vec<(CopiedEvent, u32)>, count: u64) -> Vec<HeldEvent> {
        let mut still_held = Vec::new();
        let reads_heartbeats = self.broker.detectors.is_named_by_rules(HEARTBEAT);
        // One that no rule names any more leaves the queue with no release.
        for (event, tie_break) in held.into_iter().filter(|(event, _)| reads_heartbeats || event.name != HEARTBEAT) {
            let tail = self.broker.detectors.tail();
            if tail.end_place().released < count {
                tail.release(event.seq, false);
                self.give(event.seq, &event.record(), &event.class);
            } else {
                let CopiedEvent { seq, name, began, time, json, .. } = event;
                still_held.push(HeldEvent { line: seq, tie_break, ..HeldEvent::of_json(&name, began, time, 1, json) });
            }
        }
        still_held
    }
}

fn copy_of(seq: Seq, event: &HeldEvent) -> (CopiedEvent, u32) {
    (CopiedEvent::of(seq, &record_of(event), class_of(event)), event.tie_break)
}

fn record_of(event: &HeldEvent) -> JsonEvent<'_> {
    JsonEvent { name: &event.name, began: event.began, time: event.time, json: event.text() }
}

fn class_of(event: &HeldEvent) -> Class {
    if matches!(event.role, Role::Heartbeat | Role::Report) { Class::Report } else { Class::Input }
}
