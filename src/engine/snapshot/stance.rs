//! Finds a state, and values for its registers, in which a run has exactly the saved ways on.

use foldhash::HashMap;

use super::format::SavedPath;
use crate::compile::automaton::{Automaton, StateId, Way, Write};
use crate::engine::runs::{Progress, Registers, Stance};
use crate::engine::slab::beside;
use crate::event::Nanos;

pub struct Stances<'a> {
    automaton: &'a Automaton,
    /// For each saved outline, its position, if the automaton has it.
    positions: Vec<Option<u32>>,
    /// For each position, the states with a way to it.
    states: Vec<Vec<StateId>>,
}

/// The values that the ways chosen so far need.
#[derive(Clone, Default)]
struct Needs {
    stance: Stance,
    arrived: Option<Nanos>,
    registers: Vec<Option<i64>>,
}

impl<'a> Stances<'a> {
    pub fn new(automaton: &'a Automaton, outlines: &[String]) -> Self {
        let by_outline: HashMap<&str, u32> = automaton.positions.iter().map(|at| &at.outline[..]).zip(0..).collect();
        let mut states = vec![Vec::new(); automaton.positions.len()];
        for (id, state) in (0..).zip(&automaton.states) {
            state.ways.iter().filter_map(|way| way.position).for_each(|position| states[position as usize].push(id));
        }
        Stances {
            automaton,
            positions: outlines.iter().map(|outline| by_outline.get(&outline[..]).copied()).collect(),
            states,
        }
    }

    /// One run if some state has all the paths, and otherwise a run for each. They have no trails yet.
    pub fn solve(&self, paths: &[SavedPath]) -> Option<Vec<Progress>> {
        match self.together(paths) {
            Some(run) => Some(vec![run]),
            None => paths.chunks(1).map(|path| self.together(path)).collect(),
        }
    }

    fn position(&self, path: &SavedPath) -> Option<u32> {
        *self.positions.get(path.outline as usize)?
    }

    fn together(&self, paths: &[SavedPath]) -> Option<Progress> {
        let needs = self.states[self.position(paths.first()?)? as usize].iter().find_map(|&state| {
            let stance = Stance { state, ..Stance::default() };
            let nothing = Needs { stance, arrived: None, registers: vec![None; self.automaton.registers] };
            paths.iter().try_fold(nothing, |needs, path| {
                let mut ways = self.automaton.state(state).ways.iter().enumerate();
                ways.find_map(|(index, way)| self.with_way(&needs, 1 << index, way, path))
            })
        })?;
        let registers: Registers = needs.registers.iter().map(|value| value.unwrap_or(0)).collect();
        Some(Progress { stance: needs.stance, arrived: needs.arrived.unwrap_or(0), registers, ..Progress::default() })
    }

    /// The needs with `way` standing for `path`, unless they conflict.
    fn with_way(&self, needs: &Needs, bit: u32, way: &Way, path: &SavedPath) -> Option<Needs> {
        let position = way.position.filter(|&own| Some(own) == self.position(path) && needs.stance.ways & bit == 0)?;
        let registers = &self.automaton.positions[position as usize].registers;
        let mut needs = needs.clone();
        needs.stance.ways |= bit;
        let require = |slot: &mut Option<i64>, value| (*slot.get_or_insert(value) == value).then_some(());
        for (&register, &value) in registers.iter().zip(&path.values) {
            let slot = &mut needs.registers[register as usize];
            match way.writes.iter().find(|&&(written, _)| written == register) {
                None => require(slot, value),
                Some((_, Write::Increment)) => require(slot, value.checked_sub(1)?),
                Some((_, Write::Zero)) => (value == 0).then_some(()),
                Some((_, Write::Arrived)) => require(&mut needs.arrived, value),
            }?;
        }
        for (&race, &id) in way.races.iter().zip(&path.races) {
            require(beside(&mut needs.registers, self.automaton.registers as u32 + race), id)?;
        }
        (registers.len() == path.values.len() && way.races.len() == path.races.len()).then_some(needs)
    }
}
