//! Gives a pull its events: overdue ones, then those that wait, and then new ones.

use super::key_order::{Key, KeyOrder};
use super::progress::{Loan, LoanState};
use super::pull::{KeptEvent, Pull, PullError, PulledEvent};
use super::waiting::Entry;
use super::{Queue, is_used_up, try_resize};
use crate::broker::{Place, Seq};
use crate::codec::JsonEvent;
use crate::event::Nanos;

/// The most waiting events that are read from the log in one step.
const READ_AT_ONCE: usize = 1024;

/// What a pull has to do next. Only one pull takes a step at a time.
pub enum NextStep {
    /// Read these from the log, for [`Queue::index`].
    Index(Vec<(Place, Seq)>),
    /// Read these from the log, for [`Queue::offer_waiting`].
    Try(Vec<(Place, Seq)>),
    /// Read on, for [`Queue::offer`].
    ReadNew,
    /// It has all that it wants, or too much is lent.
    Stop,
}

impl Queue {
    /// Starts a pull, or starts it again after it has waited, with the loans that are overdue.
    pub fn begin(&mut self, pull: &mut Pull) -> Result<(), PullError> {
        if let Some(template) = &pull.template {
            let (essential, memory) = (self.essential_bytes(), &mut self.memory);
            self.searches.begin(template, &self.waiting, |bytes| try_resize(memory, essential + bytes));
        }
        for (place, lent) in self.loans.iter_mut() {
            if pull.wanted() == 0 {
                break;
            }
            let Some(event) = lent.event.as_ref().filter(|_| lent.loan.due <= pull.now) else { continue };
            let is_first = is_first_of_key(self.key_order.as_deref(), lent.key, place);
            if is_first
                && !is_used_up(&lent.loan, self.max_deliveries)
                && (event.is_gap || pull.fits(&event.record())?)
            {
                lent.loan = deliver(event, lent.loan.deliveries, pull)?;
            }
        }
        Ok(())
    }

    /// The next time after `now` at which a loan falls overdue.
    pub fn next_due(&self, now: Nanos) -> Option<Nanos> {
        self.loans.iter().map(|(_, lent)| lent.loan.due).filter(|due| *due > now).min()
    }

    pub fn can_lend_to(&self, pull: &Pull) -> bool {
        pull.wanted() > 0 && self.loans.has_room()
    }

    /// The pull has taken so many `steps` since it began. Each reads more than the last, since most need only one.
    pub fn next_step(&mut self, pull: &Pull, steps: u32) -> NextStep {
        if !self.can_lend_to(pull) {
            return NextStep::Stop;
        }
        let count = (pull.wanted() << steps.min(READ_AT_ONCE.ilog2())).min(READ_AT_ONCE);
        let waiting = &self.waiting;
        let places = match &pull.template {
            Some(_) if let Some(first) = self.searches.first_unindexed(waiting) => {
                return NextStep::Index(waiting.read_from(first).take(READ_AT_ONCE).collect());
            }
            Some(template) => self.searches.candidates(template, waiting, count),
            None => waiting.first_ready_from(Place::before(0)).map(|first| {
                std::iter::successors(Some(first), |place| waiting.first_ready_from(place.next())).take(count).collect()
            }),
        };
        let with_seq = |place: Place| Some((place, waiting.get(place)?.seq));
        places.map_or(NextStep::ReadNew, |places| NextStep::Try(places.into_iter().filter_map(with_seq).collect()))
    }

    pub fn index(&mut self, place: Place, record: &JsonEvent<'_>) {
        self.searches.fill_indexes(place, record);
    }

    pub fn offer_waiting(&mut self, place: Place, record: &JsonEvent<'_>, pull: &mut Pull) -> Result<(), PullError> {
        let Some(Entry { seq, key }) = self.waiting.get(place) else { return Ok(()) };
        if pull.fits(record)? {
            self.lend(place, KeptEvent::new(seq, record, false), key, 0, pull)?;
            self.waiting.remove(place);
            self.searches.note_removed(place, Some(record), self.waiting.len());
            self.fit_memory();
        } else if let Some(template) = &pull.template {
            self.searches.rule_out(template, place);
        }
        Ok(())
    }

