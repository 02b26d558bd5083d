//! Reads the log for a neighbour, in the order of arrival, and sends the events that it wants with the clock's progress.
//!
//! The neighbour stores its own position, so nothing here outlasts the connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::connection::MAX_MESSAGE;
use super::error::LinkError;
use super::events::EventsBuilder;
use super::message::{Message, Start, Starting};
use super::session::{Latest, Session, first_of};
use crate::broker::{Filter, Gap, LinkClock, LinkReader, Page, Segment, Seq};
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::server::state::Phase;
use crate::server::subscriptions::LogFollower;

/// Nothing more is sent while the sizes of the messages that the neighbour has not stored come to this.
pub const WINDOW: u64 = 8 << 20;
const FULL_MESSAGE: u64 = 128 << 10;
/// The log has few events besides in a segment that has one of this size.
const MAX_EVENT: usize = MAX_MESSAGE / 4;
/// How often the neighbour is told of progress while it holds events that the clock has not passed, and otherwise.
const REPORT_SOON: Duration = Duration::from_millis(50);
const REPORT_EVERY: Duration = Duration::from_millis(500);

struct Sender<'s> {
    session: &'s Session<'s>,
    latest: &'s Latest,
    filters: watch::Receiver<Option<Vec<Arc<Filter>>>>,
    reader: LinkReader,
    builder: EventsBuilder,
    next: Seq,
    clock: Option<LinkClock>,
    /// A reading of the clock, which holds once the event of this number is the next.
    reading: Option<(Seq, LinkClock)>,
    /// What the last message said of `next` and `clock`, and when.
    reported: (Seq, Option<LinkClock>),
    reported_at: Instant,
    /// The latest time of any event that was sent.
    newest: Nanos,
    /// When the last segment that it has passed was stored.
    last_sealed: Nanos,
    sent_bytes: u64,
    taken_bytes: watch::Receiver<u64>,
}

/// It ends when the server has stopped and all the log has been sent.
pub async fn run(
    session: &Session<'_>,
    latest: &Latest,
    filters: &watch::Sender<Option<Vec<Arc<Filter>>>>,
) -> Result<Infallible, LinkError> {
    let shared = &session.links.shared;
    let start = first_of(&latest.start).await;
    let starting = starting_point(session, start);
    session.outbox.send(&Message::Starting(starting)).await;
    let mut new_filters = filters.subscribe();
    // A link that starts at the oldest event does not start until something is wanted, or it would pass them all.
    let may_wait = start == Start::Oldest && !session.is_peer;
    _ = new_filters.wait_for(|filters| filters.as_ref().is_some_and(|filters| !(may_wait && filters.is_empty()))).await;
    let mut sender = Sender::new(session, starting.next, latest, new_filters);
    let log = LogFollower::new(Arc::clone(&shared.log));
    let mut next_reading = Instant::now();
    loop {
        let has_new_events = log.new_events.0.notified();
        let is_last = shared.health.phase() == Phase::Stopped;
        let page = log.page_from(sender.next).await;
        match page {
            Page::Scan { segments, .. } => {
                for segment in segments {
                    sender.add_segment(&segment).await;
                }
                tokio::task::consume_budget().await;
            }
            Page::Gap(gap) => sender.pass_gap(&gap).await,
            Page::End(_) if Instant::now() >= next_reading && !is_last => {
                sender.read_clock().await;
                next_reading = Instant::now() + sender.report_period();
            }
            Page::End(_) => {
                sender.report_events().await;
                if is_last {
                    return Err(shared.health.unavailable().into());
                }
                next_reading = next_reading.min(Instant::now() + sender.report_period());
                tokio::select! {
                    biased;
                    () = has_new_events => {}
                    () = sleep_until(next_reading) => {}
                    () = shared.health.reached(Phase::Stopped) => {}
                }
            }
            Page::Stored(_) | Page::Hits { .. } | Page::Overrun(_) => {}
        }
    }
}

fn starting_point(session: &Session<'_>, start: Start) -> Starting {
    let links = session.links;
    let (log, kept) = (links.shared.log.id_number, links.shared.log.seqs());
    let (next, has_restarted) = match start {
        Start::Oldest => (kept.start, false),
        Start::End => (kept.end, false),
        Start::After(position) if position.log != log => (kept.start, true),
        Start::After(position) if let Some(fork) = links.starts.fork_before(position) => (fork, true),
        Start::After(position) => (position.next.clamp(1, kept.end), false),
    };
    Starting { log, next, has_restarted }
}

fn reader_of(session: &Session<'_>, filters: &mut watch::Receiver<Option<Vec<Arc<Filter>>>>) -> LinkReader {
    let optimisations = session.links.shared.config.compile.optimisations;
    let filters = filters.borrow_and_update().clone().unwrap_or_default();
    LinkReader::new(Arc::clone(&session.neighbour.name), &filters, optimisations)
}

