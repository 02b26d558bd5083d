//! Runs the automaton in full: gathers every move that an event or an instant offers the runs of one attempt.

use super::commit::commit;
use super::leaves;
use super::writer::RunWriter;
use crate::compile::automaton::{Arm, Arrival, Branch, BranchSet, Edge, StateId, Target};
use crate::compile::rule::Select;
use crate::engine::matchers::guards::GuardTest;
use crate::engine::matchers::scratch::{Moves, Scratch, Source, Stake, Win};
use crate::engine::notes;
use crate::engine::observer::{Cause, Note};
use crate::engine::state::events::Take;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{AttemptRef, RunId};
use crate::engine::state::progress::{DECIDED, Progress, Registers};
use crate::engine::state::wait_state::WaitState;

/// What a step budget is charged for moving a run along an edge.
const STEPS_TO_FOLLOW: usize = 10;

pub struct GeneralStep<'s, 't> {
    pub writer: &'s mut RunWriter<'t>,
    pub scratch: &'s mut Scratch,
    pub attempt: AttemptRef,
}

impl GeneralStep<'_, '_> {
    /// Moves a run, and the others of its attempt if they can affect each other. Says whether the run only repeated.
    /// It adds those others to `visits`.
    pub fn visit(&mut self, id: RunId, visits: &mut usize) -> bool {
        let turn = self.writer.turn;
        let waited = self.writer.runs[id].progress.waiting;
        let moves_all = turn.rule.automaton.has_choices || turn.rule.plan().ambiguous;
        let mut next = id;
        if moves_all {
            next = self.writer.store.history.events[self.attempt.first_event].attempt.run();
        }
        let mut has_closed_branches = false;
        self.begin();
        while next != RunId::NONE {
            *visits += usize::from(next != id);
            self.writer.catch_up(next);
            let run = &mut self.writer.runs[next];
            run.visited_in = turn.number();
            let after = run.in_attempt.after;
            let progress = std::mem::take(&mut run.progress);
            let idle = self.offer(&progress);
            has_closed_branches |= idle != progress.waiting.branches;
            self.writer.runs[next].progress = progress;
            self.add_source(next, idle);
            next = if moves_all { after } else { RunId::NONE };
        }

        let moves = &mut self.scratch.moves;
        if !has_closed_branches && moves.successors.is_empty() && moves.wins.is_empty() {
            moves.sources.clear();
            return false;
        }
        let matches_before = self.scratch.matches.len();
        let is_single_step = commit(self.writer, self.scratch, self.attempt);
        is_single_step
            && self.scratch.matches.len() == matches_before
            && self.writer.runs[id].progress.waiting == waited
    }

    /// Offers the event to the start of the pattern.
    pub fn start(&mut self) {
        let turn = self.writer.turn;
        let start = &turn.rule.automaton.start;
        let mut registers = Registers::from_elem(0, turn.rule.automaton.registers);
        self.append_choices(start, &mut registers, |_| DECIDED);
        let mut progress = Progress { arrived: turn.now, registers, ..Progress::default() };
        self.begin();
        for target in &start.targets {
            let among = self.branches_to_try(target.state, &progress);
            progress.waiting = self.arrive(target.state, among, &mut progress.registers, &progress.taken);
            self.offer(&progress);
        }
        self.add_source(RunId::NONE, 0);
        commit(self.writer, self.scratch, self.attempt);
    }

    /// At the start, a limit is worked out only on the branches that the event fits, since a failure is counted.
    fn branches_to_try(&self, state: StateId, start: &Progress) -> BranchSet {
        let turn = self.writer.turn;
        if turn.rule.definition.limits.is_empty() {
            return BranchSet::MAX;
        }
        let history = &self.writer.store.history;
        let branches = turn.rule.automaton.waiting(state, BranchSet::MAX);
        let fitting =
            branches.filter(|(_, branch, position)| leaves::fitting(turn, history, start, branch, position) != 0);
        fitting.fold(0, |all, (bit, ..)| all | bit)
    }

    #[inline]
    fn begin(&mut self) {
        self.scratch.guards.wheres.clear();
        self.scratch.moves.last_earlier_choice = self.writer.runs.last_choice;
    }

    /// Records that the successors gathered since the last source came from `run`.
    #[inline]
    fn add_source(&mut self, run: RunId, idle: BranchSet) {
        let moves = &mut self.scratch.moves;
        moves.sources.push(Source { run, idle, successors_end: moves.successors.len() });
    }

    /// Follows every edge that is open to the run, and gives the branches on which it also goes on waiting.
    #[inline]
    fn offer(&mut self, run: &Progress) -> BranchSet {
        let turn = self.writer.turn;
        let may_skip_event = turn.rule.definition.select == Select::Any && turn.event.is_some();
        let mut idle = 0;
        for (bit, branch, position) in run.open_branches(turn.rule.automaton) {
            let fitting = leaves::fitting(turn, &self.writer.store.history, run, branch, position);
            if fitting != 0 && may_skip_event {
                for edge in position.edges.iter().filter(|edge| edge.leaves & !fitting == 0) {
                    self.follow(run, branch, edge);
                }
            } else if let Some(edge) = position.edge(fitting) {
                self.follow(run, branch, edge);
                continue;
            }
            match leaves::cause_to_close(turn, &self.writer.store.history, run, branch, position) {
                Some(cause) => notes::closed(turn, self.writer.store, self.attempt, cause),
                None => idle |= bit,
            }
        }
        idle
    }

