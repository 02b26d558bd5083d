//! A stretch of the log. Its events share one buffer, and it never changes once it is sealed.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;

use super::turns::{Release, Timing};
use crate::codec::{Crossing, JsonEvent};
use crate::event::{Nanos, Value, json};

/// An event's place in the log, from 1.
pub type Seq = u64;

/// Where an event came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Input,
    /// A `sys.` event that the rules or a pattern were given.
    Report,
    /// A `sys.` event that no rule or pattern named, whose time is the wall's.
    Notice,
    /// Made by a rule.
    Derived,
    /// Made by the subscribers' pattern with this key, and shown only to its subscribers.
    Match(Arc<str>),
    /// A table's. It is logged only while somebody names the table, and is shown only to those.
    Change,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// Empty for a record with no type.
    pub name: CompactString,
    pub class: Class,
    pub timing: Timing,
    /// Present for input that another broker sent.
    pub crossing: Option<Arc<Crossing>>,
}

impl Kind {
    /// Whether a rule made it, here or at a linked broker.
    pub fn is_detection(&self) -> bool {
        self.class == Class::Derived || self.crossing.as_ref().is_some_and(|crossing| crossing.is_detection)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// Where its JSON ends in the text. It starts where the one before ends.
    pub end: u32,
    /// A position in `kinds`.
    pub kind: u32,
    pub began: Nanos,
    pub time: Nanos,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Segment {
    pub first: Seq,
    /// The wall time by which its age is reckoned.
    pub sealed: Nanos,
    pub kinds: Vec<Kind>,
    pub entries: Vec<Entry>,
    pub text: String,
    /// Those that came before its entries, in order.
    pub releases: Vec<Release>,
    /// By row, each event's number at its origin. It ends with the last that came over a link.
    pub origin_seqs: Vec<Seq>,
    /// The broker's clock had got at least this far when it was sealed.
    pub clock: Option<Nanos>,
}

impl Segment {
    pub fn seqs(&self) -> Range<Seq> {
        self.first..self.first + self.entries.len() as Seq
    }

    #[inline]
    pub fn kind(&self, row: usize) -> &Kind {
        &self.kinds[self.entries[row].kind as usize]
    }

    #[inline]
    pub fn json(&self, row: usize) -> &str {
        let start = row.checked_sub(1).map_or(0, |before| self.entries[before].end);
        &self.text[start as usize..self.entries[row].end as usize]
    }

    #[inline]
    pub fn record(&self, row: usize) -> JsonEvent<'_> {
        let Entry { began, time, .. } = self.entries[row];
        JsonEvent { name: &self.kind(row).name, began, time, json: self.json(row) }
    }

    /// A copy in which no event has a line end, since subscribers get one event a line.
    #[cold]
    pub(super) fn with_one_line_each(&self) -> Segment {
        let mut copy = Segment { text: String::new(), ..self.clone() };
        for (row, entry) in copy.entries.iter_mut().enumerate() {
            match self.json(row) {
                text if text.contains(['\n', '\r']) => json::write(&Value::Json(text.into()), &mut copy.text),
                text => copy.text.push_str(text),
            }
            entry.end = copy.text.len() as u32;
        }
        copy.text.shrink_to_fit();
        copy
    }

    /// The memory that it takes, with an allowance for its allocations.
    pub fn size(&self) -> usize {
        let lists = size_of_val(&self.kinds[..]) + size_of_val(&self.entries[..]) + size_of_val(&self.releases[..]);
        size_of::<Segment>() + 96 + lists + size_of_val(&self.origin_seqs[..]) + self.text.len()
    }
}
