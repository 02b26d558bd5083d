//! What a named subscription has handed out, and what of that is still to be acknowledged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Seq;
use crate::event::Nanos;

/// Past either, nothing new is handed out until something is acknowledged.
const MAX_UNACKNOWLEDGED: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;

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
}

struct Loan {
    json: Arc<str>,
    due: Nanos,
}

impl Ledger {
    pub fn new(progress: &Progress) -> Ledger {
        let pending = progress.pending.iter().map(|seq| (*seq, None)).collect();
        Ledger { cursor: progress.cursor, pending, lent: 0, bytes: 0 }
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

    /// The event comes again at `due`, unless it is acknowledged by then.
    pub fn lend(&mut self, seq: Seq, json: Arc<str>, due: Nanos) {
        self.acknowledge(seq);
        (self.lent, self.bytes) = (self.lent + 1, self.bytes + json.len());
        self.pending.insert(seq, Some(Loan { json, due }));
        self.cursor = self.cursor.max(seq + 1);
    }

    /// The reader has passed everything before `next`.
    pub fn passed(&mut self, next: Seq) {
        self.cursor = self.cursor.max(next);
        if self.lent < self.pending.len() {
            self.pending.retain(|seq, loan| loan.is_some() || *seq >= next);
        }
    }

    /// Lends again, oldest first, up to `most` events that are overdue.
    pub fn relend(&mut self, most: usize, now: Nanos, due: Nanos) -> Vec<(Seq, Arc<str>)> {
        let loans = self.pending.iter_mut().filter_map(|(seq, loan)| Some((*seq, loan.as_mut()?)));
        let renew = |(seq, loan): (Seq, &mut Loan)| {
            loan.due = due;
            (seq, Arc::clone(&loan.json))
        };
        loans.filter(|(_, loan)| loan.due <= now).take(most).map(renew).collect()
    }

    pub fn next_due(&self) -> Option<Nanos> {
        self.pending.values().flatten().map(|loan| loan.due).min()
    }

    /// Says whether it was pending.
    pub fn acknowledge(&mut self, seq: Seq) -> bool {
        let removed = self.pending.remove(&seq);
        if let Some(Some(loan)) = &removed {
            (self.lent, self.bytes) = (self.lent - 1, self.bytes - loan.json.len());
        }
        removed.is_some()
    }

    /// Says how many were pending.
    pub fn acknowledge_through(&mut self, last: Seq) -> usize {
        let seqs: Vec<Seq> = self.pending.range(..=last).map(|(seq, _)| *seq).collect();
        seqs.into_iter().filter(|seq| self.acknowledge(*seq)).count()
    }
}
