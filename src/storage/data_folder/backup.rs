//! Copies a data folder that is in use, as a stream of its rows.
//!
//! All but the log is read at one moment. The log's rows never change, so they follow a few at a time, and the store is
//! never held for long. They go newest first, since the oldest may be trimmed meanwhile. The row of `state` comes last.
//!
//! The stream is the folder's version, and then each row in postcard behind its length. Both numbers have 32 bits.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, Row, ToSql, params_from_iter};
use serde::{Deserialize, Serialize};

use super::commit::ROW_OVERHEAD;
use super::error::StoreError;
use super::folder::{self, DATABASE, VERSION};
use super::format::SavedState;
use super::store::{LATER_TABLES, SCHEMA, Store};
use crate::broker::Seq;

const TABLES: [&str; 11] = [
    "checkpoint",
    "receipts",
    "subscriptions",
    "waiting",
    "files",
    "offsets",
    "neighbours",
    "link_positions",
    "origins",
    "log",
    "state",
];
const LOG_BYTES_AT_ONCE: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub struct BackupRow {
    table: String,
    cells: Vec<Cell>,
}

#[derive(Serialize, Deserialize)]
enum Cell {
    Integer(i64),
    Text(String),
    Blob(Vec<u8>),
}

impl BackupRow {
    fn read(table: &str, row: &Row<'_>) -> Result<BackupRow, StoreError> {
        let cell = |column| -> Result<Cell, StoreError> {
            Ok(match row.get_ref(column)? {
                ValueRef::Integer(number) => Cell::Integer(number),
                ValueRef::Text(_) => Cell::Text(row.get(column)?),
                _ => Cell::Blob(row.get(column)?),
            })
        };
        let cells = (0..row.as_ref().column_count()).map(cell).collect::<Result<_, _>>()?;
        Ok(BackupRow { table: table.into(), cells })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let bytes = postcard::to_stdvec(self).expect("a vector takes any bytes");
        out.extend((bytes.len() as u32).to_le_bytes());
        out.extend(bytes);
    }
}

impl ToSql for Cell {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        match self {
            Cell::Integer(number) => number.to_sql(to),
            Cell::Text(text) => text.to_sql(to),
            Cell::Blob(bytes) => bytes.to_sql(to),
        }
    }
}

/// The sending end.
pub struct Backup {
    /// That of the copy, whose log grows backwards as rows are sent. `None` once it has been sent itself.
    state: Option<SavedState>,
}

impl Backup {
    /// What comes before the rows.
    pub const HEAD: [u8; 4] = VERSION.to_le_bytes();

    /// Also gives the first rows. The store has had a commit in today's version.
    pub fn begin(store: &Store) -> Result<(Backup, Vec<BackupRow>), StoreError> {
        let mut rows = Vec::new();
        for table in TABLES.into_iter().filter(|table| !matches!(*table, "log" | "state")) {
            if store.database.table_exists(None, table)? {
                let mut statement = store.database.prepare(&format!("SELECT * FROM {table}"))?;
                for row in statement.query_and_then([], |row| BackupRow::read(table, row))? {
                    rows.push(row?);
                }
            }
        }
        let mut state = store.state().clone();
        (state.first, state.log_bytes) = (state.next, 0);
        Ok((Backup { state: Some(state) }, rows))
    }

