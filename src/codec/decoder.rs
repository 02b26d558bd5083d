//! Decodes a chunk of whole records, in any format, into a batch of events.

use std::ops::Range;
use std::sync::Arc;

use super::batch::Batch;
use super::chunk::Chunk;
use super::colours;
use super::finish::{Finisher, waits_to_be_resolved};
use super::format::{Caches, Layout};
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Reason, Warning};
use super::raw_field::RawField;
use super::row_builder::RowBuilder;
use super::topic_partition::{LineOrigin, origin_of};
use super::type_lookup::TypeLookup;
use super::unpack::Unpacker;
use crate::compile::settings::Format;
use crate::event::{Cell, Nanos};
use crate::help::{Help, Setting, help};

/// Stands in for a byte that is not UTF-8 in JSON. It is a control character, so the record is sure to be rejected.
const NOT_UTF8: char = '\u{1}';
/// Well within what a cell can point to.
const MAX_TEXT: usize = 1 << 30;

/// One for each thread. It serves any number of inputs, and what it makes of a chunk depends on that chunk alone.
pub struct Decoder {
    plan: Arc<DecodePlan>,
    types: TypeLookup,
    /// By [`DecodePlan::block`].
    blocks: Vec<BlockSpace>,
    finisher: Finisher,
}

/// Working space for the inputs of one `input` block.
#[derive(Default)]
struct BlockSpace {
    caches: Caches,
    unpacker: Option<Unpacker>,
}

impl Decoder {
    /// `plan` is that of the plain `input` block.
    pub fn new(plan: Arc<DecodePlan>) -> Decoder {
        let blocks = (0..=plan.program.named_inputs.len()).map(|_| BlockSpace::default()).collect();
        Decoder { plan, types: TypeLookup::new(), blocks, finisher: Finisher::default() }
    }

    pub fn plan(&self) -> &Arc<DecodePlan> {
        &self.plan
    }

    /// Overwrites `batch`, and uses its buffers again.
    pub fn decode(&mut self, chunk: &Chunk, batch: &mut Batch) {
        self.decode_records(chunk, batch);
        self.finish_if_ready(batch, chunk.block);
    }

