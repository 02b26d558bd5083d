//! What reading and ordering keep from one run to the next. These types are a stored format, which `docs/state.md`
//! describes: a change to any of them needs a new version of it.

pub mod file;
mod v1;

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

/// How many of a file's first bytes tell it from most others.
pub const HEAD: u64 = 4096;

#[derive(Serialize, Deserialize)]
pub struct SavedFeed {
    /// Oldest first.
    pub files: Vec<Bookmark>,
    /// By a held event's `input`.
    pub inputs: Vec<String>,
    pub order: SavedOrder,
}

/// The start of a file's content, after gzip. It names the file as well as a place in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefix {
    pub length: u64,
    /// The CRC-32 of its first [`HEAD`] bytes, and of all of it.
    pub head: u32,
    pub whole: u32,
}

impl Prefix {
    pub fn extend(&mut self, bytes: &[u8]) {
        let go_on = |checksum: u32, bytes: &[u8]| {
            let mut hasher = Hasher::new_with_initial(checksum);
            hasher.update(bytes);
            hasher.finalize()
        };
        let in_head = bytes.len().min(HEAD.saturating_sub(self.length) as usize);
        (self.head, self.whole) = (go_on(self.head, &bytes[..in_head]), go_on(self.whole, bytes));
        self.length += bytes.len() as u64;
    }
}

/// How far a file has been read.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Reached {
    pub prefix: Prefix,
    /// Its last record was taken, with or without a line end.
    pub ended: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bookmark {
    /// The absolute path that the file had.
    pub path: String,
    pub reached: Reached,
    pub calendar: SavedCalendar,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SavedCalendar {
    pub month_first: Option<bool>,
    pub first_year: Option<i32>,
    pub years_passed: i32,
    pub month: Option<u8>,
    pub first_time: Option<i64>,
    pub recent: [Option<i64>; 3],
}

impl SavedCalendar {
    /// Whether counting on from its years cannot overflow.
    fn is_plausible(&self) -> bool {
        [self.first_year.unwrap_or(0), self.years_passed].iter().all(|years| years.unsigned_abs() < 1 << 29)
    }
}

/// A time that nothing has set is `i64::MIN`.
#[derive(Serialize, Deserialize)]
pub struct SavedOrder {
    pub time: i64,
    pub newest: i64,
    /// How long a live clock had been moving by itself.
    pub silence: i64,
    pub sources: Vec<(String, i64)>,
    /// What each event's values are of.
    pub fields: Vec<String>,
    pub layouts: Vec<SavedLayout>,
    pub held: Vec<SavedEvent>,
}

/// An event that was read, and has not had its turn.
#[derive(Serialize, Deserialize)]
pub struct SavedEvent {
    pub input: u32,
    pub role: SavedRole,
    /// `None` if no rule names its type.
    pub name: Option<String>,
    pub began: i64,
    pub time: i64,
    pub copies: u32,
    pub values: Vec<SavedCell>,
    /// What the type and the values were decoded from. They stand in for it if it is absent or cannot be read again.
    pub record: Option<SavedRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedRecord {
    /// An index into [`SavedOrder::layouts`]. A report is always JSON.
    pub layout: u32,
    pub text: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SavedLayout {
    JsonLines,
    JsonDocuments,
    Table { separator: u8, header: String },
    Syslog,
    CountedSyslog,
    Lines,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SavedRole {
    Typed,
    Untyped,
    Heartbeat,
    Report,
}

#[derive(Serialize, Deserialize)]
pub enum SavedCell {
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Spelled(f64, String),
    Text(String),
    Time(i64),
    Json(String),
}
