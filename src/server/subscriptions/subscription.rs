//! One subscriber's cursor in the log.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Wake, Waker};

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::filter::CompiledFilter;
use super::interest::InterestEntry;
use super::notice::Notice;
use super::opener::Start;
use super::ordered::{OrderedCursor, Stop};
use super::stats::{Stats, SubscriberStats, about_subscription};
use crate::broker::{
    Gap, GapReason, NamedTypes, Overrun, Page, PatternHandle, Place, Qos, Reader, Reservation, Seq, SubscriberId,
};
use crate::codec::JsonEvent;
use crate::optimisations::Optimisation;
use crate::server::state::Shared;

/// A read stops after scanning this many pages, since the next match may be a long way off.
const SCANS_AT_ONCE: usize = 8;

/// What a subscription yields.
#[derive(Clone, Copy)]
pub struct Item<'j> {
    /// A gap has the number of the last event that it stands for.
    pub seq: Seq,
    /// Items come in the order of their places.
    pub place: Place,
    pub record: JsonEvent<'j>,
    /// `None` for an event of the log.
    pub notice: Option<Notice>,
}

impl Item<'_> {
    /// `json` is the notice of a gap that ends with the event `seq`.
    pub fn gap(seq: Seq, place: Place, json: &str) -> Item<'_> {
        Item { seq, place, record: JsonEvent { name: "sys.Gap", began: 0, time: 0, json }, notice: Some(Notice::Gap) }
    }
}

/// Is notified when a subscription that had nothing to read has something.
#[derive(Default)]
pub struct NewEvents(pub Notify);

impl Wake for NewEvents {
    fn wake(self: Arc<NewEvents>) {
        self.0.notify_waiters();
    }
}

pub struct Subscription {
    shared: Arc<Shared>,
    reader: Reader,
    /// If it reads in the rules' order, this is its cursor, and the reader only tests events.
    ordered: Option<OrderedCursor>,
    extent: Extent,
    /// A gap to yield before anything else.
    next_gap: Option<Gap>,
    /// The gap that was yielded last, in case it is given back.
    last_gap: Option<Gap>,
    /// Keeps its pattern's detector running.
    pub pattern_handle: Option<PatternHandle>,
    /// Keeps the changes of the tables that it names in the log.
    pub named_types: Arc<NamedTypes>,
    pub new_events: Arc<NewEvents>,
    pub stats: Arc<Stats>,
    /// The budget that it went past. This is set once it has yielded all that came before.
    pub overrun: Option<Overrun>,
    /// Whether dropping it logs a `sys.Unsubscribed`.
    pub(super) reports_drop: bool,
    _memory: Arc<Reservation>,
}

/// How far it reads.
enum Extent {
    /// Up to this place, and not including it.
    Until(Place),
    /// It follows the log as one of the dispatcher's subscribers.
    Following { subscriber: SubscriberId, subscribers: Arc<SubscriberStats>, interest: Arc<InterestEntry> },
}

impl Subscription {
    /// It reads from `first` to where the log now ends, unless it is made to `follow`.
    pub(super) fn new(
        shared: Arc<Shared>,
        stats: Stats,
        compiled: &CompiledFilter,
        pattern_handle: Option<PatternHandle>,
        place: Place,
    ) -> Subscription {
        let first = place.seq;
        let end = shared.log.dispatcher().log.end_place();
        let mut next_gap = None;
        if let Some(pattern_handle) = &pattern_handle
            && first < pattern_handle.complete_from()
        {
            next_gap = Some(Gap { seqs: first..pattern_handle.complete_from(), reason: GapReason::Unwatched });
        }
        let mut reader = Reader::new(Arc::clone(&compiled.filter), first);
        reader.uses_index = shared.config.compile.optimisations.has(Optimisation::RuleIndex);
        Subscription {
            reader,
            ordered: compiled.spec.reads_turns().then(|| OrderedCursor::at(place)),
            extent: Extent::Until(end),
            next_gap,
            last_gap: None,
            pattern_handle,
            named_types: Arc::clone(&compiled.named_types),
            new_events: Arc::default(),
            stats: Arc::new(stats),
            overrun: None,
            reports_drop: false,
            _memory: Arc::clone(&compiled.memory),
            shared,
        }
    }

    pub(super) fn follow(
        &mut self,
        subscribers: Arc<SubscriberStats>,
        interest: InterestEntry,
        compiled: &CompiledFilter,
    ) {
        let backlog = self.shared.config.limits.backlog;
        let qos = if compiled.spec.best_effort { Qos::BestEffort(backlog) } else { Qos::Reliable };
        let waker = Waker::from(Arc::clone(&self.new_events));
        let mut dispatcher = self.shared.log.dispatcher();
        let subscriber = match self.ordered {
            Some(_) => dispatcher.open_ordered(),
            None => dispatcher.open(Arc::clone(&compiled.filter), self.reader.next, qos, waker),
        };
        self.reader.counts_until = if self.ordered.is_some() { Seq::MAX } else { dispatcher.log.seqs().end };
        self.update_stats(0);
        subscribers.insert(subscriber, Arc::clone(&self.stats));
        self.extent = Extent::Following { subscriber, subscribers, interest: Arc::new(interest) };
    }

