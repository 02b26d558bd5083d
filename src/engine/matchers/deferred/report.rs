//! Finds and reports the matches that one event completes, and ends what the rule's `report` says they end.

use smallvec::SmallVec;

use super::attempts::{Attempts, search_plan_of};
use super::queues::{QueuedEvent, atoms_in};
use super::search::{Search, release_runs};
use crate::compile::automaton::{BranchSet, set_bits};
use crate::compile::rule::Report;
use crate::engine::matchers::guards::{GuardResults, GuardTest};
use crate::engine::matchers::interface::Resources;
use crate::engine::observer::Cause;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{AttemptRef, EventNumber, KeyId};
use crate::engine::state::progress::Progress;
use crate::engine::state::store::Store;
use crate::engine::turn::Turn;

/// Reports the key's matches that end with the event `last`.
pub fn report_matches(
    turn: &Turn<'_>,
    attempts: &mut Attempts,
    resources: &mut Resources<'_>,
    key: KeyId,
    last: QueuedEvent,
) {
    let history = &mut resources.store.history;
    let mut search = Search::new(&turn.rule, search_plan_of(turn), last.event_number, &attempts.queues[key], history);
    // A `where` can turn down any number of combinations, so that work has the same limit as live state.
    let mut refusals_left = resources.reporter.max_attempts;
    while search.depth() > 0 {
        let queues = &attempts.queues[key];
        let history = &mut resources.store.history;
        let Some(entry) = search.next_event(queues) else {
            search.backtrack(queues, history);
            continue;
        };
        let runs = search.take(entry, history);
        if entry.event_number < last.event_number {
            search.descend(entry, runs, queues);
            continue;
        }

        let first = search.first_taken().unwrap_or(entry);
        let attempt = AttemptRef { key, first_event: first.event };
        let mut depth_to_keep = search.depth();
        if let Some(taken) = best_match(turn, resources.store, attempt, &runs) {
            search.mark_end_reached();
            resources.reporter.report(turn, resources.store, attempt, taken);
            end_after_match(turn, attempts, resources, key, first.event_number, taken);
            match turn.rule.definition.report {
                Report::Disjoint | Report::Serial => depth_to_keep = 0,
                Report::Each => depth_to_keep = 1,
                Report::All => {}
            }
        } else if runs.iter().any(|run| accepting_branches(turn, run) != 0) {
            search.mark_end_reached();
            refusals_left = refusals_left.saturating_sub(1);
            if refusals_left == 0 {
                resources.reporter.count_dropped(turn.rule.id(), 1);
            }
        }
        if refusals_left == 0 {
            depth_to_keep = 0;
        }
        release_runs(runs, &mut resources.store.history);
        search.cut_to(depth_to_keep, &mut resources.store.history);
    }
}

#[inline]
fn accepting_branches(turn: &Turn<'_>, run: &Progress) -> BranchSet {
    run.waiting.branches & turn.rule.automaton.state(run.waiting.state).accepting
}

/// The first in rank of the runs that are at the end of the pattern and pass its guards.
fn best_match<'r>(
    turn: &Turn<'_>,
    store: &Store,
    attempt: AttemptRef,
    runs: &'r [Progress],
) -> Option<&'r TakenEvents> {
    let mut matches: SmallVec<[&TakenEvents; 1]> = SmallVec::new();
    let mut results = GuardResults::default();
    for run in runs {
        let branches = &turn.rule.automaton.state(run.waiting.state).branches;
        let mut test = GuardTest { turn, store, attempt, registers: &mut run.registers.clone(), taken: &run.taken };
        if set_bits(accepting_branches(turn, run)).any(|branch| test.passes(&branches[branch].guards, &mut results)) {
            matches.push(&run.taken);
        }
    }
    if matches.len() > 1 {
        matches.sort_by_cached_key(|taken| store.history.rank_key(taken));
    }
    matches.first().copied()
}

/// Ends the attempts that a match ends. A `disjoint` match also takes its events out of the queues.
fn end_after_match(
    turn: &Turn<'_>,
    attempts: &mut Attempts,
    resources: &mut Resources<'_>,
    key: KeyId,
    first_number: EventNumber,
    taken: &TakenEvents,
) {
    let policy = turn.rule.definition.report;
    let history = &resources.store.history;
    let newest_first: Vec<EventNumber> = match policy {
        Report::All => return,
        Report::Each => vec![first_number],
        Report::Disjoint => history.takes(taken).map(|take| history.events[take.event].event_number).collect(),
        Report::Serial => attempts.queues[key].starts.iter().rev().map(|start| start.event_number).collect(),
    };
    for &event_number in newest_first.iter().rev() {
        let was_waiting = attempts.end(turn, resources.store, key, event_number, Cause::Detection);
        if was_waiting && event_number != first_number {
            resources.reporter.state.tally.ended_by_detection += 1;
        }
    }
    if policy == Report::Disjoint {
        for atom in atoms_in(search_plan_of(turn).continuing) {
            for &event_number in newest_first.iter().rev() {
                attempts.queues[key].remove_for(atom, event_number, &mut resources.store.history.events);
            }
        }
    }
}
