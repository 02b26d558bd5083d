//! Reads a table's file as records, with all their fields. They need neither a type nor a time.

use std::borrow::Cow;
use std::sync::Arc;

use encoding_rs::UTF_8;

use super::formats::json::lookup;
use super::raw_field::RawField;
use super::{
    Batch, Chunk, DecodeOptions, DecodePlan, Decoder, FormatHint, Framer, Problem, ProblemKind, Unreadable, Warning,
    encoding, restore_layout,
};
use crate::compile::field_uses::FieldUse;
use crate::compile::settings::{Format, InputSettings};
use crate::compile::{CompileOptions, Program};
use crate::event::{Path, Value};
use crate::help::{Help, Setting, help};
use crate::syntax::Sources;

const CHUNK: usize = 256 << 10;

/// What is given the records.
pub trait RowSink {
    /// The number by which it knows a column.
    fn column(&mut self, name: &str) -> usize;

    fn row(&mut self, line: u64, cells: &[(usize, Value<'_>)]) -> Result<(), Unreadable>;
}

/// How a table's file is read.
pub struct RowOptions<'a> {
    pub max_record: usize,
    /// Only those that say how a table is saved apply.
    pub settings: &'a InputSettings,
    /// Its keys, which keep their digits.
    pub keys: &'a [Path],
}

/// `known` are the fields that rules read, and a header's names are spelled as those. The first of them is in every
/// record, and shows which line is the header. Gives the warnings.
pub fn read_rows(
    bytes: &[u8],
    format: Format,
    known: &[Path],
    options: &RowOptions<'_>,
    sink: &mut impl RowSink,
) -> Result<Vec<Problem>, Unreadable> {
    let has_header = super::has_header(format);
    if has_header && bytes.trim_ascii().is_empty() {
        return Err(Unreadable { line: 1, cause: "it is empty".into(), help: "give it at least its header".into() });
    }
    let header_column = known.first().filter(|_| has_header);
    let mut framer =
        Framer::new(plan(known, header_column, options), FormatHint::Stated(format), header_column.is_some());
    let mut reader =
        RowReader { decoder: None, columns: Vec::new(), batch: Batch::default(), lines: 0, warnings: Vec::new() };
    let mut chunk = Chunk::default();
    chunk.arrival = Some(0);
    for piece in bytes.chunks(CHUNK).chain([&[][..]]) {
        chunk.set(piece);
        let has_records = framer.frame(&mut chunk, piece.is_empty()).map_err(|unreadable| {
            let is_about_time = unreadable.help.names(Setting::TimeField);
            if is_about_time {
                Unreadable { help: "the table's `by` names that column".into(), ..unreadable }
            } else {
                unreadable
            }
        })?;
        if has_records {
            reader.read(&mut chunk, options, sink)?;
        }
    }
    Ok(reader.warnings)
}

/// Each of `fields` has a cell. With `header_column` it serves only to find the header.
fn plan(fields: &[Path], header_column: Option<&Path>, options: &RowOptions<'_>) -> Arc<DecodePlan> {
    let none = Some(Path::name("\0"));
    let input = InputSettings {
        time_fields: header_column.cloned().or(none.clone()).map(|path| vec![path]),
        encoding: options.settings.encoding,
        decimal: options.settings.decimal,
        type_field: none.clone(),
        began_field: none,
        ..InputSettings::default()
    };
    let program = Program::new(Sources::default(), &CompileOptions { input, ..CompileOptions::default() });
    let limits = DecodeOptions { max_record: options.max_record, ..DecodeOptions::default() };
    let mut plan = DecodePlan::new(Arc::new(program.expect("it has no rules")), limits).expect("it has no settings");
    for field in fields {
        let as_identifier = options.keys.iter().any(|key| key.to_string() == field.to_string());
        plan.identifier_slots.extend(as_identifier.then_some(plan.paths.len()));
        plan.uses.push(FieldUse { as_identifier, ..FieldUse::default() });
        plan.cell_slots.push(plan.paths.len());
        plan.paths.push(field.clone());
    }
    plan.whole_cell = fields.iter().position(|field| field.0.is_empty());
    Arc::new(plan)
}

struct RowReader {
    /// Made once the header is known.
    decoder: Option<Decoder>,
    /// The sink's number for each cell of a row with a header.
    columns: Vec<usize>,
    batch: Batch,
    lines: u64,
    warnings: Vec<Problem>,
}

impl RowReader {
    fn read(&mut self, chunk: &mut Chunk, options: &RowOptions<'_>, sink: &mut impl RowSink) -> Result<(), Unreadable> {
        let Some(layout) = chunk.layout.clone() else { return Ok(()) };
        let decoder = self.decoder.get_or_insert_with(|| {
            let mut fields = Vec::from_iter(layout.is_json().then(Path::default));
            for name in layout.column_names().iter().filter(|name| !name.is_empty()) {
                let column = sink.column(name);
                if !self.columns.contains(&column) {
                    self.columns.push(column);
                    fields.push(Path::name(name));
                }
            }
            Decoder::new(plan(&fields, None, options))
        });
        if !layout.is_json() {
            chunk.layout = restore_layout(&layout.id(), decoder.plan());
        }
        decoder.decode_records(chunk, &mut self.batch);
        for mut problem in self.batch.problems.drain(..) {
            problem.origin.line += self.lines;
            // A key with a wrong letter in it would silently match nothing.
            if !matches!(problem.kind, ProblemKind::Warning(warning) if warning != Warning::NotUtf8) {
                let is_encoding = problem.kind == ProblemKind::Warning(Warning::NotUtf8);
                let cause = if is_encoding { "it is not valid UTF-8".into() } else { problem.cause };
                return Err(Unreadable { line: problem.origin.line, cause, help: problem.help });
            }
            if self.warnings.iter().all(|known| known.kind != problem.kind) {
                self.warnings.push(problem);
            }
        }
        self.give_rows(sink)?;
        self.lines += self.batch.lines;
        Ok(())
    }

    fn give_rows(&self, sink: &mut impl RowSink) -> Result<(), Unreadable> {
        let batch = &self.batch;
        let mut cells = Vec::new();
        for (index, row) in batch.rows.iter().enumerate() {
            cells.clear();
            let mut values = batch.cells_of(index).iter().map(|cell| cell.value(&batch.text));
            if !batch.from_json {
                cells.extend(self.columns.iter().copied().zip(values));
            } else if let Some(Value::Json(Cow::Borrowed(object))) = values.next() {
                add_members(object, sink, &mut cells);
            }
            sink.row(self.lines + row.line, &cells)?;
        }
        Ok(())
    }
}

/// `object` is valid JSON. Of two members with one name the later counts.
pub fn add_members<'t>(object: &'t str, sink: &mut impl RowSink, cells: &mut Vec<(usize, Value<'t>)>) {
    for (name, text) in lookup::members(object) {
        let value = match RawField::of_json(text) {
            RawField::Text(plain) => Value::Text(plain.into()),
            _ => crate::event::json::parse(text),
        };
        cells.push((sink.column(&name), value));
    }
    if !cells.is_sorted_by(|(earlier, _), (later, _)| earlier < later) {
        cells.reverse();
        cells.sort_by_key(|(column, _)| *column);
        cells.dedup_by_key(|(column, _)| *column);
    }
}

/// For a file with one value on each line, which is that of `field`. A comment starts with a `#` that starts a word.
pub fn read_list(
    bytes: &[u8],
    field: &Path,
    options: &RowOptions<'_>,
    sink: &mut impl RowSink,
) -> Result<(), Unreadable> {
    encoding::check_is_text(bytes).or_else(|unreadable| options.settings.encoding.map(|_| ()).ok_or(unreadable))?;
    let (text, _, is_damaged) = options.settings.encoding.unwrap_or(UTF_8).decode(bytes);
    let column = sink.column(&field.to_string());
    let mut arena = String::new();
    let line_end = if text.contains('\n') { '\n' } else { '\r' };
    for (line, written) in (1..).zip(text.split(line_end)) {
        let starts_word = |at: &usize| written[..*at].chars().next_back().is_none_or(char::is_whitespace);
        let comment = memchr::memchr_iter(b'#', written.as_bytes()).find(starts_word);
        let value = written[..comment.unwrap_or(written.len())].trim();
        if is_damaged && value.contains('\u{fffd}') {
            let help: Help =
                help!("save it as UTF-8, or name its encoding, as in ", Setting::Encoding, " windows-1252");
            return Err(Unreadable { line, cause: "it is not valid UTF-8".into(), help });
        }
        if !value.is_empty() {
            arena.clear();
            let cell = RawField::Tabular(value).keeping_digits().store(&mut arena);
            sink.row(line, &[(column, cell.value(&arena))])?;
        }
    }
    Ok(())
}
