//! Turns JSON records into rows. Each is checked in full, and only the wanted fields are built.

use std::ops::Range;

use compact_str::format_compact;

use super::extract::{FieldExtractor, find_each};
use super::lookup;
use super::scan::{Expected, Scanned, Scanner, SyntaxError, syntax_error};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::excerpt;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::codec::suggest;
use crate::event::Path;
use crate::help::{Help, Setting, help};
use crate::optimisations::Optimisation;

/// What makes a row of an object whose fields have been found.
pub trait ObjectReader: Send + 'static {
    fn new(plan: &DecodePlan) -> Self;

    /// Those that it needs besides the plan's. Their fields follow the plan's.
    fn own_paths(&self) -> Vec<Path> {
        Vec::new()
    }

    fn add<'t>(&self, found: &mut [RawField<'t>], record: &'t str, out: &mut RowBuilder<'_>);
}

/// Each object is an event as it stands.
pub struct PlainObjects;

impl ObjectReader for PlainObjects {
    fn new(_: &DecodePlan) -> PlainObjects {
        PlainObjects
    }

    #[inline(always)]
    fn add<'t>(&self, found: &mut [RawField<'t>], record: &'t str, out: &mut RowBuilder<'_>) {
        let settings = &out.plan.settings;
        let names_other_fields = settings.type_field.is_some() || settings.time_fields.is_some();
        if names_other_fields && lacks_type_or_time(found, out.plan) && is_cloudevent(record) {
            use_own_type_and_time(found, record, out.plan);
        }
        if out.add(found, record) {
            out.set_whole(record);
        }
    }
}

fn lacks_type_or_time(found: &[RawField<'_>], plan: &DecodePlan) -> bool {
    found[plan.type_slot].is_missing() || found[plan.time_slots[0]].is_missing()
}

fn is_cloudevent(record: &str) -> bool {
    record.contains(r#""specversion""#) && lookup::members(record).any(|(name, _)| name == "specversion")
}

/// For a record of a protocol that says where they are, when the settings are for other records and find nothing in it.
pub fn use_own_type_and_time<'t>(found: &mut [RawField<'t>], record: &'t str, plan: &DecodePlan) {
    for (slot, name) in [(plan.type_slot, "type"), (plan.time_slots[0], "time")] {
        if found[slot].is_missing() {
            found[slot] = lookup::find(record, &Path::name(name).0).map_or(RawField::Missing, RawField::of_json);
        }
    }
}

/// One thread's working space.
pub struct JsonDecoder<R> {
    pub reader: R,
    extractor: FieldExtractor,
    predicts: bool,
    is_first_record: bool,
}

impl<R: ObjectReader> JsonDecoder<R> {
    pub fn new(plan: &DecodePlan) -> JsonDecoder<R> {
        let reader = R::new(plan);
        let extractor = FieldExtractor::new(&[plan.paths.clone(), reader.own_paths()].concat());
        JsonDecoder {
            reader,
            extractor,
            predicts: plan.program.optimisations.has(Optimisation::KeyPrediction),
            is_first_record: true,
        }
    }

    /// Objects that each end on the line where they start.
    pub fn decode_lines(&mut self, text: &str, out: &mut RowBuilder<'_>) {
        let scanner = Scanner { text, spans_lines: false };
        let mut found = vec![RawField::Missing; self.extractor.paths.len()];
        let mut start = 0;
        while start < text.len() {
            out.line += 1;
            start = match self.read(scanner, start, &mut found, out) {
                Ok(end) if scanner.byte(end) == b'\n' => end + 1,
                Ok(next_on_line) => {
                    out.line -= 1;
                    next_on_line
                }
                Err(error) => {
                    let end = memchr::memchr(b'\n', &text.as_bytes()[start..]).map_or(text.len(), |at| start + at);
                    let line = Scanner { text: &text[start..end], spans_lines: false };
                    reject(line, SyntaxError { at: error.at - start as u32, ..error }, out);
                    end + 1
                }
            };
        }
        out.batch.new_fields.append(&mut self.extractor.new_names);
    }

    /// One object in each span, over any number of lines.
    pub fn decode_documents(&mut self, text: &str, spans: &[Range<usize>], out: &mut RowBuilder<'_>) {
        let mut found = vec![RawField::Missing; self.extractor.paths.len()];
        out.each_span(text, spans, |record, out| self.decode_document(record, &mut found, out));
    }

