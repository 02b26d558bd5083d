//! The detector of a subscriber's pattern, which runs while someone wants it and it keeps within its budgets.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::pattern::Pattern;
use crate::broker::budget::{Overrun, Reservation, WorkBudget, steps_for_one_event};
use crate::broker::log::decoder::LogDecoder;
use crate::broker::log::segment::{Class, Seq};
use crate::codec::JsonEvent;
use crate::engine::{Engine, Outputs};
use crate::event::{Event, Nanos, Path};

/// Its memory is measured after this many steps, or a step for every 128 bytes that it had, whichever is more. So
/// measuring costs a fixed share of the work.
const STEPS_BETWEEN_MEASURES: u64 = 10_000;

/// Keeps a pattern's detector running until every copy is dropped.
#[derive(Clone, Debug)]
pub struct PatternHandle {
    start: Arc<Start>,
    /// Where the log ended when this subscriber came.
    pub joined_at: Seq,
    /// How many events the detector had been given by then.
    offered_before: u64,
}

#[derive(Debug)]
struct Start {
    first: Seq,
    complete_from: Seq,
    offered: Arc<AtomicU64>,
}

impl PatternHandle {
    /// Of a detector that has gone.
    pub fn of_ended(first: Seq) -> PatternHandle {
        let start = Arc::new(Start { first, complete_from: first, offered: Arc::default() });
        PatternHandle { start, joined_at: first, offered_before: 0 }
    }

    /// How many events the detector has been given since this subscriber came.
    pub fn offered(&self) -> u64 {
        self.start.offered.load(Ordering::Relaxed) - self.offered_before
    }

    /// The first event that the detector saw.
    pub fn first(&self) -> Seq {
        self.start.first
    }

    /// A subscriber that starts here or later has missed no event that could have matched.
    pub fn complete_from(&self) -> Seq {
        self.start.complete_from
    }
}

/// What decides how much work a detector may do now.
#[derive(Clone, Copy)]
pub enum WorkLimit {
    Live {
        now: Nanos,
        /// How many detectors are in debt.
        debtors: usize,
    },
    /// It did this work within its budget before.
    Replay,
}

pub struct PatternDetector {
    pub engine: Engine,
    pub first: Seq,
    /// Once this is set it does no more, and is to be removed.
    pub overrun: Option<Overrun>,
    pattern: Pattern,
    decoder: LogDecoder,
    watchers: Weak<Start>,
    offered: Arc<AtomicU64>,
    budget: WorkBudget,
    memory: Reservation,
    steps_since_measure: u64,
}

impl PatternDetector {
    pub fn new(
        pattern: &Pattern,
        engine: Engine,
        first: Seq,
        complete_from: Seq,
        memory: Reservation,
    ) -> (PatternDetector, PatternHandle) {
        let start = Arc::new(Start { first, complete_from, offered: Arc::default() });
        let detector = PatternDetector {
            first,
            overrun: None,
            pattern: pattern.clone(),
            decoder: LogDecoder::new(&pattern.program),
            watchers: Arc::downgrade(&start),
            offered: Arc::clone(&start.offered),
            budget: WorkBudget::for_pattern(),
            memory,
            steps_since_measure: 0,
            engine,
        };
        (detector, PatternHandle { start, joined_at: first, offered_before: 0 })
    }

    pub fn share(&self, joined_at: Seq) -> Option<PatternHandle> {
        Some(PatternHandle {
            start: self.watchers.upgrade()?,
            joined_at,
            offered_before: self.offered.load(Ordering::Relaxed),
        })
    }

    pub fn is_watched(&self) -> bool {
        self.watchers.strong_count() > 0
    }

    pub fn is_in_debt(&self) -> bool {
        self.budget.is_in_debt()
    }

    /// What the sink gets is worthless if this goes past the budget of work.
    pub fn push(
        &mut self,
        record: &JsonEvent<'_>,
        class: &Class,
        type_field: Option<&Path>,
        limit: WorkLimit,
        outputs: &mut Outputs<'_>,
    ) {
        let viewer = &self.pattern.viewer;
        if self.overrun.is_some() || !self.decoder.reads(record.name, class) {
            return;
        }
        let Some(json) = viewer.view(record.name, class, record.json, type_field) else { return };
        let Some(event) = self.decoder.decode(&JsonEvent { json: &json, ..*record }, class) else { return };
        self.offered.fetch_add(1, Ordering::Relaxed);
        let work = |allowed: u64| {
            let reading = steps_to_read(&event);
            let matching =
                self.engine.metered(allowed.checked_sub(reading)?, |engine| engine.push_observed(&event, outputs))?;
            Some(reading + matching)
        };
        let steps = spend(&mut self.budget, json.len(), limit, work);
        self.check_budgets(steps);
    }

    /// The same for its timers up to `time`.
    pub fn advance_to(&mut self, time: Nanos, limit: WorkLimit, outputs: &mut Outputs<'_>) {
        if self.overrun.is_none() {
            let work = |allowed| self.engine.metered(allowed, |engine| engine.advance_observed(time, outputs));
            let steps = spend(&mut self.budget, 0, limit, work);
            self.check_budgets(steps);
        }
    }

    fn check_budgets(&mut self, steps: Result<u64, Overrun>) {
        match steps {
            Ok(steps) => self.steps_since_measure += steps,
            Err(overrun) => {
                self.overrun = Some(overrun);
                return;
            }
        }
        if self.steps_since_measure >= STEPS_BETWEEN_MEASURES.max(self.memory.bytes() as u64 / 128) {
            self.steps_since_measure = 0;
            if !self.memory.try_resize(self.pattern.memory + self.engine.memory()) {
                self.overrun = Some(Overrun::Memory);
            }
        }
    }
}

fn spend(
    budget: &mut WorkBudget,
    bytes: usize,
    limit: WorkLimit,
    work: impl FnOnce(u64) -> Option<u64>,
) -> Result<u64, Overrun> {
    match limit {
        WorkLimit::Live { now, debtors } => budget.spend(bytes, now, debtors, work),
        WorkLimit::Replay => work(steps_for_one_event(bytes)).ok_or(Overrun::Work),
    }
}

/// For building its fields, and for keeping them.
fn steps_to_read(event: &Event<'_>) -> u64 {
    (1 + event.cells.len() + event.text.len() / 16) as u64
}
