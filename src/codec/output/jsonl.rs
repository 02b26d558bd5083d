//! JSON Lines.

use std::fmt::Write as _;

use super::{Encoder, OutputFormat};
use crate::codec::plan::HEARTBEAT;
use crate::engine::Detection;
use crate::event::Nanos;
use crate::event::time::format_time;

pub static FORMAT: OutputFormat =
    OutputFormat { name: "jsonl", description: "One JSON object a line", encoder: |_| Box::new(JsonLines) };

struct JsonLines;

impl Encoder for JsonLines {
    fn write(&self, detection: &Detection<'_>, out: &mut String) {
        detection.write_json(out);
    }

    fn write_heartbeat(&self, time: Nanos, out: &mut String) {
        _ = write!(out, r#"{{"type":"{HEARTBEAT}","time":"{}"}}"#, format_time(time));
    }
}
