//! Splits the state of one engine by key among several, and joins theirs into that of one.
//!
//! The engines have one program, with no earlier versions, and one clock.

use super::format::{SavedAttempt, SavedKeyTimes, SavedRule, SavedSegment, SavedState, SavedValue, Snapshot};
use super::restore::add_rule;
use super::save::{save_rules, with_rules};
use crate::compile::{Program, RuleId};
use crate::engine::cascade::Cascade;
use crate::engine::state::ids::EventNumber;
use crate::engine::state::key_text::join_key;
use crate::engine::tables::Contents;
use crate::event::Value;

/// Says which engine has a rule's state for the key with this text.
pub type Place<'a> = &'a dyn Fn(RuleId, &str) -> usize;
/// Says whether the engine at this index has any of the rule's state.
pub type HasState<'a> = &'a dyn Fn(RuleId, usize) -> bool;

/// `parts` are new.
pub fn split(whole: &Cascade, parts: &mut [&mut Cascade], program: &Program, place: Place<'_>) {
    let has_keys = |rule: RuleId| program.rules[rule].table_file().is_none();
    parts.iter_mut().for_each(|part| part.clock = whole.clock);
    for (rule, saved, _) in save_rules(whole, program, &has_keys) {
        for (index, part) in parts.iter_mut().enumerate() {
            let mut own = saved.with_keys(&|key| place(rule, key) == index);
            if place(rule, "") != index {
                (own.counts, own.bad_limits) = ([0; 5], 0);
            }
            add_rule(part, program, rule, &own);
        }
    }
    parts.iter_mut().for_each(|part| copy_file_tables(whole, part, program));
}

/// `whole` is new.
pub fn join(parts: &[&Cascade], whole: &mut Cascade, program: &Program, has_state: HasState<'_>) {
    whole.clock = parts[0].clock;
    let has_keys = |rule: RuleId, index| program.rules[rule].table_file().is_none() && has_state(rule, index);
    for (rule, saved) in RuleId::all().zip(joined_rules(parts, program, &has_keys)) {
        saved.inspect(|saved| add_rule(whole, program, rule, saved));
    }
    copy_file_tables(parts[0], whole, program);
}

/// What the engine that [`join`] makes would save.
pub fn save_joined(parts: &[&Cascade], program: &Program, has_state: HasState<'_>) -> Snapshot {
    with_rules(joined_rules(parts, program, has_state).into_iter().flatten().collect(), parts[0].clock, program)
}

/// Every engine has the whole of such a table.
fn copy_file_tables(from: &Cascade, to: &mut Cascade, program: &Program) {
    for (rule, _) in program.table_files() {
        let id = from.rules[rule].table;
        if let Contents::File(table) = &from.tables[id].contents {
            to.tables[id].contents = Contents::File(table.clone());
            to.rules[rule].tally = from.rules[rule].tally;
        }
    }
    to.tables.look_for_news();
}

/// By rule.
fn joined_rules(parts: &[&Cascade], program: &Program, has_state: HasState<'_>) -> Vec<Option<SavedRule>> {
    let mut joined: Vec<Option<(SavedRule, Vec<EventNumber>)>> = program.rules.iter().map(|_| None).collect();
    for (index, part) in parts.iter().enumerate() {
        for (rule, saved, numbers) in save_rules(part, program, &|rule| has_state(rule, index)) {
            match &mut joined[rule] {
                Some((whole, own_numbers)) => whole.add(own_numbers, saved, numbers),
                first => *first = Some((saved, numbers)),
            }
        }
    }
    joined.into_iter().map(|rule| rule.map(|(saved, _)| saved)).collect()
}

fn text_of<'v>(parts: impl ExactSizeIterator<Item = Value<'v>>) -> String {
    let mut text = String::new();
    join_key(parts, &mut text);
    text
}

