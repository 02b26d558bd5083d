//! What a subscriber asks for.

use serde_json::{Map, Value};

use crate::broker::Classes;

/// Which events a subscriber wants, in its own words.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FilterSpec {
    pub types: Option<String>,
    pub condition: Option<String>,
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub with_events: bool,
    pub best_effort: bool,
    /// Events come in the order in which the rules got them, and not in that of arrival.
    pub is_ordered: bool,
    pub classes: Classes,
}

impl FilterSpec {
    /// Detections and matches are logged in the rules' order anyway.
    pub fn reads_turns(&self) -> bool {
        self.is_ordered && self.pattern.is_none() && !self.classes.are_only_detections()
    }

    /// How many bytes its texts take.
    pub(super) fn text_bytes(&self) -> usize {
        [&self.types, &self.condition, &self.pattern, &self.by].into_iter().flatten().map(String::len).sum()
    }

    /// With the names that requests use. What was not asked for is left out.
    pub fn to_json(&self) -> Value {
        let mut members = Map::new();
        let texts = [("type", &self.types), ("where", &self.condition), ("match", &self.pattern), ("by", &self.by)];
        for (name, text) in texts {
            if let Some(text) = text {
                members.insert(name.into(), text.as_str().into());
            }
        }
        for (name, is_on) in [("events", self.with_events), ("detections", self.classes.are_only_detections())] {
            if is_on {
                members.insert(name.into(), true.into());
            }
        }
        if self.is_ordered {
            members.insert("order".into(), "time".into());
        }
        let qos = if self.best_effort { "best-effort" } else { "reliable" };
        members.insert("qos".into(), qos.into());
        Value::Object(members)
    }
}
