//! A detection that the caller owns.

use std::fmt;
use std::time::SystemTime;

use serde::Deserialize;

use super::{Error, ErrorKind, instants};
use crate::event::{Nanos, PathStep, Value};
use crate::pipeline::Texts;

/// One occurrence of a rule's pattern. It prints as the line of JSON that `cantab run` would write.
#[derive(Clone, PartialEq, Eq)]
pub struct Detection {
    rule: String,
    began: Nanos,
    time: Nanos,
    json: String,
    /// Each name ends in a line feed, which no name has.
    time_fields: String,
}

impl Detection {
    pub(super) fn new(found: &crate::engine::Detection<'_>) -> Detection {
        let mut texts = Texts::default();
        Detection::render(found, &mut texts);
        let Texts { printed: time_fields, json } = texts;
        Detection { rule: found.name.into(), began: found.began, time: found.time, json, time_fields }
    }

    /// Appends what a partition hands on of a detection.
    pub(super) fn render(found: &crate::engine::Detection<'_>, texts: &mut Texts) {
        found.write_json(&mut texts.json);
        let is_time = |value: &Value<'_>| matches!(value, Value::Time(_));
        for (path, value) in found.fields {
            let are_times = matches!(value, Value::List(items) if !items.is_empty() && items.iter().all(is_time));
            if let ([PathStep::Name(name)], true) = (&path.0[..], are_times || is_time(value)) {
                texts.printed.extend([name, "\n"]);
            }
        }
    }

    #[cfg(feature = "cli")]
    pub(super) fn of_rendered(rule: &str, rendered: crate::pipeline::Rendered<'_>) -> Detection {
        let (json, time_fields) = (rendered.json.into(), rendered.printed.into());
        Detection { rule: rule.into(), began: rendered.began, time: rendered.rank.time, json, time_fields }
    }

    /// The rule's name, or `sys.Overflow` for the report that a rule has reached [`Options::max_attempts`](super::Options::max_attempts).
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// When the earliest of its events began.
    pub fn began(&self) -> SystemTime {
        instants::from_nanos(self.began)
    }

    /// When the pattern was complete.
    pub fn time(&self) -> SystemTime {
        instants::from_nanos(self.time)
    }

    /// One JSON object: `type`, `began` and `time` (in RFC 3339), the key's fields, then those of `emit`.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// The fields of its key and its `emit` that hold a time or a list of times, which in JSON look like any text.
    pub fn time_fields(&self) -> impl Iterator<Item = &str> {
        self.time_fields.split_terminator('\n')
    }

    /// Reads [`Detection::json`] into a type of your own. An enum with `#[serde(tag = "type")]` has a variant for each rule.
    ///
    /// ```
    /// # let rules = cantab::Rules::compile("rule Hot by room { match Temp(celsius > 30) emit celsius }")?;
    /// # let found = cantab::Engine::new(&rules).push_text(r#"{"type":"Temp","time":0,"room":"attic","celsius":34.5}"#)?;
    /// #[derive(serde::Deserialize)]
    /// struct Hot { room: String, celsius: f64 }
    ///
    /// let hot: Hot = found[0].parse()?;
    /// assert_eq!((hot.room.as_str(), hot.celsius), ("attic", 34.5));
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        parse(&self.json)
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| {
        Error::new(ErrorKind::Mismatch, format!("cannot read {json} as `{}`: {error}", std::any::type_name::<T>()))
    })
}

impl fmt::Display for Detection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.json)
    }
}

impl fmt::Debug for Detection {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Detection({})", self.json)
    }
}
