//! The events that one key keeps for a later search, in the order that they came.

use std::collections::VecDeque;

use crate::compile::plan::AtomSet;
use crate::compile::rule::AtomId;
use crate::engine::state::events::EventStore;
use crate::engine::state::ids::{EventId, EventNumber};

/// The atoms in a set.
#[inline]
pub fn atoms_in(mut set: AtomSet) -> impl Iterator<Item = AtomId> {
    std::iter::from_fn(move || {
        if set == 0 {
            return None;
        }
        let lowest = AtomId(set.trailing_zeros());
        set &= set - 1;
        Some(lowest)
    })
}

/// Each entry of a queue holds a reference to its event.
#[derive(Clone, Copy, Debug)]
pub struct QueuedEvent {
    pub event_number: EventNumber,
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
    /// No queue in `by_atom` has an event at or before this number.
    trimmed_to: EventNumber,
}

impl KeyQueues {
    /// Adds the event to the queues of these atoms.
    #[inline]
    pub fn push(&mut self, entry: QueuedEvent, atoms: AtomSet, events: &mut EventStore) {
        for atom in atoms_in(atoms) {
            events.retain(entry.event);
            if self.by_atom.len() <= atom.index() {
                self.by_atom.resize_with(atom.index() + 1, Queue::new);
            }
            self.by_atom[atom].push_back(entry);
        }
    }

    /// The first start at or after `event_number`.
    #[inline]
    pub fn next_start(&self, event_number: EventNumber) -> Option<QueuedEvent> {
        next_in(&self.starts, event_number)
    }

    /// The first event at or after `event_number` in the atom's queue.
    #[inline]
    pub fn next_for(&self, atom: AtomId, event_number: EventNumber) -> Option<QueuedEvent> {
        next_in(self.by_atom.get(atom.index())?, event_number)
    }

    /// The number of the first event after `event_number` that fits one of the atoms, or `EventNumber::END`.
    pub fn next_number_after(&self, atoms: impl Iterator<Item = AtomId>, event_number: EventNumber) -> EventNumber {
        let event_numbers =
            atoms.filter_map(|atom| self.next_for(atom, event_number.next())).map(|entry| entry.event_number);
        event_numbers.min().unwrap_or(EventNumber::END)
    }

    /// Takes the start at `event_number` out. Its event is still to be released.
    #[inline]
    pub fn remove_start(&mut self, event_number: EventNumber) -> Option<QueuedEvent> {
        remove_from(&mut self.starts, event_number)
    }

    /// Frees the event at `event_number` from the atom's queue, if it is there.
    pub fn remove_for(&mut self, atom: AtomId, event_number: EventNumber, events: &mut EventStore) {
        if let Some(queue) = self.by_atom.get_mut(atom.index())
            && let Some(entry) = remove_from(queue, event_number)
        {
            events.release(entry.event);
        }
    }

    /// Frees the events that no attempt began before. With `may_skip`, it does nothing if the oldest attempt is the
    /// same as last time.
    #[inline]
    pub fn trim(&mut self, events: &mut EventStore, may_skip: bool) {
        let oldest = self.starts.front().map_or(EventNumber::END, |start| start.event_number);
        if may_skip && oldest == self.trimmed_to {
            return;
        }
        self.trimmed_to = oldest;
        for queue in &mut self.by_atom {
            while let Some(entry) = queue.pop_front_if(|entry| entry.event_number <= oldest) {
                events.release(entry.event);
            }
        }
    }
}

fn next_in(queue: &Queue, event_number: EventNumber) -> Option<QueuedEvent> {
    queue.get(queue.partition_point(|entry| entry.event_number < event_number)).copied()
}

#[inline]
fn remove_from(queue: &mut Queue, event_number: EventNumber) -> Option<QueuedEvent> {
    // It is mostly the oldest.
    if let Some(oldest) = queue.pop_front_if(|entry| entry.event_number == event_number) {
        return Some(oldest);
    }
    queue.remove(queue.binary_search_by_key(&event_number, |entry| entry.event_number).ok()?)
}
