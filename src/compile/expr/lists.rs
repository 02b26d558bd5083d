//! The values that `[*]` and `texts()` gather.

use std::borrow::Cow;

use crate::event::{INPUT_NAME, PathStep, Value, json};

/// What follows a value in a path, from its first `[*]` on. Each `[*]` has an entry, with the steps up to the next.
pub type EachSteps = Vec<Vec<PathStep>>;

/// The values that the steps lead to, as one list. It is missing only if `value` is.
pub fn each(value: &Value<'_>, steps: &[Vec<PathStep>]) -> Value<'static> {
    if value.is_missing() {
        return Value::Missing;
    }
    let mut found = Vec::new();
    gather(value, steps, &mut found);
    Value::List(found)
}

fn gather(value: &Value<'_>, steps: &[Vec<PathStep>], found: &mut Vec<Value<'static>>) {
    let Some((own, later)) = steps.split_first() else { return };
    for item in value.items_or_self().iter() {
        match json::find(item, own) {
            Value::Missing => {}
            inner if later.is_empty() => found.push(inner),
            inner => gather(&inner, later, found),
        }
    }
}

/// Every text in a whole event, at any depth, but not its keys.
///
/// The events that a detection carries are left out, since only a flag or a token decides whether they are there.
pub fn texts(event: Value<'_>) -> Value<'_> {
    match event {
        Value::Json(Cow::Borrowed(object)) => Value::List(texts_in(object)),
        Value::Json(Cow::Owned(object)) => Value::List(texts_in(&object)).into_owned(),
        _ => Value::Missing,
    }
}

fn texts_in(object: &str) -> Vec<Value<'_>> {
    let mut texts = Vec::new();
    let mut depth = 0_usize;
    let mut own_key = "";
    let mut rest = object;
    while let Some(start) = rest.find(['"', '{', '[', '}', ']']) {
        rest = &rest[start..];
        if !rest.starts_with('"') {
            depth = if rest.starts_with(['{', '[']) { depth + 1 } else { depth.saturating_sub(1) };
            rest = &rest[1..];
            continue;
        }
        let quoted;
        (quoted, rest) = rest.split_at(quoted_length(rest));
        let inside = quoted.get(1..quoted.len() - 1).unwrap_or_default();
        if !rest.trim_ascii_start().starts_with(':') {
            if own_key != INPUT_NAME {
                texts.push(if inside.contains('\\') { json::parse(quoted) } else { Value::Text(inside.into()) });
            }
        } else if depth == 1 {
            own_key = inside;
            if own_key == "events" && json::starts_as_detection(object) {
                break;
            }
        }
    }
    texts
}

/// The texts in some JSON, keys too, that it does not spell as they are.
pub fn escaped_texts(json: &str) -> impl Iterator<Item = Value<'_>> {
    let mut rest = if json.contains('\\') { json } else { "" };
    let quoted_texts = std::iter::from_fn(move || {
        let from_quote = &rest[rest.find('"')?..];
        let quoted;
        (quoted, rest) = from_quote.split_at(quoted_length(from_quote));
        Some(quoted)
    });
    quoted_texts.filter(|quoted| quoted.contains('\\')).map(json::parse)
}

/// The length of the JSON string that `text` starts with.
fn quoted_length(text: &str) -> usize {
    let mut at = 1;
    while let Some(found) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text.as_bytes()[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}
