//! Turns an input's bytes into UTF-8 with line feeds, and refuses what is not text.

use encoding_rs::{Encoding, UTF_8};
use memchr::memchr;

use super::chunk::Chunk;
use super::problem::Unreadable;
use crate::help::{Help, Setting, help};

/// This much of an input with no line feed shows that its lines end in carriage returns.
pub const ENOUGH_FOR_LINE_ENDS: usize = 4096;

/// One for each input.
pub enum Transcoder {
    /// Too few bytes have come to show a byte-order mark.
    Undecided {
        start: Vec<u8>,
        follows_zeros: bool,
    },
    Utf8,
    Other(encoding_rs::Decoder),
}

impl Transcoder {
    pub fn new() -> Transcoder {
        Transcoder::Undecided { start: Vec::new(), follows_zeros: false }
    }

    /// `None` if it is UTF-8, or is not known yet.
    pub fn encoding(&self) -> Option<&'static Encoding> {
        if let Transcoder::Other(decoder) = self { Some(decoder.encoding()) } else { None }
    }

    /// Leaves UTF-8 in `chunk`, and says whether it could. `unmarked` is the encoding of input with no byte-order mark.
    pub fn transcode(&mut self, chunk: &mut Chunk, has_ended: bool, unmarked: Option<&'static Encoding>) -> bool {
        if let Transcoder::Undecided { start, follows_zeros } = self {
            chunk.prepend(start);
            // A log that was truncated under its writer starts with as many zeros as it had bytes. A single one is
            // half of a letter in UTF-16, and three in UTF-32.
            let zeros = chunk.bytes().iter().take_while(|byte| **byte == 0).count();
            if *follows_zeros || zeros > 3 {
                *follows_zeros = true;
                chunk.skip(zeros);
            }
            let may_start_a_mark =
                matches!(chunk.bytes(), [] | [0] | [0, 0] | [0, 0, 0] | [0xef | 0xfe | 0xff] | [0xef, 0xbb]);
            if may_start_a_mark && !has_ended {
                *start = chunk.bytes().to_vec();
                chunk.filled(0);
                return false;
            }
            let (encoding, mark_length) = Encoding::for_bom(chunk.bytes()).unwrap_or((unmarked.unwrap_or(UTF_8), 0));
            chunk.skip(mark_length);
            *self = if encoding == UTF_8 {
                Transcoder::Utf8
            } else {
                Transcoder::Other(encoding.new_decoder_without_bom_handling())
            };
        }
        if let Transcoder::Other(decoder) = self {
            let room = decoder.max_utf8_buffer_length(chunk.bytes().len()).expect("a chunk is small");
            let mut text = String::with_capacity(room);
            _ = decoder.decode_to_string(chunk.bytes(), &mut text, has_ended);
            if has_ended {
                *decoder = decoder.encoding().new_decoder_without_bom_handling();
            }
            chunk.set(text.as_bytes());
        }
        true
    }

    /// The bytes that it has been given and has not passed on.
    pub fn held(&self) -> &[u8] {
        match self {
            Transcoder::Undecided { start, .. } => start,
            Transcoder::Utf8 | Transcoder::Other(_) => &[],
        }
    }
}

/// Whether lines end in a carriage return alone, as on the old Mac OS.
pub fn has_carriage_return_line_ends(start: &[u8], is_complete: bool) -> bool {
    let is_enough = is_complete || start.len() >= ENOUGH_FOR_LINE_ENDS;
    let before_last = &start[..start.len().saturating_sub(1)];
    is_enough && memchr(b'\n', start).is_none() && memchr(b'\r', before_last).is_some()
}

pub fn replace_carriage_returns(bytes: &mut [u8]) {
    for byte in bytes {
        if *byte == b'\r' {
            *byte = b'\n';
        }
    }
}

/// Files that people mistake for text get one clear message, and not one for each line.
pub fn check_is_text(start: &[u8]) -> Result<(), Unreadable> {
    const UTF_16: &str = "it looks like UTF-16 with no byte-order mark";
    let (cause, help): (&str, Help) = match start {
        [b'P', b'K', 3, 4, ..] => ("it is a zip archive or a workbook", "unpack it, or save the sheet as CSV".into()),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("it is compressed with zstd", "pipe it in through `zstd -dc`".into()),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("it is compressed with xz", "pipe it in through `xz -dc`".into()),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            ("it is compressed with bzip2", "pipe it in through `bzip2 -dc`".into())
        }
        [1..=255, 0, 1..=255, 0, 1..=255, 0, ..] => (UTF_16, help!("use ", Setting::Encoding, " utf-16le")),
        [0, 1..=255, 0, 1..=255, 0, 1..=255, ..] => (UTF_16, help!("use ", Setting::Encoding, " utf-16be")),
        _ => return Ok(()),
    };
    Err(Unreadable { line: 1, cause: cause.into(), help })
}
