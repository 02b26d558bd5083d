//! Values to and from JSON text, away from the hot path.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::value::RawValue;

use super::number::format_float;
use super::time::format_time;
use super::{PathStep, Value};

/// The value of one valid JSON text.
pub fn parse(text: &str) -> Value<'_> {
    match text.as_bytes().first() {
        None | Some(b'n') => Value::Missing,
        Some(b't') => Value::Bool(true),
        Some(b'f') => Value::Bool(false),
        Some(b'[' | b'{') => Value::Json(text.into()),
        Some(b'"') => serde_json::from_str(text).map_or(Value::Missing, |text: String| Value::Text(text.into())),
        Some(_) => Value::from_digits(text),
    }
}

pub fn items(list: &str) -> Option<Vec<Value<'_>>> {
    let items: Vec<&RawValue> = serde_json::from_str(list).ok()?;
    Some(items.into_iter().map(|item| parse(item.get())).collect())
}

pub fn members(object: &str) -> Option<BTreeMap<String, Value<'_>>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    Some(members.into_iter().map(|(name, value)| (name, parse(value.get()))).collect())
}

/// What `path` finds inside `value`. A nested object goes before a flat dotted key.
pub fn find(value: &Value<'_>, path: &[PathStep]) -> Value<'static> {
    match (path, value) {
        ([], _) => value.clone().into_owned(),
        ([PathStep::Index(index), rest @ ..], _) => {
            let found = value.items().and_then(|items| Some(find(items.get(*index)?, rest)));
            found.unwrap_or_default()
        }
        (_, Value::Json(text)) => {
            let members = members(text).unwrap_or_default();
            find_member(path, |name| members.get(name).map(Value::borrowed))
        }
        _ => Value::Missing,
    }
}

/// What `path` finds in an object whose members `member` looks up.
pub fn find_member<'a>(path: &[PathStep], member: impl Fn(&str) -> Option<Value<'a>>) -> Value<'static> {
    let mut dotted = String::new();
    for (position, step) in path.iter().enumerate() {
        let PathStep::Name(name) = step else { break };
        if position > 0 {
            dotted.push('.');
        }
        dotted += name;
        let found = member(&dotted).map(|inner| find(&inner, &path[position + 1..]));
        if let Some(found) = found.filter(|found| !found.is_missing()) {
            return found;
        }
    }
    Value::Missing
}

pub fn write_text(text: &str, out: &mut String) {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        out.extend(["\"", text, "\""]);
    } else {
        *out += &serde_json::Value::from(text).to_string();
    }
}

/// Appends `value` as JSON, on one line.
pub fn write(value: &Value<'_>, out: &mut String) {
    match value {
        Value::Missing => *out += "null",
        Value::Bool(truth) => *out += if *truth { "true" } else { "false" },
        Value::Int(integer) => *out += itoa::Buffer::new().format(*integer),
        Value::Float(float) => *out += &format_float(*float),
        Value::Spelled(_, digits) => *out += digits,
        Value::Text(text) => write_text(text, out),
        Value::Time(time) => write_text(&format_time(*time), out),
        Value::Json(text) => write_compact(text, out),
        Value::List(items) => write_joined(['[', ']'], items, out, write),
    }
}

pub fn write_joined<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut write_item: impl FnMut(T, &mut String),
) {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        write_item(item, out);
    }
    out.push(close);
}

/// Appends valid JSON without the white space between its tokens.
fn write_compact(text: &str, out: &mut String) {
    let (mut quoted, mut escaped) = (false, false);
    out.extend(text.chars().filter(|&character| {
        quoted ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        quoted || !character.is_ascii_whitespace()
    }));
}

pub fn to_string(value: &Value<'_>) -> String {
    let mut out = String::new();
    write(value, &mut out);
    out
}

/// One spelling for each value: members sorted, escapes and numbers normalised.
pub fn canonical(value: &Value<'_>) -> String {
    fn write_canonical(value: &Value<'_>, out: &mut String) {
        if let Some(items) = value.items() {
            return write_joined(['[', ']'], items.iter(), out, write_canonical);
        }
        match value {
            Value::Json(text) => {
                write_joined(['{', '}'], members(text).unwrap_or_default(), out, |(name, member), out| {
                    write_text(&name, out);
                    out.push(':');
                    write_canonical(&member, out);
                });
            }
            Value::Spelled(..) => *out += &value.identity(),
            _ => write(value, out),
        }
    }
    let mut out = String::new();
    write_canonical(value, &mut out);
    out
}

/// Control characters, and those that reorder or break a line.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with what a terminal would act on written as JSON's escapes.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut out = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        match character {
            '\n' => out += "\\n",
            '\r' => out += "\\r",
            '\t' => out += "\\t",
            _ if is_unsafe(character) => _ = write!(out, "\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out.into()
}

/// Whether it starts as an object does, or a list of them.
pub fn starts_as_json(bytes: &[u8]) -> bool {
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]),
        start => start.starts_with(b"{"),
    }
}
