//! Runs the rules and the subscribers' patterns on events in time order.
//!
//! Every timer before the clock has fired, and no other. So the order in which events were released, and the clock's
//! last reading, are all that a recovery needs.
//!
//! If the rules are split over partitions, the log falls behind them until [`Detectors::catch_up`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::log_writer::{LogWriter, UNLOGGED, render};
use super::options::{BrokerOptions, NoRoom};
use crate::broker::log::decoder::LogDecoder;
use crate::broker::log::segment::{Class, Seq};
use crate::broker::log::tail::Tail;
use crate::broker::patterns::detector::{PatternDetector, PatternHandle};
use crate::broker::patterns::pattern::Pattern;
use crate::broker::patterns::running::RunningPatterns;
use crate::broker::tables::feed::TableFeed;
use crate::broker::tables::readers::TableReaders;
use crate::codec::{Batch, DecodePlan, JsonEvent, Problem, Role, Row};
use crate::engine::Engine;
use crate::event::time::format_time;
use crate::event::{Event, Header, Nanos, TypeId};
use crate::pipeline::{Consumer, MatchStage, Threads, Verdict, Workers};

/// The most bytes of events that wait for their detections.
const MAX_ROUTED: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };

pub struct Detectors {
    pub plan: Arc<DecodePlan>,
    pub stage: MatchStage<LogWriter>,
    /// For the broker's own events, which the rules may read.
    decoder: LogDecoder,
    /// Counts the events and instants that are done with, for whoever watches for a stall.
    pub progress: Arc<AtomicU64>,
    /// How many published events have come, late ones too.
    pub arrived: u64,
    /// Wild stamps of earlier publications, each with its publisher.
    pub withdrawn: Vec<(Arc<str>, Problem)>,
    /// While the log is behind the partitions, the time through which they fire their timers.
    routed_through: Option<Nanos>,
}

