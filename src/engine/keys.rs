//! The keys that have something waiting. A key with nothing waiting has no record.

use std::hash::{BuildHasher, Hasher};

use compact_str::CompactString;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::runs::Bucket;
use super::slab::{NONE, Slab};
use crate::compile::RuleId;
use crate::event::{Event, FieldId, Value};
use crate::hash_table::Table;

pub type KeyId = u32;

#[derive(Debug, Default)]
pub struct Key {
    /// The identity of its values. If there are several, each has its length in front.
    pub text: CompactString,
    rule: RuleId,
    pub hash: u32,
    /// The shared records of its loops, or `NONE`.
    pub reel: u32,
    pub buckets: SmallVec<[Bucket; 2]>,
}

/// How an event spelled its key, since `42` and `"42"` are one key but print differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spelling(u8);

impl Spelling {
    /// Not just text and integers, so the values themselves have to be kept.
    pub const OTHER: Spelling = Spelling(u8::MAX);

    /// The values behind a key's text. Each set bit marks an integer.
    pub fn values(self, text: &str, parts: usize) -> impl Iterator<Item = Value<'_>> {
        let mut rest = text;
        (0..parts).map(move |index| {
            let mut part = rest;
            if let Some((length, after)) = rest.split_once(':').filter(|_| parts > 1) {
                (part, rest) = after.split_at(length.parse().unwrap_or(0));
            }
            if index < 7 && self.0 >> index & 1 == 1 { Value::from_digits(part) } else { Value::Text(part.into()) }
        })
    }
}

/// The text of an event's key, or `None` if it lacks a key field. `room` is used if needed.
#[inline(always)]
pub fn key_of<'a>(event: &Event<'a>, fields: &[FieldId], room: &'a mut String) -> Option<(&'a str, Spelling)> {
    match *fields {
        [] => return Some(("", Spelling::default())),
        [field] => {
            if let Some(text) = event.text_field(field) {
                return Some((text, Spelling::default()));
            }
        }
        _ => {}
    }
    joined_key_of(event, fields, room)
}

#[inline(never)]
fn joined_key_of<'a>(event: &Event<'_>, fields: &[FieldId], room: &'a mut String) -> Option<(&'a str, Spelling)> {
    let spelling = join_key(fields.iter().map(|&field| event.field(field)), room)?;
    Some((room, spelling))
}

/// Makes `text` the text of the key with these values, unless one is missing.
pub fn join_key<'v>(values: impl ExactSizeIterator<Item = Value<'v>>, text: &mut String) -> Option<Spelling> {
    text.clear();
    let (mut spelling, several) = (Spelling::default(), values.len() > 1);
    let mut append = |part: &str| {
        if several {
            text.extend([itoa::Buffer::new().format(part.len()), ":"]);
        }
        text.push_str(part);
    };
    for (index, value) in values.enumerate() {
        match value {
            Value::Missing => return None,
            Value::Text(text) => append(&text),
            Value::Int(integer) if index < 7 => {
                append(itoa::Buffer::new().format(integer));
                spelling.0 |= 1 << index;
            }
            other => {
                append(&other.identity());
                spelling = Spelling::OTHER;
            }
        }
    }
    Some(spelling)
}

#[derive(Debug, Default)]
pub struct Keys {
    pub table: Table,
    pub records: Slab<Key>,
    seed: RandomState,
}

impl Keys {
    #[inline]
    pub fn hash(&self, rule: RuleId, text: &str) -> u32 {
        let mut hasher = self.seed.build_hasher();
        hasher.write(text.as_bytes());
        hasher.write_u32(rule);
        hasher.finish() as u32
    }

    #[inline]
    pub fn find(&self, rule: RuleId, text: &str, hash: u32) -> Option<KeyId> {
        // Some processors are very slow to compare no bytes at the dangling address of an empty text.
        let is_same = |own: &str| if text.is_empty() { own.is_empty() } else { own == text };
        self.table.find(hash, |id| self.records[id].rule == rule && is_same(&self.records[id].text))
    }

    #[inline]
    pub fn belongs_to(&self, id: KeyId, rule: RuleId) -> bool {
        self.records.get(id).is_some_and(|key| key.rule == rule)
    }

    #[inline]
    pub fn insert(&mut self, rule: RuleId, text: &str, hash: u32) -> KeyId {
        let id = self.records.claim();
        let key = &mut self.records[id];
        (key.rule, key.text, key.hash, key.reel) = (rule, text.into(), hash, NONE);
        self.table.insert(hash, id);
        id
    }

    /// Does nothing if the key has gone already.
    #[inline]
    pub fn remove(&mut self, id: KeyId) {
        if self.table.remove(self.records[id].hash, id) {
            (self.records[id].rule, self.records[id].text) = (NONE, CompactString::default());
            self.records.free(id);
        }
    }
}
