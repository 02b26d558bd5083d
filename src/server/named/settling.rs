//! Ends or changes a named subscription's loans, and stores its queue.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};

use super::subscription::NamedSubscription;
use crate::broker::{Place, Seq, UNDELIVERED, Undelivered};
use crate::clock::wall_clock;
use crate::codec::JsonEvent;
use crate::event::Nanos;
use crate::server::error::{Error, Result};
use crate::server::state::{Pending, Transaction};
use crate::server::subscriptions::about_subscription;
use crate::server::tasks::{duration, run_uncancelled};
use crate::storage::data_folder::Change;

const RETRY: Duration = Duration::from_secs(1);

/// Some loans, as a puller names them.
pub struct Loans {
    pub seqs: Vec<Seq>,
    /// Only those that have been delivered just so often.
    pub deliveries: Option<u32>,
}

/// A change that is on its way to the store.
pub struct Storing {
    /// How many loans it changed.
    pub count: usize,
    is_current: Pending<bool>,
}

impl Storing {
    pub async fn stored(self) -> Result<usize> {
        if !self.is_current.stored().await? {
            return Err(Error::unavailable("the subscription has just been changed; try again"));
        }
        Ok(self.count)
    }
}

impl NamedSubscription {
    /// Acknowledges the events `seqs`, and all that are lent up to and including `through`.
    pub fn acknowledge(self: &Arc<Self>, seqs: &[Seq], through: Option<Seq>) -> Storing {
        let mut queue = self.queue();
        let was_full = queue.is_full();
        let count = queue.acknowledge(seqs, through);
        drop(queue);
        // A puller may be waiting for room, for a key, or to be told that the subscription has ended, and a relay for a skip.
        if was_full || self.terms.order_by.is_some() || self.overrun.get().is_some() || self.output().is_some() {
            self.new_events.0.notify_waiters();
        }
        Storing { count, ..self.store_queue() }
    }

    /// `error` is the cause of any that is then set aside. Says how many were with a puller.
    pub async fn give_back(self: &Arc<Self>, loans: &Loans, delay: Nanos, error: Option<&str>) -> Result<usize> {
        let count = self.queue().give_back(&loans.seqs, loans.deliveries, wall_clock() + delay, error);
        self.new_events.0.notify_waiters();
        self.last_loans.notify_waiters();
        Arc::clone(self).set_aside_those_due().await?;
        Storing { count, ..self.store_queue() }.stored().await
    }

    /// They come again only after `span` from now.
    pub fn extend(self: &Arc<Self>, loans: &Loans, span: Nanos) -> Storing {
        let count = self.queue().extend(&loans.seqs, loans.deliveries, wall_clock() + span);
        // They may now be due sooner than they were.
        if span < self.terms.ack_within || self.terms.max_deliveries.is_some() {
            self.new_events.0.notify_waiters();
            self.last_loans.notify_waiters();
        }
        Storing { count, ..self.store_queue() }
    }

    pub fn store_queue(self: &Arc<Self>) -> Storing {
        let named = Arc::clone(self);
        Storing { count: 0, is_current: self.shared.jobs.submit(move |transaction| named.store_queue_in(transaction)) }
    }

    /// Says whether this is still the subscription of its name.
    fn store_queue_in(self: Arc<Self>, transaction: &mut Transaction<'_>) -> bool {
        if self.is_closed() {
            return false;
        }
        if !self.shared.log.has_store() {
            self.queue().confirm_stored(u64::MAX);
            return true;
        }
        let changes = self.queue().changes();
        let version = changes.version;
        self.stored_cursor.store(changes.progress.cursor.seq, Ordering::Relaxed);
        transaction.effects.changes.push(Change::Queue(self.name.clone(), changes));
        transaction.once_stored(move || self.queue().confirm_stored(version));
        true
    }

    /// Sets aside each event whose last loan runs out, whether or not anyone pulls.
    pub(super) async fn keep_setting_aside(self: Arc<Self>) {
        loop {
            let has_changed = self.last_loans.notified();
            let next = self.queue().next_set_aside();
            let time_left = next.map(|due| duration(due.saturating_sub(wall_clock())));
            match time_left {
                None => has_changed.await,
                Some(Duration::ZERO) if Arc::clone(&self).set_aside_those_due().await.is_ok() => {}
                Some(Duration::ZERO) => tokio::time::sleep(RETRY).await,
                Some(time_left) => _ = tokio::time::timeout(time_left, has_changed).await,
            }
        }
    }

    /// Each `sys.Undelivered` is stored together with the queue that lacks its event, so a crash neither loses nor doubles one.
    async fn set_aside_those_due(self: Arc<Self>) -> Result<()> {
        let now = wall_clock();
        let mut due = self.queue().due_to_be_set_aside(now);
        if due.is_empty() {
            return Ok(());
        }
        for Undelivered { place, seq, json, .. } in due.iter_mut().filter(|event| event.json.is_none()) {
            let keep = |_, record: &JsonEvent<'_>| json.replace(record.json.into()).is_none();
            _ = self.read_again(&[(*place, *seq)], keep).await;
        }
        let places: Vec<Place> = due.iter().map(|event| event.place).collect();
        let named = Arc::clone(&self);
        let set_aside = move |transaction: &mut Transaction<'_>| {
            due.retain(|event| !named.is_closed() && named.queue().begin_setting_aside(event.place, now));
            for event in &due {
                let fields = json!({"seq": event.seq, "deliveries": event.deliveries, "error": event.cause});
                tracing::warn!(subscription = named.name, json = %fields, "an event is set aside");
                if let Some(fields) = named.undelivered_fields(fields, event.json.as_deref().unwrap_or("null")) {
                    transaction.broker.report(UNDELIVERED, &fields, transaction.now);
                }
            }
            named.store_queue_in(transaction);
            due
        };
        run_uncancelled(async move {
            let outcome = self.shared.jobs.call(set_aside).await;
            let mut queue = self.queue();
            match &outcome {
                Ok(events) => events.iter().for_each(|event| queue.finish_setting_aside(event.place, true)),
                Err(_) => places.into_iter().for_each(|place| queue.finish_setting_aside(place, false)),
            }
            self.new_events.0.notify_waiters();
            outcome.map(drop)
        })
        .await
    }

    /// The fields of a `sys.Undelivered` for this event. `None` if it is one itself, since a receiver that refused
    /// these reports would be sent ever more.
    pub(super) fn undelivered_fields(&self, fields: Value, event: &str) -> Option<String> {
        if event.starts_with(&format!(r#"{{"type":"{UNDELIVERED}""#)) {
            return None;
        }
        let mut fields = about_subscription(&self.name, &self.terms.owner, fields).to_string();
        // The event goes in as text, so that it keeps its order and its digits.
        fields.insert_str(fields.len() - 1, &format!(r#","event":{event}"#));
        Some(fields)
    }
}
