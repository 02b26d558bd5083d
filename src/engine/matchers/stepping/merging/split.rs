//! Gives followers their own runs again, or ends them.

use super::{Expansion, Merge};
use crate::compile::plan::needs_own_events;
use crate::engine::matchers::stepping::leaves;
use crate::engine::matchers::stepping::writer::RunWriter;
use crate::engine::state::history::{Segment, TakenEvents};
use crate::engine::state::ids::{AttemptRef, EventId, EventNumber, KeyId, RunId};
use crate::engine::state::progress::Progress;
use crate::engine::state::sequences::Slice;

/// Whether this turn does something to the leader that its followers have to do for themselves.
pub fn must_split(writer: &RunWriter<'_>, leader: EventId) -> bool {
    let (turn, history) = (writer.turn, &writer.store.history);
    let automaton = turn.rule.automaton;
    let needs_followers = |run: &Progress| {
        run.open_branches(automaton).any(|(_, branch, position)| {
            let Some(edge) = position.edge(leaves::fitting(turn, history, run, branch, position)) else { return false };
            let mut registers = run.registers.clone();
            branch.write(&mut registers, run.arrived);
            needs_own_events(edge, automaton, |guard| guard.allows_count(&registers))
        })
    };
    turn.observer.is_some()
        || writer.runs.of_attempt(leader, &history.events).any(|run| needs_followers(&writer.runs[run].progress))
}

/// Gives the followers' new runs. The leader follows no other attempt.
pub fn split(writer: &mut RunWriter<'_>, leader: AttemptRef) -> Vec<RunId> {
    let mut followers = Vec::new();
    for id in writer.runs_of_attempt(leader.first_event) {
        writer.catch_up(id);
        add_runs_of_followers(writer, id, &mut followers);
        writer.runs[id].progress.origin = 0;
    }
    end_followers(writer, leader.first_event);
    let put = |(first_event, progress)| writer.put(progress, RunId::NONE, AttemptRef { first_event, ..leader });
    followers.into_iter().map(put).collect()
}

/// Splits each of the key's leaders whose followers may have taken the event `from` or a later one.
pub fn split_key(writer: &mut RunWriter<'_>, key: KeyId, from: EventNumber) {
    if !writer.runs.merges.schedules.get(key).is_some_and(|schedule| schedule.may_have_followers) {
        return;
    }
    let runs = writer.runs_of_key(key);
    for &id in &runs {
        writer.catch_up(id);
        let run = &writer.runs[id];
        if let Some(member) = writer.runs.merges.member(run.first_event)
            && writer.store.history.latest_number(&run.progress.taken).max(member.uneven_until) >= from
        {
            split(writer, run.attempt());
        }
    }
    let has_leaders = runs.iter().any(|&run| writer.runs.merges.is_merged(writer.runs[run].first_event));
    writer.runs.merges.schedules[key].may_have_followers = has_leaders;
}

/// Adds a copy of the run for each follower, with the follower's events and window.
fn add_runs_of_followers(writer: &mut RunWriter<'_>, id: RunId, followers: &mut Vec<(EventId, Progress)>) {
    let run = &writer.runs[id];
    let Expansion { sequences, runs } =
        Expansion::of(&run.progress, run.first_event, &writer.runs.merges, &writer.store.history);
    let runs: Vec<_> = runs.into_iter().map(|run| (run.first_event, run.own.uncounted_copy(), run.shared)).collect();
    let history = &mut writer.store.history;
    let add_sequence = |takes: Vec<_>| (takes.len(), history.sequences.insert(takes, &mut history.events));
    let sequences: Vec<_> = sequences.into_iter().map(add_sequence).collect();
    for (first_event, own, shared) in runs {
        let mut taken: TakenEvents = history.copy(&own);
        for piece in shared.iter().rev() {
            let (whole_length, sequence) = sequences[piece.sequence];
            let slice = Slice { sequence, start: (whole_length - piece.length) as u32, length: piece.length as u32 };
            taken = history.append(taken, Segment::Slice(slice));
        }
        let first_time = history.events[first_event].time;
        followers
            .push((first_event, Progress { taken, ..run.progress.for_follower(first_time, writer.turn.rule.plan()) }));
    }
    for (_, sequence) in sequences {
        history.sequences.release(sequence, &mut history.events);
    }
}

/// Ends all that follow the attempt, at any remove.
#[inline(never)]
pub fn end_followers(writer: &mut RunWriter<'_>, leader: EventId) {
    let mut unended = writer.runs.merges.members[leader].take().map_or(Vec::new(), |member| member.merges);
    while let Some(mut merge) = unended.pop() {
        if merge.follower != EventId::NONE {
            unended.extend(writer.runs.merges.members[merge.follower].take().into_iter().flat_map(|it| it.merges));
            release(writer, &mut merge);
        }
    }
}

/// Ends one follower. It is the oldest of its tree, so any that followed it are due to end too.
pub fn end_follower(writer: &mut RunWriter<'_>, first_event: EventId) {
    let Some((leader, place)) = writer.runs.merges.member(first_event).and_then(|member| member.leader) else { return };
    end_followers(writer, first_event);
    // The entry stays, since the origins of its leader's earlier merges are found through it.
    let mut merges = std::mem::take(&mut writer.runs.merges.member_mut(leader).merges);
    release(writer, &mut merges[place as usize]);
    writer.runs.merges.member_mut(leader).merges = merges;
}

/// For a follower whose alarm has rung, once every leader has had that instant.
pub fn expire_follower(writer: &mut RunWriter<'_>, first_event: EventId) {
    if !writer.runs.merges.is_follower(first_event) {
        return;
    }
    let Some(window) = writer.turn.rule.plan().merging.as_ref().and_then(|plan| plan.window) else { return };
    let first = &writer.store.history.events[first_event];
    match first.time.saturating_add(window.span) {
        due if due <= writer.turn.now => end_follower(writer, first_event),
        due => writer.runs.alarms.set(writer.turn.timer(due, first.attempt), writer.timers),
    }
}

/// Frees the follower's record and its events.
fn release(writer: &mut RunWriter<'_>, merge: &mut Merge) {
    let first_event = std::mem::take(&mut merge.follower);
    writer.remove(writer.store.history.events[first_event].attempt.run());
    writer.runs.merges.extra_runs -= merge.runs.len() - 1;
    for run in &mut merge.runs {
        writer.store.history.release(std::mem::take(&mut run.taken));
    }
}
