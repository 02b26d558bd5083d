//! A pattern as a finite automaton with guarded transitions, counters and timers.
//!
//! A run rests in a [`State`]. The state lists its [`Branch`]es, and when a run arrives the
//! guards of each decide whether it is open to that run. A branch waits at a [`Position`]: one atom
//! or timer, or one for each unfinished side of an `&`. When some of those fit, the run follows the
//! position's [`Edge`] for exactly that subset.
//!
//! Counts and times live in registers, so a repetition is never unrolled. A branch's writes to them
//! are made only when it is followed, which lets all the branches of a state share one set. A limit that
//! events set is worked out by a guard, into a register of its own, and the branch copies it from there.
//!
//! A *choice* is an `|`, or whether to repeat once more. Each branch is in one [`Arm`] of each
//! choice that it is inside. Once an arm wins, the branches in the other arms close, unless they
//! moved on the same event.

mod budget;
mod build;
mod derivation;
mod layout;
mod stored_name;
mod term;

pub use budget::{Budget, TooLarge};
pub use build::build;
pub use layout::{Node, PatternLayout, Repeat};
pub use stored_name::values_that_are_ends;

use super::ids::{AtomId, ConditionId, LimitId};
pub use super::ids::{NodeId, Register, StateId};
use crate::event::Nanos;

/// A set of one state's branches, a bit for each.
pub type BranchSet = u32;
/// A set of one position's leaves, a bit for each.
pub type LeafSet = u32;

#[derive(Debug)]
pub struct Automaton {
    pub start: Arrival,
    /// The atoms that can take an attempt's first event.
    pub opening: Vec<AtomId>,
    pub states: Vec<State>,
    pub positions: Vec<Position>,
    /// How many registers hold counts and times. A run keeps its open choices after them.
    pub registers: usize,
    pub has_choices: bool,
    /// Some arrival has more than one target.
    pub has_split_states: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub branches: Vec<Branch>,
    /// The branches that complete the pattern.
    pub accepting: BranchSet,
    /// Every atom that can move or end a run here.
    pub watches: Vec<Watch>,
    /// The registers whose values still matter here.
    pub live_registers: Vec<Register>,
}

/// An atom that matters in a state, and the branches that it can move or end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Watch {
    pub atom: AtomId,
    pub branches: BranchSet,
    /// If so, whether it fits differs from run to run.
    pub follows_semicolon: bool,
}

/// One possible continuation from a state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub guards: Vec<Guard>,
    pub writes: Vec<(Register, Write)>,
    /// `None` completes the pattern.
    pub position: Option<u32>,
    /// For each choice of the position, which of the run's choices it is.
    pub choices: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guard {
    /// The number of repetitions, with the one just finished, is in `least..=most`.
    Count {
        register: Register,
        least: u32,
        most: u32,
    },
    Where(ConditionId),
    /// The limit can be worked out. Testing this puts its end in the register.
    Limit(LimitId, Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Zero,
    Increment,
    /// The time at which the run came to the state.
    Arrived,
    /// The value of another register.
    Copy(Register),
}

/// A place in the pattern at which a branch waits.
#[derive(Debug, Default)]
pub struct Position {
    pub leaves: Vec<Leaf>,
    /// The `within` windows that are open here.
    pub deadlines: Vec<Clock>,
    /// What holds while nothing here moves.
    pub idle: Idle,
    /// Sorted by [`Edge::leaves`].
    pub edges: Vec<Edge>,
    /// Its name in saved state.
    pub stored_name: String,
    /// The registers that it reads.
    pub registers: Vec<Register>,
}

/// One thing that a position waits for.
#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    /// An atom after a `;` has a floor: the event must begin after the time in that register.
    Atom {
        atom: AtomId,
        floor: Option<Register>,
    },
    Timer(Clock),
}

/// A timer or a window. It expires `span` after the time in `register`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clock {
    pub register: Register,
    /// 0 for a limit that is worked out, whose register holds its end.
    pub span: Nanos,
    /// Which of the pattern's durations this is.
    pub duration: u32,
}

/// What can end the parts of a position that do not move.
#[derive(Debug, Default)]
pub struct Idle {
    /// The atoms of the `not`s and `unless`es in force.
    pub vetoes: Vec<AtomId>,
    /// The arms that those parts are in. They end if another arm wins.
    pub arms: Vec<Arm>,
}

/// One arm of a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arm {
    pub choice: u32,
    pub arm: u32,
}

/// What happens when exactly these leaves of a position fit.
#[derive(Debug)]
pub struct Edge {
    pub leaves: LeafSet,
    /// The atoms that take the event. None if the leaves are timers.
    pub takes: Vec<AtomId>,
    pub idle: Idle,
    /// The arms that win their choices, each if its guards hold.
    pub wins: Vec<(Vec<Guard>, Arm)>,
    pub arrival: Arrival,
}

