//! All of a broker's links: brings them back from the store, starts them, and forgets those that an operator removes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::task::JoinSet;

use super::dialer::{self, Dialed};
use super::error::LinkError;
use super::message::Hello;
use super::mirrors::Mirrors;
use super::neighbour::Neighbour;
use super::registry::Registry;
use super::starts::Starts;
use super::wants::Wants;
use crate::broker::{Globs, Viewer};
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::ingest::Ingest;
use crate::server::rules::TableFileLoader;
use crate::server::state::Shared;
use crate::server::subscriptions::Interests;
use crate::server::tables::Tables;
use crate::server::tasks::lock;
use crate::storage::data_folder::{Change, SavedFilter, SavedNeighbour, StoredLinks};
use crate::syntax::quote;

const MAX_NEIGHBOURS: usize = 4096;
/// After a restart, links go on bringing what they did for this long, so that streams can resume with nothing missed.
const KEEP_EARLIER_INTEREST: Duration = Duration::from_secs(60);

pub struct Links {
    pub(super) shared: Arc<Shared>,
    pub(super) ingest: Arc<Ingest>,
    pub(super) interests: Arc<Interests>,
    pub(super) tables: Arc<Tables>,
    pub(super) mirrors: Mirrors,
    /// Empty if it has none.
    pub name: String,
    pub(super) starts: Starts,
    pub(super) started_at: Nanos,
    pub(super) registry: Registry,
    pub(super) dialed: Vec<Dialed>,
    pub(super) neighbours: Mutex<BTreeMap<Arc<str>, Arc<Neighbour>>>,
}

impl Links {
    pub fn new(
        ingest: Arc<Ingest>,
        interests: Arc<Interests>,
        tables: Arc<Tables>,
        table_files: Arc<TableFileLoader>,
        StoredLinks { neighbours, positions, starts }: StoredLinks,
    ) -> Arc<Links> {
        let shared = Arc::clone(&ingest.shared);
        let settings = &shared.config.links;
        let name = settings.name.clone().unwrap_or_default();
        let starts = Starts::with_this_process(starts, shared.log.seqs().end);
        if !name.is_empty() {
            let change = Change::Starts(starts.0.clone());
            shared.jobs.submit(|transaction| transaction.effects.changes.push(change));
        }
        let name_at = |url: &str| {
            neighbours
                .iter()
                .find(|(_, saved)| saved.address.as_deref() == Some(url))
                .map(|(name, _)| name.as_str().into())
        };
        let dialed: Vec<Dialed> =
            settings.addresses.iter().map(|address| Dialed::new(address.clone(), name_at(&address.url.text))).collect();
        let is_upstream = |name: &str, saved: &SavedNeighbour| {
            saved.is_peer && saved.token.is_some() || dialed.iter().any(|dialed| dialed.name().as_deref() == Some(name))
        };
        let upstream = Vec::from_iter(neighbours.iter().filter(|(name, saved)| is_upstream(name, saved)));
        if !dialed.is_empty() || !upstream.is_empty() {
            interests.in_force.expect_upstream();
        }
        for name in dialed.iter().filter(|dialed| !dialed.address.is_peer).filter_map(Dialed::name) {
            interests.in_force.note_spared(positions.get(&*name).and_then(|position| position.newest_spared));
        }
        keep_earlier_interest(upstream.iter().flat_map(|(_, saved)| &saved.was_asked_for), &interests, &shared);
        let source_of = |table: &String| {
            upstream.iter().find(|(_, saved)| saved.tables.contains(table)).map(|(name, _)| name.as_str().into())
        };
        let mirrors = Mirrors::new(Arc::clone(&shared), table_files, source_of);

        let restore = |(name, saved): (&String, &SavedNeighbour)| {
            let neighbour = Neighbour::new(name, saved.clone(), positions.get(name).copied());
            let is_downstream = saved.token.is_some() || saved.is_peer && is_upstream(name, saved);
            if let (true, Ok(types)) = (is_downstream, Globs::parse(&saved.permitted)) {
                let (viewer, pool) = (Viewer { types, token: None }, &shared.config.broker.memory);
                *lock(&neighbour.wants) =
                    Some(Wants::compile(&saved.wants, &viewer, Some(&neighbour.name), &interests, pool));
            }
            (Arc::clone(&neighbour.name), neighbour)
        };
        let neighbours = Mutex::new(neighbours.iter().map(restore).collect());
        let (registry, started_at) = (Registry::new(&name, starts.process()), wall_clock());
        Arc::new(Links {
            shared,
            ingest,
            interests,
            tables,
            mirrors,
            name,
            starts,
            started_at,
            registry,
            dialed,
            neighbours,
        })
    }

    /// The tasks end when the server has stopped.
    pub fn start(self: &Arc<Self>, tasks: &mut JoinSet<()>) {
        self.mirrors.start();
        for number in 0..self.dialed.len() {
            tasks.spawn(dialer::run(Arc::clone(self), number));
        }
    }

    /// Whether this broker takes events from any other, connected or not.
    pub fn has_upstream(&self) -> bool {
        self.interests.in_force.has_upstream()
    }

    /// `neighbour` is empty if its name is not known yet.
    pub(super) fn hello(&self, neighbour: &str, is_peer: bool, address_number: u32) -> Hello {
        let timeout = self.shared.config.limits.timeout;
        let (brokers, log) = (self.registry.brokers_for(neighbour), self.shared.log.id_number);
        Hello { brokers, log, is_peer, address_number, permitted: None, timeout }
    }

    /// The one of this name, which is made if it is new.
    pub(super) fn neighbour(&self, name: &str) -> Result<Arc<Neighbour>, LinkError> {
        let mut neighbours = lock(&self.neighbours);
        if !neighbours.contains_key(name) && neighbours.len() >= MAX_NEIGHBOURS {
            let help = "forget those that have gone, with DELETE /v1/links/NAME";
            return Err(LinkError::Refusing(format!("it knows the limit of {MAX_NEIGHBOURS} brokers; {help}")));
        }
        Ok(Arc::clone(
            neighbours.entry(name.into()).or_insert_with(|| Neighbour::new(name, SavedNeighbour::default(), None)),
        ))
    }

    /// Drops what a broker that will not come back had asked for.
    pub async fn forget(&self, name: &str) -> Result<()> {
        if !lock(&self.neighbours).contains_key(name) {
            return Err(Error::not_found(format!("there is no linked broker called {}; see /v1/status", quote(name))));
        }
        if self.registry.is_connected(name) || self.dialed.iter().any(|dialed| dialed.name().as_deref() == Some(name)) {
            let cause = format!(
                "the link with {} is in use; first take it out of the flags of the broker that opens it",
                quote(name)
            );
            return Err(Error::new(ErrorKind::Conflict, cause));
        }
        let change = Change::ForgottenNeighbour(name.into());
        self.shared.jobs.call(|transaction| transaction.effects.changes.push(change)).await?;
        lock(&self.neighbours).remove(name);
        Ok(())
    }
}

fn keep_earlier_interest<'f>(
    asked: impl Iterator<Item = &'f SavedFilter>,
    interests: &Arc<Interests>,
    shared: &Shared,
) {
    let mut filters: Vec<SavedFilter> = Vec::new();
    for filter in asked {
        if !filters.contains(filter) {
            filters.push(filter.clone());
        }
    }
    let wants = Wants::compile(&filters, &Viewer::unlimited(), None, interests, &shared.config.broker.memory);
    tokio::spawn(async move {
        tokio::time::sleep(KEEP_EARLIER_INTEREST).await;
        drop(wants);
    });
}
