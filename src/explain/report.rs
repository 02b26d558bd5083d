//! An explanation in words, for a terminal or a page to lay out.

use super::format::counted;
use super::steps::Outcome;
use super::timeline::Timeline;
use crate::engine::Cause;
use crate::event::Nanos;

pub struct Explanation {
    pub rules: Vec<RuleReport>,
    /// The user asked about one key.
    pub for_key: bool,
    /// What the input lacked or had wrong.
    pub warnings: Vec<String>,
}

impl Explanation {
    /// Whether a limit made a rule give attempts up, or could not be worked out.
    pub fn has_dropped(&self) -> bool {
        let mut outcomes = self.rules.iter().flat_map(|rule| &rule.outcomes);
        outcomes.any(|row| matches!(row.outcome, Outcome::Ended(Cause::Dropped | Cause::BadLimit(_))))
    }
}

pub struct RuleReport {
    pub name: String,
    /// The file and line of the rule.
    pub location: String,
    pub source: Vec<String>,
    pub events: u64,
    pub attempts: u64,
    pub detections: u64,
    pub steps: Vec<StepRow>,
    pub outcomes: Vec<OutcomeRow>,
    pub obstacles: Vec<ObstacleRow>,
    pub near_misses: Vec<NearMissRow>,
    pub stories: Vec<StoryReport>,
    /// Why there is no story of the key that was asked for.
    pub why_no_story: Option<String>,
}

impl RuleReport {
    pub fn totals(&self) -> String {
        let detections =
            if self.detections == 0 { "no detection".into() } else { counted(self.detections, "detection") };
        format!("{}, {}, {detections}", counted(self.events, "event"), counted(self.attempts, "attempt"))
    }
}

pub struct StepRow {
    pub text: String,
    /// The events of its type that the rule saw. `None` on a row for a further repetition.
    pub events: Option<u64>,
    pub attempts: u64,
}

pub struct OutcomeRow {
    pub attempts: u64,
    pub outcome: Outcome,
    pub text: String,
}

/// Something that kept attempts from moving.
#[derive(PartialEq)]
pub struct ObstacleRow {
    pub events: u64,
    pub text: String,
    /// It is the lack of a key field.
    pub is_keyless: bool,
}

/// A key that came close to a detection, and how.
pub struct NearMissRow {
    pub key: String,
    pub text: String,
}

pub struct StoryReport {
    pub key: String,
    pub lines: Vec<StoryLine>,
    pub timeline: Timeline,
}

#[derive(Default)]
pub struct StoryLine {
    /// `None` on the line that stands for those left out, and on those about what is still waiting.
    pub time: Option<Nanos>,
    /// The input and line of the event.
    pub location: String,
    /// The event's type.
    pub kind: String,
    pub text: String,
    pub detects: bool,
    /// It is at the time of the detection that was asked about.
    pub is_chosen: bool,
}
