//! Carries out one rule's turn. It does what all matchers need: it finds the key, checks the look-behinds and periods, and keeps
//! the rule within its limit.

use super::group::live_size;
use super::look_behind;
use super::matchers::{AnyMatcher, Matcher, Resources};
use super::observer::Note;
use super::state::ids::{EventId, Handle, KeyId};
use super::state::rule::Size;
use super::turn::Turn;
use super::versions::EventMark;
use crate::compile::rule::AtomId;
use crate::event::Event;
use crate::optimisations::Optimisation;

pub struct RuleRunner<'a> {
    pub matcher: &'a mut AnyMatcher,
    pub resources: Resources<'a>,
    /// The live state of the other rules in the group, which this turn does not change.
    of_other_rules: Size,
}

impl<'a> RuleRunner<'a> {
    #[inline]
    pub fn new(matcher: &'a mut AnyMatcher, resources: Resources<'a>) -> RuleRunner<'a> {
        let of_other_rules = live_size(resources.store, matcher).minus(resources.reporter.state.size);
        RuleRunner { matcher, resources, of_other_rules }
    }

    /// Records the rule's new size. Every turn must end with this.
    #[inline]
    pub fn finish(&mut self) {
        self.resources.reporter.state.size = self.own_size();
    }

    #[inline]
    fn own_size(&self) -> Size {
        live_size(self.resources.store, self.matcher).minus(self.of_other_rules)
    }

    #[inline]
    pub fn on_event(&mut self, turn: &Turn<'_>) {
        let (Some(event), Some(key)) = (turn.event, turn.key) else { return self.count_keyless(turn) };
        turn.note(|| Note::Seen);
        let history = &self.resources.store.history;
        let reporter = &mut self.resources.reporter;
        reporter.state.seen_intervals |= event.header.began < event.header.time;

        let opens = turn.rule.automaton.opening.iter().any(|&atom| turn.may_fit(atom, history));
        if reporter.state.is_plain {
            self.offer_event(turn, key.text, opens);
        } else {
            self.on_event_with_memory(turn, event, key.text, opens);
        }
    }

    /// For a rule that remembers more of a key than its attempts.
    #[inline(never)]
    fn on_event_with_memory(&mut self, turn: &Turn<'_>, event: &Event<'_>, key: &str, mut opens: bool) {
        let rule = turn.rule.definition;
        let history = &self.resources.store.history;
        let reporter = &mut self.resources.reporter;
        reporter.rearm(turn, key, history);
        opens &= rule.is_current();
        let mut turn = *turn;
        let place;
        if let (Some(period), Some(periods)) = (rule.period, &mut reporter.state.periods) {
            place = periods.place(period, &rule.zone, event.header.began, turn.now);
            turn.period = Some(&place);
            opens = opens && !periods.has_had_attempt(key, place);
            if opens && periods.key_count() >= reporter.max_attempts {
                reporter.count_dropped(turn.rule.id(), 1);
                opens = false;
            }
        }
        if rule.is_current() && !rule.look_behinds.is_empty() {
            opens = look_behind::check(&turn, event, key, opens, history, reporter);
        }
        if reporter.state.has_versions {
            self.on_event_with_versions(&turn, event, key, opens);
        } else {
            self.offer_event(&turn, key, opens);
        }
    }

    #[cold]
    fn on_event_with_versions(&mut self, turn: &Turn<'_>, event: &Event<'_>, key: &str, opens: bool) {
        let reporter = &mut self.resources.reporter;
        let mark = (turn.now, Some(event.header.kind));
        let mut of_key = reporter
            .destinations
            .used
            .iter_mut()
            .rev()
            .filter(|used| used.version == turn.rule.id() && used.key == key);
        let is_used = of_key.any(|used| used.take(mark));
        // The event can still cancel attempts. Those that take it are ended.
        reporter.is_muted = is_used;
        // An attempt that ends at once is still the one that its period has.
        self.offer_event(turn, key, opens && (!is_used || turn.period.is_some()));
        if is_used {
            self.end_attempts_holding(turn, key, &|(time, kind)| time == mark.0 && kind.is_none_or(|_| kind == mark.1));
        }
    }

    /// For a detection of another version of the rule.
    pub fn end_attempts_holding(&mut self, turn: &Turn<'_>, key: &str, is_used: &dyn Fn(EventMark) -> bool) {
        let Some(key) = self.find_key(turn, key, false) else { return };
        self.resources.reporter.state.tally.ended_by_detection +=
            self.matcher.end_holders(turn, &mut self.resources, key, is_used);
        self.matcher.tidy_key(turn, &mut self.resources, key);
    }

    #[inline(always)]
    fn offer_event(&mut self, turn: &Turn<'_>, key: &str, opens: bool) {
        if !opens && self.resources.reporter.state.size.runs == 0 {
            return;
        }
        let Some(key) = self.find_key(turn, key, opens) else { return };
        self.matcher.on_event(turn, &mut self.resources, key, opens);

        let store = &mut *self.resources.store;
        if store.current_event != EventId::NONE {
            store.history.events.release(store.current_event);
            store.current_event = EventId::NONE;
            self.keep_within_limit(turn);
        }
    }

    fn count_keyless(&mut self, turn: &Turn<'_>) {
        turn.note(|| Note::Keyless);
        // The observer is not told of the atoms that such an event does not fit.
        let unobserved = Turn { observer: None, ..*turn };
        let mut atoms = (0..turn.rule.definition.atoms.len()).map(AtomId::from_index);
        if atoms.any(|atom| unobserved.may_fit(atom, &self.resources.store.history)) {
            let reporter = &mut self.resources.reporter;
            reporter.state.tally.keyless += 1;
            if let Some(event) = turn.event.filter(|_| turn.rule.definition.is_current()) {
                reporter.destinations.warnings.add_keyless(turn.rule.program, turn.rule.id(), event);
            }
        }
    }

    /// The record of the event's key, which is made if the event `opens` an attempt.
    #[inline]
    fn find_key(&mut self, turn: &Turn<'_>, text: &str, opens: bool) -> Option<KeyId> {
        let rule = turn.rule.id();
        let keys = &mut self.resources.store.keys;
        let last_key = &mut self.resources.reporter.state.last_key;
        if turn.rule.definition.key.is_empty()
            && turn.rule.program.optimisations.has(Optimisation::Memos)
            && keys.belongs_to(*last_key, rule)
        {
            return Some(*last_key);
        }
        let hash = keys.hash(rule, text);
        *last_key = match keys.find(rule, text, hash) {
            Some(key) => key,
            None if opens => keys.insert(rule, text, hash),
            None => return None,
        };
        Some(*last_key)
    }

    /// `targets` had alarms set for now.
    pub fn on_timers(&mut self, turn: &Turn<'_>, targets: &[Handle]) {
        self.matcher.on_timers(turn, &mut self.resources, targets);
        self.keep_within_limit(turn);
    }

    /// [`Matcher::review_attempt`] for each waiting attempt, the oldest first.
    pub fn review_attempts(&mut self, turn: &Turn<'_>) {
        if self.resources.reporter.state.size.runs == 0 {
            return;
        }
        let attempts = self.resources.store.history.events.first_events_of(turn.rule.id());
        for (_, first_event) in attempts.into_iter().rev() {
            self.matcher.review_attempt(turn, &mut self.resources, first_event);
        }
    }

    #[inline]
    fn keep_within_limit(&mut self, turn: &Turn<'_>) {
        if self.is_over_limit() {
            self.drop_oldest_attempts(turn);
        }
    }

    #[inline]
    fn is_over_limit(&self) -> bool {
        let size = self.own_size();
        let limit = Size::limit(self.resources.reporter.max_attempts);
        size.runs > limit.runs || size.events > limit.events
    }

    #[cold]
    fn drop_oldest_attempts(&mut self, turn: &Turn<'_>) {
        let rule = turn.rule.id();
        while self.is_over_limit() {
            let events = &self.resources.store.history.events;
            let next_to_drop = &mut self.resources.reporter.state.next_to_drop;
            // Attempts that start later are younger than all on the list, so it stays in order.
            if next_to_drop.is_empty() {
                *next_to_drop = events.first_events_of(rule);
            }
            let Some((event_number, first_event)) = next_to_drop.pop() else { return };
            // The attempt may have ended since, and its record gone to another event, even of another rule.
            let first = &events[first_event];
            if first.rule != rule || first.event_number != event_number || first.attempt == Handle::NONE {
                continue;
            }
            let key = if self.matcher.is_stale(turn, first.time) {
                // It could no longer have matched, so nothing is lost.
                let key = first.attempt.key();
                self.matcher.review_attempt(turn, &mut self.resources, first_event);
                key
            } else {
                self.resources.reporter.count_dropped(rule, 1);
                self.matcher.drop_attempt(turn, &mut self.resources, first_event)
            };
            self.matcher.tidy_key(turn, &mut self.resources, key);
        }
    }
}
