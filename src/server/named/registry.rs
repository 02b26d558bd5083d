//! Makes, finds, changes and removes named subscriptions, and lets their leases lapse.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use super::subscription::NamedSubscription;
use super::terms::Terms;
use super::webhook_sink;
use crate::broker::{PatternHandle, SavedQueue};
use crate::clock::wall_clock;
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::{Shared, Transaction};
use crate::server::subscriptions::{CompiledFilter, Start, Stats, Subscriptions, about_subscription};
use crate::server::tasks::{duration, lock, run_uncancelled};
use crate::storage::data_folder::Change;
use crate::syntax::quote;

/// How many lapsed subscriptions are remembered.
const MAX_LAPSED: usize = 10_000;
const REMOVAL_RETRY: Duration = Duration::from_secs(1);

pub struct NamedSubscriptions {
    shared: Arc<Shared>,
    subscriptions: Arc<Subscriptions>,
    by_name: Mutex<BTreeMap<String, Arc<NamedSubscription>>>,
    /// Held while one is made, changed or removed.
    changing: tokio::sync::Mutex<()>,
    /// The latest to lapse, so that a renewal which comes too late does not make a new subscription.
    lapsed: Mutex<VecDeque<Lapsed>>,
}

struct Lapsed {
    name: String,
    owner: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Removal {
    Deleted,
    Lapsed,
}

/// The result of [`NamedSubscriptions::put`].
pub struct Put {
    pub subscription: Arc<NamedSubscription>,
    pub is_new: bool,
}

/// All that a named subscription is opened from.
pub struct StoredSubscription {
    pub name: String,
    pub terms: Terms,
    pub compiled: CompiledFilter,
    pub pattern_handle: Option<PatternHandle>,
    pub queue: SavedQueue,
}

impl NamedSubscriptions {
    pub fn new(shared: Arc<Shared>, subscriptions: Arc<Subscriptions>) -> NamedSubscriptions {
        NamedSubscriptions {
            shared,
            subscriptions,
            by_name: Mutex::default(),
            changing: tokio::sync::Mutex::default(),
            lapsed: Mutex::default(),
        }
    }

    /// Those that the caller may use, in the order of their names.
    pub fn list(&self, caller: &Permissions) -> Vec<Arc<NamedSubscription>> {
        let mut all: Vec<_> = lock(&self.by_name).values().cloned().collect();
        all.retain(|named| named.terms.is_open_to(caller));
        all
    }

    /// Fails if it is another token's.
    pub fn find(&self, name: &str, caller: &Permissions) -> Result<Option<Arc<NamedSubscription>>> {
        let Some(named) = lock(&self.by_name).get(name).cloned() else { return Ok(None) };
        if !named.terms.is_open_to(caller) {
            return Err(Error::forbidden(format!("the subscription {} is another token's", quote(name))));
        }
        Ok(Some(named))
    }

    /// Fails also if there is none.
    pub fn get(&self, name: &str, caller: &Permissions) -> Result<Arc<NamedSubscription>> {
        self.find(name, caller)?.ok_or_else(|| not_found(name))
    }

    /// Starts its lease again, and leaves its terms as they are. Gives `None` if there is no such subscription.
    pub async fn renew(
        self: &Arc<Self>,
        name: &str,
        caller: &Arc<Permissions>,
    ) -> Result<Option<Arc<NamedSubscription>>> {
        let Some(named) = self.find(name, caller)? else {
            if lock(&self.lapsed).iter().any(|lapsed| lapsed.name == name && lapsed.owner == caller.name) {
                let cause = format!("the subscription {} has lapsed; make it again with its terms", quote(name));
                return Err(Error::not_found(cause));
            }
            return Ok(None);
        };
        named.renew();
        let permitted = caller.subscribe()?.viewer.types;
        let has_owner_other_types = named.terms.owner == caller.name && named.terms.permitted != permitted;
        if !has_owner_other_types {
            return Ok(Some(named));
        }
        let terms = Terms { permitted, ..named.terms.clone() };
        let put = self.put(name.into(), terms, Start::Now, Arc::clone(caller)).await?;
        Ok(Some(put.subscription))
    }

    /// Makes it, or changes its terms and keeps its cursor. `start` is only for a new one.
    pub async fn put(
        self: &Arc<Self>,
        name: String,
        terms: Terms,
        start: Start,
        caller: Arc<Permissions>,
    ) -> Result<Put> {
        if let Ok(Some(earlier)) = self.find(&name, &caller)
            && earlier.terms == terms
            && earlier.end_cause().is_none()
        {
            earlier.renew();
            return Ok(Put { subscription: earlier, is_new: false });
        }
        self.replace(name, terms, start, caller).await
    }

