//! The journal of `--state`, as the inputs share it: they write to it, and a thread of its own syncs it.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use crate::storage::run_state::journal::Journal;

pub struct SharedJournal {
    journal: Mutex<Journal>,
    has_grown: Condvar,
    /// The number of the last record that is on the disk, or why no more will be.
    synced: watch::Sender<Result<u64, Arc<io::Error>>>,
}

impl SharedJournal {
    pub fn start(journal: Journal) -> io::Result<Arc<SharedJournal>> {
        let last = journal.last;
        let shared = Arc::new(SharedJournal {
            journal: Mutex::new(journal),
            has_grown: Condvar::new(),
            synced: watch::Sender::new(Ok(last)),
        });
        let syncing = Arc::clone(&shared);
        std::thread::Builder::new().name("journal".into()).spawn(move || syncing.sync_for_ever(last))?;
        Ok(shared)
    }

    pub fn lock(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has what was appended synced, unless syncing has failed.
    pub fn start_sync(&self) -> io::Result<()> {
        self.has_grown.notify_one();
        self.synced.borrow().clone().map(drop).map_err(io::Error::other)
    }

    pub fn is_synced(&self, number: u64) -> bool {
        self.synced.borrow().as_ref().is_ok_and(|last| *last >= number)
    }

    /// Says whether the record has reached the disk.
    pub async fn synced(&self, number: u64) -> bool {
        let is_settled = |synced: &Result<u64, _>| synced.as_ref().map_or(true, |last| *last >= number);
        self.synced.subscribe().wait_for(is_settled).await.is_ok_and(|synced| synced.is_ok())
    }

    /// All that is written during one sync shares the next.
    fn sync_for_ever(&self, mut last: u64) {
        loop {
            let grown = self.has_grown.wait_while(self.lock(), |journal| journal.last == last);
            let mut journal = grown.unwrap_or_else(PoisonError::into_inner);
            last = journal.last;
            let unsynced = journal.take_unsynced();
            drop(journal);
            if let Err(error) = unsynced.sync() {
                _ = self.synced.send_replace(Err(Arc::new(error)));
                return;
            }
            _ = self.synced.send_replace(Ok(last));
        }
    }
}
