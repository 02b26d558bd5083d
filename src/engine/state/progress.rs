//! Where a run is in the automaton, and what it has gathered so far.

use smallvec::SmallVec;

use super::history::TakenEvents;
use super::wait_state::WaitState;
use crate::compile::automaton::{Automaton, Branch, BranchSet, Clock, Position};
use crate::event::Nanos;

/// Counts and times, then the ids of the choices that the run is in.
pub type Registers = SmallVec<[i64; 2]>;

/// Takes the place of a choice's id once the choice is decided.
pub const DECIDED: i64 = 0;

#[derive(Debug, Default)]
pub struct Progress {
    pub waiting: WaitState,
    /// When it came to its state.
    pub arrived: Nanos,
    pub registers: Registers,
    pub taken: TakenEvents,
}

impl Progress {
    /// When a timer or a window of one of its branches runs out.
    #[inline]
    pub fn due(&self, branch: &Branch, clock: &Clock) -> Nanos {
        branch.time(clock.register, &self.registers, self.arrived).saturating_add(clock.span)
    }

    /// Its open branches that wait for something, each with its bit and its position.
    #[inline]
    pub fn open_branches<'a>(
        &self,
        automaton: &'a Automaton,
    ) -> impl Iterator<Item = (BranchSet, &'a Branch, &'a Position)> + use<'a> {
        automaton.waiting(self.waiting.state, self.waiting.branches)
    }
}