    /// Gathers the successors and the wins that come of the run's following one edge.
    fn follow(&mut self, run: &Progress, branch: &Branch, edge: &Edge) {
        let turn = self.writer.turn;
        let automaton = turn.rule.automaton;
        let store = &*self.writer.store;
        if !store.history.charge(STEPS_TO_FOLLOW) {
            return;
        }
        if let Some(atom) = leaves::first_veto(turn, &store.history, &edge.idle.vetoes, &run.taken) {
            notes::closed(turn, store, self.attempt, Cause::Cancelled(atom));
            return;
        }
        notes::about(turn, store, self.attempt, |attempt| match automaton.timer_on(branch, edge) {
            Some(clock) => Note::TimerFired { attempt, duration: clock.duration },
            None => Note::Took { attempt, atoms: &edge.takes },
        });

        let (counts_and_times, choices) = run.registers.split_at(automaton.registers);
        let choice_id = |index: u32| choices[branch.choices[index as usize] as usize];
        let mut registers = Registers::from_slice(counts_and_times);
        branch.write(&mut registers, run.arrived);
        self.append_choices(&edge.arrival, &mut registers, choice_id);
        let taken = self.take_event(&run.taken, edge);

        for (guards, arm) in &edge.wins {
            let choice = choice_id(arm.choice);
            let mut test = GuardTest {
                turn,
                store: self.writer.store,
                attempt: self.attempt,
                registers: &mut registers,
                taken: &taken,
            };
            if choice != DECIDED && test.passes(guards, &mut self.scratch.guards) {
                self.scratch.moves.wins.push(Win { choice, arm: arm.arm });
            }
        }

        for (index, target) in edge.arrival.targets.iter().enumerate() {
            let waiting = self.arrive(target.state, BranchSet::MAX, &mut registers, &taken);
            if waiting.branches == 0 {
                notes::reached(turn, self.writer.store, self.attempt, &taken);
                continue;
            }
            add_stakes(&mut self.scratch.moves, edge, target, choice_id);
            let successors = &mut self.scratch.moves.successors;
            // The last target, which is mostly the only one, needs no copies.
            if index + 1 == edge.arrival.targets.len() {
                successors.push(Progress { waiting, arrived: turn.now, registers, taken, origin: run.origin });
                return;
            }
            let taken = self.writer.store.history.copy(&taken);
            successors.push(Progress {
                waiting,
                arrived: turn.now,
                registers: registers.clone(),
                taken,
                origin: run.origin,
            });
        }
        self.writer.store.history.release(taken);
    }

    /// A copy of a run's events, with the turn's event added for each atom of the edge.
    #[inline]
    fn take_event(&mut self, earlier: &TakenEvents, edge: &Edge) -> TakenEvents {
        let turn = self.writer.turn;
        let mut taken = self.writer.store.history.copy(earlier);
        if let Some(event) = turn.event {
            let event = turn.store_event(event, self.writer.store);
            for &atom in &edge.takes {
                taken = self.writer.take(taken, Take { event, atom }, self.attempt);
            }
        }
        taken
    }

    /// Appends the ids of the arrival's choices to a run's counts and times. `choice_id` gives those that it inherits.
    #[inline]
    fn append_choices(&mut self, arrival: &Arrival, registers: &mut Registers, choice_id: impl Fn(u32) -> i64) {
        for inherited in &arrival.choices {
            self.writer.runs.last_choice += 1;
            registers.push(inherited.map_or(self.writer.runs.last_choice, &choice_id));
        }
    }

    /// The wait state of a run that comes to `state`.
    #[inline]
    fn arrive(&mut self, state: StateId, among: BranchSet, registers: &mut [i64], taken: &TakenEvents) -> WaitState {
        let mut test =
            GuardTest { turn: self.writer.turn, store: self.writer.store, attempt: self.attempt, registers, taken };
        WaitState::new(state, test.open_branches(state, among, &mut self.scratch.guards))
    }
}

/// Records the choices that can close branches of the successor which is added next.
#[inline]
fn add_stakes(moves: &mut Moves, edge: &Edge, target: &Target, choice_id: impl Fn(u32) -> i64) {
    let successor = moves.successors.len();
    for &Arm { choice, arm } in &edge.idle.arms {
        moves.stakes.push(Stake {
            successor,
            choice: choice_id(choice),
            arm,
            branches: BranchSet::MAX,
            has_finished: false,
        });
    }
    for &(Arm { choice, arm }, branches) in &target.ties {
        moves.stakes.push(Stake { successor, choice: choice_id(choice), arm, branches, has_finished: true });
    }
}
