//! A subscription, whichever way it is delivered: what was asked for, and the reading of it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Wake, Waker};

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::access::overreach;
use super::error::{Error, Result};
use super::handle::{Handle, off_thread};
use super::{lock, wall_clock};
use crate::broker::{
    FeedId, Filter, Gap, GapReason, Globs, Page, Pattern, PatternText, Qos, Reader, Segment, Seq, Watch,
};
use crate::event::time::format_time;
use crate::optimisations::Optimisations;
use crate::store::{StoreError, unpack_segment};

/// How a `sys.Gap` starts if it is the subscriber's own, and not the log's record of someone's.
pub const OWN_GAP: &str = r#"{"type":"sys.Gap","time":"#;
/// What a scan has found goes out after this many pages, since more may be a long way off.
const SCANS_AT_ONCE: usize = 8;
/// Shorter conditions are compiled on the spot, unless they have a regular expression.
const QUICK_CONDITION: usize = 1024;

/// What a subscriber asks for, in its own words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wish {
    pub types: Option<String>,
    pub condition: Option<String>,
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub with_events: bool,
    pub best_effort: bool,
    /// A stream's alone.
    pub only_detections: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Start {
    #[default]
    Now,
    /// The oldest event that is kept.
    Oldest,
    At(Seq),
    /// The same, for a subscriber that was reading another log and has to be told so.
    Restarted,
}

/// A [`Wish`] that has been checked.
pub struct Wanted {
    pub wish: Wish,
    pub filter: Arc<Filter>,
    pub pattern: Option<Pattern>,
}

impl Wish {
    pub fn compile(self, permitted: &Globs, optimisations: Optimisations) -> Result<Wanted> {
        let (filter, pattern) = match &self.pattern {
            Some(_) if self.types.is_some() => {
                return Err(Error::invalid(
                    "`type` and `match` do not go together, since a pattern names its own types",
                ));
            }
            Some(pattern) => {
                let text = PatternText { pattern, by: self.by.as_deref(), with_events: self.with_events };
                let pattern = Pattern::compile(text, optimisations).map_err(Error::invalid)?;
                if let Some(what) = overreach(&pattern.program, permitted, false) {
                    return Err(Error::forbidden(format!("the pattern reads {what}, which the token may not")));
                }
                (Filter::of_pattern(Arc::clone(&pattern.key)), Some(pattern))
            }
            None if self.by.is_some() || self.with_events => {
                return Err(Error::invalid("`by` and `events` need a `match`"));
            }
            None => {
                let wanted = Globs::parse(self.types.as_deref().unwrap_or("*")).map_err(Error::invalid)?;
                if let Some(glob) = wanted.iter().find(|glob| !permitted.may_overlap(glob)) {
                    let cause = format!("the token may subscribe to `{}`, and not to `{glob}`", permitted.as_str());
                    return Err(Error::forbidden(cause));
                }
                (Filter::of_types(wanted, permitted.clone(), self.only_detections), None)
            }
        };
        let filter = match &self.condition {
            Some(condition) => filter.with_condition(condition).map_err(Error::invalid)?,
            None => filter,
        };
        Ok(Wanted { wish: self, filter: Arc::new(filter), pattern })
    }

    /// With the names that requests use.
    pub fn to_json(&self) -> Value {
        let qos = if self.best_effort { "best-effort" } else { "reliable" };
        let Wish { types, condition, pattern, by, with_events, .. } = self;
        let events = with_events.then_some(true);
        let mut all =
            json!({"type": types, "where": condition, "match": pattern, "by": by, "events": events, "qos": qos});
        all["detections"] = self.only_detections.then_some(true).into();
        all.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        all
    }
}

#[derive(Default)]
pub struct Stats {
    pub name: String,
    pub delivered: AtomicU64,
    pub gaps: AtomicU64,
}

/// Rung when a subscription that had nothing to read has something.
#[derive(Default)]
pub struct Bell(pub Notify);

impl Wake for Bell {
    fn wake(self: Arc<Bell>) {
        self.0.notify_waiters();
    }
}

