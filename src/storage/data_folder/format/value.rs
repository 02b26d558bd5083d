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
    value.ok_or_else(|| undecodable(what))
}

/// A value to which later versions have added parts. One that an earlier version wrote lacks those.
pub(super) struct Parts<'w> {
    plain: Vec<u8>,
    taken: usize,
    what: &'w str,
}

impl<'w> Parts<'w> {
    /// Also gives the first part.
    pub fn unpack<T: DeserializeOwned>(body: &[u8], what: &'w str) -> Result<(T, Parts<'w>), StoreError> {
        let plain = decompress(checked(body, what)?).ok_or_else(|| undecodable(what))?;
        let mut parts = Parts { plain, taken: 0, what };
        Ok((parts.take()?.ok_or_else(|| undecodable(what))?, parts))
    }

    /// The next part, if there is one.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<Option<T>, StoreError> {
        if self.taken == self.plain.len() {
            return Ok(None);
        }
        let (part, rest) = postcard::take_from_bytes(&self.plain[self.taken..]).map_err(|_| undecodable(self.what))?;
        self.taken = self.plain.len() - rest.len();
        Ok(Some(part))
    }
}

/// For a value that has at most two parts.
pub(super) fn unpack_parts<A, B>(body: &[u8], what: &str) -> Result<(A, Option<B>), StoreError>
where
    A: DeserializeOwned,
    B: DeserializeOwned,
{
    let (first, mut parts) = Parts::unpack(body, what)?;
    Ok((first, parts.take()?))
}

fn undecodable(what: &str) -> StoreError {
    StoreError::Damaged(format!("{what} does not decode"))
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
