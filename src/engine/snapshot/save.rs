//! Writes an engine's state down. Equal states give equal bytes.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::format::{
    SavedAttempt, SavedEvent, SavedKeyTimes, SavedPath, SavedPeriod, SavedRule, SavedRun, SavedSegment, SavedState,
    SavedStep, SavedTake, SavedValue, Snapshot,
};
use super::{tables, totals};
use crate::compile::expr::Attribute;
use crate::compile::plan::LoopId;
use crate::compile::settings::name_of_zone;
use crate::compile::{Program, RuleId};
use crate::engine::cascade::Cascade;
use crate::engine::group::Group;
use crate::engine::matchers::{AnyMatcher, DeferredSearch, Run};
use crate::engine::state::events::Take;
use crate::engine::state::history::Segment;
use crate::engine::state::ids::{EventId, EventNumber, Handle, KeyId, LoopSetId};
use crate::engine::state::key_text::key_parts;
use crate::engine::state::key_times::KeyTimes;
use crate::engine::state::loops::LoopRange;
use crate::engine::state::periods::OpenPeriod;
use crate::engine::state::rule::RuleState;
use crate::engine::state::slab::SideTable;
use crate::engine::turn::CompiledRule;
use crate::engine::versions::suppressing_alike;
use crate::event::Nanos;
use crate::syntax::Sources;

pub fn save(cascade: &Cascade, program: &Program) -> Snapshot {
    let text_of = |sources: &Sources| sources.files().map(|(name, text)| (name.into(), text.into())).collect();
    let earlier = program.earlier.iter().map(|earlier| (earlier.edition, text_of(&earlier.sources))).collect();
    let rules = save_rules(cascade, program).map(|(rule, _)| rule).collect();
    let own_zone = program.input.timezone.clone().unwrap_or(TimeZone::UTC);
    let zones = program.earlier.iter().map(|earlier| earlier.zone.as_ref()).chain([Some(&own_zone)]);
    let zones = zones.map(|zone| name_of_zone(zone?)).collect();
    Snapshot { sources: text_of(&program.sources), earlier, zones, clock: cascade.clock, rules }
}

/// Each rule, with the numbers of its events.
pub(super) fn save_rules(cascade: &Cascade, program: &Program) -> impl Iterator<Item = (SavedRule, Vec<EventNumber>)> {
    let mut events_by_rule = vec![Vec::new(); program.rules.len()];
    for (id, event) in cascade.groups.iter().flat_map(|group| group.store.history.events.in_use()) {
        events_by_rule[event.rule].push((event.event_number, id));
    }
    let mut numbers = SideTable::default();
    RuleId::all().zip(events_by_rule).map(move |(id, mut events)| {
        events.sort_unstable();
        let (event_numbers, events): (Vec<EventNumber>, Vec<EventId>) = events.into_iter().unzip();
        for (number, &event) in (0..).zip(&events) {
            *numbers.entry(event) = number;
        }
        let saver = RuleSaver {
            rule: CompiledRule::new(id.into(), program, &cascade.tables),
            group: cascade.group_of(id),
            numbers: &numbers,
            sequence_numbers: HashMap::default(),
            sequences: Vec::new(),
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
        (saved, event_numbers)
    })
}

struct RuleSaver<'a> {
    rule: CompiledRule<'a>,
    group: &'a Group,
    /// For each of the rule's events, its index in the order seen.
    numbers: &'a SideTable<EventId, u32>,
    /// For each shared loop that has been saved, its index in `sequences`.
    sequence_numbers: HashMap<(LoopSetId, LoopId), u32>,
    sequences: Vec<Vec<SavedTake>>,
}

impl RuleSaver<'_> {
    /// `events` are all the rule's events, in the order seen.
    fn save(mut self, state: &RuleState, events: &[EventId], last_overflow: Option<Nanos>) -> SavedRule {
        let stored = &self.group.store.history.events;
        let first_events = events.iter().filter(|&&event| stored[event].attempt != Handle::NONE);
        let attempts: Vec<_> = first_events.map(|&first| self.attempt(first)).collect();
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
            sequences: self.sequences,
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

    fn attempt(&mut self, first_event: EventId) -> SavedAttempt {
        let Group { store, matcher } = self.group;
        let stored = &store.history.events;
        let first = &stored[first_event];
        let (key, state) = if let AnyMatcher::DeferredSearch(deferred) = matcher {
            (first.attempt.key(), self.combinations(deferred, first.attempt.key(), first.event_number))
        } else {
            let runs = matcher.runs().expect("the other matchers keep runs");
            let saved_runs = runs.of_attempt(first_event, stored).map(|run| self.run(&runs[run]));
            (runs[first.attempt.run()].key, SavedState::Runs(saved_runs.collect()))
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

    fn run(&mut self, run: &Run) -> SavedRun {
        let store = &self.group.store;
        let mut newest_first: Vec<Segment> = store.history.segments(&run.progress.taken).collect();
        let mut registers = run.progress.registers.clone();
        let mut arrived = run.progress.arrived;
        if let Some(lag) = run.lag(store) {
            lag.apply(&mut newest_first[0], &mut registers, &mut arrived, self.rule.plan());
        }

        let (counts_and_times, choices) = registers.split_at(self.rule.automaton.registers);
        let mut paths = Vec::new();
        for (_, branch, position) in run.progress.open_branches(self.rule.automaton) {
            let mut written = counts_and_times.to_vec();
            branch.write(&mut written, arrived);
            paths.push(SavedPath {
                stored_name: branch.position.unwrap_or_default(),
                values: position.registers.iter().map(|&register| written[register]).collect(),
                choices: branch.choices.iter().map(|&choice| choices[choice as usize]).collect(),
            });
        }

        let mut taken = Vec::new();
        for segment in newest_first.into_iter().rev() {
            match segment {
                Segment::Empty => {}
                Segment::One { take, .. } => taken.push(SavedSegment::One(self.take(take))),
                Segment::Range(range) => taken.push(self.range(range)),
            }
        }
        SavedRun { taken, paths }
    }

    fn take(&self, take: Take) -> SavedTake {
        (self.numbers[take.event], take.atom.0)
    }

    /// Saves the range's whole loop as a sequence, the first time that it is met.
    fn range(&mut self, range: LoopRange) -> SavedSegment {
        let loop_events = self.group.store.history.loop_of(range);
        let next_number = self.sequences.len() as u32;
        let sequence = *self.sequence_numbers.entry((range.set, range.loop_id)).or_insert(next_number);
        if sequence == next_number {
            let takes = loop_events.all_takes().map(|take| self.take(take)).collect();
            self.sequences.push(takes);
        }
        SavedSegment::Range { sequence, start: loop_events.offset(range.start) as u32, length: range.length }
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
