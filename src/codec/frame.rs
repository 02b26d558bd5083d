//! Events that are held in columns, as in a data frame.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::Offset;

use crate::event::{Value, json};

/// The name of an input that is a frame. Its lines are its rows, which users count from 0.
pub const FRAME: &str = "(frame)";

/// A table of events, with a row for each. A column is read only if the rules need it.
pub trait Frame: Sync {
    /// The names of its columns, in order.
    fn columns(&self) -> &[String];

    /// How many rows it has.
    fn row_count(&self) -> usize;

    /// Appends the value that each of these rows has in the column at this position.
    fn read<'f>(&'f self, column: usize, rows: Range<usize>, values: &mut Vec<Field<'f>>);
}

/// One value of a [`Frame`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Field<'f> {
    /// As an absent field, or JSON's `null`.
    #[default]
    Missing,
    /// A truth.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// One that is not finite counts as missing.
    Float(f64),
    /// A text.
    Text(Cow<'f, str>),
    /// An instant, in nanoseconds since 1970.
    Time(i64),
    /// The same for a time that has no zone, as if it were in UTC. It is read in the rules' `timezone`.
    LocalTime(i64),
    /// Any JSON value: a list, an object, or a number that has to keep its digits.
    Json(Cow<'f, str>),
}

impl Field<'_> {
    /// Appends it as a JSON value. A time is written as ISO text.
    pub fn write_json(&self, out: &mut String) {
        match self {
            Field::Bool(truth) => json::write(&Value::Bool(*truth), out),
            Field::Int(integer) => json::write(&Value::Int(*integer), out),
            Field::Float(float) if float.is_finite() => json::write(&Value::Float(*float), out),
            Field::Missing | Field::Float(_) => json::write(&Value::Missing, out),
            Field::Text(text) => json::write_text(text, out),
            Field::Time(time) => json::write(&Value::Time(*time), out),
            Field::LocalTime(time) => json::write_text(&civil_time(*time).to_string(), out),
            Field::Json(text) => out.push_str(text),
        }
    }
}

pub(super) fn civil_time(local_time: i64) -> jiff::civil::DateTime {
    Offset::UTC.to_datetime(timestamp(local_time))
}

pub(super) fn timestamp(time: i64) -> Timestamp {
    Timestamp::from_nanosecond(time.into()).expect("64 bits are within its range")
}

/// One event's fields, as a frame of one row.
pub struct OneRow<'f> {
    pub names: Vec<String>,
    pub values: Vec<Field<'f>>,
}

impl Frame for OneRow<'_> {
    fn columns(&self) -> &[String] {
        &self.names
    }

    fn row_count(&self) -> usize {
        1
    }

    fn read<'f>(&'f self, column: usize, rows: Range<usize>, values: &mut Vec<Field<'f>>) {
        values.extend(rows.map(|_| self.values[column].clone()));
    }
}
