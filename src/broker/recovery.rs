//! Saves a broker's detectors, and brings a broker back from that and the log that followed.

use std::sync::Arc;

use super::pattern::Pattern;
use super::pattern_detector::{Allowance, PatternDetector, Watch};
use super::patterns::is_end_of_pattern;
use super::segment::{Class, Segment};
use super::{Broker, BrokerOptions, Receipt, Seq};
use crate::codec::DecodePlan;
use crate::compile::Program;
use crate::engine::{Engine, Snapshot, SnapshotError};
use crate::event::Nanos;
use crate::pipeline::{HeldEvent, OrderState};
use crate::syntax::Sources;

/// The detectors, as they were before the event `next`.
pub struct Checkpoint {
    pub next: Seq,
    pub sources: Sources,
    pub rules: Snapshot,
    pub patterns: Vec<SavedPattern>,
}

pub struct SavedPattern {
    pub key: String,
    /// The first event that its detector saw.
    pub first: Seq,
    pub state: Snapshot,
}

impl Broker {
    pub fn checkpoint(&self) -> Checkpoint {
        let patterns = self.detectors.writer.patterns.by_key.iter().map(|(key, detector)| SavedPattern {
            key: key.to_string(),
            first: detector.first,
            state: detector.engine.save(),
        });
        Checkpoint {
            next: self.next_seq(),
            sources: self.plan().program.sources.clone(),
            rules: self.detectors.engine.save(),
            patterns: patterns.collect(),
        }
    }
}

/// A broker on its way back. What its detectors derive meanwhile is in the log already, and is dropped.
pub struct Recovery {
    broker: Broker,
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
        let mut broker = Broker::new(plan, options, next);
        broker.detectors.engine = engine;
        Ok(Recovery { broker, checkpoint })
    }

    /// Brings back a detector that started at `first`. This comes before the replay.
    pub fn watch(&mut self, pattern: &Pattern, first: Seq) -> Result<Watch, SnapshotError> {
        match self.broker.detectors.writer.patterns.by_key.get(&pattern.key) {
            // A pattern gets a second detector only once its first has gone past a budget.
            Some(later) if later.first > first => return Ok(Watch::of_ended(first)),
            Some(same) if let Some(watch) = same.share(first).filter(|_| same.first == first) => return Ok(watch),
            _ => {}
        }
        // One that the checkpoint should have and lacks starts again from there.
        let is_saved = self.saved(&pattern.key, first).is_some();
        let complete_from = if is_saved { first } else { first.max(self.checkpoint.next) };
        let engine = self.engine(&pattern.key, &pattern.program, first)?;
        let memory = self.broker.options.memory.reserve(pattern.memory + engine.memory());
        let (detector, watch) = PatternDetector::new(pattern, engine, first, complete_from, memory);
        self.broker.detectors.writer.patterns.by_key.insert(Arc::clone(&pattern.key), detector);
        Ok(watch)
    }

    /// The same for all the detectors of a broker that ran ahead of what could be stored. Their watches stay good.
    pub fn inherit(&mut self, earlier: Broker) -> Result<(), SnapshotError> {
        for (key, mut detector) in earlier.detectors.writer.patterns.by_key {
            detector.engine = self.engine(&key, detector.engine.program(), detector.first)?;
            self.broker.detectors.writer.patterns.by_key.insert(key, detector);
        }
        self.broker.totals = earlier.totals;
        Ok(())
    }

    fn saved(&self, key: &str, first: Seq) -> Option<&SavedPattern> {
        self.checkpoint.patterns.iter().find(|saved| saved.key == key && saved.first == first)
    }

    fn engine(&self, key: &str, program: &Arc<Program>, first: Seq) -> Result<Engine, SnapshotError> {
        let (program, options) = (Arc::clone(program), self.broker.options.pattern_engine);
        match self.saved(key, first) {
            Some(saved) => Ok(Engine::restore(program, options, &saved.state)?.0),
            None => Ok(Engine::new(program, options)),
        }
    }

    /// Segments come in order, from the one that holds the checkpoint's `next`.
    pub fn replay(&mut self, segment: &Segment) {
        let detectors = &mut self.broker.detectors;
        let patterns = &mut detectors.writer.patterns;
        for (row, seq) in segment.seqs().enumerate().filter(|(_, seq)| *seq >= self.checkpoint.next) {
            let (record, kind) = (segment.record(row), segment.kind(row));
            if kind.class != Class::Derived {
                detectors.rereader.push(&mut detectors.engine, &record, &kind.class, &mut |_| {});
            }
            if is_end_of_pattern(kind) {
                let has_ended = |key: &Arc<str>, first| kind.class == Class::Match(Arc::clone(key)) && first <= seq;
                patterns.by_key.retain(|key, detector| !has_ended(key, detector.first));
            }
            for detector in patterns.by_key.values_mut().filter(|detector| detector.first <= seq) {
                detector.push(&record, &kind.class, patterns.type_field.as_ref(), Allowance::Replay, &mut |_| {});
            }
        }
    }

    /// Until the wall time `grace_end`, the clock takes the wall to stand where it did at `position`, so that
    /// publishers can send what has happened since.
    pub fn finish(self, position: &OrderState, held: &[HeldEvent], receipts: Vec<Receipt>, grace_end: Nanos) -> Broker {
        let mut broker = self.broker;
        broker.grace = broker.sequencer.resume(position, held, grace_end);
        if let Some(time) = broker.sequencer.time() {
            broker.detectors.engine.advance_to(time - 1, &mut |_| {});
            let writer = &mut broker.detectors.writer;
            writer.tail.now = position.wall;
            writer.patterns.run_each(&mut writer.tail, |detector, _, _, _| {
                detector.advance_to(time - 1, Allowance::Replay, &mut |_| {});
            });
            writer.mark_fed();
        }
        receipts.into_iter().for_each(|receipt| broker.receipts.add(receipt));
        broker
    }
}
