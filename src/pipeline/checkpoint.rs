//! All that a pipeline needs, besides the engine's snapshot, to carry on in another process.

use super::decode::dates::DateState;
use super::order::state::OrderCheckpoint;
use crate::codec::{FilePosition, Offsets};

pub struct Checkpoint {
    /// Oldest first.
    pub files: Vec<Bookmark>,
    pub offsets: Offsets,
    /// The inputs' names, by a held event's `input`.
    pub inputs: Vec<String>,
    pub order: OrderCheckpoint,
    /// The number of the last record of the journal that it covers.
    pub journalled: u64,
}

/// Where reading a file goes on.
#[derive(Clone, Debug, Default)]
pub struct Bookmark {
    /// The absolute path that the file had.
    pub path: String,
    pub position: FilePosition,
    pub dates: DateState,
}
