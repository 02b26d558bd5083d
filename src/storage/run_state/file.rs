//! The bytes of the file that `run --state` keeps: a header, the checkpoint, and then the engine's snapshot.

use super::format::{SavedBookmark, SavedCheckpoint, SecondPart};
use super::v1;
use crate::engine::{Snapshot, SnapshotError};
use crate::pipeline::Checkpoint;
use crate::storage::offset::SavedOffset;

const MAGIC: &[u8; 8] = b"CANTABRN";
const VERSION: u32 = 4;
const VERSION_AT: usize = 8;
const CHECKSUM_AT: usize = 12;
const HEADER_LENGTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it has format version {version}, and this build reads up to {VERSION}")]
    Newer { version: u32 },
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("{0}")]
    Snapshot(SnapshotError),
}

pub fn encode(checkpoint: &Checkpoint, snapshot: &Snapshot) -> Vec<u8> {
    let header = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
    let offsets: Vec<_> =
        checkpoint.offsets.iter().map(|(partition, next)| SavedOffset::new(partition, *next)).collect();
    let saved = (SavedCheckpoint::from(checkpoint), SecondPart::of(checkpoint), offsets);
    let mut bytes = postcard::to_extend(&saved, header).expect("a vector takes any bytes");
    bytes.extend(snapshot.to_bytes());
    let checksum = crc32fast::hash(&bytes[HEADER_LENGTH..]);
    bytes[CHECKSUM_AT..HEADER_LENGTH].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

/// Reads any version up to this build's.
pub fn decode(bytes: &[u8]) -> Result<(Checkpoint, Snapshot), FileError> {
    let (header, body) = bytes.split_at_checked(HEADER_LENGTH).ok_or(FileError::Damaged("`state` is cut short"))?;
    let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
    let version = word(VERSION_AT);
    if !header.starts_with(MAGIC) {
        return Err(FileError::Damaged("`state` is not a file that `cantab run` wrote"));
    }
    if version > VERSION {
        return Err(FileError::Newer { version });
    }
    if version == 0 || word(CHECKSUM_AT) != crc32fast::hash(body) {
        return Err(FileError::Damaged("the checksum of `state` is wrong"));
    }
    let decoded = match version {
        1 => postcard::take_from_bytes::<v1::SavedCheckpoint>(body).map(|(saved, rest)| (saved.into(), rest)),
        _ => postcard::take_from_bytes::<SavedCheckpoint>(body),
    };
    let undecodable = |_| FileError::Damaged("`state` does not decode");
    let (saved, mut rest) = decoded.map_err(undecodable)?;
    if !saved.files.iter().all(SavedBookmark::is_plausible) {
        return Err(FileError::Damaged("`state` has an impossible date"));
    }
    let mut checkpoint = Checkpoint::from(saved);
    if version >= 3 {
        let second_part;
        (second_part, rest) = postcard::take_from_bytes::<SecondPart>(rest).map_err(undecodable)?;
        second_part.add_to(&mut checkpoint).ok_or(FileError::Damaged("`state` has an impossible count"))?;
    }
    if version >= 4 {
        let offsets;
        (offsets, rest) = postcard::take_from_bytes::<Vec<SavedOffset>>(rest).map_err(undecodable)?;
        let offsets: Option<_> = offsets.into_iter().map(SavedOffset::restore).collect();
        checkpoint.offsets = offsets.ok_or(FileError::Damaged("`state` has an impossible offset"))?;
    }
    Ok((checkpoint, Snapshot::from_bytes(rest).map_err(FileError::Snapshot)?))
}
