//! A field as its record spells it, and the cell that it becomes.

use std::ops::Deref;

use compact_str::{CompactString, ToCompactString};

use super::colours;
use super::escapes::Escapes;
use super::formats::json::scan::unescape;
use super::number_marks::without_marks;
use super::simd::small_integer;
use crate::compile::settings::DecimalMark;
use crate::event::{Cell, Nanos, TextRange, Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RawField<'t> {
    Missing,
    Bool(bool),
    Int(i64),
    /// It is finite.
    Float(f64),
    Text(&'t str),
    /// A JSON string with escapes, without its quotes.
    Escaped(&'t str),
    /// A number in JSON's syntax.
    Number(&'t str),
    /// A JSON list or object.
    Json(&'t str),
    /// A regular expression's group, whose spelling gives its type.
    Group(&'t str),
    /// A table's cell: the same, with the spellings of spreadsheets too.
    Tabular(&'t str),
    /// A table's cell in which each quote is doubled.
    Doubled(&'t str),
    /// A table's cell that is a number with this decimal mark, and perhaps marks between its thousands.
    Marked(&'t str, DecimalMark),
    /// Text with a format's own escapes.
    Backslashed(&'t str, Escapes),
    /// A JSON list of the bytes of a text.
    Bytes(&'t str),
    /// A time that its format has read.
    Time(Nanos),
}

/// Text that needs no allocation if it is a number's.
pub enum Spelling<'t> {
    Written(&'t str),
    Made(CompactString),
}

impl Deref for Spelling<'_> {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        match self {
            Spelling::Written(text) => text,
            Spelling::Made(text) => text,
        }
    }
}

impl<'t> RawField<'t> {
    /// `text` is one checked JSON value.
    pub fn of_json(text: &'t str) -> RawField<'t> {
        match text.as_bytes()[0] {
            b'"' if text.contains('\\') => RawField::Escaped(&text[1..text.len() - 1]),
            b'"' => RawField::Text(&text[1..text.len() - 1]),
            b'{' | b'[' => RawField::Json(text),
            b'n' => RawField::Missing,
            letter @ (b't' | b'f') => RawField::Bool(letter == b't'),
            _ => RawField::Number(text),
        }
    }

    #[inline(always)]
    pub fn is_missing(&self) -> bool {
        matches!(self, RawField::Missing)
    }

    /// Text itself, or a number's spelling.
    #[inline(always)]
    pub fn text(&self) -> Option<Spelling<'t>> {
        match *self {
            RawField::Text(text)
            | RawField::Number(text)
            | RawField::Group(text)
            | RawField::Tabular(text)
            | RawField::Marked(text, _) => Some(Spelling::Written(text)),
            RawField::Missing | RawField::Bool(_) | RawField::Json(_) | RawField::Time(_) => None,
            RawField::Int(_)
            | RawField::Float(_)
            | RawField::Escaped(_)
            | RawField::Doubled(_)
            | RawField::Backslashed(..)
            | RawField::Bytes(_) => Some(Spelling::Made(self.spell())),
        }
    }

    /// For a field whose values rules tell apart. A cell or a group such as `3.10` becomes text, since as a number it
    /// would be the same key as `3.1`.
    #[inline(always)]
    pub fn keeping_digits(self) -> RawField<'t> {
        match self {
            RawField::Group(text) | RawField::Tabular(text) if loses_digits_as_number(text) => RawField::Text(text),
            other => other,
        }
    }

    /// Appends it as a JSON value.
    pub fn write_json(&self, out: &mut String) {
        match *self {
            RawField::Text(text) => json::write_text(text, out),
            _ => {
                let mut arena = String::new();
                json::write(&self.store(&mut arena).value(&arena), out);
            }
        }
    }

    fn spell(&self) -> CompactString {
        if let RawField::Int(integer) = self {
            return integer.to_compact_string();
        }
        let mut arena = String::new();
        if let RawField::Float(float) = self {
            json::write(&Value::Float(*float), &mut arena);
        } else {
            self.store(&mut arena);
        }
        arena.into()
    }

    /// As [`RawField::store`], with the commonest cells written straight to their place.
    #[inline(always)]
    pub fn store_in(&self, cell: &mut Cell, arena: &mut String) {
        match *self {
            RawField::Missing => {}
            RawField::Int(integer) => *cell = Cell::Int(integer),
            RawField::Text(text) => *cell = Cell::Text(TextRange::store(text, arena)),
            // It is no number, and neither `true` nor `false`.
            RawField::Group(text) if text.starts_with(|first: char| first > '9') && !text.ends_with('e') => {
                *cell = Cell::Text(TextRange::store(text, arena));
            }
            _ => *cell = self.store(arena),
        }
    }

    #[inline(never)]
    pub fn store(&self, arena: &mut String) -> Cell {
        let start = arena.len() as u32;
        let value = match *self {
            RawField::Number(text) | RawField::Group(text) | RawField::Tabular(text)
                if let Some(small) = small_integer(text.as_bytes()) =>
            {
                return Cell::Int(small);
            }
            RawField::Group("true") | RawField::Tabular("true" | "TRUE" | "True") => Value::Bool(true),
            RawField::Group("false") | RawField::Tabular("false" | "FALSE" | "False") => Value::Bool(false),
            RawField::Marked(text, mark) => {
                let plain = without_marks(text, mark).unwrap_or_default();
                return Cell::store(&Value::from_digits(&plain), arena);
            }
            RawField::Number(text) => Value::from_digits(text),
            RawField::Group(text) | RawField::Tabular(text) if is_plain_number(text) => Value::from_digits(text),
            RawField::Tabular(text) if is_scientific(text) => Value::from_digits(text),
            RawField::Text(text) | RawField::Group(text) | RawField::Tabular(text) => {
                return Cell::Text(TextRange::store(text, arena));
            }
            RawField::Escaped(text) => {
                unescape(text, arena);
                return Cell::Text(TextRange { start, end: arena.len() as u32 });
            }
            RawField::Doubled(text) => {
                arena.extend(text.split_inclusive('"').step_by(2));
                return Cell::Text(TextRange { start, end: arena.len() as u32 });
            }
            RawField::Backslashed(text, escapes) => {
                escapes.unescape(text, arena);
                return Cell::Text(TextRange { start, end: arena.len() as u32 });
            }
            RawField::Bytes(list) => {
                let bytes: Vec<u8> = serde_json::from_str(list).unwrap_or_default();
                Value::Text(colours::without_codes(&String::from_utf8_lossy(&bytes)).into())
            }
            RawField::Time(time) => Value::Time(time),
            RawField::Json(text) => Value::Json(text.into()),
            RawField::Missing => Value::Missing,
            RawField::Bool(truth) => Value::Bool(truth),
            RawField::Int(integer) => Value::Int(integer),
            RawField::Float(float) => Value::Float(float),
        };
        Cell::store(&value, arena)
    }
}

pub fn all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The fields as one JSON object.
pub fn object_of<'t>(fields: impl IntoIterator<Item = (impl AsRef<str>, RawField<'t>)>) -> String {
    let mut object = String::new();
    json::write_joined(['{', '}'], fields, &mut object, |(name, field), out| {
        json::write_text(name.as_ref(), out);
        out.push(':');
        field.write_json(out);
    });
    object
}

#[inline(always)]
fn loses_digits_as_number(text: &str) -> bool {
    const LONGEST_EXACT: usize = 16;
    text.starts_with(|first: char| first <= '9')
        && (text.ends_with('0') || text.len() > LONGEST_EXACT)
        && is_plain_number(text)
        && text.contains('.')
}

pub fn is_plain_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    let padded = whole.len() > 1 && whole.starts_with('0');
    !whole.is_empty() && !padded && (rest.is_empty() || rest.strip_prefix('.').is_some_and(all_digits))
}

/// `1.5E+03` or `1e-05`, but not `12e4`, which may well be hexadecimal.
fn is_scientific(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
        && text.split_once(['e', 'E']).is_some_and(|(mantissa, exponent)| {
            let unsigned = exponent.strip_prefix(['+', '-']);
            let is_marked = unsigned.is_some() || mantissa.contains('.');
            is_marked && is_plain_number(mantissa) && exponent.len() < 5 && all_digits(unsigned.unwrap_or(exponent))
        })
}
