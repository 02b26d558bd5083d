//! One connection with a neighbour, once both have said who they are. It runs the parts, and hands each its messages.

use std::convert::Infallible;
use std::future::pending;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};

use super::connection::{Inbox, MAX_MESSAGE, Outbox};
use super::error::LinkError;
use super::events::Events;
use super::message::{FollowedTable, Message, Start, Starting};
use super::neighbour::Neighbour;
use super::registry::Membership;
use super::sender::WINDOW;
use super::service::Links;
use super::{answering, asking, receiver, sender, table_sender};
use crate::broker::{Globs, Viewer};
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::server::state::Phase;
use crate::server::tasks::lock;
use crate::storage::data_folder::SavedFilter;

const PINGS_IN_A_TIMEOUT: u32 = 4;
const SHORTEST_PING_PAUSE: Duration = Duration::from_millis(10);
/// So that a rush of connections makes few lists of brokers.
const BROKERS_PAUSE: Duration = Duration::from_millis(20);
/// How long the events that came before a connection's end may take to be stored.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Session<'s> {
    pub links: &'s Arc<Links>,
    pub neighbour: Arc<Neighbour>,
    pub membership: Membership<'s>,
    pub outbox: &'s Outbox,
    pub their_process: u64,
    pub their_timeout: Duration,
    pub is_peer: bool,
    /// What the neighbour may see, if it is sent events.
    pub sends: Option<Viewer>,
    pub takes: Option<Taking>,
}

/// On what terms a neighbour's events are taken.
pub struct Taking {
    pub permitted: Globs,
    /// Otherwise it is told only which types are wanted.
    pub is_told_conditions: bool,
    /// The name of its token. It is empty if it needed none.
    pub token: String,
    /// Which of this broker's addresses it is at, if this broker opened the connection.
    pub dialed: Option<usize>,
}

/// The latest message of each kind.
#[derive(Default)]
pub struct Latest {
    pub follow: watch::Sender<Option<Vec<FollowedTable>>>,
    pub start: watch::Sender<Option<Start>>,
    pub interest: watch::Sender<Option<(u64, Vec<SavedFilter>)>>,
    pub taken: watch::Sender<u64>,
    /// Its `number` and its `spared_until`.
    pub in_force: watch::Sender<(u64, Option<Nanos>)>,
    pub starting: watch::Sender<Option<Starting>>,
    /// The sizes of the `Events` that have come and are not stored yet.
    pub queued_bytes: AtomicU64,
    /// An interest of the neighbour's has come into force at every broker behind this one.
    pub has_been_in_force: AtomicBool,
    /// The latest time of any event that the neighbour has not been sent.
    newest_spared: Mutex<Option<Nanos>>,
}

impl Latest {
    pub fn newest_spared(&self) -> Option<Nanos> {
        *lock(&self.newest_spared)
    }

    pub fn note_spared(&self, time: Option<Nanos>) {
        let mut newest = lock(&self.newest_spared);
        *newest = time.max(*newest);
    }
}

/// Waits for a message that comes once.
pub async fn first_of<T: Clone>(latest: &watch::Sender<Option<T>>) -> T {
    let mut receiver = latest.subscribe();
    let found = receiver.wait_for(Option::is_some).await.ok().and_then(|found| found.clone());
    found.expect("its sender is borrowed")
}

