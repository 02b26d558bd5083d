//! The stored form of an engine's state. It speaks of patterns and events, not of states and
//! slabs, so the engine can change under it. These types never change: a new version gets new ones,
//! and a migration from these.
//!
//! Bytes: `CANTABST`, the version and the CRC-32 of the rest (both little-endian `u32`), then
//! [`Snapshot`] in postcard's encoding. From version 2, a list follows: the margin of each look-behind,
//! rule by rule. From version 3, two more do: the earlier texts, and each rule's edition.
//! From version 4, two more: each rule's count of bad limits with its open periods, and the totals of each attempt that
//! has any, with its index among those of all rules.
//! From version 5, a list of the time zone of each text, the current one last, and one of the rows of each rule
//! that is a table. From version 6, a segment can be a slice.
//! Times are nanoseconds since the epoch. Atoms and durations are numbered from 0 within their rule.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::table_format::SavedTable;
use crate::event::{Path, PathStep, Value};

const MAGIC: &[u8; 8] = b"CANTABST";
/// Where the checksum lies, after the magic and the version. The body follows it.
const CHECKSUM: Range<usize> = 12..16;

/// Why saved state cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("this is not saved Cantab state")]
    NotASnapshot,
    #[error(
        "the saved state has format version {version}, and this build reads up to {}; use a newer Cantab",
        Snapshot::VERSION
    )]
    Newer { version: u32 },
    #[error("the saved state is damaged: {0}; restore it from a copy")]
    Damaged(&'static str),
}

/// The name and text of each rule file, from which a later build works out what each rule meant.
pub(super) type SavedSources = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub(super) sources: SavedSources,
    /// The texts of earlier versions with their editions, the oldest first. Stored in a list of its own.
    #[serde(skip)]
    pub(super) earlier: Vec<(u64, SavedSources)>,
    /// That of each earlier text, and then of the current one. Stored in a list of its own.
    #[serde(skip)]
    pub(super) zones: Vec<Option<String>>,
    pub(super) clock: i64,
    pub(super) rules: Vec<SavedRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedRule {
    pub name: String,
    /// Present for an earlier version. Stored in the list of editions.
    #[serde(skip)]
    pub edition: Option<u64>,
    /// Detections, suppressed, keyless, ended by a detection, dropped.
    pub counts: [u64; 5],
    /// These two are stored in a list of their own.
    #[serde(skip)]
    pub bad_limits: u64,
    #[serde(skip)]
    pub periods: Vec<SavedPeriod>,
    /// Stored in the list of tables.
    #[serde(skip)]
    pub table: Option<Box<SavedTable>>,
    pub last_overflow: Option<i64>,
    pub seen_intervals: bool,
    pub look_behinds: Vec<SavedKeyTimes>,
    pub suppressions: Option<SavedKeyTimes>,
    /// The path of the field that each of an event's values belongs to.
    pub fields: Vec<Vec<SavedStep>>,
    /// In the order seen.
    pub events: Vec<SavedEvent>,
    /// Places in the pattern, as `compile::automaton::stored_name` spells them.
    pub stored_names: Vec<String>,
    /// Takes of one key that many runs have in common.
    pub sequences: Vec<Vec<SavedTake>>,
    /// The oldest first.
    pub attempts: Vec<SavedAttempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedKeyTimes {
    /// The identity of each part of a key, and the key's time.
    pub times: Vec<(Vec<String>, i64)>,
    pub forgotten_until: i64,
    pub after_sweep: u64,
    /// Stored in the list of margins.
    #[serde(skip)]
    pub margin: i64,
}

/// A period that is open, and the keys that have had their attempt in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedPeriod {
    pub since: i64,
    pub end: i64,
    /// The identity of each part of each key.
    pub keys: Vec<Vec<String>>,
}

