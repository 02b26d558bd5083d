//! A key as one piece of text, which is equal just for equal keys.
//!
//! The text is the identity of each value. If there are several, each has its length and a colon in front.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::compile::expr::StepBudget;
use crate::compile::rule::KeyPart;
use crate::engine::scope::EventScope;
use crate::event::{Event, Value};

/// The parts of a key after these have no bit in [`KeyTypes`].
const MARKED_PARTS: usize = 7;

/// The key of one event.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventKey<'a> {
    pub text: &'a str,
    pub types: KeyTypes,
}

/// Which parts of a key were integers, a bit for each. `42` and `"42"` are one key, but print differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyTypes(u8);

impl KeyTypes {
    /// Not just text and integers, so the values themselves have to be kept.
    pub const OTHER: KeyTypes = KeyTypes(u8::MAX);

    /// The values behind a key's text.
    pub fn values(self, text: &str, parts: usize) -> impl Iterator<Item = Value<'_>> {
        let mut rest = text;
        (0..parts).map(move |index| {
            let mut part = rest;
            if parts > 1
                && let Some((length, after)) = rest.split_once(':')
            {
                (part, rest) = after.split_at(length.parse().unwrap_or(0));
            }
            if self.is_integer(index) { Value::from_digits(part) } else { Value::Text(part.into()) }
        })
    }

    fn is_integer(self, part: usize) -> bool {
        part < MARKED_PARTS && self.0 & (1 << part) != 0
    }
}

/// The identity of each part of a key's text.
pub fn key_parts(key: &str, parts: usize) -> impl Iterator<Item = Value<'_>> {
    KeyTypes::default().values(key, parts)
}

/// Part by part: whole numbers by size, and then all else as text.
pub fn key_order(one: &str, other: &str, parts: usize) -> Ordering {
    fn rank(part: Value<'_>) -> (Result<i64, ()>, Cow<'_, str>) {
        let text = if let Value::Text(text) = part { text } else { Cow::default() };
        (text.parse().map_err(|_| ()), text)
    }
    key_parts(one, parts).map(rank).cmp(key_parts(other, parts).map(rank))
}

/// The text that identifies an event's key, or `None` if a part is missing. `buffer` is working space.
#[inline(always)]
pub fn key_text<'a>(event: &Event<'a>, parts: &[KeyPart], buffer: &'a mut String) -> Option<&'a str> {
    key_of(event, parts, buffer, || None).map(|key| key.text)
}

/// An event's key, or `None` if a part is missing. `buffer` holds the text unless that is simply one field's.
#[inline(always)]
pub fn key_of<'a, 'b>(
    event: &Event<'a>,
    parts: &[KeyPart],
    buffer: &'a mut String,
    step_budget: impl FnOnce() -> Option<&'b StepBudget>,
) -> Option<EventKey<'a>> {
    match *parts {
        [] => return Some(EventKey::default()),
        [KeyPart::Field(field)] => {
            if let Some(text) = event.text_field(field) {
                return Some(EventKey { text, types: KeyTypes::default() });
            }
        }
        _ => {}
    }
    joined_key_of(&EventScope { step_budget: step_budget(), ..EventScope::of(event) }, parts, buffer)
}

#[inline(never)]
fn joined_key_of<'a>(event: &EventScope<'_>, parts: &[KeyPart], buffer: &'a mut String) -> Option<EventKey<'a>> {
    let types = join_key(parts.iter().map(|part| part.value(event)), buffer)?;
    Some(EventKey { text: buffer, types })
}

/// Makes `text` the text of the key with these values. Gives `None` if one is missing.
pub fn join_key<'v>(values: impl ExactSizeIterator<Item = Value<'v>>, text: &mut String) -> Option<KeyTypes> {
    text.clear();
    let mut types = KeyTypes::default();
    let has_several_parts = values.len() > 1;
    let mut append = |part: &str| {
        if has_several_parts {
            text.push_str(itoa::Buffer::new().format(part.len()));
            text.push(':');
        }
        text.push_str(part);
    };
    for (index, value) in values.enumerate() {
        match value {
            Value::Missing => return None,
            Value::Text(text) => append(&text),
            Value::Int(integer) if index < MARKED_PARTS => {
                append(itoa::Buffer::new().format(integer));
                types.0 |= 1 << index;
            }
            other => {
                append(&other.identity());
                types = KeyTypes::OTHER;
            }
        }
    }
    Some(types)
}
