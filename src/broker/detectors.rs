//! Runs the rules and the ad hoc patterns on events in time order, and logs what goes in and what comes out.
//!
//! Every timer before the clock has rung, and no other. So the log's events and the clock's last reading are all that
//! a replay needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::pattern::Pattern;
use super::pattern_detector::{PatternDetector, Watch};
use super::patterns::Patterns;
use super::rereader::Rereader;
use super::segment::{Class, Tail};
use super::{BrokerOptions, NoRoom, Seq};
use crate::codec::{DecodePlan, JsonEvent, Problem};
use crate::engine::{Detection, Engine, Sink};
use crate::event::time::format_time;
use crate::event::{Event, Nanos, TypeId};
use crate::pipeline::Consumer;

pub struct Detectors {
    pub plan: Arc<DecodePlan>,
    pub engine: Engine,
    /// Gives the rules events that were not decoded for them.
    pub rereader: Rereader,
    pub writer: LogWriter,
    pub problems: Vec<Problem>,
    /// Counts the events and instants that are done with, for whoever watches for a stall.
    pub progress: Arc<AtomicU64>,
}

/// The end of the log, and the patterns that read it.
pub struct LogWriter {
    pub tail: Tail,
    pub patterns: Patterns,
    /// The patterns have had everything before this, and nothing but notices has been logged since.
    fed_to: Seq,
}

impl LogWriter {
    fn add_detection(&mut self, detection: &Detection<'_>) {
        self.tail.add_detection(detection, Class::Derived);
        // One event can lead to any number of detections.
        if self.tail.is_overfull() {
            self.feed_patterns();
        }
    }

    #[inline]
    fn feed_patterns(&mut self) {
        if !self.patterns.is_empty() {
            self.patterns.feed(&mut self.tail, self.fed_to);
        }
        self.mark_fed();
    }

    #[inline]
    pub fn mark_fed(&mut self) {
        self.fed_to = self.tail.open.seqs().end;
        self.tail.seal_if_full();
    }
}

impl Detectors {
    pub fn new(plan: Arc<DecodePlan>, engine: Engine, next: Seq) -> Detectors {
        let mut patterns = Patterns::default();
        patterns.type_field.clone_from(&plan.program.input.type_field);
        Detectors {
            rereader: Rereader::new(&plan.program),
            plan,
            engine,
            writer: LogWriter { tail: Tail::new(next), patterns, fed_to: next },
            problems: Vec::new(),
            progress: Arc::default(),
        }
    }

    pub fn change_rules(&mut self, plan: Arc<DecodePlan>, engine: Engine) {
        self.writer.tail.forget_type_ids();
        self.writer.patterns.type_field.clone_from(&plan.program.input.type_field);
        (self.rereader, self.plan, self.engine) = (Rereader::new(&plan.program), plan, engine);
    }

    pub fn next_seq(&self) -> Seq {
        self.writer.tail.open.seqs().end
    }

    pub fn rules_name(&self, name: &str) -> bool {
        self.plan.program.schema.type_id(name) != TypeId::OTHER
    }

    pub fn anyone_names(&self, name: &str) -> bool {
        let names = |detector: &PatternDetector| detector.engine.program().schema.type_id(name) != TypeId::OTHER;
        self.rules_name(name) || self.writer.patterns.by_key.values().any(names)
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        self.writer.patterns.next_deadline().into_iter().chain(self.engine.next_deadline()).min()
    }

    /// `object` is the report without its time.
    pub fn report(&mut self, name: &str, object: &str, time: Nanos, is_read: bool) {
        let json = format!(r#"{},"time":"{}"}}"#, &object[..object.len() - 1], format_time(time));
        let record = JsonEvent { name, began: time, time, json: &json };
        if !is_read {
            self.writer.tail.add(&record, Class::Notice);
            return self.writer.tail.seal_if_full();
        }
        self.advance(time - 1);
        self.writer.tail.add(&record, Class::Report);
        let sink: Sink<'_> = &mut |detection| self.writer.add_detection(detection);
        self.rereader.push(&mut self.engine, &record, &Class::Report, sink);
        self.finish();
    }

    pub fn watch(&mut self, pattern: &Pattern, options: &BrokerOptions) -> Result<Watch, NoRoom> {
        self.drop_unwatched();
        let (next, running) = (self.next_seq(), &mut self.writer.patterns.by_key);
        if let Some(watch) = running.get(&pattern.key).and_then(|detector| detector.share(next)) {
            return Ok(watch);
        }
        if running.len() >= options.max_patterns {
            return Err(NoRoom::Patterns);
        }
        let memory = options.memory.try_reserve(pattern.memory).ok_or(NoRoom::Memory)?;
        let engine = Engine::new(Arc::clone(&pattern.program), options.pattern_engine);
        let (detector, watch) = PatternDetector::new(pattern, engine, next, self.writer.fed_to, memory);
        running.insert(Arc::clone(&pattern.key), detector);
        Ok(watch)
    }

    pub fn drop_unwatched(&mut self) {
        self.writer.patterns.by_key.retain(|_, detector| detector.is_watched());
    }

    /// Ends the work for one event or one instant.
    #[inline]
    fn finish(&mut self) {
        self.writer.feed_patterns();
        // Only this thread writes it, so it needs no costly atomic addition.
        self.progress.store(self.progress.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// One instant at a time, so that patterns get what the rules derive before their own later timers ring.
    #[inline(never)]
    fn ring_through(&mut self, time: Nanos) {
        while let Some(due) = self.next_deadline().filter(|due| *due <= time) {
            self.engine.advance_to(due, &mut |detection| self.writer.add_detection(detection));
            self.finish();
            self.writer.patterns.advance_to(&mut self.writer.tail, due);
            self.writer.mark_fed();
        }
    }
}

impl Consumer for Detectors {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        let header = event.header;
        self.advance(header.time.saturating_sub(1));
        let (name, json) = self.plan.name_and_json(event);
        let record = JsonEvent { name: &name, began: header.began, time: header.time, json };
        match header.derived {
            false => self.writer.tail.add_input(&record, header.kind),
            true => self.writer.tail.add(&record, Class::Report),
        }
        self.engine.push(event, &mut |detection| self.writer.add_detection(detection));
        self.finish();
    }

    #[inline]
    fn advance(&mut self, time: Nanos) {
        if !self.writer.patterns.is_empty() || self.engine.next_deadline().is_some_and(|due| due <= time) {
            self.ring_through(time);
        }
    }

    fn prefetch_distance(&self) -> Option<usize> {
        self.engine.prefetch_distance()
    }

    #[inline]
    fn prefetch(&mut self, event: &Event<'_>) {
        self.engine.prefetch(event);
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.push(problem.clone());
    }
}
