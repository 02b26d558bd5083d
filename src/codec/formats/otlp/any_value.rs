//! Writes OTLP's `AnyValue` and its lists of `KeyValue` as plain JSON.

use crate::codec::formats::json::scan::{Expected, MAX_NESTING, Next, NextItem, Scanned, Scanner, syntax_error};
use crate::codec::raw_field::is_plain_number;

/// Visits each member of the object at `at` with its key and where its value starts, and says where the object ends.
/// `visit` says where the value ends. `null` has no members.
#[inline(always)]
pub fn each_member<'t>(scanner: Scanner<'t>, at: usize, mut visit: impl FnMut(&'t str, usize) -> Scanned) -> Scanned {
    match scanner.byte(at) {
        b'{' => {}
        b'n' => return scanner.value(at, 0),
        _ => return syntax_error(at, Expected::Object),
    }
    let mut next = scanner.member(at, true)?;
    loop {
        match next {
            Next::End(end) => return Ok(end),
            Next::Member { key, value, .. } => next = scanner.member(visit(&scanner.text[key], value)?, false)?,
        }
    }
}

/// The same for the items of a list.
#[inline(always)]
pub fn each_item(scanner: Scanner<'_>, at: usize, mut visit: impl FnMut(usize) -> Scanned) -> Scanned {
    match scanner.byte(at) {
        b'[' => {}
        b'n' => return scanner.value(at, 0),
        _ => return syntax_error(at, Expected::Value),
    }
    let mut next = scanner.item(at, true)?;
    loop {
        match next {
            NextItem::End(end) => return Ok(end),
            NextItem::At(item) => next = scanner.item(visit(item)?, false)?,
        }
    }
}

/// Appends a comma, unless `out` has just opened a list or an object.
pub fn separate(out: &mut String) {
    if !out.ends_with(['{', '[']) {
        out.push(',');
    }
}

/// Appends the `AnyValue` at `at`, and says where it ends. `depth` is how many are around it.
pub fn write_value(scanner: Scanner<'_>, at: usize, depth: u32, out: &mut String) -> Scanned {
    if depth >= MAX_NESTING / 2 {
        return syntax_error(at, Expected::LessNesting);
    }
    let start = out.len();
    let end = each_member(scanner, at, |kind, value| {
        if !kind.ends_with("Value") {
            return scanner.value(value, 0);
        }
        out.truncate(start);
        if kind == "arrayValue" || kind == "kvlistValue" {
            return write_collection(scanner, value, kind == "arrayValue", depth, out);
        }
        let end = scanner.value(value, 0)?;
        let written = &scanner.text[value..end];
        // Protobuf's JSON has 64-bit integers as strings.
        let is_quoted_number =
            (kind == "intValue" || kind == "doubleValue") && is_plain_number(written.trim_matches('"'));
        *out += if is_quoted_number { written.trim_matches('"') } else { written };
        Ok(end)
    })?;
    if out.len() == start {
        *out += "null";
    }
    Ok(end)
}

/// For an `ArrayValue` or a `KeyValueList`.
fn write_collection(scanner: Scanner<'_>, at: usize, is_list: bool, depth: u32, out: &mut String) -> Scanned {
    out.push(if is_list { '[' } else { '{' });
    let end = each_member(scanner, at, |key, values| match key {
        "values" if is_list => each_item(scanner, values, |item| {
            separate(out);
            write_value(scanner, item, depth + 1, out)
        }),
        "values" => write_members(scanner, values, depth + 1, out),
        _ => scanner.value(values, 0),
    })?;
    out.push(if is_list { ']' } else { '}' });
    Ok(end)
}

/// Appends the list of `KeyValue` at `at` as the members of an open object.
pub fn write_members(scanner: Scanner<'_>, at: usize, depth: u32, out: &mut String) -> Scanned {
    each_item(scanner, at, |pair| {
        separate(out);
        let mut key = r#""""#;
        let mut value_start = None;
        let mut is_written = false;
        let end = each_member(scanner, pair, |name, value| match name {
            "key" if scanner.byte(value) == b'"' && !is_written => {
                let (end, _) = scanner.string(value)?;
                key = &scanner.text[value..end];
                Ok(end)
            }
            "value" if key.len() > 2 && !is_written => {
                is_written = true;
                out.extend([key, ":"]);
                write_value(scanner, value, depth, out)
            }
            _ => {
                value_start = value_start.or(Some(value).filter(|_| name == "value"));
                scanner.value(value, 0)
            }
        })?;
        // The value came before its key, or not at all.
        if !is_written {
            out.extend([key, ":"]);
            match value_start {
                Some(value) => _ = write_value(scanner, value, depth, out)?,
                None => *out += "null",
            }
        }
        Ok(end)
    })
}
