//! Which of a named subscription's events have been delivered and still have to be acknowledged.

use std::collections::BTreeMap;

use super::budget::{MemoryPool, Reservation};
use super::{Place, Seq};
use crate::event::Nanos;

/// Past either limit, no new event is delivered until one is acknowledged.
const MAX_IN_FLIGHT: usize = 10_000;
const MAX_IN_FLIGHT_BYTES: usize = 8 << 20;
/// What an event in flight takes besides its text.
const OVERHEAD_BYTES: usize = 80;

/// The part of [`Unacknowledged`] that is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Everything before this is done with, except `pending`.
    pub cursor: Place,
    pub pending: Vec<Place>,
}

impl Progress {
    /// Where reading has to start again.
    pub fn first_needed(&self) -> Place {
        self.pending.first().copied().unwrap_or(self.cursor)
    }
}

/// `E` is an event as it is kept for redelivery. Its text is what counts against the limits.
pub struct Unacknowledged<E> {
    cursor: Place,
    /// `None` for an event that was pending when the progress was stored, and has to be read from the log again.
    pending: BTreeMap<Place, Option<InFlight<E>>>,
    in_flight_count: usize,
    in_flight_bytes: usize,
    memory: Reservation,
}

pub struct InFlight<E> {
    pub event: E,
    seq: Seq,
    /// When it is delivered again, unless it is acknowledged by then.
    pub due: Nanos,
}

impl<E: AsRef<str>> Unacknowledged<E> {
    pub fn new(progress: &Progress, pool: &MemoryPool) -> Unacknowledged<E> {
        let pending = progress.pending.iter().map(|place| (*place, None)).collect();
        Unacknowledged {
            cursor: progress.cursor,
            pending,
            in_flight_count: 0,
            in_flight_bytes: 0,
            memory: pool.reserve(0),
        }
    }

    pub fn pool(&self) -> &MemoryPool {
        self.memory.pool()
    }

    /// Takes it out of the budget that subscribers share. Its own limits still hold.
    pub fn leave_pool(&mut self) {
        self.memory = MemoryPool::new(usize::MAX).reserve(self.memory.bytes());
    }

    pub fn has_in_flight(&self) -> bool {
        self.in_flight_count > 0
    }

    pub fn progress(&self) -> Progress {
        Progress { cursor: self.cursor, pending: self.pending.keys().copied().collect() }
    }

    pub fn cursor(&self) -> Place {
        self.cursor
    }

    pub fn has_room(&self) -> bool {
        self.in_flight_count < MAX_IN_FLIGHT && self.in_flight_bytes < MAX_IN_FLIGHT_BYTES
    }

    /// Whether this event is still to be delivered. A reader that starts again passes some that are not.
    pub fn is_owed(&self, place: Place) -> bool {
        place >= self.cursor || self.pending.contains_key(&place)
    }

    /// Records that the event `seq` is being delivered. Says whether there was memory to keep it.
    pub fn try_add(&mut self, place: Place, seq: Seq, event: E, due: Nanos) -> bool {
        let bytes = event.as_ref().len();
        if !self.memory.try_grow(OVERHEAD_BYTES + bytes) {
            return false;
        }
        // A gap may have the place of an event that is in flight, and then replaces it.
        self.remove(place);
        self.in_flight_count += 1;
        self.in_flight_bytes += bytes;
        self.pending.insert(place, Some(InFlight { event, seq, due }));
        self.cursor = self.cursor.max(place.next());
        true
    }

    /// Records that the reader has passed everything before `next`. Pending events that it did not find are forgotten.
    pub fn advance_to(&mut self, next: Place) {
        self.cursor = self.cursor.max(next);
        if self.in_flight_count < self.pending.len() {
            self.pending.retain(|place, in_flight| in_flight.is_some() || *place >= next);
        }
    }

    /// Oldest first. The caller sets a new `due` for each that it delivers again.
    pub fn overdue(&mut self, now: Nanos) -> impl Iterator<Item = &mut InFlight<E>> {
        self.pending.values_mut().flatten().filter(move |in_flight| in_flight.due <= now)
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.pending.values().flatten().map(|in_flight| in_flight.due).min()
    }

    /// Where a pending event is, for a subscription that reads in the rules' order.
    pub fn place_of(&self, seq: Seq) -> Option<Place> {
        let is_it = |in_flight: &Option<InFlight<E>>| in_flight.as_ref().is_some_and(|in_flight| in_flight.seq == seq);
        self.pending.iter().find(|(_, in_flight)| is_it(in_flight)).map(|(place, _)| *place)
    }

    /// Says whether it was pending.
    pub fn remove(&mut self, place: Place) -> bool {
        let Some(removed) = self.pending.remove(&place) else { return false };
        if let Some(in_flight) = removed {
            let bytes = in_flight.event.as_ref().len();
            self.in_flight_count -= 1;
            self.in_flight_bytes -= bytes;
            self.memory.resize(self.memory.bytes() - OVERHEAD_BYTES - bytes);
        }
        true
    }

    /// Says how many were pending.
    pub fn remove_through(&mut self, last: Place) -> usize {
        let places: Vec<Place> = self.pending.range(..=last).map(|(place, _)| *place).collect();
        for place in &places {
            self.remove(*place);
        }
        places.len()
    }
}
