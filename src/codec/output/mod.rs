//! The output formats, which write detections as text: one file each, and one line in [`FORMATS`].

pub mod csv;
pub mod jsonl;
pub mod pretty;

use crate::compile::Program;
use crate::engine::Detection;
use crate::event::Nanos;

pub static FORMATS: [&OutputFormat; 3] = [&jsonl::FORMAT, &pretty::FORMAT, &csv::FORMAT];

pub struct OutputFormat {
    pub name: &'static str,
    pub description: &'static str,
    pub encoder: fn(&EncoderOptions<'_>) -> Box<dyn Encoder>,
}

pub struct EncoderOptions<'a> {
    pub program: &'a Program,
    /// For each rule, whether its detections will be written.
    pub is_shown: &'a [bool],
    pub has_colour: bool,
}

/// Each method appends to `out`, with no last line end. Partitions share one encoder.
pub trait Encoder: Send + Sync {
    fn write_header(&self, _out: &mut String) {}

    fn write(&self, detection: &Detection<'_>, out: &mut String);

    /// A record that passes the clock on to whatever reads the output.
    fn write_heartbeat(&self, _time: Nanos, _out: &mut String) {}

    /// Whether it escapes the control characters of users' text itself.
    fn is_safe_for_terminal(&self) -> bool {
        false
    }
}