impl SavedRule {
    /// It keeps every event, so that they are numbered alike in all parts. Restoring drops those that nothing holds.
    fn with_keys(&self, is_wanted: &dyn Fn(&str) -> bool) -> SavedRule {
        let has_values = |key: &[SavedValue]| is_wanted(&text_of(key.iter().map(SavedValue::value)));
        let has_parts = |key: &[String]| is_wanted(&text_of(key.iter().map(|part| Value::Text(part.into()))));
        let mut own = self.clone();
        own.attempts.retain(|attempt| has_values(&attempt.key));
        for key_times in own.look_behinds.iter_mut().chain(&mut own.suppressions) {
            key_times.times.retain(|(key, _)| has_parts(key));
        }
        own.periods.iter_mut().for_each(|period| period.keys.retain(|key| has_parts(key)));
        own.table.iter_mut().for_each(|table| table.retain(&has_values));
        own
    }

    /// Adds the state of other keys. Each list of numbers has one for each event.
    fn add(&mut self, numbers: &mut Vec<EventNumber>, mut other: SavedRule, other_numbers: Vec<EventNumber>) {
        let (event_offset, sequence_offset) = (self.events.len() as u32, self.sequences.len() as u32);
        other.renumber(|event| event + event_offset, sequence_offset);
        self.sequences.append(&mut other.sequences);
        self.attempts.append(&mut other.attempts);
        if self.stored_names.is_empty() {
            self.stored_names = other.stored_names;
        }

        // Engines do not agree on the numbers of events that timers derive.
        let events = self.events.drain(..).chain(other.events).zip(numbers.drain(..).chain(other_numbers));
        let mut events: Vec<_> = events.enumerate().collect();
        events.sort_by_key(|(_, (event, number))| (event.time, *number));
        let mut places = vec![0; events.len()];
        for (place, (index, (event, number))) in (0..).zip(events) {
            places[index] = place;
            self.events.push(event);
            numbers.push(number);
        }
        self.renumber(|event| places[event as usize], 0);
        self.attempts.sort_by_key(|attempt| attempt.first_event);

        self.counts = std::array::from_fn(|index| self.counts[index] + other.counts[index]);
        self.bad_limits += other.bad_limits;
        self.seen_intervals |= other.seen_intervals;
        self.last_overflow = self.last_overflow.max(other.last_overflow);
        let key_times = self.look_behinds.iter_mut().chain(&mut self.suppressions);
        key_times.zip(other.look_behinds.into_iter().chain(other.suppressions)).for_each(|(own, more)| own.add(more));
        for period in other.periods {
            let Some(own) = self.periods.iter_mut().find(|own| own.end == period.end) else {
                self.periods.push(period);
                continue;
            };
            own.since = own.since.min(period.since);
            own.keys.extend(period.keys);
            own.keys.sort();
        }
        if let (Some(own), Some(more)) = (&mut self.table, other.table) {
            own.merge(*more);
        }
    }

    fn renumber(&mut self, new_index: impl Fn(u32) -> u32, sequence_offset: u32) {
        self.sequences.iter_mut().flatten().for_each(|(event, _)| *event = new_index(*event));
        for SavedAttempt { first_event, state, .. } in &mut self.attempts {
            *first_event = new_index(*first_event);
            let runs = match state {
                SavedState::Runs(runs) => runs,
                SavedState::Combinations { later, .. } => {
                    later.iter_mut().for_each(|(event, _)| *event = new_index(*event));
                    continue;
                }
            };
            for segment in runs.iter_mut().flat_map(|run| &mut run.taken) {
                match segment {
                    SavedSegment::One((event, _)) => *event = new_index(*event),
                    SavedSegment::Range { sequence, .. } | SavedSegment::Slice { sequence, .. } => {
                        *sequence += sequence_offset;
                    }
                }
            }
        }
    }
}

impl SavedKeyTimes {
    fn add(&mut self, other: SavedKeyTimes) {
        self.times.extend(other.times);
        self.times.sort();
        self.forgotten_until = self.forgotten_until.max(other.forgotten_until);
        self.after_sweep = self.after_sweep.max(other.after_sweep);
        self.margin = self.margin.max(other.margin);
    }
}