    /// None at the end.
    pub fn next_rows(&mut self, store: &Store) -> Result<Vec<BackupRow>, StoreError> {
        let Some(state) = &mut self.state else { return Ok(Vec::new()) };
        let query = "SELECT first, next, sealed, body FROM log WHERE first < ? ORDER BY first DESC";
        let mut statement = store.database.prepare_cached(query)?;
        let mut found = statement.query([state.first as i64])?;
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while bytes < LOG_BYTES_AT_ONCE
            && let Some(row) = found.next()?
        {
            let length = row.get_ref(3)?.as_bytes().map_or(0, <[u8]>::len);
            bytes += length;
            state.first = row.get::<_, i64>(0)? as Seq;
            state.log_bytes += length as u64 + ROW_OVERHEAD;
            rows.push(BackupRow::read("log", row)?);
        }
        if rows.is_empty() {
            if state.first > state.replay_from {
                return Err(StoreError::Io("the log was trimmed faster than it was copied".into()));
            }
            rows.push(BackupRow { table: "state".into(), cells: vec![Cell::Integer(1), Cell::Blob(state.pack())] });
            self.state = None;
        }
        Ok(rows)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not empty; name a new folder for each backup")]
    NotEmpty,
    #[error("the broker has data format {0}, and this build has {VERSION}; use the broker's own build")]
    OtherVersion(u32),
    #[error("what the broker sent is cut short, or is not a backup")]
    Malformed,
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The receiving end. If it is dropped before it has finished, it leaves its folder empty.
pub struct BackupWriter {
    path: PathBuf,
    /// `None` once it is closed.
    database: Option<Connection>,
    /// The start of a row, or of the stream.
    unread: Vec<u8>,
    has_read_head: bool,
    /// From the last row.
    state: Option<SavedState>,
    is_finished: bool,
}

impl BackupWriter {
    pub fn create(path: &Path) -> Result<BackupWriter, BackupError> {
        folder::create_durably(path).map_err(StoreError::from)?;
        if fs::read_dir(path).map_err(StoreError::from)?.next().is_some() {
            return Err(BackupError::NotEmpty);
        }
        let (path, unread) = (path.into(), Vec::new());
        let mut writer =
            BackupWriter { path, database: None, unread, has_read_head: false, state: None, is_finished: false };
        writer.database = Some(create_database(&writer.path.join(DATABASE))?);
        Ok(writer)
    }

    /// Takes the next bytes of the stream.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), BackupError> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut rest = &unread[..];
        while let Some((number, after)) = rest.split_first_chunk() {
            let number = u32::from_le_bytes(*number);
            if !self.has_read_head {
                if number != VERSION {
                    return Err(BackupError::OtherVersion(number));
                }
                (self.has_read_head, rest) = (true, after);
            } else if let Some((row, after)) = after.split_at_checked(number as usize) {
                self.insert(&postcard::from_bytes(row).map_err(|_| BackupError::Malformed)?)?;
                rest = after;
            } else {
                break;
            }
        }
        unread.drain(..unread.len() - rest.len());
        self.unread = unread;
        Ok(())
    }

    fn insert(&mut self, BackupRow { table, cells }: &BackupRow) -> Result<(), BackupError> {
        let table = TABLES.into_iter().find(|known| known == table).ok_or(BackupError::Malformed)?;
        if let ("state", [_, Cell::Blob(body)]) = (table, &cells[..]) {
            self.state = Some(SavedState::unpack(body)?);
        }
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; cells.len()].join(", "));
        let database = self.database.as_ref().expect("it is open until it finishes");
        let inserted = database.prepare_cached(&insert).and_then(|mut it| it.execute(params_from_iter(cells)));
        inserted.map_err(StoreError::from)?;
        Ok(())
    }

    /// Makes it a data folder, and checks that as a start would. Gives the events that it has.
    pub fn finish(mut self) -> Result<Range<Seq>, BackupError> {
        let state = self.state.take().ok_or(BackupError::Malformed)?;
        let database = self.database.take().expect("it is open until it finishes");
        database.execute_batch("COMMIT").map_err(StoreError::from)?;
        drop(database);
        folder::add_files_around_database(&self.path, state.commits).map_err(StoreError::from)?;
        let store = Store::open(&self.path)?;
        store.check_newest()?;
        store.checkpoint()?;
        store.subscriptions()?;
        self.is_finished = true;
        Ok(store.seqs())
    }
}

impl Drop for BackupWriter {
    fn drop(&mut self) {
        if !self.is_finished {
            for file in fs::read_dir(&self.path).into_iter().flatten().flatten() {
                _ = fs::remove_file(file.path());
            }
        }
    }
}

/// It needs no journal, since an unfinished one is thrown away.
fn create_database(path: &Path) -> Result<Connection, StoreError> {
    folder::open(path)?;
    let database = Connection::open(path)?;
    database.execute_batch("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON; BEGIN;")?;
    database.execute_batch(SCHEMA)?;
    database.execute_batch(LATER_TABLES)?;
    Ok(database)
}
