//! Thins out the moves of one attempt: the losers of races go, and so do needless twins.

use super::detector::Turn;
use super::runs::Progress;
use super::slab::NONE;
use super::step::Moves;
use crate::compile::automaton::Ways;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Win {
    pub race: i64,
    pub lane: u32,
}

/// Some ways of a successor stay open only if a race goes well for their lane.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub successor: usize,
    pub race: i64,
    pub lane: u32,
    pub ways: Ways,
    /// They finished their lane, and yield only to one written earlier. Otherwise they stood idle,
    /// and yield to any other.
    pub tie: bool,
}

/// The lanes that won `race`. `wins` is sorted.
fn winners(wins: &[Win], race: i64) -> impl Iterator<Item = u32> {
    let from = wins.partition_point(|win| win.race < race);
    wins[from..].iter().take_while(move |win| win.race == race).map(|win| win.lane)
}

impl Turn<'_> {
    pub fn settle_races(&mut self) {
        let Moves { sources, successors, wins, claims, .. } = &mut self.scratch.moves;
        let automaton = self.automaton;
        wins.sort_unstable();
        wins.dedup();
        for claim in claims.iter() {
            if winners(wins, claim.race).any(|lane| if claim.tie { lane < claim.lane } else { lane != claim.lane }) {
                successors[claim.successor].stance.ways &= !claim.ways;
            }
        }
        let forget_decided = |run: &mut Progress| {
            let decided = |race: &&mut i64| winners(wins, **race).next().is_some();
            run.registers[automaton.registers..].iter_mut().filter(decided).for_each(|race| *race = 0);
        };
        for source in sources.iter_mut().filter(|source| source.run != NONE && source.idle != 0) {
            let run = &mut self.live.runs.records[source.run].progress;
            for (bit, way, position) in automaton.waiting(run.stance.state, source.idle) {
                let race = |index: u32| run.registers[automaton.registers + way.races[index as usize] as usize];
                if position.idle.lanes.iter().any(|own| winners(wins, race(own.race)).any(|lane| lane != own.lane)) {
                    source.idle &= !bit;
                }
            }
            forget_decided(run);
        }
        successors.iter_mut().for_each(forget_decided);
        wins.clear();
    }

    /// Of successors with the same events and the same future, only the first in rank could ever be
    /// reported. Keeping the rest would double the runs of `(A+)+` at every event.
    pub fn drop_twins(&mut self) {
        let first_new_race = self.scratch.moves.races_before + 1;
        let (automaton, successors) = (self.automaton, &mut self.scratch.moves.successors);
        let future = |run: &Progress| {
            let own = automaton.state(run.stance.state).live_registers.iter().map(|&id| run.registers[id as usize]);
            let races = run.registers[automaton.registers..].iter().map(|&race| race.min(first_new_race));
            (run.stance.state, run.stance.ways, own.chain(races).collect::<Vec<_>>())
        };
        // The states of a split arrival share their new races, so those are not interchangeable.
        let comparable = |run: &Progress| run.stance.ways != 0 && !automaton.has_split_states;
        let mut futures: Vec<_> = (successors.iter().enumerate())
            .filter(|(_, run)| comparable(run))
            .map(|(id, run)| (future(run), id))
            .collect();
        futures.sort_unstable();
        for alike in futures.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
            let mut ranked: Vec<_> =
                alike.iter().map(|&(_, id)| (self.live.trails.rank(&successors[id].trail), id)).collect();
            ranked.sort_unstable();
            for [(better, _), (worse, id)] in ranked.array_windows() {
                if better.places == worse.places && (!self.machine.plan.guards_read_labels || better == worse) {
                    successors[*id].stance.ways = 0;
                }
            }
        }
    }
}
