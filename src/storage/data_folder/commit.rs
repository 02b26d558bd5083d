//! What one commit holds, and the statements that write it.

use rusqlite::{Transaction, params};

use super::error::StoreError;
use super::format::{self, LinkPosition, Packed, ProcessStart, SavedNeighbour, SavedState, SavedSubscription};
use super::spill::Spill;
use crate::broker::{OriginMark, Position, Progress, QueueChanges, Receipt, Seq, Trimming};
use crate::codec::TopicPartition;
use crate::event::Nanos;
use crate::pipeline::Bookmark;

/// Well under SQLite's limit on one value.
const CHECKPOINT_PART: usize = 64 << 20;
/// What a row of the log takes besides its body.
pub const ROW_OVERHEAD: u64 = 32;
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
    /// Those of a subscription that is there already.
    Terms(String, Box<SavedSubscription>),
    Queue(String, QueueChanges),
    Unsubscription(String),
    /// The checksum of the rule files, as they were last loaded.
    RuleFiles(u32),
    /// Whether the running rules were warmed.
    RulesWarmed(bool),
    /// Replaces the list of the broker's latest starts.
    Starts(Vec<ProcessStart>),
    /// Replaces the positions of followed files that are kept under this id.
    Bookmarks(u64, Vec<Bookmark>),
    /// That of the next record to read.
    Offset(TopicPartition, u64),
    /// These three are by a linked broker's name.
    Neighbour(String, Box<SavedNeighbour>),
    LinkPosition(String, LinkPosition),
    ForgottenNeighbour(String),
    Origin(String, OriginMark),
}

impl Change {
    /// Whether it may remove a webhook's secret.
    pub(super) fn may_erase(&self) -> bool {
        matches!(self, Change::Terms(..) | Change::Unsubscription(_))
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
            Change::Terms(name, saved) => {
                run("UPDATE subscriptions SET body = ? WHERE name = ?", params![saved.pack(), name])?;
            }
            Change::Queue(name, changes) => write_queue(transaction, name, changes)?,
            Change::Unsubscription(name) => {
                run("DELETE FROM subscriptions WHERE name = ?", params![name])?;
                run("DELETE FROM waiting WHERE name = ?", params![name])?;
            }
            Change::RuleFiles(checksum) => state.rule_files = Some(*checksum),
            Change::RulesWarmed(are_warmed) => state.are_rules_warmed = *are_warmed,
            Change::Starts(starts) => state.starts.clone_from(starts),
            Change::Offset(partition, next) => {
                let (name, body) = format::pack_offset(partition, *next);
                run("REPLACE INTO offsets VALUES (?, ?)", params![name, body])?;
            }
            Change::Neighbour(name, saved) => {
                run("REPLACE INTO neighbours VALUES (?, ?)", params![name, saved.pack()])?;
            }
            Change::LinkPosition(name, position) => {
                run("REPLACE INTO link_positions VALUES (?, ?)", params![name, position.pack()])?;
            }
            Change::ForgottenNeighbour(name) => {
                run("DELETE FROM neighbours WHERE name = ?", params![name])?;
                run("DELETE FROM link_positions WHERE name = ?", params![name])?;
            }
            Change::Origin(name, mark) => {
                run("REPLACE INTO origins VALUES (?, ?)", params![name, format::pack_origin(mark)])?;
            }
            Change::Bookmarks(id, bookmarks) => {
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

fn write_queue(transaction: &Transaction<'_>, name: &str, changes: &QueueChanges) -> Result<(), StoreError> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
    let progress = format::pack_progress(&changes.progress);
    // A subscription that has just been deleted must leave no blocks.
    if run("UPDATE subscriptions SET progress = ? WHERE name = ?", params![progress, name])? == 0 {
        return Ok(());
    }
    if changes.has_every_block {
        run("DELETE FROM waiting WHERE name = ?", params![name])?;
    }
    for (block, places) in &changes.blocks {
        if places.is_empty() {
            run("DELETE FROM waiting WHERE name = ? AND block = ?", params![name, *block as i64])?;
        } else {
            run("REPLACE INTO waiting VALUES (?, ?, ?)", params![name, *block as i64, format::pack_places(places)])?;
        }
    }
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