    /// Makes its first item a gap, which says that this is not the log that the subscriber was reading.
    pub(super) fn tell_of_restart(&mut self) {
        let first = self.reader.next;
        self.next_gap = Some(Gap { seqs: first..first, reason: GapReason::Restarted });
    }

    /// Makes its first item a gap if it names a table whose changes nobody wanted at the time.
    pub(super) fn tell_of_unlogged_changes(&mut self) {
        let (first, running) = (self.reader.next, self.shared.plan.get());
        let is_table = |name: &str| running.program.tables().any(|(_, table)| table.name == name);
        if self.named_types.may_miss_changes(first, self.shared.log.seqs().end, is_table) {
            self.next_gap = Some(Gap { seqs: first..first, reason: GapReason::Unwatched });
        }
    }

    /// In the rules' order, it goes on after this event's turn. In order of arrival that is where it starts anyway.
    pub(super) fn resume_after(&mut self, seq: Seq) {
        if let Some(ordered) = &mut self.ordered {
            *ordered = OrderedCursor { place: Place::of_entry(seq), resumes_after: Some(seq) };
        }
    }

    /// The first place that it has not passed.
    pub fn next_place(&self) -> Place {
        self.ordered.as_ref().map_or(Place::before(self.reader.next), |ordered| ordered.place)
    }

    /// The `from` with which a client would get the same items. Call it before the first `read`.
    pub fn resume_point(&self, start: Start) -> Seq {
        match (&self.ordered, start) {
            (Some(ordered), Start::Now) => {
                self.shared.log.dispatcher().log.turn_before(ordered.place).map_or(self.reader.next, |seq| seq + 1)
            }
            _ => self.reader.next,
        }
    }

    /// `None` if it does not follow the log.
    pub fn subscriber(&self) -> Option<SubscriberId> {
        match self.extent {
            Extent::Following { subscriber, .. } => Some(subscriber),
            Extent::Until(_) => None,
        }
    }

    /// `None` if it does not follow the log.
    pub fn interest(&self) -> Option<&Arc<InterestEntry>> {
        match &self.extent {
            Extent::Following { interest, .. } => Some(interest),
            Extent::Until(_) => None,
        }
    }

    /// Gives `take` the items that there are now, for as long as it returns `true`. Says whether those were all.
    /// To wait for more, ask `new_events` for a notification before this call.
    pub async fn read(&mut self, mut take: impl FnMut(Item<'_>) -> bool + Send) -> bool {
        if !self.reader.filter().viewer().is_unlimited() {
            self.reader.type_field.clone_from(&self.shared.plan.get().program.input.type_field);
        }
        if self.ordered.is_some() && self.next_gap.is_none() {
            return self.read_turns(take).await;
        }
        let mut wants_more = true;
        let mut delivered = 0;
        let mut scans = 0;
        let is_all = loop {
            if self.overrun.is_some() {
                break true;
            }
            let page = self.next_page().await;
            let mut deliver = |seq, record: &JsonEvent<'_>| {
                delivered += 1;
                wants_more = take(Item { seq, place: Place::of_entry(seq), record: *record, notice: None });
                wants_more
            };
            match page {
                Page::Hits { segments, runs } => self.reader.read(&segments, &runs, &mut deliver),
                Page::Scan { segments, seqs } => {
                    if let Err(overrun) = self.reader.scan(&segments, seqs, &mut deliver) {
                        self.end(overrun);
                    }
                    drop(segments);
                    scans += 1;
                    if delivered == 0 {
                        tokio::task::yield_now().await;
                    }
                    if scans >= SCANS_AT_ONCE {
                        break false;
                    }
                }
                Page::Gap(gap) => {
                    let last = gap.seqs.end - 1;
                    delivered += 1;
                    wants_more = take(Item::gap(last, Place::of_entry(last), &self.pass_gap(&gap)));
                }
                Page::Stored(_) => {}
                Page::Overrun(overrun) => self.end(overrun),
                Page::End(end) => {
                    self.reader.next = self.reader.next.max(end);
                    break true;
                }
            }
            if !wants_more || self.ordered.is_some() {
                break false;
            }
        };
        self.update_stats(delivered);
        is_all
    }

