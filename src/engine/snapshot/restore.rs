//! Rebuilds an engine's state from a snapshot, for the same rules or for changed ones.
//!
//! The functions for one rule give `None` if its saved state is inconsistent.

use foldhash::HashSet;

use super::changes::Changes;
use super::edit::Edit;
use super::format::{SavedAttempt, SavedKeyTimes, SavedRule, SavedState, SavedStep, Snapshot, SnapshotError};
use super::restore_runs::RunRestorer;
use super::table_format::SavedTable;
use super::{tables, totals};
use crate::compile::rule::Rule;
use crate::compile::{Program, RuleId, key_fingerprint, look_behind_fingerprint, suppress_fingerprint};
use crate::engine::cascade::{Cascade, Outputs};
use crate::engine::matchers::{AnyMatcher, DeferredSearch, Matcher, QueuedEvent, RunWriter};
use crate::engine::runner::RuleRunner;
use crate::engine::state::events::EventStore;
use crate::engine::state::ids::{AttemptRef, EventId, EventNumber};
use crate::engine::state::key_text::join_key;
use crate::engine::state::key_times::KeyTimes;
use crate::engine::state::rule::Tally;
use crate::engine::state::store::Store;
use crate::engine::turn::{CompiledRule, Turn};
use crate::engine::versions::fetch_suppressions;
use crate::event::{Path, Schema, Value};

pub(super) const INCONSISTENT: SnapshotError =
    SnapshotError::Damaged("its parts do not agree with each other or with its rules");

/// Fills a new engine's state. It leaves [`Changes::finishing`] empty.
pub fn restore(cascade: &mut Cascade, program: &Program, snapshot: &Snapshot) -> Result<Changes, SnapshotError> {
    let edit = Edit::new(program, snapshot)?;
    let mut changes = Changes::default();
    let mut seen = HashSet::default();
    cascade.clock = snapshot.clock;
    for saved in &snapshot.rules {
        if !seen.insert((&*saved.name, saved.edition)) {
            return Err(INCONSISTENT);
        }
        let successor = edit.successor(saved);
        let current = edit.current(&saved.name);
        let own_definition = match saved.edition {
            None => edit.old_rule(&saved.name),
            Some(_) => successor.map(|version| (&program.rules[version], &program.schema)),
        };
        let key_parts = own_definition.map(|(rule, _)| rule.key.len());
        if !saved.is_consistent(key_parts) {
            return Err(INCONSISTENT);
        }
        match current {
            Some(current) => add_counts(cascade, current, saved),
            None if saved.edition.is_none() => changes.removed.push(saved.name.clone()),
            None => {}
        }
        if let (Some(definition), Some(current)) = (own_definition, current) {
            add_remembered(cascade, program, saved, definition, current, successor);
        }
        if let (Some(table), Some(current)) = (&saved.table, current)
            && program.rules[current].is_table()
            && edit.is_unchanged(&saved.name)
        {
            set_table(cascade, program, current, table).ok_or(INCONSISTENT)?;
        }
        match successor {
            Some(rule) => add_waiting(cascade, program, rule, saved).ok_or(INCONSISTENT)?,
            None => count_ended(&mut changes.ended, saved),
        }
    }
    cascade.tables.look_for_news();
    for name in program.current_rules().map(|rule| &rule.name) {
        let list = match seen.contains(&(name, None)) {
            false => &mut changes.added,
            true if edit.is_unchanged(name) => &mut changes.kept,
            true => &mut changes.changed,
        };
        list.push(name.clone());
    }
    Ok(changes)
}

fn count_ended(ended: &mut Vec<(String, u64)>, saved: &SavedRule) {
    let count = saved.attempts.len() as u64;
    if count == 0 {
        return;
    }
    match ended.iter_mut().find(|(name, _)| *name == saved.name) {
        Some((_, total)) => *total += count,
        None => ended.push((saved.name.clone(), count)),
    }
}

/// For state that an engine with the same program has just saved.
pub(super) fn add_rule(cascade: &mut Cascade, program: &Program, rule: RuleId, saved: &SavedRule) {
    add_counts(cascade, rule, saved);
    add_remembered(cascade, program, saved, (&program.rules[rule], &program.schema), rule, None);
    add_waiting(cascade, program, rule, saved).expect("it was just saved");
    if let Some(table) = &saved.table {
        set_table(cascade, program, rule, table).expect("it was just saved");
    }
}

