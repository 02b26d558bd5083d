//! The names and counters of the subscriptions that follow the log.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::broker::{Counts, Dispatcher, SubscriberId};
use crate::server::tasks::lock;

#[derive(Default)]
pub struct Stats {
    pub name: String,
    /// The name of the token whose subscription it is.
    pub owner: String,
    pub delivered: AtomicU64,
    pub gaps: AtomicU64,
    /// The events that it has tested itself, since the dispatcher did not, and those of them that fitted.
    pub offered_in_scans: AtomicU64,
    pub fitted_in_scans: AtomicU64,
    /// Whether the events between these fit is not known yet.
    pub next_to_read: AtomicU64,
    pub scans_until: AtomicU64,
}

impl Stats {
    pub fn new(name: String, owner: String) -> Stats {
        Stats { name, owner, ..Stats::default() }
    }
}

/// What the metrics show of one subscription.
pub struct SubscriberFigures {
    pub counts: Counts,
    pub stats: Arc<Stats>,
}

/// The stats of each of the dispatcher's subscribers. Callers hold the dispatcher's lock, so that the two agree.
#[derive(Default)]
pub struct SubscriberStats(Mutex<BTreeMap<SubscriberId, Arc<Stats>>>);

impl SubscriberStats {
    pub fn insert(&self, subscriber: SubscriberId, stats: Arc<Stats>) {
        lock(&self.0).insert(subscriber, stats);
    }

    pub fn remove(&self, subscriber: SubscriberId) {
        lock(&self.0).remove(&subscriber);
    }

    pub fn figures(&self, dispatcher: &mut Dispatcher) -> Vec<SubscriberFigures> {
        let subscribers = lock(&self.0);
        subscribers
            .iter()
            .map(|(subscriber, stats)| SubscriberFigures {
                counts: dispatcher.counts(*subscriber),
                stats: Arc::clone(stats),
            })
            .collect()
    }
}

/// Adds to one of the broker's own events the members that say which subscription it is about.
pub fn about_subscription(name: &str, owner: &str, mut fields: Value) -> Value {
    fields["subscription"] = name.into();
    if !owner.is_empty() {
        fields["token"] = owner.into();
    }
    fields
}
