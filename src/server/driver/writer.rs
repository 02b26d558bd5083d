//! The two threads that store transactions. One compresses. The other writes, and then shows the events to subscribers
//! and answers the clients. All the transactions that queue up during one write share the next (group commit).

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, MutexGuard};
use std::thread::{self, JoinHandle};

use crate::broker::{Appended, Segment, Seq};
use crate::clock::wall_clock;
use crate::server::state::{Reply, Shared};
use crate::storage::data_folder::{Commit, Spill, Store, StoreError, pack_segment, unpack_segment};

const QUEUED_TO_COMPRESS: usize = 16;
const QUEUED_TO_WRITE: usize = 64;
/// The most that the queued transactions may have logged, in MiB. One transaction keeps less than this in memory.
const QUEUED_MIB: usize = 48;

/// One transaction, on its way to the store.
pub struct Write {
    /// `None` if there is nothing to store. Its segments are filled in when those of `appended` are compressed.
    pub commit: Option<Commit>,
    pub appended: Appended,
    /// No event before this one is held.
    pub oldest_held: Option<Seq>,
    pub replies: Vec<Reply>,
}

impl Write {
    /// How many whole MiB its segments take. This is capped, so that it always fits in an empty queue.
    fn mib(&self) -> usize {
        let bytes: usize = self.appended.segments.iter().map(Segment::size).sum();
        (bytes >> 20).min(QUEUED_MIB)
    }
}

pub struct Writer {
    writes: SyncSender<Write>,
    /// A semaphore: it holds an item for each MiB that is queued, so the broker waits when there are too many.
    queued_mib: SyncSender<()>,
    thread: JoinHandle<Result<(), StoreError>>,
}

impl Writer {
    pub fn start(shared: Arc<Shared>) -> Writer {
        let (writes, to_compress) = sync_channel(QUEUED_TO_COMPRESS);
        let (compressed, to_write) = sync_channel(QUEUED_TO_WRITE);
        let (queued_mib, mib_to_release) = sync_channel(QUEUED_MIB);
        spawn("pack", move || compress_all(to_compress, &compressed));
        let thread = spawn("store", move || write_all(&shared, &to_write, &mib_to_release));
        Writer { writes, queued_mib, thread }
    }

    /// Waits for room in the queue. Gives `false` if the writer has failed.
    pub fn queue(&self, write: Write) -> bool {
        for _ in 0..write.mib() {
            if self.queued_mib.send(()).is_err() {
                return false;
            }
        }
        self.writes.send(write).is_ok()
    }

    /// Waits until all that is queued is stored, or the writer has failed.
    pub fn finish(self) -> Result<(), StoreError> {
        drop(self.writes);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

pub fn store(shared: &Shared) -> MutexGuard<'_, Store> {
    shared.log.store().expect("there is a store")
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().name(name.into()).spawn(work).expect("a thread can be started")
}

/// Ends when the broker or the writing thread has gone.
fn compress_all(writes: Receiver<Write>, compressed: &SyncSender<Write>) {
    for mut write in writes {
        if let Some(commit) = &mut write.commit {
            commit.segments = write.appended.segments.iter().map(pack_segment).collect();
        }
        if compressed.send(write).is_err() {
            return;
        }
    }
}

fn write_all(shared: &Shared, writes: &Receiver<Write>, queued_mib: &Receiver<()>) -> Result<(), StoreError> {
    while let Ok(first) = writes.recv() {
        let progress = shared.health.stalls.watch();
        let mut group = vec![first];
        group.extend(writes.try_iter().take(QUEUED_TO_WRITE));
        let stored_from = commit_group(shared, &group)?;
        for write in group {
            let mib = write.mib();
            if let Some(commit) = &write.commit {
                show_spilled(shared, &commit.spill, stored_from, &progress)?;
            }
            shared.log.append(write.appended, &shared.plan.get());
            shared.log.trim(Some(stored_from), write.oldest_held);
            for reply in write.replies {
                reply();
            }
            for _ in 0..mib {
                _ = queued_mib.try_recv();
            }
            progress.fetch_add(1, Ordering::Relaxed);
        }
        store(shared).catch_up(wall_clock());
    }
    Ok(())
}

/// Gives the first event that the store has afterwards.
fn commit_group(shared: &Shared, group: &[Write]) -> Result<Seq, StoreError> {
    let commits: Vec<&Commit> = group.iter().filter_map(|write| write.commit.as_ref()).collect();
    let trimming = shared.log.trimming(group.last().and_then(|write| write.oldest_held));
    let outcome = store(shared).commit(&commits, trimming, wall_clock());
    if let Err(error) = &outcome {
        shared.health.begin_outage(error.to_string());
        shared.jobs.wake_driver();
    }
    outcome
}

fn show_spilled(shared: &Shared, spill: &Spill, stored_from: Seq, progress: &AtomicU64) -> Result<(), StoreError> {
    let shown = spill.for_each(|packed| {
        shared.log.append_overflow(unpack_segment(packed)?, Some(stored_from), &shared.plan.get());
        progress.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    if let Err(error) = shown {
        // The events are stored, so this cannot be undone as a failed write can. A restart reads them from the store.
        shared.jobs.wake_driver();
        return Err(StoreError::Unshown(error.to_string()));
    }
    Ok(())
}
