//! All the subscribers' patterns that are running. They read the end of the log, and add their matches to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Seq;
use super::budget::Overrun;
use super::pattern_detector::{Allowance, PatternDetector};
use super::segment::{Class, Kind, Segment, Tail};
use crate::codec::JsonEvent;
use crate::engine::Sink;
use crate::event::time::format_time;
use crate::event::{Nanos, Path};

/// The type of the last thing that a pattern logs when it goes past a budget.
const ENDED: &str = "sys.Unsubscribed";

#[derive(Default)]
pub struct Patterns {
    pub by_key: BTreeMap<Arc<str>, PatternDetector>,
    /// The rules' setting.
    pub type_field: Option<Path>,
    /// How many were in debt after the last event.
    debtors: usize,
}

impl Patterns {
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
        self.run_each(tail, |detector, open, allowance, sink| {
            for row in rows.clone() {
                detector.push(&open.record(row), &open.kind(row).class, type_field.as_ref(), allowance, sink);
            }
        });
    }

    pub fn advance_to(&mut self, tail: &mut Tail, time: Nanos) {
        self.run_each(tail, |detector, _, allowance, sink| {
            if detector.engine.next_deadline().is_some_and(|due| due <= time) {
                detector.advance_to(time, allowance, sink);
            }
        });
    }

    /// Logs what each finds, and removes those that go past a budget.
    pub fn run_each(
        &mut self,
        tail: &mut Tail,
        mut work: impl FnMut(&mut PatternDetector, &Segment, Allowance, Sink<'_>),
    ) {
        let (debtors_before, mut debtors) = (self.debtors, 0);
        self.by_key.retain(|key, detector| {
            let allowance = Allowance::Live { now: tail.now, debtors: debtors_before.max(debtors + 1) };
            let mut found = Vec::new();
            work(detector, &tail.open, allowance, &mut |detection| {
                found.push((detection.name.to_owned(), detection.began, detection.time, detection.to_json()));
            });
            if detector.overrun != Some(Overrun::Work) {
                for (name, began, time, json) in found {
                    tail.add(&JsonEvent { name: &name, began, time, json: &json }, Class::Match(Arc::clone(key)));
                }
            }
            debtors += usize::from(detector.is_in_debt() || detector.overrun.is_some());
            let Some(overrun) = detector.overrun else { return true };
            let (time, reason) = (tail.now, overrun.reason());
            let json = format!(r#"{{"type":"{ENDED}","time":"{}","reason":"{reason}"}}"#, format_time(time));
            tail.add(&JsonEvent { name: ENDED, began: time, time, json: &json }, Class::Match(Arc::clone(key)));
            false
        });
        self.debtors = debtors;
    }
}

/// Whether events of this kind say that a pattern's detector has ended.
pub fn is_end_of_pattern(kind: &Kind) -> bool {
    matches!(kind.class, Class::Match(_)) && kind.name == ENDED
}

/// Why it ended, from such an event.
pub fn overrun_in(json: &str) -> Overrun {
    let event: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    event["reason"].as_str().and_then(Overrun::from_reason).unwrap_or(Overrun::Work)
}
