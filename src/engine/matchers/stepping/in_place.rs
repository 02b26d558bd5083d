//! The commonest move, made in place: the only run of an attempt has one branch, and takes one step.
//!
//! There is then nothing to fork and no choice to settle, so the moves need not be gathered first.
//! This does what `general` and `commit` would.

use super::leaves;
use super::writer::RunWriter;
use crate::compile::automaton::{Branch, BranchSet, Edge, Position, StateId};
use crate::engine::matchers::guards::GuardTest;
use crate::engine::matchers::scratch::{Match, Scratch};
use crate::engine::state::events::Take;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{AttemptRef, RunId};
use crate::engine::state::progress::DECIDED;
use crate::engine::state::wait_state::WaitState;
use crate::engine::turn::Turn;

/// The one step that a run can take.
pub struct OnlyStep<'a> {
    branch: &'a Branch,
    position: &'a Position,
    edge: &'a Edge,
    target: StateId,
}

/// The pattern's first step, if there is only one and it has no guards.
#[inline]
pub fn first_step<'a>(turn: &Turn<'a>) -> Option<OnlyStep<'a>> {
    let automaton = turn.rule.automaton;
    let [start] = &automaton.start.targets[..] else { return None };
    match &automaton.state(start.state).branches[..] {
        [branch] if branch.guards.is_empty() => OnlyStep::find(turn, start.state, 1),
        _ => None,
    }
}

impl<'a> OnlyStep<'a> {
    /// The step that is open on these branches, if there is just one. An observer needs the notes of the general method.
    #[inline]
    pub fn find(turn: &Turn<'a>, state: StateId, branches: BranchSet) -> Option<OnlyStep<'a>> {
        if !turn.rule.plan().steps_in_place || !branches.is_power_of_two() || turn.observer.is_some() {
            return None;
        }
        let automaton = turn.rule.automaton;
        let branch = &automaton.state(state).branches[branches.trailing_zeros() as usize];
        let position = &automaton.positions[branch.position? as usize];
        let ([_], [edge]) = (&position.leaves[..], &position.edges[..]) else { return None };
        let [target] = &edge.arrival.targets[..] else { return None };
        Some(OnlyStep { branch, position, edge, target: target.state })
    }

    /// Offers the event or the instant to the run, and says whether the run only repeated.
    #[inline]
    pub fn visit(&self, writer: &mut RunWriter<'_>, scratch: &mut Scratch, id: RunId, attempt: AttemptRef) -> bool {
        let turn = writer.turn;
        writer.catch_up(id);
        writer.runs[id].visited_in = turn.number();
        let run = &writer.runs[id].progress;
        let history = &writer.store.history;
        if leaves::fitting(turn, history, run, self.branch, self.position) != 0 {
            let waited = run.waiting;
            return self.take(writer, scratch, id, attempt) && writer.runs[id].progress.waiting == waited;
        }
        if leaves::cause_to_close(turn, history, run, self.branch, self.position).is_some() {
            writer.remove(id);
        }
        false
    }

    /// Starts an attempt with this step, if the event fits it.
    #[inline(always)]
    pub fn start(&self, writer: &mut RunWriter<'_>, scratch: &mut Scratch, attempt: AttemptRef) {
        let turn = writer.turn;
        let history = &mut writer.store.history;
        if !self.edge.takes.iter().all(|&atom| turn.fits(atom, &TakenEvents::default(), history)) {
            return;
        }
        let id = writer.runs.add(attempt, &mut history.events);
        let run = &mut writer.runs[id];
        run.visited_in = turn.number();
        run.progress.arrived = turn.now;
        run.progress.origin = 0;
        run.progress.registers.clear();
        run.progress.registers.resize(turn.rule.automaton.registers, 0);
        self.take(writer, scratch, id, attempt);
    }

    /// Takes the step, and says whether the run lives on with no match.
    #[inline]
    fn take(&self, writer: &mut RunWriter<'_>, scratch: &mut Scratch, id: RunId, attempt: AttemptRef) -> bool {
        let turn = writer.turn;
        let automaton = turn.rule.automaton;
        let run = &mut writer.runs.records[id].progress;
        self.branch.write(&mut run.registers, run.arrived);
        run.arrived = turn.now;
        if automaton.has_choices {
            // No other run is in the choices that it was in, so they count as decided.
            run.registers.truncate(automaton.registers);
            for inherited in &self.edge.arrival.choices {
                writer.runs.last_choice += 1;
                run.registers.push(if inherited.is_some() { DECIDED } else { writer.runs.last_choice });
            }
        }
        if let (Some(event), &[atom]) = (turn.event, &self.edge.takes[..]) {
            let taken = std::mem::take(&mut run.taken);
            let event = turn.store_event(event, writer.store);
            writer.runs[id].progress.taken = writer.take(taken, Take { event, atom }, attempt);
        }

        let run = &mut writer.runs[id].progress;
        scratch.guards.wheres.clear();
        let mut test =
            GuardTest { turn, store: writer.store, attempt, registers: &mut run.registers, taken: &run.taken };
        let open = test.open_branches(self.target, BranchSet::MAX, &mut scratch.guards);
        let run = &writer.runs[id].progress;
        let accepting = automaton.state(self.target).accepting;
        let has_matched = open & accepting != 0;
        if has_matched {
            scratch.matches.push(Match { attempt, taken: writer.store.history.copy(&run.taken) });
        }
        let branches = open & !accepting;
        if branches == 0 {
            writer.remove(id);
            return false;
        }
        let tag = writer.loop_tag(self.target, &run.taken);
        writer.file(id, WaitState { state: self.target, branches, tag });
        !has_matched
    }
}
