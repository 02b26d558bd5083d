//! One client that follows a table: it gets the rows, and then each row's latest change.

use std::sync::Arc;

use serde_json::json;

use super::reading::Tables;
use crate::broker::{Cursor, Mirror};
use crate::server::error::Result;
use crate::server::subscriptions::Notice;

pub struct Follower {
    table: String,
    mirror: Arc<Mirror>,
    cursor: Cursor,
    /// It has been told that it has the whole table.
    is_caught_up: bool,
    /// The table is no longer in the rules.
    pub has_ended: bool,
}

impl Follower {
    /// `resumes_after` is the number of the last change that the client has had.
    pub async fn new(tables: &Tables, table: String, resumes_after: Option<u64>) -> Result<Follower> {
        let mirror = tables.mirror(&table).await?;
        let cursor = resumes_after.map_or_else(|| mirror.lock().start(), Cursor::after);
        Ok(Follower { table, mirror, cursor, is_caught_up: false, has_ended: false })
    }

    /// Gives `take` each item's number and JSON, for as long as it returns `true`. Says whether those were all.
    pub fn read(&mut self, mut take: impl FnMut(u64, &str) -> bool) -> bool {
        let mirror = self.mirror.lock();
        let about_table = || json!({"table": self.table});
        let Some(is_all) = mirror.read(&mut self.cursor, |number, change| take(number, &change.json)) else {
            (self.cursor, self.is_caught_up) = (mirror.start(), false);
            // No mirror resumes from 0, so a client that is cut off here is told again.
            take(0, &Notice::Reset.to_json(&about_table()));
            return false;
        };
        if is_all && mirror.key_length.is_none() {
            let fields =
                json!({"table": self.table, "reason": "removed", "error": "the table is no longer in the rules"});
            take(mirror.latest(), &Notice::End.to_json(&fields));
            self.has_ended = true;
        } else if is_all && !std::mem::replace(&mut self.is_caught_up, true) {
            take(mirror.latest(), &Notice::CaughtUp.to_json(&about_table()));
        }
        is_all
    }
}
