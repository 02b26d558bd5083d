//! The names of the fields that rules' detections have.

use std::collections::BTreeSet;

use super::program::Program;
use super::rule::Rule;

/// Every detection has these, or may.
const COMMON: [&str; 4] = ["type", "began", "time", "events"];

pub struct DetectionFields(BTreeSet<String>);

impl Program {
    /// Those that any of these rules gives.
    pub fn detection_fields<'r>(&self, rules: impl Iterator<Item = &'r Rule>) -> DetectionFields {
        let mut names = BTreeSet::from(COMMON.map(String::from));
        for rule in rules {
            names.extend(rule.key.iter().filter_map(|part| part.path(&self.schema).first_name().map(String::from)));
            names.extend(rule.emit.iter().map(|(name, _)| name.clone()));
        }
        DetectionFields(names)
    }
}

impl DetectionFields {
    /// `name` is the first step of a path.
    pub fn has(&self, name: &str) -> bool {
        self.names().any(|own| own.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}
