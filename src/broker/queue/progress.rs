//! The part of a queue that is stored.

use crate::broker::{Place, Seq};
use crate::event::Nanos;

/// Everything before the cursor is done with, except the loans and the events that pulls have passed over.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub cursor: Place,
    /// In order.
    pub loans: Vec<(Place, Loan)>,
}

/// An event that has been delivered, and not acknowledged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loan {
    /// 0 if it is not known until the event is read again.
    pub seq: Seq,
    pub deliveries: u32,
    pub state: LoanState,
    /// When it can be delivered again.
    pub due: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoanState {
    Lent,
    Extended,
    GivenBack,
}

/// All that a queue is opened from.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedQueue {
    pub progress: Progress,
    /// In order.
    pub passed_over: Vec<Place>,
}

impl SavedQueue {
    pub fn starting_at(cursor: Place) -> SavedQueue {
        SavedQueue { progress: Progress { cursor, loans: Vec::new() }, passed_over: Vec::new() }
    }

    /// Where reading has to start again.
    pub fn first_needed(&self) -> Place {
        let first_loan = self.progress.loans.first().map(|(place, _)| *place);
        first_loan.into_iter().chain(self.passed_over.first().copied()).fold(self.progress.cursor, Place::min)
    }
}

/// What brings a stored queue up to date. Passed-over events are stored in blocks, since there may be millions.
pub struct QueueChanges {
    pub progress: Progress,
    /// The blocks that are not listed are to be deleted.
    pub has_every_block: bool,
    /// Each block's number, and all its places.
    pub blocks: Vec<(u64, Vec<Place>)>,
    /// For [`Queue::confirm_stored`](super::Queue::confirm_stored).
    pub version: u64,
}
