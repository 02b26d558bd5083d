//! Reading the store: all that a restart needs, and old parts of the log for subscribers.

use std::ops::Range;

use rusqlite::{OptionalExtension, Row};

use super::format::{self, Packed, SavedState, SavedSubscription};
use super::{Store, StoreError};
use crate::broker::{Checkpoint, Progress, Receipt, Segment, Seq};
use crate::pipeline::{HeldEvent, OrderState};

/// Checking all of the log would make a restart as slow as the log is long. The rest is checked as it is read.
const CHECKED_AT_START: usize = 1 << 20;
const READ_AT_ONCE: usize = 64 << 10;

impl Store {
    pub(super) fn load_state(&mut self) -> Result<(), StoreError> {
        let is_begun = self.database.query_row("SELECT 1 FROM sqlite_schema", [], |_| Ok(())).optional()?.is_some();
        if is_begun {
            let body: Vec<u8> = self.database.query_row("SELECT body FROM state WHERE id = 1", [], |row| row.get(0))?;
            self.state = Some(format::unpack(&body, "the clock and the log's extent")?);
        }
        match (self.state.as_ref().map_or(0, |state| state.commits), self.folder.known_commits) {
            (found, known) if found < known => {
                Err(StoreError::Damaged(format!("it had {known} commits, and only the first {found} can be read")))
            }
            _ => Ok(()),
        }
    }

    pub fn is_new(&self) -> bool {
        self.state.is_none()
    }

    fn state(&self) -> &SavedState {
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

    pub fn position(&self) -> OrderState {
        self.state().position()
    }

    /// With its stored size.
    pub fn checkpoint(&self) -> Result<(Checkpoint, usize), StoreError> {
        let body = self.bodies("SELECT body FROM checkpoint ORDER BY part")?.concat();
        Ok((format::unpack_checkpoint(&body)?, body.len()))
    }

    /// In the order of their turns.
    pub fn held(&self) -> Result<Vec<HeldEvent>, StoreError> {
        let mut held = Vec::new();
        for body in self.bodies("SELECT body FROM held ORDER BY id")? {
            held.extend(format::unpack_held(&body)?);
        }
        held.sort_by_key(|held| held.time);
        let released = held.len().checked_sub(self.position().held as usize);
        Ok(held.split_off(released.ok_or_else(|| StoreError::Damaged("some waiting events are missing".into()))?))
    }

    pub fn receipts(&self) -> Result<Vec<Receipt>, StoreError> {
        self.bodies("SELECT body FROM receipts ORDER BY id")?.iter().map(|body| format::unpack_receipt(body)).collect()
    }

    pub fn subscriptions(&self) -> Result<Vec<(String, SavedSubscription, Progress)>, StoreError> {
        let one = |row: &Row<'_>| {
            let (body, progress): (Vec<u8>, Vec<u8>) = (row.get(1)?, row.get(2)?);
            Ok((row.get(0)?, format::unpack(&body, "a subscription")?, format::unpack_progress(&progress)?))
        };
        self.database.prepare("SELECT name, body, progress FROM subscriptions")?.query_and_then([], one)?.collect()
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
        let (mut found, mut bytes, mut wanted) = (Vec::new(), 0, seqs.start);
        while bytes < READ_AT_ONCE
            && let Some(row) = rows.next()?
        {
            let seqs = row.get::<_, i64>(0)? as Seq..row.get::<_, i64>(1)? as Seq;
            if !seqs.contains(&wanted) {
                break;
            }
            let packed = Packed { seqs, sealed: row.get(2)?, body: row.get(3)? };
            (bytes, wanted) = (bytes + packed.body.len(), packed.seqs.end);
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
            found.iter().try_for_each(|packed| format::unpack_segment(packed).map(|segment| visit(&segment)))?;
        }
        Ok(())
    }

    pub fn check_newest(&self) -> Result<(), StoreError> {
        let mut statement = self.database.prepare("SELECT first, next, body FROM log ORDER BY first DESC")?;
        let (mut rows, mut bytes, mut end) = (statement.query([])?, 0, self.seqs().end);
        while bytes < CHECKED_AT_START && end > self.seqs().start {
            let missing = || StoreError::Damaged(format!("the log lacks event {}", end - 1));
            let row = rows.next()?.filter(|row| row.get(1) == Ok(end as i64)).ok_or_else(missing)?;
            let body: Vec<u8> = row.get(2)?;
            (end, bytes) = (row.get::<_, i64>(0)? as Seq, bytes + body.len());
            format::checked(&body, &format!("the log from event {end}"))?;
        }
        Ok(())
    }
}
