//! Runs the rules and the ad hoc patterns on events in time order, and logs what goes in and what comes out.
//!
//! Every timer before the clock has rung, and no other. So the log's events and the clock's last reading are all that
//! a replay needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Seq;
use super::pattern::{Pattern, Running, Watch};
use super::segment::{Class, Segment, Tail};
use crate::compile::Program;
use crate::compile::rule::Select;
use crate::engine::{Engine, EngineOptions, Sink};
use crate::event::time::format_time;
use crate::event::{Event, Nanos, TypeId};
use crate::input::{Consumer, Plan, Problem, Projector, Record};

pub struct Detectors {
    pub plan: Arc<Plan>,
    pub engine: Engine,
    /// Gives the rules events that were not decoded for them.
    pub rereader: Rereader,
    pub patterns: BTreeMap<Arc<str>, Running>,
    pub problems: Vec<Problem>,
    tail: Tail,
    /// Nothing but notices has been logged from here on.
    quiet_from: Seq,
}

/// Feeds an engine from the log's text.
pub struct Rereader {
    projector: Projector,
    reads_every_input: bool,
}

impl Rereader {
    pub fn new(program: &Program) -> Rereader {
        let reads_every_input = (program.rules.iter())
            .any(|rule| rule.select == Select::Strict || rule.atoms.iter().any(|atom| atom.kind.is_none()));
        let projector = Projector::new(program.schema.paths(), program.input.type_field.as_ref());
        Rereader { projector, reads_every_input }
    }

    pub fn push(&mut self, engine: &mut Engine, record: &Record<'_>, class: &Class, sink: Sink<'_>) {
        if let Some(event) = self.event(engine.program(), record, class) {
            engine.push(&event, sink);
        }
    }

    /// `None` if the program has no use for it.
    #[inline]
    pub fn event(&mut self, program: &Program, record: &Record<'_>, class: &Class) -> Option<Event<'_>> {
        let derived = match class {
            Class::Input => false,
            Class::Report | Class::Derived => true,
            Class::Notice | Class::Match(_) => return None,
        };
        let kind = program.schema.type_id(record.name);
        let is_read = kind != TypeId::OTHER || (self.reads_every_input && !derived);
        is_read.then(|| self.projector.event(record, kind, derived))
    }
}

impl Detectors {
    pub fn new(plan: Arc<Plan>, engine: Engine, next: Seq) -> Detectors {
        let (rereader, patterns, problems) = (Rereader::new(&plan.program), BTreeMap::new(), Vec::new());
        Detectors { plan, engine, rereader, patterns, problems, tail: Tail::new(next), quiet_from: next }
    }

    pub fn change_rules(&mut self, plan: Arc<Plan>, engine: Engine) {
        self.tail.forget_type_ids();
        (self.rereader, self.plan, self.engine) = (Rereader::new(&plan.program), plan, engine);
    }

    pub fn next_seq(&self) -> Seq {
        self.tail.open.seqs().end
    }

    pub fn take_segments(&mut self, now: Nanos) -> Vec<Segment> {
        self.tail.take(now)
    }

    pub fn rules_name(&self, name: &str) -> bool {
        self.plan.program.schema.type_id(name) != TypeId::OTHER
    }

    pub fn anyone_names(&self, name: &str) -> bool {
        let names = |running: &Running| running.engine.program().schema.type_id(name) != TypeId::OTHER;
        self.rules_name(name) || self.patterns.values().any(names)
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        let of_patterns = self.patterns.values().filter_map(|running| running.engine.next_deadline());
        of_patterns.chain(self.engine.next_deadline()).min()
    }

    /// `object` is the report without its time.
    pub fn report(&mut self, name: &str, object: &str, time: Nanos, is_read: bool) {
        let json = format!(r#"{},"time":"{}"}}"#, &object[..object.len() - 1], format_time(time));
        let record = Record { name, began: time, time, json: &json };
        if !is_read {
            self.tail.add(&record, Class::Notice);
            return self.tail.seal_if_full();
        }
        self.advance(time - 1);
        let first = self.tail.open.entries.len();
        self.tail.add(&record, Class::Report);
        let sink: Sink<'_> = &mut |detection| self.tail.add_detection(detection, Class::Derived);
        self.rereader.push(&mut self.engine, &record, &Class::Report, sink);
        self.finish(first);
    }

    pub fn watch(&mut self, pattern: &Pattern, options: EngineOptions, most: usize) -> Option<Watch> {
        self.drop_unwatched();
        if let Some(watch) = self.patterns.get(&pattern.key).and_then(Running::share) {
            return Some(watch);
        }
        (self.patterns.len() < most).then(|| {
            let engine = Engine::new(Arc::clone(&pattern.program), options);
            let (running, watch) = Running::new(engine, self.next_seq(), self.quiet_from);
            self.patterns.insert(Arc::clone(&pattern.key), running);
            watch
        })
    }

    pub fn drop_unwatched(&mut self) {
        self.patterns.retain(|_, running| running.is_watched());
    }

    /// Ends the work for one event or one instant, whose entries start at the row `first`.
    #[inline]
    fn finish(&mut self, first: usize) {
        if !self.patterns.is_empty() {
            self.feed_patterns(first);
        }
        self.quiet_from = self.next_seq();
        self.tail.seal_if_full();
    }

    fn feed_patterns(&mut self, first: usize) {
        let rows = first..self.tail.open.entries.len();
        for (key, Running { engine, rereader, .. }) in &mut self.patterns {
            let (open, mut found) = (&self.tail.open, Vec::new());
            for row in rows.clone() {
                rereader.push(engine, &open.record(row), &open.kind(row).class, &mut |detection| {
                    found.push((detection.name.to_owned(), detection.began, detection.time, detection.to_json()));
                });
            }
            for (name, began, time, json) in found {
                self.tail.add(&Record { name: &name, began, time, json: &json }, Class::Match(Arc::clone(key)));
            }
        }
    }

    /// One instant at a time, so that patterns get what the rules derive before their own later timers ring.
    #[inline(never)]
    fn ring_through(&mut self, time: Nanos) {
        while let Some(due) = self.next_deadline().filter(|due| *due <= time) {
            let first = self.tail.open.entries.len();
            self.engine.advance_to(due, &mut |detection| self.tail.add_detection(detection, Class::Derived));
            self.finish(first);
            for (key, running) in &mut self.patterns {
                let class = || Class::Match(Arc::clone(key));
                running.engine.advance_to(due, &mut |detection| self.tail.add_detection(detection, class()));
            }
        }
    }
}

impl Consumer for Detectors {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        let header = event.header;
        self.advance(header.time.saturating_sub(1));
        let (name, json) = self.plan.name_and_json(event);
        let record = Record { name: &name, began: header.began, time: header.time, json };
        let first = self.tail.open.entries.len();
        match header.derived {
            false => self.tail.add_input(&record, header.kind),
            true => self.tail.add(&record, Class::Report),
        }
        self.engine.push(event, &mut |detection| self.tail.add_detection(detection, Class::Derived));
        self.finish(first);
    }

    #[inline]
    fn advance(&mut self, time: Nanos) {
        if !self.patterns.is_empty() || self.engine.next_deadline().is_some_and(|due| due <= time) {
            self.ring_through(time);
        }
    }

    fn foresight(&self) -> Option<usize> {
        self.engine.foresight()
    }

    #[inline]
    fn foresee(&mut self, event: &Event<'_>) {
        self.engine.foresee(event);
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.push(problem.clone());
    }
}
