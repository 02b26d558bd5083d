//! All the subscribers' patterns that are running. They read the end of the log, and add their matches to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;

use super::detector::{PatternDetector, WorkLimit};
use super::ended::log_end_of_pattern;
use crate::broker::budget::Overrun;
use crate::broker::log::segment::{Class, Segment, Seq};
use crate::broker::log::tail::Tail;
use crate::codec::JsonEvent;
use crate::engine::{Detection, Outputs, RuleWarning, Tables};
use crate::event::{Nanos, Path};

/// One of the log's events, apart from its segment.
pub struct CopiedEvent {
    pub seq: Seq,
    pub class: Class,
    pub name: CompactString,
    pub began: Nanos,
    pub time: Nanos,
    pub json: String,
}

impl CopiedEvent {
    pub fn of(seq: Seq, record: &JsonEvent<'_>, class: Class) -> CopiedEvent {
        let JsonEvent { name, began, time, json } = *record;
        CopiedEvent { seq, class, name: name.into(), began, time, json: json.into() }
    }

    pub fn record(&self) -> JsonEvent<'_> {
        JsonEvent { name: &self.name, began: self.began, time: self.time, json: &self.json }
    }
}

#[derive(Default)]
pub struct RunningPatterns {
    pub by_key: BTreeMap<Arc<str>, PatternDetector>,
    /// The rules' setting.
    pub type_field: Option<Path>,
    /// Those of their engines, which are gathered as they run.
    pub warnings: Vec<RuleWarning>,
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

    /// As [`Engine::next_wanted_deadline`](crate::engine::Engine::next_wanted_deadline), for all of them.
    pub fn next_wanted_deadline(&mut self, through: Nanos) -> Option<Nanos> {
        self.by_key.values_mut().filter_map(|detector| detector.engine.next_wanted_deadline(through)).min()
    }

    /// Gives each the event that has just been released, if any, and then the events of the tail from `first` on.
    pub fn feed(&mut self, tail: &mut Tail, released: Option<&CopiedEvent>, first: Seq, tables: Option<&Tables>) {
        let rows = first.saturating_sub(tail.open.first) as usize..tail.open.entries.len();
        let type_field = self.type_field.clone();
        self.run_each(tail, tables, |detector, open, limit, outputs| {
            if let Some(released) = released.filter(|released| released.seq >= detector.first) {
                detector.push(&released.record(), &released.class, type_field.as_ref(), limit, outputs);
            }
            for row in rows.clone() {
                detector.push(&open.record(row), &open.kind(row).class, type_field.as_ref(), limit, outputs);
            }
        });
    }

    pub fn advance_to(&mut self, tail: &mut Tail, time: Nanos, tables: Option<&Tables>) {
        self.run_each(tail, tables, |detector, _, limit, outputs| {
            if detector.engine.next_deadline().is_some_and(|due| due <= time) {
                detector.advance_to(time, limit, outputs);
            }
        });
    }

    /// Logs what each finds, and removes those that go past a budget. Their lookups read `tables`.
    pub fn run_each(
        &mut self,
        tail: &mut Tail,
        tables: Option<&Tables>,
        mut work: impl FnMut(&mut PatternDetector, &Segment, WorkLimit, &mut Outputs<'_>),
    ) {
        let debtors_before = self.debtors;
        let mut debtors = 0;
        self.by_key.retain(|key, detector| {
            let limit = WorkLimit::Live { now: tail.now, debtors: debtors_before.max(debtors + 1) };
            let mut found = Vec::new();
            let sink = &mut |detection: &Detection<'_>| {
                found.push((detection.name.to_owned(), detection.began, detection.time, detection.to_json()));
            };
            work(detector, &tail.open, limit, &mut Outputs { sink, observer: None, tables });
            self.warnings.extend(detector.engine.take_warnings());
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
