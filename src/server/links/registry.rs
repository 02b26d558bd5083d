//! The neighbours that are connected. There is one connection for each name, and together they form a tree.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

use super::error::LinkError;
use super::message::Brokers;
use crate::broker::{KnownBroker, Tree};
use crate::server::subscriptions::{InForce, Upstream};

pub struct Registry(watch::Sender<State>);

pub struct State {
    pub tree: Tree,
    connected: BTreeMap<Arc<str>, Connected>,
}

struct Connected {
    process: u64,
    log: u64,
    opening: Opening,
    is_replaced: Arc<Notify>,
}

/// How a connection was opened.
#[derive(Clone, Copy, PartialEq)]
pub struct Opening {
    pub by_this_broker: bool,
    /// Among the opener's addresses.
    pub address_number: u32,
    pub is_peer: bool,
}

/// Its neighbour counts as connected until it is dropped.
pub struct Membership<'r> {
    registry: &'r Registry,
    name: Arc<str>,
    /// Is notified when the neighbour has opened the same connection anew.
    pub is_replaced: Arc<Notify>,
    /// Present if events are taken from it.
    pub upstream: Option<Upstream<'r>>,
}

impl Registry {
    pub fn new(name: &str, process: u64) -> Registry {
        Registry(watch::Sender::new(State { tree: Tree::new(name, process), connected: BTreeMap::new() }))
    }

    /// The first of `told` is the neighbour itself, and `log` is that of its `Hello`.
    pub async fn join<'r>(
        &'r self,
        told: &[KnownBroker],
        log: u64,
        opening: Opening,
        in_force: &'r InForce,
    ) -> Result<Membership<'r>, LinkError> {
        let (name, process): (Arc<str>, _) = (told[0].name().into(), told[0].process);
        let earlier = self
            .0
            .borrow()
            .connected
            .get(&name)
            .filter(|earlier| earlier.process == process || (earlier.log == log && earlier.process < process))
            .map(|earlier| (earlier.opening, Arc::clone(&earlier.is_replaced)));
        match earlier {
            // The neighbour has noticed a cut line sooner than this broker has, or has been restarted behind one.
            Some((earlier, is_replaced)) if earlier == opening => {
                is_replaced.notify_one();
                self.wait_until_gone(&name).await;
            }
            Some((earlier, _))
                if earlier.is_peer && opening.is_peer && earlier.by_this_broker != opening.by_this_broker =>
            {
                return Err(LinkError::AlreadyPeers);
            }
            _ => {}
        }
        let is_replaced = Arc::new(Notify::new());
        let rank = if opening.by_this_broker { opening.address_number as usize } else { usize::MAX };
        let mut upstream = None;
        self.change(|state| {
            state.tree.add(&name, rank, told)?;
            // From the moment that it shows as connected, new subscriptions wait for it.
            upstream = (opening.by_this_broker || opening.is_peer).then(|| in_force.add_upstream(&name));
            state
                .connected
                .insert(Arc::clone(&name), Connected { process, log, opening, is_replaced: Arc::clone(&is_replaced) });
            Ok(())
        })?;
        Ok(Membership { registry: self, name, is_replaced, upstream })
    }

    pub fn update(&self, neighbour: &str, told: &[KnownBroker]) -> Result<(), LinkError> {
        if told[0].name() != neighbour {
            return Err(LinkError::malformed("its list of brokers"));
        }
        self.change(|state| Ok(state.tree.update(neighbour, told)?))
    }

    fn change(&self, change: impl FnOnce(&mut State) -> Result<(), LinkError>) -> Result<(), LinkError> {
        let mut outcome = Ok(());
        self.0.send_if_modified(|state| {
            outcome = change(state);
            outcome.is_ok()
        });
        outcome
    }

    pub fn is_connected(&self, name: &str) -> bool {
        self.0.borrow().connected.contains_key(name)
    }

    pub async fn wait_until_gone(&self, name: &str) {
        _ = self.0.subscribe().wait_for(|state| !state.connected.contains_key(name)).await;
    }

    /// What a neighbour is told.
    pub fn brokers_for(&self, neighbour: &str) -> Brokers {
        Brokers::of(self.0.borrow().tree.brokers_except(neighbour))
    }

    pub fn changes(&self) -> watch::Receiver<State> {
        self.0.subscribe()
    }
}

impl Drop for Membership<'_> {
    fn drop(&mut self) {
        // This comes first, since the next connection has the same name.
        self.upstream = None;
        self.registry.0.send_modify(|state| {
            state.tree.remove(&self.name);
            state.connected.remove(&self.name);
        });
    }
}
