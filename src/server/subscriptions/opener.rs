//! Opens subscriptions: compiles the filter, starts a pattern's detector, and finds the place in the log to start at.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;
use tokio::sync::Semaphore;

use super::advice::advise;
use super::filter::{CompiledFilter, no_room};
use super::interest::Interests;
use super::lingering::Lingering;
use super::spec::FilterSpec;
use super::stats::{Stats, SubscriberFigures, SubscriberStats, about_subscription};
use super::subscription::Subscription;
use crate::broker::{PatternHandle, Place, Seq, Viewer};
use crate::server::error::Result;
use crate::server::state::{Shared, Transaction};
use crate::server::tasks::run_blocking;

/// Compiling takes memory before its result can be counted, so only this many slow compilations run at once.
const COMPILES_AT_ONCE: usize = 2;
/// A condition up to this long is quick to compile, unless it has one of the words below.
const QUICK_CONDITION_BYTES: usize = 1024;
/// With these, a short condition can compile to something large.
const COSTLY_WORDS: [&str; 3] = ["matches", "text", "concat"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Now,
    /// The oldest event that is kept.
    Oldest,
    At(Seq),
    /// As `Oldest`, for a subscriber that was reading another log and has to be told so.
    Restarted,
}

pub struct Subscriptions {
    shared: Arc<Shared>,
    subscribers: Arc<SubscriberStats>,
    compile_permits: Arc<Semaphore>,
    streams_opened: AtomicU64,
    pub lingering: Arc<Lingering>,
    pub interests: Arc<Interests>,
}

impl Subscriptions {
    pub fn new(shared: Arc<Shared>) -> Subscriptions {
        Subscriptions {
            shared,
            subscribers: Arc::default(),
            compile_permits: Arc::new(Semaphore::new(COMPILES_AT_ONCE)),
            streams_opened: AtomicU64::new(0),
            lingering: Arc::default(),
            interests: Arc::default(),
        }
    }

    /// A subscription that lasts until it is dropped. Unless it `follows`, it ends where the log now does.
    pub async fn open_stream(
        &self,
        compiled: &CompiledFilter,
        owner: String,
        start: Start,
        follows: bool,
    ) -> Result<Subscription> {
        let pattern_handle = self.start_detector(compiled).await?;
        let number = self.streams_opened.fetch_add(1, Ordering::Relaxed) + 1;
        let stats = Stats::new(format!("stream:{number}"), owner);
        let fields = about_subscription(&stats.name, &stats.owner, json!({"filter": compiled.spec.to_json()}));
        let report_start = move |transaction: &mut Transaction<'_>| {
            transaction.broker.report("sys.Subscribed", &fields, transaction.now)
        };
        let mut report_start = follows.then_some(report_start);
        // A client resumes after the last event that had its turn. If none is known, this report becomes one.
        if let Some(report) =
            report_start.take_if(|_| start == Start::Now && compiled.spec.reads_turns() && !self.knows_last_turn())
        {
            _ = self.shared.jobs.call(report).await;
        }
        let first = self.first_place(start, compiled, pattern_handle.as_ref());
        let mut subscription = Subscription::new(Arc::clone(&self.shared), stats, compiled, pattern_handle, first);
        if start != Start::Now {
            subscription.tell_of_unlogged_changes();
        }
        match start {
            Start::Restarted => subscription.tell_of_restart(),
            Start::At(seq @ 2..) => subscription.resume_after(seq - 1),
            _ => {}
        }
        if follows {
            subscription.follow(Arc::clone(&self.subscribers), self.interests.add(compiled), compiled);
            subscription.reports_drop = true;
        }
        if let Some(report) = report_start {
            self.shared.jobs.submit(report);
        }
        Ok(subscription)
    }

    fn knows_last_turn(&self) -> bool {
        let log = &self.shared.log.dispatcher().log;
        log.turn_before(log.end_place()).is_some()
    }

    /// The reading side of a named subscription, which follows the log from `first`.
    pub fn open_named(
        &self,
        stats: Stats,
        compiled: &CompiledFilter,
        pattern_handle: Option<PatternHandle>,
        first: Place,
    ) -> Subscription {
        let mut subscription = Subscription::new(Arc::clone(&self.shared), stats, compiled, pattern_handle, first);
        subscription.follow(Arc::clone(&self.subscribers), self.interests.add(compiled), compiled);
        subscription
    }

    /// For what a client asks for. It also gives warnings, and refuses a filter that could never deliver.
    pub async fn compile_with_advice(
        &self,
        spec: FilterSpec,
        viewer: &Viewer,
    ) -> Result<(CompiledFilter, Vec<String>)> {
        let compiled = self.compile(spec, viewer).await?;
        let warnings = advise(&self.shared, &compiled).await?;
        Ok((compiled, warnings))
    }

    pub async fn compile(&self, spec: FilterSpec, viewer: &Viewer) -> Result<CompiledFilter> {
        let compiled = self.compile_text(spec, viewer).await?;
        if !compiled.filter.mirrors.is_empty() {
            // A new mirror is filled by the next transaction, so this waits for one.
            self.shared.jobs.call(|_| ()).await?;
        }
        Ok(compiled)
    }

    async fn compile_text(&self, spec: FilterSpec, viewer: &Viewer) -> Result<CompiledFilter> {
        let running = self.shared.plan.get();
        if is_quick_to_compile(&spec) {
            return CompiledFilter::new(spec, viewer, &running.program, &self.shared.config);
        }
        let permit = Arc::clone(&self.compile_permits).acquire_owned().await;
        let shared = Arc::clone(&self.shared);
        let viewer = viewer.clone();
        run_blocking(move || {
            let _permit = permit;
            CompiledFilter::new(spec, &viewer, &running.program, &shared.config)
        })
        .await?
    }

    /// Starts the detector of its pattern, if it has one. The detector runs until the [`PatternHandle`] is dropped.
    pub async fn start_detector(&self, compiled: &CompiledFilter) -> Result<Option<PatternHandle>> {
        let Some(pattern) = &compiled.pattern else { return Ok(None) };
        loop {
            let pattern = pattern.clone();
            match self.shared.jobs.call(move |transaction| transaction.broker.watch(&pattern)).await? {
                Ok(pattern_handle) => return Ok(Some(pattern_handle)),
                Err(_) if self.lingering.drop_older_half() => {}
                Err(limit) => return Err(no_room(limit, &self.shared.config)),
            }
        }
    }

    pub fn first_place(
        &self,
        start: Start,
        compiled: &CompiledFilter,
        pattern_handle: Option<&PatternHandle>,
    ) -> Place {
        let log = &self.shared.log.dispatcher().log;
        match start {
            Start::Now if compiled.spec.reads_turns() => log.end_place(),
            // The detector may have ended already, and the subscriber must not start after the report of that.
            Start::Now => {
                Place::before(pattern_handle.map_or(log.seqs().end, |pattern_handle| pattern_handle.joined_at))
            }
            Start::Oldest | Start::Restarted => Place::of_entry(log.seqs().start).min(log.end_place()),
            Start::At(seq) => Place::before(seq.max(1)),
        }
    }

    /// Of each subscription that follows the log.
    pub fn figures(&self) -> Vec<SubscriberFigures> {
        self.subscribers.figures(&mut self.shared.log.dispatcher())
    }
}

fn is_quick_to_compile(spec: &FilterSpec) -> bool {
    if spec.pattern.is_some() {
        return false;
    }
    let Some(condition) = &spec.condition else { return true };
    condition.len() <= QUICK_CONDITION_BYTES && !COSTLY_WORDS.iter().any(|word| condition.contains(word))
}
