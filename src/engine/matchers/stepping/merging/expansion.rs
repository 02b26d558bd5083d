//! Works out the events of all the followers of one run, in time that follows their number and not their lengths.

use smallvec::SmallVec;

use super::Merges;
use crate::engine::state::events::Take;
use crate::engine::state::history::{History, TakenEvents};
use crate::engine::state::ids::EventId;
use crate::engine::state::progress::Progress;

pub struct Expansion<'a> {
    /// Each has its oldest take first.
    pub sequences: Vec<Vec<Take>>,
    pub runs: Vec<FollowerRun<'a>>,
}

pub struct FollowerRun<'a> {
    pub first_event: EventId,
    /// What it took by itself.
    pub own: &'a TakenEvents,
    /// What it has taken since, the latest first.
    pub shared: Pieces,
}

/// The last so many takes of a sequence.
#[derive(Clone, Copy)]
pub struct Piece {
    pub sequence: usize,
    pub length: usize,
}

type Pieces = SmallVec<[Piece; 2]>;

/// What has been taken since some point: a sequence that is still growing backwards, and then the `later` pieces.
struct Suffix {
    sequence: usize,
    later: Pieces,
}

/// A run whose followers are still to be listed.
struct Leader<'a> {
    first_event: EventId,
    taken: &'a TakenEvents,
    origin: u32,
    suffix: Suffix,
}

impl<'a> Expansion<'a> {
    /// `run` is one of the attempt that began with `first_event`.
    pub fn of(run: &'a Progress, first_event: EventId, merges: &'a Merges, history: &'a History) -> Expansion<'a> {
        let mut expansion = Expansion { sequences: Vec::new(), runs: Vec::new() };
        let suffix = expansion.new_suffix(Pieces::new());
        let mut leaders = vec![Leader { first_event, taken: &run.taken, origin: run.origin, suffix }];
        while let Some(leader) = leaders.pop() {
            expansion.add_followers(leader, &mut leaders, merges, history);
        }
        expansion.sequences.iter_mut().for_each(|takes| takes.reverse());
        expansion
    }

    /// The follower that has most of its own goes on with the leader's sequence, and the others begin new ones. So no run
    /// has more pieces than about the logarithm of their number.
    fn add_followers(
        &mut self,
        Leader { first_event, taken, mut origin, mut suffix }: Leader<'a>,
        leaders: &mut Vec<Leader<'a>>,
        merges: &'a Merges,
        history: &'a History,
    ) {
        let Some(member) = merges.member(first_event) else { return };
        let weight = |follower: &EventId| merges.member(*follower).map(|member| member.weight);
        let heaviest = member.merges.iter().map(|merge| merge.follower).max_by_key(weight);
        let mut takes = history.takes(taken).peekable();
        for merge in member.merges.iter().rev() {
            let run = &merge.runs[origin as usize];
            origin = run.leader_origin;
            if merge.follower == EventId::NONE {
                continue;
            }
            while let Some(take) = takes.next_if(|take| history.events[take.event].event_number > merge.after) {
                self.sequences[suffix.sequence].push(take);
            }
            let mut shared = suffix.later.clone();
            let length = self.sequences[suffix.sequence].len();
            if length > 0 {
                shared.push(Piece { sequence: suffix.sequence, length });
            }
            let mut of_follower = self.new_suffix(shared.clone());
            if Some(merge.follower) == heaviest {
                std::mem::swap(&mut suffix, &mut of_follower);
            }
            self.runs.push(FollowerRun { first_event: merge.follower, own: &run.taken, shared });
            let (first_event, taken) = (merge.follower, &run.taken);
            leaders.push(Leader { first_event, taken, origin: run.origin, suffix: of_follower });
        }
    }

    fn new_suffix(&mut self, later: Pieces) -> Suffix {
        self.sequences.push(Vec::new());
        Suffix { sequence: self.sequences.len() - 1, later }
    }
}
