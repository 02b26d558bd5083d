//! JSON records: checked in full, with only the wanted fields built.

pub mod documents;
pub(super) mod scan;
pub(super) mod shape;
pub mod walk;

use std::ops::Range;

pub use scan::unescape;
use scan::{Expected, Flaw, Scanned, Scanner, flaw};
use shape::{Shape, find_each};

use super::plan::DecodePlan;
use super::problem::excerpt;
use super::raw::Raw;
use super::record::Builder;
use super::syslog;
use crate::optimisations::Optimisation;

pub struct JsonDecoder {
    /// Apart, because only the second may expect a line feed between two keys.
    lines: Shape,
    documents: Shape,
}

/// Whether `text` is exactly one JSON object.
pub fn is_object(text: &str) -> bool {
    text.starts_with('{') && Scanner { text, spans_lines: true }.value(0, 0) == Ok(text.len())
}

impl JsonDecoder {
    pub fn new(plan: &DecodePlan) -> JsonDecoder {
        JsonDecoder { lines: Shape::new(&plan.paths), documents: Shape::new(&plan.paths) }
    }

    /// One object a line.
    pub fn decode_lines(&mut self, text: &str, out: &mut Builder<'_>) {
        let scanner = Scanner { text, spans_lines: false };
        let mut found = vec![Raw::Missing; out.plan.paths.len()];
        let predicts = out.plan.program.optimisations.has(Optimisation::KeyPrediction);
        let mut start = 0;
        while start < text.len() {
            out.line += 1;
            start = match read(&mut self.lines, predicts, scanner, start, &mut found, out) {
                Ok(end) => end + 1,
                Err(flaw) => {
                    let end = memchr::memchr(b'\n', &text.as_bytes()[start..]).map_or(text.len(), |at| start + at);
                    refuse(&text[start..end], flaw.at as usize - start, flaw, out);
                    end + 1
                }
            };
        }
        out.batch.new_fields.append(&mut self.lines.new_names);
    }

    /// One object in each span, over any number of lines.
    pub fn decode_documents(&mut self, text: &str, spans: &[Range<usize>], out: &mut Builder<'_>) {
        let mut found = vec![Raw::Missing; out.plan.paths.len()];
        let predicts = out.plan.program.optimisations.has(Optimisation::KeyPrediction);
        out.each_span(text, spans, |record, out| {
            let scanner = Scanner { text: record, spans_lines: true };
            if let Err(flaw) = read(&mut self.documents, predicts, scanner, 0, &mut found, out) {
                refuse(record, flaw.at as usize, flaw, out);
            }
        });
        out.batch.new_fields.append(&mut self.documents.new_names);
    }
}

/// Adds the record at `start`, unless it is blank, and says where it ends.
#[inline(always)]
fn read<'t>(
    shape: &mut Shape,
    predicts: bool,
    scanner: Scanner<'t>,
    start: usize,
    found: &mut [Raw<'t>],
    out: &mut Builder<'_>,
) -> Scanned {
    let mut at = start;
    if scanner.byte(at) != b'{' {
        // Files that were joined end to end have their byte-order marks in the middle.
        at = scanner.space(if scanner.text[at..].starts_with('\u{feff}') { at + 3 } else { at });
        match scanner.byte(at) {
            b'{' => {}
            b'\n' => return Ok(at),
            _ => return flaw(at, Expected::Object),
        }
    }
    found.fill(Raw::Missing);
    let end = if predicts { shape.read(scanner, at, found)? } else { read_plainly(shape, scanner, at, found, out)? };
    let line_end = if scanner.spans_lines || scanner.byte(end) != b'\n' { scanner.space(end) } else { end };
    if scanner.byte(line_end) != b'\n' {
        return flaw(line_end, Expected::Nothing);
    }
    let record = &scanner.text[at..end];
    if out.within_limit(record) && out.add(found, record) {
        out.set_whole(record);
    }
    Ok(line_end)
}

#[cold]
fn read_plainly<'t>(
    shape: &mut Shape,
    scanner: Scanner<'t>,
    at: usize,
    found: &mut [Raw<'t>],
    out: &Builder<'_>,
) -> Scanned {
    // The shape still hears of each key, so that warnings suggest the same names.
    let _ = shape.read(scanner, at, found);
    let end = scanner.value(at, 0)?;
    find_each(&scanner.text[at..end], &out.plan.paths, found);
    Ok(end)
}

#[cold]
fn refuse(record: &str, at: usize, flaw: Flaw, out: &mut Builder<'_>) {
    let record = record.trim_end_matches('\r');
    if !out.within_limit(record) {
        return;
    }
    let (before, rest) = record.split_at(record.floor_char_boundary(at));
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    let place = match before.matches('\n').count() {
        0 => format!("column {column}"),
        below => format!("column {column} of its line {}", below + 1),
    };
    let wanted = match flaw.expected {
        Expected::Object => return out.reject(record, "it is not a JSON object", other_format(record)),
        Expected::LessNesting => {
            out.reject(record, "it is nested deeper than the limit of 128 levels", "flatten the record");
            out.batch.problems.last_mut().expect("it was just rejected").reason = super::Reason::OverLimit;
            return;
        }
        _ if rest.trim().is_empty() => {
            let help = "if each record spans several lines, use --format json";
            return out.reject(record, "its JSON is cut short", if out.framed_by_lines { help } else { "" });
        }
        Expected::Value => "a value",
        Expected::Key => "a key in double quotes",
        Expected::Colon => "`:`",
        Expected::CommaOrBrace => "`,` or `}`",
        Expected::CommaOrBracket => "`,` or `]`",
        Expected::Digit => "a digit",
        Expected::Escape => "an escape such as `\\n` or `\\\\`",
        Expected::Quote => "`\"`, or a control character written as an escape,",
        Expected::Nothing => "the end of the line",
    };
    let help =
        if flaw.expected == Expected::Nothing { "put each object on its own line, or use --format json" } else { "" };
    out.reject(record, format!("invalid JSON at {place}: expected {wanted} but found {}", excerpt(rest)), help);
}

fn other_format(record: &str) -> &'static str {
    match record.trim_start().as_bytes() {
        _ if syslog::is_syslog(record) => "it looks like syslog: use --format syslog",
        [b'[', b'{' | b' ', ..] | [b'['] => "to read a JSON array, use --format json",
        _ => "name another format with --format (csv, tsv, syslog), or give a `line` regular expression",
    }
}
