//! Chooses which of one turn's matches are reported, and ends the runs that the rule's `report` says they end.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::merging;
use super::writer::RunWriter;
use crate::compile::rule::Report;
use crate::engine::matchers::scratch::Match;
use crate::engine::notes;
use crate::engine::observer::Cause;
use crate::engine::reporter::Reporter;
use crate::engine::state::events::Take;
use crate::engine::state::history::{History, TakenEvents};
use crate::engine::state::ids::{AttemptRef, EventId, KeyId, LoopSetId, RunId};

/// Reports the matches, those of the oldest attempt first, and leaves the list empty.
pub fn report_matches(writer: &mut RunWriter<'_>, reporter: &mut Reporter<'_>, matches: &mut Vec<Match>) {
    let turn = writer.turn;
    let policy = turn.rule.definition.report;
    let events = &mut writer.store.history.events;
    matches.sort_by_key(|found| events[found.attempt.first_event].event_number);
    for found in matches.iter() {
        events[found.attempt.first_event].has_match = true;
    }

    let mut any_reported = false;
    let mut ended_keys = HashSet::default();
    let mut next_reminders = HashSet::default();
    for of_attempt in matches.chunk_by(|a, b| a.attempt.first_event == b.attempt.first_event) {
        if !writer.store.history.charge(of_attempt.len()) {
            break;
        }
        let attempt = of_attempt[0].attempt;
        let is_ended = match policy {
            // Every match at an event has that event in it.
            Report::Disjoint => any_reported && turn.event.is_some(),
            Report::Serial => ended_keys.contains(&attempt.key),
            Report::Each | Report::All => false,
        };
        let is_reported = !is_ended
            && !reporter.is_muted
            && report_attempt(writer, reporter, of_attempt, any_reported, &mut next_reminders);
        if is_reported {
            any_reported = true;
            // With one match, the set need not be allocated.
            if policy == Report::Serial && matches.len() > 1 {
                ended_keys.insert(attempt.key);
            }
        } else {
            notes::reached(turn, writer.store, attempt, &of_attempt[0].taken);
            notes::closed(turn, writer.store, attempt, Cause::Detection);
            if !writer.has_runs(attempt) {
                reporter.state.tally.ended_by_detection += 1;
            }
        }
        writer.store.history.events[attempt.first_event].has_match = false;
    }
    for found in matches.drain(..) {
        if turn.rule.definition.reminds {
            clear_consumed(writer, &found.taken);
        }
        writer.store.history.release(found.taken);
    }
}

/// Reports the best of one attempt's matches, or each of them under `report all`. Says whether it reported any.
/// `next_reminders` are the runs that outlive this turn's detections.
#[inline]
fn report_attempt(
    writer: &mut RunWriter<'_>,
    reporter: &mut Reporter<'_>,
    matches: &[Match],
    follows_another: bool,
    next_reminders: &mut HashSet<RunId>,
) -> bool {
    let policy = writer.turn.rule.definition.report;
    let attempt = matches[0].attempt;
    let mut is_reported = false;
    for taken in ranked(matches, &writer.store.history) {
        if policy == Report::Disjoint && follows_another && writer.store.history.has_consumed_event(taken) {
            continue;
        }
        reporter.report(writer.turn, writer.store, attempt, taken);
        is_reported = true;
        let mut ended = match policy {
            Report::Disjoint => consume_events(writer, attempt, taken),
            Report::Serial => writer.runs_of_every_attempt(attempt.key),
            Report::Each => writer.runs_of_attempt(attempt.first_event),
            Report::All => continue,
        };
        if writer.turn.rule.definition.reminds {
            next_reminders.extend(ended.iter().filter(|&&run| is_next_reminder(writer, run, attempt, taken)));
            ended.retain(|run| !next_reminders.contains(run));
        }
        end_runs(writer, reporter, ended);
        // The attempt's other matches share its first event, so they end too.
        break;
    }
    is_reported
}

