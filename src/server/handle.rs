//! A running broker, as its tasks and threads share it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::sync::{Semaphore, oneshot, watch};

use super::config::Config;
use super::driver::{Job, Turn};
use super::error::{Error, Result};
use super::ingest::{DECODES_AT_ONCE, Decoders, most_decoded};
use super::named::Registry;
use super::subscription::Stats;
use super::trace::{RuleEdits, TRACES_AT_ONCE};
use super::wish::COMPILES_AT_ONCE;
use super::{lock, wall_clock};
use crate::broker::{FeedId, Hub, Retention, Segment};
use crate::codec::{Batch, DecodePlan};
use crate::storage::data_folder::Store;
use crate::watchdog::StallDetector;

/// With a store, memory keeps only the end of the log.
const CACHED_BYTES: u64 = 32 << 20;
/// How many of the largest requests' bodies may be in memory at once.
const BODIES_AT_ONCE: usize = 4;

/// Cheap to clone. `publish`, `subscribe` and `change_rules` are the ways in.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Phase {
    Serving,
    /// No new connection or event is taken.
    Stopping,
    /// The log is complete, and streams end when they have sent it.
    Stopped,
}

pub struct Shared {
    pub config: Config,
    /// Tells this log's sequence numbers from those of any other.
    pub log_id: String,
    pub(super) hub: Mutex<Hub>,
    pub(super) store: Option<Mutex<Store>>,
    pub(super) decoders: Mutex<Arc<Decoders>>,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    pub(super) spare_batches: Mutex<Vec<Box<Batch>>>,
    /// In KiB.
    pub(super) body_room: Arc<Semaphore>,
    /// The same for what they decode to.
    pub(super) decoded_room: Arc<Semaphore>,
    pub(super) decoding_threads: Arc<Semaphore>,
    pub(super) compile_room: Arc<Semaphore>,
    pub(super) trial_room: Arc<Semaphore>,
    pub(super) trace_room: Arc<Semaphore>,
    pub(super) rule_edits: Mutex<RuleEdits>,
    pub(super) stalls: StallDetector,
    pub(super) named: Registry,
    pub(super) feeds: Mutex<BTreeMap<FeedId, Arc<Stats>>>,
    pub(super) streams_opened: AtomicU64,
    /// Why nothing can be stored, while that is so.
    pub(super) outage: watch::Sender<Option<String>>,
    pub(super) phase: watch::Sender<Phase>,
    jobs: SyncSender<Job>,
}

impl Deref for Handle {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// A job's result, which comes once all that the job did is stored.
pub struct Pending<T>(oneshot::Receiver<T>);

impl<T> Pending<T> {
    pub async fn stored(self, handle: &Handle) -> Result<T> {
        self.0.await.map_err(|_| handle.unavailable())
    }

    pub fn is_settled(&self) -> bool {
        !self.0.is_empty()
    }
}

impl Handle {
    pub(super) fn new(
        config: Config,
        plan: Arc<DecodePlan>,
        hub: Hub,
        store: Option<Store>,
        jobs: SyncSender<Job>,
    ) -> Handle {
        let log_id = store.as_ref().map_or_else(|| u64::from_le_bytes(super::random()), Store::log_id);
        Handle(Arc::new(Shared {
            log_id: format!("{log_id:016x}"),
            rule_edits: Mutex::new(RuleEdits::new(hub.log.seqs().end)),
            stalls: StallDetector::start(),
            hub: Mutex::new(hub),
            store: store.map(Mutex::new),
            decoders: Mutex::new(Decoders::new(plan)),
            spare_batches: Mutex::default(),
            body_room: Arc::new(Semaphore::new(BODIES_AT_ONCE * config.limits.body.max(64 << 20) / 1024)),
            decoded_room: Arc::new(Semaphore::new(most_decoded(config.limits.body.max(64 << 20)) / 1024)),
            decoding_threads: Arc::new(Semaphore::new(DECODES_AT_ONCE)),
            compile_room: Arc::new(Semaphore::new(COMPILES_AT_ONCE)),
            trial_room: Arc::new(Semaphore::new(config.limits.trials)),
            trace_room: Arc::new(Semaphore::new(TRACES_AT_ONCE)),
            named: Registry::default(),
            feeds: Mutex::default(),
            streams_opened: AtomicU64::new(0),
            outage: watch::Sender::new(None),
            phase: watch::Sender::new(Phase::Serving),
            jobs,
            config,
        }))
    }

    /// How input is read, and the rules that are running.
    pub fn plan(&self) -> Arc<DecodePlan> {
        Arc::clone(&lock(&self.decoders).plan)
    }

    /// Queues work for the broker's thread, which does it in the order of the calls.
    pub(super) fn submit<T: Send + 'static>(&self, work: impl FnOnce(&mut Turn) -> T + Send + 'static) -> Pending<T> {
        let (sender, receiver) = oneshot::channel();
        // If the queue is full the sender is dropped, and the caller is told to try again.
        _ = self.jobs.try_send(Box::new(move |turn| {
            let result = work(turn);
            turn.once_stored(move || _ = sender.send(result));
        }));
        Pending(receiver)
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Turn) -> T + Send + 'static,
    ) -> Result<T> {
        self.submit(work).stored(self).await
    }

    /// Logs one of the broker's own events. `fields` is an object.
    pub(super) fn report(&self, name: &'static str, fields: Value) {
        self.submit(move |turn| turn.broker.report(name, &fields, turn.now));
    }

    pub(super) fn unavailable(&self) -> Error {
        Error::unavailable(match &*self.outage.borrow() {
            Some(cause) => format!("nothing can be stored, and this was not: {cause}; try again later"),
            None if *self.phase.borrow() > Phase::Serving => "the server is stopping".into(),
            None => "the server could not take this, and has not stored it; try again".into(),
        })
    }

    /// Shows subscribers these events, and forgets the oldest. `stored_from` is the first that the store has.
    pub(super) fn show(&self, segments: impl IntoIterator<Item = Segment>, stored_from: Option<u64>) {
        let Retention { bytes, age } = self.config.retention;
        let retention = Retention { bytes: if stored_from.is_some() { bytes.min(CACHED_BYTES) } else { bytes }, age };
        let (plan, mut woken) = (self.plan(), Vec::new());
        for segment in segments {
            lock(&self.hub).append(Arc::new(segment), plan.program.input.type_field.as_ref(), &mut woken);
            woken.drain(..).for_each(std::task::Waker::wake);
        }
        let log = &mut lock(&self.hub).log;
        log.stored_from = stored_from.map(|first| first.min(log.seqs().end));
        log.trim(retention, wall_clock());
    }

    pub async fn reached(&self, phase: Phase) {
        _ = self.phase.subscribe().wait_for(|now| *now >= phase).await;
    }

    pub(super) fn next_stream_name(&self) -> String {
        format!("stream:{}", self.streams_opened.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub(super) fn set_outage(&self, cause: Option<String>) {
        match &cause {
            Some(cause) => tracing::error!(cause, "nothing can be stored; publishers get 503"),
            None => tracing::info!("storing works again"),
        }
        self.outage.send_replace(cause);
    }
}

/// Runs work that may take long without holding up other clients.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    joined(tokio::task::spawn_blocking(work).await)
}

/// Runs work to its end even if the client that asked for it goes away.
pub async fn to_the_end<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    joined(tokio::spawn(work).await)?
}

fn joined<T>(result: std::result::Result<T, tokio::task::JoinError>) -> Result<T> {
    result.map_err(|error| Error::new(axum::http::StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