    /// Makes it go on from `start`, and forgets what is lent or waiting.
    pub async fn seek(
        self: &Arc<Self>,
        name: String,
        start: Start,
        caller: Arc<Permissions>,
    ) -> Result<Arc<NamedSubscription>> {
        let registry = Arc::clone(self);
        run_uncancelled(async move {
            let _changing = registry.changing.lock().await;
            let earlier = registry.get(&name, &caller)?;
            let terms = earlier.terms.clone();
            let compiled = registry.subscriptions.compile(terms.filter.clone(), &earlier.viewer).await?;
            let pattern_handle = registry.subscriptions.start_detector(&compiled).await?;
            let cursor = registry.subscriptions.first_place(start, &compiled, pattern_handle.as_ref());
            registry.store(&name, &terms, pattern_handle.as_ref(), None).await?;
            earlier.close();
            let queue = SavedQueue::starting_at(cursor);
            registry.reopen(StoredSubscription { name, terms, compiled, pattern_handle, queue }).await
        })
        .await
    }

    /// After a change of tokens, opens again those whose owners may now see more or less of the broker's own events.
    pub async fn review_owners(self: &Arc<Self>) {
        let (access, operator) = (&self.shared.config.access, Permissions::full());
        for named in self.list(&operator) {
            let terms = &named.terms;
            if !named.is_closed()
                && access.owner(&terms.owner, &terms.permitted).viewer != named.viewer
                && let Err(cause) = self.replace(named.name.clone(), terms.clone(), Start::Now, operator.clone()).await
            {
                tracing::error!(subscription = named.name, %cause, "a subscription could not follow its token's change");
            }
        }
    }

    async fn replace(
        self: &Arc<Self>,
        name: String,
        terms: Terms,
        start: Start,
        caller: Arc<Permissions>,
    ) -> Result<Put> {
        let owner = self.shared.config.access.owner(&terms.owner, &terms.permitted);
        let compiled = self.subscriptions.compile(terms.filter.clone(), &owner.viewer).await?;
        let registry = Arc::clone(self);
        run_uncancelled(async move { registry.store_and_open(name, terms, compiled, start, &caller).await }).await
    }

    async fn store_and_open(
        self: &Arc<Self>,
        name: String,
        terms: Terms,
        compiled: CompiledFilter,
        start: Start,
        caller: &Permissions,
    ) -> Result<Put> {
        let _changing = self.changing.lock().await;
        let earlier = self.find(&name, caller)?;
        let limit = self.shared.config.limits.named_subscriptions;
        if earlier.is_none() && lock(&self.by_name).len() >= limit {
            let help = "the operator can raise --max-subscriptions";
            return Err(Error::too_many(format!("the limit of {limit} named subscriptions is reached; {help}")));
        }
        // Its cursor has passed the held events, which it would then never get.
        if earlier.as_ref().is_some_and(|earlier| earlier.terms.filter.is_ordered && !terms.filter.is_ordered) {
            let cause = format!("the subscription {} has `order=time`; keep that, or delete it first", quote(&name));
            return Err(Error::new(ErrorKind::Conflict, cause));
        }
        let pattern_handle = self.subscriptions.start_detector(&compiled).await?;
        let Some(earlier) = earlier else {
            let queue =
                SavedQueue::starting_at(self.subscriptions.first_place(start, &compiled, pattern_handle.as_ref()));
            self.store(&name, &terms, pattern_handle.as_ref(), Some(&queue)).await?;
            lock(&self.lapsed).retain(|lapsed| lapsed.name != name);
            let subscription = self.open(StoredSubscription { name, terms, compiled, pattern_handle, queue });
            return Ok(Put { subscription, is_new: true });
        };
        self.store(&name, &terms, pattern_handle.as_ref(), None).await?;
        earlier.close();
        let queue = earlier.queue().save();
        let subscription = self.reopen(StoredSubscription { name, terms, compiled, pattern_handle, queue }).await?;
        Ok(Put { subscription, is_new: false })
    }

