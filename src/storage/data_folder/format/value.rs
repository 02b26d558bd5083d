//! How a stored value is wrapped: a CRC-32, and then an LZ4 block behind its length, in which is postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::storage::data_folder::StoreError;

pub fn pack(value: &impl Serialize) -> Vec<u8> {
    pack_sized(value, 0)
}

pub(super) fn pack_sized(value: &impl Serialize, about: usize) -> Vec<u8> {
    let plain = postcard::to_io(value, Vec::with_capacity(about)).expect("a vector takes any bytes");
    let block = lz4_flex::block::compress_prepend_size(&plain);
    [&crc32fast::hash(&block).to_le_bytes()[..], &block].concat()
}

pub fn checked<'b>(body: &'b [u8], what: &str) -> Result<&'b [u8], StoreError> {
    let sound = body.split_first_chunk().filter(|(sum, block)| u32::from_le_bytes(**sum) == crc32fast::hash(block));
    Ok(sound.ok_or_else(|| StoreError::Damaged(format!("the checksum of {what} is wrong")))?.1)
}

pub fn unpack<T: DeserializeOwned>(body: &[u8], what: &str) -> Result<T, StoreError> {
    let value = decompress(checked(body, what)?).and_then(|plain| postcard::from_bytes(&plain).ok());
    value.ok_or_else(|| StoreError::Damaged(format!("{what} does not decode")))
}

/// For a value to which version 2 added a second part. One that version 1 wrote has none.
pub(super) fn unpack_parts<A, B>(body: &[u8], what: &str) -> Result<(A, Option<B>), StoreError>
where
    A: DeserializeOwned,
    B: DeserializeOwned,
{
    unpack_three_parts::<A, B, ()>(body, what).map(|(first, second, _)| (first, second))
}

/// The same for a value to which version 3 added a third.
pub(super) fn unpack_three_parts<A, B, C>(body: &[u8], what: &str) -> Result<(A, Option<B>, Option<C>), StoreError>
where
    A: DeserializeOwned,
    B: DeserializeOwned,
    C: DeserializeOwned,
{
    let parts = decompress(checked(body, what)?).and_then(|plain| {
        let (first, rest) = postcard::take_from_bytes(&plain).ok()?;
        let (second, rest) = take_if_any(rest).ok()?;
        Some((first, second, take_if_any(rest).ok()?.0))
    });
    parts.ok_or_else(|| StoreError::Damaged(format!("{what} does not decode")))
}

fn take_if_any<T: DeserializeOwned>(bytes: &[u8]) -> postcard::Result<(Option<T>, &[u8])> {
    if bytes.is_empty() {
        return Ok((None, bytes));
    }
    postcard::take_from_bytes(bytes).map(|(value, rest)| (Some(value), rest))
}

/// The length in front says how much to allocate, so it is first held against what the block could expand to.
fn decompress(stored: &[u8]) -> Option<Vec<u8>> {
    const MAX_LZ4_RATIO: usize = 255;
    let (length, block) = lz4_flex::block::uncompressed_size(stored).ok()?;
    if length > block.len().saturating_mul(MAX_LZ4_RATIO) {
        return None;
    }
    lz4_flex::block::decompress(block, length).ok()
}