    /// `found` is working space, with a field for each path.
    pub fn decode_document<'t>(&mut self, record: &'t str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) {
        let scanner = Scanner { text: record, spans_lines: true };
        if let Err(error) = self.read(scanner, 0, found, out) {
            reject(scanner, error, out);
        }
        out.batch.new_fields.append(&mut self.extractor.new_names);
    }

    /// Adds the record at `start`, unless it is blank, and says where its line ends or the next object starts.
    #[inline(always)]
    fn read<'t>(
        &mut self,
        scanner: Scanner<'t>,
        start: usize,
        found: &mut [RawField<'t>],
        out: &mut RowBuilder<'_>,
    ) -> Scanned {
        let mut at = start;
        if scanner.byte(at) != b'{' {
            // Files that were joined end to end have their byte-order marks in the middle, a crash leaves zeros, and
            // RFC 7464 puts a record separator before each object.
            let unpadded = scanner.text[at..].trim_start_matches(['\u{feff}', '\0', '\x1e']);
            at = scanner.space(scanner.text.len() - unpadded.len());
            match scanner.byte(at) {
                b'{' => {}
                b'\n' => return Ok(at),
                _ => return syntax_error(at, Expected::Object),
            }
        }
        found.fill(RawField::Missing);
        let end = if self.predicts {
            self.extractor.read(scanner, at, found)?
        } else {
            self.read_plainly(scanner, at, found)?
        };
        let next = if scanner.spans_lines || scanner.byte(end) != b'\n' { scanner.space(end) } else { end };
        if scanner.byte(next) != b'\n' && !has_another_object(scanner, start, next, out.plan) {
            return syntax_error(next, Expected::Nothing);
        }
        let record = &scanner.text[at..end];
        if out.within_limit(record) {
            if std::mem::take(&mut self.is_first_record) && found[out.plan.type_slot].is_missing() {
                note_nested_names(record, out);
            }
            self.reader.add(found, record, out);
        }
        Ok(next)
    }

    #[cold]
    fn read_plainly<'t>(&mut self, scanner: Scanner<'t>, at: usize, found: &mut [RawField<'t>]) -> Scanned {
        // The extractor still sees each key, so that warnings suggest the same names.
        let _ = self.extractor.read(scanner, at, found);
        let end = scanner.value(at, 0)?;
        find_each(&scanner.text[at..end], &self.extractor.paths, found);
        Ok(end)
    }
}

/// Whether another may start at `next`, after the one at `start`. The limit on a record is still that of their line.
#[cold]
fn has_another_object(scanner: Scanner<'_>, start: usize, next: usize, plan: &DecodePlan) -> bool {
    let is_first_on_line = start == 0 || scanner.byte(start - 1) == b'\n';
    let line_length = || scanner.text[start..].lines().next().map_or(0, str::len);
    matches!(scanner.byte(next), b'{' | b'\0') && (!is_first_on_line || line_length() <= plan.options.max_record)
}

/// The extractor looks only into objects that rules read, and the type may be in another, as in `event.action`.
#[cold]
fn note_nested_names(record: &str, out: &mut RowBuilder<'_>) {
    const MOST: usize = 256;
    let names = lookup::members(record).flat_map(|(outer, object)| {
        lookup::members(object).map(move |(inner, _)| format_compact!("{outer:.60}.{inner:.60}"))
    });
    out.batch.new_fields.extend(names.take(MOST));
}

/// `scanner` has just the one record.
#[cold]
fn reject(scanner: Scanner<'_>, error: SyntaxError, out: &mut RowBuilder<'_>) {
    let record = scanner.text.trim_end_matches('\r');
    if !out.within_limit(record) {
        return;
    }
    let (before, rest) = record.split_at(record.floor_char_boundary(error.at as usize));
    let mut help = Help::default();
    let wanted = match error.expected {
        Expected::Object => return out.reject(record, "it is not a JSON object", suggest::for_line(record)),
        Expected::LessNesting => {
            let cause = "it is nested deeper than the limit of 128 levels";
            return out.reject_over_limit(record, cause, "flatten the record");
        }
        _ if rest.trim().is_empty() => {
            if !scanner.spans_lines {
                help = help!("if each record spans several lines, use ", Setting::Format, " json");
            }
            return out.reject(record, "its JSON is cut short", help);
        }
        Expected::Value => "a value",
        Expected::Key => "a key in double quotes",
        Expected::Colon => "`:`",
        Expected::CommaOrBrace => "`,` or `}`",
        Expected::CommaOrBracket => "`,` or `]`",
        Expected::Digit => "a digit",
        Expected::Escape => "an escape such as `\\n` or `\\\\`",
        Expected::Quote => "`\"`, or a control character written as an escape,",
        Expected::Nothing => {
            help = help!("put each object on its own line, or use ", Setting::Format, " json");
            "the end of the line"
        }
    };
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let place = match before.matches('\n').count() {
        0 => format!("column {column}"),
        lines_above => format!("column {column} of its line {}", lines_above + 1),
    };
    out.reject(record, format!("invalid JSON at {place}: expected {wanted} but found {}", excerpt(rest)), help);
}
