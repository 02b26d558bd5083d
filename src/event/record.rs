//! An event as the engine sees it: a header, and one cell for each field of the schema.

use std::borrow::Cow;

use super::{FieldId, Nanos, TypeId, Value, json};

/// A stretch of the text that goes with an event's cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TextRange {
    pub start: u32,
    pub end: u32,
}

impl TextRange {
    /// Appends `text` to `arena` and says where it went.
    #[inline]
    pub fn store(text: &str, arena: &mut String) -> TextRange {
        let start = arena.len() as u32;
        arena.push_str(text);
        TextRange { start, end: arena.len() as u32 }
    }

    #[inline]
    pub fn of(self, arena: &str) -> &str {
        &arena[self.start as usize..self.end as usize]
    }
}

/// A [`Value`] that owns nothing, so that decoding an event allocates nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Cell {
    #[default]
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Spelled(f64, TextRange),
    Text(TextRange),
    Time(Nanos),
    Json(TextRange),
}

impl Cell {
    pub fn store(value: &Value<'_>, arena: &mut String) -> Cell {
        match value {
            Value::Missing => Cell::Missing,
            Value::Bool(truth) => Cell::Bool(*truth),
            Value::Int(integer) => Cell::Int(*integer),
            Value::Float(float) => Cell::Float(*float),
            Value::Time(time) => Cell::Time(*time),
            Value::Spelled(near, digits) => Cell::Spelled(*near, TextRange::store(digits, arena)),
            Value::Text(text) => Cell::Text(TextRange::store(text, arena)),
            Value::Json(text) => Cell::Json(TextRange::store(text, arena)),
            Value::List(_) => Cell::Json(TextRange::store(&json::to_string(value), arena)),
        }
    }

    /// Appends `cells` to `others`, and copies their text from the arena `from` to the arena `to`.
    #[inline(always)]
    pub fn copy_all(cells: &[Cell], from: &str, others: &mut Vec<Cell>, to: &mut String) {
        let start = others.len();
        others.extend(cells.iter().copied());
        for (cell, copy) in cells.iter().zip(&mut others[start..]) {
            match *cell {
                Cell::Text(range) => *copy = Cell::Text(TextRange::store(range.of(from), to)),
                Cell::Json(range) => *copy = Cell::Json(TextRange::store(range.of(from), to)),
                Cell::Spelled(near, range) => *copy = Cell::Spelled(near, TextRange::store(range.of(from), to)),
                _ => {}
            }
        }
    }

    #[inline]
    pub fn value(self, arena: &str) -> Value<'_> {
        match self {
            Cell::Missing => Value::Missing,
            Cell::Bool(truth) => Value::Bool(truth),
            Cell::Int(integer) => Value::Int(integer),
            Cell::Float(float) => Value::Float(float),
            Cell::Time(time) => Value::Time(time),
            Cell::Spelled(near, range) => Value::Spelled(near, Cow::Borrowed(range.of(arena))),
            Cell::Text(range) => Value::Text(Cow::Borrowed(range.of(arena))),
            Cell::Json(range) => Value::Json(Cow::Borrowed(range.of(arena))),
        }
    }
}

/// Where a record came from. Line 0 means that it came from no line, as a derived event does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub input: u32,
    pub line: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub kind: TypeId,
    pub began: Nanos,
    pub time: Nanos,
    /// It is a detection or a `sys.` event: `any` and `select strict` do not see it.
    pub derived: bool,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub header: Header,
    pub cells: &'a [Cell],
    pub text: &'a str,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn field(&self, id: FieldId) -> Value<'a> {
        self.cells[id.index()].value(self.text)
    }

    /// The field, if it is text.
    #[inline]
    pub fn text_field(&self, id: FieldId) -> Option<&'a str> {
        if let Cell::Text(range) = self.cells[id.index()] { Some(range.of(self.text)) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct OwnedEvent {
    pub header: Header,
    pub cells: Vec<Cell>,
    pub text: String,
}

impl OwnedEvent {
    /// `values` has one entry for each field of the schema.
    pub fn new<'v>(header: Header, values: impl IntoIterator<Item = Value<'v>>) -> OwnedEvent {
        let mut text = String::new();
        let cells = values.into_iter().map(|value| Cell::store(&value, &mut text)).collect();
        OwnedEvent { header, cells, text }
    }

    pub fn view(&self) -> Event<'_> {
        Event { header: self.header, cells: &self.cells, text: &self.text }
    }
}
