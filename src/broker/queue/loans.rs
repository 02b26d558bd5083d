//! The events that have been delivered and not acknowledged: how often, and until when.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::key_order::Key;
use super::progress::{Loan, LoanState};
use super::pull::KeptEvent;
use crate::broker::budget::{MemoryPool, Reservation};
use crate::broker::{Place, Seq};

/// Past either limit, no new event is delivered until one is acknowledged.
const MAX_COUNT: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// What a kept event takes besides its text.
const OVERHEAD_BYTES: usize = 300;

pub struct LentEvent {
    pub loan: Loan,
    /// `None` for a loan that was stored, until its event is read again.
    pub event: Option<KeptEvent>,
    pub key: Option<Key>,
    /// What the puller said as it gave it back for the last time.
    pub error: Option<String>,
    /// A transaction that is on its way to the store sets it aside.
    pub is_being_set_aside: bool,
}

impl LentEvent {
    pub fn new(loan: Loan, event: Option<KeptEvent>, key: Option<Key>) -> LentEvent {
        LentEvent { loan, event, key, error: None, is_being_set_aside: false }
    }

    pub fn is_with_puller(&self) -> bool {
        self.loan.state != LoanState::GivenBack && !self.is_being_set_aside
    }
}

pub struct Loans {
    by_place: BTreeMap<Place, LentEvent>,
    /// Of those whose events are kept.
    count: usize,
    bytes: usize,
    memory: Reservation,
}

impl Loans {
    pub fn new(stored: impl Iterator<Item = (Place, Loan)>, pool: &MemoryPool) -> Loans {
        let by_place = stored.map(|(place, loan)| (place, LentEvent::new(loan, None, None))).collect();
        Loans { by_place, count: 0, bytes: 0, memory: pool.reserve(0) }
    }

    pub fn pool(&self) -> &MemoryPool {
        self.memory.pool()
    }

    pub fn leave_pool(&mut self) {
        self.memory = MemoryPool::new(usize::MAX).reserve(self.memory.bytes());
    }

    pub fn len(&self) -> usize {
        self.by_place.len()
    }

    pub fn has_room(&self) -> bool {
        self.count < MAX_COUNT && self.bytes < MAX_BYTES
    }

    pub fn has_kept_events(&self) -> bool {
        self.count > 0
    }

    pub fn iter(&self) -> impl Iterator<Item = (Place, &LentEvent)> {
        self.by_place.iter().map(|(place, lent)| (*place, lent))
    }

    /// The caller leaves each `event` as it is.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Place, &mut LentEvent)> {
        self.by_place.iter_mut().map(|(place, lent)| (*place, lent))
    }

    pub fn get_mut(&mut self, place: Place) -> Option<&mut LentEvent> {
        self.by_place.get_mut(&place)
    }

    /// Reserves the memory to keep an event of so many bytes, which is then to be added.
    pub fn make_room(&mut self, bytes: usize) -> bool {
        self.memory.try_resize(self.bytes + bytes + (self.count + 1) * OVERHEAD_BYTES)
    }

    pub fn add(&mut self, place: Place, loan: Loan, event: KeptEvent, key: Option<Key>) {
        self.count += 1;
        self.bytes += event.json.len();
        self.by_place.insert(place, LentEvent::new(loan, Some(event), key));
        self.fit_memory();
    }

    pub fn remove(&mut self, place: Place) -> Option<LentEvent> {
        let removed = self.by_place.remove(&place)?;
        if let Some(event) = &removed.event {
            self.count -= 1;
            self.bytes -= event.json.len();
            self.fit_memory();
        }
        Some(removed)
    }

    fn fit_memory(&mut self) {
        self.memory.resize(self.bytes + self.count * OVERHEAD_BYTES);
    }

    pub fn forget_unread_before(&mut self, end: Place) {
        if self.count < self.by_place.len() {
            self.by_place.retain(|place, lent| lent.event.is_some() || *place >= end);
        }
    }

    /// For a subscription in the rules' order, where an event's number does not give its place.
    pub fn places_by_seq(&self) -> HashMap<Seq, Place> {
        self.iter().map(|(place, lent)| (lent.loan.seq, place)).collect()
    }
}
