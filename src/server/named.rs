//! Named subscriptions, whose cursors the server keeps. Pullers share one, or a webhook has it to itself.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use axum::http::StatusCode;
use serde_json::json;
use tokio::task::AbortHandle;

use super::access::Grant;
use super::error::{Error, Result};
use super::handle::{Handle, Pending, Phase, to_the_end};
use super::subscription::{Bell, OWN_GAP, Start, Stats, Subscription, about_subscription};
use super::webhook::{self, Webhook};
use super::wish::{Wanted, Wish, no_room};
use super::{duration, lock, wall_clock};
use crate::broker::{FeedId, Globs, Ledger, NoRoom, Overrun, Progress, Reservation, Seq, Watch};
use crate::event::Nanos;
use crate::storage::data_folder::{Change, SavedSubscription};
use crate::syntax::quote;

const LAPSED: &str = "lapsed";
/// How many names of lapsed subscriptions are remembered.
const LAPSED_NAMES: usize = 10_000;

#[derive(Clone, PartialEq)]
pub struct Terms {
    pub wish: Wish,
    /// It lapses if nobody has used it for this long.
    pub lease: Option<Nanos>,
    pub ack_within: Nanos,
    pub webhook: Option<Webhook>,
    /// The name of the token that made it, and the types which that may subscribe to.
    pub owner: String,
    pub permitted: Globs,
}

pub struct Named {
    pub terms: Terms,
    pub stats: Arc<Stats>,
    pub feed: FeedId,
    pub ledger: Mutex<Ledger>,
    /// Why its webhook is failing, if it is.
    pub failure: Mutex<Option<String>>,
    last_used: AtomicI64,
    subscription: tokio::sync::Mutex<Subscription>,
    bell: Arc<Bell>,
    /// Set once its reader has come to the budget that it went past.
    overrun: OnceLock<Overrun>,
    /// The cursor as it was last stored.
    stored_cursor: AtomicU64,
    /// It has been removed or replaced.
    is_closed: AtomicBool,
    tasks: Mutex<Vec<AbortHandle>>,
}

#[derive(Default)]
pub struct Registry {
    pub by_name: Mutex<BTreeMap<String, Arc<Named>>>,
    /// Held while one is made, changed or removed.
    changing: tokio::sync::Mutex<()>,
    /// The latest to lapse and their owners, so that a renewal which comes too late makes no new one.
    lapsed: Mutex<VecDeque<(String, String)>>,
}

/// The events of one pull.
pub struct Lent {
    pub events: Vec<(Seq, Arc<str>)>,
    /// For the copy of them that is sent.
    pub memory: Reservation,
}

/// Why no more was lent.
enum Limit {
    /// There may be more at once.
    None,
    /// There is no more until events come, are acknowledged or fall overdue.
    ForNow,
    Memory,
    Ended(Overrun),
}

fn not_found(name: &str) -> Error {
    Error::new(StatusCode::NOT_FOUND, format!("there is no subscription called {}; make it with PUT", quote(name)))
}

pub fn ended(overrun: Overrun) -> Error {
    let cause = format!("the subscription has ended: {}. A PUT with terms goes on from its cursor", overrun.message());
    Error::new(StatusCode::GONE, cause)
}

impl Terms {
    pub fn is_open_to(&self, grant: &Grant) -> bool {
        grant.is_full_admin() || self.owner == grant.name
    }

    fn save(&self, watch: Option<&Watch>) -> SavedSubscription {
        let Terms { wish, lease, ack_within, webhook, owner, permitted } = self.clone();
        let Wish { types, condition, pattern, by, with_events, best_effort, .. } = wish;
        let (webhook, permitted) = (webhook.map(|hook| (hook.url.text, hook.secret)), permitted.as_str().into());
        let pattern_first = watch.map_or(0, Watch::first);
        SavedSubscription {
            types,
            condition,
            pattern,
            by,
            with_events,
            best_effort,
            pattern_first,
            lease,
            ack_within,
            webhook,
            owner,
            permitted,
        }
    }

