//! Turns JSON records into rows. Each is checked in full, and only the wanted fields are built.

use std::ops::Range;

use super::extract::{FieldExtractor, find_each};
use super::scan::{Expected, Scanned, Scanner, SyntaxError, syntax_error};
use crate::codec::format::InputFormat;
use crate::codec::formats::syslog::SyslogFormat;
use crate::codec::problem::excerpt;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::help::{Help, Setting, help};
use crate::optimisations::Optimisation;

/// One object a line.
pub fn decode_lines(text: &str, extractor: &mut FieldExtractor, out: &mut RowBuilder<'_>) {
    let scanner = Scanner { text, spans_lines: false };
    let mut found = out.empty_fields();
    let predicts = out.plan.program.optimisations.has(Optimisation::KeyPrediction);
    let mut start = 0;
    while start < text.len() {
        out.line += 1;
        start = match read(extractor, predicts, scanner, start, &mut found, out) {
            Ok(end) => end + 1,
            Err(error) => {
                let end = memchr::memchr(b'\n', &text.as_bytes()[start..]).map_or(text.len(), |at| start + at);
                let line = Scanner { text: &text[start..end], spans_lines: false };
                reject(line, SyntaxError { at: error.at - start as u32, ..error }, out);
                end + 1
            }
        };
    }
    out.batch.new_fields.append(&mut extractor.new_names);
}

/// One object in each span, over any number of lines.
pub fn decode_documents(text: &str, spans: &[Range<usize>], extractor: &mut FieldExtractor, out: &mut RowBuilder<'_>) {
    let mut found = out.empty_fields();
    let predicts = out.plan.program.optimisations.has(Optimisation::KeyPrediction);
    out.each_span(text, spans, |record, out| {
        let scanner = Scanner { text: record, spans_lines: true };
        if let Err(error) = read(extractor, predicts, scanner, 0, &mut found, out) {
            reject(scanner, error, out);
        }
    });
    out.batch.new_fields.append(&mut extractor.new_names);
}

/// Adds the record at `start`, unless it is blank, and says where it ends.
#[inline(always)]
fn read<'t>(
    extractor: &mut FieldExtractor,
    predicts: bool,
    scanner: Scanner<'t>,
    start: usize,
    found: &mut [RawField<'t>],
    out: &mut RowBuilder<'_>,
) -> Scanned {
    let mut at = start;
    if scanner.byte(at) != b'{' {
        // Files that were joined end to end have their byte-order marks in the middle.
        at = scanner.space(if scanner.text[at..].starts_with('\u{feff}') { at + 3 } else { at });
        match scanner.byte(at) {
            b'{' => {}
            b'\n' => return Ok(at),
            _ => return syntax_error(at, Expected::Object),
        }
    }
    found.fill(RawField::Missing);
    let end =
        if predicts { extractor.read(scanner, at, found)? } else { read_plainly(extractor, scanner, at, found, out)? };
    let line_end = if scanner.spans_lines || scanner.byte(end) != b'\n' { scanner.space(end) } else { end };
    if scanner.byte(line_end) != b'\n' {
        return syntax_error(line_end, Expected::Nothing);
    }
    let record = &scanner.text[at..end];
    if out.within_limit(record) && out.add(found, record) {
        out.set_whole(record);
    }
    Ok(line_end)
}

#[cold]
fn read_plainly<'t>(
    extractor: &mut FieldExtractor,
    scanner: Scanner<'t>,
    at: usize,
    found: &mut [RawField<'t>],
    out: &RowBuilder<'_>,
) -> Scanned {
    // The extractor still sees each key, so that warnings suggest the same names.
    let _ = extractor.read(scanner, at, found);
    let end = scanner.value(at, 0)?;
    find_each(&scanner.text[at..end], &out.plan.paths, found);
    Ok(end)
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
        Expected::Object => return out.reject(record, "it is not a JSON object", suggest_format(record)),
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

fn suggest_format(record: &str) -> Help {
    if SyslogFormat.recognises(record) {
        return help!("it looks like syslog: use ", Setting::Format, " syslog");
    }
    match record.trim_start().as_bytes() {
        [b'[', b'{' | b' ', ..] | [b'['] => help!("to read a JSON array, use ", Setting::Format, " json"),
        _ => help!(
            "name another format with ",
            Setting::Format,
            " (csv, tsv, syslog), or give a `line` regular expression"
        ),
    }
}
