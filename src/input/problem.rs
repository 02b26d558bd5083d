//! What went wrong with a record, and how to mend it.

use std::fmt;

use crate::event::{Nanos, Origin, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The record was set aside.
    Rejected,
    /// The record came behind the clock. `lateness` would have caught it, if any could.
    Late { used: bool, lateness: Option<Nanos> },
    /// The record was read, but perhaps not as its writer meant. Each is said once for an input.
    Warning(Caveat),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caveat {
    NotUtf8,
    YearChosen,
    RepeatedHour,
    Future,
    LoneJump,
    DayCount,
    ThousandsPoint,
    NotANumber,
    RepeatsUnknown,
    ColumnTwice,
    NewestFirst,
    Crowded,
    HalfWritten,
    Connections,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub origin: Origin,
    pub fault: Fault,
    pub cause: String,
    /// Empty if there is nothing to add.
    pub mend: String,
    /// As it was written, or its start if it is too long. Empty if it was not kept.
    pub record: String,
}

impl Problem {
    pub fn new(line: u64, fault: Fault, cause: impl Into<String>, mend: impl Into<String>) -> Problem {
        let origin = Origin { input: 0, line };
        Problem { origin, fault, cause: cause.into(), mend: mend.into(), record: String::new() }
    }

    pub fn warning(line: u64, caveat: Caveat, cause: impl Into<String>, mend: impl Into<String>) -> Problem {
        Problem::new(line, Fault::Warning(caveat), cause, mend)
    }

    /// One JSON object, in which `record` stands for the record.
    pub fn to_json(&self, input_name: &str, record: &str) -> String {
        let kind = if self.fault == Fault::Rejected { "sys.Rejected" } else { "sys.Late" };
        let mut out = format!(r#"{{"type":"{kind}","input":"#);
        json::write_text(input_name, &mut out);
        out += &format!(r#","line":{},"error":"#, self.origin.line);
        json::write_text(&self.cause, &mut out);
        out + r#","record":"# + record + "}"
    }

    /// The record itself if it is a JSON object, and otherwise as a JSON string.
    pub fn record_as_json(&self) -> String {
        if super::json::is_object(&self.record) { self.record.clone() } else { self.quoted_record() }
    }

    /// The record as a JSON string.
    pub fn quoted_record(&self) -> String {
        let mut out = String::new();
        json::write_text(&self.record, &mut out);
        out
    }
}

/// An input that cannot be read at all until a setting changes.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub line: u64,
    pub cause: String,
    pub mend: String,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}; {}", self.cause, self.mend)
    }
}

impl std::error::Error for Unreadable {}

/// The start of a user's text, in backticks.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    format!("`{}{}`", &text[..end], if end < text.len() { "…" } else { "" })
}

/// `1 MiB`, `64 KiB` or `100 bytes`.
pub fn format_size(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift).unwrap_or((0, "bytes"));
    format!("{} {unit}", bytes >> shift)
}
