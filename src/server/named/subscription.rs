//! One named subscription: pulling its events, acknowledging them, and storing how far it has got.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::task::AbortHandle;

use super::terms::Terms;
use crate::broker::{NoRoom, Overrun, Place, Progress, Reservation, Seq, SubscriberId, Unacknowledged, Viewer};
use crate::clock::wall_clock;
use crate::connectors::{OutputFigures, OutputStatus};
use crate::event::Nanos;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::{Pending, Phase, Shared};
use crate::server::subscriptions::{Item, NewEvents, Notice, Subscription, no_room};
use crate::server::tasks::{duration, lock};
use crate::storage::data_folder::Change;

pub struct NamedSubscription {
    pub name: String,
    pub terms: Terms,
    /// What its owner could see when it was opened.
    pub(super) viewer: Viewer,
    shared: Arc<Shared>,
    /// One puller reads at a time.
    reader: tokio::sync::Mutex<Subscription>,
    /// These three repeat what the reader has, so that they can be had without waiting for it.
    subscriber: SubscriberId,
    new_events: Arc<NewEvents>,
    overrun: OnceLock<Overrun>,
    unacknowledged: Mutex<Unacknowledged<Delivery>>,
    /// The cursor as it was last stored.
    stored_cursor: AtomicU64,
    last_used: AtomicI64,
    /// Present if a relay takes its events.
    output: OnceLock<Arc<OutputStatus>>,
    /// It has been removed or replaced.
    is_closed: AtomicBool,
    /// Those of its lease and its webhook.
    tasks: Mutex<Vec<AbortHandle>>,
}

/// An [`Item`] that is kept until it is acknowledged.
#[derive(Clone)]
pub struct Delivery {
    pub seq: Seq,
    pub json: Arc<str>,
    /// It is a `sys.Gap` for this subscription, and no event of the log.
    pub is_gap: bool,
}

impl AsRef<str> for Delivery {
    fn as_ref(&self) -> &str {
        &self.json
    }
}

/// The events of one pull.
pub struct Pulled {
    pub events: Vec<Delivery>,
    /// Covers the copy of them that is sent.
    pub memory: Reservation,
}

/// Why a pull got no more events.
enum Stop {
    /// There may be more at once.
    Paused,
    /// There are no more until events come, are acknowledged or fall overdue.
    Drained,
    NoMemory,
    Ended(Overrun),
}

pub struct Acknowledged {
    /// How many of the events were pending.
    pub count: usize,
    pub storing: Pending<()>,
}

impl NamedSubscription {
    /// `reader` must follow the log from `progress.first_needed()`.
    pub(super) fn new(
        shared: Arc<Shared>,
        terms: Terms,
        viewer: Viewer,
        reader: Subscription,
        progress: &Progress,
    ) -> Self {
        NamedSubscription {
            name: reader.stats.name.clone(),
            terms,
            viewer,
            subscriber: reader.subscriber().expect("it follows the log"),
            new_events: Arc::clone(&reader.new_events),
            overrun: OnceLock::new(),
            reader: reader.into(),
            unacknowledged: Mutex::new(Unacknowledged::new(progress, &shared.config.broker.memory)),
            stored_cursor: AtomicU64::new(progress.cursor.seq),
            last_used: AtomicI64::new(wall_clock()),
            output: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            tasks: Mutex::default(),
            shared,
        }
    }

    pub fn progress(&self) -> Progress {
        lock(&self.unacknowledged).progress()
    }

