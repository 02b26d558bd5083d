//! Compares the rules of a snapshot with those of a program.

use foldhash::HashMap;

use super::format::{Snapshot, SnapshotError};
use crate::compile::check::check;
use crate::compile::{Program, fingerprint};
use crate::syntax::Sources;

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

/// For each of the program's rules, whether the snapshot has one of that name and meaning.
pub fn unchanged_rules(program: &Program, snapshot: &Snapshot) -> Result<Vec<bool>, SnapshotError> {
    let saved_texts = snapshot.sources.iter().map(|(_, text)| text);
    if program.sources.files().map(|(_, text)| text).eq(saved_texts) {
        return Ok(vec![true; program.rules.len()]);
    }
    let mut sources = Sources::default();
    for (name, text) in &snapshot.sources {
        sources.add(name, text);
    }
    let (old, _) = check(&sources, &program.overrides);
    let old = old.ok_or(SnapshotError::Damaged("its rules do not compile"))?;
    let fingerprints: HashMap<_, _> =
        old.rules.iter().map(|rule| (&rule.name, fingerprint(rule, &old.schema))).collect();
    Ok(program
        .rules
        .iter()
        .map(|rule| fingerprints.get(&rule.name) == Some(&fingerprint(rule, &program.schema)))
        .collect())
}
