//! The bytes of the file that `run --state` keeps: a header, the saved inputs, and then the engine's snapshot.

use super::{SavedFeed, v1};
use crate::engine::{Snapshot, SnapshotError};

const MAGIC: &[u8; 8] = b"CANTABRN";
pub const VERSION: u32 = 2;
const HEADER: usize = 16;

#[derive(Debug, PartialEq)]
pub enum StateError {
    Newer { version: u32 },
    Damaged(&'static str),
    Snapshot(SnapshotError),
}

pub fn encode(feed: &SavedFeed, snapshot: &Snapshot) -> Vec<u8> {
    let header = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
    let mut bytes = postcard::to_extend(feed, header).expect("a vector takes any bytes");
    bytes.extend(snapshot.to_bytes());
    let checksum = crc32fast::hash(&bytes[HEADER..]);
    bytes[12..HEADER].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

/// Reads any version up to this build's.
pub fn decode(bytes: &[u8]) -> Result<(SavedFeed, Snapshot), StateError> {
    let (header, body) = bytes.split_at_checked(HEADER).ok_or(StateError::Damaged("`state` is cut short"))?;
    let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
    let (version, checksum) = (word(8), word(12));
    if !header.starts_with(MAGIC) {
        return Err(StateError::Damaged("`state` is not a file that `cantab run` wrote"));
    } else if version > VERSION {
        return Err(StateError::Newer { version });
    } else if version == 0 || checksum != crc32fast::hash(body) {
        return Err(StateError::Damaged("the checksum of `state` is wrong"));
    }
    let decoded = match version {
        1 => postcard::take_from_bytes::<v1::SavedFeed>(body).map(|(feed, rest)| (feed.into(), rest)),
        _ => postcard::take_from_bytes::<SavedFeed>(body),
    };
    let (feed, rest) = decoded.map_err(|_| StateError::Damaged("`state` does not decode"))?;
    if !feed.files.iter().all(|file| file.calendar.is_plausible()) {
        return Err(StateError::Damaged("`state` has an impossible date"));
    }
    Ok((feed, Snapshot::from_bytes(rest).map_err(StateError::Snapshot)?))
}
