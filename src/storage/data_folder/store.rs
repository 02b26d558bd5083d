//! Opens the database, commits to it, and reads it back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, Transaction};

use super::commit::{Change, Commit, trim, write};
use super::error::StoreError;
use super::folder::Folder;
use super::format::{self, LinkPosition, Packed, ProcessStart, SavedNeighbour, SavedState, SavedSubscription};
use crate::broker::{Checkpoint, Origins, Place, Position, Receipt, SavedQueue, Segment, Seq, Trimming};
use crate::codec::Offsets;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::pipeline::{Bookmark, HeldEvent};

pub(super) const SCHEMA: &str = "
    CREATE TABLE state (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE checkpoint (part INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE log (first INTEGER PRIMARY KEY, next INTEGER NOT NULL, sealed INTEGER NOT NULL, body BLOB NOT NULL);
    CREATE TABLE receipts (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE subscriptions (name TEXT PRIMARY KEY, body BLOB NOT NULL, progress BLOB NOT NULL);
";

/// A folder of an earlier version gains these when they may first be needed.
pub(super) const LATER_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS offsets (name TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS neighbours (name TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS link_positions (name TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS origins (name TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS waiting (name TEXT NOT NULL, block INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (name, block));
";

/// Exclusive locking needs no shared-memory file. Larger pages write faster in bulk, and slower for one event.
/// `secure_delete` writes zeros over what is deleted.
const SETTINGS: &str = "
    PRAGMA secure_delete = ON;
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 768;
    PRAGMA journal_size_limit = 16777216;
    PRAGMA cache_size = -16384;
";

/// The journal is copied into the database when it has about this many bytes. SQLite would do it at three times that.
const JOURNAL_FULL: usize = 4 << 20;
/// The journal has copies of what has been deleted, until it is emptied. That is done at most this often.
const EMPTY_JOURNAL_EVERY: Nanos = SECOND;
/// The pages that any commit touches.
const COMMIT_OVERHEAD: usize = 3 * 16384;
/// Checking all of the log would make a restart as slow as the log is long. The rest is checked as it is read.
const CHECKED_AT_START: usize = 1 << 20;
const READ_AT_ONCE: usize = 64 << 10;

/// By the linked brokers' names.
#[derive(Default)]
pub struct StoredLinks {
    pub neighbours: BTreeMap<String, SavedNeighbour>,
    pub positions: BTreeMap<String, LinkPosition>,
    pub starts: Vec<ProcessStart>,
}

pub struct Store {
    // Closed before the folder is unlocked.
    pub(super) database: Connection,
    folder: Folder,
    /// As last committed. `None` in a new folder.
    state: Option<SavedState>,
    journal_bytes: usize,
    /// The journal may have events or secrets that have been deleted.
    has_erased: bool,
    /// A wall time.
    journal_emptied_at: Nanos,
}

impl Store {
    /// Changes nothing in a folder that has data.
    pub fn open(path: &Path) -> Result<Store, StoreError> {
        let folder = Folder::open(path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let database = Connection::open_with_flags(folder.database()?, flags)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        database.execute_batch(SETTINGS)?;
        let mut store =
            Store { database, folder, state: None, journal_bytes: 0, has_erased: true, journal_emptied_at: 0 };
        store.load_state()?;
        Ok(store)
    }

    /// Whether a broker has used the folder.
    pub fn is_at(path: &Path) -> bool {
        Folder::has_database(path)
    }

    /// The first commit of a new folder, which has a checkpoint.
    pub fn begin(&mut self, log_id: u64, first: &Commit) -> Result<(), StoreError> {
        self.folder.raise_version()?;
        let transaction = self.database.transaction()?;
        transaction.execute_batch(SCHEMA)?;
        let mut state = SavedState::new(log_id);
        write(&transaction, first, &mut state)?;
        self.state = Some(finish(transaction, state, &self.folder)?);
        Ok(())
    }

    /// All of them or none, with one wait for the disk. It gives the first event that is still kept.
    pub fn commit(&mut self, commits: &[&Commit], trimming: Trimming, now: Nanos) -> Result<Seq, StoreError> {
        self.folder.note_running(now);
        if !commits.is_empty() {
            self.folder.raise_version()?;
        }
        let mut state = self.state.clone().expect("the folder was begun");
        let transaction = self.database.transaction()?;
        if commits.iter().any(|commit| !commit.changes.is_empty()) && !transaction.table_exists(None, "origins")? {
            transaction.execute_batch(LATER_TABLES)?;
        }
        for commit in commits {
            write(&transaction, commit, &mut state)?;
        }
        let untrimmed_bytes = state.log_bytes;
        let has_trimmed = trim(&transaction, &mut state, trimming, now)?;
        self.has_erased |= has_trimmed || commits.iter().flat_map(|commit| &commit.changes).any(Change::may_erase);
        if let Some(last) = commits.last() {
            let forget = "DELETE FROM receipts WHERE id <= (SELECT max(id) FROM receipts) - ?";
            transaction.prepare_cached(forget)?.execute([last.receipt_count as i64])?;
        } else if !has_trimmed {
            return Ok(state.first);
        }
        let segments = commits.iter().flat_map(|commit| &commit.segments);
        self.journal_bytes += COMMIT_OVERHEAD + segments.map(|segment| segment.body.len()).sum::<usize>();
        self.journal_bytes += commits.iter().map(|commit| commit.spill.packed_bytes()).sum::<usize>();
        // What is trimmed is written over with zeros.
        self.journal_bytes += (untrimmed_bytes - state.log_bytes) as usize;
        Ok(self.state.insert(finish(transaction, state, &self.folder)?).first)
    }

    /// Copies the journal into the database if it is full, or has what was deleted. Call it after answering publishers,
    /// so that no commit has to wait for it.
    pub fn catch_up(&mut self, now: Nanos) {
        if self.has_erased && now.abs_diff(self.journal_emptied_at) >= EMPTY_JOURNAL_EVERY.unsigned_abs() {
            self.journal_emptied_at = now;
            if self.tidy().is_ok() {
                (self.journal_bytes, self.has_erased) = (0, false);
            }
        } else if self.journal_bytes >= JOURNAL_FULL {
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

/// What a restart needs, and old parts of the log for subscribers.
impl Store {
    fn load_state(&mut self) -> Result<(), StoreError> {
        let is_begun = self.database.query_row("SELECT 1 FROM sqlite_schema", [], |_| Ok(())).optional()?.is_some();
        if is_begun {
            let body: Vec<u8> = self.database.query_row("SELECT body FROM state WHERE id = 1", [], |row| row.get(0))?;
            self.state = Some(SavedState::unpack(&body)?);
        }
        let found = self.state.as_ref().map_or(0, |state| state.commits);
        let known = self.folder.known_commits;
        if found < known {
            return Err(StoreError::Damaged(format!("it had {known} commits, and only the first {found} can be read")));
        }
        Ok(())
    }

    pub fn is_new(&self) -> bool {
        self.state.is_none()
    }

    pub(super) fn state(&self) -> &SavedState {
        self.state.as_ref().expect("the folder was begun")
    }

    pub fn log_id(&self) -> u64 {
        self.state().log_id
    }

    pub fn seqs(&self) -> Range<Seq> {
        self.state().first..self.state().next
    }

    pub fn log_bytes(&self) -> u64 {
        self.state().log_bytes
    }

    pub fn rule_files(&self) -> Option<u32> {
        self.state().rule_files
    }

    pub fn are_rules_warmed(&self) -> bool {
        self.state().are_rules_warmed
    }

    pub fn position(&self) -> Position {
        self.state().position()
    }

    /// The last wall time at which a broker is known to have been running on it.
    pub fn last_running(&self) -> Nanos {
        self.folder.last_running.max(self.position().order.wall)
    }

    /// With its stored size.
    pub fn checkpoint(&self) -> Result<(Checkpoint, usize), StoreError> {
        let body = self.bodies("SELECT body FROM checkpoint ORDER BY part")?.concat();
        Ok((format::unpack_checkpoint(&body)?, body.len()))
    }

    /// The events that version 1 held outside the log, in the order of their turns.
    pub fn unlogged_events(&self) -> Result<Vec<HeldEvent>, StoreError> {
        let mut held = Vec::new();
        if !self.state().has_held_table() {
            return Ok(held);
        }
        for body in self.bodies("SELECT body FROM held ORDER BY id")? {
            held.extend(format::unpack_held(&body)?);
        }
        held.sort_by_key(|held| held.time);
        let released = held.len().checked_sub(self.position().order.held as usize);
        Ok(held.split_off(released.ok_or_else(|| StoreError::Damaged("some waiting events are missing".into()))?))
    }

    pub fn receipts(&self) -> Result<Vec<Receipt>, StoreError> {
        self.bodies("SELECT body FROM receipts ORDER BY id")?.iter().map(|body| format::unpack_receipt(body)).collect()
    }

    pub fn subscriptions(&self) -> Result<Vec<(String, SavedSubscription, SavedQueue)>, StoreError> {
        let mut passed_over = self.passed_over()?;
        let one = |row: &Row<'_>| {
            let (name, body, progress): (String, Vec<u8>, Vec<u8>) = (row.get(0)?, row.get(1)?, row.get(2)?);
            let passed_over = passed_over.remove(&name).unwrap_or_default();
            let queue = SavedQueue { progress: format::unpack_progress(&progress)?, passed_over };
            Ok((name, SavedSubscription::unpack(&body)?, queue))
        };
        self.database.prepare("SELECT name, body, progress FROM subscriptions")?.query_and_then([], one)?.collect()
    }

    /// By subscription.
    fn passed_over(&self) -> Result<BTreeMap<String, Vec<Place>>, StoreError> {
        let mut by_name: BTreeMap<String, Vec<Place>> = BTreeMap::new();
        if self.database.table_exists(None, "waiting")? {
            let mut statement = self.database.prepare("SELECT name, body FROM waiting ORDER BY name, block")?;
            let mut rows = statement.query([])?;
            while let Some(row) = rows.next()? {
                by_name.entry(row.get(0)?).or_default().extend(format::unpack_places(&row.get::<_, Vec<u8>>(1)?)?);
            }
        }
        Ok(by_name)
    }

    /// Those of the files that it follows, by the ids that they were stored under.
    pub fn bookmarks(&self) -> Result<BTreeMap<u64, Vec<Bookmark>>, StoreError> {
        if !self.database.table_exists(None, "files")? {
            return Ok(BTreeMap::new());
        }
        let one =
            |row: &Row<'_>| Ok((row.get::<_, i64>(0)? as u64, format::unpack_bookmarks(&row.get::<_, Vec<u8>>(1)?)?));
        self.database.prepare("SELECT id, body FROM files")?.query_and_then([], one)?.collect()
    }

    /// Those of the partitions that it has read.
    pub fn offsets(&self) -> Result<Offsets, StoreError> {
        Ok(self.by_name("offsets", format::unpack_offset)?.into_values().collect())
    }

    pub fn links(&self) -> Result<StoredLinks, StoreError> {
        let neighbours = self.by_name("neighbours", SavedNeighbour::unpack)?;
        let positions = self.by_name("link_positions", LinkPosition::unpack)?;
        Ok(StoredLinks { neighbours, positions, starts: self.state().starts.clone() })
    }

    pub fn origins(&self) -> Result<Origins, StoreError> {
        self.by_name("origins", format::unpack_origin).map(Origins)
    }

    /// For one of the [`LATER_TABLES`].
    fn by_name<T>(
        &self,
        table: &str,
        unpack: fn(&[u8]) -> Result<T, StoreError>,
    ) -> Result<BTreeMap<String, T>, StoreError> {
        if !self.database.table_exists(None, table)? {
            return Ok(BTreeMap::new());
        }
        let one = |row: &Row<'_>| Ok((row.get(0)?, unpack(&row.get::<_, Vec<u8>>(1)?)?));
        self.database.prepare(&format!("SELECT name, body FROM {table}"))?.query_and_then([], one)?.collect()
    }

    /// The wall time at which an event was stored, if it is kept.
    pub fn stored_at(&self, seq: Seq) -> Result<Option<Nanos>, StoreError> {
        let query = "SELECT sealed FROM log WHERE first <= ? ORDER BY first DESC LIMIT 1";
        Ok(self.database.prepare_cached(query)?.query_row([seq as i64], |row| row.get(0)).optional()?)
    }

    fn bodies(&self, query: &str) -> Result<Vec<Vec<u8>>, StoreError> {
        Ok(self.database.prepare(query)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The segment that has the first of `seqs`, and a few that follow it. Empty if that one has been trimmed.
    pub fn read(&self, seqs: Range<Seq>) -> Result<Vec<Packed>, StoreError> {
        if seqs.start < self.seqs().start {
            return Ok(Vec::new());
        }
        let query = "SELECT first, next, sealed, body FROM log
            WHERE first >= (SELECT max(first) FROM log WHERE first <= ?) AND first < ? ORDER BY first";
        let mut statement = self.database.prepare_cached(query)?;
        let mut rows = statement.query([seqs.start as i64, seqs.end as i64])?;
        let mut found = Vec::new();
        let mut bytes = 0;
        let mut wanted = seqs.start;
        while bytes < READ_AT_ONCE
            && let Some(row) = rows.next()?
        {
            let seqs = row.get::<_, i64>(0)? as Seq..row.get::<_, i64>(1)? as Seq;
            if !seqs.contains(&wanted) {
                break;
            }
            let packed = Packed { seqs, sealed: row.get(2)?, body: row.get(3)? };
            bytes += packed.body.len();
            wanted = packed.seqs.end;
            found.push(packed);
        }
        if found.is_empty() {
            return Err(StoreError::Damaged(format!("the log lacks event {wanted}")));
        }
        Ok(found)
    }

    /// Every segment from the one that has `first`.
    pub fn replay(&self, mut first: Seq, mut visit: impl FnMut(&Segment)) -> Result<(), StoreError> {
        while first < self.seqs().end {
            let found = self.read(first..self.seqs().end)?;
            first = found.last().ok_or_else(|| StoreError::Damaged(format!("the log lacks event {first}")))?.seqs.end;
            for packed in &found {
                visit(&format::unpack_segment(packed)?);
            }
        }
        Ok(())
    }

    pub fn check_newest(&self) -> Result<(), StoreError> {
        let mut statement = self.database.prepare("SELECT first, next, body FROM log ORDER BY first DESC")?;
        let mut rows = statement.query([])?;
        let mut bytes = 0;
        let mut end = self.seqs().end;
        while bytes < CHECKED_AT_START && end > self.seqs().start {
            let missing = || StoreError::Damaged(format!("the log lacks event {}", end - 1));
            let row = rows.next()?.filter(|row| row.get(1) == Ok(end as i64)).ok_or_else(missing)?;
            let body: Vec<u8> = row.get(2)?;
            end = row.get::<_, i64>(0)? as Seq;
            bytes += body.len();
            format::checked(&body, &format!("the log from event {end}"))?;
        }
        Ok(())
    }
}

fn finish(transaction: Transaction<'_>, mut state: SavedState, folder: &Folder) -> Result<SavedState, StoreError> {
    state.commits += 1;
    transaction.prepare_cached("REPLACE INTO state VALUES (1, ?)")?.execute([state.pack()])?;
    transaction.commit()?;
    folder.note_commits(state.commits);
    Ok(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_fixture(version: u32) -> (Store, tempfile::TempDir) {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/data-format-{version}"));
        let copy = tempfile::tempdir().unwrap();
        for file in std::fs::read_dir(fixture).unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
        }
        (Store::open(copy.path()).unwrap(), copy)
    }

    /// A broker forgets them as it starts, since they are over a day old.
    #[test]
    fn the_idempotency_keys_of_every_format_are_read() {
        for version in 1..=6 {
            let receipts = open_fixture(version).0.receipts().unwrap();
            let [receipt] = &receipts[..] else { panic!("{receipts:?}") };
            assert!(receipt.key.text.ends_with(" k") && receipt.outcome.accepted == 2, "{receipt:?}");
        }
    }

    #[test]
    fn offsets_are_there_from_format_5() {
        let offsets = |version| {
            let offsets = open_fixture(version).0.offsets().unwrap();
            Vec::from_iter(offsets.iter().map(|(partition, next)| format!("{} {partition} {next}", partition.cluster)))
        };
        assert!(offsets(4).is_empty());
        assert_eq!(offsets(5), ["Y2FudGFiLXRlc3RzLTAwMQ partition 0 of `orders` 3"]);
    }
}
