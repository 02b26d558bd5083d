//! Derived events on their way to the rules that read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::detection::{Detection, Origin};
use crate::compile::{Candidate, Program, RuleId, Tags};
use crate::event::{OwnedEvent, TypeId};

/// However low the limit on attempts is, this many events can wait for each rule.
const MIN_LIMIT: usize = 100_000;

#[derive(Debug)]
pub struct DerivedQueue {
    /// By the rule that reads them, then in the order derived.
    pending: BTreeMap<(RuleId, u64), (Arc<OwnedEvent>, Origin)>,
    /// How many events have been queued in all.
    count: u64,
    /// By rule. It grows on demand.
    backlogs: Vec<Backlog>,
    /// The most that may be pending for one rule. One input event can lead to any number.
    limit: usize,
    /// Working space.
    readers: Vec<Candidate>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Backlog {
    pending: usize,
    /// Events that there was no room for, since the rule last got one.
    lost: u64,
}

/// A derived event, for one rule.
pub struct Delivery {
    pub reader: RuleId,
    pub event: Arc<OwnedEvent>,
    pub origin: Origin,
    /// How many events the rule has lost since its last delivery.
    pub lost: u64,
}

impl DerivedQueue {
    pub fn new(max_attempts: usize) -> DerivedQueue {
        let limit = max_attempts.max(MIN_LIMIT);
        DerivedQueue { pending: BTreeMap::new(), count: 0, backlogs: Vec::new(), limit, readers: Vec::new() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Queues the detection, as an event of type `kind`, for each rule that it concerns.
    pub fn push(&mut self, detection: &Detection<'_>, kind: TypeId, program: &Program) {
        if kind == TypeId::OTHER || !program.dispatch.is_read(kind) {
            return;
        }
        // The tag of its first event is only for whoever runs the engine.
        let events = detection.events.filter(|_| program.tags != Tags::First);
        let event = Arc::new(Detection { events, ..*detection }.to_event(kind, &program.schema));
        self.count += 1;
        for candidate in program.dispatch.rules(&event.view(), &mut self.readers) {
            let reader = candidate.rule.index();
            if self.backlogs.len() <= reader {
                self.backlogs.resize(reader + 1, Backlog::default());
            }
            let backlog = &mut self.backlogs[reader];
            if backlog.pending < self.limit {
                backlog.pending += 1;
                self.pending.insert((candidate.rule, self.count), (Arc::clone(&event), detection.origin));
            } else {
                backlog.lost += 1;
            }
        }
    }

    /// The next delivery, if it is for a rule that runs before `rule`.
    pub fn pop_before(&mut self, rule: RuleId) -> Option<Delivery> {
        let entry = self.pending.first_entry()?;
        let (reader, _) = *entry.key();
        if reader >= rule {
            return None;
        }
        let backlog = &mut self.backlogs[reader];
        backlog.pending -= 1;
        let (event, origin) = entry.remove();
        Some(Delivery { reader, event, origin, lost: std::mem::take(&mut backlog.lost) })
    }
}
