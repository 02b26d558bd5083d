//! What the targets in `fuzz/` call. It is no part of the library's interface, and may change at any time.
//!
//! Each target has `run`, which takes any bytes and panics only if it finds a fault, and `seeds`, which makes inputs
//! for it from an example. An input is several parts, with [`SEPARATOR`] between them.

pub mod cluster;
pub mod data_folder;
mod decoding;
pub mod formats;
pub mod json;
pub mod logs;
pub mod rules;
pub mod run_state;
pub mod snapshot;
mod support;
pub mod tables;

const SEPARATOR: &[u8] = b"\n====\n";

/// Rules, and an input for them.
pub struct Example {
    /// Their text.
    pub rules: String,
    /// The input's extension, which gives its format.
    pub extension: String,
    /// The input. It may be empty.
    pub sample: String,
}

/// The first `N` parts of an input, of which the last has all the rest. Those that it lacks are empty.
fn split<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut rest = input;
    std::array::from_fn(|index| match memchr::memmem::find(rest, SEPARATOR).filter(|_| index + 1 < N) {
        Some(end) => {
            let part = &rest[..end];
            rest = &rest[end + SEPARATOR.len()..];
            part
        }
        None => std::mem::take(&mut rest),
    })
}

fn join(parts: &[&[u8]]) -> Vec<u8> {
    parts.join(SEPARATOR)
}
