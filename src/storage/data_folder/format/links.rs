//! What a broker keeps of the brokers that it is linked with. It is there from version 6.

use serde::{Deserialize, Serialize};

use super::value::{pack, unpack};
use crate::broker::OriginMark;
use crate::storage::data_folder::StoreError;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedNeighbour {
    /// The name of the token with which it connected to this broker, if it did.
    pub token: Option<String>,
    pub is_peer: bool,
    /// Where this broker connected to it, if it did.
    pub address: Option<String>,
    /// The types that it may be sent.
    pub permitted: String,
    /// What it last asked for, and what it was last asked for.
    pub wants: Vec<SavedFilter>,
    pub was_asked_for: Vec<SavedFilter>,
    /// The tables that are mirrored from it.
    pub tables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedFilter {
    pub types: Vec<String>,
    pub condition: Option<String>,
    pub only_detections: bool,
}

/// How far a neighbour's log has been taken.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkPosition {
    pub log: u64,
    /// That of the neighbour which gave `next`.
    pub process: u64,
    pub next: u64,
    /// What its own events' numbers count in. It differs from `log` once that has been restored from a backup.
    pub origin_log: u64,
    /// The latest time of any event before `next` that was not wanted.
    pub newest_spared: Option<i64>,
}

/// One start of a broker that has a name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessStart {
    pub process: u64,
    /// The number of the first event that it logged.
    pub first: u64,
}

impl SavedNeighbour {
    pub fn pack(&self) -> Vec<u8> {
        pack(self)
    }

    pub fn unpack(body: &[u8]) -> Result<SavedNeighbour, StoreError> {
        unpack(body, "a linked broker's terms")
    }
}

impl LinkPosition {
    pub fn pack(&self) -> Vec<u8> {
        pack(self)
    }

    pub fn unpack(body: &[u8]) -> Result<LinkPosition, StoreError> {
        unpack(body, "a link's position")
    }
}

pub fn pack_origin(OriginMark { log, seq }: &OriginMark) -> Vec<u8> {
    pack(&(log, seq))
}

pub fn unpack_origin(body: &[u8]) -> Result<OriginMark, StoreError> {
    unpack(body, "an origin's last event").map(|(log, seq)| OriginMark { log, seq })
}