impl Session<'_> {
    pub async fn run(&self, inbox: &mut Inbox) -> LinkError {
        tracing::info!(link = &*self.neighbour.name, "a link is up");
        let latest = Latest::default();
        // The window bounds it.
        let (events, queued_events) = mpsc::unbounded_channel();
        let mut taking = pin!(self.take(&latest, queued_events));
        let error = tokio::select! {
            Err(error) = self.read_messages(inbox, &latest, events) => {
                // A neighbour with no data folder that has just stopped cannot send them again.
                if latest.queued_bytes.load(Ordering::Relaxed) > 0 {
                    _ = timeout(DRAIN_TIMEOUT, &mut taking).await;
                }
                error
            }
            Err(error) = &mut taking => error,
            Err(error) = self.send(&latest) => error,
            never = self.ping() => match never {},
            never = self.tell_of_brokers() => match never {},
            () = self.membership.is_replaced.notified() => LinkError::down("it has connected anew"),
        };
        if self.takes.is_some() && !self.is_peer {
            // A wider interest cannot be confirmed while the link is down, so all that it has spared counts.
            let position = *lock(&self.neighbour.position);
            self.links.interests.in_force.note_spared(position.and_then(|position| position.newest_spared));
        }
        self.neighbour.figures().last_end = Some((error.clone(), wall_clock()));
        error
    }

    /// It waits for nothing but the connection, so that a neighbour which is busy is never taken for a cut line.
    async fn read_messages(
        &self,
        inbox: &mut Inbox,
        latest: &Latest,
        queue: mpsc::UnboundedSender<Events>,
    ) -> Result<Infallible, LinkError> {
        let (links, name) = (self.links, &self.neighbour.name);
        loop {
            let (message, frame_length) = inbox.next().await?;
            match (message, &self.takes) {
                (Message::Ping, _) => {}
                (Message::Brokers(brokers), _) => links.registry.update(name, &brokers.checked()?)?,
                (Message::Refusal { cause, .. }, _) => {
                    return Err(LinkError::Refused(format!("`{name}` refused it: {cause}")));
                }
                (Message::AlreadyPeers(_), _) => return Err(LinkError::AlreadyPeers),
                (Message::Follow(tables), _) => _ = latest.follow.send_replace(Some(tables)),
                (Message::Start(start), _) => {
                    if let Start::After(position) = start {
                        latest.note_spared(position.newest_spared);
                    }
                    latest.start.send_replace(Some(start));
                }
                (Message::Interest { number, filters }, _) => _ = latest.interest.send_replace(Some((number, filters))),
                (Message::Taken(bytes), _) => _ = latest.taken.send_replace(bytes),
                (Message::InForce { number, unpermitted, spared_until }, Some(_)) => {
                    self.neighbour.figures().unpermitted = unpermitted;
                    latest.in_force.send_replace((number, spared_until));
                }
                (Message::Starting(starting), Some(_)) => _ = latest.starting.send_replace(Some(starting)),
                (Message::Events(events), Some(_)) => {
                    if latest.queued_bytes.fetch_add(events.size(), Ordering::Relaxed) > WINDOW + MAX_MESSAGE as u64 {
                        return Err(LinkError::down("it has sent more than was asked for"));
                    }
                    self.neighbour.figures().taken.add(&events, frame_length);
                    _ = queue.send(events);
                }
                (Message::Rows(rows), Some(taking)) => links.mirrors.add_rows(name, taking, rows)?,
                (Message::NoTable(table), Some(_)) => links.mirrors.note_absent(name, &table),
                _ => return Err(LinkError::malformed("a message")),
            }
            tokio::task::consume_budget().await;
        }
    }

    async fn take(&self, latest: &Latest, events: mpsc::UnboundedReceiver<Events>) -> Result<Infallible, LinkError> {
        let (Some(taking), Some(upstream)) = (&self.takes, &self.membership.upstream) else { return pending().await };
        let links = self.links;
        let work = async {
            // Rules must not look up a table that is still empty.
            links.mirrors.follow(&self.neighbour, taking, self.outbox).await?;
            let start = receiver::ask_to_start(self, taking).await?;
            tokio::select! {
                failed = receiver::run(self, taking, latest, start, events) => failed,
                failed = asking::run(self, taking, latest, upstream, start) => failed,
            }
        };
        tokio::select! {
            failed = work => failed,
            () = links.shared.health.reached(Phase::Stopping) => match self.sends {
                Some(_) => pending().await,
                None => Err(links.shared.health.unavailable().into()),
            },
        }
    }

    async fn send(&self, latest: &Latest) -> Result<Infallible, LinkError> {
        let Some(viewer) = &self.sends else { return pending().await };
        let filters = watch::Sender::new(None);
        tokio::select! {
            failed = sender::run(self, latest, &filters) => failed,
            failed = answering::run(self, viewer, latest, &filters) => failed,
            failed = table_sender::run(self, viewer, latest) => failed,
        }
    }

    async fn ping(&self) -> Infallible {
        loop {
            sleep(SHORTEST_PING_PAUSE.max(self.their_timeout / PINGS_IN_A_TIMEOUT)).await;
            self.outbox.send(&Message::Ping).await;
        }
    }

    async fn tell_of_brokers(&self) -> Infallible {
        let registry = &self.links.registry;
        let (mut changes, mut told) = (registry.changes(), None);
        loop {
            let brokers = registry.brokers_for(&self.neighbour.name);
            if told.replace(brokers.clone()).as_ref() != Some(&brokers) {
                self.outbox.send(&Message::Brokers(brokers)).await;
            }
            sleep(BROKERS_PAUSE).await;
            _ = changes.changed().await;
        }
    }
}

impl Links {
    pub(super) fn log_down(&self, link: &str, error: &LinkError) {
        if self.shared.health.phase() == Phase::Serving && *error != LinkError::AlreadyPeers {
            tracing::warn!(link, cause = %error, "{}", if error.is_refusal() { "a link was refused" } else { "a link is down" });
        }
    }
}
