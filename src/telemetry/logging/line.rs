//! Turns a `tracing` event into a line of the log.

use std::fmt::Debug;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};

use crate::event::Nanos;
use crate::event::json::safe;
use crate::event::time::format_time;

const MILLISECOND: Nanos = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// `key=value` pairs.
    Text,
    /// One JSON object a line.
    Json,
    /// `warning: MESSAGE`, and under it the field `help`. No other field is shown.
    #[allow(dead_code, reason = "only a cluster's workers use it")]
    Terminal { has_colour: bool },
}

pub struct Line {
    time: Nanos,
    level: Level,
    message: String,
    /// In the order of their names.
    fields: Map<String, Value>,
    /// How many lines before this one were dropped.
    omitted: u64,
}

impl Line {
    pub fn new(event: &Event<'_>, time: Nanos, omitted: u64) -> Line {
        let level = *event.metadata().level();
        let mut line = Line { time, level, message: String::new(), fields: Map::new(), omitted };
        event.record(&mut line);
        line
    }

    /// With its newline.
    pub fn format(self, style: Style) -> String {
        match style {
            Style::Text => {
                let pairs: Vec<String> = self.into_pairs().iter().map(|(key, value)| text_pair(key, value)).collect();
                format!("{}\n", safe(&pairs.join(" ")))
            }
            Style::Json => {
                let pairs: Vec<String> =
                    self.into_pairs().iter().map(|(key, value)| format!(r#""{key}":{value}"#)).collect();
                format!("{{{}}}\n", safe(&pairs.join(",")))
            }
            Style::Terminal { has_colour } => self.for_terminal(has_colour),
        }
    }

    fn into_pairs(self) -> Vec<(String, Value)> {
        let mut pairs = vec![
            ("time".into(), format_time(self.time / MILLISECOND * MILLISECOND).into()),
            ("level".into(), self.level.as_str().to_lowercase().into()),
            ("message".into(), self.message.into()),
        ];
        pairs.extend(self.fields.into_iter().filter(|(_, value)| !value.is_null()));
        if self.omitted > 0 {
            pairs.push(("lines_omitted".into(), self.omitted.into()));
        }
        pairs
    }

    fn for_terminal(&self, has_colour: bool) -> String {
        let paint = |label: &str, ansi_code: &str| {
            if has_colour { format!("\x1b[{ansi_code}m{label}\x1b[0m") } else { label.to_owned() }
        };
        let mut text = String::new();
        if self.omitted > 0 {
            text += &format!("{}: lines left out: {}\n", paint("note", "1"), self.omitted);
        }
        let label = match self.level {
            Level::ERROR => paint("error", "1;31"),
            Level::WARN => paint("warning", "1;33"),
            _ => paint("note", "1"),
        };
        text += &format!("{label}: {}\n", safe(&self.message));
        if let Some(Value::String(help)) = self.fields.get("help")
            && !help.is_empty()
        {
            text += &format!("  {}: {}\n", paint("help", "1"), safe(help));
        }
        text
    }

    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.fields.insert(field.name().into(), value.into());
    }
}

/// Text is quoted only if it has to be.
fn text_pair(key: &str, value: &Value) -> String {
    let is_bare = |byte: u8| byte.is_ascii_graphic() && !b"\"=\\".contains(&byte);
    match value {
        Value::String(text) if !text.is_empty() && text.bytes().all(is_bare) => format!("{key}={text}"),
        _ => format!("{key}={value}"),
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            "json" if let Ok(Value::Object(members)) = serde_json::from_str(value) => self.fields.extend(members),
            _ => self.add(field, value),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}
