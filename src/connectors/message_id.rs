//! The ids by which receivers of webhooks and NATS messages drop repeats.

use std::fmt::Write;

use ring::digest::{SHA256, digest};

/// The same whenever one event is sent, and different for any other. The number alone would not do: a data folder that
/// is restored from a copy gives its old numbers to new events.
pub fn message_id(seq: u64, json: &str) -> String {
    let mut id = format!("{seq}-");
    for byte in &digest(&SHA256, json.as_bytes()).as_ref()[..8] {
        _ = write!(id, "{byte:02x}");
    }
    id
}
