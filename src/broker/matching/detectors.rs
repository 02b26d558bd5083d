//! Runs the rules and the subscribers' patterns on events in time order, and logs the events and the detections.
//!
//! Timers fire as soon as the clock passes them, and no sooner. So the log's events and the clock's last reading are all
//! that a recovery needs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::options::{BrokerOptions, NoRoom};
use crate::broker::log::decoder::LogDecoder;
use crate::broker::log::segment::{Class, Seq};
use crate::broker::log::tail::Tail;
use crate::broker::patterns::detector::{PatternDetector, PatternHandle};
use crate::broker::patterns::pattern::Pattern;
use crate::broker::patterns::running::RunningPatterns;
use crate::codec::{DecodePlan, JsonEvent, Problem};
use crate::engine::{Detection, Engine};
use crate::event::time::format_time;
use crate::event::{Event, Nanos, TypeId};
use crate::pipeline::{Consumer, MatchStage, Output};

pub struct Detectors {
    pub plan: Arc<DecodePlan>,
    pub stage: MatchStage<LogWriter>,
    /// For the broker's own events, which the rules may read.
    decoder: LogDecoder,
    /// Counts the events and instants that are done with, for whoever watches for a stall.
    pub progress: Arc<AtomicU64>,
}

/// The rules' output: the end of the log, and the patterns that read it.
pub struct LogWriter {
    pub tail: Tail,
    pub patterns: RunningPatterns,
    pub problems: Vec<Problem>,
    /// The patterns have had everything before this, and nothing but notices has been logged since.
    fed_to: Seq,
}

impl Output for LogWriter {
    fn detection(&mut self, detection: &Detection<'_>) {
        self.tail.add_detection(detection, Class::Derived);
        // One event can lead to any number of detections.
        if self.tail.is_overfull() {
            self.feed_patterns();
        }
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.push(problem.clone());
    }
}

impl LogWriter {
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
        let mut patterns = RunningPatterns::default();
        patterns.type_field.clone_from(&plan.program.input.type_field);
        let writer = LogWriter { tail: Tail::new(next), patterns, problems: Vec::new(), fed_to: next };
        Detectors {
            decoder: LogDecoder::new(&plan.program),
            plan,
            stage: MatchStage::new(engine, writer),
            progress: Arc::default(),
        }
    }

    pub fn tail(&mut self) -> &mut Tail {
        &mut self.stage.output.tail
    }

    pub fn patterns(&mut self) -> &mut RunningPatterns {
        &mut self.stage.output.patterns
    }

    pub fn change_rules(&mut self, plan: Arc<DecodePlan>, engine: Engine) {
        self.tail().forget_type_ids();
        self.patterns().type_field.clone_from(&plan.program.input.type_field);
        self.decoder = LogDecoder::new(&plan.program);
        self.stage.engine = engine;
        self.plan = plan;
    }

    pub fn next_seq(&self) -> Seq {
        self.stage.output.tail.open.seqs().end
    }

    pub fn is_named_by_rules(&self, name: &str) -> bool {
        self.plan.program.schema.type_id(name) != TypeId::OTHER
    }

    pub fn is_named_by_any(&self, name: &str) -> bool {
        let names_it = |detector: &PatternDetector| detector.engine.program().schema.type_id(name) != TypeId::OTHER;
        self.is_named_by_rules(name) || self.stage.output.patterns.by_key.values().any(names_it)
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        self.stage.output.patterns.next_deadline().into_iter().chain(self.stage.engine.next_deadline()).min()
    }

    /// Logs one of the broker's own events. `object` is its JSON without its time. `is_read` says that a rule or a
    /// pattern names its type, and so has to be given it.
    pub fn report(&mut self, name: &str, object: &str, time: Nanos, is_read: bool) {
        let json = format!(r#"{},"time":"{}"}}"#, &object[..object.len() - 1], format_time(time));
        let record = JsonEvent { name, began: time, time, json: &json };
        if !is_read {
            self.tail().add(&record, Class::Notice);
            self.tail().seal_if_full();
            return;
        }
        self.advance(time - 1);
        self.tail().add(&record, Class::Report);
        if let Some(event) = self.decoder.decode(&record, &Class::Report) {
            self.stage.event(&event);
        }
        self.finish_step();
    }

    pub fn watch(&mut self, pattern: &Pattern, options: &BrokerOptions) -> Result<PatternHandle, NoRoom> {
        self.drop_unwatched();
        let next = self.next_seq();
        let writer = &mut self.stage.output;
        let running = &mut writer.patterns.by_key;
        if let Some(handle) = running.get(&pattern.key).and_then(|detector| detector.share(next)) {
            return Ok(handle);
        }
        if running.len() >= options.max_patterns {
            return Err(NoRoom::Patterns);
        }
        let memory = options.memory.try_reserve(pattern.memory).ok_or(NoRoom::Memory)?;
        let engine = Engine::new(Arc::clone(&pattern.program), options.pattern_engine);
        let (detector, handle) = PatternDetector::new(pattern, engine, next, writer.fed_to, memory);
        running.insert(Arc::clone(&pattern.key), detector);
        Ok(handle)
    }

    pub fn drop_unwatched(&mut self) {
        self.patterns().by_key.retain(|_, detector| detector.is_watched());
    }

    /// Ends the work for one event or one instant.
    #[inline]
    fn finish_step(&mut self) {
        self.stage.output.feed_patterns();
        // Only this thread writes it, so it needs no costly atomic addition.
        self.progress.store(self.progress.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// One instant at a time, so that patterns get what the rules derive before their own later timers fire.
    #[inline(never)]
    fn fire_timers_through(&mut self, time: Nanos) {
        while let Some(due) = self.next_deadline()
            && due <= time
        {
            self.stage.advance(due);
            self.finish_step();
            let writer = &mut self.stage.output;
            writer.patterns.advance_to(&mut writer.tail, due);
            writer.mark_fed();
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
        if header.derived {
            self.tail().add(&record, Class::Report);
        } else {
            self.tail().add_input(&record, header.kind);
        }
        self.stage.event(event);
        self.finish_step();
    }

    #[inline]
    fn advance(&mut self, time: Nanos) {
        if !self.stage.output.patterns.is_empty() || self.stage.engine.next_deadline().is_some_and(|due| due <= time) {
            self.fire_timers_through(time);
        }
    }

    fn prefetch_distance(&self) -> Option<usize> {
        self.stage.prefetch_distance()
    }

    #[inline]
    fn prefetch(&mut self, event: &Event<'_>) {
        self.stage.prefetch(event);
    }

    fn problem(&mut self, problem: &Problem) {
        self.stage.problem(problem);
    }
}
