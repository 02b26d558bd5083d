//! One named subscription: its queue, its lease and its counts.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::terms::Terms;
use crate::broker::{Overrun, PatternHandle, Queue, SavedQueue, SubscriberId, Viewer};
use crate::clock::wall_clock;
use crate::connectors::{OutputFigures, OutputStatus};
use crate::event::Nanos;
use crate::server::state::Shared;
use crate::server::subscriptions::{InterestEntry, NewEvents, Stats, Subscription};
use crate::server::tasks::lock;

pub struct NamedSubscription {
    pub name: String,
    pub terms: Terms,
    /// What its owner could see when it was opened.
    pub viewer: Viewer,
    pub(super) shared: Arc<Shared>,
    /// One puller reads at a time.
    pub(super) reader: tokio::sync::Mutex<Subscription>,
    /// These six repeat what the reader has, so that they can be had without waiting for it.
    subscriber: SubscriberId,
    pub interest: Arc<InterestEntry>,
    pub(super) new_events: Arc<NewEvents>,
    pub(super) overrun: OnceLock<Overrun>,
    pattern_handle: Mutex<Option<PatternHandle>>,
    stats: Arc<Stats>,
    queue: Mutex<Queue>,
    /// Is notified when an event may have to be set aside sooner than was known.
    pub(super) last_loans: Notify,
    /// The cursor as it was last stored.
    pub(super) stored_cursor: AtomicU64,
    opened_at: Nanos,
    last_used: AtomicI64,
    /// Present if a relay takes its events.
    output: OnceLock<Arc<OutputStatus>>,
    /// It has been removed or replaced.
    is_closed: AtomicBool,
    /// Those of its lease, its webhook and its `max_deliveries`.
    tasks: Mutex<Vec<AbortHandle>>,
}

/// What it has seen since it was opened.
pub struct Tally {
    pub since: Nanos,
    /// The events of its types, or of its pattern's.
    pub offered: u64,
    /// Those of a pattern, before its `where`.
    pub matches: Option<u64>,
    pub fitted: u64,
}

impl NamedSubscription {
    /// `reader` must follow the log from `saved.first_needed()`.
    pub(super) fn new(
        shared: Arc<Shared>,
        terms: Terms,
        viewer: Viewer,
        reader: Subscription,
        saved: SavedQueue,
    ) -> Self {
        NamedSubscription {
            name: reader.stats.name.clone(),
            stored_cursor: AtomicU64::new(saved.progress.cursor.seq),
            queue: Mutex::new(Queue::new(saved, terms.for_queue(), &shared.config.broker.memory)),
            terms,
            viewer,
            subscriber: reader.subscriber().expect("it follows the log"),
            interest: Arc::clone(reader.interest().expect("it follows the log")),
            new_events: Arc::clone(&reader.new_events),
            overrun: OnceLock::new(),
            pattern_handle: Mutex::new(reader.pattern_handle.clone()),
            stats: Arc::clone(&reader.stats),
            reader: reader.into(),
            last_loans: Notify::new(),
            opened_at: wall_clock(),
            last_used: AtomicI64::new(wall_clock()),
            output: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            tasks: Mutex::default(),
            shared,
        }
    }

    pub fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    /// How many events are known to fit, and have yet to be pulled.
    pub fn backlog(&self) -> u64 {
        let unread = self.shared.log.dispatcher().counts(self.subscriber).backlog;
        unread + self.queue().waiting_count() as u64
    }

    /// How many of the log's events it has yet to test, and so are not in the backlog.
    pub fn unexamined(&self) -> u64 {
        let kept = self.shared.log.seqs();
        let end = self.stats.scans_until.load(Ordering::Relaxed).min(kept.end);
        end.saturating_sub(self.stats.next_to_read.load(Ordering::Relaxed).max(kept.start))
    }

    pub fn tally(&self) -> Tally {
        let (matched, admitted) = {
            let mut dispatcher = self.shared.log.dispatcher();
            (dispatcher.counts(self.subscriber).matched, dispatcher.offered(self.subscriber))
        };
        let admitted = admitted.unwrap_or(matched) + self.stats.offered_in_scans.load(Ordering::Relaxed);
        let fitted = matched + self.stats.fitted_in_scans.load(Ordering::Relaxed);
        let of_pattern = lock(&self.pattern_handle).as_ref().map(PatternHandle::offered);
        Tally {
            since: self.opened_at,
            offered: of_pattern.unwrap_or(admitted),
            matches: of_pattern.and(Some(admitted)),
            fitted,
        }
    }

    /// Its reader has gone past a budget.
    pub(super) fn end(&self, overrun: Overrun) -> Overrun {
        *lock(&self.pattern_handle) = None;
        *self.overrun.get_or_init(|| overrun)
    }

    /// The budget that it has gone past, if any. It then finds no more events, until it is made again.
    fn overrun(&self) -> Option<Overrun> {
        self.shared.log.dispatcher().counts(self.subscriber).overrun.or(self.overrun.get().copied())
    }

    /// `None` unless a relay takes its events.
    pub fn output(&self) -> Option<OutputFigures> {
        self.output.get().map(|status| status.figures())
    }

    pub(super) fn set_output(&self, status: Arc<OutputStatus>) {
        _ = self.output.set(status);
    }

    pub fn webhook_failure(&self) -> Option<String> {
        let refusal = self.terms.check_webhook(&self.shared.config.access).err();
        refusal.map(|refusal| refusal.message).or_else(|| self.output()?.failure)
    }

    /// Why it delivers nothing more until it is made again, if that is so.
    pub fn end_cause(&self) -> Option<String> {
        let of_output = || self.output().filter(|output| output.is_stopped)?.failure;
        self.overrun().map(|overrun| overrun.message()).or_else(of_output)
    }

    pub(super) async fn all_acknowledged(&self) {
        loop {
            let has_changed = self.new_events.0.notified();
            if !self.queue().has_loans() {
                return;
            }
            has_changed.await;
        }
    }

    /// Starts its lease again.
    pub fn renew(&self) {
        self.last_used.store(wall_clock(), Ordering::Relaxed);
    }

    pub fn expiry(&self) -> Option<Nanos> {
        self.terms.lease.map(|lease| self.last_used.load(Ordering::Relaxed).saturating_add(lease))
    }

    /// Runs a task until the subscription is closed.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        lock(&self.tasks).push(tokio::spawn(task).abort_handle());
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.new_events.0.notify_waiters();
        for task in lock(&self.tasks).drain(..) {
            task.abort();
        }
    }
}
