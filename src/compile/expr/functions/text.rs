//! The functions on text.

use std::borrow::Cow;

use regex_automata::Input;

use crate::compile::expr::Regex;
use crate::event::{Value, json};

/// A result that is longer is missing, as a number that overflows is. Each `text([…])` or `replace` around another can
/// multiply the length, so a short rule could otherwise fill the memory.
const MAX_BYTES: usize = 16 << 20;

fn text_value(text: impl Into<String>) -> Option<Value<'static>> {
    Some(Value::Text(text.into().into()))
}

pub fn len(value: &Value<'_>) -> Option<Value<'static>> {
    let length = match value {
        Value::Json(text) if text.starts_with('{') => json::members(text)?.len(),
        Value::Json(_) | Value::List(_) => value.items()?.len(),
        _ => value.text()?.chars().count(),
    };
    Some(Value::Int(length as i64))
}

pub fn lower(value: &Value<'_>) -> Option<Value<'static>> {
    Some(Value::Text(value.text()?.to_lowercase().into()))
}

pub fn upper(value: &Value<'_>) -> Option<Value<'static>> {
    Some(Value::Text(value.text()?.to_uppercase().into()))
}

pub fn trim(value: &Value<'_>) -> Option<Value<'static>> {
    text_value(value.text()?.trim())
}

pub fn concat(parts: &[Value<'_>]) -> Option<Value<'static>> {
    let mut text = String::new();
    for part in parts {
        text += &to_text(part)?;
        if text.len() > MAX_BYTES {
            return None;
        }
    }
    Some(Value::Text(text.into()))
}

fn to_text<'a>(value: &'a Value<'_>) -> Option<Cow<'a, str>> {
    match value {
        Value::Missing => None,
        Value::Json(_) | Value::List(_) => Some(json::to_string(value).into()),
        _ => value.text().or_else(|| Some(value.identity())),
    }
}

pub fn split(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let separator = arguments[1].text().filter(|separator| !separator.is_empty())?;
    arguments[0].text()?.split(&*separator).map(text_value).collect::<Option<_>>().map(Value::List)
}

/// It counts characters from 0, or back from the end if the start is negative.
pub fn substring(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let whole_number = |value: &Value<'_>| Some(value.number()?.to_f64()).filter(|number| number.fract() == 0.0);
    let text = arguments[0].text()?;
    let start = whole_number(&arguments[1])?;
    let skipped = if start < 0.0 { text.chars().count().saturating_sub(-start as usize) } else { start as usize };
    let length = match arguments.get(2) {
        Some(length) => whole_number(length).filter(|length| *length >= 0.0)? as usize,
        None => usize::MAX,
    };
    text_value(text.chars().skip(skipped).take(length).collect::<String>())
}

pub fn replace(arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let text = arguments[0].text()?;
    let old = arguments[1].text().filter(|old| !old.is_empty())?;
    let places = text.match_indices(&*old).map(|(start, _)| start..start + old.len());
    replace_places(&text, places, &arguments[2].text()?)
}

pub fn replace_matches(regex: &Regex, arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let text = arguments[0].text()?;
    replace_places(&text, regex.compiled.find_iter(&*text).map(|found| found.range()), &arguments[2].text()?)
}

fn replace_places(
    text: &str,
    places: impl Iterator<Item = std::ops::Range<usize>>,
    new: &str,
) -> Option<Value<'static>> {
    let mut result = String::new();
    let mut copied = 0;
    for place in places {
        result += text.get(copied..place.start)?;
        result += new;
        copied = place.end;
        if result.len() > MAX_BYTES {
            return None;
        }
    }
    text_value(result + text.get(copied..)?)
}

/// The first group of the first match, or all of the match if there is no group.
pub fn extract(regex: &Regex, arguments: &[Value<'_>]) -> Option<Value<'static>> {
    let text = arguments[0].text()?;
    let mut slots = [None; 4];
    regex.compiled.search_slots(&Input::new(&*text), &mut slots)?;
    let group = usize::from(regex.compiled.captures_len() > 1);
    text_value(text.get(slots[2 * group]?.get()..slots[2 * group + 1]?.get())?)
}
