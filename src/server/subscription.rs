//! The reading of a subscription, whichever way it is delivered.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Wake, Waker};

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::access::Subscriber;
use super::error::Result;
use super::handle::{Handle, off_thread};
use super::wish::{Wanted, Wish, no_room};
use super::{lock, wall_clock};
use crate::broker::{FeedId, Gap, GapReason, Overrun, Page, Qos, Reader, Reservation, Segment, Seq, Watch};
use crate::event::time::format_time;
use crate::storage::data_folder::{StoreError, unpack_segment};

/// How a `sys.Gap` starts if it is the subscriber's own, and not the log's record of someone's.
pub const OWN_GAP: &str = r#"{"type":"sys.Gap","time":"#;
/// The same for the `sys.Unsubscribed` that is the last of a stream which has gone past a budget.
pub const OWN_END: &str = r#"{"type":"sys.Unsubscribed","time":"#;
/// What a scan has found goes out after this many pages, since more may be a long way off.
const SCANS_AT_ONCE: usize = 8;
const UNPACKED_AT_ONCE: usize = 128 << 10;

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

#[derive(Default)]
pub struct Stats {
    pub name: String,
    /// The name of the token whose subscription it is.
    pub owner: String,
    pub delivered: AtomicU64,
    pub gaps: AtomicU64,
}

/// Adds to one of the broker's own events the members that say which subscription it is about.
pub fn about_subscription(name: &str, owner: &str, mut fields: Value) -> Value {
    fields["subscription"] = name.into();
    if !owner.is_empty() {
        fields["token"] = owner.into();
    }
    fields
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
    /// In case it is given back.
    last_gap: Option<Gap>,
    pub watch: Option<Watch>,
    pub bell: Arc<Bell>,
    pub stats: Arc<Stats>,
    /// Set once it has given all that came before it went past a budget.
    pub overrun: Option<Overrun>,
    /// Its end is reported when it is dropped.
    is_announced: bool,
    _memory: Arc<Reservation>,
}

enum Source {
    Feed(FeedId),
    /// The log as far as this, and no further.
    History(Seq),
}

/// Takes an event's number and JSON, and says whether it wants another.
pub type Take<'a> = &'a mut (dyn FnMut(Seq, &str) -> bool + Send);

impl Handle {
    /// Starts the detector that it needs, if it needs one.
    pub(super) async fn watch(&self, wanted: &Wanted) -> Result<Option<Watch>> {
        let Some(pattern) = wanted.pattern.clone() else { return Ok(None) };
        let watch = self.call(move |turn| turn.broker.watch(&pattern)).await?;
        watch.map(Some).map_err(|limit| no_room(limit, &self.config))
    }

    pub(super) fn first_wanted(&self, start: Start, watch: Option<&Watch>) -> Seq {
        let kept = lock(&self.hub).log.seqs();
        match start {
            // The detector may have ended already, and the subscriber must not start past the news of that.
            Start::Now => watch.map_or(kept.end, |watch| watch.joined_at),
            Start::Oldest | Start::Restarted => kept.start,
            Start::At(seq) => seq.max(1),
        }
    }

    /// A subscription that lasts until it is dropped. Unless it `follows`, it ends where the log now does.
    pub async fn subscribe(
        &self,
        wish: Wish,
        subscriber: Subscriber,
        start: Start,
        follows: bool,
    ) -> Result<Subscription> {
        let wanted = self.check(wish, &subscriber.viewer).await?;
        let watch = self.watch(&wanted).await?;
        let next = self.first_wanted(start, watch.as_ref());
        let stats = Stats { name: self.next_stream_name(), owner: subscriber.name, ..Stats::default() };
        let mut subscription = Subscription::new(self, stats, &wanted, watch, next, follows);
        if start == Start::Restarted {
            subscription.opening_gap = Some(Gap { seqs: next..next, reason: GapReason::Restarted });
        }
        if follows {
            subscription.is_announced = true;
            subscription.report("sys.Subscribed", json!({"filter": wanted.wish.to_json()}));
        }
        Ok(subscription)
    }
}