impl Detectors {
    pub fn new(plan: Arc<DecodePlan>, engine: Engine, readers: TableReaders, next: Seq) -> Detectors {
        let mut patterns = RunningPatterns::default();
        patterns.type_field.clone_from(&plan.program.input.type_field);
        Detectors {
            decoder: LogDecoder::new(&plan.program),
            plan,
            stage: MatchStage::new(engine, LogWriter::new(patterns, TableFeed::new(readers), next)),
            progress: Arc::default(),
            arrived: 0,
            withdrawn: Vec::new(),
            routed_through: None,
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
        self.stage.replace_engine(engine);
        self.plan = plan;
    }

    /// Rules with tables stay in one engine, since subscribers read their rows as they are at each event.
    pub fn split(&mut self, workers: Box<dyn Workers>) -> bool {
        if !self.stage.is_split() && self.stage.engine.tables().iter().next().is_none() {
            self.stage.give_threads(Threads { workers, render: Arc::new(render) });
            self.stage.split();
        }
        self.stage.is_split()
    }

    /// Waits for the partitions, and logs all that they have done.
    #[inline]
    pub fn catch_up(&mut self) {
        if let Some(time) = self.routed_through.take() {
            self.stage.flush();
            self.stage.output.log_all_routed(time);
        }
    }

    /// Call it before each piece of work.
    #[inline]
    pub fn follow_table_readers(&mut self) {
        let next = self.next_seq();
        self.stage.output.tables.follow_readers(&mut self.stage.engine, next);
    }

    /// Makes changes of the rows that tables from files have been given.
    pub fn announce_rows(&mut self, time: Nanos) {
        self.advance(time - 1);
        self.stage.announce_rows(time);
        self.finish_step();
    }

    /// Fires the timers through `time`, and takes the rules' own clock there even if they have none.
    pub fn advance_rules(&mut self, time: Nanos) {
        self.advance(time);
        self.stage.advance(time);
        self.catch_up();
    }

    pub fn next_seq(&self) -> Seq {
        self.stage.output.tail.next_seq()
    }

    pub fn is_named_by_rules(&self, name: &str) -> bool {
        self.plan.program.schema.type_id(name) != TypeId::OTHER
    }

    pub fn is_named_by_any(&self, name: &str) -> bool {
        let names_it = |detector: &PatternDetector| detector.engine.program().schema.type_id(name) != TypeId::OTHER;
        self.is_named_by_rules(name) || self.stage.output.patterns.by_key.values().any(names_it)
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        self.stage.output.patterns.next_deadline().into_iter().chain(self.stage.next_deadline()).min()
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
        self.catch_up();
        self.tail().add(&record, Class::Report);
        self.stage.engine.end_moment();
        if let Some(event) = self.decoder.decode(&record, &Class::Report) {
            self.stage.event(&event);
            self.stage.flush();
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
        self.stage.output.feed_patterns(Some(self.stage.engine.tables()));
        self.count_progress();
    }

    #[inline]
    fn count_progress(&self) {
        // Only this thread writes it, so it needs no costly atomic addition.
        self.progress.store(self.progress.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// One instant at a time, so that patterns get what the rules derive before their own later timers fire.
    #[inline(never)]
    fn fire_timers_through(&mut self, time: Nanos) {
        while let Some(due) = self.next_deadline()
            && due <= time
        {
            self.stage.engine.end_moment();
            self.stage.advance(due);
            self.finish_step();
            let writer = &mut self.stage.output;
            writer.patterns.advance_to(&mut writer.tail, due, Some(self.stage.engine.tables()));
            writer.mark_fed();
        }
    }
}

impl Consumer for Detectors {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        let header = event.header;
        self.advance(header.time.saturating_sub(1));
        if header.origin.line == UNLOGGED {
            return;
        }
        // Another broker's detection with the name of a rule here takes its turn, and is no rule's input.
        let unread = Event { header: Header { kind: TypeId::OTHER, derived: true, ..header }, ..*event };
        let for_rules = if self.plan.is_derived[header.kind.index()] { &unread } else { event };
        let number_in_partitions = self.stage.number_in_partitions(for_rules);
        if number_in_partitions.is_none() {
            self.catch_up();
        }
        self.stage.output.log_turn(event, number_in_partitions, &self.plan);
        self.stage.event(for_rules);
        if number_in_partitions.is_none() {
            return self.finish_step();
        }
        self.count_progress();
        if self.stage.output.routed.size() > MAX_ROUTED {
            self.catch_up();
        }
    }

    #[inline]
    fn advance(&mut self, time: Nanos) {
        if self.stage.is_split() {
            self.stage.advance(time);
            self.routed_through = self.routed_through.max(Some(time));
        } else if !self.stage.output.patterns.is_empty() || self.stage.next_deadline().is_some_and(|due| due <= time) {
            self.fire_timers_through(time);
        }
    }

    fn pass_silence(&mut self, time: Nanos) -> Option<Nanos> {
        let mut acted = None;
        loop {
            self.catch_up();
            let of_rules = self.stage.next_wanted_deadline(time);
            let Some(due) = self.patterns().next_wanted_deadline(time).into_iter().chain(of_rules).min() else {
                return acted;
            };
            self.advance(due);
            acted = Some(due);
        }
    }

    fn arrive(&mut self, batch: &mut Batch, rows: Range<usize>, verdict: Verdict) {
        let published = batch.rows[rows.clone()].iter().filter(|row| row.role != Role::Report);
        self.arrived += published.map(|row| u64::from(row.copies)).sum::<u64>();
        if verdict != Verdict::Due {
            self.catch_up();
        }
        self.stage.output.log_arrivals(batch, rows, verdict, &self.plan);
    }

    fn withdraw(&mut self, row: &Row, sender: &str, problem: &Problem) {
        self.catch_up();
        let writer = &mut self.stage.output;
        writer.oldest_held.withdraw(row.time);
        if row.line != UNLOGGED {
            for copy in 0..u64::from(row.copies) {
                writer.tail.release(row.line + copy, true);
            }
        }
        self.withdrawn.push((sender.into(), problem.clone()));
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