pub struct Subscription {
    handle: Handle,
    reader: Reader,
    source: Source,
    /// To be announced before anything else.
    opening_gap: Option<Gap>,
    pub watch: Option<Watch>,
    pub bell: Arc<Bell>,
    pub stats: Arc<Stats>,
    /// Its end is reported when it is dropped.
    is_announced: bool,
}

enum Source {
    Feed(FeedId),
    /// The log as far as this, and no further.
    History(Seq),
}

/// Takes an event's number and JSON, and says whether it wants another.
pub type Take<'a> = &'a mut (dyn FnMut(Seq, &str) -> bool + Send);

impl Handle {
    pub(super) async fn check(&self, wish: Wish, permitted: &Globs) -> Result<Wanted> {
        let (permitted, optimisations) = (permitted.clone(), self.config.compile.optimisations);
        let is_slow = |text: &String| text.len() > QUICK_CONDITION || text.contains("matches");
        if wish.pattern.is_none() && !wish.condition.as_ref().is_some_and(is_slow) {
            return wish.compile(&permitted, optimisations);
        }
        off_thread(move || wish.compile(&permitted, optimisations)).await?
    }

    /// Starts the detector that it needs, if it needs one.
    pub(super) async fn watch(&self, wanted: &Wanted) -> Result<Option<Watch>> {
        let Some(pattern) = wanted.pattern.clone() else { return Ok(None) };
        let watch = self.call(move |turn| turn.broker.watch(&pattern)).await?.ok_or_else(|| {
            let limit = self.config.broker.max_patterns;
            Error::too_many(format!("the limit of {limit} patterns is reached; the operator can raise --max-patterns"))
        })?;
        Ok(Some(watch))
    }

    pub(super) fn first_wanted(&self, start: Start) -> Seq {
        let kept = lock(&self.hub).log.seqs();
        match start {
            Start::Now => kept.end,
            Start::Oldest | Start::Restarted => kept.start,
            Start::At(seq) => seq.max(1),
        }
    }

    /// A subscription that lasts until it is dropped. Unless it `follows`, it ends where the log now does.
    pub async fn subscribe(&self, wish: Wish, permitted: &Globs, start: Start, follows: bool) -> Result<Subscription> {
        let wanted = self.check(wish, permitted).await?;
        let watch = self.watch(&wanted).await?;
        let next = self.first_wanted(start);
        let mut subscription = Subscription::new(self, self.next_stream_name(), &wanted, watch, next, follows);
        if start == Start::Restarted {
            subscription.opening_gap = Some(Gap { seqs: next..next, reason: GapReason::Restarted });
        }
        if follows {
            subscription.is_announced = true;
            self.report(
                "sys.Subscribed",
                json!({"subscription": subscription.stats.name, "filter": wanted.wish.to_json()}),
            );
        }
        Ok(subscription)
    }
}

impl Subscription {
    pub(super) fn new(
        handle: &Handle,
        name: String,
        wanted: &Wanted,
        watch: Option<Watch>,
        next: Seq,
        follows: bool,
    ) -> Self {
        let (bell, stats) = (Arc::<Bell>::default(), Arc::new(Stats { name, ..Stats::default() }));
        let unwatched = watch.as_ref().map(|watch| next..watch.complete_from()).filter(|seqs| !seqs.is_empty());
        let source = if follows {
            let qos =
                if wanted.wish.best_effort { Qos::BestEffort(handle.config.limits.backlog) } else { Qos::Reliable };
            let mut hub = lock(&handle.hub);
            let id = hub.open(Arc::clone(&wanted.filter), next, qos, Waker::from(Arc::clone(&bell)));
            lock(&handle.feeds).insert(id, Arc::clone(&stats));
            Source::Feed(id)
        } else {
            Source::History(lock(&handle.hub).log.seqs().end)
        };
        Subscription {
            handle: handle.clone(),
            reader: Reader::new(Arc::clone(&wanted.filter), next),
            source,
            opening_gap: unwatched.map(|seqs| Gap { seqs, reason: GapReason::Unwatched }),
            watch,
            bell,
            stats,
            is_announced: false,
        }
    }

    /// The first event that it has not passed.
    pub fn next(&self) -> Seq {
        self.reader.next
    }

