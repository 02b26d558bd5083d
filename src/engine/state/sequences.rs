//! Lists of takes that attempts had in common while they were merged. Each of those attempts holds a slice.

use smallvec::SmallVec;

use super::events::{EventStore, Take};
use super::ids::SequenceId;
use super::slab::Slab;
use crate::compile::rule::AtomId;

/// Consecutive takes of one sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    pub sequence: SequenceId,
    pub start: u32,
    pub length: u32,
}

#[derive(Debug, Default)]
struct Sequence {
    takes: Vec<Take>,
    /// Each once.
    atoms: SmallVec<[AtomId; 4]>,
    references: u32,
}

/// A sequence never changes, and is freed by its last [`Sequences::release`].
#[derive(Debug, Default)]
pub struct Sequences(Slab<SequenceId, Sequence>);

impl Sequences {
    /// Adds one, with one reference. `takes` has the oldest first.
    pub fn insert(&mut self, takes: Vec<Take>, events: &mut EventStore) -> SequenceId {
        let mut atoms = SmallVec::new();
        for take in &takes {
            events.retain(take.event);
            events[take.event].is_shared = true;
            if !atoms.contains(&take.atom) {
                atoms.push(take.atom);
            }
        }
        self.0.insert(Sequence { takes, atoms, references: 1 })
    }

    pub fn retain(&mut self, id: SequenceId) {
        self.0[id].references += 1;
    }

    #[inline(never)]
    pub fn release(&mut self, id: SequenceId, events: &mut EventStore) {
        self.0[id].references -= 1;
        if self.0[id].references == 0 {
            for take in std::mem::take(&mut self.0[id].takes) {
                events.release(take.event);
            }
            self.0.free(id);
        }
    }

    pub fn all_takes(&self, id: SequenceId) -> &[Take] {
        &self.0[id].takes
    }

    #[inline]
    pub fn takes(&self, slice: Slice) -> &[Take] {
        &self.0[slice.sequence].takes[slice.start as usize..][..slice.length as usize]
    }

    /// The atoms of the slice's takes, and perhaps others.
    pub fn atoms(&self, slice: Slice) -> &[AtomId] {
        &self.0[slice.sequence].atoms
    }

    pub fn memory(&self) -> usize {
        self.0.memory() + self.0.all().map(|(_, sequence)| size_of_val(&sequence.takes[..])).sum::<usize>()
    }
}