impl Subscription {
    pub(super) fn new(
        handle: &Handle,
        stats: Stats,
        wanted: &Wanted,
        watch: Option<Watch>,
        next: Seq,
        follows: bool,
    ) -> Self {
        let (bell, stats) = (Arc::<Bell>::default(), Arc::new(stats));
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
            last_gap: None,
            overrun: None,
            is_announced: false,
            _memory: Arc::clone(&wanted.memory),
        }
    }

    /// The first event that it has not passed.
    pub fn next(&self) -> Seq {
        self.reader.next
    }

    /// Goes back to the event that the last `read` ended with, for a caller that could not take it after all.
    pub fn give_back(&mut self, seq: Seq) {
        self.reader.next = seq;
        self.opening_gap = self.last_gap.take().filter(|gap| gap.seqs.end - 1 == seq);
        if let Some(gap) = &self.opening_gap {
            self.reader.next = gap.seqs.start;
        }
        self.stats.delivered.fetch_sub(1, Ordering::Relaxed);
    }

    /// The last event of a stream that has gone past a budget, and its number.
    pub fn end_notice(&self, overrun: Overrun) -> (Seq, String) {
        let fields = json!({"subscription": self.stats.name, "reason": overrun.reason(), "error": overrun.message()});
        (self.reader.next - 1, own_event(OWN_END, &fields))
    }

    fn report(&self, name: &'static str, fields: Value) {
        self.handle.report(name, about_subscription(&self.stats.name, &self.stats.owner, fields));
    }

    fn end(&mut self, overrun: Overrun) {
        self.overrun = Some(overrun);
        self.is_announced = false;
        self.watch = None;
        tracing::warn!(subscription = self.stats.name, cause = overrun.message(), "a subscription was ended");
        self.report("sys.Unsubscribed", json!({"reason": overrun.reason()}));
    }

    pub fn feed(&self) -> Option<FeedId> {
        if let Source::Feed(id) = self.source { Some(id) } else { None }
    }

    /// Gives `take` what there is now, and says whether that was all. To wait for more, ask the bell for a
    /// notification before the call. A `sys.Gap` comes as an event does, numbered as the last that it stands for.
    pub async fn read(&mut self, take: Take<'_>) -> bool {
        let (mut is_full, mut delivered, mut scans) = (false, 0, 0);
        if !self.reader.filter().viewer().is_unlimited() {
            self.reader.type_field.clone_from(&self.handle.plan().program.input.type_field);
        }
        let is_all = loop {
            if self.overrun.is_some() {
                break true;
            }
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
                    if let Err(overrun) = self.reader.scan(&segments, seqs, take) {
                        self.end(overrun);
                    }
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
                Page::Overrun(overrun) => self.end(overrun),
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
        self.reader.next = gap.seqs.end;
        self.last_gap = Some(gap.clone());
        take(gap.seqs.end - 1, &own_event(OWN_GAP, &fields));
        self.stats.gaps.fetch_add(1, Ordering::Relaxed);
        tracing::warn!(json = %fields, "a subscriber may have missed events");
        self.report("sys.Gap", fields);
    }
}

/// An event for one subscriber alone. `head` ends with the name `time`.
fn own_event(head: &str, fields: &Value) -> String {
    format!(r#"{head}"{}",{}"#, format_time(wall_clock()), &fields.to_string()[1..])
}

/// It stays `Stored` if the start of it has been trimmed meanwhile, which the log will soon know.
pub(super) async fn fetch(handle: &Handle, seqs: Range<Seq>) -> Page {
    let (own, wanted) = (handle.clone(), seqs.clone());
    let fetched = off_thread(move || {
        let read = own.store.as_ref().map_or(Ok(Vec::new()), |store| lock(store).read(wanted.clone()));
        let rows = read.map_err(|error| (error, wanted.end))?;
        let mut segments: Vec<Arc<Segment>> = Vec::new();
        for row in &rows {
            // The rows were limited by their compressed size, and the reader may want only a few events.
            if segments.iter().map(|segment| segment.size()).sum::<usize>() >= UNPACKED_AT_ONCE {
                break;
            }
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
            tracing::error!(cause, "the data folder is damaged");
            Page::Gap(Gap { seqs: seqs.start..end.min(seqs.end), reason: GapReason::Damaged })
        }
        other => {
            if let Ok(Err((error, _))) = other {
                tracing::warn!(cause = %error, "the log cannot be read");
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
            self.report("sys.Unsubscribed", json!({"reason": "closed"}));
        }
    }
}
