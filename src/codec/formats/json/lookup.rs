//! Looks inside JSON that has already been checked.

use std::borrow::Cow;

use super::scan::{Next, NextItem, Scanner, unescape};
use crate::event::PathStep;

pub fn key_text(key: &str, escaped: bool) -> Cow<'_, str> {
    if !escaped {
        return key.into();
    }
    let mut text = String::new();
    unescape(key, &mut text);
    text.into()
}

/// Each key with the text of its value, in order. Anything but an object has none.
pub fn members(text: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let scanner = Scanner { text, spans_lines: true };
    let mut at = 0;
    std::iter::from_fn(move || {
        text.strip_prefix('{')?;
        let Next::Member { key, escaped, value } = scanner.member(at, at == 0).ok()? else { return None };
        at = scanner.value(value, 0).ok()?;
        Some((key_text(&text[key], escaped), &text[value..at]))
    })
}

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let scanner = Scanner { text, spans_lines: true };
    let mut at = 0;
    std::iter::from_fn(move || {
        text.strip_prefix('[')?;
        let NextItem::At(item) = scanner.item(at, at == 0).ok()? else { return None };
        at = scanner.value(item, 0).ok()?;
        Some(&text[item..at])
    })
}

/// How many of the first steps of `path`, joined by dots, spell `key`.
pub fn steps_spelling(mut key: &str, path: &[PathStep]) -> Option<usize> {
    for (position, step) in path.iter().enumerate() {
        let PathStep::Name(name) = step else { break };
        match key.strip_prefix(name.as_str())? {
            "" => return Some(position + 1),
            rest => key = rest.strip_prefix('.')?,
        }
    }
    None
}

/// The text of what `path` finds, unless that is `null`. Of equal keys the last counts, and a nested object goes
/// before a flat dotted key.
pub fn find<'t>(text: &'t str, path: &[PathStep]) -> Option<&'t str> {
    match path {
        [] if text == "null" => None,
        [] => Some(text),
        [PathStep::Index(index), rest @ ..] => find(items(text).nth(*index)?, rest),
        _ => (1..=path.len()).find_map(|steps| {
            let (_, inner) = members(text).filter(|(key, _)| steps_spelling(key, path) == Some(steps)).last()?;
            find(inner, &path[steps..])
        }),
    }
}
