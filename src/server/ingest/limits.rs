//! How much a publisher's bytes may decode to, in memory or in the log.

/// Any number of bytes may decode to this much.
pub const ALWAYS_ALLOWED: usize = 64 << 20;
/// Each byte allows this much more, since a table's rows gain their columns' names.
const ALLOWED_PER_BYTE: usize = 16;
/// But each byte that was sent allows no more than this, however well it was compressed.
const ALLOWED_PER_BYTE_SENT: usize = 500;

/// `request_size` is the size before it was decompressed, if the bytes are a request's.
pub fn max_decoded(bytes: usize, request_size: Option<usize>) -> usize {
    let by_size_sent = request_size.map_or(usize::MAX, |sent| ALLOWED_PER_BYTE_SENT * sent);
    ALWAYS_ALLOWED + by_size_sent.min(ALLOWED_PER_BYTE * bytes)
}
