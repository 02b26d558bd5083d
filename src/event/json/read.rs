//! Reads values from JSON text.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::event::{PathStep, Value};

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

/// What `path` finds inside `value`. For `a.b`, a nested object is tried before a key with a dot in it.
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
        let Some(inner) = member(&dotted) else { continue };
        let found = find(&inner, &path[position + 1..]);
        if !found.is_missing() {
            return found;
        }
    }
    Value::Missing
}

/// Whether an event starts as every detection does. Others may have a field `events` that means something else.
pub fn starts_as_detection(event: &str) -> bool {
    let after_type = event.strip_prefix(r#"{"type":""#).and_then(|rest| rest.split_once(r#"","began":""#));
    after_type.and_then(|(_, rest)| rest.split_once('"')).is_some_and(|(_, rest)| rest.starts_with(r#","time":""#))
}
