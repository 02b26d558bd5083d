//! A pattern as a finite automaton with guarded transitions, counters and timers.
//!
//! A run rests in a [`State`]. The state lists the [`Way`]s on from there, and the guards of each
//! decide, on arrival, whether it is open to this run. A way waits at a [`Position`]: one atom or
//! timer, or one for each unfinished side of an `&`. When some of those fit, the run follows the
//! position's [`Edge`] for exactly that subset.
//!
//! Counts and times live in registers, so a repetition is never unrolled. A way's writes to them
//! are made only when it is followed, which lets all the ways of a state share one set.
//!
//! Choices are *races*. Each way runs in a [`Lane`] of the races that it is in, and once a lane
//! wins, the ways that stood idle in the others close.

mod build;
mod layout;
mod outline;
mod term;

pub use build::build;
pub use layout::{Layout, Node, NodeId};

use super::rule::{AtomId, ConditionId};
use crate::event::Nanos;

pub type StateId = u32;
pub type Register = u32;
/// A set of one state's ways, a bit for each.
pub type Ways = u32;
/// A set of one position's leaves, a bit for each.
pub type Leaves = u32;

#[derive(Debug)]
pub struct Automaton {
    pub start: Arrival,
    /// The atoms that can take an attempt's first event.
    pub opening: Vec<AtomId>,
    pub states: Vec<State>,
    pub positions: Vec<Position>,
    /// How many registers hold counts and times. A run keeps its races after them.
    pub registers: usize,
    pub has_races: bool,
    /// Some arrival has more than one target.
    pub has_split_states: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub ways: Vec<Way>,
    /// The ways that complete the pattern.
    pub accepting: Ways,
    /// Every atom that can move or end a run here.
    pub watches: Vec<Watch>,
    /// The registers whose values still matter here.
    pub live_registers: Vec<Register>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Watch {
    pub atom: AtomId,
    pub ways: Ways,
    /// It follows a `;`, so whether it fits differs from run to run.
    pub floored: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Way {
    pub guards: Vec<Guard>,
    pub writes: Vec<(Register, Write)>,
    /// `None` completes the pattern.
    pub position: Option<u32>,
    /// For each race of the position, which of the run's races it is.
    pub races: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guard {
    /// Counting the repetition just finished, there have been this many, bounds included.
    Count {
        register: Register,
        least: u32,
        most: u32,
    },
    Where(ConditionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Write {
    Zero,
    Increment,
    /// The time at which the run came to the state.
    Arrived,
}

#[derive(Debug, Default)]
pub struct Position {
    pub leaves: Vec<Leaf>,
    /// The `within` windows that are open here.
    pub deadlines: Vec<Clock>,
    /// What holds while nothing here moves.
    pub idle: Idle,
    /// Sorted by [`Edge::leaves`].
    pub edges: Vec<Edge>,
    /// Its name in saved state, and the registers that it reads.
    pub outline: String,
    pub registers: Vec<Register>,
}

#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    /// With a floor, the transition is strong: the event must begin after that register's time.
    Atom {
        atom: AtomId,
        floor: Option<Register>,
    },
    Timer(Clock),
}

/// Runs out `span` after the time in `register`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clock {
    pub register: Register,
    pub span: Nanos,
    /// Which of the pattern's durations this is.
    pub duration: u32,
}

/// What can end the parts of a position that do not move.
#[derive(Debug, Default)]
pub struct Idle {
    pub vetoes: Vec<AtomId>,
    pub lanes: Vec<Lane>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub race: u32,
    pub lane: u32,
}

#[derive(Debug)]
pub struct Edge {
    pub leaves: Leaves,
    /// The atoms that take the event. None if the leaves are timers.
    pub takes: Vec<AtomId>,
    pub idle: Idle,
    pub wins: Vec<(Vec<Guard>, Lane)>,
    pub arrival: Arrival,
}

#[derive(Debug, Default)]
pub struct Arrival {
    /// One state, unless its ways are too many for [`Ways`].
    pub targets: Vec<Target>,
    /// For each race of the targets, which race of the position it continues. `None` is a new one.
    pub races: Vec<Option<u32>>,
}

#[derive(Debug)]
pub struct Target {
    pub state: StateId,
    /// These ways finished an alternative, and close if one written earlier finished with it.
    pub ties: Vec<(Lane, Ways)>,
}

/// The indexes of the set bits.
#[inline]
pub fn members(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(index)
    })
}

impl Automaton {
    /// About how many bytes it takes. The short lists in each part are taken to double its size.
    pub fn memory(&self) -> usize {
        let of_state =
            |state: &State| size_of::<State>() + size_of_val(&state.ways[..]) + size_of_val(&state.watches[..]);
        let of_position = |at: &Position| size_of::<Position>() + size_of_val(&at.edges[..]) + at.outline.len();
        2 * (self.states.iter().map(of_state).sum::<usize>() + self.positions.iter().map(of_position).sum::<usize>())
    }

    #[inline]
    pub fn state(&self, id: StateId) -> &State {
        &self.states[id as usize]
    }

    /// The first timer that rings when `way` follows `edge`.
    pub fn timer_on(&self, way: &Way, edge: &Edge) -> Option<Clock> {
        match self.positions[way.position? as usize].leaves[members(edge.leaves).next()?] {
            Leaf::Timer(clock) => Some(clock),
            Leaf::Atom { .. } => None,
        }
    }

    /// The ways among `ways` that wait for something, each with its bit and its position.
    #[inline]
    pub fn waiting(&self, state: StateId, ways: Ways) -> impl Iterator<Item = (Ways, &Way, &Position)> {
        let state = self.state(state);
        members(ways).filter_map(move |index| {
            let way = state.ways.get(index)?;
            Some((1 << index, way, &self.positions[way.position? as usize]))
        })
    }
}

impl Guard {
    /// False only for a count that is out of its range.
    #[inline]
    pub fn allows_count(&self, registers: &[i64]) -> bool {
        let Guard::Count { register, least, most } = *self else { return true };
        (i64::from(least)..=i64::from(most)).contains(&(registers[register as usize] + 1))
    }
}

impl Way {
    /// The time in `register`, as this way sees it.
    #[inline]
    pub fn time(&self, register: Register, registers: &[i64], arrived: Nanos) -> Nanos {
        let restarted = self.writes.iter().any(|&(written, _)| written == register);
        if restarted { arrived } else { registers[register as usize] }
    }

    #[inline]
    pub fn write(&self, registers: &mut [i64], arrived: Nanos) {
        for &(register, write) in &self.writes {
            let value = &mut registers[register as usize];
            *value = match write {
                Write::Zero => 0,
                Write::Increment => *value + 1,
                Write::Arrived => arrived,
            };
        }
    }
}

impl Position {
    /// The edge to follow when exactly these leaves fit.
    #[inline]
    pub fn edge(&self, leaves: Leaves) -> Option<&Edge> {
        self.edges.binary_search_by_key(&leaves, |edge| edge.leaves).ok().map(|index| &self.edges[index])
    }

    pub fn timers(&self) -> impl Iterator<Item = Clock> {
        self.leaves.iter().filter_map(|leaf| match leaf {
            Leaf::Timer(clock) => Some(*clock),
            Leaf::Atom { .. } => None,
        })
    }
}