    /// Takes the subscription's events in order. After an error, the same event is to be offered again.
    pub fn offer(&mut self, place: Place, seq: Seq, record: &JsonEvent<'_>, pull: &mut Pull) -> Result<(), PullError> {
        let stored_loan = self.loans.get_mut(place).filter(|lent| !lent.is_being_set_aside).map(|lent| lent.loan);
        if place < self.cursor && stored_loan.is_none() && !self.waiting.is_unread(place) {
            return Ok(());
        }
        let key = self.key_order.as_mut().and_then(|order| order.key_of(record));
        let is_first = is_first_of_key(self.key_order.as_deref(), key, place);
        let is_due = stored_loan.is_none_or(|loan| loan.due <= pull.now && !is_used_up(&loan, self.max_deliveries));
        if is_first && is_due && pull.fits(record)? {
            let deliveries = stored_loan.map_or(0, |loan| loan.deliveries);
            self.lend(place, KeptEvent::new(seq, record, false), key, deliveries, pull)?;
            self.waiting.remove(place);
        } else if let Some(loan) = stored_loan {
            if !self.loans.make_room(record.json.len()) {
                return Err(PullError::NoMemory);
            }
            self.loans.add(place, Loan { seq, ..loan }, KeptEvent::new(seq, record, false), key);
        } else {
            self.pass_over(place, Entry { seq, key }, is_first, record)?;
            if let Some(template) = &pull.template {
                self.searches.rule_out(template, place);
            }
        }
        if let Some((key, order)) = key.zip(self.key_order.as_mut()) {
            order.add(key, place);
        }
        self.cursor = self.cursor.max(place.next());
        Ok(())
    }

    /// A gap fits every pull. It replaces any event that has its place.
    pub fn offer_gap(&mut self, place: Place, seq: Seq, record: &JsonEvent<'_>, pull: &mut Pull) {
        self.settle(place);
        self.waiting.remove(place);
        let event = KeptEvent::new(seq, record, true);
        self.loans.add(place, Loan { seq, deliveries: 1, state: LoanState::Lent, due: pull.due }, event.clone(), None);
        pull.events.push(PulledEvent { event, deliveries: 1 });
        self.cursor = self.cursor.max(place.next());
    }

    /// Records that the subscription has read everything before `next`. Stored events that it did not find are forgotten.
    pub fn advance_to(&mut self, next: Place) {
        self.cursor = self.cursor.max(next);
        self.loans.forget_unread_before(next);
        self.waiting.forget_unread_before(next);
        self.fit_memory();
    }

    /// Drops the waiting events from `place` on whose numbers are below `end`, since the log has lost them. Gives the
    /// first one's number, and the last one.
    pub fn lose_waiting(&mut self, place: Place, end: Seq) -> Option<(Seq, (Place, Seq))> {
        let lost: Vec<(Place, Seq)> = self.waiting.read_from(place).take_while(|(_, seq)| *seq < end).collect();
        for &(place, _) in &lost {
            let key = self.waiting.remove(place).and_then(|entry| entry.key);
            self.searches.note_removed(place, None, self.waiting.len());
            self.release_key(key, place);
        }
        self.fit_memory();
        Some((lost.iter().map(|(_, seq)| *seq).min()?, *lost.iter().max_by_key(|(_, seq)| *seq)?))
    }

    fn lend(
        &mut self,
        place: Place,
        event: KeptEvent,
        key: Option<Key>,
        deliveries: u32,
        pull: &mut Pull,
    ) -> Result<(), PullError> {
        if !self.loans.make_room(event.json.len()) {
            return Err(PullError::NoMemory);
        }
        let loan = deliver(&event, deliveries, pull)?;
        self.loans.add(place, loan, event, key);
        Ok(())
    }

    fn pass_over(
        &mut self,
        place: Place,
        entry: Entry,
        is_ready: bool,
        record: &JsonEvent<'_>,
    ) -> Result<(), PullError> {
        let needed = self.bytes();
        if !try_resize(&mut self.memory, needed) {
            self.searches.drop_indexes();
            let needed = self.bytes();
            if !try_resize(&mut self.memory, needed) {
                return Err(PullError::TooManyPassedOver);
            }
        }
        self.waiting.add(place, entry, is_ready);
        self.searches.note_added(place, record);
        Ok(())
    }
}

/// Whether no earlier event holds it back. Nothing holds back an event with no key.
fn is_first_of_key(order: Option<&KeyOrder>, key: Option<Key>, place: Place) -> bool {
    key.zip(order).is_none_or(|(key, order)| order.is_first(key, place))
}

/// Adds the event to the pull. It has had so many `deliveries` before.
fn deliver(event: &KeptEvent, deliveries: u32, pull: &mut Pull) -> Result<Loan, PullError> {
    if !pull.memory.try_grow(event.json.len()) {
        return Err(PullError::NoMemory);
    }
    let deliveries = deliveries.saturating_add(1);
    pull.events.push(PulledEvent { event: event.clone(), deliveries });
    Ok(Loan { seq: event.seq, deliveries, state: LoanState::Lent, due: pull.due })
}
