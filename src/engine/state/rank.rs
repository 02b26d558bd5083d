//! The order of matches that complete together: earlier and more events first, then atoms as written.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::history::{Cursor, History, TakenEvents};
use super::ids::EventNumber;
use crate::compile::rule::AtomId;

/// How one list of taken events ranks against another. `Less` is better.
#[derive(Clone, Copy, Debug)]
pub struct Ranking {
    pub by_events: Ordering,
    /// It decides between lists of the same events.
    pub by_atoms: Ordering,
    /// The earliest event that only one of them has, or `END`.
    pub first_difference: EventNumber,
    /// How many events were looked at.
    pub work: usize,
}

impl Ranking {
    pub fn order(self) -> Ordering {
        self.by_events.then(self.by_atoms)
    }
}

/// Sorts in the order of rank. Both lists end in `EventNumber::END`, so that a list sorts before its own prefix.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankKey {
    pub event_numbers: Vec<EventNumber>,
    pub takes: Vec<(EventNumber, AtomId)>,
}

impl History {
    pub fn rank_key(&self, list: &TakenEvents) -> RankKey {
        let numbered =
            self.oldest_first(list).into_iter().map(|take| (self.events[take.event].event_number, take.atom));
        let takes: Vec<_> = numbered.chain([(EventNumber::END, AtomId::default())]).collect();
        let mut event_numbers: Vec<EventNumber> = takes.iter().map(|&(event_number, _)| event_number).collect();
        event_numbers.dedup();
        RankKey { event_numbers, takes }
    }

    /// As comparing their keys, but it reads back only as far as the part that the two lists share.
    pub fn rank(&self, one: &TakenEvents, other: &TakenEvents) -> Ranking {
        let (by_events, by_atoms) = (Ordering::Equal, Ordering::Equal);
        let mut ranking = Ranking { by_events, by_atoms, first_difference: EventNumber::END, work: 1 };
        let (mut one, mut other) = (Cursor::at_end_of(one), Cursor::at_end_of(other));
        while one != other && self.charge(1) {
            let event_number = self.number_at(one).max(self.number_at(other));
            let own_atoms = self.pass_event(&mut one, event_number);
            let other_atoms = self.pass_event(&mut other, event_number);
            ranking.work += 1;
            if own_atoms.is_empty() != other_atoms.is_empty() {
                ranking.by_events = own_atoms.is_empty().cmp(&other_atoms.is_empty());
                ranking.first_difference = event_number;
            } else if own_atoms != other_atoms {
                // Of two that begin alike, the one that takes the event more often is better.
                let first_unequal = own_atoms.iter().zip(&other_atoms).map(|(a, b)| a.cmp(b)).find(|it| it.is_ne());
                ranking.by_atoms = first_unequal.unwrap_or(other_atoms.len().cmp(&own_atoms.len()));
            }
        }
        ranking
    }

    /// That of the list's latest event, or `START`.
    pub fn latest_number(&self, list: &TakenEvents) -> EventNumber {
        self.number_at(Cursor::at_end_of(list))
    }

    fn number_at(&self, cursor: Cursor) -> EventNumber {
        self.take_at(cursor).map_or(EventNumber::START, |take| self.events[take.event].event_number)
    }

    /// Moves back past the takes of one event, and gives their atoms in the order taken.
    fn pass_event(&self, cursor: &mut Cursor, event_number: EventNumber) -> SmallVec<[AtomId; 4]> {
        let mut atoms = SmallVec::new();
        while let Some(take) = self.take_at(*cursor).filter(|it| self.events[it.event].event_number == event_number) {
            atoms.push(take.atom);
            *cursor = self.before(*cursor);
        }
        atoms.reverse();
        atoms
    }
}
