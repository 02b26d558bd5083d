//! The language, interpreted straight from its checked patterns, with every choice a separate path.
//!
//! It is slow and plain on purpose. It shares the checker and the expression evaluator with the
//! product, and nothing of the automata or the engine.

mod history;
mod matcher;
mod progress;
mod tables;

use std::rc::Rc;

use self::history::NaiveEvent;
use self::matcher::Matcher;
use self::tables::{NaiveRows, NaiveTable};
use super::Case;
use crate::compile::rule::RuleSet;
use crate::event::Nanos;

/// The paths of some key grew too many, after this many events had been dealt with.
#[derive(Debug)]
pub struct TooManyPaths {
    pub events_done: usize,
}

/// What the rules detect in the case's events, as JSON.
pub fn detect(rules: &RuleSet, case: &Case) -> Result<Vec<String>, TooManyPaths> {
    let stage = |rule| match NaiveTable::new(rule, &rules.schema) {
        Some(table) => Stage::Table(table),
        None => Stage::Rule(Matcher::new(rule, &rules.schema)),
    };
    let stages = rules.rules.iter().map(stage).collect();
    let mut cascade = Cascade { stages, rows: NaiveRows::default(), lines: Vec::new() };
    for (events_done, sample) in case.events.iter().enumerate() {
        cascade.fire_timers_before(sample.time);
        cascade.pass(vec![Rc::new(NaiveEvent::input(sample))], None);
        if cascade.has_too_many_paths() {
            return Err(TooManyPaths { events_done });
        }
    }
    cascade.fire_timers_before(case.end() + 1);
    if cascade.has_too_many_paths() {
        Err(TooManyPaths { events_done: case.events.len() - 1 })
    } else {
        Ok(cascade.lines)
    }
}

enum Stage<'r> {
    Rule(Matcher<'r>),
    Table(NaiveTable<'r>),
}

struct Cascade<'r> {
    stages: Vec<Stage<'r>>,
    rows: NaiveRows,
    lines: Vec<String>,
}

impl Cascade<'_> {
    fn has_too_many_paths(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Rule(matcher) if matcher.has_too_many_paths()))
    }

    fn fire_timers_before(&mut self, limit: Nanos) {
        let first_due = |stage: &Stage<'_>| match stage {
            Stage::Rule(matcher) => matcher.first_due(),
            Stage::Table(table) => table.first_due(),
        };
        while let Some(due) = self.stages.iter().filter_map(first_due).min()
            && due < limit
        {
            self.pass(Vec::new(), Some(due));
        }
    }

    /// Each stage in turn gets the events so far, then the instant, and adds what it derives.
    fn pass(&mut self, mut events: Vec<Rc<NaiveEvent>>, instant: Option<Nanos>) {
        let before = self.rows.clone();
        for stage in &mut self.stages {
            let mut derived = Vec::new();
            match stage {
                Stage::Rule(matcher) => {
                    derived.extend(events.iter().flat_map(|event| matcher.on_event(event, &before)));
                    derived.extend(instant.into_iter().flat_map(|now| matcher.on_instant(now, &before)));
                    if !matcher.rule.private {
                        self.lines.extend(derived.iter().map(NaiveEvent::to_json));
                    }
                }
                Stage::Table(table) => {
                    derived.extend(events.iter().filter_map(|event| table.on_event(event, &before, &mut self.rows)));
                    derived.extend(instant.into_iter().flat_map(|now| table.on_instant(now, &mut self.rows)));
                }
            }
            events.extend(derived.into_iter().map(Rc::new));
        }
    }
}