pub(super) fn set_table(cascade: &mut Cascade, program: &Program, rule: RuleId, saved: &SavedTable) -> Option<()> {
    let contents = tables::restore(saved, &program.rules[rule], &program.schema)?;
    cascade.tables[cascade.rules[rule].table].contents = contents;
    cascade.finish_table_turn(rule, program, &mut Outputs::to(&mut |_| {}));
    Some(())
}

/// Adds the rule's attempts.
pub(super) fn add_waiting(cascade: &mut Cascade, program: &Program, rule: RuleId, saved: &SavedRule) -> Option<()> {
    cascade.rules[rule].seen_intervals |= saved.seen_intervals;
    let mut outputs = Outputs { sink: &mut |_| {}, observer: None, tables: None };
    let (turn, mut runner) = cascade.begin_turn(rule.into(), None, program, &mut outputs);
    let stored = &mut runner.resources.store.history.events;
    let events = add_events(&turn.rule, stored, saved);
    let latest_number = events.iter().map(|&event| stored[event].event_number).max().unwrap_or(EventNumber::START);
    runner.resources.reporter.state.event_number = turn.event_number.max(latest_number);
    if !saved.attempts.is_empty() {
        add_attempts(&turn, &mut runner, saved, &events)?;
    }
    for event in events {
        runner.resources.store.history.events.release(event);
    }
    runner.finish();
    Some(())
}

pub(super) fn add_counts(cascade: &mut Cascade, rule: RuleId, saved: &SavedRule) {
    let [detections, suppressed, keyless, ended_by_detection, dropped] = saved.counts;
    let bad_limits = saved.bad_limits;
    cascade.rules[rule].tally +=
        Tally { detections, suppressed, keyless, ended_by_detection, dropped, bad_limits, waiting: 0, rows: 0 };
    if let Some(time) = saved.last_overflow {
        cascade.last_overflow.insert(rule, time);
    }
}

/// What a look-behind or `suppress` remembers goes to the `current` version if that has the same clause and key. Otherwise
/// only the attempts' own version still needs what `suppress` does. Open periods go to any version with the same key, so
/// that they have no second attempt.
pub(super) fn add_remembered(
    cascade: &mut Cascade,
    program: &Program,
    saved: &SavedRule,
    (old, old_schema): (&Rule, &Schema),
    current: RuleId,
    own_version: Option<RuleId>,
) {
    let new = &program.rules[current];
    let old_behinds = || old.look_behinds.iter().zip(&saved.look_behinds).filter(|_| saved.edition.is_none());
    for (behind, key_times) in new.look_behinds.iter().zip(&mut cascade.rules[current].look_behinds) {
        let wanted = look_behind_fingerprint(new, behind, &program.schema);
        if let Some((_, saved)) =
            old_behinds().find(|(behind, _)| look_behind_fingerprint(old, behind, old_schema) == wanted)
        {
            merge_key_times(key_times, saved);
        }
    }
    if let Some(periods) = &mut cascade.rules[current].periods
        && key_fingerprint(old, old_schema) == key_fingerprint(new, &program.schema)
    {
        let mut text = String::new();
        for period in &saved.periods {
            for parts in &period.keys {
                join_key(parts.iter().map(|part| Value::Text(part.into())), &mut text);
                periods.add(&text, period.since, period.end);
            }
        }
    }
    let Some(saved) = &saved.suppressions else { return };
    let is_clause_kept = suppress_fingerprint(old, old_schema) == suppress_fingerprint(new, &program.schema);
    let Some(holder) = (if is_clause_kept { Some(current) } else { own_version }) else { return };
    fetch_suppressions(holder, &mut cascade.rules, program);
    if let Some(key_times) = &mut cascade.rules[holder].suppressions {
        merge_key_times(key_times, saved);
    }
}

/// A key that has a time already keeps the later one.
pub(super) fn merge_key_times(key_times: &mut KeyTimes, saved: &SavedKeyTimes) {
    let mut text = String::new();
    for (parts, time) in &saved.times {
        join_key(parts.iter().map(|part| Value::Text(part.into())), &mut text);
        let known = key_times.times.entry(text.as_str().into()).or_insert(*time);
        *known = (*known).max(*time);
    }
    key_times.forgotten_until = key_times.forgotten_until.max(saved.forgotten_until);
    key_times.after_sweep = key_times.after_sweep.max(saved.after_sweep as usize);
    key_times.margin = key_times.margin.max(saved.margin);
}

