//! With `--data`: stores each turn before anyone hears of it, and brings the broker back from what is stored.
//!
//! The broker runs ahead while one thread compresses and another writes, and all the turns that have queued up meanwhile
//! share the next wait for the disk. If a write fails, those turns never happened: the broker is recovered as after a crash.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::config::Config;
use super::driver::{Effects, Job, Reply, Turn};
use super::handle::{Handle, Phase};
use super::ingest::Decoders;
use super::{lock, rules, wall_clock};
use crate::broker::{Broker, Output, Overflow, Recovery, Segment};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::storage::data_folder::{self, Commit, Spill, Store, StoreError};

const UNPACKED_TURNS: usize = 16;
const QUEUED_TURNS: usize = 64;
/// The most that the queued turns may have logged, in MiB. One turn keeps less than this in memory.
const QUEUED_MIB: usize = 48;
/// A checkpoint is taken once the log has grown by the larger of this and a multiple of the last checkpoint. So taking
/// them costs a fixed share of the work, and a replay is no longer than a multiple of the live state.
const LEAST_BETWEEN_CHECKPOINTS: usize = 8 << 20;
const CHECKPOINT_MULTIPLE: usize = 64;
/// When nothing has been logged for this long a checkpoint holds up nobody, and one is taken sooner.
const LULL: Nanos = SECOND / 10;
/// Old events cannot be trimmed until a checkpoint covers them.
const LONGEST_BETWEEN_CHECKPOINTS: Nanos = 600 * SECOND;
const PROBE_EVERY: Duration = Duration::from_millis(250);

struct Parcel {
    /// `pack` adds the segments to it.
    commit: Option<Commit>,
    segments: Vec<Segment>,
    replies: Vec<Reply>,
}

impl Parcel {
    /// How many whole MiB its segments take. No parcel may need more than the queue can ever give.
    fn mib(&self) -> usize {
        (self.segments.iter().map(Segment::size).sum::<usize>() >> 20).min(QUEUED_MIB)
    }
}

struct Writer {
    parcels: SyncSender<Parcel>,
    /// Holds a token for each MiB that is queued, so that the broker waits when there are too many.
    queued_mib: SyncSender<()>,
    thread: JoinHandle<Result<(), StoreError>>,
}

pub struct Durable {
    handle: Handle,
    writer: Option<Writer>,
    /// Of the present turn.
    spill: Arc<Mutex<Spill>>,
    /// The bytes logged since the last checkpoint, that checkpoint's stored size, and when it was taken.
    logged: usize,
    checkpoint_size: usize,
    checkpoint_time: Nanos,
    last_logged: Nanos,
}

/// What has been read from a store on the way back.
pub struct Recovered {
    pub broker: Broker,
    logged: usize,
    checkpoint_size: usize,
}

impl Durable {
    pub fn start(handle: Handle, recovered: &Recovered) -> Durable {
        let ((sender, unpacked), (packed, parcels)) = (sync_channel(UNPACKED_TURNS), sync_channel(QUEUED_TURNS));
        let (own, (queued_mib, tokens)) = (handle.clone(), sync_channel(QUEUED_MIB));
        // It ends when the broker's side or the writer's has gone.
        let packer = std::thread::Builder::new().name("pack".into()).spawn(move || pack(&unpacked, &packed));
        packer.expect("a thread can be started");
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || write(&own, &parcels, &tokens));
        let Recovered { logged, checkpoint_size, .. } = *recovered;
        let writer = Some(Writer { parcels: sender, queued_mib, thread: thread.expect("a thread can be started") });
        let now = wall_clock();
        Durable {
            handle,
            writer,
            spill: Arc::default(),
            logged,
            checkpoint_size,
            checkpoint_time: now,
            last_logged: now,
        }
    }

    /// Keeps segments on disk until the turn that logged them is committed.
    pub fn overflow(&self) -> Overflow {
        let (spill, folder) = (Arc::clone(&self.spill), self.handle.config.data.clone().expect("there is a store"));
        Box::new(move |segment| lock(&spill).add(data_folder::pack_segment(&segment), segment.size(), &folder))
    }

    /// Says whether the writer is still at work.
    pub fn commit(&mut self, turn: &mut Turn, output: Output, effects: Effects) -> bool {
        let (Output { segments, receipts, .. }, Effects { changes, has_published, needs_checkpoint, replies }) =
            (output, effects);
        let spill = std::mem::take(&mut *lock(&self.spill));
        let has_logged = !segments.is_empty() || !spill.is_empty();
        self.logged += spill.plain_bytes + segments.iter().map(Segment::size).sum::<usize>();
        self.last_logged = if has_logged { turn.now } else { self.last_logged };
        let is_due = self.logged >= LEAST_BETWEEN_CHECKPOINTS.max(CHECKPOINT_MULTIPLE * self.checkpoint_size)
            || (turn.now - self.last_logged >= LULL && self.logged >= (256 << 10).max(4 * self.checkpoint_size))
            || (self.logged > 0 && (turn.is_last || turn.now - self.checkpoint_time > LONGEST_BETWEEN_CHECKPOINTS));
        let checkpoint = (is_due || needs_checkpoint).then(|| data_folder::pack_checkpoint(&turn.broker.checkpoint()));
        if let Some((_, body)) = &checkpoint {
            (self.logged, self.checkpoint_size, self.checkpoint_time) = (0, body.len(), turn.now);
        }
        let is_news = has_published || checkpoint.is_some() || has_logged || !changes.is_empty();
        let commit = (is_news || !receipts.is_empty() || turn.is_last).then(|| Commit {
            spill,
            segments: Vec::new(),
            held: data_folder::pack_held(&turn.broker.newly_held()),
            receipts,
            receipt_count: turn.broker.receipt_count(),
            changes,
            checkpoint,
            position: turn.broker.position(turn.now),
        });
        let (Some(writer), parcel) = (&self.writer, Parcel { commit, segments, replies }) else { return false };
        (0..parcel.mib()).all(|_| writer.queued_mib.send(()).is_ok()) && writer.parcels.send(parcel).is_ok()
    }

    fn join(&mut self) -> Result<(), StoreError> {
        let Some(Writer { parcels, thread, .. }) = self.writer.take() else { return Ok(()) };
        drop(parcels);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    pub fn close(mut self) -> Result<(), StoreError> {
        self.join()?;
        lock(store_of(&self.handle)).tidy()
    }

    /// Refuses every job until the store works again, and then gives the broker as it was at the last commit.
    /// `None` if the server is stopped first.
    pub fn ride_out(&mut self, ahead: Broker, jobs: &Receiver<Job>) -> Result<Option<Broker>, StoreError> {
        let (handle, mut failure) = (self.handle.clone(), self.join());
        while let Err(error) = failure {
            let StoreError::Io(_) = error else { return Err(error) };
            let next_probe = Instant::now() + PROBE_EVERY;
            while Instant::now() < next_probe {
                drop(jobs.recv_timeout(next_probe.saturating_duration_since(Instant::now())));
            }
            if *handle.phase.borrow() > Phase::Serving {
                return Ok(None);
            }
            failure = lock(store_of(&handle)).probe();
        }
        let recovered = recover(&lock(store_of(&handle)), &handle.config, |recovery| Ok(recovery.inherit(ahead)?))?;
        *lock(&handle.decoders) = Decoders::new(Arc::clone(recovered.broker.plan()));
        *self = Durable::start(handle.clone(), &recovered);
        handle.set_outage(None);
        Ok(Some(recovered.broker))
    }
}