    pub fn load(saved: SavedSubscription) -> Result<Terms> {
        let SavedSubscription { types, condition, pattern, by, with_events, best_effort, .. } = saved;
        Ok(Terms {
            wish: Wish { types, condition, pattern, by, with_events, best_effort, only_detections: false },
            lease: saved.lease,
            ack_within: saved.ack_within,
            webhook: saved.webhook.map(|(url, secret)| Webhook::new(&url, Some(secret))).transpose()?,
            owner: saved.owner,
            permitted: Globs::parse(&saved.permitted).map_err(Error::invalid)?,
        })
    }
}

impl Handle {
    pub fn find_named(&self, name: &str, grant: &Grant) -> Result<Arc<Named>> {
        match lock(&self.named.by_name).get(name) {
            Some(named) if named.terms.is_open_to(grant) => Ok(Arc::clone(named)),
            Some(_) => Err(Error::forbidden(format!("the subscription {} is another token's", quote(name)))),
            None => Err(not_found(name)),
        }
    }

    /// Starts its lease again, and leaves its terms as they are. `None` if there is no such subscription.
    pub async fn renew_named(&self, name: &str, grant: &Arc<Grant>) -> Result<Option<Arc<Named>>> {
        let named = match self.find_named(name, grant) {
            Ok(named) => named,
            Err(error) if error.status != StatusCode::NOT_FOUND => return Err(error),
            Err(_) if lock(&self.named.lapsed).iter().any(|(lapsed, owner)| lapsed == name && *owner == grant.name) => {
                let cause = format!("the subscription {} has lapsed; make it again with its terms", quote(name));
                return Err(Error::new(StatusCode::NOT_FOUND, cause));
            }
            Err(_) => return Ok(None),
        };
        named.renew();
        let permitted = grant.subscribe()?.viewer.types;
        if named.terms.owner != grant.name || named.terms.permitted == permitted {
            return Ok(Some(named));
        }
        // Its token has been given other types since.
        let terms = Terms { permitted, ..named.terms.clone() };
        Ok(Some(self.put_named(name.into(), terms, Start::Now, Arc::clone(grant)).await?.0))
    }

    /// Makes it, or changes it and keeps its cursor. It says whether it is new.
    pub async fn put_named(
        &self,
        name: String,
        terms: Terms,
        start: Start,
        grant: Arc<Grant>,
    ) -> Result<(Arc<Named>, bool)> {
        let unchanged = self.find_named(&name, &grant).ok().filter(|earlier| earlier.terms == terms);
        if let Some(earlier) = unchanged.filter(|earlier| self.overrun_of(earlier).is_none()) {
            earlier.renew();
            return Ok((earlier, false));
        }
        let owner = self.config.access.owner(&terms.owner, &terms.permitted);
        let (handle, wanted) = (self.clone(), self.check(terms.wish.clone(), &owner.viewer).await?);
        to_the_end(async move {
            let _changing = handle.named.changing.lock().await;
            let limit = handle.config.limits.named_subscriptions;
            let earlier = match handle.find_named(&name, &grant) {
                Err(error) if error.status != StatusCode::NOT_FOUND => return Err(error),
                Err(_) if lock(&handle.named.by_name).len() >= limit => {
                    let help = "the operator can raise --max-subscriptions";
                    return Err(Error::too_many(format!(
                        "the limit of {limit} named subscriptions is reached; {help}"
                    )));
                }
                found => found.ok(),
            };
            let watch = handle.watch(&wanted).await?;
            let progress = |earlier: &Option<Arc<Named>>| earlier.as_ref().map(|named| lock(&named.ledger).progress());
            let first = progress(&earlier)
                .unwrap_or(Progress { cursor: handle.first_wanted(start, watch.as_ref()), pending: Vec::new() });
            let change = Change::Subscription(name.clone(), terms.save(watch.as_ref()).into(), first.clone());
            let fields = about_subscription(&name, &terms.owner, json!({"filter": terms.wish.to_json()}));
            let stored = handle.call(move |turn| {
                turn.effects.changes.push(change);
                turn.broker.report("sys.Subscribed", &fields, turn.now);
            });
            stored.await?;
            earlier.iter().for_each(|earlier| earlier.close());
            lock(&handle.named.lapsed).retain(|(lapsed, _)| *lapsed != name);
            Ok((
                handle.open_named(name, terms, &wanted, watch, &progress(&earlier).unwrap_or(first)),
                earlier.is_none(),
            ))
        })
        .await
    }

