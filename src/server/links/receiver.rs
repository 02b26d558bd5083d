//! Publishes the events that a neighbour sends. They are stored in one transaction with the position that they lead to,
//! so none is lost or taken twice.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::error::LinkError;
use super::events::{EventKind, Events};
use super::message::{Message, Start, Starting};
use super::neighbour::Neighbour;
use super::sender::WINDOW;
use super::session::{Latest, Session, Taking, first_of};
use crate::broker::{LinkClock, Publication};
use crate::codec::{Crossing, FromLink};
use crate::server::ingest::LinkIntake;
use crate::server::state::{Pending, Transaction};
use crate::server::tasks::lock;
use crate::storage::data_folder::{Change, LinkPosition};

/// A transaction takes no further message once the sizes of its messages come to this.
const BYTES_AT_ONCE: u64 = 1 << 20;
const CHECK_ROOM_EVERY: Duration = Duration::from_millis(25);
/// Events of equal time go in the order of their links, and then in that of the first so many origins behind each.
const ORIGINS_IN_ORDER: usize = 256;

struct Receiver<'s> {
    session: &'s Session<'s>,
    taking: &'s Taking,
    /// Its position among the links that the clock waits for. A peer has none.
    link: Option<usize>,
    intake: LinkIntake,
    position: LinkPosition,
    /// The sizes of all the messages that have been stored, and of those that the neighbour has been told of.
    taken_bytes: u64,
    acknowledged_bytes: u64,
}

/// Some messages, for one transaction.
#[derive(Default)]
struct Gathered {
    bytes: u64,
    /// The fields of a `sys.Gap` each.
    gaps: Vec<Value>,
    publication: Option<Publication>,
    clock: Option<LinkClock>,
    /// Present if it has moved.
    position: Option<LinkPosition>,
}

pub async fn ask_to_start(session: &Session<'_>, taking: &Taking) -> Result<Start, LinkError> {
    // This follows any transaction that an earlier connection left on its way to the store.
    let is_peer = session.is_peer;
    let note_backlog = move |transaction: &mut Transaction<'_>| {
        if is_peer {
            transaction.broker.note_catching_up(transaction.now);
        }
    };
    session.links.shared.jobs.call(note_backlog).await?;
    let position = *lock(&session.neighbour.position);
    let start = match position {
        Some(position) => Start::After(position),
        None if taking.dialed.is_some_and(|number| session.links.dialed[number].address.from_end) => Start::End,
        None => Start::Oldest,
    };
    session.outbox.send(&Message::Start(start)).await;
    Ok(start)
}

/// Only one transaction is on its way to the store at a time, so that none can be stored after one that was not.
pub async fn run(
    session: &Session<'_>,
    taking: &Taking,
    latest: &Latest,
    start: Start,
    mut queue: mpsc::UnboundedReceiver<Events>,
) -> Result<Infallible, LinkError> {
    let starting = first_of(&latest.starting).await;
    let stored = if let Start::After(position) = start { Some(position) } else { None };
    let mut receiver = Receiver::new(session, taking, stored, starting);
    // A link that has not started, since nothing is wanted, is still new when it next connects.
    let position = Some(receiver.position).filter(|_| start != Start::Oldest);
    let mut gathered = Gathered { position, ..Gathered::default() };
    // What comes at once must be small beside the room that is left once a link is told to wait.
    let bytes_at_once = BYTES_AT_ONCE.min(session.links.shared.config.broker.order.max_held as u64 / 32);
    if starting.has_restarted {
        tracing::warn!(
            link = &*session.neighbour.name,
            "a linked broker has lost its log, and events may have been missed"
        );
        gathered.gaps.push(json!({"link": &*session.neighbour.name, "reason": "restarted"}));
    }
    loop {
        let bytes = gathered.bytes;
        let unstored = receiver.submit(std::mem::take(&mut gathered));
        // The next is decoded while this one is stored.
        while gathered.bytes < bytes_at_once
            && let Ok(events) = queue.try_recv()
        {
            receiver.add(&events, &mut gathered)?;
        }
        receiver.wait_until_stored(unstored, bytes).await?;
        latest.queued_bytes.fetch_sub(bytes, Ordering::Relaxed);
        if gathered.bytes == 0 {
            let events = queue.recv().await.ok_or_else(|| LinkError::down("the connection has ended"))?;
            receiver.add(&events, &mut gathered)?;
        }
    }
}

