//! The envelope of everything that a cluster stores, and an event's fields as they travel.
//!
//! Bytes: `CTB`, one byte of version, then postcard. The version covers every serialised type in `cluster`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::SnapshotError;
use crate::event::{Cell, Nanos, Value};

const MAGIC: &[u8; 3] = b"CTB";
const VERSION: u8 = 1;
/// Nothing is counted this far, and counting on from here cannot overflow.
pub const MAX_COUNT: u64 = 1 << 62;

/// Why a task cannot go on from where it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Broken(pub String);

impl fmt::Display for Broken {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl From<SnapshotError> for Broken {
    fn from(error: SnapshotError) -> Broken {
        Broken(error.to_string())
    }
}

impl From<postcard::Error> for Broken {
    fn from(error: postcard::Error) -> Broken {
        Broken(format!("a message of the cluster's own is damaged: {error}"))
    }
}

impl Broken {
    pub fn inconsistent_checkpoint() -> Broken {
        Broken("a checkpoint is damaged: its parts do not agree with each other or with its rules".into())
    }
}

pub fn append(value: &impl Serialize, bytes: &mut Vec<u8>) {
    postcard::to_io(value, bytes).expect("a vector takes any bytes");
}

pub fn seal(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &[VERSION]].concat();
    append(value, &mut bytes);
    bytes
}

pub fn is_sealed(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub fn unseal<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Broken> {
    match bytes.strip_prefix(MAGIC) {
        Some([VERSION, body @ ..]) => Ok(postcard::from_bytes(body)?),
        Some([version, ..]) => Err(Broken(format!(
            "the cluster stores format version {version}, and this build reads {VERSION}; use a newer Cantab"
        ))),
        _ => Err(Broken("something other than a worker has published to one of the cluster's own subjects".into())),
    }
}

/// An event apart from its time. Its type and fields are numbered in the order of their names, which no change to
/// the compiler can disturb.
#[derive(Serialize, Deserialize)]
pub struct Cargo<'a> {
    /// The rules that it is for, in running order.
    pub rules: Vec<u32>,
    pub kind: u32,
    pub derived: bool,
    pub began: Nanos,
    #[serde(borrow)]
    pub fields: Vec<Field<'a>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Field<'a> {
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Spelled(f64, &'a str),
    Text(&'a str),
    Time(Nanos),
    Json(&'a str),
}

impl<'a> Field<'a> {
    pub fn of(cell: Cell, text: &'a str) -> Field<'a> {
        match cell {
            Cell::Missing => Field::Missing,
            Cell::Bool(truth) => Field::Bool(truth),
            Cell::Int(integer) => Field::Int(integer),
            Cell::Float(float) => Field::Float(float),
            Cell::Spelled(near, range) => Field::Spelled(near, range.of(text)),
            Cell::Text(range) => Field::Text(range.of(text)),
            Cell::Time(time) => Field::Time(time),
            Cell::Json(range) => Field::Json(range.of(text)),
        }
    }

    pub fn value(self) -> Value<'a> {
        match self {
            Field::Missing => Value::Missing,
            Field::Bool(truth) => Value::Bool(truth),
            Field::Int(integer) => Value::Int(integer),
            Field::Float(float) => Value::Float(float),
            Field::Spelled(near, digits) => Value::Spelled(near, digits.into()),
            Field::Text(text) => Value::Text(text.into()),
            Field::Time(time) => Value::Time(time),
            Field::Json(text) => Value::Json(text.into()),
        }
    }
}
