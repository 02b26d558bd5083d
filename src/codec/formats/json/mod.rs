//! JSON: one object a line, an array of objects, or objects that span lines.
//!
//! The scanner is written here, because it builds only the fields that rules read and predicts each record's keys.
//! `benches/libraries.rs` measures it against sonic-rs.

pub mod decode;
mod envelope;
pub mod extract;
pub mod lookup;
pub mod scan;
pub mod split;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use decode::{JsonDecoder, ObjectReader, PlainObjects};
use serde::de::IgnoredAny;
use split::DocumentSplitter;

use crate::codec::batch::LayoutId;
use crate::codec::format::{
    Caches, FoundLayout, InputFormat, InputStart, Layout, LineSplitter, Splitter, add_as_one_line,
};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::Unreadable;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::event::Path;

/// A `json` input that has an object on each line for this many bytes is taken to be JSON Lines.
const LONG_RUN: usize = 64 << 10;

/// One object a line, unless the input plainly starts otherwise.
pub struct JsonLinesFormat;

impl InputFormat for JsonLinesFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["jsonl"]
    }

    fn media_types(&self) -> &'static [&'static str] {
        &["application/x-ndjson", "application/ndjson", "application/jsonl"]
    }

    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        let has_documents = starts_with_document(start);
        let has_documents = has_documents.or(start.plan.settings.records.as_ref().map(|_| true));
        Ok(has_documents.map(|has_documents| plain_layout(has_documents, start.plan).into()))
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(plain_layout(false, plan))
    }

    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        add_records(datagram, has_documents(datagram, true, false) == Some(true), lines);
    }
}

/// Objects in any arrangement.
pub struct JsonFormat;

impl InputFormat for JsonFormat {
    fn extensions(&self) -> &'static [&'static str] {
        &["json"]
    }

    fn media_types(&self) -> &'static [&'static str] {
        &["application/json"]
    }

    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        Ok(Some(plain_layout(!is_long_run_of_lines(start.bytes), start.plan).into()))
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(plain_layout(false, plan))
    }

    fn restore_layout(&self, _: &str, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(plain_layout(true, plan))
    }

    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        add_records(datagram, !is_long_run_of_lines(datagram), lines);
    }
}

/// Whether an input starts with an array, or with an object that is not alone on a line. `None` asks for more bytes.
pub fn starts_with_document(start: &InputStart<'_>) -> Option<bool> {
    // A live sender may never end a line, so its first object is not kept waiting for that.
    has_documents(start.bytes, start.is_complete, !start.needs_time)
}

fn has_documents(start: &[u8], is_complete: bool, is_live: bool) -> Option<bool> {
    let text = start.trim_ascii_start();
    if text.strip_prefix(b"[").is_some_and(|inside| matches!(inside.trim_ascii_start(), [b'{' | b']', ..])) {
        return Some(true);
    }
    if let Some(line) = memchr::memchr(b'\n', text).map(|end| &text[..end]) {
        return Some(is_open(line.trim_ascii_end()));
    }
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    if text.starts_with(b"{") && matches!(values.next(), Some(Ok(_))) {
        let is_alone = text[values.byte_offset()..].trim_ascii().is_empty();
        if !is_alone || is_live && !is_complete {
            return Some(true);
        }
    }
    is_complete.then(|| is_open(text.trim_ascii_end()))
}

/// Whether a line ends in the middle of a list or an object.
fn is_open(line: &[u8]) -> bool {
    matches!(line, [b'['] | [b'{'] | [b'{', .., b',' | b'{' | b'['])
}

/// Many `.json` files are JSON Lines, which can be read faster.
fn is_long_run_of_lines(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let mut whole_lines = start.rsplit(|byte| *byte == b'\n').skip(1).peekable();
    start.len() >= LONG_RUN
        && whole_lines.peek().is_some()
        && whole_lines.all(|line| matches!(line.trim_ascii_end(), [b'{', .., b'}']))
}

pub fn add_records(datagram: &[u8], has_documents: bool, lines: &mut Vec<u8>) {
    if !has_documents {
        lines.extend_from_slice(datagram);
        lines.push(b'\n');
        return;
    }
    let mut spans = Vec::new();
    DocumentSplitter::new(None).split(datagram, true, usize::MAX, &mut spans);
    for span in spans {
        add_as_one_line(&datagram[span], lines);
    }
}

/// `format` is the one that reads a saved record again.
pub fn layout<R: ObjectReader>(format: Format, has_documents: bool, plan: &DecodePlan) -> Arc<dyn Layout> {
    let records = plan.settings.records.clone();
    Arc::new(Objects::<R> { format, has_documents: has_documents || records.is_some(), records, reader: PhantomData })
}

fn plain_layout(has_documents: bool, plan: &DecodePlan) -> Arc<dyn Layout> {
    let format = if has_documents || plan.settings.records.is_some() { Format::Json } else { Format::Jsonl };
    layout::<PlainObjects>(format, has_documents, plan)
}

struct Objects<R> {
    format: Format,
    /// An object may span lines.
    has_documents: bool,
    /// See [`InputSettings::records`](crate::compile::settings::InputSettings::records).
    records: Option<Path>,
    reader: PhantomData<fn() -> R>,
}

/// Documents have their own decoder, since it may learn to expect a line feed between two keys.
struct ForDocuments<R>(JsonDecoder<R>);

impl<R: ObjectReader> Layout for Objects<R> {
    fn id(&self) -> LayoutId {
        LayoutId::of(self.format)
    }

    fn is_json(&self) -> bool {
        true
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        if self.has_documents { Box::new(DocumentSplitter::new(self.records.clone())) } else { Box::new(LineSplitter) }
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        if self.has_documents {
            let ForDocuments(decoder) = caches.get_or_insert_with(|| ForDocuments(JsonDecoder::<R>::new(out.plan)));
            decoder.decode_documents(text, spans, out);
        } else {
            caches.get_or_insert_with(|| JsonDecoder::<R>::new(out.plan)).decode_lines(text, out);
        }
    }
}
