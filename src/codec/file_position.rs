//! A place in a file, which also identifies the file by its content.

use crc32fast::Hasher;

/// How many of a file's first bytes tell it from most others.
pub const HEAD_LENGTH: u64 = 4096;

/// The start of a file's content, after gzip.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prefix {
    pub length: u64,
    /// The CRC-32 of its first [`HEAD_LENGTH`] bytes.
    pub head_checksum: u32,
    /// The CRC-32 of all of it.
    pub checksum: u32,
}

impl Prefix {
    pub fn extend(&mut self, bytes: &[u8]) {
        let in_head = bytes.len().min(HEAD_LENGTH.saturating_sub(self.length) as usize);
        self.head_checksum = extend_checksum(self.head_checksum, &bytes[..in_head]);
        self.checksum = extend_checksum(self.checksum, bytes);
        self.length += bytes.len() as u64;
    }
}

fn extend_checksum(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

/// How far a file has been read.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilePosition {
    pub prefix: Prefix,
    /// Its last record was taken, with or without a line end.
    pub has_ended: bool,
}