    /// Stores the terms, and the queue if the subscription is new.
    async fn store(
        &self,
        name: &str,
        terms: &Terms,
        pattern_handle: Option<&PatternHandle>,
        new: Option<&SavedQueue>,
    ) -> Result<()> {
        let saved = terms.save(pattern_handle).into();
        let change = match new {
            Some(queue) => Change::Subscription(name.into(), saved, queue.progress.clone()),
            None => Change::Terms(name.into(), saved),
        };
        let fields = about_subscription(name, &terms.owner, json!({"filter": terms.filter.to_json()}));
        let store = move |transaction: &mut Transaction<'_>| {
            transaction.effects.changes.push(change);
            transaction.broker.report("sys.Subscribed", &fields, transaction.now);
        };
        self.shared.jobs.call(store).await
    }

    /// Opens it in place of one that has been closed, and stores its queue over that one's.
    async fn reopen(self: &Arc<Self>, stored: StoredSubscription) -> Result<Arc<NamedSubscription>> {
        let named = self.prepare(stored);
        named.queue().replace_stored();
        self.start(&named);
        named.store_queue().stored().await?;
        Ok(named)
    }

    /// Opens a subscription that is stored already.
    pub fn open(self: &Arc<Self>, stored: StoredSubscription) -> Arc<NamedSubscription> {
        let named = self.prepare(stored);
        self.start(&named);
        named
    }

    fn prepare(&self, stored: StoredSubscription) -> Arc<NamedSubscription> {
        let StoredSubscription { name, terms, compiled, pattern_handle, queue } = stored;
        let stats = Stats::new(name, terms.owner.clone());
        let reader = self.subscriptions.open_named(stats, &compiled, pattern_handle, queue.first_needed());
        let viewer = compiled.filter.viewer().clone();
        Arc::new(NamedSubscription::new(Arc::clone(&self.shared), terms, viewer, reader, queue))
    }

    /// Lets clients find it, and starts its tasks.
    fn start(self: &Arc<Self>, named: &Arc<NamedSubscription>) {
        lock(&self.by_name).insert(named.name.clone(), Arc::clone(named));
        if named.terms.lease.is_some() {
            named.spawn(Arc::clone(self).remove_when_lapsed(Arc::clone(named)));
        }
        if let Some(webhook) = named.terms.webhook.clone() {
            named.spawn(webhook_sink::relay(&self.shared, named, webhook));
        } else if named.terms.max_deliveries.is_some() {
            named.spawn(Arc::clone(named).keep_setting_aside());
        }
    }

    pub async fn delete(self: &Arc<Self>, named: Arc<NamedSubscription>) -> Result<()> {
        run_uncancelled(Arc::clone(self).remove(named, Removal::Deleted)).await
    }

    async fn remove_when_lapsed(self: Arc<Self>, named: Arc<NamedSubscription>) {
        while let Some(expiry) = named.expiry() {
            let time_left = expiry.saturating_sub(wall_clock());
            if time_left > 0 {
                tokio::time::sleep(duration(time_left)).await;
                continue;
            }
            // The removal is a task of its own, since closing the subscription cancels this one.
            if run_uncancelled(Arc::clone(&self).remove(Arc::clone(&named), Removal::Lapsed)).await.is_ok() {
                return;
            }
            tokio::time::sleep(REMOVAL_RETRY).await;
        }
    }

    async fn remove(self: Arc<Self>, named: Arc<NamedSubscription>, removal: Removal) -> Result<()> {
        let _changing = self.changing.lock().await;
        if named.is_closed() {
            return Err(not_found(&named.name));
        }
        let reason = match removal {
            Removal::Deleted => "deleted",
            Removal::Lapsed => "lapsed",
        };
        let fields = about_subscription(&named.name, &named.terms.owner, json!({"reason": reason}));
        let change = Change::Unsubscription(named.name.clone());
        let storing = self.shared.jobs.submit(move |transaction| {
            transaction.broker.report("sys.Unsubscribed", &fields, transaction.now);
            transaction.effects.changes.push(change);
        });
        storing.stored().await?;

        if removal == Removal::Lapsed {
            let mut lapsed = lock(&self.lapsed);
            if lapsed.len() == MAX_LAPSED {
                lapsed.pop_front();
            }
            lapsed.push_back(Lapsed { name: named.name.clone(), owner: named.terms.owner.clone() });
        }
        lock(&self.by_name).remove(&named.name);
        named.close();
        Ok(())
    }
}

fn not_found(name: &str) -> Error {
    Error::not_found(format!("there is no subscription called {}; make it with PUT", quote(name)))
}
