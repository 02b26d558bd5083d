//! Finds a state, and values for its registers, in which a run has exactly the saved paths.
//!
//! A snapshot names places in the pattern, not states, since another build may make other states of the same pattern.

use foldhash::HashMap;

use super::format::SavedPath;
use crate::compile::automaton::{Automaton, Branch, BranchSet, StateId, Write};
use crate::engine::state::progress::Progress;
use crate::engine::state::wait_state::WaitState;
use crate::event::Nanos;

pub struct StateSolver<'a> {
    automaton: &'a Automaton,
    /// For each name in the snapshot, its position, if the automaton has it.
    positions: Vec<Option<u32>>,
    /// For each position, the states with a branch to it.
    states: Vec<Vec<StateId>>,
}

/// The branches chosen so far, and the values that they need. `None` is a value that is still free.
#[derive(Clone)]
struct Solution {
    waiting: WaitState,
    arrived: Option<Nanos>,
    registers: Vec<Option<i64>>,
}

impl<'a> StateSolver<'a> {
    pub fn new(automaton: &'a Automaton, stored_names: &[String]) -> Self {
        let by_stored_name: HashMap<&str, u32> =
            automaton.positions.iter().map(|position| &position.stored_name[..]).zip(0..).collect();
        let positions = stored_names.iter().map(|stored_name| by_stored_name.get(&stored_name[..]).copied()).collect();
        let mut states = vec![Vec::new(); automaton.positions.len()];
        for (index, state) in automaton.states.iter().enumerate() {
            for position in state.branches.iter().filter_map(|branch| branch.position) {
                states[position as usize].push(StateId::from_index(index));
            }
        }
        StateSolver { automaton, positions, states }
    }

    /// One run if some state has all the paths, and otherwise a run for each. They have no events yet.
    pub fn solve(&self, paths: &[SavedPath]) -> Option<Vec<Progress>> {
        match self.one_run_for(paths) {
            Some(run) => Some(vec![run]),
            None => paths.chunks(1).map(|path| self.one_run_for(path)).collect(),
        }
    }

    fn position(&self, path: &SavedPath) -> Option<u32> {
        *self.positions.get(path.stored_name as usize)?
    }

    fn one_run_for(&self, paths: &[SavedPath]) -> Option<Progress> {
        let states = &self.states[self.position(paths.first()?)? as usize];
        let solution = states.iter().find_map(|&state| self.solve_in(state, paths))?;
        Some(Progress {
            waiting: solution.waiting,
            arrived: solution.arrived.unwrap_or(0),
            registers: solution.registers.iter().map(|value| value.unwrap_or(0)).collect(),
            ..Progress::default()
        })
    }

    /// Gives each path the first of the state's branches that can stand for it.
    fn solve_in(&self, state: StateId, paths: &[SavedPath]) -> Option<Solution> {
        let registers = vec![None; self.automaton.registers];
        let mut solution = Solution { waiting: WaitState::new(state, 0), arrived: None, registers };
        for path in paths {
            let mut branches = self.automaton.state(state).branches.iter().enumerate();
            solution = branches.find_map(|(index, branch)| self.with_branch(&solution, 1 << index, branch, path))?;
        }
        Some(solution)
    }

    /// The solution with `branch` standing for `path`, unless they conflict.
    fn with_branch(&self, solution: &Solution, bit: BranchSet, branch: &Branch, path: &SavedPath) -> Option<Solution> {
        let position = self.position(path)?;
        if branch.position != Some(position) || solution.waiting.branches & bit != 0 {
            return None;
        }
        let registers = &self.automaton.positions[position as usize].registers;
        if registers.len() != path.values.len() || branch.choices.len() != path.choices.len() {
            return None;
        }

        let mut solution = solution.clone();
        solution.waiting.branches |= bit;
        // The saved values are those after the branch's writes, so each write is undone.
        for (&register, &value) in registers.iter().zip(&path.values) {
            let agrees = match branch.writes.iter().find(|&&(written, _)| written == register) {
                None => require(&mut solution.registers[register], value),
                Some(&(_, Write::Copy(source))) => require(&mut solution.registers[source], value),
                Some((_, Write::Increment)) => require(&mut solution.registers[register], value.checked_sub(1)?),
                Some((_, Write::Zero)) => value == 0,
                Some((_, Write::Arrived)) => require(&mut solution.arrived, value),
            };
            if !agrees {
                return None;
            }
        }
        for (&choice, &id) in branch.choices.iter().zip(&path.choices) {
            let index = self.automaton.registers + choice as usize;
            if solution.registers.len() <= index {
                solution.registers.resize(index + 1, None);
            }
            if !require(&mut solution.registers[index], id) {
                return None;
            }
        }
        Some(solution)
    }
}

/// Fills the slot if it is free, and says whether it then has `value`.
fn require(slot: &mut Option<i64>, value: i64) -> bool {
    *slot.get_or_insert(value) == value
}
