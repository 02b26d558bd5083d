//! Writes an engine's state down. Equal states give equal bytes.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::format::{
    SavedAttempt, SavedEvent, SavedKeyTimes, SavedPeriod, SavedRule, SavedState, SavedStep, SavedValue, Snapshot,
};
use super::save_runs::RunSaver;
use super::{tables, totals};
use crate::compile::expr::Attribute;
use crate::compile::settings::name_of_zone;
use crate::compile::{Program, RuleId};
use crate::engine::cascade::Cascade;
use crate::engine::group::Group;
use crate::engine::matchers::{AnyMatcher, DeferredSearch};
use crate::engine::state::events::StoredEvent;
use crate::engine::state::ids::{EventId, EventNumber, Handle, KeyId};
use crate::engine::state::key_text::key_parts;
use crate::engine::state::key_times::KeyTimes;
use crate::engine::state::periods::OpenPeriod;
use crate::engine::state::rule::RuleState;
use crate::engine::state::slab::SideTable;
use crate::engine::turn::CompiledRule;
use crate::engine::versions::suppressing_alike;
use crate::event::Nanos;
use crate::syntax::Sources;

pub fn save(cascade: &Cascade, program: &Program) -> Snapshot {
    with_rules(save_rules(cascade, program, &|_| true).map(|(_, rule, _)| rule).collect(), cascade.clock, program)
}

pub(super) fn with_rules(rules: Vec<SavedRule>, clock: Nanos, program: &Program) -> Snapshot {
    let text_of = |sources: &Sources| sources.files().map(|(name, text)| (name.into(), text.into())).collect();
    let earlier = program.earlier.iter().map(|earlier| (earlier.edition, text_of(&earlier.sources))).collect();
    let own_zone = program.input.timezone.clone().unwrap_or(TimeZone::UTC);
    let zones = program.earlier.iter().map(|earlier| earlier.zone.as_ref()).chain([Some(&own_zone)]);
    let zones = zones.map(|zone| name_of_zone(zone?)).collect();
    Snapshot { sources: text_of(&program.sources), earlier, zones, clock, rules }
}

/// Each wanted rule, with the numbers of its events.
pub(super) fn save_rules(
    cascade: &Cascade,
    program: &Program,
    is_wanted: &dyn Fn(RuleId) -> bool,
) -> impl Iterator<Item = (RuleId, SavedRule, Vec<EventNumber>)> {
    let mut events_by_rule = vec![Vec::new(); program.rules.len()];
    for (id, event) in cascade.groups.iter().flat_map(|group| group.store.history.events.in_use()) {
        events_by_rule[event.rule].push((event.event_number, id));
    }
    let mut numbers = SideTable::default();
    RuleId::all().zip(events_by_rule).filter(|(id, _)| is_wanted(*id)).map(move |(id, mut events)| {
        events.sort_unstable();
        let (event_numbers, events): (Vec<EventNumber>, Vec<EventId>) = events.into_iter().unzip();
        for (number, &event) in (0..).zip(&events) {
            *numbers.entry(event) = number;
        }
        let saver = RuleSaver {
            rule: CompiledRule::new(id.into(), program, &cascade.tables),
            group: cascade.group_of(id),
            numbers: &numbers,
            is_stale: &|first_time| cascade.is_stale(id, first_time, program),
        };
        let last_overflow = cascade.last_overflow.get(&id).copied();
        let mut saved = saver.save(&cascade.rules[id], &events, last_overflow);
        if program.rules[id].is_table() {
            let contents = &cascade.tables[cascade.rules[id].table].contents;
            saved.table = Some(Box::new(tables::save(contents, &program.rules[id])));
        }
        // What versions remember between them for `suppress` is saved with the newest of them.
        if suppressing_alike(id, program).all(|other| other <= id) {
            let table = suppressing_alike(id, program).find_map(|holder| cascade.rules[holder].suppressions.as_deref());
            saved.suppressions = table.map(|times| save_key_times(times, program.rules[id].key.len()));
        }
        (id, saved, event_numbers)
    })
}

struct RuleSaver<'a> {
    rule: CompiledRule<'a>,
    group: &'a Group,
    /// For each of the rule's events, its index in the order seen.
    numbers: &'a SideTable<EventId, u32>,
    is_stale: &'a dyn Fn(Nanos) -> bool,
}

