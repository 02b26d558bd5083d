//! `--from` with files: each batch is stored in one transaction with the positions that it leads to.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use tokio::runtime::Handle;

use super::session::Session;
use super::{Ingest, Publisher};
use crate::broker::Publication;
use crate::codec::DecodePlan;
use crate::event::Nanos;
use crate::pipeline::InputChange;
use crate::runner::{BookmarkRows, FileBatch, FileSet, PatternState};
use crate::server::error::Result;
use crate::server::reporter::log_reporter;
use crate::server::state::{InputBacklog, InputStatus, Pending, Phase};
use crate::server::tasks::duration;
use crate::storage::data_folder::Change;

const POLL_EVERY: Duration = Duration::from_millis(25);
const SCAN_EVERY: Duration = Duration::from_millis(500);
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Where the files were left.
#[derive(Default)]
pub struct StoredFiles {
    pub bookmarks: BookmarkRows,
    /// A wall time.
    pub last_read: Option<Nanos>,
}

pub struct FileFollower {
    ingest: Arc<Ingest>,
    patterns: Vec<PathBuf>,
    /// One for each pattern.
    statuses: Vec<Arc<InputStatus>>,
    from_end: bool,
    stored: BookmarkRows,
    last_read: Option<SystemTime>,
    /// The transaction that is on its way to the store, with the rows that it changes. There is only ever one, so that
    /// none can be stored after one that was not.
    unstored: Option<(Pending<()>, BookmarkRows)>,
    backlog: InputBacklog,
}

impl FileFollower {
    pub fn new(
        ingest: &Arc<Ingest>,
        patterns: Vec<PathBuf>,
        from_end: bool,
        stored: StoredFiles,
        backlog: InputBacklog,
    ) -> FileFollower {
        let inputs = &ingest.shared.inputs;
        FileFollower {
            ingest: Arc::clone(ingest),
            statuses: patterns.iter().map(|pattern| inputs.add(pattern.display().to_string(), None)).collect(),
            patterns,
            from_end: from_end && stored.bookmarks.is_empty(),
            stored: stored.bookmarks,
            last_read: stored.last_read.map(|time| UNIX_EPOCH + duration(time)),
            unstored: None,
            backlog,
        }
    }

    /// Runs until the server stops. After a change of rules or a failed write, the files are opened again from their
    /// stored positions. This blocks.
    pub fn run(mut self) {
        while self.is_serving() {
            if self.follow().is_err() {
                sleep(RETRY_DELAY);
            }
        }
    }

    fn is_serving(&self) -> bool {
        self.ingest.shared.health.phase() == Phase::Serving
    }

    /// Returns when the rules change or the server stops.
    fn follow(&mut self) -> Result<()> {
        self.submit(None, BookmarkRows::new(), Some(Nanos::MIN))?;
        self.wait_until_stored()?;
        let plan = self.ingest.shared.plan.get();
        let mut files = FileSet::open(
            &self.patterns,
            Arc::clone(&plan),
            &self.stored,
            self.last_read,
            self.from_end,
            &log_reporter(),
        );
        self.submit(None, files.take_changed_rows(), files.backlog_from())?;
        self.wait_until_stored()?;
        self.from_end = false;
        self.show(files.states());

        let (mut polled_at, mut scanned_at) = (Instant::now(), Instant::now());
        while self.is_serving() && Arc::ptr_eq(&plan, &self.ingest.shared.plan.get()) {
            if !self.backlog.wait_for_turn(POLL_EVERY) {
                continue;
            }
            if let Some(batch) = files.next(|| self.ingest.shared.spare_batches.take()) {
                let Some(publication) = self.publication_of(batch, &plan) else { break };
                self.submit(Some(publication), files.take_changed_rows(), files.backlog_from())?;
            } else {
                let rows = files.take_changed_rows();
                if !rows.is_empty() || self.backlog.get().is_some() {
                    self.submit(None, rows, None)?;
                }
                self.wait_until_stored()?;
                self.last_read = Some(SystemTime::now());
                sleep(POLL_EVERY);
            }
            if scanned_at.elapsed() >= SCAN_EVERY {
                files.scan();
                self.show(files.states());
                scanned_at = Instant::now();
            }
            if polled_at.elapsed() >= POLL_EVERY {
                files.poll_all();
                polled_at = Instant::now();
            }
        }
        self.wait_until_stored()
    }

    /// `None` if the rules have just changed.
    fn publication_of(
        &self,
        FileBatch { pattern, name, batch }: FileBatch,
        plan: &Arc<DecodePlan>,
    ) -> Option<Publication> {
        let mut session = Session::new(&self.ingest, Publisher::trusted(&name, &self.statuses[pattern], None));
        session.add_batch(batch, plan).then(|| session.take_publication(None))
    }

    fn submit(
        &mut self,
        publication: Option<Publication>,
        rows: BookmarkRows,
        backlog_from: Option<Nanos>,
    ) -> Result<()> {
        self.wait_until_stored()?;
        let backlog = self.backlog.clone();
        let changes: Vec<Change> = rows.iter().map(|(id, row)| Change::Bookmarks(*id, row.clone())).collect();
        let pending = self.ingest.shared.jobs.submit(move |transaction| {
            transaction.broker.set_backlog_from(backlog.set(backlog_from));
            transaction.effects.changes.extend(changes);
            match publication {
                // Only a key can be refused, and it has none.
                Some(publication) => _ = transaction.publish(publication),
                None => transaction.broker.tick(transaction.now),
            }
        });
        self.unstored = Some((pending, rows));
        Ok(())
    }

    fn wait_until_stored(&mut self) -> Result<()> {
        let Some((pending, rows)) = self.unstored.take() else { return Ok(()) };
        Handle::current().block_on(pending.stored())?;
        for (id, row) in rows {
            if row.is_empty() {
                self.stored.remove(&id);
            } else {
                self.stored.insert(id, row);
            }
        }
        Ok(())
    }

    /// Also logs each input that has gone down or come up.
    fn show(&self, states: Vec<PatternState>) {
        for ((pattern, status), PatternState { failure, unread_bytes }) in
            self.patterns.iter().zip(&self.statuses).zip(states)
        {
            status.set_unread_bytes(unread_bytes);
            let input = pattern.display().to_string();
            let change = match (status.set_failure(failure.clone()), failure) {
                (None, Some(cause)) => {
                    tracing::warn!(input, cause, "an input is down");
                    // What is missing has no backlog for the clock to wait for.
                    InputChange::Down { hold: 0 }
                }
                (Some(_), None) => InputChange::Up,
                _ => continue,
            };
            self.ingest.shared.jobs.submit(move |it| it.broker.change_input(&input, change, it.now));
        }
    }
}
