//! What a named subscription has handed out, and what of that is still to be acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Seq;
use super::budget::{MemoryPool, Reservation};
use crate::event::Nanos;

/// Past either, nothing new is handed out until something is acknowledged.
const MAX_UNACKNOWLEDGED: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// What a loan takes besides its event.
const LOAN_OVERHEAD: usize = 80;

/// All of a ledger that has to outlive it.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Everything before this is done with, but for `pending`.
    pub cursor: Seq,
    pub pending: Vec<Seq>,
}

impl Progress {
    /// Where reading has to start again.
    pub fn first_needed(&self) -> Seq {
        self.pending.first().copied().unwrap_or(self.cursor)
    }
}

pub struct Ledger {
    cursor: Seq,
    /// `None` for an event that has to be read from the log again.
    pending: BTreeMap<Seq, Option<Loan>>,
    lent: usize,
    bytes: usize,
    memory: Reservation,
}

struct Loan {
    json: Arc<str>,
    due: Nanos,
}

impl Ledger {
    pub fn new(progress: &Progress, pool: &MemoryPool) -> Ledger {
        let pending = progress.pending.iter().map(|seq| (*seq, None)).collect();
        Ledger { cursor: progress.cursor, pending, lent: 0, bytes: 0, memory: pool.reserve(0) }
    }

    pub fn pool(&self) -> &MemoryPool {
        self.memory.pool()
    }

    /// Takes it out of the budget that subscribers share. Its own limits still hold.
    pub fn leave_pool(&mut self) {
        self.memory = MemoryPool::new(usize::MAX).reserve(self.memory.bytes());
    }

    pub fn has_loans(&self) -> bool {
        self.lent > 0
    }

    pub fn progress(&self) -> Progress {
        Progress { cursor: self.cursor, pending: self.pending.keys().copied().collect() }
    }

    pub fn cursor(&self) -> Seq {
        self.cursor
    }

    pub fn has_room(&self) -> bool {
        self.lent < MAX_UNACKNOWLEDGED && self.bytes < MAX_BYTES
    }

    /// Whether a reader that has gone back over the log should hand this event out.
    pub fn is_owed(&self, seq: Seq) -> bool {
        seq >= self.cursor || self.pending.contains_key(&seq)
    }

    /// The event comes again at `due`, unless it is acknowledged by then. Says whether there was memory for it.
    pub fn lend(&mut self, seq: Seq, json: Arc<str>, due: Nanos) -> bool {
        if !self.memory.try_grow(LOAN_OVERHEAD + json.len()) {
            return false;
        }
        self.acknowledge(seq);
        (self.lent, self.bytes) = (self.lent + 1, self.bytes + json.len());
        self.pending.insert(seq, Some(Loan { json, due }));
        self.cursor = self.cursor.max(seq + 1);
        true
    }

    /// The reader has passed everything before `next`.
    pub fn passed(&mut self, next: Seq) {
        self.cursor = self.cursor.max(next);
        if self.lent < self.pending.len() {
            self.pending.retain(|seq, loan| loan.is_some() || *seq >= next);
        }
    }

    /// Lends overdue events again, oldest first, for as long as `take` takes them.
    pub fn relend(&mut self, now: Nanos, due: Nanos, mut take: impl FnMut(Seq, &Arc<str>) -> bool) {
        let loans = self.pending.iter_mut().filter_map(|(seq, loan)| Some((*seq, loan.as_mut()?)));
        for (seq, loan) in loans.filter(|(_, loan)| loan.due <= now) {
            if !take(seq, &loan.json) {
                return;
            }
            loan.due = due;
        }
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.pending.values().flatten().map(|loan| loan.due).min()
    }

    /// Says whether it was pending.
    pub fn acknowledge(&mut self, seq: Seq) -> bool {
        let removed = self.pending.remove(&seq);
        if let Some(Some(loan)) = &removed {
            (self.lent, self.bytes) = (self.lent - 1, self.bytes - loan.json.len());
            self.memory.resize(self.memory.bytes() - LOAN_OVERHEAD - loan.json.len());
        }
        removed.is_some()
    }

    /// Says how many were pending.
    pub fn acknowledge_through(&mut self, last: Seq) -> usize {
        let seqs: Vec<Seq> = self.pending.range(..=last).map(|(seq, _)| *seq).collect();
        seqs.into_iter().filter(|seq| self.acknowledge(*seq)).count()
    }
}
