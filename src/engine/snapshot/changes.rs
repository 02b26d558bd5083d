//! What an edit does to each rule's state.

use serde_json::{Value, json};

use crate::compile::Edition;
use crate::event::Nanos;
use crate::event::time::format_time;

/// By the rules' names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Their meaning is the same, and their attempts go on.
    pub kept: Vec<String>,
    /// Their new attempts begin under the new text.
    pub changed: Vec<String>,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub finishing: Vec<Finishing>,
    /// How many waiting attempts of each rule the edit has ended.
    pub ended: Vec<(String, u64)>,
}

/// The attempts that go on under one earlier version of a rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finishing {
    pub rule: String,
    pub edition: Edition,
    pub attempts: u64,
    /// The last has ended by then. `None` if the rule sets no limit.
    pub until: Option<Nanos>,
}

impl Finishing {
    pub fn to_json(&self) -> Value {
        json!({"rule": self.rule, "attempts": self.attempts, "until": self.until.map(format_time)})
    }
}

impl Changes {
    /// `finishing` and `ended` are left out if they are empty.
    pub fn to_json(&self) -> Value {
        let Changes { kept, changed, added, removed, finishing, ended } = self;
        let mut members = json!({"kept": kept, "changed": changed, "added": added, "removed": removed});
        if !finishing.is_empty() {
            members["finishing"] = finishing.iter().map(Finishing::to_json).collect();
        }
        if !ended.is_empty() {
            members["ended"] =
                ended.iter().map(|(rule, attempts)| json!({"rule": rule, "attempts": attempts})).collect();
        }
        members
    }
}
