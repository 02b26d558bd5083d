//! Carries out the moves of one attempt: files its runs, sets their alarms and notes its matches.

use super::agenda::{NEVER, Wake};
use super::detector::{Store, Turn};
use super::observe::{Cause, Note};
use super::report::Match;
use super::runs::{Progress, RunId, Stance};
use super::slab::NONE;
use super::step::Owner;
use super::trails::{Piece, Trail};
use crate::compile::automaton::StateId;
use crate::compile::expr::{Scope, Subject};
use crate::compile::plan::Probe;

impl Turn<'_> {
    /// Says whether the attempt had one run, which took one step and is still its only run.
    pub fn commit(&mut self, owner: Owner) -> bool {
        if !self.scratch.moves.wins.is_empty() {
            self.settle_races();
        }
        self.scratch.moves.claims.clear();
        if self.machine.plan.ambiguous && self.scratch.moves.successors.len() > 1 {
            self.drop_twins();
        }

        let mut survivors = 0;
        for index in 0..self.scratch.moves.successors.len() {
            let successor = &mut self.scratch.moves.successors[index];
            let accepting = self.automaton.state(successor.stance.state).accepting;
            let accepts = successor.stance.ways & accepting != 0;
            successor.stance.ways &= !accepting;
            let survives = successor.stance.ways != 0;
            survivors += usize::from(survives);
            let trails = &mut self.live.trails;
            match (accepts, survives) {
                (true, true) => self.scratch.matches.push(Match { owner, trail: trails.copy(&successor.trail) }),
                (true, false) => {
                    self.scratch.matches.push(Match { owner, trail: std::mem::take(&mut successor.trail) })
                }
                (false, false) => trails.release(std::mem::take(&mut successor.trail)),
                (false, true) => {}
            }
        }

        let only_run = self.live.trails.held.events[owner.attempt].runs;
        let alone =
            |run: RunId| run == only_run && (run == NONE || self.live.runs.records[run].in_attempt.after == NONE);
        let replaced =
            survivors == 1 && matches!(self.scratch.moves.sources[..], [only] if only.idle == 0 && alone(only.run));
        let mut next_successor = 0;
        for index in 0..self.scratch.moves.sources.len() {
            let source = self.scratch.moves.sources[index];
            let mut vacant = if source.idle == 0 { source.run } else { NONE };
            while next_successor < source.successors_end {
                let mut progress = std::mem::take(&mut self.scratch.moves.successors[next_successor]);
                next_successor += 1;
                if progress.stance.ways != 0 {
                    progress.stance.riding =
                        if replaced { self.loop_to_ride(progress.stance.state, &progress.trail) } else { 0 };
                    self.place(progress, std::mem::replace(&mut vacant, NONE), owner);
                }
            }
            if vacant != NONE {
                self.remove(vacant);
            } else if source.idle != 0 {
                let was = self.live.runs.records[source.run].progress.stance;
                self.restance(
                    source.run,
                    Stance { ways: source.idle, riding: if survivors > 0 { 0 } else { was.riding }, ..was },
                );
            }
        }
        self.scratch.moves.sources.clear();
        self.scratch.moves.successors.clear();
        self.note_if_over(owner);
        replaced
    }

    /// What [`Stance::riding`] is for the only run of an attempt.
    #[inline]
    pub fn loop_to_ride(&self, state: StateId, trail: &Trail) -> u16 {
        let (Piece::Stretch(stretch), plan) = (trail.last, &self.machine.plan) else { return 0 };
        // Going round would change the value that the run is indexed by.
        let labels = &plan.loops[stretch.tape as usize].labels;
        let indexed_by_loop = plan.probe(state).is_some_and(|probe| labels.contains(&probe.label));
        if stretch.whole && !indexed_by_loop { u16::from(stretch.tape) + 1 } else { 0 }
    }

    /// Files `progress` in the run `vacant`, which it replaces, or else in a new run.
    #[inline]
    pub fn place(&mut self, mut progress: Progress, vacant: RunId, owner: Owner) {
        let Store { runs, trails, .. } = &mut *self.live;
        let id = if vacant == NONE { runs.add(owner.key, owner.attempt, &mut trails.held) } else { vacant };
        let run = &mut runs.records[id];
        let stance = std::mem::replace(&mut progress.stance, run.progress.stance);
        run.seen = self.scratch.turn;
        trails.release(std::mem::replace(&mut run.progress, progress).trail);
        self.file(id, stance);
    }

    /// Puts a run that has just taken a step where later events and instants will find it.
    #[inline]
    pub fn file(&mut self, id: RunId, stance: Stance) {
        self.restance(id, stance);
        if !self.machine.plan.probes.is_empty() {
            self.live.runs.leave_index(id);
            let run = &self.live.runs.records[id];
            let entry = self.machine.plan.probe(stance.state).and_then(|Probe { label, attribute }| {
                let scope = self.scope(&run.progress.trail);
                self.live
                    .runs
                    .index_entry(self.live.keys.records[run.key].hash, &scope.read(Subject::Label(label), attribute))
            });
            entry.into_iter().for_each(|entry| self.live.runs.join_index(id, entry));
        }
        self.set_alarm(id);
    }

    #[inline]
    fn restance(&mut self, id: RunId, stance: Stance) {
        let Store { runs, keys, .. } = &mut *self.live;
        if runs.records[id].progress.stance != stance {
            let key = &mut keys.records[runs.records[id].key];
            runs.leave_bucket(id, key);
            runs.records[id].progress.stance = stance;
            runs.join_bucket(id, key);
        }
    }

    #[inline]
    pub fn remove(&mut self, id: RunId) {
        let run = &self.live.runs.records[id];
        self.note_reached(Owner { key: run.key, attempt: run.attempt }, &run.progress.trail);
        let Store { runs, keys, trails, .. } = &mut *self.live;
        let trail = runs.remove(id, &mut keys.records[runs.records[id].key], &mut trails.held);
        trails.release(trail);
    }

    /// Ends a run from outside, and says whether it was the last of its attempt.
    pub fn end_run(&mut self, id: RunId, cause: Cause) -> bool {
        let owner = Owner { key: self.live.runs.records[id].key, attempt: self.live.runs.records[id].attempt };
        self.catch_up(id);
        self.note_closed(owner, cause);
        self.remove(id);
        self.note_if_over(owner);
        self.live.trails.held.events[owner.attempt].runs == NONE
    }

    /// The record of the attempt's first event may be free by now, but nothing has reused it.
    #[inline]
    fn note_if_over(&self, owner: Owner) {
        if self.observer.is_some() && self.live.trails.held.events[owner.attempt].runs == NONE {
            self.note_about(owner, |attempt| Note::Over { attempt });
        }
    }

    /// For the first of the run's timers and deadlines.
    #[inline]
    pub fn set_alarm(&mut self, id: RunId) {
        let run = &self.live.runs.records[id].progress;
        let mut due = NEVER;
        for (_, way, position) in self.automaton.waiting(run.stance.state, run.stance.ways) {
            for clock in position.deadlines.iter().copied().chain(position.timers()) {
                due = due.min(run.due(way, &clock));
            }
        }
        self.live.runs.alarms.set(Wake { due, rule: self.concern.rule, sleeper: id }, self.agenda);
    }
}
