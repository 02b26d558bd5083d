//! What one commit holds, and the statements that write it.

use rusqlite::{Transaction, params};

use super::error::StoreError;
use super::format::{self, Packed, SavedState, SavedSubscription};
use super::spill::Spill;
use crate::broker::{Position, Progress, Receipt, Seq, Trimming};
use crate::event::Nanos;
use crate::pipeline::Bookmark;

/// Well under SQLite's limit on one value.
const CHECKPOINT_PART: usize = 64 << 20;
/// What a row of the log takes besides its body.
pub const ROW_OVERHEAD: u64 = 32;
/// A folder of an earlier version gains it when it is first needed.
pub const FILES_TABLE: &str = "CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, body BLOB NOT NULL)";

/// What the broker has added since the last. It is packed beforehand, so that the writer does little but write.
pub struct Commit {
    /// These segments come before the others.
    pub spill: Spill,
    pub segments: Vec<Packed>,
    pub receipts: Vec<Receipt>,
    /// How many of the latest receipts are kept.
    pub receipt_count: usize,
    pub changes: Vec<Change>,
    /// With the first event that it does not cover.
    pub checkpoint: Option<(Seq, Vec<u8>)>,
    pub position: Position,
}

pub enum Change {
    Subscription(String, Box<SavedSubscription>, Progress),
    Progress(String, Progress),
    Unsubscription(String),
    /// The checksum of the rule files, as they were last loaded.
    RuleFiles(u32),
    /// Replaces the positions of followed files that are kept under this id.
    Bookmarks(u64, Vec<Bookmark>),
}

impl Change {
    /// Whether it may remove a webhook's secret.
    pub(super) fn may_erase(&self) -> bool {
        matches!(self, Change::Subscription(..) | Change::Unsubscription(_))
    }
}

pub fn write(transaction: &Transaction<'_>, commit: &Commit, state: &mut SavedState) -> Result<(), StoreError> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
    let mut insert = |Packed { seqs, sealed, body }: &Packed| {
        run("INSERT INTO log VALUES (?, ?, ?, ?)", params![seqs.start as i64, seqs.end as i64, sealed, body])?;
        state.next = seqs.end;
        state.log_bytes += body.len() as u64 + ROW_OVERHEAD;
        Ok(())
    };
    commit.spill.for_each(&mut insert)?;
    for segment in &commit.segments {
        insert(segment)?;
    }
    if state.has_held_table() {
        // The recovery has logged its events, and they are in this commit.
        run("DROP TABLE held", params![])?;
    }
    for receipt in &commit.receipts {
        run("INSERT INTO receipts (body) VALUES (?)", params![format::pack_receipt(receipt)])?;
    }
    for change in &commit.changes {
        match change {
            Change::Subscription(name, saved, progress) => {
                let body = saved.pack();
                let progress = format::pack_progress(progress);
                run("REPLACE INTO subscriptions VALUES (?, ?, ?)", params![name, body, progress])?;
            }
            Change::Progress(name, progress) => {
                let progress = format::pack_progress(progress);
                run("UPDATE subscriptions SET progress = ? WHERE name = ?", params![progress, name])?;
            }
            Change::Unsubscription(name) => _ = run("DELETE FROM subscriptions WHERE name = ?", params![name])?,
            Change::RuleFiles(checksum) => state.rule_files = Some(*checksum),
            Change::Bookmarks(id, bookmarks) => {
                run(FILES_TABLE, params![])?;
                if bookmarks.is_empty() {
                    run("DELETE FROM files WHERE id = ?", params![*id as i64])?;
                } else {
                    run("REPLACE INTO files VALUES (?, ?)", params![*id as i64, format::pack_bookmarks(bookmarks)])?;
                }
            }
        }
    }
    if let Some((next, body)) = &commit.checkpoint {
        run("DELETE FROM checkpoint", params![])?;
        for part in body.chunks(CHECKPOINT_PART) {
            run("INSERT INTO checkpoint (body) VALUES (?)", params![part])?;
        }
        state.replay_from = *next;
    }
    state.set_position(&commit.position);
    Ok(())
}

/// Drops the oldest segments, but never one that a recovery would replay. Says whether it dropped any.
pub fn trim(
    transaction: &Transaction<'_>,
    state: &mut SavedState,
    trimming: Trimming,
    now: Nanos,
) -> Result<bool, StoreError> {
    let first = state.first;
    let mut oldest = transaction.prepare_cached("SELECT next, sealed, length(body) FROM log ORDER BY first")?;
    let mut rows = oldest.query([])?;
    while let Some(row) = rows.next()? {
        let next = row.get::<_, i64>(0)? as Seq;
        let size = row.get::<_, i64>(2)? as u64 + ROW_OVERHEAD;
        let newer = state.log_bytes.saturating_sub(size);
        if next > state.replay_from || !trimming.retention_of(next).drops(row.get(1)?, size, newer, now) {
            break;
        }
        state.first = next;
        state.log_bytes = newer;
    }
    drop(rows);
    if state.first > first {
        transaction.prepare_cached("DELETE FROM log WHERE first < ?")?.execute([state.first as i64])?;
    }
    Ok(state.first > first)
}