/// Stores the saved events, each with one reference, and gives their ids. A field that was not saved is missing.
fn add_events(rule: &CompiledRule<'_>, stored: &mut EventStore, saved: &SavedRule) -> Vec<EventId> {
    let column_of = |path: &Path| saved.fields.iter().position(|saved_path| *saved_path == SavedStep::of(path));
    let mut columns = Vec::new();
    for field in &rule.plan().kept_fields {
        let path = &rule.program.schema.paths()[field.index()];
        // Before version 4, a tag was saved in place of the whole event.
        columns.push(column_of(path).or_else(|| column_of(&Path::default()).filter(|_| *path == Path::of_tag())));
    }
    let mut ids = Vec::with_capacity(saved.events.len());
    for (event, event_number) in saved.events.iter().zip((1..).map(EventNumber)) {
        let values = columns.iter().map(|column| match column.and_then(|column| event.values.get(column)) {
            Some(saved) => saved.value(),
            None => Value::Missing,
        });
        let began = event.time.saturating_sub(event.length);
        ids.push(stored.insert(rule.id(), event_number, began, event.time, values));
    }
    ids
}

/// `events` has the id of each saved event.
fn add_attempts(turn: &Turn<'_>, runner: &mut RuleRunner<'_>, saved: &SavedRule, events: &[EventId]) -> Option<()> {
    let mut run_restorer = RunRestorer::new(turn.rule.automaton, saved, events);
    let mut keys = Vec::with_capacity(saved.attempts.len());
    for saved_attempt in &saved.attempts {
        let attempt = add_key(&turn.rule, runner.resources.store, saved_attempt, events)?;
        if let Some(saved_totals) = &saved_attempt.totals {
            let totals = totals::restore(saved_totals, &turn.rule)?;
            runner.resources.store.history.events.set_totals(attempt.first_event, totals);
        }
        match &saved_attempt.state {
            SavedState::Runs(saved_runs) if let AnyMatcher::SlidingWindow(matcher) = runner.matcher => {
                matcher
                    .restore(turn, runner.resources.store, attempt, || run_restorer.events_of(saved_runs.first()?))?;
            }
            SavedState::Runs(saved_runs) => {
                let mut writer = RunWriter::new(turn, runner.matcher.runs_mut()?, &mut runner.resources);
                run_restorer.add_runs(&mut writer, attempt, saved_runs)?;
            }
            SavedState::Combinations { first_fits, later } => {
                let AnyMatcher::DeferredSearch(matcher) = runner.matcher else { return None };
                let stored = &mut runner.resources.store.history.events;
                add_combinations(matcher, stored, attempt, *first_fits, later, events)?;
            }
        }
        keys.push(attempt.key);
    }
    run_restorer.finish(&mut runner.resources.store.history);
    for key in keys {
        runner.matcher.tidy_key(turn, &mut runner.resources, key);
    }
    Some(())
}

/// Finds or makes the record of an attempt's key.
fn add_key(rule: &CompiledRule<'_>, store: &mut Store, saved: &SavedAttempt, events: &[EventId]) -> Option<AttemptRef> {
    if saved.key.len() != rule.definition.key.len() {
        return None;
    }
    let first_event = *events.get(saved.first_event as usize)?;
    let values = || saved.key.iter().map(|value| value.value());
    let mut text = String::new();
    let types = join_key(values(), &mut text)?;
    store.history.events.set_key(first_event, types, values());
    let hash = store.keys.hash(rule.id(), &text);
    let key = store.keys.find(rule.id(), &text, hash).unwrap_or_else(|| store.keys.insert(rule.id(), &text, hash));
    Some(AttemptRef { key, first_event })
}

/// See [`SavedState::Combinations`].
fn add_combinations(
    matcher: &mut DeferredSearch,
    stored: &mut EventStore,
    attempt: AttemptRef,
    first_fits: u64,
    later: &[(u32, u64)],
    events: &[EventId],
) -> Option<()> {
    let start = QueuedEvent {
        event_number: stored[attempt.first_event].event_number,
        event: attempt.first_event,
        fits: first_fits,
    };
    matcher.attempts.open(attempt.key, start, stored);
    let queues = &mut matcher.attempts.queues[attempt.key];
    for &(index, fits) in later {
        let event = *events.get(index as usize)?;
        let event_number = stored[event].event_number;
        let is_in_order =
            queues.by_atom.iter().filter_map(|queue| queue.back()).all(|newest| newest.event_number < event_number);
        if !is_in_order {
            return None;
        }
        queues.push(QueuedEvent { event_number, event, fits }, fits, stored);
    }
    Some(())
}
