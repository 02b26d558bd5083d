//! A broker's data folder: one SQLite database, changed only by whole commits. `docs/durability.md` has the format.

mod folder;
pub mod format;
mod load;
mod spill;

use std::fmt;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, params};

use self::folder::Folder;
use self::format::SavedState;
pub use self::format::{Packed, SavedSubscription, pack_checkpoint, pack_held, pack_segment, unpack_segment};
pub use self::spill::Spill;
use crate::broker::{Progress, Receipt, Retention, Seq};
use crate::engine::SnapshotError;
use crate::event::Nanos;
use crate::pipeline::OrderState;

const SCHEMA: &str = "
    CREATE TABLE state (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE checkpoint (part INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE log (first INTEGER PRIMARY KEY, next INTEGER NOT NULL, sealed INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE held (id INTEGER PRIMARY KEY, latest INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE INDEX held_by_latest ON held (latest);
    CREATE TABLE receipts (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE subscriptions (name TEXT PRIMARY KEY, body BLOB NOT NULL, progress BLOB NOT NULL);
";

/// Exclusive locking needs no shared-memory file. Larger pages write faster in bulk, and slower for one event.
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 768;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA cache_size = -16384;
";

/// Well under SQLite's limit on one value.
const CHECKPOINT_PART: usize = 64 << 20;
/// The journal is copied into the database when it has about this many bytes. SQLite would do it at three times that.
const JOURNAL_FULL: usize = 4 << 20;
/// The pages that any commit touches.
const COMMIT_OVERHEAD: usize = 3 * 16384;
/// What a row of the log takes besides its body.
const ROW_OVERHEAD: u64 = 32;

#[derive(Debug)]
pub enum StoreError {
    InUse,
    /// The folder has other things in it, and no broker's data.
    Foreign,
    /// The count of commits has gone, and perhaps commits with it.
    Uncounted,
    Newer(u32),
    Damaged(String),
    Io(String),
    /// A commit was stored, but its events could not be read back for subscribers.
    Unshown(String),
}

impl fmt::Display for StoreError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StoreError::InUse => write!(out, "it is in use by another process; stop that one, or use another folder"),
            StoreError::Foreign => write!(out, "it has a database but no `format` file; use an empty folder"),
            StoreError::Uncounted => write!(
                out,
                "its `commits` file is missing, so events may be missing too; restore it from a copy, or make an empty \
                 `commits` file to go on with what is left"
            ),
            StoreError::Newer(version) => write!(
                out,
                "it has the newer format version {version}, and this build reads up to {}; use a newer Cantab",
                folder::VERSION
            ),
            StoreError::Damaged(cause) => write!(out, "it is damaged: {cause}; restore it from a copy"),
            StoreError::Io(cause) => write!(out, "{cause}"),
            StoreError::Unshown(cause) => write!(out, "a temporary file in it cannot be read: {cause}; start again"),
        }
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> StoreError {
        StoreError::Io(error.to_string())
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        use ErrorCode::*;
        match error.sqlite_error_code() {
            Some(DatabaseBusy | DatabaseLocked) => StoreError::InUse,
            Some(DiskFull | SystemIoFailure | CannotOpen | PermissionDenied | OutOfMemory) => {
                StoreError::Io(error.to_string())
            }
            _ => StoreError::Damaged(error.to_string()),
        }
    }
}

impl From<SnapshotError> for StoreError {
    fn from(error: SnapshotError) -> StoreError {
        match error {
            SnapshotError::Damaged(cause) => StoreError::Damaged(format!("its checkpoint is wrong, as {cause}")),
            _ => StoreError::Io(error.to_string()),
        }
    }
}

/// What one turn of the broker adds. It is packed beforehand, so that the writer does little but write.
pub struct Commit {
    /// These segments come before the others.
    pub spill: Spill,
    pub segments: Vec<Packed>,
    /// With the latest of their times.
    pub held: Vec<(Nanos, Vec<u8>)>,
    pub receipts: Vec<Receipt>,
    /// How many of the latest receipts are kept.
    pub receipt_count: usize,
    pub changes: Vec<Change>,
    /// With the first event that it does not cover.
    pub checkpoint: Option<(Seq, Vec<u8>)>,
    pub position: OrderState,
}

pub enum Change {
    Subscription(String, Box<SavedSubscription>, Progress),
    Progress(String, Progress),
    Unsubscription(String),
    /// The checksum of the rule files, as they were last loaded.
    RuleFiles(u32),
}

pub struct Store {
    // Closed before the folder is unlocked.
    database: Connection,
    folder: Folder,
    /// As last committed. `None` in a new folder.
    state: Option<SavedState>,
    journal_bytes: usize,
}

impl Store {
    /// Changes nothing in a folder that has data.
    pub fn open(path: &Path) -> Result<Store, StoreError> {
        let folder = Folder::open(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags(folder.database()?, flags)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        database.execute_batch(SETTINGS)?;
        let mut store = Store { database, folder, state: None, journal_bytes: 0 };
        store.load_state()?;
        Ok(store)
    }

    /// The first commit of a new folder, which has a checkpoint.
    pub fn begin(&mut self, log_id: u64, first: &Commit) -> Result<(), StoreError> {
        let transaction = self.database.transaction()?;
        transaction.execute_batch(SCHEMA)?;
        let mut state = SavedState::new(log_id);
        write(&transaction, first, &mut state)?;
        self.state = Some(finish(transaction, state, &self.folder)?);
        Ok(())
    }

    /// All of them or none, with one wait for the disk. It gives the first event that is still kept.
    pub fn commit(&mut self, commits: &[&Commit], retention: Retention, now: Nanos) -> Result<Seq, StoreError> {
        let mut state = self.state.clone().expect("the folder was begun");
        let transaction = self.database.transaction()?;
        for commit in commits {
            write(&transaction, commit, &mut state)?;
        }
        let has_trimmed = trim(&transaction, &mut state, retention, now)?;
        if let Some(last) = commits.last() {
            let released_before = if last.position.held == 0 { Nanos::MAX } else { last.position.time };
            transaction.prepare_cached("DELETE FROM held WHERE latest < ?")?.execute([released_before])?;
            let forget = "DELETE FROM receipts WHERE id <= (SELECT max(id) FROM receipts) - ?";
            transaction.prepare_cached(forget)?.execute([last.receipt_count as i64])?;
        } else if !has_trimmed {
            return Ok(state.first);
        }
        let segments = commits.iter().flat_map(|commit| &commit.segments);
        self.journal_bytes += COMMIT_OVERHEAD + segments.map(|segment| segment.body.len()).sum::<usize>();
        self.journal_bytes += commits.iter().map(|commit| commit.spill.packed_bytes()).sum::<usize>();
        Ok(self.state.insert(finish(transaction, state, &self.folder)?).first)
    }

    /// For after a commit's publishers have been answered: does the work that SQLite would make a later one wait for.
    pub fn catch_up(&mut self) {
        if self.journal_bytes >= JOURNAL_FULL {
            self.journal_bytes = 0;
            // If it fails the journal still has everything, and grows until a commit fails too.
            _ = self.database.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
    }

    /// Whether there is room again after a failure. It also overwrites what a failed commit may have left.
    pub fn probe(&mut self) -> Result<(), StoreError> {
        // If this works, the journal's own room can be used again.
        _ = self.database.execute_batch("PRAGMA wal_checkpoint(RESTART)");
        self.database.execute("REPLACE INTO state VALUES (2, zeroblob(262144))", [])?;
        self.database.execute("DELETE FROM state WHERE id = 2", [])?;
        self.load_state()
    }

    /// Leaves everything in the database file, and the journal empty.
    pub fn tidy(&mut self) -> Result<(), StoreError> {
        Ok(self.database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

fn write(transaction: &Transaction<'_>, commit: &Commit, state: &mut SavedState) -> Result<(), StoreError> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
    let mut insert = |Packed { seqs, sealed, body }: &Packed| {
        run("INSERT INTO log VALUES (?, ?, ?, ?)", params![seqs.start as i64, seqs.end as i64, sealed, body])?;
        (state.next, state.log_bytes) = (seqs.end, state.log_bytes + body.len() as u64 + ROW_OVERHEAD);
        Ok(())
    };
    commit.spill.for_each(&mut insert)?;
    commit.segments.iter().try_for_each(insert)?;
    for (latest, body) in &commit.held {
        run("INSERT INTO held (latest, body) VALUES (?, ?)", params![latest, body])?;
    }
    for receipt in &commit.receipts {
        run("INSERT INTO receipts (body) VALUES (?)", params![format::pack_receipt(receipt)])?;
    }
    for change in &commit.changes {
        match change {
            Change::Subscription(name, saved, progress) => {
                let (body, progress) = (format::pack(saved), format::pack_progress(progress));
                run("REPLACE INTO subscriptions VALUES (?, ?, ?)", params![name, body, progress])?;
            }
            Change::Progress(name, progress) => {
                let progress = format::pack_progress(progress);
                run("UPDATE subscriptions SET progress = ? WHERE name = ?", params![progress, name])?;
            }
            Change::Unsubscription(name) => _ = run("DELETE FROM subscriptions WHERE name = ?", params![name])?,
            Change::RuleFiles(checksum) => state.rule_files = Some(*checksum),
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

/// Never what a recovery would replay.
fn trim(
    transaction: &Transaction<'_>,
    state: &mut SavedState,
    retention: Retention,
    now: Nanos,
) -> Result<bool, StoreError> {
    let first = state.first;
    let mut oldest = transaction.prepare_cached("SELECT next, sealed, length(body) FROM log ORDER BY first")?;
    let mut rows = oldest.query([])?;
    while let Some(row) = rows.next()? {
        let (next, size) = (row.get::<_, i64>(0)? as Seq, row.get::<_, i64>(2)? as u64 + ROW_OVERHEAD);
        let newer = state.log_bytes.saturating_sub(size);
        if next > state.replay_from || !retention.drops(row.get(1)?, size, newer, now) {
            break;
        }
        (state.first, state.log_bytes) = (next, newer);
    }
    drop(rows);
    if state.first > first {
        transaction.prepare_cached("DELETE FROM log WHERE first < ?")?.execute([state.first as i64])?;
    }
    Ok(state.first > first)
}

fn finish(transaction: Transaction<'_>, mut state: SavedState, folder: &Folder) -> Result<SavedState, StoreError> {
    state.commits += 1;
    transaction.prepare_cached("REPLACE INTO state VALUES (1, ?)")?.execute([format::pack(&state)])?;
    transaction.commit()?;
    folder.note_commits(state.commits);
    Ok(state)
}
