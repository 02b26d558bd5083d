//! The language, interpreted straight from its checked patterns, with every choice a separate path.
//!
//! It is slow and plain on purpose. It shares the checker and the expression evaluator with the
//! product, and nothing of the automata or the engine.

mod history;
mod matcher;
mod progress;

use std::rc::Rc;

use self::history::NaiveEvent;
use self::matcher::Matcher;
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
    let matchers = rules.rules.iter().map(|rule| Matcher::new(rule, &rules.schema)).collect();
    let mut cascade = Cascade { matchers, lines: Vec::new() };
    for (events_done, sample) in case.events.iter().enumerate() {
        cascade.fire_timers_before(sample.time);
        cascade.pass(vec![Rc::new(NaiveEvent::input(sample))], None);
        if cascade.matchers.iter().any(Matcher::has_too_many_paths) {
            return Err(TooManyPaths { events_done });
        }
    }
    cascade.fire_timers_before(case.end() + 1);
    if cascade.matchers.iter().any(Matcher::has_too_many_paths) {
        Err(TooManyPaths { events_done: case.events.len() - 1 })
    } else {
        Ok(cascade.lines)
    }
}

struct Cascade<'r> {
    matchers: Vec<Matcher<'r>>,
    lines: Vec<String>,
}

impl Cascade<'_> {
    fn fire_timers_before(&mut self, limit: Nanos) {
        while let Some(due) = self.matchers.iter().filter_map(Matcher::first_due).min()
            && due < limit
        {
            self.pass(Vec::new(), Some(due));
        }
    }

    /// Each rule in turn gets the events so far, then the instant, and adds what it derives.
    fn pass(&mut self, mut events: Vec<Rc<NaiveEvent>>, instant: Option<Nanos>) {
        for matcher in &mut self.matchers {
            let mut derived: Vec<NaiveEvent> = events.iter().flat_map(|event| matcher.on_event(event)).collect();
            if let Some(now) = instant {
                derived.extend(matcher.on_instant(now));
            }
            if !matcher.rule.private {
                self.lines.extend(derived.iter().map(NaiveEvent::to_json));
            }
            events.extend(derived.into_iter().map(Rc::new));
        }
    }
}
