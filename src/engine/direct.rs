//! The commonest move, made in place: a run with one way on, and no rival, takes one step.
//!
//! There is then nothing to fork and no race to settle, so the moves need not be gathered first.
//! This does what `step` and `commit` would.

use super::detector::Turn;
use super::report::Match;
use super::runs::{Progress, RunId, Stance};
use super::step::Owner;
use super::trails::{Take, Trail};
use crate::compile::automaton::{Edge, Position, StateId, Way, Ways};

pub struct Direct<'a> {
    way: &'a Way,
    position: &'a Position,
    edge: &'a Edge,
    target: StateId,
}

impl<'a> Turn<'a> {
    /// The one step that is open on these ways, if there is just one.
    #[inline]
    pub fn direct(&self, state: StateId, ways: Ways) -> Option<Direct<'a>> {
        if !self.machine.plan.steps_in_place || !ways.is_power_of_two() || self.observer.is_some() {
            return None;
        }
        let way = &self.automaton.state(state).ways[ways.trailing_zeros() as usize];
        let position = &self.automaton.positions[way.position? as usize];
        let ([_], [edge]) = (&position.leaves[..], &position.edges[..]) else { return None };
        let [target] = &edge.arrival.targets[..] else { return None };
        Some(Direct { way, position, edge, target: target.state })
    }

    /// Says whether the run just went round its loop.
    #[inline]
    pub fn visit_directly(&mut self, id: RunId, direct: &Direct<'_>, owner: Owner) -> bool {
        let run = &self.live.runs.records[id].progress;
        if self.fitting(run, direct.way, direct.position) != 0 {
            let stance = run.stance;
            return self.step_in_place(id, direct, owner) && self.live.runs.records[id].progress.stance == stance;
        }
        if self.cause_to_close(run, direct.way, direct.position).is_some() {
            self.remove(id);
        }
        false
    }

    /// Starts an attempt if the pattern's start is a direct step, and says whether it is.
    #[inline]
    pub fn start_directly(&mut self, owner: Owner) -> bool {
        let [start] = &self.automaton.start.targets[..] else { return false };
        let [way] = &self.automaton.state(start.state).ways[..] else { return false };
        let Some(direct) = self.direct(start.state, 1).filter(|_| way.guards.is_empty()) else { return false };
        if direct.edge.takes.iter().all(|&atom| self.may_fit(atom) && self.fits_run(atom, &Trail::default())) {
            let id = self.live.runs.add(owner.key, owner.attempt, &mut self.live.trails.held);
            let run = &mut self.live.runs.records[id];
            (run.seen, run.progress.arrived) = (self.scratch.turn, self.now);
            run.progress.registers.clear();
            run.progress.registers.resize(self.automaton.registers, 0);
            self.step_in_place(id, &direct, owner);
        }
        true
    }

    /// Says whether the run lives on with no match.
    #[inline]
    fn step_in_place(&mut self, id: RunId, direct: &Direct<'_>, owner: Owner) -> bool {
        let run = &mut self.live.runs.records[id].progress;
        direct.way.write(&mut run.registers, run.arrived);
        run.arrived = self.now;
        if self.automaton.has_races {
            // The races that it was in have no other runner, which is as good as their being decided.
            run.registers.truncate(self.automaton.registers);
            for inherited in &direct.edge.arrival.races {
                self.live.last_race += 1;
                run.registers.push(if inherited.is_some() { 0 } else { self.live.last_race });
            }
        }
        if let (Some(event), &[atom]) = (self.event, &direct.edge.takes[..]) {
            let (trail, event) = (std::mem::take(&mut run.trail), self.hold(event));
            self.live.runs.records[id].progress.trail = self.take(trail, Take { event, atom }, owner);
        }

        self.begin_moves();
        let run @ Progress { registers, trail, .. } = &self.live.runs.records[id].progress;
        let arrived = self.stance_in(direct.target, registers, trail, owner);
        let accepting = self.automaton.state(direct.target).accepting;
        let ways = arrived.ways & !accepting;
        let stance = Stance { ways, riding: self.loop_to_ride(direct.target, &run.trail), ..arrived };
        if ways != arrived.ways {
            let trail = self.live.trails.copy(&self.live.runs.records[id].progress.trail);
            self.scratch.matches.push(Match { owner, trail });
        }
        if ways == 0 {
            self.remove(id);
        } else {
            self.file(id, stance);
        }
        ways != 0 && ways == arrived.ways
    }
}