    /// How many new events fitted and have yet to be pulled.
    pub fn backlog(&self) -> u64 {
        self.shared.log.dispatcher().counts(self.subscriber).backlog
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
            if !lock(&self.unacknowledged).has_in_flight() {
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

    /// Takes its unacknowledged events out of the memory that subscriptions share, so that no client can starve it.
    pub fn leave_memory_pool(&self) {
        lock(&self.unacknowledged).leave_pool();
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

    /// Gives up to `max` events, overdue ones first. It waits until the wall time `until` for the first.
    pub async fn pull(self: &Arc<Self>, max: usize, until: Nanos) -> Result<Pulled> {
        let mut pulled = Pulled { events: Vec::new(), memory: lock(&self.unacknowledged).pool().reserve(0) };
        loop {
            let has_new_events = self.new_events.0.notified();
            let now = wall_clock();
            if self.is_closed() {
                return Ok(pulled);
            }
            let stop = self.fill(&mut pulled, max, now).await;
            if !pulled.events.is_empty() {
                return Ok(pulled);
            }
            match stop {
                Stop::Paused => continue,
                Stop::NoMemory => return Err(no_room(NoRoom::Memory, &self.shared.config)),
                // While events are in flight, they may yet fall overdue and have to be delivered again.
                Stop::Ended(overrun) if !lock(&self.unacknowledged).has_in_flight() => return Err(ended(overrun)),
                Stop::Ended(_) | Stop::Drained => {}
            }
            if now >= until || self.shared.health.phase() == Phase::Stopped {
                if lock(&self.unacknowledged).cursor().seq > self.stored_cursor.load(Ordering::Relaxed) {
                    // Otherwise a restart would scan again the events that did not fit its filter.
                    self.store_progress();
                }
                return Ok(pulled);
            }

            let mut wake_at = until.min(lock(&self.unacknowledged).next_due().unwrap_or(Nanos::MAX));
            // A lease must not lapse under a puller that is waiting. A webhook does not count as a use.
            let lease_to_renew = if self.terms.webhook.is_none() { self.terms.lease } else { None };
            if let Some(lease) = lease_to_renew {
                wake_at = wake_at.min(now + lease / 2);
            }
            tokio::select! {
                () = has_new_events => {}
                () = tokio::time::sleep(duration(wake_at - now)) => {}
                () = self.shared.health.reached(Phase::Stopped) => {}
            }
            if lease_to_renew.is_some() {
                self.renew();
            }
        }
    }

    /// Acknowledges the events `seqs`, and all up to and including `through`.
    pub fn acknowledge(self: &Arc<Self>, seqs: &[Seq], through: Option<Seq>) -> Acknowledged {
        let mut unacknowledged = lock(&self.unacknowledged);
        let was_full = !unacknowledged.has_room();
        let mut count = 0;
        for seq in seqs {
            if self.place_of(*seq, &unacknowledged).is_some_and(|place| unacknowledged.remove(place)) {
                count += 1;
            }
        }
        if let Some(last) = through.and_then(|seq| self.place_of(seq, &unacknowledged)) {
            count += unacknowledged.remove_through(last);
        }
        drop(unacknowledged);
        // A puller may be waiting for room, or to be told that the subscription has ended, and a relay for a skip.
        if was_full || self.overrun.get().is_some() || self.output.get().is_some() {
            self.new_events.0.notify_waiters();
        }
        Acknowledged { count, storing: self.store_progress() }
    }

    fn place_of(&self, seq: Seq, unacknowledged: &Unacknowledged<Delivery>) -> Option<Place> {
        if self.terms.filter.reads_turns() { unacknowledged.place_of(seq) } else { Some(Place::of_entry(seq)) }
    }

    fn store_progress(self: &Arc<Self>) -> Pending<()> {
        let named = Arc::clone(self);
        self.shared.jobs.submit(move |transaction| {
            if named.shared.log.has_store() && !named.is_closed() {
                let progress = named.progress();
                named.stored_cursor.store(progress.cursor.seq, Ordering::Relaxed);
                transaction.effects.changes.push(Change::Progress(named.name.clone(), progress));
            }
        })
    }

    /// Adds to `pulled` what there is now.
    async fn fill(&self, pulled: &mut Pulled, max: usize, now: Nanos) -> Stop {
        let mut reader = self.reader.lock().await;
        let due = now.saturating_add(self.terms.ack_within);
        if let Some(stop) = self.add_overdue(pulled, max, now, due) {
            return stop;
        }
        self.add_new(&mut reader, pulled, max, due).await
    }

    /// Gives `None` if there is room for new events after them.
    fn add_overdue(&self, pulled: &mut Pulled, max: usize, now: Nanos, due: Nanos) -> Option<Stop> {
        let mut unacknowledged = lock(&self.unacknowledged);
        for in_flight in unacknowledged.overdue(now) {
            if pulled.events.len() == max {
                break;
            }
            if !pulled.memory.try_grow(in_flight.event.json.len()) {
                return Some(Stop::NoMemory);
            }
            in_flight.due = due;
            pulled.events.push(in_flight.event.clone());
        }
        if pulled.events.len() == max || !unacknowledged.has_room() { Some(Stop::Drained) } else { None }
    }

    async fn add_new(&self, reader: &mut Subscription, pulled: &mut Pulled, max: usize, due: Nanos) -> Stop {
        let mut left_over = None;
        let take = |Item { seq, place, json, notice }: Item<'_>| {
            let mut unacknowledged = lock(&self.unacknowledged);
            let is_gap = notice == Some(Notice::Gap);
            if is_gap || unacknowledged.is_owed(place) {
                let delivery = Delivery { seq, json: json.into(), is_gap };
                let has_memory =
                    pulled.memory.try_grow(json.len()) && unacknowledged.try_add(place, seq, delivery.clone(), due);
                if !has_memory {
                    left_over = Some(place);
                    return false;
                }
                pulled.events.push(delivery);
            }
            pulled.events.len() < max && unacknowledged.has_room()
        };
        let is_all = reader.read(take).await;
        if let Some(place) = left_over {
            reader.give_back(place);
        }
        lock(&self.unacknowledged).advance_to(reader.next_place());
        if left_over.is_some() {
            Stop::NoMemory
        } else if let Some(overrun) = reader.overrun {
            Stop::Ended(*self.overrun.get_or_init(|| overrun))
        } else if is_all {
            Stop::Drained
        } else {
            Stop::Paused
        }
    }
}

fn ended(overrun: Overrun) -> Error {
    let cause = format!("the subscription has ended: {}. A PUT with terms goes on from its cursor", overrun.message());
    Error::new(ErrorKind::Gone, cause)
}
