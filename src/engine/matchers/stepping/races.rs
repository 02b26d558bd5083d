//! Thins out the moves of one attempt: it closes the ways that lost a race, and drops duplicate successors.

use super::runs::Runs;
use crate::compile::automaton::{Automaton, StateId, Ways};
use crate::engine::matchers::scratch::{Moves, Win};
use crate::engine::state::history::History;
use crate::engine::state::ids::RunId;
use crate::engine::state::progress::{DECIDED, Progress};
use crate::engine::turn::CompiledRule;

/// The lanes that won `race`. `wins` is sorted.
fn winners(wins: &[Win], race: i64) -> impl Iterator<Item = u32> {
    let from = wins.partition_point(|win| win.race < race);
    wins[from..].iter().take_while(move |win| win.race == race).map(|win| win.lane)
}

/// Closes the ways of sources and successors that lost a race, and marks those races as decided.
pub fn settle(moves: &mut Moves, runs: &mut Runs, automaton: &Automaton) {
    let Moves { sources, successors, wins, stakes, .. } = moves;
    wins.sort_unstable();
    wins.dedup();
    for stake in stakes {
        let loses_to = |lane| if stake.has_finished { lane < stake.lane } else { lane != stake.lane };
        if winners(wins, stake.race).any(loses_to) {
            successors[stake.successor].waiting.ways &= !stake.ways;
        }
    }
    for source in sources {
        if source.run == RunId::NONE || source.idle == 0 {
            continue;
        }
        let run = &mut runs[source.run].progress;
        for (bit, way, position) in automaton.waiting(run.waiting.state, source.idle) {
            let race_id = |index: u32| run.registers[automaton.registers + way.races[index as usize] as usize];
            if position.idle.lanes.iter().any(|own| winners(wins, race_id(own.race)).any(|lane| lane != own.lane)) {
                source.idle &= !bit;
            }
        }
        mark_decided(run, wins, automaton);
    }
    for successor in successors {
        mark_decided(successor, wins, automaton);
    }
    wins.clear();
}

#[inline]
fn mark_decided(run: &mut Progress, wins: &[Win], automaton: &Automaton) {
    for race in &mut run.registers[automaton.registers..] {
        if winners(wins, *race).next().is_some() {
            *race = DECIDED;
        }
    }
}

/// All that decides which events a run will take from now on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Future {
    state: StateId,
    ways: Ways,
    /// The counts and times that still matter, then the races.
    registers: Vec<i64>,
}

impl Future {
    /// Races from `first_new_race` on have only this run in them, so they all count as the same.
    fn of(run: &Progress, automaton: &Automaton, first_new_race: i64) -> Future {
        let live = automaton.state(run.waiting.state).live_registers.iter().map(|&id| run.registers[id as usize]);
        let races = run.registers[automaton.registers..].iter().map(|&race| race.min(first_new_race));
        Future { state: run.waiting.state, ways: run.waiting.ways, registers: live.chain(races).collect() }
    }
}

/// Of successors with the same events and the same future, only the first in rank could ever be
/// reported. Keeping the rest would double the runs of `(A+)+` at every event.
pub fn drop_duplicates(moves: &mut Moves, history: &History, rule: &CompiledRule<'_>) {
    // The states of a split arrival share their new races, so those are not interchangeable.
    if rule.automaton.has_split_states {
        return;
    }
    let successors = &mut moves.successors;
    let mut futures = Vec::new();
    for (index, run) in successors.iter().enumerate() {
        if run.waiting.ways != 0 {
            futures.push((Future::of(run, rule.automaton, moves.last_earlier_race + 1), index));
        }
    }
    futures.sort_unstable();
    for alike in futures.chunk_by(|(a, _), (b, _)| a == b).filter(|alike| alike.len() > 1) {
        let mut ranked: Vec<_> =
            alike.iter().map(|&(_, index)| (history.rank(&successors[index].taken), index)).collect();
        ranked.sort_unstable();
        for [(better, _), (worse, index)] in ranked.array_windows() {
            if better.places == worse.places && (!rule.plan().guards_read_labels || better == worse) {
                successors[*index].waiting.ways = 0;
            }
        }
    }
}
