//! A named subscription's work queue: which of its events are lent, and which wait because pulls have passed them over.
//!
//! An event is offered once, as the subscription reads it. It is lent, or waits if it does not fit the pull or an
//! earlier one has its key. After a restart the subscription reads again from the first event that is not done with.

mod key_order;
mod lending;
mod loans;
mod progress;
mod pull;
mod search;
mod settling;
#[cfg(test)]
mod tests;
mod waiting;

use self::key_order::KeyOrder;
pub use self::lending::NextStep;
use self::loans::Loans;
pub use self::progress::{Loan, LoanState, Progress, QueueChanges, SavedQueue};
pub use self::pull::{KeptEvent, Pull, PullError, PulledEvent};
use self::search::Searches;
pub use self::search::Template;
pub use self::settling::Undelivered;
use self::waiting::{HASHED_PLACE_BYTES, Waiting};
use super::Place;
use super::budget::{MemoryPool, Reservation};
use crate::event::{Nanos, Path};

#[derive(Clone, Default)]
pub struct QueueTerms {
    pub order_by: Option<Path>,
    pub max_deliveries: Option<u32>,
    /// Its events come in the rules' order.
    pub reads_turns: bool,
}

pub struct Queue {
    /// Everything before it has been offered.
    cursor: Place,
    loans: Loans,
    waiting: Waiting,
    searches: Searches,
    key_order: Option<Box<KeyOrder>>,
    max_deliveries: Option<u32>,
    reads_turns: bool,
    /// The store has another queue's blocks.
    replaces_stored: bool,
    /// For all but the loans, so that those which wait can always be lent.
    memory: Reservation,
}

impl Queue {
    pub fn new(SavedQueue { progress, passed_over }: SavedQueue, terms: QueueTerms, pool: &MemoryPool) -> Queue {
        let QueueTerms { order_by, max_deliveries, reads_turns } = terms;
        // A puller may never have got the answer, so its events come again at once. One that cannot is waited for.
        let resume = |(place, loan): (Place, Loan)| {
            let comes_at_once = loan.state == LoanState::Lent && !is_used_up(&loan, max_deliveries);
            (place, if comes_at_once { Loan { due: Nanos::MIN, ..loan } } else { loan })
        };
        let waiting = Waiting::new(passed_over, order_by.is_some());
        Queue {
            cursor: progress.cursor,
            loans: Loans::new(progress.loans.into_iter().map(resume), pool),
            memory: pool.reserve(waiting.bytes()),
            waiting,
            searches: Searches::default(),
            key_order: order_by.map(|path| Box::new(KeyOrder::new(path))),
            max_deliveries,
            reads_turns,
            replaces_stored: false,
        }
    }

    pub fn pool(&self) -> &MemoryPool {
        self.loans.pool()
    }

    /// Takes its loans out of the budget that subscribers share. Their own limits still hold.
    pub fn leave_pool(&mut self) {
        self.loans.leave_pool();
    }

    pub fn cursor(&self) -> Place {
        self.cursor
    }

    /// The first event that it may still deliver.
    pub fn first_needed(&self) -> Place {
        self.first_lent().into_iter().chain(self.waiting.places().next()).fold(self.cursor, Place::min)
    }

    pub fn first_lent(&self) -> Option<Place> {
        self.loans.iter().next().map(|(place, _)| place)
    }

    pub fn lent_count(&self) -> usize {
        self.loans.len()
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.len()
    }

    /// Whether so much is lent that no new event can be.
    pub fn is_full(&self) -> bool {
        !self.loans.has_room()
    }

    /// Whether an event that it has read may yet be delivered again.
    pub fn has_loans(&self) -> bool {
        self.loans.has_kept_events()
    }

    pub fn save(&self) -> SavedQueue {
        SavedQueue { progress: self.progress(), passed_over: self.waiting.places().collect() }
    }

    fn progress(&self) -> Progress {
        let open = self.loans.iter().filter(|(_, lent)| !lent.is_being_set_aside);
        Progress { cursor: self.cursor, loans: open.map(|(place, lent)| (place, lent.loan)).collect() }
    }

    /// Its next changes are to replace all that is stored under its name.
    pub fn replace_stored(&mut self) {
        self.replaces_stored = true;
    }

    /// They are given again until they are confirmed.
    pub fn changes(&mut self) -> QueueChanges {
        let (blocks, version) = self.waiting.changed_blocks(self.replaces_stored);
        QueueChanges { progress: self.progress(), has_every_block: self.replaces_stored, blocks, version }
    }

    pub fn confirm_stored(&mut self, version: u64) {
        self.replaces_stored = false;
        self.waiting.confirm_stored(version);
    }

    /// Without the indexes, which are dropped if memory is short.
    fn essential_bytes(&self) -> usize {
        self.waiting.bytes() + self.key_order.as_ref().map_or(0, |order| order.len() * HASHED_PLACE_BYTES)
    }

    fn bytes(&self) -> usize {
        self.essential_bytes() + self.searches.bytes(self.waiting.len())
    }

    fn fit_memory(&mut self) {
        self.memory.resize(self.bytes());
    }
}

fn is_used_up(loan: &Loan, max_deliveries: Option<u32>) -> bool {
    max_deliveries.is_some_and(|max| loan.deliveries >= max)
}

/// One queue may take five eighths of the pool, which leaves room for other subscriptions' large pulls.
fn try_resize(memory: &mut Reservation, bytes: usize) -> bool {
    bytes <= memory.pool().limit() / 8 * 5 && memory.try_resize(bytes)
}
