//! How far each broker that this one takes events from has confirmed the changes of its interest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

#[derive(Default)]
pub struct InForce {
    /// By the name of each that is connected, the count of changes that is in force there and behind it.
    confirmed: watch::Sender<BTreeMap<Arc<str>, u64>>,
    has_upstream: AtomicBool,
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
