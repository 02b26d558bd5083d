//! The log as subscribers see it: its newest events in memory and, with a data folder, all of them in the store.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::broker::{Appended, Dispatcher, Gap, GapReason, Log, Page, Retention, Segment, Seq, Trimming};
use crate::clock::wall_clock;
use crate::codec::DecodePlan;
use crate::event::Nanos;
use crate::server::config::Config;
use crate::server::error::Error;
use crate::server::random::random;
use crate::server::tasks::{lock, run_blocking};
use crate::storage::data_folder::{Store, StoreError, unpack_segment};

/// How much of the log stays in memory when there is a store.
const CACHED_BYTES: u64 = 32 << 20;
const UNPACKED_BYTES_AT_ONCE: usize = 128 << 10;
const READ_RETRY: Duration = Duration::from_millis(20);

pub struct EventLog {
    /// Tells this log's sequence numbers from those of any other.
    pub id: String,
    /// The same, as a number.
    pub id_number: u64,
    dispatcher: Mutex<Dispatcher>,
    store: Option<Mutex<Store>>,
    retention: Retention,
    /// The same for the part of the log in which events are still held.
    spared_retention: Retention,
}

struct ReadFailure {
    error: StoreError,
    /// Where the events that could not be read end.
    end: Seq,
}

impl EventLog {
    pub fn new(store: Option<Store>, config: &Config) -> EventLog {
        let (id, log) = match &store {
            Some(store) => {
                let mut log = Log::new(store.seqs().end);
                log.stored_from = Some(store.seqs().start);
                (store.log_id(), log)
            }
            None => (u64::from_le_bytes(random()), Log::new(1)),
        };
        EventLog {
            id: format!("{id:016x}"),
            id_number: id,
            dispatcher: Mutex::new(Dispatcher::new(log, config.compile.optimisations)),
            store: store.map(Mutex::new),
            retention: config.retention,
            spared_retention: config.retention.sparing(config.broker.order.max_held),
        }
    }

    pub fn dispatcher(&self) -> MutexGuard<'_, Dispatcher> {
        lock(&self.dispatcher)
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    /// This waits for any write that is under way.
    pub fn store(&self) -> Option<MutexGuard<'_, Store>> {
        self.store.as_ref().map(lock)
    }

    /// The events that are kept.
    pub fn seqs(&self) -> Range<Seq> {
        self.dispatcher().log.seqs()
    }

    /// The wall time at which an event was stored, if it is kept. This blocks.
    pub fn stored_at(&self, seq: Seq) -> Option<Nanos> {
        let in_memory = self.dispatcher().log.stored_at(seq);
        in_memory.or_else(|| self.store()?.stored_at(seq).ok()?)
    }

    /// Where to start reading for all that was stored at or after a wall time. If some of that may have been trimmed,
    /// it is just before the oldest event, so that the reader is told of a gap.
    pub async fn first_stored_since(self: &Arc<Self>, time: Nanos) -> Result<Seq, Error> {
        let log = Arc::clone(self);
        run_blocking(move || {
            let kept = log.seqs();
            let Range { start: mut low, end: mut high } = kept;
            while low < high {
                let middle = low.midpoint(high);
                if log.stored_at(middle).is_some_and(|stored| stored >= time) {
                    high = middle
                } else {
                    low = middle + 1
                }
            }
            if low == kept.start { low.saturating_sub(1).max(1) } else { low }
        })
        .await
    }

    /// Shows it to subscribers.
    pub fn append(&self, Appended { segments, trailing }: Appended, plan: &DecodePlan) {
        let mut wakers = Vec::new();
        for segment in segments {
            self.dispatcher().append(Arc::new(segment), plan.program.input.type_field.as_ref(), &mut wakers);
            // The lock is free by now, so the readers can go on at once.
            for waker in wakers.drain(..) {
                waker.wake();
            }
        }
        self.dispatcher().add_trailing(trailing, &mut wakers);
        for waker in wakers {
            waker.wake();
        }
    }

    /// For part of a transaction that is too large to keep whole. Any of its events may still be held.
    pub fn append_overflow(&self, segment: Segment, stored_from: Option<Seq>, plan: &DecodePlan) {
        self.append(Appended { segments: vec![segment], trailing: Vec::new() }, plan);
        self.trim(stored_from, Some(0));
    }

    /// Drops the oldest events from memory. `stored_from` is the store's first event.
    pub fn trim(&self, stored_from: Option<Seq>, oldest_held: Option<Seq>) {
        let cache = Retention { bytes: self.retention.bytes.min(CACHED_BYTES), ..self.retention };
        let trimming =
            if self.has_store() { Trimming { retention: cache, spared: None } } else { self.trimming(oldest_held) };
        let log = &mut self.dispatcher().log;
        log.stored_from = stored_from.map(|first| first.min(log.seqs().end));
        log.trim(trimming, wall_clock());
    }

    /// What may go from wherever the whole log is kept.
    pub fn trimming(&self, oldest_held: Option<Seq>) -> Trimming {
        Trimming { retention: self.retention, spared: oldest_held.map(|first| (first, self.spared_retention)) }
    }

    /// Reads the start of `seqs` from the store. If that fails for now, as when it has just been trimmed, the page is
    /// `Page::Stored` again, and the caller asks the dispatcher anew.
    pub async fn fetch(self: &Arc<Self>, seqs: Range<Seq>) -> Page {
        let log = Arc::clone(self);
        let wanted = seqs.clone();
        match run_blocking(move || log.read_stored(wanted)).await {
            Ok(Ok(segments)) if !segments.is_empty() => return Page::Scan { segments, seqs },
            Ok(Err(ReadFailure { error: StoreError::Damaged(cause), end })) => {
                tracing::error!(cause, "the data folder is damaged");
                return Page::Gap(Gap { seqs: seqs.start..end.min(seqs.end), reason: GapReason::Damaged });
            }
            Ok(Err(failure)) => tracing::warn!(cause = %failure.error, "the log cannot be read"),
            Ok(Ok(_)) | Err(_) => {}
        }
        tokio::time::sleep(READ_RETRY).await;
        Page::Stored(seqs)
    }

    /// `None` if the store does not have that event.
    pub async fn stored_json(self: &Arc<Self>, seq: Seq) -> Option<String> {
        let log = Arc::clone(self);
        let segments = run_blocking(move || log.read_stored(seq..seq.saturating_add(1))).await.ok()?.ok()?;
        let segment = segments.iter().find(|segment| segment.seqs().contains(&seq))?;
        Some(segment.json((seq - segment.first) as usize).into())
    }

    fn read_stored(&self, seqs: Range<Seq>) -> Result<Vec<Arc<Segment>>, ReadFailure> {
        let rows = match self.store() {
            Some(store) => store.read(seqs.clone()).map_err(|error| ReadFailure { error, end: seqs.end })?,
            None => Vec::new(),
        };
        let mut segments = Vec::new();
        let mut bytes = 0;
        for row in &rows {
            // The store limited the rows by their compressed size, and the reader may want only a few events.
            if bytes >= UNPACKED_BYTES_AT_ONCE {
                break;
            }
            match unpack_segment(row) {
                Ok(segment) => {
                    bytes += segment.size();
                    segments.push(Arc::new(segment));
                }
                Err(error) if segments.is_empty() => return Err(ReadFailure { error, end: row.seqs.end }),
                Err(_) => break,
            }
        }
        Ok(segments)
    }
}
