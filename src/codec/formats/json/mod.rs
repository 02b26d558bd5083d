//! JSON: one object a line, an array of objects, or objects that span lines.
//!
//! The scanner is written here, because it builds only the fields that rules read and predicts each record's keys.
//! `benches/libraries.rs` measures it against sonic-rs.

mod decode;
pub mod extract;
pub mod lookup;
pub mod scan;
mod split;

use std::ops::Range;
use std::sync::Arc;

use extract::FieldExtractor;
use split::DocumentSplitter;

use crate::codec::batch::LayoutId;
use crate::codec::format::{
    Caches, FoundLayout, InputFormat, InputStart, Layout, Splitter, add_as_one_line, first_line,
};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::Unreadable;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;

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
        let has_documents = starts_with_document(start.bytes, start.is_complete);
        Ok(has_documents.map(|has_documents| layout(has_documents).into()))
    }

    fn line_layout(&self) -> Option<Arc<dyn Layout>> {
        Some(layout(false))
    }

    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        add_records(datagram, starts_with_document(datagram, true) == Some(true), lines);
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
        Ok(Some(layout(!is_long_run_of_lines(start.bytes)).into()))
    }

    fn line_layout(&self) -> Option<Arc<dyn Layout>> {
        Some(layout(false))
    }

    fn restore_layout(&self, _: &str, _: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(layout(true))
    }

    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        add_records(datagram, !is_long_run_of_lines(datagram), lines);
    }
}

fn layout(has_documents: bool) -> Arc<dyn Layout> {
    if has_documents { Arc::new(Documents) } else { Arc::new(Lines) }
}

/// Whether an input starts with an array, or with an object that spans lines. `None` asks for more bytes.
pub fn starts_with_document(start: &[u8], is_complete: bool) -> Option<bool> {
    let inside_array = start.trim_ascii_start().strip_prefix(b"[");
    if inside_array.is_some_and(|inside| matches!(inside.trim_ascii_start(), [b'{' | b']', ..])) {
        return Some(true);
    }
    Some(matches!(first_line(start, is_complete)?, [b'['] | [b'{'] | [b'{', .., b',' | b'{' | b'[']))
}

/// Many `.json` files are JSON Lines, which can be read faster.
fn is_long_run_of_lines(start: &[u8]) -> bool {
    let start = start.trim_ascii_start();
    let mut whole_lines = start.rsplit(|byte| *byte == b'\n').skip(1).peekable();
    start.len() >= LONG_RUN
        && whole_lines.peek().is_some()
        && whole_lines.all(|line| matches!(line.trim_ascii_end(), [b'{', .., b'}']))
}

fn add_records(datagram: &[u8], has_documents: bool, lines: &mut Vec<u8>) {
    if !has_documents {
        lines.extend_from_slice(datagram);
        lines.push(b'\n');
        return;
    }
    let mut spans = Vec::new();
    DocumentSplitter::default().split(datagram, true, usize::MAX, &mut spans);
    for span in spans {
        add_as_one_line(&datagram[span], lines);
    }
}

struct Lines;

impl Layout for Lines {
    fn id(&self) -> LayoutId {
        LayoutId::of(Format::Jsonl)
    }

    fn is_json(&self) -> bool {
        true
    }

    fn decode(&self, text: &str, _: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        let extractor = caches.get_or_insert_with(|| FieldExtractor::new(&out.plan.paths));
        decode::decode_lines(text, extractor, out);
    }
}

struct Documents;

/// Documents have their own, since it may learn to expect a line feed between two keys.
struct DocumentExtractor(FieldExtractor);

impl Layout for Documents {
    fn id(&self) -> LayoutId {
        LayoutId::of(Format::Json)
    }

    fn is_json(&self) -> bool {
        true
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(DocumentSplitter::default())
    }

    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>) {
        let DocumentExtractor(extractor) =
            caches.get_or_insert_with(|| DocumentExtractor(FieldExtractor::new(&out.plan.paths)));
        decode::decode_documents(text, spans, extractor, out);
    }
}
