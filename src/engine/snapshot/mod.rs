//! An engine's state as a value: to store, or to carry over to changed rules.

mod consistent;
mod format;
mod restore;
mod save;
mod stance;

use std::fmt;

pub use format::Snapshot;

/// What became of each rule's state, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Their meaning is the same, and their attempts go on.
    pub kept: Vec<String>,
    /// These start afresh.
    pub changed: Vec<String>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
}

impl Changes {
    pub fn to_json(&self) -> serde_json::Value {
        serde_json::json!({"kept": self.kept, "changed": self.changed, "added": self.added, "removed": self.removed})
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SnapshotError {
    NotASnapshot,
    Newer { version: u32 },
    Damaged(&'static str),
}

impl fmt::Display for SnapshotError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SnapshotError::NotASnapshot => write!(out, "this is not saved Cantab state"),
            SnapshotError::Newer { version } => write!(
                out,
                "the saved state has format version {version}, and this build reads up to {}; use a newer Cantab",
                format::VERSION
            ),
            SnapshotError::Damaged(cause) => write!(out, "the saved state is damaged: {cause}; restore it from a copy"),
        }
    }
}

impl std::error::Error for SnapshotError {}
