//! Makes detections of a rule's matches, and counts what the rule suppresses or drops.

use smallvec::SmallVec;

use super::derived::DerivedQueue;
use super::detection::{Detection, Origin, Sink};
use super::notes;
use super::observer::Note;
use super::state::history::{History, TakenEvents};
use super::state::ids::AttemptRef;
use super::state::rule::{RuleState, Slowness};
use super::state::store::Store;
use super::turn::Turn;
use super::versions::UsedEvents;
use super::warnings::{BadLimit, RuleWarnings};
use crate::compile::RuleId;
use crate::compile::expr::{Attribute, Scope};
use crate::compile::rule::Report;
use crate::event::Value;

/// What a step budget is charged for each value of a detection, besides its text.
const BYTES_PER_VALUE: usize = 16;

pub struct Destinations<'a> {
    pub sink: Sink<'a>,
    pub derived: &'a mut DerivedQueue,
    /// The rules whose overflow is to be reported.
    pub overflowed: &'a mut Vec<RuleId>,
    pub used: &'a mut Vec<UsedEvents>,
    pub warnings: &'a mut RuleWarnings,
}

pub struct Reporter<'a> {
    pub state: &'a mut RuleState,
    pub max_attempts: usize,
    /// Another version's detection has used this turn's event, so no match with it is reported.
    pub is_muted: bool,
    pub destinations: Destinations<'a>,
}

impl Reporter<'_> {
    pub fn count_dropped(&mut self, rule: RuleId, count: u64) {
        self.state.tally.dropped += count;
        let overflowed = &mut *self.destinations.overflowed;
        if count > 0 && overflowed.last() != Some(&rule) {
            overflowed.push(rule);
        }
    }

    /// Counts each attempt once for the turn, however many of its runs failed, and leaves the list empty.
    #[cold]
    pub fn count_bad_limits(&mut self, turn: &Turn<'_>, failures: &mut Vec<BadLimit>) {
        failures.sort_by_key(|bad| (bad.first_event, bad.limit));
        failures.dedup_by_key(|bad| bad.first_event);
        self.state.tally.bad_limits += failures.len() as u64;
        self.destinations.warnings.add_bad_limit(turn.rule.program, turn.rule.id(), &failures[0], turn.now);
        failures.clear();
    }

    /// Warns if the rule keeps stepping very many runs for each event.
    #[inline]
    pub fn count_visits(&mut self, turn: &Turn<'_>, visits: usize) {
        if visits >= Slowness::MANY_VISITS && turn.observer.is_none() && self.state.slowness.add(visits, turn.number())
        {
            self.destinations.warnings.add_slow(turn.rule.program, turn.rule.id(), turn.now);
        }
    }

    /// Ends the key's suppression if the event is one that `suppress until` names.
    pub fn rearm(&mut self, turn: &Turn<'_>, key: &str, history: &History) {
        let rule = turn.rule.definition;
        let (Some(suppress), Some(started)) = (rule.suppress, &mut self.state.suppressions) else { return };
        // Versions share the table, and the oldest has the event first. A later one would undo what that has reported.
        let is_first = rule.suppressing_alike.iter().all(|other| *other > turn.rule.id());
        if is_first
            && suppress.rearm.iter().any(|atom| turn.may_fit(atom, history))
            && started.times.remove(key).is_some()
        {
            turn.note(|| Note::Rearmed);
        }
    }

    /// Emits the detection for a match, unless it is suppressed.
    pub fn report(&mut self, turn: &Turn<'_>, store: &Store, attempt: AttemptRef, taken: &TakenEvents) {
        if self.state.has_versions {
            self.tell_other_versions(turn, store, attempt, taken);
        }
        let suppressed = self.suppresses(turn, &store.keys[attempt.key].text);
        notes::reached(turn, store, attempt, taken);
        notes::about(turn, store, attempt, |attempt| Note::Matched { attempt, suppressed });
        if suppressed {
            self.state.tally.suppressed += 1;
        } else {
            self.state.tally.detections += 1;
            self.emit(turn, store, attempt, taken);
        }
    }

    #[cold]
    fn tell_other_versions(&mut self, turn: &Turn<'_>, store: &Store, attempt: AttemptRef, taken: &TakenEvents) {
        let rule = turn.rule.definition;
        if !matches!(rule.report, Report::Disjoint | Report::Serial) {
            return;
        }
        let mut takes = store.history.oldest_first(taken);
        takes.dedup_by_key(|take| take.event);
        let events: Vec<_> =
            takes.iter().map(|take| (store.history.events[take.event].time, rule.atoms[take.atom].kind)).collect();
        for &version in &rule.other_versions {
            let key = store.keys[attempt.key].text.clone();
            self.destinations.used.push(UsedEvents { version, key, report: rule.report, events: events.clone() });
        }
    }

    /// Whether a match of this key is to be dropped now. Starts the suppression again if it should.
    #[inline]
    fn suppresses(&mut self, turn: &Turn<'_>, key: &str) -> bool {
        let Some(suppress) = turn.rule.definition.suppress else { return false };
        let Some(started) = &mut self.state.suppressions else { return false };
        let suppressed = started.expiry_for(key).is_some_and(|expiry| turn.now < expiry);
        if !suppressed || suppress.until_quiet {
            let dropped = started.remember(key, turn.now, self.max_attempts);
            self.count_dropped(turn.rule.id(), dropped);
        }
        suppressed
    }

    #[inline]
    fn emit(&mut self, turn: &Turn<'_>, store: &Store, attempt: AttemptRef, taken: &TakenEvents) {
        let rule = &turn.rule;
        let history = &store.history;
        let scope = rule.scope(taken, history);
        let key_text = &store.keys[attempt.key].text;
        let key = history.events.key_values(attempt.first_event, key_text, rule.definition.key.len());
        let emitted = rule.definition.emit.iter().map(|(_, expr)| expr.value(&scope));
        let fields: SmallVec<[_; 4]> = rule.rule_program.outputs.iter().zip(key.into_iter().chain(emitted)).collect();
        let events: Option<Vec<Value<'_>>> = rule.program.whole_event_field.map(|whole| {
            let mut takes = history.oldest_first(taken);
            takes.dedup_by_key(|take| take.event);
            let kept = &rule.plan().kept_fields;
            takes.iter().map(|take| history.events.read(take.event, Attribute::Field(whole), kept)).collect()
        });

        let first = &history.events[attempt.first_event];
        let mut began = first.began;
        if self.state.seen_intervals {
            for take in history.takes(taken) {
                began = began.min(history.events[take.event].began);
            }
        }

        // A step budget is charged for each byte, since each will be logged.
        let size = || {
            let values = fields.iter().map(|(_, value)| value).chain(events.iter().flatten());
            values.map(|value| BYTES_PER_VALUE + value.heap_size()).sum()
        };
        if !scope.spend(&size) {
            return;
        }

        // The name and the type are the rule's own, even if it acts as another.
        let own = &rule.program.rules[rule.id()];
        let detection = Detection {
            name: &own.name,
            rule: Some(rule.id()),
            began,
            time: turn.now,
            round: turn.round,
            origin: turn.cause.copied().unwrap_or(Origin { round: turn.round, first_event: first.event_number }),
            fields: &fields,
            events: events.as_deref(),
            tables: Some(rule.tables),
        };
        if !own.private {
            (self.destinations.sink)(&detection);
        }
        self.destinations.derived.push(&detection, own.kind, rule.program);
    }
}
