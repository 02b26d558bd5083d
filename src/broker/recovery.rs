//! Saves a broker's detectors, and brings a broker back from that and the log that followed.

use std::sync::Arc;

use super::pattern::{Pattern, Running, Watch};
use super::segment::{Class, Segment};
use super::{Broker, BrokerOptions, Receipt, Seq};
use crate::compile::Program;
use crate::engine::{Engine, Snapshot, SnapshotError};
use crate::event::Nanos;
use crate::input::{Held, Plan, Position};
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
        let patterns = self.detectors.patterns.iter().map(|(key, running)| SavedPattern {
            key: key.to_string(),
            first: running.first,
            state: running.engine.save(),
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
        plan: Arc<Plan>,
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
        if let Some(watch) = self.broker.detectors.patterns.get(&pattern.key).and_then(Running::share) {
            return Ok(watch);
        }
        let (running, watch) = Running::new(self.engine(&pattern.key, &pattern.program, first)?, first, first);
        self.broker.detectors.patterns.insert(Arc::clone(&pattern.key), running);
        Ok(watch)
    }

    /// The same for all the detectors of a broker that ran ahead of what could be stored. Their watches stay good.
    pub fn inherit(&mut self, earlier: Broker) -> Result<(), SnapshotError> {
        for (key, mut running) in earlier.detectors.patterns {
            running.engine = self.engine(&key, running.engine.program(), running.first)?;
            self.broker.detectors.patterns.insert(key, running);
        }
        self.broker.totals = earlier.totals;
        Ok(())
    }

    fn engine(&self, key: &str, program: &Arc<Program>, first: Seq) -> Result<Engine, SnapshotError> {
        let (program, options) = (Arc::clone(program), self.broker.options.pattern_engine);
        match self.checkpoint.patterns.iter().find(|saved| saved.key == key && saved.first == first) {
            Some(saved) => Ok(Engine::restore(program, options, &saved.state)?.0),
            None => Ok(Engine::new(program, options)),
        }
    }

    /// Segments come in order, from the one that holds the checkpoint's `next`.
    pub fn replay(&mut self, segment: &Segment) {
        let detectors = &mut self.broker.detectors;
        for (row, seq) in segment.seqs().enumerate().filter(|(_, seq)| *seq >= self.checkpoint.next) {
            let (record, class) = (segment.record(row), &segment.kind(row).class);
            if *class != Class::Derived {
                detectors.rereader.push(&mut detectors.engine, &record, class, &mut |_| {});
            }
            for running in detectors.patterns.values_mut().filter(|running| running.first <= seq) {
                running.rereader.push(&mut running.engine, &record, class, &mut |_| {});
            }
        }
    }

    /// Until the wall time `grace_end`, the clock takes the wall to stand where it did at `position`, so that
    /// publishers can send what has happened since.
    pub fn finish(self, position: &Position, held: &[Held], receipts: Vec<Receipt>, grace_end: Nanos) -> Broker {
        let mut broker = self.broker;
        broker.grace = broker.sequencer.resume(position, held, grace_end);
        if let Some(time) = broker.sequencer.time() {
            let patterns = broker.detectors.patterns.values_mut().map(|running| &mut running.engine);
            patterns.chain([&mut broker.detectors.engine]).for_each(|engine| engine.advance_to(time - 1, &mut |_| {}));
        }
        receipts.into_iter().for_each(|receipt| broker.receipts.add(receipt));
        broker
    }
}
