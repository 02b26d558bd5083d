//! Carries out the gathered moves of one attempt: files its runs and collects its matches.

use super::choices;
use super::writer::RunWriter;
use crate::engine::matchers::scratch::{Match, Moves, Scratch};
use crate::engine::state::ids::{AttemptRef, RunId};
use crate::engine::state::wait_state::BucketTag;

/// Says whether this was a single step: the attempt had one run, which took one step and is still its only run.
pub fn commit(writer: &mut RunWriter<'_>, scratch: &mut Scratch, attempt: AttemptRef) -> bool {
    let rule = &writer.turn.rule;
    let moves = &mut scratch.moves;
    if !moves.wins.is_empty() {
        choices::settle(moves, writer.runs, rule.automaton);
    }
    moves.stakes.clear();
    if rule.plan().ambiguous && moves.successors.len() > 1 {
        choices::drop_duplicates(moves, &writer.store.history, rule);
    }

    let survivors = collect_matches(writer, moves, &mut scratch.matches, attempt);
    let is_single_step = survivors == 1 && has_one_source_that_moved(writer, moves, attempt);
    let mut successors_start = 0;
    for source in &moves.sources {
        // The record of a source that no longer waits is reused for its first successor.
        let mut vacant = if source.idle == 0 { source.run } else { RunId::NONE };
        for successor in &mut moves.successors[successors_start..source.successors_end] {
            if successor.waiting.branches == 0 {
                continue;
            }
            let mut progress = std::mem::take(successor);
            if is_single_step {
                progress.waiting.tag = writer.loop_tag(progress.waiting.state, &progress.taken);
            }
            writer.put(progress, vacant, attempt);
            vacant = RunId::NONE;
        }
        successors_start = source.successors_end;

        if vacant != RunId::NONE {
            writer.remove(vacant);
        } else if source.idle != 0 {
            let mut waiting = writer.runs[source.run].progress.waiting;
            waiting.branches = source.idle;
            let has_changed = waiting != writer.runs[source.run].progress.waiting;
            if survivors > 0 || (has_changed && waiting.tag == BucketTag::SORTED) {
                // It is no longer the only run of its attempt, or leaves its sorted bucket.
                waiting.tag = BucketTag::NONE;
            }
            writer.set_wait_state(source.run, waiting);
        }
    }
    moves.sources.clear();
    moves.successors.clear();
    writer.note_if_over(attempt);
    is_single_step
}

/// Makes a match of each successor that completes the pattern, and gives how many successors go on waiting.
#[inline]
fn collect_matches(
    writer: &mut RunWriter<'_>,
    moves: &mut Moves,
    matches: &mut Vec<Match>,
    attempt: AttemptRef,
) -> usize {
    let history = &mut writer.store.history;
    let mut survivors = 0;
    for successor in &mut moves.successors {
        let accepting = writer.turn.rule.automaton.state(successor.waiting.state).accepting;
        let has_matched = successor.waiting.branches & accepting != 0;
        successor.waiting.branches &= !accepting;
        if successor.waiting.branches != 0 {
            survivors += 1;
            if has_matched {
                matches.push(Match { attempt, taken: history.copy(&successor.taken) });
            }
        } else if has_matched {
            matches.push(Match { attempt, taken: std::mem::take(&mut successor.taken) });
        } else {
            history.release(std::mem::take(&mut successor.taken));
        }
    }
    survivors
}

/// Whether the moves all come from the attempt's start or from its only run, and that does not also go on waiting.
#[inline]
fn has_one_source_that_moved(writer: &RunWriter<'_>, moves: &Moves, attempt: AttemptRef) -> bool {
    let [source] = moves.sources[..] else { return false };
    let first_run = writer.store.history.events[attempt.first_event].attempt.run();
    source.idle == 0
        && source.run == first_run
        && (first_run == RunId::NONE || writer.runs[first_run].in_attempt.after == RunId::NONE)
}
