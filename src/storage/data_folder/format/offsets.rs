//! How far the partitions that a broker reads have been read. It is there from version 5.

use super::value::{pack, unpack};
use crate::codec::TopicPartition;
use crate::storage::data_folder::StoreError;
use crate::storage::offset::SavedOffset;

/// Gives the row's name and its body.
pub fn pack_offset(partition: &TopicPartition, next: u64) -> (String, Vec<u8>) {
    let TopicPartition { cluster, topic, number } = partition;
    (format!("{cluster}/{topic}/{number}"), pack(&SavedOffset::new(partition, next)))
}

pub fn unpack_offset(body: &[u8]) -> Result<(TopicPartition, u64), StoreError> {
    let saved: SavedOffset = unpack(body, "a partition's offset")?;
    saved.restore().ok_or_else(|| StoreError::Damaged("a partition's offset is impossible".into()))
}
