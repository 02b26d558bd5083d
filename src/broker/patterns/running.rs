//! All the subscribers' patterns that are running. They read the end of the log, and add their matches to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::detector::{PatternDetector, WorkLimit};
use super::ended::log_end_of_pattern;
use crate::broker::budget::Overrun;
use crate::broker::log::segment::{Class, Segment, Seq};
use crate::broker::log::tail::Tail;
use crate::codec::JsonEvent;
use crate::engine::Sink;
use crate::event::{Nanos, Path};

#[derive(Default)]
pub struct RunningPatterns {
    pub by_key: BTreeMap<Arc<str>, PatternDetector>,
    /// The rules' setting.
    pub type_field: Option<Path>,
    /// How many were in debt after the last event.
    debtors: usize,
}

impl RunningPatterns {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    pub fn next_deadline(&self) -> Option<Nanos> {
        self.by_key.values().filter_map(|detector| detector.engine.next_deadline()).min()
    }

    /// Gives each the events of the tail from `first` on.
    pub fn feed(&mut self, tail: &mut Tail, first: Seq) {
        let rows = first.saturating_sub(tail.open.first) as usize..tail.open.entries.len();
        let type_field = self.type_field.clone();
        self.run_each(tail, |detector, open, limit, sink| {
            for row in rows.clone() {
                detector.push(&open.record(row), &open.kind(row).class, type_field.as_ref(), limit, sink);
            }
        });
    }

    pub fn advance_to(&mut self, tail: &mut Tail, time: Nanos) {
        self.run_each(tail, |detector, _, limit, sink| {
            if detector.engine.next_deadline().is_some_and(|due| due <= time) {
                detector.advance_to(time, limit, sink);
            }
        });
    }

    /// Logs what each finds, and removes those that go past a budget.
    pub fn run_each(
        &mut self,
        tail: &mut Tail,
        mut work: impl FnMut(&mut PatternDetector, &Segment, WorkLimit, Sink<'_>),
    ) {
        let debtors_before = self.debtors;
        let mut debtors = 0;
        self.by_key.retain(|key, detector| {
            let limit = WorkLimit::Live { now: tail.now, debtors: debtors_before.max(debtors + 1) };
            let mut found = Vec::new();
            work(detector, &tail.open, limit, &mut |detection| {
                found.push((detection.name.to_owned(), detection.began, detection.time, detection.to_json()));
            });
            if detector.overrun != Some(Overrun::Work) {
                for (name, began, time, json) in found {
                    tail.add(&JsonEvent { name: &name, began, time, json: &json }, Class::Match(Arc::clone(key)));
                }
            }
            debtors += usize::from(detector.is_in_debt() || detector.overrun.is_some());
            let Some(overrun) = detector.overrun else { return true };
            log_end_of_pattern(key, overrun, tail);
            false
        });
        self.debtors = debtors;
    }
}