impl<'s> Sender<'s> {
    fn new(
        session: &'s Session<'s>,
        next: Seq,
        latest: &'s Latest,
        mut filters: watch::Receiver<Option<Vec<Arc<Filter>>>>,
    ) -> Sender<'s> {
        Sender {
            session,
            latest,
            reader: reader_of(session, &mut filters),
            filters,
            builder: EventsBuilder::default(),
            next,
            clock: None,
            reading: None,
            reported: (0, None),
            reported_at: Instant::now(),
            newest: Nanos::MIN,
            last_sealed: wall_clock(),
            sent_bytes: 0,
            taken_bytes: latest.taken.subscribe(),
        }
    }

    async fn add_segment(&mut self, segment: &Segment) {
        if !segment.seqs().contains(&self.next) {
            return;
        }
        // No event is tested with the old filters once the new ones have been given.
        if self.filters.has_changed().is_ok_and(|has_changed| has_changed) {
            self.reader = reader_of(self.session, &mut self.filters);
        }
        let plan = self.session.links.shared.plan.get();
        let (builder, first_row) = (&mut self.builder, (self.next - segment.first) as usize);
        let spared = self.reader.read(segment, first_row, plan.program.input.type_field.as_ref(), |row, json| {
            if json.len() > MAX_EVENT {
                let seq = segment.first + row as Seq;
                builder.events.gap.get_or_insert((seq, seq, "too-large".into())).1 = seq;
                return;
            }
            builder.add(segment, row, json);
            self.newest = self.newest.max(segment.entries[row].time);
        });
        builder.events.spared_events += spared.events;
        builder.events.spared_bytes += spared.bytes;
        self.latest.note_spared(spared.newest);
        (self.next, self.last_sealed) = (segment.seqs().end, segment.sealed);
        self.advance_clock(segment.clock.map(LinkClock::At));
        if self.builder.events.size() >= FULL_MESSAGE || self.reported_at.elapsed() >= REPORT_EVERY {
            self.report().await;
        }
    }

    async fn pass_gap(&mut self, gap: &Gap) {
        self.report().await;
        let reason = gap.fields()["reason"].as_str().unwrap_or_default().to_owned();
        tracing::warn!(link = &*self.session.neighbour.name, json = %gap.fields(), "a linked broker has missed events");
        self.builder.events.gap = Some((gap.seqs.start, gap.seqs.end - 1, reason));
        self.next = gap.seqs.end;
        self.report().await;
    }

    /// A peer does not wait for the clock, and is told only how far the log has been passed.
    async fn read_clock(&mut self) {
        self.report_events().await;
        // Until then, a link behind this broker may not have started, and the clock here would not be waiting for it.
        if !self.session.is_peer && self.latest.has_been_in_force.load(Ordering::Relaxed) {
            let reading = self.session.links.shared.jobs.call(|transaction| {
                let now = transaction.now;
                let broker = transaction.broker_at_now();
                Some((broker.next_seq(), broker.clock_for_links(now)?))
            });
            self.reading = reading.await.ok().flatten();
            self.advance_clock(None);
        }
        if self.reported != (self.next, self.clock) {
            self.report().await;
        }
    }

    fn advance_clock(&mut self, of_segment: Option<LinkClock>) {
        let reading = self.reading.take_if(|(seq, _)| *seq <= self.next).map(|(_, clock)| clock);
        for new in of_segment.into_iter().chain(reading) {
            self.clock = Some(match (self.clock, new) {
                (Some(LinkClock::At(earlier)), LinkClock::At(time)) => LinkClock::At(earlier.max(time)),
                (Some(earlier @ LinkClock::At(_)), LinkClock::Unset { .. }) => earlier,
                _ => new,
            });
        }
    }

    fn report_period(&self) -> Duration {
        let is_past_events = matches!(self.clock, Some(LinkClock::At(time)) if time > self.newest);
        let has_nothing_waiting = is_past_events || (self.newest == Nanos::MIN && self.clock.is_some());
        if self.session.is_peer || has_nothing_waiting { REPORT_EVERY } else { REPORT_SOON }
    }

    /// Reports at once if there are events, or a gap.
    async fn report_events(&mut self) {
        if self.builder.events.count() > 0 || self.builder.events.gap.is_some() {
            self.report().await;
        }
    }

    async fn report(&mut self) {
        let mut events = std::mem::take(&mut self.builder).events;
        (events.next, events.newest_spared) = (self.next, self.latest.newest_spared());
        self.clock.inspect(|clock| events.set_clock(*clock));
        events.backlog = self.session.links.shared.log.seqs().end.saturating_sub(self.next);
        events.lag = if events.backlog > 0 { wall_clock().saturating_sub(self.last_sealed).max(0) } else { 0 };
        let sent_bytes = self.sent_bytes;
        _ = self.taken_bytes.wait_for(|taken| sent_bytes.saturating_sub(*taken) < WINDOW).await;
        self.sent_bytes += events.size();
        let message = Message::Events(events);
        let frame_length = self.session.outbox.send(&message).await;
        if let Message::Events(events) = &message {
            self.session.neighbour.figures().sent.add(events, frame_length);
        }
        (self.reported, self.reported_at) = ((self.next, self.clock), Instant::now());
    }
}