fn store_of(handle: &Handle) -> &Mutex<Store> {
    handle.store.as_ref().expect("there is a store")
}

fn pack(unpacked: &Receiver<Parcel>, packed: &SyncSender<Parcel>) {
    for mut parcel in unpacked {
        if let Some(commit) = &mut parcel.commit {
            commit.segments = parcel.segments.iter().map(data_folder::pack_segment).collect();
        }
        if packed.send(parcel).is_err() {
            return;
        }
    }
}

fn write(handle: &Handle, parcels: &Receiver<Parcel>, queued_mib: &Receiver<()>) -> Result<(), StoreError> {
    while let Ok(first) = parcels.recv() {
        let progress = handle.stalls.watch();
        let group: Vec<Parcel> = std::iter::once(first).chain(parcels.try_iter().take(QUEUED_TURNS)).collect();
        let commits: Vec<&Commit> = group.iter().filter_map(|parcel| parcel.commit.as_ref()).collect();
        let stored = lock(store_of(handle)).commit(&commits, handle.config.retention, wall_clock());
        let first = stored.inspect_err(|error| {
            handle.set_outage(Some(error.to_string()));
            // Wakes the driver.
            handle.submit(|_| ());
        })?;
        for parcel in group {
            let mib = parcel.mib();
            if let Some(commit) = &parcel.commit {
                show_spilled(handle, &commit.spill, first, &progress)?;
            }
            handle.show(parcel.segments, Some(first));
            parcel.replies.into_iter().for_each(|reply| reply());
            queued_mib.try_iter().take(mib).for_each(drop);
            progress.fetch_add(1, Ordering::Relaxed);
        }
        lock(store_of(handle)).catch_up();
    }
    Ok(())
}

fn show_spilled(handle: &Handle, spill: &Spill, stored_from: u64, progress: &AtomicU64) -> Result<(), StoreError> {
    let shown = spill.for_each(|packed| {
        handle.show([data_folder::unpack_segment(packed)?], Some(stored_from));
        progress.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    // They are stored, so unlike a failed write this cannot be ridden out. A restart reads them from the database.
    shown.map_err(|error| {
        handle.submit(|_| ());
        StoreError::Unshown(error.to_string())
    })
}

/// Gives a new folder its first commit.
pub fn begin(store: &mut Store, broker: &Broker) -> Result<(), StoreError> {
    let (checkpoint, position) =
        (Some(data_folder::pack_checkpoint(&broker.checkpoint())), broker.position(wall_clock()));
    let (spill, segments, held, receipts, changes) = Default::default();
    let commit = Commit { spill, segments, held, receipts, receipt_count: 0, changes, checkpoint, position };
    store.begin(u64::from_le_bytes(super::random()), &commit)
}

/// `add_patterns` brings back the ad hoc detectors that are still wanted.
pub fn recover(
    store: &Store,
    config: &Config,
    add_patterns: impl FnOnce(&mut Recovery) -> Result<(), StoreError>,
) -> Result<Recovered, StoreError> {
    store.check_newest()?;
    let (checkpoint, checkpoint_size) = store.checkpoint()?;
    let plan = rules::compile(checkpoint.sources.clone(), config)
        .map_err(|refusal| StoreError::Io(format!("its rules cannot be compiled:\n{}", refusal.text)))?;
    let (replay_from, mut logged) = (checkpoint.next, 0);
    let mut recovery = Recovery::new(plan, config.broker.clone(), checkpoint, store.seqs().end)?;
    add_patterns(&mut recovery)?;
    store.replay(replay_from, |segment| {
        logged += segment.size();
        recovery.replay(segment);
    })?;
    let (held, receipts) = (store.held()?, store.receipts()?);
    let broker = recovery.finish(&store.position(), &held, receipts, wall_clock().saturating_add(config.grace));
    Ok(Recovered { broker, logged, checkpoint_size })
}