    async fn read_turns(&mut self, mut take: impl FnMut(Item<'_>) -> bool + Send) -> bool {
        let (Some(ordered), None) = (&mut self.ordered, self.overrun) else { return true };
        let end = match self.extent {
            Extent::Until(end) => end,
            Extent::Following { .. } => Place::of_entry(Seq::MAX),
        };
        let mut delivered = 0;
        let deliver = |place, seq, record: &JsonEvent<'_>| {
            delivered += 1;
            take(Item { seq, place, record: *record, notice: None })
        };
        let stop = ordered.read(&self.shared.log, end, &mut self.reader, deliver).await;
        let place = ordered.place;
        self.update_stats(delivered);
        match stop {
            Stop::Paused if delivered == 0 => tokio::task::yield_now().await,
            Stop::Paused => {}
            Stop::Gap(gap, place) => {
                self.stats.delivered.fetch_add(1, Ordering::Relaxed);
                take(Item::gap(gap.seqs.end - 1, place, &self.pass_gap(&gap)));
            }
            Stop::Overrun(overrun) => self.end(overrun),
            Stop::End => {
                let Some(subscriber) = self.subscriber() else { return true };
                let waker = Waker::from(Arc::clone(&self.new_events));
                return self.shared.log.dispatcher().await_turn(subscriber, place, waker);
            }
        }
        self.overrun.is_some()
    }

    fn update_stats(&self, delivered: u64) {
        self.stats.delivered.fetch_add(delivered, Ordering::Relaxed);
        self.stats.next_to_read.store(self.next_place().seq, Ordering::Relaxed);
        self.stats.scans_until.store(self.reader.counts_until, Ordering::Relaxed);
        self.stats.offered_in_scans.store(self.reader.offered, Ordering::Relaxed);
        self.stats.fitted_in_scans.store(self.reader.fitted, Ordering::Relaxed);
    }

    /// Goes back to the item that the last `read` ended with, for a caller that could not keep it after all.
    pub fn give_back(&mut self, place: Place) {
        self.stats.delivered.fetch_sub(1, Ordering::Relaxed);
        if let Some(ordered) = &mut self.ordered {
            ordered.place = place;
            return;
        }
        let seq = place.seq;
        self.reader.next = seq;
        self.next_gap = None;
        if let Some(gap) = self.last_gap.take()
            && gap.seqs.end - 1 == seq
        {
            self.reader.next = gap.seqs.start;
            self.next_gap = Some(gap);
        }
    }

    /// The JSON that ends a stream which has gone past a budget.
    pub fn end_notice(&self, overrun: Overrun) -> String {
        let fields = json!({"subscription": self.stats.name, "reason": overrun.reason(), "error": overrun.message()});
        Notice::End.to_json(&fields)
    }

    async fn next_page(&mut self) -> Page {
        if let Some(gap) = self.next_gap.take() {
            return Page::Gap(gap);
        }
        let page = match self.extent {
            Extent::Following { subscriber, .. } => self.shared.log.dispatcher().page(subscriber, self.reader.next),
            Extent::Until(end) => self.shared.log.dispatcher().log.page(self.reader.next..end.seq),
        };
        match page {
            Page::Stored(seqs) => self.shared.log.fetch(seqs).await,
            page => page,
        }
    }

    /// Moves past a gap and reports it. Gives the subscriber's notice of it.
    fn pass_gap(&mut self, gap: &Gap) -> String {
        self.reader.next = gap.seqs.end;
        self.last_gap = Some(gap.clone());
        self.report_gap(gap)
    }

    /// Gives the subscriber's notice of it.
    pub fn report_gap(&self, gap: &Gap) -> String {
        self.stats.gaps.fetch_add(1, Ordering::Relaxed);
        let mut fields = gap.fields();
        fields["subscription"] = self.stats.name.as_str().into();
        tracing::warn!(json = %fields, "a subscriber may have missed events");
        let notice = Notice::Gap.to_json(&fields);
        self.report("sys.Gap", fields);
        notice
    }

    fn end(&mut self, overrun: Overrun) {
        self.overrun = Some(overrun);
        self.reports_drop = false;
        self.pattern_handle = None;
        tracing::warn!(subscription = self.stats.name, cause = overrun.message(), "a subscription was ended");
        self.report("sys.Unsubscribed", json!({"reason": overrun.reason()}));
    }

    /// Logs one of the broker's own events about this subscription.
    fn report(&self, name: &'static str, fields: Value) {
        let fields = about_subscription(&self.stats.name, &self.stats.owner, fields);
        self.shared.jobs.submit(move |transaction| transaction.broker.report(name, &fields, transaction.now));
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Extent::Following { subscriber, subscribers, .. } = &self.extent {
            let mut dispatcher = self.shared.log.dispatcher();
            subscribers.remove(*subscriber);
            dispatcher.close(*subscriber);
        }
        if self.reports_drop {
            self.report("sys.Unsubscribed", json!({"reason": "closed"}));
        }
    }
}
