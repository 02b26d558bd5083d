//! Recognises a CloudEvent that is sent again, by its `source` and `id`. Those serve as its idempotency key.

use std::sync::Arc;

use foldhash::HashSet;

use super::receipts::{IdempotencyKey, Outcome, Receipt, Receipts};
use crate::codec::{Batch, DecodePlan, RawField, find_in_json};
use crate::event::{Nanos, Path};

/// What one publication had.
#[derive(Default)]
pub struct Resent {
    /// How many of its events had come before.
    count: u64,
    /// The line and the key of each of the others.
    new: Vec<(u64, IdempotencyKey)>,
}

impl Resent {
    /// Takes the events that have come before out of `batches`.
    pub fn drop_from(batches: &mut [Box<Batch>], token: &str, plan: &DecodePlan, receipts: &Receipts) -> Resent {
        let mut resent = Resent::default();
        let mut seen = HashSet::default();
        for batch in batches {
            let mut kept = Vec::with_capacity(batch.len());
            for index in 0..batch.len() {
                let (_, json) = plan.name_and_json(&batch.event(index, batch.width));
                if let Some(key) = key_of(json, token) {
                    if receipts.find(&key).is_some() || !seen.insert(Arc::clone(&key.text)) {
                        resent.count += 1;
                        continue;
                    }
                    resent.new.push((batch.rows[index].line, key));
                }
                kept.push(index as u32);
            }
            batch.reorder(&kept);
        }
        resent
    }

    /// One for each new event that was taken. The others count as accepted, as they did the first time.
    pub fn into_receipts(self, outcome: &mut Outcome, now: Nanos) -> Vec<Receipt> {
        let were_all_taken = outcome.accepted == self.new.len() as u64;
        outcome.accepted += self.count;
        let rejected: HashSet<u64> = outcome.rejected.iter().map(|rejection| rejection.line).collect();
        let is_taken = |line: &u64| were_all_taken || outcome.unlisted == 0 && !rejected.contains(line);
        let accepted = Arc::new(Outcome { accepted: 1, ..Outcome::default() });
        let taken = self.new.into_iter().filter(|(line, _)| is_taken(line));
        taken.map(|(_, key)| Receipt { key, made: now, outcome: Arc::clone(&accepted) }).collect()
    }
}

/// A header cannot have a line feed, so no key that a client chooses is one of these.
fn key_of(event: &str, token: &str) -> Option<IdempotencyKey> {
    let attribute = |name: &str| RawField::of_json(find_in_json(event, &Path::name(name).0)?).text();
    let (source, id) = (attribute("source")?, attribute("id")?);
    Some(IdempotencyKey { text: format!("{token}\n{}\n{}\n{}", source.len(), &*source, &*id).into(), checksum: 0 })
}