    /// The same for one record whose fields have been found already, one for each of the plan's paths. The plan cannot
    /// keep whole events.
    pub fn decode_fields(&mut self, found: &[RawField<'_>], arrival: Option<Nanos>, batch: &mut Batch) {
        self.decode_found(batch, |out| {
            (out.arrival, out.line) = (arrival, 1);
            out.add(found, "");
        });
    }

    /// The same for any number of records, which `add` gives to the builder. It counts a line for each.
    #[inline]
    pub(super) fn decode_found(&mut self, batch: &mut Batch, add: impl FnOnce(&mut RowBuilder<'_>)) {
        batch.reset(0, self.plan.width());
        batch.from_json = true;
        let (mut out, _) = self.row_builder(0, batch);
        add(&mut out);
        batch.lines = out.line;
        self.finish_if_ready(batch, 0);
    }

    fn row_builder<'b>(&'b mut self, block: usize, batch: &'b mut Batch) -> (RowBuilder<'b>, &'b mut Caches) {
        let plan = self.plan.of_same_program(block);
        let BlockSpace { caches, unpacker } = &mut self.blocks[block];
        let out = RowBuilder {
            plan,
            batch,
            types: &mut self.types,
            arrival: None,
            origins: &[],
            line_timed_by_origin: None,
            max_text: MAX_TEXT,
            line: 0,
            unpacker: plan.unpack_slot.map(|_| unpacker.get_or_insert_with(|| Unpacker::new(plan))),
            earlier: &[],
            has_local_stamps: false,
        };
        (out, caches)
    }

    fn finish_if_ready(&mut self, batch: &mut Batch, block: usize) {
        batch.unfinished = true;
        if !waits_to_be_resolved(batch, &self.plan) {
            self.finisher.finish(batch, self.plan.of_same_program(block));
        }
    }

    /// As [`Decoder::decode`], but leaves out what a [`Finisher`] does.
    pub fn decode_records(&mut self, chunk: &Chunk, batch: &mut Batch) {
        batch.reset(chunk.input, self.plan.width());
        if self.plan.input_name_cell.is_some() || self.plan.options.shows_origin {
            batch.input_name =
                chunk.input_name.as_ref().or(self.plan.options.input_names.get(chunk.input as usize)).cloned();
        }
        batch.sender = chunk.sender;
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
        if !chunk.origins.is_empty() {
            replace_lines_with_offsets(batch, &chunk.origins);
        }
    }

    fn decode_text(
        &mut self,
        text: &str,
        spans: &[Range<usize>],
        layout: &dyn Layout,
        chunk: &Chunk,
        batch: &mut Batch,
    ) {
        let (out, caches) = self.row_builder(chunk.block, batch);
        let mut out = RowBuilder {
            arrival: chunk.arrival,
            origins: &chunk.origins,
            max_text: chunk.max_text.unwrap_or(usize::MAX).min(MAX_TEXT),
            line: chunk.lines_before,
            earlier: &chunk.earlier,
            ..out
        };
        let has_colours = layout.is_log() && !out.plan.keeps_colours && colours::has_codes(text);
        let has_inner_returns = layout.is_log() && !spans.is_empty() && text.contains('\r');
        if has_colours || has_inner_returns {
            let max_record = out.plan.options.max_record;
            let clean = |record: &str| match record.trim_end_matches(['\r', '\n']).len() {
                // It may have been cut short, and must not become short enough to be taken.
                length if length > max_record => record.into(),
                _ if has_colours => colours::without_codes(&record.replace("\r\n", "\n")),
                _ => record.replace("\r\n", "\n"),
            };
            let (text, spans) = rewritten(text.as_bytes(), spans, |piece| {
                let piece = String::from_utf8_lossy(piece);
                if spans.is_empty() { piece.split_inclusive('\n').map(clean).collect() } else { clean(&piece) }
            });
            layout.decode(&text, &spans, caches, &mut out);
        } else {
            layout.decode(text, spans, caches, &mut out);
        }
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
        let (text, spans) = rewritten(chunk.bytes(), &chunk.spans, |piece| String::from_utf8_lossy(piece).into());
        self.decode_text(&text, &spans, layout, chunk, batch);
        let Some(line) = damaged_lines(chunk).next() else { return };
        let cause = "a byte that is not UTF-8 is read as \u{fffd}";
        batch.problems.push(Problem::warning(line, Warning::NotUtf8, cause, encoding_help()));
        if batch.layout.format == Format::Csv {
            reject_garbled_rows(batch, &self.plan);
        }
    }
}

fn replace_lines_with_offsets(batch: &mut Batch, origins: &[LineOrigin]) {
    let lines = batch.rows.iter_mut().map(|row| &mut row.line);
    for line in lines.chain(batch.problems.iter_mut().map(|problem| &mut problem.origin.line)) {
        *line = origin_of(origins, *line).map_or(0, |origin| origin.offset);
    }
    // Offsets do not count on from one batch to the next.
    batch.lines = 0;
}

/// Changes each of the `spans`, and what is between them, by itself. Gives the new text and where the spans are in it.
fn rewritten(bytes: &[u8], spans: &[Range<usize>], change: impl Fn(&[u8]) -> String) -> (String, Vec<Range<usize>>) {
    let mut text = String::with_capacity(bytes.len());
    let mut moved = Vec::with_capacity(spans.len());
    let mut done = 0;
    for span in spans {
        text += &change(&bytes[done..span.start]);
        let start = text.len();
        text += &change(&bytes[span.clone()]);
        moved.push(start..text.len());
        done = span.end;
    }
    text += &change(&bytes[done..]);
    (text, moved)
}

/// A log may quote any bytes, but a table that has them is in another encoding. `Müller` and `Möller` would be one key.
fn reject_garbled_rows(batch: &mut Batch, plan: &DecodePlan) {
    let is_garbled =
        |cell: &Cell| matches!(cell, Cell::Text(it) | Cell::Json(it) if it.of(&batch.text).contains('\u{fffd}'));
    let is_sound = |row: &u32| !batch.cells_of(*row as usize)[..plan.field_count()].iter().any(is_garbled);
    let (sound, garbled): (Vec<u32>, Vec<u32>) = (0..batch.len() as u32).partition(is_sound);
    for row in garbled.into_iter().map(|row| row as usize) {
        let problem =
            Problem::new(batch.rows[row].line, ProblemKind::Rejected, "it is not valid UTF-8", encoding_help());
        batch.problems.push(Problem {
            reason: Reason::Ambiguous,
            record: batch.record(row, plan.record_cell),
            ..problem
        });
    }
    batch.unresolved.retain_mut(|unresolved| {
        sound.binary_search(&unresolved.row).map(|new_row| unresolved.row = new_row as u32).is_ok()
    });
    batch.reorder(&sound);
}

pub(super) fn encoding_help() -> Help {
    help!("if the input has another encoding, name it, as in ", Setting::Encoding, " windows-1252")
}

/// The numbers of the lines that are not UTF-8.
fn damaged_lines(chunk: &Chunk) -> impl Iterator<Item = u64> {
    let lines = (chunk.lines_before + 1..).zip(chunk.bytes().split(|byte| *byte == b'\n'));
    lines.filter(|(_, line)| str::from_utf8(line).is_err()).map(|(number, _)| number)
}
