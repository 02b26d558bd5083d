//! Gathers datagrams into lines. They may come from many senders, so none changes how another is read.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::chunk::Chunk;
use super::plan::DecodePlan;
use super::registry;
use crate::compile::settings::Format;

pub struct Datagrams {
    format: Format,
    /// A table's open quote would run on into the next datagram, so each of its datagrams is a chunk.
    one_at_a_time: bool,
    /// For a datagram with no byte-order mark.
    encoding: &'static Encoding,
    lines: Vec<u8>,
}

impl Datagrams {
    pub fn new(format: Format, plan: &DecodePlan) -> Datagrams {
        Datagrams {
            format,
            one_at_a_time: registry::has_header(format),
            encoding: plan.settings.encoding.unwrap_or(UTF_8),
            lines: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether another may be added to a chunk of about `size` bytes.
    pub fn has_room(&self, size: usize) -> bool {
        if self.one_at_a_time { self.is_empty() } else { self.lines.len() < size }
    }

    pub fn add(&mut self, datagram: &[u8]) {
        let text = self.to_utf8(datagram);
        // Senders written in C often send the end of their string too.
        let text = text.strip_suffix(b"\0").unwrap_or(&text);
        registry::implementation(self.format).add_datagram(text.trim_ascii_end(), &mut self.lines);
    }

    /// Moves what has been gathered into `chunk`.
    pub fn fill(&mut self, chunk: &mut Chunk) {
        chunk.set(&self.lines);
        self.lines.clear();
    }

    /// Bytes that should be UTF-8 are left for the decoder to check.
    fn to_utf8<'d>(&self, datagram: &'d [u8]) -> Cow<'d, [u8]> {
        let (encoding, mark_length) = Encoding::for_bom(datagram).unwrap_or((self.encoding, 0));
        let content = &datagram[mark_length..];
        if encoding == UTF_8 {
            return content.into();
        }
        let (text, _) = encoding.decode_without_bom_handling(content);
        text.into_owned().into_bytes().into()
    }
}
