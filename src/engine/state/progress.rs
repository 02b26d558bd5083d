//! Where a run is in the automaton, and what it has gathered so far.

use smallvec::SmallVec;

use super::history::TakenEvents;
use super::wait_state::WaitState;
use crate::compile::automaton::{Automaton, Branch, BranchSet, Clock, Position};
use crate::compile::plan::Plan;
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
    /// Which run of its attempt it comes from, of those that there were when another attempt last merged with that.
    pub origin: u32,
}

impl Progress {
    /// The same for an attempt that follows its own and began at `first_time`, but with no events.
    pub fn for_follower(&self, first_time: Nanos, plan: &Plan) -> Progress {
        let mut registers = self.registers.clone();
        if let Some(window) = plan.merging.as_ref().and_then(|merging| merging.window) {
            registers[window.register.index()] = first_time;
        }
        let waiting = WaitState::new(self.waiting.state, self.waiting.branches);
        Progress { waiting, arrived: self.arrived, registers, ..Progress::default() }
    }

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
