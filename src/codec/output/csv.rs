//! One table, with a column for each field of any rule.

use std::fmt::Write as _;

use foldhash::HashMap;

use super::{Encoder, EncoderOptions, OutputFormat};
use crate::codec::plan::HEARTBEAT;
use crate::engine::Detection;
use crate::event::time::format_time;
use crate::event::{Nanos, Number, Path, Value, json};

pub static FORMAT: OutputFormat =
    OutputFormat { name: "csv", description: "One table, with a column for each field of any rule", encoder };

fn encoder(EncoderOptions { program, is_shown, .. }: &EncoderOptions<'_>) -> Box<dyn Encoder> {
    let mut table = Table { header: String::from("type,began,time"), columns: HashMap::default() };
    let shown = program.rule_programs.iter().zip(*is_shown).filter(|(_, is_shown)| **is_shown);
    // The empty path stands for the events behind a detection.
    let events = program.whole_event_field.map(|_| Path::default());
    for path in shown.flat_map(|(rule_program, _)| &rule_program.outputs).chain(&events) {
        if !table.columns.contains_key(path) {
            table.columns.insert(path.clone(), table.columns.len());
            table.header.push(',');
            write_cell(&if path.0.is_empty() { "events".into() } else { path.to_string() }, &mut table.header);
        }
    }
    Box::new(table)
}

struct Table {
    header: String,
    /// The place of each field among the columns that follow the times.
    columns: HashMap<Path, usize>,
}

impl Encoder for Table {
    fn write_header(&self, out: &mut String) {
        out.push_str(&self.header);
    }

    fn write(&self, detection: &Detection<'_>, out: &mut String) {
        let mut cells = vec![Value::Missing; self.columns.len()];
        for (path, value) in detection.fields {
            cells[self.columns[*path]] = value.borrowed();
        }
        if let Some((events, column)) = detection.events.zip(self.columns.get(&Path::default())) {
            cells[*column] = Value::List(events.iter().map(Value::borrowed).collect());
        }
        write_cell(detection.name, out);
        for value in [Value::Time(detection.began), Value::Time(detection.time)].iter().chain(&cells) {
            out.push(',');
            match value {
                Value::Missing => {}
                Value::Text(text) => write_cell(text, out),
                Value::Time(time) => *out += &format_time(*time),
                Value::Json(_) | Value::List(_) => write_cell(&json::to_string(value), out),
                _ => json::write(value, out),
            }
        }
    }

    fn write_heartbeat(&self, time: Nanos, out: &mut String) {
        _ = write!(out, "{HEARTBEAT},,{}{}", format_time(time), ",".repeat(self.columns.len()));
    }
}

/// Text that a spreadsheet would run as a formula gets an apostrophe in front.
fn write_cell(text: &str, out: &mut String) {
    let is_formula = text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
        && Number::plain(text).is_none();
    let guard = if is_formula { "'" } else { "" };
    if text.contains([',', ';', '\t', '"', '\r', '\n']) || text.starts_with(' ') || text.ends_with(' ') {
        out.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        out.extend([guard, text]);
    }
}
