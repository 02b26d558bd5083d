//! How far each broker that this one takes events from has confirmed the changes of its interest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use crate::event::Nanos;
use crate::server::tasks::lock;

#[derive(Default)]
pub struct InForce {
    /// By the name of each that is connected, the count of changes that is in force there and behind it.
    confirmed: watch::Sender<BTreeMap<Arc<str>, u64>>,
    has_upstream: AtomicBool,
    /// The latest time of any event that a `--link` is known to have left out under an earlier interest.
    spared_until: Mutex<Option<Nanos>>,
    /// Since the rules last came to want more, the brokers that have had the new interest. `None` if they never did.
    told_of_rules: Mutex<Option<BTreeSet<Arc<str>>>>,
}

/// A connected broker. It is waited for until this is dropped.
pub struct Upstream<'i> {
    in_force: &'i InForce,
    name: Arc<str>,
}

impl InForce {
    pub fn add_upstream(&self, name: &Arc<str>) -> Upstream<'_> {
        self.expect_upstream();
        let upstream = Upstream { in_force: self, name: Arc::clone(name) };
        upstream.confirm(0);
        upstream
    }

    pub fn expect_upstream(&self) {
        self.has_upstream.store(true, Ordering::Relaxed);
    }

    /// Whether this broker takes events from any other, connected or not.
    pub fn has_upstream(&self) -> bool {
        self.has_upstream.load(Ordering::Relaxed)
    }

    pub fn is_any_connected(&self) -> bool {
        !self.confirmed.borrow().is_empty()
    }

    pub fn spared_until(&self) -> Option<Nanos> {
        *lock(&self.spared_until)
    }

    pub fn note_spared(&self, time: Option<Nanos>) {
        let mut until = lock(&self.spared_until);
        *until = time.max(*until);
    }

    /// The rules have come to want more, and only the brokers that are connected have confirmed that.
    pub fn note_wider_rules(&self) {
        *lock(&self.told_of_rules) = Some(self.confirmed.borrow().keys().cloned().collect());
    }

    /// Whether that happened while this broker was not connected. It says so once.
    pub fn take_unconfirmed_rules(&self, name: &Arc<str>) -> bool {
        lock(&self.told_of_rules).as_mut().is_some_and(|told| told.insert(Arc::clone(name)))
    }

    pub fn has(&self, change: u64) -> bool {
        self.confirmed.borrow().values().all(|confirmed| *confirmed >= change)
    }

    /// Until the change is in force at each of them but the one called `except`.
    pub async fn wait_for(&self, change: u64, except: Option<&str>) {
        let has_it = |(name, confirmed): (&Arc<str>, &u64)| *confirmed >= change || Some(&**name) == except;
        _ = self.confirmed.subscribe().wait_for(|confirmed| confirmed.iter().all(has_it)).await;
    }
}

impl Upstream<'_> {
    pub fn confirm(&self, changes: u64) {
        self.in_force.confirmed.send_modify(|confirmed| _ = confirmed.insert(Arc::clone(&self.name), changes));
    }
}

impl Drop for Upstream<'_> {
    fn drop(&mut self) {
        self.in_force.confirmed.send_modify(|confirmed| _ = confirmed.remove(&self.name));
    }
}
