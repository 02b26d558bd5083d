//! The encoding of everything that a cluster stores: `CTB`, one byte of version, and then postcard.
//!
//! The version covers every serialised type in `cluster`. Postcard goes by the order of fields and variants.

use serde::{Deserialize, Serialize};

use super::TaskError;

const MAGIC: &[u8; 3] = b"CTB";
pub(super) const VERSION: u8 = 2;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = MAGIC.to_vec();
    bytes.push(VERSION);
    append_bare(value, &mut bytes);
    bytes
}

/// For a type that is the same in every version.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, TaskError> {
    decode_migrating::<T, T>(bytes)
}

/// For a type that was `V1` in version 1.
pub(super) fn decode_migrating<'a, V1, T>(bytes: &'a [u8]) -> Result<T, TaskError>
where
    V1: Deserialize<'a> + Into<T>,
    T: Deserialize<'a>,
{
    match bytes.strip_prefix(MAGIC) {
        Some([VERSION, body @ ..]) => Ok(postcard::from_bytes(body)?),
        Some([1, body @ ..]) => Ok(postcard::from_bytes::<V1>(body)?.into()),
        Some([version, ..]) => Err(TaskError::UnknownVersion { stored: *version, known: VERSION }),
        _ => Err(TaskError::ForeignMessage),
    }
}

/// Whether a worker may have written it.
pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Postcard alone, for a value that travels inside another.
pub(super) fn append_bare(value: &impl Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("a vector takes any bytes");
}
