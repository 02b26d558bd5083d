//! A field as its record spells it, and the cell that it becomes.

use std::ops::Deref;

use compact_str::{CompactString, ToCompactString};

use super::formats::json::scan::unescape;
use super::simd::small_integer;
use crate::event::{Cell, TextRange, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RawField<'t> {
    Missing,
    Bool(bool),
    Int(i64),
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
}

#[derive(Clone, Copy, PartialEq)]
pub enum DecimalMark {
    Point,
    /// As between semicolons, where a comma is likely and a point is possible.
    Either,
    Comma,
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
            RawField::Text(text) | RawField::Number(text) | RawField::Group(text) | RawField::Tabular(text) => {
                Some(Spelling::Written(text))
            }
            RawField::Missing | RawField::Bool(_) | RawField::Json(_) => None,
            RawField::Int(_) | RawField::Escaped(_) | RawField::Doubled(_) => Some(Spelling::Made(self.spell())),
        }
    }

    fn spell(&self) -> CompactString {
        if let RawField::Int(integer) = self {
            return integer.to_compact_string();
        }
        let mut arena = String::new();
        self.store(DecimalMark::Point, &mut arena);
        arena.into()
    }

    /// As [`RawField::store`], with the commonest cells written straight to their place.
    #[inline(always)]
    pub fn store_in(&self, cell: &mut Cell, mark: DecimalMark, arena: &mut String) {
        match *self {
            RawField::Missing => {}
            RawField::Int(integer) => *cell = Cell::Int(integer),
            RawField::Text(text) => *cell = Cell::Text(TextRange::store(text, arena)),
            _ => *cell = self.store(mark, arena),
        }
    }

    #[inline(never)]
    pub fn store(&self, mark: DecimalMark, arena: &mut String) -> Cell {
        let start = arena.len() as u32;
        let value = match *self {
            RawField::Number(text) | RawField::Group(text) | RawField::Tabular(text)
                if let Some(small) = small_integer(text.as_bytes()) =>
            {
                return Cell::Int(small);
            }
            RawField::Group("true") | RawField::Tabular("true" | "TRUE" | "True") => Value::Bool(true),
            RawField::Group("false") | RawField::Tabular("false" | "FALSE" | "False") => Value::Bool(false),
            RawField::Tabular(text) if let Some(plain) = with_decimal_point(text, mark) => {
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
            RawField::Json(text) => Value::Json(text.into()),
            RawField::Missing => Value::Missing,
            RawField::Bool(truth) => Value::Bool(truth),
            RawField::Int(integer) => Value::Int(integer),
        };
        Cell::store(&value, arena)
    }
}

fn all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_plain_number(text: &str) -> bool {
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

/// `12,5`, `1.234,5` and `1 234` as JSON spells them.
fn with_decimal_point(text: &str, mark: DecimalMark) -> Option<CompactString> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    if mark == DecimalMark::Point || !unsigned.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    let (whole, fraction) = unsigned.split_once(',').map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    // With no comma, points may as well be those of an address or a version.
    let is_amount = fraction.is_some() || (mark == DecimalMark::Comma && whole.matches('.').count() < 3);
    let mut groups = whole.split(|c| matches!(c, '\u{a0}' | '\u{202f}') || (is_amount && matches!(c, '.' | ' ')));
    let first = groups.next()?;
    let mut plain = CompactString::from(&text[..text.len() - unsigned.len() + first.len()]);
    for group in groups {
        if group.len() != 3 || first.len() > 3 {
            return None;
        }
        plain += group;
    }
    if let Some(fraction) = fraction {
        plain.push('.');
        plain += fraction;
    }
    is_plain_number(&plain).then_some(plain)
}
