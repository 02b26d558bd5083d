//! A detection as text: JSON Lines, readable lines or CSV.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::io::{self, IsTerminal};

use clap::ValueEnum;
use foldhash::HashMap;

use crate::cli::failure::Failure;
use crate::cli::terminal::{self, paint, safe};
use crate::codec::HEARTBEAT;
use crate::compile::Program;
use crate::compile::expr::wildcard;
use crate::engine::Detection;
use crate::event::time::{format_span, format_time};
use crate::event::{Nanos, Number, Path, Value, json};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Style {
    /// One JSON object a line
    Jsonl,
    /// Aligned lines for people
    Pretty,
    /// One table, with a column for each field of any rule
    Csv,
}

pub struct Printer {
    pub style: Style,
    pub is_terminal: bool,
    colour: bool,
    /// By rule.
    shown: Vec<bool>,
    name_width: usize,
    /// The place of each field among the columns of CSV that follow the times.
    columns: HashMap<Path, usize>,
    /// What comes before any detection.
    pub header: String,
}

impl Printer {
    pub fn new(program: &Program, style: Option<Style>, only: &[String]) -> Result<Printer, Failure> {
        let public = || program.rules.iter().filter(|rule| !rule.private).map(|rule| rule.name.as_str());
        if let Some(glob) = only.iter().find(|glob| !public().any(|name| wildcard::fits(name, glob))) {
            let names: Vec<&str> = public().take(20).collect();
            let failure = Failure::usage(format!("--only `{glob}` fits no rule that prints"));
            return Err(failure.help(format!("the rules are {}", names.join(", "))));
        }
        let is_terminal = io::stdout().is_terminal();
        let is_chosen = |name: &str| only.is_empty() || only.iter().any(|glob| wildcard::fits(name, glob));
        let widths = public().filter(|name| is_chosen(name)).map(|name| name.chars().count());
        let mut printer = Printer {
            style: style.unwrap_or(if is_terminal { Style::Pretty } else { Style::Jsonl }),
            is_terminal,
            colour: terminal::has_colour(&io::stdout()),
            shown: program.rules.iter().map(|rule| !rule.private && is_chosen(&rule.name)).collect(),
            name_width: widths.max().unwrap_or(0).min(40),
            columns: HashMap::default(),
            header: String::new(),
        };
        if printer.style == Style::Csv {
            printer.header = printer.choose_columns(program);
        }
        Ok(printer)
    }

    fn choose_columns(&mut self, program: &Program) -> String {
        let mut header = String::from("type,began,time");
        let shown = program.machines.iter().zip(&self.shown).filter(|(_, shown)| **shown);
        let events = program.whole.map(|_| Path::default());
        for path in shown.flat_map(|(machine, _)| &machine.outputs).chain(&events) {
            if !self.columns.contains_key(path) {
                self.columns.insert(path.clone(), self.columns.len());
                header.push(',');
                write_cell(&if path.0.is_empty() { "events".into() } else { path.to_string() }, &mut header);
            }
        }
        self.end_line(0, &mut header);
        header
    }

    pub fn shows(&self, detection: &Detection<'_>) -> bool {
        detection.rule.is_some_and(|rule| self.shown[rule])
    }

    /// Appends its lines, if it is shown.
    pub fn write(&self, detection: &Detection<'_>, out: &mut String) {
        if !self.shows(detection) {
            return;
        }
        let start = out.len();
        match self.style {
            Style::Jsonl => detection.write_json(out),
            Style::Pretty => self.write_pretty(detection, out),
            Style::Csv => self.write_row(detection, out),
        }
        self.end_line(start, out);
    }

    pub fn write_heartbeat(&self, time: Nanos, out: &mut String) {
        let time = format_time(time);
        _ = match self.style {
            Style::Csv => writeln!(out, "{HEARTBEAT},,{time}{}", ",".repeat(self.columns.len())),
            _ => writeln!(out, r#"{{"type":"{HEARTBEAT}","time":"{time}"}}"#),
        };
    }

    fn end_line(&self, start: usize, out: &mut String) {
        // Inside a JSON string an escape means the same, and nowhere else can such a character be.
        if self.is_terminal
            && self.style != Style::Pretty
            && let Cow::Owned(escaped) = safe(&out[start..])
        {
            out.replace_range(start.., &escaped);
        }
        out.push('\n');
    }

    fn write_pretty(&self, detection: &Detection<'_>, out: &mut String) {
        let (time, name) = (format_time(detection.time), format!("{:1$}", safe(detection.name), self.name_width));
        _ = write!(out, "{}  {}", paint(&format!("{time:24}"), "2", self.colour), paint(&name, "1;36", self.colour));
        for (path, value) in detection.fields {
            let is_bare =
                |text: &str| !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "\"=\\".contains(c));
            let shown = match value {
                Value::Text(text) if is_bare(text) => text.to_string(),
                Value::Time(time) => format_time(*time),
                _ => json::to_string(value),
            };
            _ = write!(out, "  {}{}", paint(&format!("{}=", safe(&path.to_string())), "2", self.colour), safe(&shown));
        }
        if detection.began < detection.time {
            let span = format!("(over {})", format_span(detection.time.saturating_sub(detection.began)));
            _ = write!(out, "  {}", paint(&span, "2", self.colour));
        }
        out.truncate(out.trim_end().len());
        for event in detection.events.unwrap_or_default() {
            _ = write!(out, "\n    {}", safe(&json::to_string(event)));
        }
    }

    fn write_row(&self, detection: &Detection<'_>, out: &mut String) {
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