/// Whether the run has just the events of this match, and so waits to report them again.
fn is_next_reminder(writer: &mut RunWriter<'_>, run: RunId, attempt: AttemptRef, taken: &TakenEvents) -> bool {
    writer.catch_up(run);
    let (history, run) = (&writer.store.history, &writer.runs[run]);
    run.first_event == attempt.first_event && history.takes(&run.progress.taken).eq(history.takes(taken))
}

/// A reminder outlives its detection, so its events count as used only for that turn.
fn clear_consumed(writer: &mut RunWriter<'_>, taken: &TakenEvents) {
    let history = &mut writer.store.history;
    for take in history.oldest_first(taken) {
        history.events[take.event].is_consumed = false;
    }
}

/// One attempt's matches by rank, with one for each set of events.
fn ranked<'m>(matches: &'m [Match], history: &History) -> SmallVec<[&'m TakenEvents; 1]> {
    if let [only] = matches {
        return SmallVec::from_buf([&only.taken]);
    }
    let mut ranked: Vec<_> = matches.iter().map(|found| (history.rank_key(&found.taken), &found.taken)).collect();
    ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
    ranked.dedup_by(|(worse, _), (better, _)| worse.event_numbers == better.event_numbers);
    ranked.into_iter().map(|(_, taken)| taken).collect()
}

/// Marks a `disjoint` match's events as used, and gives every run that has taken one of them.
fn consume_events(writer: &mut RunWriter<'_>, attempt: AttemptRef, taken: &TakenEvents) -> Vec<RunId> {
    let takes = writer.store.history.oldest_first(taken);
    merging::split_key(writer, attempt.key, writer.store.history.events[attempt.first_event].event_number);
    let any_shared = mark_consumed(writer, attempt.key, &takes);
    // A shared event does not list its holders.
    let mut runs = if any_shared { writer.runs_of_key(attempt.key) } else { runs_of_holders(writer, &takes) };
    runs.retain(|&run| {
        writer.catch_up(run);
        writer.store.history.has_consumed_event(&writer.runs[run].progress.taken)
    });
    runs
}

/// Says whether any of the events is in a shared loop or a sequence.
#[inline]
fn mark_consumed(writer: &mut RunWriter<'_>, key: KeyId, takes: &[Take]) -> bool {
    let loops = writer.store.keys[key].loops;
    let history = &mut writer.store.history;
    let mut any_shared = false;
    for take in takes {
        let event = &mut history.events[take.event];
        event.is_consumed = true;
        any_shared |= event.is_shared;
        if event.is_shared && loops != LoopSetId::NONE {
            let event_number = event.event_number;
            for loop_events in &mut history.loops[loops] {
                loop_events.consume(event_number, &history.events);
            }
        }
    }
    any_shared
}

/// The runs of the attempts that began with one of the events, or took one later.
#[inline]
fn runs_of_holders(writer: &RunWriter<'_>, takes: &[Take]) -> Vec<RunId> {
    let events = &writer.store.history.events;
    let mut first_events: Vec<EventId> = Vec::new();
    for take in takes {
        first_events.extend_from_slice(events.holders(take.event));
        first_events.push(take.event);
    }
    first_events.sort_unstable();
    first_events.dedup();
    // The record of a holder that has ended may have gone to another rule of this group.
    first_events.retain(|&first| events[first].rule == writer.turn.rule.id());
    first_events.into_iter().flat_map(|first| writer.runs.of_attempt(first, events)).collect()
}

fn end_runs(writer: &mut RunWriter<'_>, reporter: &mut Reporter<'_>, runs: Vec<RunId>) {
    for run in runs {
        let first_event = writer.runs[run].first_event;
        let was_last = writer.end_run(run, Cause::Detection);
        // An attempt with a match of its own is counted when that is reported or passed over.
        if was_last && !writer.store.history.events[first_event].has_match {
            reporter.state.tally.ended_by_detection += 1;
        }
    }
}