/// What an attempt knows of the events that it has taken, most of which it has not kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedTotals {
    /// By label.
    pub counts: Vec<u64>,
    /// In the order of the rule's `where` conditions and then its `emit`.
    pub aggregates: Vec<SavedAggregate>,
    pub needs_latest: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedAggregate {
    pub count: i64,
    pub integers: i128,
    /// Their sum, and what rounding has lost from it.
    pub floats: Option<(f64, f64)>,
    pub mean: f64,
    /// The sum of the squared distances from the mean.
    pub squares: f64,
    /// The first, last, least or greatest value.
    pub chosen: SavedValue,
    pub items: Vec<SavedValue>,
    /// The identities of the distinct values.
    pub seen: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedEvent {
    pub time: i64,
    /// How long before `time` it began.
    pub length: i64,
    pub values: Vec<SavedValue>,
}

/// An event's index, and the atom that took it.
pub(super) type SavedTake = (u32, u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedAttempt {
    pub first_event: u32,
    pub key: Vec<SavedValue>,
    pub state: SavedState,
    /// Stored in the list of totals.
    #[serde(skip)]
    pub totals: Option<Box<SavedTotals>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedState {
    Runs(Vec<SavedRun>),
    /// Under `select any`: every run that starts with the first event and goes on through the
    /// listed events of this attempt and of the key's later ones. Each event has a bit for each
    /// atom that it fits; a `disjoint` detection has cleared the bits that would take its events.
    Combinations {
        first_fits: u64,
        later: Vec<(u32, u64)>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedRun {
    /// What it has taken, oldest first.
    pub taken: Vec<SavedSegment>,
    pub paths: Vec<SavedPath>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedSegment {
    One(SavedTake),
    /// Of the sequence of all that a loop has taken for the key.
    Range {
        sequence: u32,
        start: u32,
        length: u32,
    },
    /// Of any other sequence.
    Slice {
        sequence: u32,
        start: u32,
        length: u32,
    },
}

/// One branch on which a run may go on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedPath {
    pub stored_name: u32,
    /// In the stored name's order: when each window, timer and floor began, or a limit ends, and each count so far.
    pub values: Vec<i64>,
    /// An id for each choice in the stored name, shared by rivals. 0 if it is decided.
    pub choices: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedStep {
    Name(String),
    Index(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedValue {
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Digits(f64, String),
    Text(String),
    Time(i64),
    Json(String),
}

impl Snapshot {
    pub const VERSION: u32 = 6;

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = [&MAGIC[..], &Snapshot::VERSION.to_le_bytes(), &[0; 4]].concat();
        let margins: Vec<i64> =
            self.rules.iter().flat_map(|rule| &rule.look_behinds).map(|times| times.margin).collect();
        let editions: Vec<Option<u64>> = self.rules.iter().map(|rule| rule.edition).collect();
        let of_rules: Vec<_> = self.rules.iter().map(|rule| (rule.bad_limits, &rule.periods)).collect();
        let attempts = self.rules.iter().flat_map(|rule| &rule.attempts).enumerate();
        let totals: Vec<_> = attempts.filter_map(|(index, attempt)| Some((index, attempt.totals.as_ref()?))).collect();
        let tables: Vec<_> = self.rules.iter().map(|rule| &rule.table).collect();
        let body = (self, margins, &self.earlier, editions, of_rules, totals, &self.zones, tables);
        let mut bytes = postcard::to_extend(&body, header).expect("a vector takes any bytes");
        let checksum = crc32fast::hash(&bytes[CHECKSUM.end..]);
        bytes[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Snapshot, SnapshotError> {
        let rest = bytes.strip_prefix(MAGIC).ok_or(SnapshotError::NotASnapshot)?;
        let cut_short = SnapshotError::Damaged("it is cut short");
        let (version, rest) = rest.split_first_chunk().ok_or(cut_short.clone())?;
        let (checksum, body) = rest.split_first_chunk().ok_or(cut_short)?;
        let version = u32::from_le_bytes(*version);
        if version > Snapshot::VERSION {
            return Err(SnapshotError::Newer { version });
        }
        if version == 0 || u32::from_le_bytes(*checksum) != crc32fast::hash(body) {
            return Err(SnapshotError::Damaged("its checksum is wrong"));
        }
        Snapshot::decode(version, body)
            .map(|(snapshot, _)| snapshot)
            .ok_or(SnapshotError::Damaged("it does not decode"))
    }

    /// Also gives the bytes that follow it.
    pub fn decode(version: u32, body: &[u8]) -> Option<(Snapshot, &[u8])> {
        let (mut snapshot, rest) = postcard::take_from_bytes::<Snapshot>(body).ok()?;
        let (margins, mut rest): (Vec<i64>, _) =
            if version == 1 { (Vec::new(), rest) } else { postcard::take_from_bytes(rest).ok()? };
        if version >= 3 {
            let editions: Vec<Option<u64>>;
            ((snapshot.earlier, editions), rest) = postcard::take_from_bytes(rest).ok()?;
            for (rule, edition) in snapshot.rules.iter_mut().zip(editions) {
                rule.edition = edition;
            }
        }
        if version >= 4 {
            rest = snapshot.decode_periods_and_totals(rest)?;
        }
        if version >= 5 {
            let tables: Vec<Option<Box<SavedTable>>>;
            ((snapshot.zones, tables), rest) = postcard::take_from_bytes(rest).ok()?;
            for (rule, table) in snapshot.rules.iter_mut().zip(tables) {
                rule.table = table;
            }
        }
        let mut margins = margins.into_iter();
        for rule in &mut snapshot.rules {
            for key_times in &mut rule.look_behinds {
                key_times.margin = match version {
                    // Version 1 does not say how long the intervals were.
                    1 if rule.seen_intervals => i64::MAX,
                    1 => 0,
                    _ => margins.next().filter(|margin| *margin >= 0)?,
                };
            }
        }
        Some((snapshot, rest))
    }

    fn decode_periods_and_totals<'b>(&mut self, bytes: &'b [u8]) -> Option<&'b [u8]> {
        let (of_rules, rest): (Vec<(u64, Vec<SavedPeriod>)>, _) = postcard::take_from_bytes(bytes).ok()?;
        let (totals, rest): (Vec<(usize, Box<SavedTotals>)>, _) = postcard::take_from_bytes(rest).ok()?;
        for (rule, own) in self.rules.iter_mut().zip(of_rules) {
            (rule.bad_limits, rule.periods) = own;
        }
        let mut attempts = self.rules.iter_mut().flat_map(|rule| &mut rule.attempts).enumerate();
        for (wanted, own) in totals {
            attempts.find(|(index, _)| *index == wanted)?.1.totals = Some(own);
        }
        Some(rest)
    }

    /// The rules that `pick` chooses, by snapshot and name, from engines with one program and one clock.
    pub fn gather(parts: &[Snapshot], pick: impl Fn(usize, &str) -> bool) -> Snapshot {
        let mut rules = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            rules.extend(part.rules.iter().filter(|rule| pick(index, &rule.name)).cloned());
        }
        let Snapshot { sources, earlier, zones, clock, .. } = &parts[0];
        Snapshot { sources: sources.clone(), earlier: earlier.clone(), zones: zones.clone(), clock: *clock, rules }
    }

    /// Everything up to this time had been applied, if anything had.
    pub fn clock(&self) -> Option<i64> {
        if self.clock == i64::MIN { None } else { Some(self.clock) }
    }
}

impl SavedStep {
    pub fn of(path: &Path) -> Vec<SavedStep> {
        let step = |step: &PathStep| match step {
            PathStep::Name(name) => SavedStep::Name(name.clone()),
            PathStep::Index(index) => SavedStep::Index(*index as u64),
        };
        path.0.iter().map(step).collect()
    }
}

impl SavedValue {
    pub fn of(value: Value<'_>) -> SavedValue {
        match value {
            Value::Missing => SavedValue::Missing,
            Value::Bool(truth) => SavedValue::Bool(truth),
            Value::Int(integer) => SavedValue::Int(integer),
            Value::Float(float) => SavedValue::Float(float),
            Value::Spelled(near, digits) => SavedValue::Digits(near, digits.into()),
            Value::Text(text) => SavedValue::Text(text.into()),
            Value::Time(time) => SavedValue::Time(time),
            Value::Json(text) => SavedValue::Json(text.into()),
            Value::List(_) => SavedValue::Json(crate::event::json::to_string(&value)),
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            SavedValue::Missing => Value::Missing,
            SavedValue::Bool(truth) => Value::Bool(*truth),
            SavedValue::Int(integer) => Value::Int(*integer),
            SavedValue::Float(float) => Value::Float(*float),
            SavedValue::Digits(near, digits) => Value::Spelled(*near, digits.into()),
            SavedValue::Text(text) => Value::Text(text.into()),
            SavedValue::Time(time) => Value::Time(*time),
            SavedValue::Json(text) => Value::Json(text.into()),
        }
    }
}
