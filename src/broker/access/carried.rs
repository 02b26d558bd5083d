//! The events that a detection carries, as its last member `events`, when the rules or the pattern keep them.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::event::json;

pub struct CarriedEvents<'j> {
    /// The detection's text up to the list.
    head: &'j str,
    pub events: Vec<&'j str>,
}

impl<'j> CarriedEvents<'j> {
    /// A list of objects that a rule emits last, under the name `events`, cannot be told from this.
    pub fn of(detection: &'j str) -> Option<CarriedEvents<'j>> {
        if !detection.ends_with("]}") {
            return None;
        }
        let Ok(LastMember(name, list)) = serde_json::from_str(detection) else {
            // It is nested too deeply to read, so none of its events can be checked, and none is shown.
            let list_start = detection.find(r#","events":["#)? + r#","events":"#.len();
            return Some(CarriedEvents { head: &detection[..list_start], events: Vec::new() });
        };
        if name != "events" {
            return None;
        }
        let events: Vec<&RawValue> = serde_json::from_str(list).ok()?;
        let head = &detection[..detection.len() - list.len() - "}".len()];
        Some(CarriedEvents { head, events: events.into_iter().map(RawValue::get).collect() })
    }

    /// The detection, with these events in place of its own.
    pub fn replaced_by<'e>(&self, events: impl IntoIterator<Item = Cow<'e, str>>) -> String {
        let mut detection = self.head.to_owned();
        json::write_joined(['[', ']'], events, &mut detection, |event, out| out.push_str(&event));
        detection + "}"
    }
}

/// An object's last name, and the text of its value.
struct LastMember<'j>(String, &'j str);

impl<'j> Deserialize<'j> for LastMember<'j> {
    fn deserialize<D: Deserializer<'j>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(LastMember(String::new(), ""))
    }
}

impl<'j> Visitor<'j> for LastMember<'j> {
    type Value = LastMember<'j>;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut members: A) -> Result<Self::Value, A::Error> {
        while let Some((name, value)) = members.next_entry::<String, &'j RawValue>()? {
            self = LastMember(name, value.get());
        }
        Ok(self)
    }
}
