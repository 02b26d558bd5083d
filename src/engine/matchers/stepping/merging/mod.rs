//! Attempts with the same future move as one. Its switch is `Optimisation::MergedAttempts`.
//!
//! When two attempts wait alike, the older becomes a *follower* of the younger, its *leader*. A follower keeps the events
//! that it had, and has no runs that move: whatever its leader takes from then on, it has taken too. A leader can come to
//! follow another in its turn, so merged attempts form a tree.
//!
//! `merge` finds the attempts whose `futures` are equal, once stepping a key has grown costly. `split` gives followers their
//! own runs again, before a step that needs their own events: a match or a `where`. `expansion` works out those events.

mod expansion;
mod futures;
mod merge;
mod split;

pub use expansion::{Expansion, Piece};
pub use merge::add_work;
use smallvec::SmallVec;
pub use split::{end_follower, end_followers, expire_follower, must_split, split, split_key};

use crate::engine::state::history::TakenEvents;
use crate::engine::state::ids::{EventId, EventNumber, KeyId};
use crate::engine::state::slab::SideTable;

/// One attempt's becoming a follower of another.
#[derive(Debug)]
struct Merge {
    /// The follower has also taken what its leader took after this event.
    after: EventNumber,
    /// Its first event, or `NONE` once it has ended.
    follower: EventId,
    /// By the `origin` that each of the leader's runs was given.
    runs: SmallVec<[MergedRun; 1]>,
}

/// A run of the follower, which goes on as a run of the leader.
#[derive(Debug)]
struct MergedRun {
    taken: TakenEvents,
    /// The `origin` that each of the two runs had until then.
    origin: u32,
    leader_origin: u32,
}

/// An attempt that leads, follows, or both.
#[derive(Debug, Default)]
struct Member {
    /// Those that it leads, the earliest first.
    merges: Vec<Merge>,
    /// Its leader, and its place in that one's `merges`.
    leader: Option<(EventId, u32)>,
    /// How many attempts have followed it, at any remove.
    weight: u64,
    /// A follower's runs with different origins have the same events before this one.
    first_difference: EventNumber,
    /// After this event, the latest that a run has taken is also the latest for its followers.
    uneven_until: EventNumber,
}

/// When to look for attempts to merge in one key.
#[derive(Clone, Copy, Debug, Default)]
struct Schedule {
    /// Runs stepped since the last look.
    work: usize,
    look_after: usize,
    /// The same since the last look at a turn that forked runs, and what the last look left to be looked at again.
    work_since_fork: usize,
    cost: usize,
    /// False only if none of its attempts follows another.
    may_have_followers: bool,
}

#[derive(Debug, Default)]
pub struct Merges {
    /// By first event.
    members: SideTable<EventId, Option<Box<Member>>>,
    schedules: SideTable<KeyId, Schedule>,
    /// How many runs the followers have, besides one each.
    pub extra_runs: usize,
}

impl Merges {
    fn member(&self, first_event: EventId) -> Option<&Member> {
        self.members.get(first_event)?.as_deref()
    }

    fn member_mut(&mut self, first_event: EventId) -> &mut Member {
        let new = || Box::new(Member { first_difference: EventNumber::END, ..Member::default() });
        self.members.entry(first_event).get_or_insert_with(new)
    }

    /// Whether the attempt leads or follows another.
    #[inline]
    pub fn is_merged(&self, first_event: EventId) -> bool {
        self.member(first_event).is_some()
    }

    #[inline]
    pub fn is_follower(&self, first_event: EventId) -> bool {
        self.member(first_event).is_some_and(|member| member.leader.is_some())
    }

    /// The attempt whose runs move for this one.
    pub fn top_leader(&self, mut first_event: EventId) -> EventId {
        while let Some((leader, _)) = self.member(first_event).and_then(|member| member.leader) {
            first_event = leader;
        }
        first_event
    }

    #[inline]
    pub fn forget_key(&mut self, key: KeyId) {
        if let Some(schedule) = self.schedules.get_mut(key) {
            *schedule = Schedule::default();
        }
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let of_member = |member: &Member| size_of::<Member>() + size_of_val(&member.merges[..]);
        let of_members: usize = self.members.iter().flatten().map(|member| of_member(member)).sum();
        of_members + self.extra_runs * size_of::<MergedRun>()
    }
}
