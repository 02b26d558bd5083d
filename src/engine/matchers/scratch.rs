//! Working space for moving runs. All of an engine's rules use the same one, so it stays in the processor's cache.

use super::guards::GuardResults;
use crate::compile::automaton::BranchSet;
use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{AttemptRef, KeyId, RunId};
use crate::engine::state::progress::Progress;

#[derive(Debug, Default)]
pub struct Scratch {
    /// The runs that the event may move.
    pub candidates: Vec<RunId>,
    pub moves: Moves,
    pub guards: GuardResults,
    /// The matches of this turn, which are reported at its end.
    pub matches: Vec<Match>,
    /// The keys that this turn's timers may have emptied.
    pub touched_keys: Vec<KeyId>,
}

#[derive(Debug)]
pub struct Match {
    pub attempt: AttemptRef,
    pub taken: TakenEvents,
}

/// The moves of one attempt. They are gathered first, and carried out once its choices are settled.
#[derive(Debug, Default)]
pub struct Moves {
    pub sources: Vec<Source>,
    /// The runs that the sources lead to.
    pub successors: Vec<Progress>,
    pub wins: Vec<Win>,
    pub stakes: Vec<Stake>,
    /// Choices with higher ids were opened by these moves.
    pub last_earlier_choice: i64,
}

/// A run that was offered the event or the instant.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// `NONE` for the start of an attempt.
    pub run: RunId,
    /// The branches on which it goes on waiting.
    pub idle: BranchSet,
    /// Its successors end here, and begin where those of the source before it end.
    pub successors_end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Win {
    pub choice: i64,
    pub arm: u32,
}

/// Some branches of a successor, which close if their arm loses a choice.
#[derive(Clone, Copy, Debug)]
pub struct Stake {
    pub successor: usize,
    pub choice: i64,
    pub arm: u32,
    pub branches: BranchSet,
    /// They finished their arm, and lose only to one written earlier. Otherwise they stood idle,
    /// and lose to any other.
    pub has_finished: bool,
}
