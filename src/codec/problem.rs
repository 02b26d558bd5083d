//! What went wrong with a record, and how to fix it.

use super::formats::json::scan::is_object;
use crate::event::{Nanos, Origin, json};
use crate::help::Help;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// The record was set aside.
    Rejected,
    /// The record came behind the clock. `lateness` would have caught it, if any could.
    Late { used: bool, lateness: Option<Nanos> },
    /// The record was read, but perhaps not as its writer meant. Each is said once for an input.
    Warning(Warning),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Warning {
    NotUtf8,
    YearChosen,
    ZoneChosen,
    RepeatedHour,
    Future,
    LoneJump,
    UnsuitedValue,
    RepeatsUnknown,
    ColumnTwice,
    KeyTwice,
    NewestFirst,
    TooManyHeld,
    HoldGrown,
    HalfWritten,
    Connections,
}

/// Why a record was rejected, where a program has to tell the reasons apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is too long, or nested too deeply.
    OverLimit,
    /// Its publisher may not send its type.
    NotPermitted,
    /// It can be read in two ways, as others of its input surely can. A file stops at it.
    Ambiguous,
    Other,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub origin: Origin,
    pub kind: ProblemKind,
    pub reason: Reason,
    pub cause: String,
    pub help: Help,
    /// As it was written, or its start if it is too long. Empty if it was not kept.
    pub record: String,
}

impl Problem {
    pub fn new(line: u64, kind: ProblemKind, cause: impl Into<String>, help: impl Into<Help>) -> Problem {
        let origin = Origin { input: 0, line };
        Problem { origin, kind, reason: Reason::Other, cause: cause.into(), help: help.into(), record: String::new() }
    }

    pub fn warning(line: u64, warning: Warning, cause: impl Into<String>, help: impl Into<Help>) -> Problem {
        Problem::new(line, ProblemKind::Warning(warning), cause, help)
    }

    /// One JSON object, in which `record` stands for the record.
    pub fn to_json(&self, input_name: &str, record: &str) -> String {
        let kind = if self.kind == ProblemKind::Rejected { "sys.Rejected" } else { "sys.Late" };
        let mut out = format!(r#"{{"type":"{kind}","input":"#);
        json::write_text(input_name, &mut out);
        out += &format!(r#","line":{},"error":"#, self.origin.line);
        json::write_text(&self.cause, &mut out);
        out + r#","record":"# + record + "}"
    }

    /// The record itself if it is a JSON object, and otherwise as a JSON string.
    pub fn record_as_json(&self) -> String {
        if is_object(&self.record) { self.record.clone() } else { self.quoted_record() }
    }

    /// The record as a JSON string.
    pub fn quoted_record(&self) -> String {
        let mut out = String::new();
        json::write_text(&self.record, &mut out);
        out
    }
}

/// An input that cannot be read at all until a setting changes.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}; {help}")]
pub struct Unreadable {
    pub line: u64,
    pub cause: String,
    pub help: Help,
}

impl From<Unreadable> for Problem {
    /// For an input that goes on, such as a socket with other senders.
    fn from(Unreadable { line, cause, help }: Unreadable) -> Problem {
        Problem::new(line, ProblemKind::Rejected, cause, help)
    }
}

/// The start of a user's text, in backticks.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    format!("`{}{}`", &text[..end], if end < text.len() { "…" } else { "" })
}
