//! Opens the data folder, and reads the broker and the named subscriptions back from it.

use std::path::Path;
use std::sync::Arc;

use super::error::ServerError;
use crate::broker::{Broker, MirrorUpdate, Recovery};
use crate::codec::{DecodePlan, Offsets};
use crate::server::config::Config;
use crate::server::driver::CheckpointSchedule;
use crate::server::driver::recovery::{Recovered, initialise, recover};
use crate::server::error::Error;
use crate::server::ingest::StoredFiles;
use crate::server::named::{StoredSubscription, Terms};
use crate::server::subscriptions::CompiledFilter;
use crate::storage::data_folder::{Store, StoreError, StoredLinks};

/// What the server starts with. With `--in-memory` it has only a new broker.
pub struct Restored {
    pub broker: Broker,
    pub store: Option<Store>,
    pub schedule: Option<CheckpointSchedule>,
    pub subscriptions: Vec<StoredSubscription>,
    pub files: StoredFiles,
    pub offsets: Offsets,
    pub links: StoredLinks,
}

/// `plan` is for a new broker. A stored one has its own rules.
pub fn restore(config: &Config, plan: &Arc<DecodePlan>) -> Result<Restored, ServerError> {
    let new_broker = Broker::new(Arc::clone(plan), config.broker.clone(), 1);
    let Some(path) = &config.data else {
        let (subscriptions, files, offsets, links) = Default::default();
        return Ok(Restored { broker: new_broker, store: None, schedule: None, subscriptions, files, offsets, links });
    };
    open_store(path, config, &new_broker).map_err(|error| ServerError::OpenStore { path: path.clone(), error })
}

fn open_store(path: &Path, config: &Config, new_broker: &Broker) -> Result<Restored, StoreError> {
    let mut store = Store::open(path)?;
    if store.is_new() {
        initialise(&mut store, new_broker)?;
    }
    let mut subscriptions = Vec::new();
    let Recovered { mut broker, schedule } = recover(&store, config, store.last_running(), |recovery| {
        subscriptions = read_subscriptions(&store, config, recovery)?;
        Ok(())
    })?;
    // Their conditions may look tables up as soon as they are opened.
    broker.take_mirror_updates().into_iter().for_each(MirrorUpdate::apply);
    let files = StoredFiles { bookmarks: store.bookmarks()?, last_read: Some(store.last_running()) };
    let (offsets, links) = (store.offsets()?, store.links()?);
    Ok(Restored { broker, store: Some(store), schedule: Some(schedule), subscriptions, files, offsets, links })
}

/// Adds their patterns' detectors to `recovery`.
fn read_subscriptions(
    store: &Store,
    config: &Config,
    recovery: &mut Recovery,
) -> Result<Vec<StoredSubscription>, StoreError> {
    let mut subscriptions = Vec::new();
    for (name, saved, queue) in store.subscriptions()? {
        let unusable = |error: Error| StoreError::Io(format!("its subscription `{name}`: {error}"));
        let pattern_first = saved.pattern_first;
        let terms = Terms::load(saved).map_err(unusable)?;
        let owner = config.access.owner(&terms.owner, &terms.permitted);
        let compiled = CompiledFilter::restore(terms.filter.clone(), &owner.viewer, &recovery.plan().program, config)
            .map_err(unusable)?;
        let pattern_handle = match &compiled.pattern {
            Some(pattern) => Some(recovery.watch(pattern, pattern_first)?),
            None => None,
        };
        subscriptions.push(StoredSubscription { name, terms, compiled, pattern_handle, queue });
    }
    Ok(subscriptions)
}
