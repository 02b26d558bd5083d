//! The events that one key keeps for a later search, in the order that they came.

use std::collections::VecDeque;

use crate::compile::plan::AtomSet;
use crate::engine::state::events::{EventStore, Place};
use crate::engine::state::ids::EventId;

/// The numbers of the atoms in a set.
#[inline]
pub fn atoms_in(mut set: AtomSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        if set == 0 {
            return None;
        }
        let lowest = set.trailing_zeros() as usize;
        set &= set - 1;
        Some(lowest)
    })
}

/// Each entry of a queue holds a reference to its event.
#[derive(Clone, Copy, Debug)]
pub struct QueuedEvent {
    pub place: Place,
    pub event: EventId,
    pub fits: AtomSet,
}

type Queue = VecDeque<QueuedEvent>;

#[derive(Debug, Default)]
pub struct KeyQueues {
    /// The first events of the key's attempts.
    pub starts: Queue,
    /// For each atom, the later events that fit it.
    pub by_atom: Vec<Queue>,
    /// No queue in `by_atom` has an event at or before this place.
    trimmed_to: Place,
}

impl KeyQueues {
    /// Adds the event to the queues of these atoms.
    #[inline]
    pub fn push(&mut self, entry: QueuedEvent, atoms: AtomSet, events: &mut EventStore) {
        for atom in atoms_in(atoms) {
            events.retain(entry.event);
            if self.by_atom.len() <= atom {
                self.by_atom.resize_with(atom + 1, Queue::new);
            }
            self.by_atom[atom].push_back(entry);
        }
    }

    /// The first start at or after `place`.
    #[inline]
    pub fn next_start(&self, place: Place) -> Option<QueuedEvent> {
        next_in(&self.starts, place)
    }

    /// The first event at or after `place` in the atom's queue.
    #[inline]
    pub fn next_for(&self, atom: usize, place: Place) -> Option<QueuedEvent> {
        next_in(self.by_atom.get(atom)?, place)
    }

    /// The place of the first event after `place` that fits one of the atoms, or `Place::MAX`.
    pub fn next_place_after(&self, atoms: impl Iterator<Item = usize>, place: Place) -> Place {
        let places = atoms.filter_map(|atom| self.next_for(atom, place + 1)).map(|entry| entry.place);
        places.min().unwrap_or(Place::MAX)
    }

    /// Takes the start at `place` out. Its event is still to be released.
    #[inline]
    pub fn remove_start(&mut self, place: Place) -> Option<QueuedEvent> {
        remove_from(&mut self.starts, place)
    }

    /// Frees the event at `place` from the atom's queue, if it is there.
    pub fn remove_for(&mut self, atom: usize, place: Place, events: &mut EventStore) {
        if let Some(queue) = self.by_atom.get_mut(atom)
            && let Some(entry) = remove_from(queue, place)
        {
            events.release(entry.event);
        }
    }

    /// Frees the events that no attempt began before. With `may_skip`, it does nothing if the oldest attempt is the
    /// same as last time.
    #[inline]
    pub fn trim(&mut self, events: &mut EventStore, may_skip: bool) {
        let oldest = self.starts.front().map_or(Place::MAX, |start| start.place);
        if may_skip && oldest == self.trimmed_to {
            return;
        }
        self.trimmed_to = oldest;
        for queue in &mut self.by_atom {
            while let Some(entry) = queue.pop_front_if(|entry| entry.place <= oldest) {
                events.release(entry.event);
            }
        }
    }
}

fn next_in(queue: &Queue, place: Place) -> Option<QueuedEvent> {
    queue.get(queue.partition_point(|entry| entry.place < place)).copied()
}

#[inline]
fn remove_from(queue: &mut Queue, place: Place) -> Option<QueuedEvent> {
    // It is mostly the oldest.
    if let Some(oldest) = queue.pop_front_if(|entry| entry.place == place) {
        return Some(oldest);
    }
    queue.remove(queue.binary_search_by_key(&place, |entry| entry.place).ok()?)
}
