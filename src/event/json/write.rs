//! Writes values as JSON text.

use super::read::members;
use crate::event::Value;
use crate::event::number::format_float;
use crate::event::time::format_time;

/// Appends `text` as a JSON string.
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

/// Appends the items between brackets, with commas.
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
    out.reserve(text.len());
    let mut in_string = false;
    let mut escaped = false;
    for character in text.chars() {
        if character == '"' && !escaped {
            in_string = !in_string;
        }
        escaped = character == '\\' && !escaped;
        if in_string || !character.is_ascii_whitespace() {
            out.push(character);
        }
    }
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
