//! Brings a broker back from a checkpoint and the log that followed it.

use std::sync::Arc;

use super::broker::Broker;
use super::checkpoint::{Checkpoint, SavedPattern};
use super::options::BrokerOptions;
use crate::broker::log::decoder::LogDecoder;
use crate::broker::log::segment::{Class, Segment, Seq};
use crate::broker::patterns::detector::{PatternDetector, PatternHandle, WorkLimit};
use crate::broker::patterns::ended::is_end_of_pattern;
use crate::broker::patterns::pattern::Pattern;
use crate::broker::receipts::Receipt;
use crate::codec::DecodePlan;
use crate::compile::Program;
use crate::engine::{Engine, SnapshotError};
use crate::event::Nanos;
use crate::pipeline::{Consumer, HeldEvent, MatchStage, OrderState};

/// What the rules and patterns detect during a recovery is in the log already, and is dropped.
pub struct Recovery {
    broker: Broker,
    /// The broker gets its engine at the end.
    rules: MatchStage<()>,
    decoder: LogDecoder,
    checkpoint: Checkpoint,
}

impl Recovery {
    /// `plan` is of the checkpoint's rules, and `next` is the end of the log.
    pub fn new(
        plan: Arc<DecodePlan>,
        options: BrokerOptions,
        checkpoint: Checkpoint,
        next: Seq,
    ) -> Result<Self, SnapshotError> {
        let (engine, _) = Engine::restore(Arc::clone(&plan.program), options.engine, &checkpoint.rules)?;
        Ok(Recovery {
            rules: MatchStage::new(engine, ()),
            decoder: LogDecoder::new(&plan.program),
            broker: Broker::new(plan, options, next),
            checkpoint,
        })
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

    /// Segments come in order, from the one that holds the checkpoint's `next`.
    pub fn replay(&mut self, segment: &Segment) {
        let patterns = self.broker.detectors.patterns();
        for (row, seq) in segment.seqs().enumerate().filter(|(_, seq)| *seq >= self.checkpoint.next) {
            let record = segment.record(row);
            let kind = segment.kind(row);
            if kind.class != Class::Derived
                && let Some(event) = self.decoder.decode(&record, &kind.class)
            {
                self.rules.event(&event);
            }
            if is_end_of_pattern(kind) {
                let has_ended = |key: &Arc<str>, first| kind.class == Class::Match(Arc::clone(key)) && first <= seq;
                patterns.by_key.retain(|key, detector| !has_ended(key, detector.first));
            }
            for detector in patterns.by_key.values_mut().filter(|detector| detector.first <= seq) {
                detector.push(&record, &kind.class, patterns.type_field.as_ref(), WorkLimit::Replay, &mut |_| {});
            }
        }
    }

    /// Until the wall time `grace_end`, the clock takes the wall to stand where it did when `order` was saved, so that
    /// publishers can send what has happened since.
    pub fn finish(self, order: &OrderState, held: &[HeldEvent], receipts: Vec<Receipt>, grace_end: Nanos) -> Broker {
        let Recovery { mut broker, mut rules, .. } = self;
        broker.grace = broker.sequencer.resume(order, held, grace_end);
        if let Some(time) = broker.sequencer.time() {
            rules.advance(time - 1);
            let writer = &mut broker.detectors.stage.output;
            writer.tail.now = order.wall;
            writer.patterns.run_each(&mut writer.tail, |detector, _, _, _| {
                detector.advance_to(time - 1, WorkLimit::Replay, &mut |_| {});
            });
            writer.mark_fed();
        }
        broker.detectors.stage.engine = rules.engine;
        for receipt in receipts {
            broker.receipts.add(receipt);
        }
        broker
    }
}
