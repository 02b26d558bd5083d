//! Decodes a chunk of whole records, in any format, into a batch of events.

use std::ops::Range;
use std::sync::Arc;

use super::batch::Batch;
use super::chunk::Chunk;
use super::finish::{Finisher, waits_for_times};
use super::format::{Caches, Layout};
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Reason, Warning};
use super::raw_field::{DecimalMark, RawField};
use super::row_builder::RowBuilder;
use super::type_lookup::TypeLookup;
use crate::event::Nanos;
use crate::help::{Help, Setting, help};

/// Stands in for a byte that is not UTF-8 in JSON. It is a control character, so the record is sure to be rejected.
const NOT_UTF8: char = '\u{1}';
/// Well within what a cell can point to.
const MAX_TEXT: usize = 1 << 30;

/// One for each thread. It serves any number of inputs, and what it makes of a chunk depends on that chunk alone.
pub struct Decoder {
    plan: Arc<DecodePlan>,
    types: TypeLookup,
    caches: Caches,
    finisher: Finisher,
}

impl Decoder {
    pub fn new(plan: Arc<DecodePlan>) -> Decoder {
        Decoder { plan, types: TypeLookup::new(), caches: Caches::default(), finisher: Finisher::default() }
    }

    pub fn plan(&self) -> &Arc<DecodePlan> {
        &self.plan
    }

    /// Overwrites `batch`, and uses its buffers again.
    pub fn decode(&mut self, chunk: &Chunk, batch: &mut Batch) {
        self.decode_records(chunk, batch);
        self.finish_if_ready(batch);
    }

    /// The same for one record whose fields have been found already, one for each of the plan's paths. The plan cannot
    /// keep whole events.
    pub fn decode_fields(&mut self, found: &[RawField<'_>], arrival: Option<Nanos>, batch: &mut Batch) {
        batch.reset(0, self.plan.width());
        batch.from_json = true;
        batch.lines = 1;
        let mut out = RowBuilder {
            has_local_stamps: false,
            plan: &self.plan,
            batch,
            types: &mut self.types,
            arrival,
            max_text: MAX_TEXT,
            line: 1,
            decimal_mark: DecimalMark::Point,
        };
        out.add(found, "");
        self.finish_if_ready(batch);
    }

    fn finish_if_ready(&mut self, batch: &mut Batch) {
        batch.unfinished = true;
        if !waits_for_times(batch, &self.plan) {
            self.finisher.finish(batch, &self.plan);
        }
    }

    /// As [`Decoder::decode`], but leaves out what a [`Finisher`] does.
    pub fn decode_records(&mut self, chunk: &Chunk, batch: &mut Batch) {
        batch.reset(chunk.input, self.plan.width());
        if self.plan.input_name_cell.is_some() {
            batch.input_name =
                chunk.input_name.as_ref().or(self.plan.options.input_names.get(chunk.input as usize)).cloned();
        }
        batch.position = chunk.position;
        batch.lines = chunk.lines_before;
        if let Some(layout) = chunk.layout.as_deref() {
            batch.layout = layout.id();
            batch.from_json = layout.is_json();
            match simdutf8::basic::from_utf8(chunk.bytes()) {
                Ok(text) => self.decode_text(text, &chunk.spans, layout, chunk, batch),
                Err(_) if layout.is_json() => self.decode_damaged_json(layout, chunk, batch),
                Err(_) => self.decode_damaged_text(layout, chunk, batch),
            }
        }
        batch.problems.extend_from_slice(&chunk.problems);
        batch.problems.sort_by_key(|problem| problem.origin.line);
    }

    fn decode_text(
        &mut self,
        text: &str,
        spans: &[Range<usize>],
        layout: &dyn Layout,
        chunk: &Chunk,
        batch: &mut Batch,
    ) {
        let mut out = RowBuilder {
            has_local_stamps: false,
            plan: &self.plan,
            batch,
            types: &mut self.types,
            arrival: chunk.arrival,
            max_text: chunk.max_text.unwrap_or(usize::MAX).min(MAX_TEXT),
            line: chunk.lines_before,
            decimal_mark: DecimalMark::Point,
        };
        layout.decode(text, spans, &mut self.caches, &mut out);
        out.batch.lines = out.line;
    }

    /// JSON is UTF-8 by definition, so the records that are not are rejected.
    #[cold]
    fn decode_damaged_json(&mut self, layout: &dyn Layout, chunk: &Chunk, batch: &mut Batch) {
        let mut text = String::with_capacity(chunk.bytes().len());
        for piece in chunk.bytes().utf8_chunks() {
            text.push_str(piece.valid());
            text.extend(std::iter::repeat_n(NOT_UTF8, piece.invalid().len()));
        }
        self.decode_text(&text, &chunk.spans, layout, chunk, batch);
        let mut damaged = damaged_lines(chunk).peekable();
        for problem in batch.problems.iter_mut().filter(|problem| problem.kind == ProblemKind::Rejected) {
            let first_line = problem.origin.line;
            let last_line = first_line + problem.record.matches('\n').count() as u64;
            while damaged.next_if(|line| *line < first_line).is_some() {}
            if damaged.peek().is_some_and(|line| *line <= last_line) && problem.record.contains(NOT_UTF8) {
                problem.record = problem.record.replace(NOT_UTF8, "\u{fffd}");
                if problem.reason != Reason::OverLimit {
                    problem.cause = "it is not valid UTF-8".into();
                    problem.help = encoding_help();
                }
            }
        }
    }

    #[cold]
    fn decode_damaged_text(&mut self, layout: &dyn Layout, chunk: &Chunk, batch: &mut Batch) {
        let mut text = String::new();
        let mut spans = Vec::new();
        if chunk.spans.is_empty() {
            text = String::from_utf8_lossy(chunk.bytes()).into();
        }
        // A replacement is longer than the byte that it stands for, so the spans move.
        for span in &chunk.spans {
            let start = text.len();
            text += &String::from_utf8_lossy(&chunk.bytes()[span.clone()]);
            spans.push(start..text.len());
        }
        self.decode_text(&text, &spans, layout, chunk, batch);
        if let Some(line) = damaged_lines(chunk).next() {
            let cause = "a byte that is not UTF-8 is read as \u{fffd}";
            batch.problems.push(Problem::warning(line, Warning::NotUtf8, cause, encoding_help()));
        }
    }
}

fn encoding_help() -> Help {
    help!("if the input has another encoding, name it, as in ", Setting::Encoding, " windows-1252")
}

/// The numbers of the lines that are not UTF-8.
fn damaged_lines(chunk: &Chunk) -> impl Iterator<Item = u64> {
    let lines = (chunk.lines_before + 1..).zip(chunk.bytes().split(|byte| *byte == b'\n'));
    lines.filter(|(_, line)| str::from_utf8(line).is_err()).map(|(number, _)| number)
}
