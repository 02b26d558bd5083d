//! Aligned lines for people.

use std::borrow::Cow;
use std::fmt::Write as _;

use super::{Encoder, EncoderOptions, OutputFormat};
use crate::engine::Detection;
use crate::event::json::safe;
use crate::event::time::{format_span, format_time};
use crate::event::{Value, json};

const DIM: &str = "2";
const BOLD_CYAN: &str = "1;36";
const MAX_NAME_WIDTH: usize = 40;

pub static FORMAT: OutputFormat = OutputFormat { name: "pretty", description: "Aligned lines for people", encoder };

fn encoder(options: &EncoderOptions<'_>) -> Box<dyn Encoder> {
    let shown = options.program.rules.iter().zip(options.is_shown).filter(|(_, is_shown)| **is_shown);
    let widest = shown.map(|(rule, _)| rule.name.chars().count()).max().unwrap_or(0);
    Box::new(Pretty { name_width: widest.min(MAX_NAME_WIDTH), has_colour: options.has_colour })
}

struct Pretty {
    name_width: usize,
    has_colour: bool,
}

impl Encoder for Pretty {
    fn write(&self, detection: &Detection<'_>, out: &mut String) {
        let time = format_time(detection.time);
        let name = format!("{:1$}", safe(detection.name), self.name_width);
        _ = write!(
            out,
            "{}  {}",
            paint(&format!("{time:24}"), DIM, self.has_colour),
            paint(&name, BOLD_CYAN, self.has_colour)
        );
        for (path, value) in detection.fields {
            let is_bare =
                |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "\"=\\".contains(c));
            let shown = match value {
                Value::Text(text) if is_bare(text) => text.to_string(),
                Value::Time(time) => format_time(*time),
                _ => json::to_string(value),
            };
            _ = write!(
                out,
                "  {}{}",
                paint(&format!("{}=", safe(&path.to_string())), DIM, self.has_colour),
                safe(&shown)
            );
        }
        if detection.began < detection.time {
            let span = format!("(over {})", format_span(detection.time.saturating_sub(detection.began)));
            _ = write!(out, "  {}", paint(&span, DIM, self.has_colour));
        }
        out.truncate(out.trim_end().len());
        for event in detection.events.unwrap_or_default() {
            _ = write!(out, "\n    {}", safe(&json::to_string(event)));
        }
    }

    fn is_safe_for_terminal(&self) -> bool {
        true
    }
}

/// `style` is an ANSI code, such as `1` for bold.
pub fn paint<'t>(text: &'t str, style: &str, has_colour: bool) -> Cow<'t, str> {
    if has_colour { format!("\x1b[{style}m{text}\x1b[0m").into() } else { text.into() }
}
