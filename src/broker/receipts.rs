//! What a publisher is told. That is kept under its idempotency key, so that a repeated request gets the same answer.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::KeyReused;
use crate::codec::{Problem, ProblemKind, Reason};
use crate::event::Nanos;
use crate::event::time::DAY;

/// Keys are remembered for a day, or until they take this much memory.
const MAX_BYTES: usize = 64 << 20;
/// What a receipt takes besides its key and its rejections.
const OVERHEAD_BYTES: usize = 192;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub accepted: u64,
    pub rejected: Vec<Rejection>,
    /// How many more were rejected.
    pub unlisted: u64,
    /// Some of the accepted records that came too late for the rules, and how many did in all.
    pub late: Vec<Rejection>,
    pub late_count: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub line: u64,
    pub error: String,
    /// The publisher may not send its type.
    pub is_not_permitted: bool,
}

impl Outcome {
    pub const MAX_LISTED: usize = 1000;

    pub(super) fn add(&mut self, problem: &Problem) {
        let Problem { origin, reason, cause, help, kind, .. } = problem;
        let list = match kind {
            ProblemKind::Rejected => {
                self.unlisted += u64::from(self.rejected.len() == Outcome::MAX_LISTED);
                &mut self.rejected
            }
            ProblemKind::Late { used: false, .. } => {
                self.late_count += 1;
                &mut self.late
            }
            ProblemKind::Late { used: true, .. } | ProblemKind::Warning(_) => return,
        };
        if list.len() < Outcome::MAX_LISTED {
            let error = if help.is_empty() { cause.clone() } else { format!("{cause}; {help}") };
            list.push(Rejection { line: origin.line, error, is_not_permitted: *reason == Reason::NotPermitted });
        }
    }
}

/// An idempotency key.
#[derive(Clone, Debug, PartialEq)]
pub struct IdempotencyKey {
    pub text: Arc<str>,
    /// Of the events that came with it.
    pub checksum: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub key: IdempotencyKey,
    pub made: Nanos,
    pub outcome: Arc<Outcome>,
}

impl Receipt {
    fn size(&self) -> usize {
        let listed = self.outcome.rejected.iter().chain(&self.outcome.late);
        let errors = listed.map(|rejection| size_of::<Rejection>() + rejection.error.len());
        OVERHEAD_BYTES + self.key.text.len() + errors.sum::<usize>()
    }
}

#[derive(Default)]
pub struct Receipts {
    by_key: HashMap<Arc<str>, Receipt>,
    oldest_first: VecDeque<Arc<str>>,
    bytes: usize,
}

impl Receipts {
    /// The earlier answer, if the key has been used.
    pub fn find(&self, key: &IdempotencyKey) -> Option<Result<Arc<Outcome>, KeyReused>> {
        let receipt = self.by_key.get(&key.text)?;
        Some(if receipt.key == *key { Ok(Arc::clone(&receipt.outcome)) } else { Err(KeyReused) })
    }

    pub fn add(&mut self, receipt: Receipt) {
        self.bytes += receipt.size();
        self.oldest_first.push_back(Arc::clone(&receipt.key.text));
        self.by_key.insert(Arc::clone(&receipt.key.text), receipt);
    }

    pub fn expire(&mut self, now: Nanos) {
        while let Some(oldest) = self.oldest_first.front().map(|key| &self.by_key[key])
            && (self.bytes > MAX_BYTES || now.saturating_sub(oldest.made) > DAY)
        {
            self.bytes -= oldest.size();
            if let Some(key) = self.oldest_first.pop_front() {
                self.by_key.remove(&key);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.oldest_first.len()
    }
}
