//! What becomes of a loan: it is acknowledged, given back, extended, or set aside.

use std::sync::Arc;

use super::key_order::Key;
use super::loans::LentEvent;
use super::progress::LoanState;
use super::{Queue, is_used_up};
use crate::broker::{Place, Seq};
use crate::event::Nanos;

/// An event that has used up its deliveries.
pub struct Undelivered {
    pub place: Place,
    pub seq: Seq,
    /// `None` if it has not been read since the queue was opened.
    pub json: Option<Arc<str>>,
    pub deliveries: u32,
    pub cause: String,
}

impl Queue {
    /// Acknowledges the events `seqs`, and all loans up to and including `through`. Says how many were lent.
    pub fn acknowledge(&mut self, seqs: &[Seq], through: Option<Seq>) -> usize {
        let mut places = self.places_of(seqs);
        if let Some(last) = self.places_of(through.as_slice()).pop() {
            places.extend(self.loans.iter().map(|(place, _)| place).take_while(|place| *place <= last));
        }
        let count = places.into_iter().filter(|place| self.settle(*place)).count();
        self.fit_memory();
        count
    }

    /// They come again at `due`. With `deliveries`, it leaves any that has been lent again since. Says how many it changed.
    pub fn give_back(&mut self, seqs: &[Seq], deliveries: Option<u32>, due: Nanos, error: Option<&str>) -> usize {
        let max_deliveries = self.max_deliveries;
        self.change_loans(seqs, deliveries, |lent| {
            (lent.loan.state, lent.loan.due) = (LoanState::GivenBack, due);
            if is_used_up(&lent.loan, max_deliveries) {
                (lent.loan.due, lent.error) = (Nanos::MIN, error.map(String::from));
            }
        })
    }

    /// As [`Queue::give_back`], but they stay with their pullers until then.
    pub fn extend(&mut self, seqs: &[Seq], deliveries: Option<u32>, due: Nanos) -> usize {
        self.change_loans(seqs, deliveries, |lent| (lent.loan.state, lent.loan.due) = (LoanState::Extended, due))
    }

    /// For a receiver that is tried again with no new pull. Gives how often the event has been delivered before this.
    pub fn count_delivery(&mut self, seq: Seq) -> u32 {
        let mut before = 0;
        self.change_loans(&[seq], None, |lent| {
            before = lent.loan.deliveries;
            lent.loan.deliveries = before.saturating_add(1);
        });
        before
    }

    fn change_loans(&mut self, seqs: &[Seq], deliveries: Option<u32>, mut change: impl FnMut(&mut LentEvent)) -> usize {
        let mut count = 0;
        for place in self.places_of(seqs) {
            let is_same_loan = |lent: &&mut LentEvent| deliveries.is_none_or(|count| count == lent.loan.deliveries);
            if let Some(lent) = self.loans.get_mut(place).filter(|lent| lent.is_with_puller()).filter(is_same_loan) {
                change(lent);
                count += 1;
            }
        }
        count
    }

    /// In order, and each once.
    fn places_of(&self, seqs: &[Seq]) -> Vec<Place> {
        let mut places: Vec<Place> = if self.reads_turns {
            let by_seq = self.loans.places_by_seq();
            seqs.iter().filter(|seq| **seq > 0).filter_map(|seq| by_seq.get(seq).copied()).collect()
        } else {
            seqs.iter().map(|seq| Place::of_entry(*seq)).collect()
        };
        places.sort_unstable();
        places.dedup();
        places
    }

    /// The loans that end with no further delivery, and are not yet being set aside.
    fn last_loans(&self) -> impl Iterator<Item = (Place, &LentEvent)> {
        self.loans.iter().filter(|(_, lent)| is_used_up(&lent.loan, self.max_deliveries) && !lent.is_being_set_aside)
    }

    /// When the next event is to be set aside.
    pub fn next_set_aside(&self) -> Option<Nanos> {
        self.last_loans().map(|(_, lent)| lent.loan.due).min()
    }

    pub fn due_to_be_set_aside(&self, now: Nanos) -> Vec<Undelivered> {
        let describe = |(place, lent): (Place, &LentEvent)| Undelivered {
            place,
            seq: lent.loan.seq,
            json: lent.event.as_ref().map(|event| Arc::clone(&event.json)),
            deliveries: lent.loan.deliveries,
            cause: match (&lent.error, lent.loan.state) {
                (Some(error), _) => error.clone(),
                (None, LoanState::GivenBack) => "it was given back".into(),
                (None, _) => "it was not acknowledged in time".into(),
            },
        };
        self.last_loans().filter(|(_, lent)| lent.loan.due <= now).map(describe).collect()
    }

    /// Leaves it out of the queue's changes. Says whether it is still due to be set aside.
    pub fn begin_setting_aside(&mut self, place: Place, now: Nanos) -> bool {
        let due = self.loans.get_mut(place).filter(|lent| lent.loan.due <= now && !lent.is_being_set_aside);
        due.map(|lent| lent.is_being_set_aside = true).is_some()
    }

    /// If those changes were not stored, it is due to be set aside again.
    pub fn finish_setting_aside(&mut self, place: Place, is_stored: bool) {
        if is_stored {
            self.settle(place);
        } else if let Some(lent) = self.loans.get_mut(place) {
            lent.is_being_set_aside = false;
        }
    }

    /// Says whether it was lent.
    pub(super) fn settle(&mut self, place: Place) -> bool {
        self.loans.remove(place).map(|lent| self.release_key(lent.key, place)).is_some()
    }

    /// Lets the next event of the key go.
    pub(super) fn release_key(&mut self, key: Option<Key>, place: Place) {
        let next = key.zip(self.key_order.as_mut()).and_then(|(key, order)| order.remove(key, place));
        if let Some(next) = next.filter(|next| self.waiting.make_ready(*next)) {
            self.searches.note_ready(next);
        }
    }
}
