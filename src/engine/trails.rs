//! What each run has taken: a list, newest first, whose older part runs share.

use std::cmp::Ordering;

use super::held::{EventId, Held, Place};
use super::slab::{NONE, Slab};
use super::tape::{Tape, TapeIndex};
use crate::compile::expr::Meter;
use crate::compile::plan::{LoopId, Plan};
use crate::compile::rule::{AtomId, LabelId};

/// One event, and the atom that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Take {
    pub event: EventId,
    pub atom: AtomId,
}

/// Consecutive entries of a loop's tape.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub reel: u32,
    pub start: TapeIndex,
    pub length: u32,
    pub tape: LoopId,
    /// The run took nothing from this loop before.
    pub whole: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Piece {
    #[default]
    Nothing,
    /// With the atom's label, or `NONE`.
    One(Take, LabelId),
    Stretch(Stretch),
}

/// A trail counts as a reference to its parts, so it must be given to [`Trails::release`].
#[derive(Debug)]
pub struct Trail {
    pub last: Piece,
    earlier: u32,
}

#[derive(Debug, Default)]
struct Link {
    trail: Trail,
    /// The nearest earlier link that does not have this one's label.
    other_label: u32,
    references: u32,
}

#[derive(Debug, Default)]
pub struct Trails {
    pub held: Held,
    links: Slab<Link>,
    /// For each key that has been in a loop, one tape for each of the rule's loops.
    pub reels: Slab<Vec<Tape>>,
    /// Counts the store's work during [`super::Engine::metered`]. It is here since most work is walking trails.
    pub meter: Option<Meter>,
}

impl Default for Trail {
    fn default() -> Self {
        Trail { last: Piece::Nothing, earlier: NONE }
    }
}

impl Stretch {
    #[inline]
    pub fn end(self) -> TapeIndex {
        self.start.wrapping_add(self.length)
    }
}