impl<'s> Receiver<'s> {
    fn new(
        session: &'s Session<'s>,
        taking: &'s Taking,
        stored: Option<LinkPosition>,
        starting: Starting,
    ) -> Receiver<'s> {
        let Starting { log, next, has_restarted } = starting;
        let origin_log = match stored.filter(|stored| stored.log == log) {
            Some(_) if has_restarted => session.their_process,
            Some(stored) => stored.origin_log,
            None => log,
        };
        let newest_spared = stored.and_then(|stored| stored.newest_spared);
        let name = format!("link {}", session.neighbour.name).into();
        Receiver {
            session,
            taking,
            link: taking.dialed.filter(|_| !session.is_peer),
            intake: LinkIntake::new(&session.links.ingest, name, taking.permitted.clone()),
            position: LinkPosition { log, process: session.their_process, next, origin_log, newest_spared },
            taken_bytes: 0,
            acknowledged_bytes: 0,
        }
    }

    fn add(&mut self, events: &Events, gathered: &mut Gathered) -> Result<(), LinkError> {
        let links = self.session.links;
        if let Some((from, to, reason)) = &events.gap {
            let fields = json!({"link": &*self.session.neighbour.name, "from": from, "to": to, "reason": reason});
            tracing::warn!(json = %fields, "events of a linked broker have been missed");
            gathered.gaps.push(fields);
        }
        let mut ways: Vec<(&EventKind, FromLink)> = Vec::new();
        for alike in
            events.unpack()?.chunk_by(|one, other| std::ptr::eq(one.kind, other.kind) || one.kind.came_as(other.kind))
        {
            let kind = alike[0].kind;
            // Its own events can come back only in the moment before a loop is noticed, or through a link that was moved.
            if kind.origin.as_ref().is_some_and(|(origin, _)| *origin == links.name) {
                continue;
            }
            let link = match ways.iter().take(ORIGINS_IN_ORDER).find(|(known, _)| known.came_as(kind)) {
                Some((_, link)) => link.clone(),
                None => ways.push_mut((kind, self.way_of(kind))).1.clone(),
            };
            self.intake.add(link, alike.iter().map(|event| (event.number, event.record)));
        }
        if events.next != self.position.next {
            (self.position.next, self.position.newest_spared) = (events.next, events.newest_spared);
            gathered.position = Some(self.position);
        }
        gathered.clock = events.clock().or(gathered.clock);
        gathered.bytes += events.size();
        Ok(())
    }

    fn way_of(&self, kind: &EventKind) -> FromLink {
        let via = Arc::clone(&self.session.neighbour.name);
        let (origin, origin_log) = match &kind.origin {
            Some((name, log)) => (name.as_str().into(), *log),
            None => (Arc::clone(&via), self.position.origin_log),
        };
        let tie_break = self.link.map_or(0, |link| {
            let behind = self.session.links.registry.changes().borrow().tree.position_behind(&via, &origin);
            (link + 1) * ORIGINS_IN_ORDER + behind.unwrap_or(usize::MAX).min(ORIGINS_IN_ORDER - 1)
        });
        let crossing =
            Crossing { origin, origin_log, via, is_detection: kind.is_detection, tie_break: tie_break as u32 };
        let is_waited_for = self.link.is_some();
        FromLink { crossing: Arc::new(crossing), is_waited_for, was_late: kind.was_late && is_waited_for }
    }

    /// Its result says whether there is room for more.
    fn submit(&mut self, gathered: Gathered) -> Pending<bool> {
        let gathered = Gathered { publication: self.intake.take_publication(), ..gathered };
        let (neighbour, token, link) = (Arc::clone(&self.session.neighbour), self.taking.token.clone(), self.link);
        self.session.links.shared.jobs.submit(move |transaction| {
            gathered.apply(neighbour, &token, link, transaction);
            transaction.broker.has_room_for(link, transaction.now)
        })
    }

    async fn wait_until_stored(&mut self, unstored: Pending<bool>, bytes: u64) -> Result<(), LinkError> {
        let (links, link) = (self.session.links, self.link);
        let mut has_room = unstored.stored().await?;
        if let Some(number) = self.taking.dialed {
            links.dialed[number].is_heard.send_if_modified(|is_heard| !std::mem::replace(is_heard, true));
        }
        while !has_room {
            sleep(CHECK_ROOM_EVERY).await;
            has_room = links
                .shared
                .jobs
                .call(move |transaction| transaction.broker.has_room_for(link, transaction.now))
                .await?;
        }
        self.taken_bytes += bytes;
        if self.taken_bytes - self.acknowledged_bytes >= WINDOW / 8 {
            self.acknowledged_bytes = self.taken_bytes;
            self.session.outbox.send(&Message::Taken(self.taken_bytes)).await;
        }
        Ok(())
    }
}

impl Gathered {
    fn apply(self, neighbour: Arc<Neighbour>, token: &str, link: Option<usize>, transaction: &mut Transaction<'_>) {
        let Transaction { broker, now, effects } = transaction;
        for fields in &self.gaps {
            broker.report("sys.Gap", fields, *now);
        }
        if let Some(publication) = self.publication {
            let marks = broker.publish_linked(publication, token, *now);
            effects.changes.extend(marks.into_iter().map(|(origin, mark)| Change::Origin(origin, mark)));
            effects.has_published = true;
        }
        if let Some((link, clock)) = link.zip(self.clock) {
            broker.set_link_clock(link, &neighbour.name, clock, *now);
            neighbour.figures().clock = Some(clock);
        }
        if let Some(position) = self.position {
            effects.changes.push(Change::LinkPosition(neighbour.name.to_string(), position));
            transaction.once_stored(move || *lock(&neighbour.position) = Some(position));
        }
    }
}
