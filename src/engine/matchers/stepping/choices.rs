//! Thins out the moves of one attempt: it closes the branches that lost a choice, and drops duplicate successors.

use smallvec::SmallVec;

use super::runs::Runs;
use crate::compile::automaton::{Automaton, BranchSet, StateId};
use crate::engine::matchers::scratch::{Moves, Win};
use crate::engine::state::history::History;
use crate::engine::state::ids::RunId;
use crate::engine::state::progress::{DECIDED, Progress};
use crate::engine::state::rank::Ranking;
use crate::engine::turn::CompiledRule;

/// The arms that won `choice`. `wins` is sorted.
fn winners(wins: &[Win], choice: i64) -> impl Iterator<Item = u32> {
    let from = wins.partition_point(|win| win.choice < choice);
    wins[from..].iter().take_while(move |win| win.choice == choice).map(|win| win.arm)
}

/// Closes the branches of sources and successors that lost a choice, and marks those choices as decided.
pub fn settle(moves: &mut Moves, runs: &mut Runs, automaton: &Automaton) {
    let Moves { sources, successors, wins, stakes, .. } = moves;
    wins.sort_unstable();
    wins.dedup();
    for stake in stakes {
        let loses_to = |arm| if stake.has_finished { arm < stake.arm } else { arm != stake.arm };
        if winners(wins, stake.choice).any(loses_to) {
            successors[stake.successor].waiting.branches &= !stake.branches;
        }
    }
    for source in sources {
        if source.run == RunId::NONE || source.idle == 0 {
            continue;
        }
        let run = &mut runs[source.run].progress;
        for (bit, branch, position) in automaton.waiting(run.waiting.state, source.idle) {
            let choice_id = |index: u32| run.registers[automaton.registers + branch.choices[index as usize] as usize];
            if position.idle.arms.iter().any(|own| winners(wins, choice_id(own.choice)).any(|arm| arm != own.arm)) {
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
    for choice in &mut run.registers[automaton.registers..] {
        if winners(wins, *choice).next().is_some() {
            *choice = DECIDED;
        }
    }
}

/// All that decides which events a run will take from now on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Future {
    state: StateId,
    branches: BranchSet,
    /// The counts and times that still matter, then the choices.
    registers: Vec<i64>,
}

impl Future {
    /// Choices from `first_new_choice` on have only this run in them, so they all count as the same.
    fn of(run: &Progress, automaton: &Automaton, first_new_choice: i64) -> Future {
        let live = automaton.state(run.waiting.state).live_registers.iter().map(|&id| run.registers[id.index()]);
        let choices = run.registers[automaton.registers..].iter().map(|&choice| choice.min(first_new_choice));
        Future { state: run.waiting.state, branches: run.waiting.branches, registers: live.chain(choices).collect() }
    }
}

/// Of successors with the same events and the same future, only the first in rank could ever be
/// reported. Keeping the rest would double the runs of `(A+)+` at every event.
pub fn drop_duplicates(moves: &mut Moves, history: &History, rule: &CompiledRule<'_>) {
    // The states of a split arrival share their new choices, so those are not interchangeable.
    if rule.automaton.has_split_states {
        return;
    }
    let successors = &mut moves.successors;
    let mut futures = Vec::new();
    for (index, run) in successors.iter().enumerate() {
        // Matches are ranked when they are reported, and most never are.
        if run.waiting.branches & !rule.automaton.state(run.waiting.state).accepting != 0 {
            futures.push((Future::of(run, rule.automaton, moves.last_earlier_choice + 1), index));
        }
    }
    futures.sort_unstable();
    for alike in futures.chunk_by(|(a, _), (b, _)| a == b).filter(|alike| alike.len() > 1) {
        let mut kept: SmallVec<[usize; 4]> = SmallVec::new();
        for &(_, index) in alike {
            let is_duplicate = |ranking: &Ranking| {
                ranking.by_events.is_eq() && (!rule.plan().guards_read_labels || ranking.by_atoms.is_eq())
            };
            let rank_against = |other: usize| history.rank(&successors[index].taken, &successors[other].taken);
            let place = kept.partition_point(|&other| rank_against(other).order().is_ge());
            if place > 0 && is_duplicate(&rank_against(kept[place - 1])) {
                successors[index].waiting.branches = 0;
            } else if place < kept.len() && is_duplicate(&rank_against(kept[place])) {
                successors[std::mem::replace(&mut kept[place], index)].waiting.branches = 0;
            } else {
                kept.insert(place, index);
            }
        }
    }
}
