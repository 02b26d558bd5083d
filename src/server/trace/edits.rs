//! When each rule was last edited, since a rule can be replayed only for the detections that it made as it is now.

use foldhash::HashMap;

use super::log_search::LogSearch;
use crate::broker::{RULES_CHANGED, Seq, edited_rules};
use crate::compile::Program;
use crate::server::error::Result;
use crate::server::lock;

pub struct RuleEdits {
    /// Every edit from here on is known. Earlier ones are looked for in the log when they are first needed.
    known_from: Seq,
    latest: HashMap<String, Seq>,
}

impl RuleEdits {
    pub fn new(log_end: Seq) -> RuleEdits {
        RuleEdits { known_from: log_end, latest: HashMap::default() }
    }

    /// These rules were added, changed or removed when the log ended at `seq`.
    pub fn note(&mut self, seq: Seq, rules: impl IntoIterator<Item = String>) {
        for rule in rules {
            let latest = self.latest.entry(rule).or_default();
            *latest = seq.max(*latest);
        }
    }
}

/// Whether any rule of `program` has been edited since the event `seq`.
pub fn is_edited_since(search: &LogSearch, program: &Program, seq: Seq) -> Result<bool> {
    let edits = &search.handle.rule_edits;
    let is_edited = || {
        let edits = lock(edits);
        program.rules.iter().any(|rule| edits.latest.get(&rule.name).is_some_and(|edit| *edit > seq))
    };
    let unknown = seq..lock(edits).known_from;
    search.scan_back(
        unknown,
        &mut (),
        |(), seq, record, _| {
            if record.name == RULES_CHANGED {
                lock(edits).note(seq, edited_rules(record.json));
            }
        },
        |(), searched_from| {
            let known_from = lock(edits).known_from.min(searched_from);
            lock(edits).known_from = known_from;
            is_edited()
        },
    )?;
    Ok(is_edited())
}