    pub(super) fn open_named(
        &self,
        name: String,
        terms: Terms,
        wanted: &Wanted,
        watch: Option<Watch>,
        progress: &Progress,
    ) -> Arc<Named> {
        let stats = Stats { name: name.clone(), owner: terms.owner.clone(), ..Stats::default() };
        let subscription = Subscription::new(self, stats, wanted, watch, progress.first_needed(), true);
        let named = Arc::new(Named {
            terms,
            stats: Arc::clone(&subscription.stats),
            feed: subscription.feed().expect("it follows the log"),
            ledger: Mutex::new(Ledger::new(progress, &self.config.broker.memory)),
            failure: Mutex::default(),
            last_used: AtomicI64::new(wall_clock()),
            bell: Arc::clone(&subscription.bell),
            subscription: subscription.into(),
            overrun: OnceLock::new(),
            stored_cursor: AtomicU64::new(progress.cursor),
            is_closed: AtomicBool::new(false),
            tasks: Mutex::default(),
        });
        lock(&self.named.by_name).insert(name, Arc::clone(&named));
        let lapsing = named.terms.lease.map(|_| tokio::spawn(self.clone().lapse(Arc::clone(&named))));
        let posting = named
            .terms
            .webhook
            .clone()
            .map(|hook| tokio::spawn(webhook::deliver(self.clone(), Arc::clone(&named), hook)));
        lock(&named.tasks).extend(lapsing.iter().chain(&posting).map(|task| task.abort_handle()));
        named
    }

    /// `reason` is for its `sys.Unsubscribed`.
    pub async fn remove_named(&self, named: Arc<Named>, reason: &'static str) -> Result<()> {
        let handle = self.clone();
        to_the_end(async move {
            let (_changing, name) = (handle.named.changing.lock().await, named.stats.name.clone());
            if named.is_closed.load(Ordering::Relaxed) {
                return Err(not_found(&name));
            }
            let fields = about_subscription(&name, &named.terms.owner, json!({"reason": reason}));
            let stored = handle.call(move |turn| {
                turn.broker.report("sys.Unsubscribed", &fields, turn.now);
                turn.effects.changes.push(Change::Unsubscription(name));
            });
            stored.await?;
            if reason == LAPSED {
                let mut lapsed = lock(&handle.named.lapsed);
                if lapsed.len() == LAPSED_NAMES {
                    lapsed.pop_front();
                }
                lapsed.push_back((named.stats.name.clone(), named.terms.owner.clone()));
            }
            lock(&handle.named.by_name).remove(&named.stats.name);
            named.close();
            Ok(())
        })
        .await
    }

    async fn lapse(self, named: Arc<Named>) {
        while let Some(expiry) = named.expiry() {
            let left = expiry.saturating_sub(wall_clock());
            if left <= 0 && self.remove_named(Arc::clone(&named), LAPSED).await.is_ok() {
                return;
            }
            tokio::time::sleep(duration(if left > 0 { left } else { 1_000_000_000 })).await;
        }
    }

    /// The budget that it has gone past, if any. It then finds no more events, until it is made again.
    pub fn overrun_of(&self, named: &Named) -> Option<Overrun> {
        lock(&self.hub).counts(named.feed).overrun.or(named.overrun.get().copied())
    }

