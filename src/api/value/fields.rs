//! The fields that the rules read, taken straight from the caller's value. They are those that its JSON would give.

use std::ops::Range;

use foldhash::HashMap;
use serde::Serialize;
use serde::ser::Error as _;
use serde_json::Error;
use smallvec::SmallVec;

use super::field::{FieldSerializer, Scalar};
use super::json::{BoundedWriter, has_system_time};
use crate::codec::{DecodePlan, MAX_NESTING, RawField, find_in_json};
use crate::event::{Path, PathStep};

/// As JSON, a byte of text takes at most this many, and a field at most this many besides its key and its text.
const JSON_PER_BYTE: usize = 6;
const JSON_PER_FIELD: usize = 24;

#[derive(Clone)]
enum Stored {
    Scalar(RawField<'static>),
    Text(Range<usize>),
    Json(Range<usize>),
}

/// A key that spells the first steps of a path: `a` or `a.b`, for the path `a.b`.
struct PathStart {
    key: usize,
    steps: usize,
}

pub struct Fields {
    /// The number of each key that starts a path.
    keys: HashMap<String, usize>,
    /// For each of the plan's paths, shortest first.
    starts: Vec<Vec<PathStart>>,
    /// By key.
    values: Vec<Stored>,
    text: String,
    json: Vec<u8>,
    /// At least as much as the value would take as JSON.
    size: usize,
    max_size: usize,
}

impl Fields {
    pub fn new(plan: &DecodePlan) -> Fields {
        let mut keys = HashMap::default();
        let starts = plan.paths.iter().map(|path| starts_of(path, &mut keys)).collect();
        Fields {
            values: vec![Stored::Scalar(RawField::Missing); keys.len()],
            keys,
            starts,
            text: String::new(),
            json: Vec::new(),
            size: 0,
            max_size: plan.options.max_record,
        }
    }

    pub(super) fn clear(&mut self) {
        self.values.fill(Stored::Scalar(RawField::Missing));
        self.text.clear();
        self.json.clear();
        self.size = 0;
    }

    /// Whether its lists and objects can be taken as they were written.
    pub(super) fn has_plain_json(&self) -> bool {
        let brackets = memchr::memchr2_iter(b'{', b'[', &self.json).count();
        brackets < MAX_NESTING as usize && !has_system_time(&self.json)
    }

    /// One for each of the plan's paths, from the last value that was read.
    pub fn found(&self, plan: &DecodePlan) -> SmallVec<[RawField<'_>; 16]> {
        let json = str::from_utf8(&self.json).expect("serde_json writes UTF-8");
        let follow = |start: &PathStart, path: &Path| match (&self.values[start.key], &path.0[start.steps..]) {
            (Stored::Json(range), rest) => find_in_json(&json[range.clone()], rest).map(RawField::of_json),
            (Stored::Text(range), []) => Some(RawField::Text(&self.text[range.clone()])),
            (Stored::Scalar(scalar), []) if !scalar.is_missing() => Some(*scalar),
            _ => None,
        };
        let paths = plan.paths.iter().zip(&self.starts);
        paths
            .map(|(path, starts)| starts.iter().find_map(|start| follow(start, path)).unwrap_or(RawField::Missing))
            .collect()
    }

    /// The number of the key, if it starts a path.
    pub(super) fn add_key(&mut self, key: &str) -> Option<usize> {
        self.size += JSON_PER_FIELD + JSON_PER_BYTE * key.len();
        self.keys.get(key).copied()
    }

    pub(super) fn add_map_key(&mut self, key: &(impl Serialize + ?Sized)) -> Result<Option<usize>, Error> {
        let Stored::Text(range) = self.store(key)? else { return Err(Error::custom("the key is not text")) };
        self.size += JSON_PER_FIELD;
        Ok(self.keys.get(&self.text[range]).copied())
    }

    /// A field that no rule reads is serialised too, so that it fails as it would in JSON.
    pub(super) fn add_value(&mut self, key: Option<usize>, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        let stored = self.store(value)?;
        if let Some(key) = key {
            self.values[key] = stored;
        }
        Ok(())
    }

    fn store(&mut self, value: &(impl Serialize + ?Sized)) -> Result<Stored, Error> {
        let text_start = self.text.len();
        let json_start = self.json.len();
        let mut scalar = None;
        let json = &mut serde_json::Serializer::new(BoundedWriter { bytes: &mut self.json, limit: self.max_size });
        value.serialize(FieldSerializer {
            scalar: &mut scalar,
            text: &mut self.text,
            max_text: self.max_size,
            json,
        })?;
        let text = text_start..self.text.len();
        let json = json_start..self.json.len();
        self.size += JSON_PER_BYTE * text.len() + json.len();
        if self.size >= self.max_size {
            return Err(Error::custom("it may be too long"));
        }
        Ok(match scalar {
            Some(Scalar::Missing) => Stored::Scalar(RawField::Missing),
            Some(Scalar::Bool(truth)) => Stored::Scalar(RawField::Bool(truth)),
            Some(Scalar::Int(integer)) => Stored::Scalar(RawField::Int(integer)),
            Some(Scalar::Text) => Stored::Text(text),
            None => Stored::Json(json),
        })
    }
}

/// Adds the keys that are new to `keys`.
fn starts_of(path: &Path, keys: &mut HashMap<String, usize>) -> Vec<PathStart> {
    let mut starts = Vec::new();
    let mut dotted = String::new();
    for (index, step) in path.0.iter().enumerate() {
        let PathStep::Name(name) = step else { break };
        if index > 0 {
            dotted.push('.');
        }
        dotted.push_str(name);
        let next_number = keys.len();
        starts.push(PathStart { key: *keys.entry(dotted.clone()).or_insert(next_number), steps: index + 1 });
    }
    starts
}
