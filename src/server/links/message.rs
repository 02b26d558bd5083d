//! What linked brokers say to each other. Changing any of it makes a new [`VERSION`](super::VERSION).

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::LinkError;
use super::events::Events;
use crate::broker::{KnownBroker, Seq};
use crate::event::Nanos;
use crate::server::link_settings::is_broker_name;
use crate::storage::data_folder::{LinkPosition, SavedFilter};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// The broker that opened the connection says this first. The other answers with its own, or with one of the next two.
    Hello(Hello),
    Refusal {
        by: String,
        cause: String,
    },
    /// With its name.
    AlreadyPeers(String),
    Ping,
    /// It replaces those of the `Hello`.
    Brokers(Brokers),

    // These go to the broker that sends events.
    Follow(Vec<FollowedTable>),
    Start(Start),
    Interest {
        number: u64,
        filters: Vec<SavedFilter>,
    },
    /// The sum of the sizes of all the `Events` that it has stored.
    Taken(u64),

    // These go to the broker that takes them.
    InForce {
        number: u64,
        /// The types that were asked for, and that the token does not allow.
        unpermitted: Vec<String>,
        /// The latest time of any event that an earlier interest left out, here or at a broker behind this one.
        spared_until: Option<Nanos>,
    },
    Starting(Starting),
    Events(Events),
    Rows(Rows),
    NoTable(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The first is the broker itself.
    pub brokers: Brokers,
    /// It outlasts a restart, if the broker has a data folder.
    pub log: u64,
    pub is_peer: bool,
    /// Which of the opener's addresses this is.
    pub address_number: u32,
    /// In the answer to a peer, the types that its token may publish.
    pub permitted: Option<String>,
    /// It takes this much silence for a cut line.
    pub timeout: Duration,
}

/// Each one's path and process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brokers(Vec<(Vec<String>, u64)>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowedTable {
    pub name: String,
    /// The number of the last change that has been had of it.
    pub after: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Start {
    Oldest,
    End,
    After(LinkPosition),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Starting {
    pub log: u64,
    pub next: Seq,
    /// The position that was asked for is of a log that has gone, or has been restored from a backup.
    pub has_restarted: bool,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rows {
    pub table: String,
    pub is_from_file: bool,
    /// The rows that were sent before are to be forgotten.
    pub is_reset: bool,
    /// Each key's text, with its row's latest change unless the row has gone.
    pub changes: Vec<(String, Option<String>)>,
    /// The number of the last of them.
    pub after: u64,
    /// With these, the table is whole.
    pub is_all: bool,
}

impl Brokers {
    pub fn of<'b>(brokers: impl Iterator<Item = &'b KnownBroker>) -> Brokers {
        Brokers(brokers.map(|broker| (broker.path.clone(), broker.process)).collect())
    }

    /// There is at least one, and every path starts with its name.
    pub fn checked(self) -> Result<Vec<KnownBroker>, LinkError> {
        let teller = self.0.first().map(|(path, _)| &path[..]).filter(|path| path.len() == 1);
        let is_sound = |path: &[String]| path.iter().all(|name| is_broker_name(name));
        if !teller.is_some_and(|teller| self.0.iter().all(|(path, _)| path.starts_with(teller) && is_sound(path))) {
            return Err(LinkError::malformed("its list of brokers"));
        }
        Ok(self.0.into_iter().map(|(path, process)| KnownBroker { path, process }).collect())
    }
}
