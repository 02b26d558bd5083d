//! When each rule was last edited. A detection can be traced only if its rule has not changed since.

use foldhash::HashMap;

use crate::broker::Seq;
use crate::compile::Program;

pub struct LastEdited {
    /// Every edit from here on is known. Earlier ones are looked for in the log when they are first needed.
    known_from: Seq,
    latest: HashMap<String, Seq>,
}

impl LastEdited {
    pub fn new(log_end: Seq) -> LastEdited {
        LastEdited { known_from: log_end, latest: HashMap::default() }
    }

    /// Records that these rules were added, changed or removed when the log ended at `seq`.
    pub fn record(&mut self, seq: Seq, rules: impl IntoIterator<Item = String>) {
        for rule in rules {
            let latest = self.latest.entry(rule).or_default();
            *latest = seq.max(*latest);
        }
    }

    pub fn known_from(&self) -> Seq {
        self.known_from
    }

    /// Says that the log has been searched for edits back to `seq`.
    pub fn mark_known_from(&mut self, seq: Seq) {
        self.known_from = self.known_from.min(seq);
    }

    /// Whether any rule of `program` is known to have been edited after the event `seq`.
    pub fn has_edit_after(&self, program: &Program, seq: Seq) -> bool {
        program.rules.iter().any(|rule| self.latest.get(&rule.name).is_some_and(|edit| *edit > seq))
    }
}