impl RuleSaver<'_> {
    /// `events` are all the rule's events, in the order seen.
    fn save(self, state: &RuleState, events: &[EventId], last_overflow: Option<Nanos>) -> SavedRule {
        let stored = &self.group.store.history.events;
        let is_waiting = |first: &StoredEvent| first.attempt != Handle::NONE && !(self.is_stale)(first.time);
        let first_events = events.iter().filter(|&&event| is_waiting(&stored[event]));
        let mut run_saver = RunSaver::new(self.rule, &self.group.store, self.numbers);
        // The youngest first, since the runs of followers come of saving their leader.
        let mut attempts: Vec<_> = first_events.rev().map(|&first| self.attempt(first, &mut run_saver)).collect();
        attempts.reverse();
        let mut stored_names = Vec::new();
        if !attempts.is_empty() {
            stored_names.extend(self.rule.automaton.positions.iter().map(|position| position.stored_name.clone()));
        }
        let tally = state.tally;
        let key_length = self.rule.definition.key.len();
        let paths = self.rule.program.schema.paths();
        SavedRule {
            name: self.rule.definition.name.clone(),
            edition: self.rule.definition.edition,
            counts: [tally.detections, tally.suppressed, tally.keyless, tally.ended_by_detection, tally.dropped],
            bad_limits: tally.bad_limits,
            periods: state
                .periods
                .iter()
                .flat_map(|periods| &periods.open)
                .map(|open| save_period(open, key_length))
                .collect(),
            table: None,
            last_overflow,
            seen_intervals: state.seen_intervals,
            look_behinds: state.look_behinds.iter().map(|times| save_key_times(times, key_length)).collect(),
            suppressions: None,
            fields: self.rule.plan().kept_fields.iter().map(|field| SavedStep::of(&paths[field.index()])).collect(),
            events: events.iter().map(|&event| self.event(event)).collect(),
            stored_names,
            sequences: run_saver.sequences,
            attempts,
        }
    }

    fn event(&self, id: EventId) -> SavedEvent {
        let stored = &self.group.store.history.events;
        let kept = &self.rule.plan().kept_fields;
        SavedEvent {
            time: stored[id].time,
            length: stored[id].time.saturating_sub(stored[id].began),
            values: kept.iter().map(|&field| SavedValue::of(stored.read(id, Attribute::Field(field), kept))).collect(),
        }
    }

    fn attempt(&self, first_event: EventId, run_saver: &mut RunSaver<'_>) -> SavedAttempt {
        let Group { store, matcher } = self.group;
        let stored = &store.history.events;
        let first = &stored[first_event];
        let (key, state) = if let AnyMatcher::DeferredSearch(deferred) = matcher {
            (first.attempt.key(), self.combinations(deferred, first.attempt.key(), first.event_number))
        } else if let (AnyMatcher::SlidingWindow(_), Some(plan)) = (matcher, &self.rule.plan().sliding_window) {
            (first.attempt.key(), SavedState::Runs(vec![run_saver.run_in_window(first_event, plan)]))
        } else {
            let runs = matcher.runs().expect("the other matchers keep runs");
            (runs[first.attempt.run()].key, SavedState::Runs(run_saver.runs_of(first_event, runs)))
        };
        let key_values = stored.key_values(first_event, &store.keys[key].text, self.rule.definition.key.len());
        let key = key_values.into_iter().map(SavedValue::of).collect();
        let totals = stored.totals(first_event).map(|running| Box::new(totals::save(running)));
        SavedAttempt { first_event: self.numbers[first_event], key, state, totals }
    }

    /// The queued events after the attempt's first, which is at `event_number`, up to and including the next attempt's.
    fn combinations(&self, matcher: &DeferredSearch, key: KeyId, event_number: EventNumber) -> SavedState {
        let queues = &matcher.attempts.queues[key];
        let start = queues.next_start(event_number).expect("a waiting attempt is among its key's starts");
        let until = queues.next_start(event_number.next()).map_or(EventNumber::END, |next| next.event_number);
        let mut later = BTreeMap::<u32, u64>::new();
        for (atom, queue) in queues.by_atom.iter().enumerate() {
            let after = queue.range(queue.partition_point(|entry| entry.event_number <= event_number)..);
            for entry in after.take_while(|entry| entry.event_number <= until) {
                *later.entry(self.numbers[entry.event]).or_default() |= 1 << atom;
            }
        }
        SavedState::Combinations { first_fits: start.fits, later: later.into_iter().collect() }
    }
}

fn split_key(key: &str, length: usize) -> Vec<String> {
    key_parts(key, length).map(|part| part.identity().into_owned()).collect()
}

fn save_period(period: &OpenPeriod, key_length: usize) -> SavedPeriod {
    let mut keys: Vec<_> = period.keys.iter().map(|key| split_key(key, key_length)).collect();
    keys.sort_unstable();
    SavedPeriod { since: period.since, end: period.end, keys }
}

fn save_key_times(key_times: &KeyTimes, key_length: usize) -> SavedKeyTimes {
    let mut times: Vec<_> = key_times.times.iter().map(|(key, &time)| (split_key(key, key_length), time)).collect();
    times.sort_unstable();
    SavedKeyTimes {
        times,
        forgotten_until: key_times.forgotten_until,
        after_sweep: key_times.after_sweep as u64,
        margin: key_times.margin,
    }
}