/// Where an edge leads.
#[derive(Debug, Default)]
pub struct Arrival {
    /// One state, unless its branches are too many for [`BranchSet`].
    pub targets: Vec<Target>,
    /// For each choice of the targets, which choice of the position it continues. `None` is a new one.
    pub choices: Vec<Option<u32>>,
}

#[derive(Debug)]
pub struct Target {
    pub state: StateId,
    /// These branches finished an alternative. They close if one written earlier finished on the same event.
    pub ties: Vec<(Arm, BranchSet)>,
}

/// The indexes of the set bits.
#[inline]
pub fn set_bits(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if set == 0 {
            return None;
        }
        let index = set.trailing_zeros() as usize;
        set &= set - 1;
        Some(index)
    })
}

impl Automaton {
    /// About how many bytes it takes. The short lists in each part are taken to double its size.
    pub fn memory(&self) -> usize {
        let of_state =
            |state: &State| size_of::<State>() + size_of_val(&state.branches[..]) + size_of_val(&state.watches[..]);
        let of_position = |at: &Position| size_of::<Position>() + size_of_val(&at.edges[..]) + at.stored_name.len();
        2 * (self.states.iter().map(of_state).sum::<usize>() + self.positions.iter().map(of_position).sum::<usize>())
    }

    #[inline]
    pub fn state(&self, id: StateId) -> &State {
        &self.states[id]
    }

    /// Where the branch waits. `None` if it completes the pattern.
    #[inline]
    pub fn position_of(&self, branch: &Branch) -> Option<&Position> {
        Some(&self.positions[branch.position? as usize])
    }

    /// The first timer that fires when the branch follows `edge`.
    pub fn timer_on(&self, branch: &Branch, edge: &Edge) -> Option<Clock> {
        self.position_of(branch)?.leaves[set_bits(edge.leaves).next()?].timer()
    }

    /// Those of the given branches that wait for something, each with its bit and its position.
    #[inline]
    pub fn waiting(
        &self,
        state: StateId,
        branches: BranchSet,
    ) -> impl Iterator<Item = (BranchSet, &Branch, &Position)> {
        let state = self.state(state);
        set_bits(branches).filter_map(move |index| {
            let branch = state.branches.get(index)?;
            Some((1 << index, branch, self.position_of(branch)?))
        })
    }
}

impl State {
    /// Whether a run works out a limit as it comes here.
    pub fn works_out_limits(&self) -> bool {
        self.branches.iter().flat_map(|branch| &branch.guards).any(|guard| matches!(guard, Guard::Limit(..)))
    }
}

impl Clock {
    pub fn is_worked_out(&self) -> bool {
        self.span == 0
    }
}

impl Guard {
    /// False only for a count that is out of its range.
    #[inline]
    pub fn allows_count(&self, registers: &[i64]) -> bool {
        let Guard::Count { register, least, most } = *self else { return true };
        (i64::from(least)..=i64::from(most)).contains(&(registers[register] + 1))
    }
}

impl Branch {
    /// The time that `register` has once this branch has written it.
    #[inline]
    pub fn time(&self, register: Register, registers: &[i64], arrived: Nanos) -> Nanos {
        match self.writes.iter().find(|&&(written, _)| written == register) {
            None => registers[register],
            Some(&(_, Write::Copy(source))) => registers[source],
            Some(_) => arrived,
        }
    }

    #[inline]
    pub fn write(&self, registers: &mut [i64], arrived: Nanos) {
        for &(register, write) in &self.writes {
            registers[register] = match write {
                Write::Zero => 0,
                Write::Increment => registers[register] + 1,
                Write::Arrived => arrived,
                Write::Copy(source) => registers[source],
            };
        }
    }
}

impl Position {
    /// The edge to follow when exactly these leaves fit.
    #[inline]
    pub fn edge(&self, leaves: LeafSet) -> Option<&Edge> {
        self.edges.binary_search_by_key(&leaves, |edge| edge.leaves).ok().map(|index| &self.edges[index])
    }

    pub fn timers(&self) -> impl Iterator<Item = Clock> {
        self.leaves.iter().filter_map(Leaf::timer)
    }
}

impl Leaf {
    #[inline]
    pub fn atom(&self) -> Option<AtomId> {
        match *self {
            Leaf::Atom { atom, .. } => Some(atom),
            Leaf::Timer(_) => None,
        }
    }

    #[inline]
    pub fn timer(&self) -> Option<Clock> {
        match *self {
            Leaf::Timer(clock) => Some(clock),
            Leaf::Atom { .. } => None,
        }
    }
}
