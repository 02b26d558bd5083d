//! Gathers datagrams into lines. They may come from many senders, so none changes how another is read.

use std::borrow::Cow;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::chunk::{Chunk, Layout};
use super::frame::Framer;
use super::json::documents::Splitter;
use super::plan::DecodePlan;
use super::sniff::{self, Hint};
use crate::compile::settings::Format;

pub struct Datagrams {
    format: Format,
    /// For a datagram with no byte-order mark.
    encoding: &'static Encoding,
    lines: Vec<u8>,
}

impl Datagrams {
    pub fn new(format: Format, plan: &DecodePlan) -> Datagrams {
        Datagrams { format, encoding: plan.options.encoding.unwrap_or(UTF_8), lines: Vec::new() }
    }

    /// For the chunks that this fills. A table's header is the first datagram's.
    pub fn framer(&self, plan: Arc<DecodePlan>) -> Framer {
        let layout = match self.format {
            Format::Jsonl | Format::Json => Some(Layout::JsonLines),
            Format::Syslog => Some(Layout::Syslog),
            Format::Lines => Some(Layout::Lines),
            Format::Csv | Format::Tsv => None,
        };
        Framer::new(plan, "", false).with_format(self.format).of_utf8(layout)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether another may be added to a chunk of about `size` bytes. A table's open quote would run into the next.
    pub fn has_room(&self, size: usize) -> bool {
        if matches!(self.format, Format::Csv | Format::Tsv) { self.is_empty() } else { self.lines.len() < size }
    }

    pub fn add(&mut self, datagram: &[u8]) {
        let text = self.to_utf8(datagram);
        let text = text.trim_ascii_end();
        match self.format {
            // RFC 5426 has one message in a datagram, so a line feed is part of what was logged.
            Format::Syslog => {
                let count = sniff::counted_length(text).map_or(0, |(prefix, _)| prefix);
                self.add_as_one_line(&text[count..]);
            }
            Format::Jsonl | Format::Json if self.has_documents(text) => {
                let mut spans = Vec::new();
                Splitter::default().split(text, true, usize::MAX, &mut spans);
                for span in spans {
                    self.add_as_one_line(&text[span]);
                }
            }
            _ => {
                self.lines.extend_from_slice(text);
                self.lines.push(b'\n');
            }
        }
    }

    /// Moves what has been gathered into `chunk`.
    pub fn fill(&mut self, chunk: &mut Chunk) {
        chunk.set(&self.lines);
        self.lines.clear();
    }

    /// Bytes that should be UTF-8 are left for the decoder to check.
    fn to_utf8<'d>(&self, datagram: &'d [u8]) -> Cow<'d, [u8]> {
        let (encoding, mark) = Encoding::for_bom(datagram).unwrap_or((self.encoding, 0));
        if encoding == UTF_8 {
            return datagram[mark..].into();
        }
        encoding.decode_without_bom_handling(&datagram[mark..]).0.into_owned().into_bytes().into()
    }

    fn has_documents(&self, text: &[u8]) -> bool {
        matches!(sniff::layout(Hint::Format(self.format), text, true), Some(Layout::JsonDocuments))
    }

    fn add_as_one_line(&mut self, record: &[u8]) {
        self.lines.extend(record.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        self.lines.push(b'\n');
    }
}
