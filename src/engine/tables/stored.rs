//! A value as a table keeps it. Short texts lie in the value itself, so keeping one seldom allocates.

use std::marker::PhantomData;

use compact_str::CompactString;

use crate::engine::state::ids::Id;
use crate::event::{Comparison, Nanos, Number, Value, json};

#[derive(Clone, Debug, Default)]
pub enum Stored {
    #[default]
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Time(Nanos),
    Text(CompactString),
    // These two are boxed, which makes every value a quarter smaller.
    Spelled(Box<(f64, CompactString)>),
    Json(Box<str>),
}

impl Stored {
    #[inline(always)]
    pub fn new(value: &Value<'_>) -> Stored {
        match value {
            Value::Int(integer) => Stored::Int(*integer),
            Value::Float(float) => Stored::Float(*float),
            _ => Stored::of_any(value),
        }
    }

    /// Kept apart, so that storing a number inlines.
    #[inline(never)]
    fn of_any(value: &Value<'_>) -> Stored {
        match value {
            Value::Missing => Stored::Missing,
            Value::Bool(truth) => Stored::Bool(*truth),
            Value::Int(integer) => Stored::Int(*integer),
            Value::Float(float) => Stored::Float(*float),
            Value::Time(time) => Stored::Time(*time),
            Value::Spelled(near, digits) => Stored::Spelled(Box::new((*near, CompactString::new(digits)))),
            Value::Text(text) => Stored::Text(CompactString::new(text)),
            Value::Json(text) => Stored::Json(Box::from(&**text)),
            Value::List(_) => Stored::Json(json::to_string(value).into()),
        }
    }

    #[inline]
    pub fn value(&self) -> Value<'_> {
        match self {
            Stored::Missing => Value::Missing,
            Stored::Bool(truth) => Value::Bool(*truth),
            Stored::Int(integer) => Value::Int(*integer),
            Stored::Float(float) => Value::Float(*float),
            Stored::Time(time) => Value::Time(*time),
            Stored::Spelled(number) => Value::Spelled(number.0, number.1.as_str().into()),
            Stored::Text(text) => Value::Text(text.as_str().into()),
            Stored::Json(text) => Value::Json((&**text).into()),
        }
    }

    #[inline(always)]
    pub fn number(&self) -> Option<Number> {
        match *self {
            Stored::Int(integer) => Some(Number::Int(integer.into())),
            Stored::Float(float) => Some(Number::Float(float)),
            Stored::Spelled(ref number) if number.0.abs() < i64::MAX as f64 => Some(Number::Float(number.0)),
            _ => self.value().number(),
        }
    }

    #[inline]
    pub fn is_same(&self, other: &Stored) -> bool {
        match (self, other) {
            (Stored::Float(a), Stored::Float(b)) => a == b,
            (Stored::Int(a), Stored::Int(b)) => a == b,
            _ => is_same(&self.value(), &other.value()),
        }
    }
}

/// Whether a column that goes from one to the other is unchanged. `1.5` is `1.50`, but not `"1.5"`.
pub fn is_same(old: &Value<'_>, new: &Value<'_>) -> bool {
    let is_text = |value: &Value<'_>| matches!(value, Value::Text(_));
    old == new || is_text(old) == is_text(new) && old.compare(Comparison::Equal, new)
}

/// The same number of items for each record of a slab, all in one list.
#[derive(Debug)]
pub struct PerRecord<I, T> {
    items: Vec<T>,
    width: usize,
    ids: PhantomData<I>,
}

impl<I: Id, T> PerRecord<I, T> {
    pub fn new(width: usize) -> Self {
        PerRecord { items: Vec::new(), width, ids: PhantomData }
    }

    #[inline]
    pub fn of(&self, id: I) -> &[T] {
        &self.items[id.position() * self.width..][..self.width]
    }

    #[inline]
    pub fn of_mut(&mut self, id: I) -> &mut [T] {
        &mut self.items[id.position() * self.width..][..self.width]
    }

    /// `id` is one that has had items, or the next after those.
    #[inline]
    pub fn set(&mut self, id: I, items: impl Iterator<Item = T>) {
        if self.items.len() == id.position() * self.width {
            self.items.extend(items);
        } else {
            self.of_mut(id).iter_mut().zip(items).for_each(|(slot, item)| *slot = item);
        }
    }
}
