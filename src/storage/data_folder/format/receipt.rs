//! The answer that is kept under an idempotency key.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::value::{pack, unpack_parts};
use crate::broker::{IdempotencyKey, Outcome, Receipt, Rejection};
use crate::storage::data_folder::StoreError;

/// Its second part lists the late records. Version 1 has them among the rejected.
#[derive(Serialize, Deserialize)]
struct SavedReceipt {
    key: String,
    checksum: u32,
    made: i64,
    accepted: u64,
    rejected: Vec<(u64, String)>,
    unlisted: u64,
    late: u64,
}

pub fn pack_receipt(Receipt { key, made, outcome }: &Receipt) -> Vec<u8> {
    let list = |records: &[Rejection]| records.iter().map(|it| (it.line, it.error.clone())).collect::<Vec<_>>();
    let saved = SavedReceipt {
        key: key.text.to_string(),
        checksum: key.checksum,
        made: *made,
        accepted: outcome.accepted,
        rejected: list(&outcome.rejected),
        unlisted: outcome.unlisted,
        late: outcome.late_count,
    };
    pack(&(saved, list(&outcome.late)))
}

/// A stored rejection has only its text. It starts with these words if the publisher was not permitted to send the
/// record, so they are part of the format.
const NOT_PERMITTED: &str = "the token may not publish";

fn unpack_rejection((line, error): (u64, String)) -> Rejection {
    Rejection { line, is_not_permitted: error.starts_with(NOT_PERMITTED), error }
}

pub fn unpack_receipt(body: &[u8]) -> Result<Receipt, StoreError> {
    let (saved, late): (_, Option<Vec<_>>) = unpack_parts(body, "an idempotency key")?;
    let SavedReceipt { key, checksum, made, accepted, rejected, unlisted, late: late_count } = saved;
    let rejected = rejected.into_iter().map(unpack_rejection).collect();
    let late = late.into_iter().flatten().map(unpack_rejection).collect();
    let outcome = Arc::new(Outcome { accepted, rejected, unlisted, late, late_count });
    Ok(Receipt { key: IdempotencyKey { text: key.into(), checksum }, made, outcome })
}