    pub fn feed(&self) -> Option<FeedId> {
        if let Source::Feed(id) = self.source { Some(id) } else { None }
    }

    /// Gives `take` what there is now, and says whether that was all. To wait for more, ask the bell for a
    /// notification before the call. A `sys.Gap` comes as an event does, numbered as the last that it stands for.
    pub async fn read(&mut self, take: Take<'_>) -> bool {
        let (mut is_full, mut delivered, mut scans) = (false, 0, 0);
        let is_all = loop {
            let page = match (self.opening_gap.take(), &self.source) {
                (Some(gap), _) => Page::Gap(gap),
                (None, Source::Feed(id)) => lock(&self.handle.hub).page(*id, self.reader.next),
                (None, Source::History(end)) => lock(&self.handle.hub).log.page(self.reader.next..*end),
            };
            let page = if let Page::Stored(seqs) = page { fetch(&self.handle, seqs).await } else { page };
            let take: Take<'_> = &mut |seq, json| {
                (is_full, delivered) = (!take(seq, json), delivered + 1);
                !is_full
            };
            match page {
                Page::Hits { segments, runs } => self.reader.read(&segments, &runs, take),
                Page::Scan { segments, seqs } => {
                    self.reader.scan(&segments, seqs, take);
                    drop(segments);
                    scans += 1;
                    if delivered == 0 {
                        tokio::task::yield_now().await;
                    } else if scans >= SCANS_AT_ONCE {
                        break false;
                    }
                }
                Page::Gap(gap) => self.announce(&gap, take),
                Page::Stored(_) => {}
                Page::End(end) => {
                    self.reader.next = self.reader.next.max(end);
                    break true;
                }
            }
            if is_full {
                break false;
            }
        };
        self.stats.delivered.fetch_add(delivered, Ordering::Relaxed);
        is_all
    }

    fn announce(&mut self, gap: &Gap, take: Take<'_>) {
        let mut fields = gap.fields();
        fields["subscription"] = self.stats.name.as_str().into();
        let head = format!(r#"{OWN_GAP}"{}","#, format_time(wall_clock()));
        self.reader.next = gap.seqs.end;
        take(gap.seqs.end - 1, &(head + &fields.to_string()[1..]));
        self.stats.gaps.fetch_add(1, Ordering::Relaxed);
        self.handle.journal.warn("a subscriber may have missed events", fields.clone());
        self.handle.report("sys.Gap", fields);
    }
}

/// It stays `Stored` if the start of it has been trimmed meanwhile, which the log will soon know.
pub(super) async fn fetch(handle: &Handle, seqs: Range<Seq>) -> Page {
    let (own, wanted) = (handle.clone(), seqs.clone());
    let fetched = off_thread(move || {
        let read = own.store.as_ref().map_or(Ok(Vec::new()), |store| lock(store).read(wanted.clone()));
        let rows = read.map_err(|error| (error, wanted.end))?;
        let mut segments: Vec<Arc<Segment>> = Vec::new();
        for row in &rows {
            match unpack_segment(row) {
                Ok(segment) => segments.push(segment.into()),
                Err(error) if segments.is_empty() => return Err((error, row.seqs.end)),
                Err(_) => break,
            }
        }
        Ok(segments)
    });
    match fetched.await {
        Ok(Ok(segments)) if !segments.is_empty() => Page::Scan { segments, seqs },
        Ok(Err((StoreError::Damaged(cause), end))) => {
            handle.journal.error("the data folder is damaged", json!({"cause": cause}));
            Page::Gap(Gap { seqs: seqs.start..end.min(seqs.end), reason: GapReason::Damaged })
        }
        other => {
            if let Ok(Err((error, _))) = other {
                handle.journal.warn("the log cannot be read", json!({"cause": error.to_string()}));
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            Page::Stored(seqs)
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Source::Feed(id) = self.source {
            let mut hub = lock(&self.handle.hub);
            lock(&self.handle.feeds).remove(&id);
            hub.close(id);
        }
        if self.is_announced {
            self.handle.report("sys.Unsubscribed", json!({"subscription": self.stats.name, "reason": "closed"}));
        }
    }
}