    /// Lends up to `most` events, and waits until the wall time `until` for the first. Overdue ones go first.
    pub async fn pull(&self, named: &Arc<Named>, most: usize, until: Nanos) -> Result<Lent> {
        let mut lent = Lent { events: Vec::new(), memory: lock(&named.ledger).pool().reserve(0) };
        loop {
            let (rung, now) = (named.bell.0.notified(), wall_clock());
            if named.is_closed.load(Ordering::Relaxed) {
                return Ok(lent);
            }
            match named.lend(most, now, &mut lent).await {
                _ if !lent.events.is_empty() => return Ok(lent),
                Limit::None => continue,
                Limit::Memory => return Err(no_room(NoRoom::Memory, &self.config)),
                // What it has lent may yet fall overdue.
                Limit::Ended(overrun) if !lock(&named.ledger).has_loans() => return Err(ended(overrun)),
                Limit::Ended(_) | Limit::ForNow => {}
            }
            if now >= until || *self.phase.borrow() == Phase::Stopped {
                if lock(&named.ledger).cursor() > named.stored_cursor.load(Ordering::Relaxed) {
                    // So that a restart does not go back over events that it has no use for.
                    self.store_progress(named);
                }
                return Ok(lent);
            }
            // A lease must not lapse under a puller that is waiting.
            let renewal = named.terms.lease.filter(|_| named.terms.webhook.is_none()).map(|lease| now + lease / 2);
            let wake = lock(&named.ledger).next_due().into_iter().chain(renewal).fold(until, Nanos::min);
            tokio::select! {
                () = rung => {}
                () = tokio::time::sleep(duration(wake - now)) => {}
                () = self.reached(Phase::Stopped) => {}
            }
            if renewal.is_some() {
                named.renew();
            }
        }
    }

    /// Says how many of them were pending. The result comes once it is stored.
    pub fn acknowledge(&self, named: &Arc<Named>, seqs: &[Seq], through: Option<Seq>) -> (usize, Pending<()>) {
        let mut ledger = lock(&named.ledger);
        let was_full = !ledger.has_room();
        let count = seqs.iter().filter(|seq| ledger.acknowledge(**seq)).count()
            + through.map_or(0, |last| ledger.acknowledge_through(last));
        drop(ledger);
        if was_full || named.overrun.get().is_some() {
            named.bell.0.notify_waiters();
        }
        (count, self.store_progress(named))
    }

    pub(super) fn store_progress(&self, named: &Arc<Named>) -> Pending<()> {
        let (named, has_store) = (Arc::clone(named), self.store.is_some());
        self.submit(move |turn| {
            if has_store && !named.is_closed.load(Ordering::Relaxed) {
                let progress = lock(&named.ledger).progress();
                named.stored_cursor.store(progress.cursor, Ordering::Relaxed);
                turn.effects.changes.push(Change::Progress(named.stats.name.clone(), progress));
            }
        })
    }
}

impl Named {
    #[cfg(connectors)]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub fn renew(&self) {
        self.last_used.store(wall_clock(), Ordering::Relaxed);
    }

    pub fn expiry(&self) -> Option<Nanos> {
        self.terms.lease.map(|lease| self.last_used.load(Ordering::Relaxed).saturating_add(lease))
    }

    fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.bell.0.notify_waiters();
        lock(&self.tasks).drain(..).for_each(|task| task.abort());
    }

    /// Adds to `lent`.
    async fn lend(&self, most: usize, now: Nanos, lent: &mut Lent) -> Limit {
        let mut subscription = self.subscription.lock().await;
        let due = now.saturating_add(self.terms.ack_within);
        let mut lacks_memory = false;
        lock(&self.ledger).relend(now, due, |seq, json| {
            if lent.events.len() == most {
                return false;
            }
            lacks_memory = !lent.memory.try_grow(json.len());
            if !lacks_memory {
                lent.events.push((seq, Arc::clone(json)));
            }
            !lacks_memory
        });
        if lacks_memory {
            return Limit::Memory;
        } else if lent.events.len() == most || !lock(&self.ledger).has_room() {
            return Limit::ForNow;
        }

        let mut refused = None;
        let mut take = |seq, json: &str| {
            let mut ledger = lock(&self.ledger);
            if ledger.is_owed(seq) || json.starts_with(OWN_GAP) {
                let json = Arc::<str>::from(json);
                if !(lent.memory.try_grow(json.len()) && ledger.lend(seq, Arc::clone(&json), due)) {
                    refused = Some(seq);
                    return false;
                }
                lent.events.push((seq, json));
            }
            lent.events.len() < most && ledger.has_room()
        };
        let is_all = subscription.read(&mut take).await;
        if let Some(seq) = refused {
            subscription.give_back(seq);
        }
        lock(&self.ledger).passed(subscription.next());
        match subscription.overrun {
            _ if refused.is_some() => Limit::Memory,
            Some(overrun) => Limit::Ended(*self.overrun.get_or_init(|| overrun)),
            None if is_all => Limit::ForNow,
            None => Limit::None,
        }
    }
}
