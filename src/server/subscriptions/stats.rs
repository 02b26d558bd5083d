//! The names and counters of the subscriptions that follow the log.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::broker::{Counts, FeedId, Hub};
use crate::server::tasks::lock;

#[derive(Default)]
pub struct Stats {
    pub name: String,
    /// The name of the token whose subscription it is.
    pub owner: String,
    pub delivered: AtomicU64,
    pub gaps: AtomicU64,
}

impl Stats {
    pub fn new(name: String, owner: String) -> Stats {
        Stats { name, owner, ..Stats::default() }
    }
}

/// What the metrics show of one subscription.
pub struct FeedFigures {
    pub counts: Counts,
    pub stats: Arc<Stats>,
}

/// The stats of each of the hub's feeds. Callers hold the hub's lock, so that both always have the same feeds.
#[derive(Default)]
pub struct FeedStats(Mutex<BTreeMap<FeedId, Arc<Stats>>>);

impl FeedStats {
    pub fn insert(&self, feed: FeedId, stats: Arc<Stats>) {
        lock(&self.0).insert(feed, stats);
    }

    pub fn remove(&self, feed: FeedId) {
        lock(&self.0).remove(&feed);
    }

    pub fn figures(&self, hub: &mut Hub) -> Vec<FeedFigures> {
        let feeds = lock(&self.0);
        feeds.iter().map(|(feed, stats)| FeedFigures { counts: hub.counts(*feed), stats: Arc::clone(stats) }).collect()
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