impl Trails {
    /// Says whether the work may go on.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        self.meter.as_ref().is_none_or(|meter| meter.spend(steps))
    }

    pub fn memory(&self) -> usize {
        let tapes = self.reels.all().flat_map(|(_, reel)| reel).map(Tape::memory).sum::<usize>();
        self.held.memory() + self.links.memory() + self.reels.memory() + tapes
    }

    #[inline]
    pub fn tape(&self, stretch: Stretch) -> &Tape {
        &self.reels[stretch.reel][stretch.tape as usize]
    }

    #[inline]
    fn tape_mut(&mut self, stretch: Stretch) -> &mut Tape {
        &mut self.reels[stretch.reel][stretch.tape as usize]
    }

    #[inline]
    fn retain_piece(&mut self, piece: Piece) {
        match piece {
            Piece::Nothing => {}
            Piece::One(take, _) => self.held.retain(take.event),
            Piece::Stretch(stretch) => self.tape_mut(stretch).pin(stretch.start),
        }
    }

    #[inline]
    pub fn copy(&mut self, trail: &Trail) -> Trail {
        self.retain_piece(trail.last);
        if trail.earlier != NONE {
            self.links[trail.earlier].references += 1;
        }
        Trail { last: trail.last, earlier: trail.earlier }
    }

    #[inline]
    pub fn release(&mut self, mut trail: Trail) {
        loop {
            match trail.last {
                Piece::Nothing => {}
                Piece::One(take, _) => self.held.release(take.event),
                Piece::Stretch(stretch) => self.tape_mut(stretch).unpin(stretch.start),
            }
            if trail.earlier == NONE {
                return;
            }
            let link = &mut self.links[trail.earlier];
            link.references -= 1;
            if link.references > 0 {
                return;
            }
            let older = std::mem::take(&mut link.trail);
            self.links.free(trail.earlier);
            trail = older;
        }
    }

    #[inline]
    pub fn append(&mut self, trail: Trail, piece: Piece) -> Trail {
        self.retain_piece(piece);
        let other_label = match (trail.last, (trail.earlier != NONE).then(|| &self.links[trail.earlier])) {
            (Piece::Nothing, _) => return Trail { last: piece, earlier: NONE },
            (Piece::One(_, label), Some(link)) if matches!(link.trail.last, Piece::One(_, same) if same == label) => {
                link.other_label
            }
            _ => trail.earlier,
        };
        Trail { last: piece, earlier: self.links.insert(Link { trail, other_label, references: 1 }) }
    }

    /// Appends a stretch of tape, as part of the trail's last stretch if it follows on from that.
    #[inline]
    pub fn append_taped(&mut self, mut trail: Trail, added: Stretch, plan: &Plan) -> Trail {
        if let Piece::Stretch(stretch) = &mut trail.last
            && (stretch.tape, stretch.end()) == (added.tape, added.start)
        {
            stretch.length += added.length;
            return trail;
        }
        let whole = !self.pieces(&trail).any(|piece| match piece {
            Piece::Nothing => false,
            Piece::One(take, _) => plan.atoms[take.atom as usize].in_loop == Some(added.tape),
            Piece::Stretch(other) => other.tape == added.tape,
        });
        self.append(trail, Piece::Stretch(Stretch { whole, ..added }))
    }

    /// Newest first.
    #[inline]
    pub fn pieces<'a>(&'a self, trail: &'a Trail) -> impl Iterator<Item = Piece> + 'a {
        let older = |trail: &&Trail| (trail.earlier != NONE).then(|| &self.links[trail.earlier].trail);
        std::iter::successors(Some(trail), older).map(|trail| trail.last).take_while(|_| self.spend(1))
    }

    /// Newest first.
    pub fn takes<'a>(&'a self, trail: &'a Trail) -> impl Iterator<Item = Take> + 'a {
        self.pieces(trail).flat_map(move |piece| {
            let (one, taped) = match piece {
                Piece::Nothing => (None, None),
                Piece::One(take, _) => (Some(take), None),
                Piece::Stretch(stretch) => (None, Some(self.tape(stretch).takes(stretch).rev())),
            };
            one.into_iter().chain(taped.into_iter().flatten().take_while(|_| self.spend(1)))
        })
    }

    pub fn length(&self, trail: &Trail) -> usize {
        let length = |piece| match piece {
            Piece::Nothing => 0,
            Piece::One(..) => 1,
            Piece::Stretch(stretch) => stretch.length as usize,
        };
        self.pieces(trail).map(length).sum()
    }

    pub fn oldest_first(&self, trail: &Trail) -> Vec<Take> {
        let mut takes: Vec<Take> = self.takes(trail).collect();
        takes.reverse();
        takes
    }

    /// The newest event with the label. `in_stretch` finds it in a stretch of tape.
    #[inline]
    pub fn last_labelled(
        &self,
        trail: &Trail,
        label: LabelId,
        in_stretch: impl Fn(Stretch) -> Option<EventId>,
    ) -> Option<EventId> {
        let (mut piece, mut next) = (trail.last, trail.earlier);
        loop {
            let found = match piece {
                Piece::One(take, own) if own == label => Some(take.event),
                Piece::Stretch(stretch) => in_stretch(stretch),
                _ => None,
            };
            if found.is_some() || next == NONE || !self.spend(1) {
                return found;
            }
            let link = &self.links[next];
            (piece, next) = (link.trail.last, link.other_label);
        }
    }

    pub fn holds_spent_event(&self, trail: &Trail) -> bool {
        self.pieces(trail).any(|piece| match piece {
            Piece::Nothing => false,
            Piece::One(take, _) => self.held.events[take.event].spent,
            Piece::Stretch(stretch) => self.tape(stretch).has_spent(stretch),
        })
    }

    pub fn rank(&self, trail: &Trail) -> Rank {
        let placed = |take: Take| (self.held.events[take.event].place, take.atom);
        let takes: Vec<_> = self.oldest_first(trail).into_iter().map(placed).chain([(Place::MAX, 0)]).collect();
        let mut places: Vec<Place> = takes.iter().map(|&(place, _)| place).collect();
        places.dedup();
        Rank { places, takes }
    }
}

/// The order of matches that complete together: earlier and more events first, then atoms as
/// written. Both lists end in a place after all others, which puts the longer of two first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub places: Vec<Place>,
    pub takes: Vec<(Place, AtomId)>,
}

/// Compares tape indexes, which wrap around.
#[inline]
pub fn tape_order(a: TapeIndex, b: TapeIndex) -> Ordering {
    (a.wrapping_sub(b) as i32).cmp(&0)
}
