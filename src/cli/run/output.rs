//! Detections on standard output: JSON Lines, readable lines or CSV.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};

use clap::ValueEnum;
use foldhash::HashMap;

#[cfg(connectors)]
use crate::cli::connect::Relay;
use crate::cli::failure::Failure;
use crate::cli::terminal::{self, paint, safe};
use crate::compile::Program;
use crate::compile::expr::wildcard;
use crate::engine::Detection;
use crate::event::time::{format_span, format_time};
use crate::event::{Nanos, Number, Path, Value, json};
use crate::input::HEARTBEAT;

const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Style {
    /// One JSON object a line
    Jsonl,
    /// Aligned lines for people
    Pretty,
    /// One table, with a column for each field of any rule
    Csv,
}

pub struct Output {
    style: Style,
    is_terminal: bool,
    colour: bool,
    /// By rule.
    shown: Vec<bool>,
    name_width: usize,
    /// The place of each field among the columns of CSV that follow the times.
    columns: HashMap<Path, usize>,
    heartbeat: Option<Nanos>,
    /// The clock, and when it is next passed on.
    time: Nanos,
    next_beat: Nanos,
    line: String,
    buffer: String,
    failure: Option<io::Error>,
    #[cfg(connectors)]
    relays: Vec<Relay>,
}

impl Output {
    pub fn new(
        program: &Program,
        style: Option<Style>,
        only: &[String],
        has_events: bool,
        heartbeat: Option<Nanos>,
    ) -> Result<Output, Failure> {
        let public = || program.rules.iter().filter(|rule| !rule.private).map(|rule| rule.name.as_str());
        if let Some(glob) = only.iter().find(|glob| !public().any(|name| wildcard::fits(name, glob))) {
            let names: Vec<&str> = public().take(20).collect();
            let failure = Failure::usage(format!("--only `{glob}` fits no rule that prints"));
            return Err(failure.mend(format!("the rules are {}", names.join(", "))));
        }
        let is_terminal = io::stdout().is_terminal();
        let style = style.unwrap_or(if is_terminal { Style::Pretty } else { Style::Jsonl });
        let is_chosen = |name: &str| only.is_empty() || only.iter().any(|glob| wildcard::fits(name, glob));
        let mut output = Output {
            style,
            is_terminal,
            colour: terminal::has_colour(&io::stdout()),
            shown: program.rules.iter().map(|rule| !rule.private && is_chosen(&rule.name)).collect(),
            name_width: public()
                .filter(|name| is_chosen(name))
                .map(|name| name.chars().count())
                .max()
                .unwrap_or(0)
                .min(40),
            columns: HashMap::default(),
            heartbeat: heartbeat.filter(|_| style != Style::Pretty),
            time: Nanos::MIN,
            next_beat: if heartbeat.is_some() && style != Style::Pretty { Nanos::MIN } else { Nanos::MAX },
            line: String::new(),
            buffer: String::new(),
            failure: None,
            #[cfg(connectors)]
            relays: Vec::new(),
        };
        if style == Style::Csv {
            output.write_header(program, has_events);
        }
        Ok(output)
    }

    #[cfg(connectors)]
    pub fn with_relays(self, relays: Vec<Relay>) -> Output {
        Output { relays, ..self }
    }

    fn write_header(&mut self, program: &Program, has_events: bool) {
        self.line += "type,began,time";
        let shown = program.machines.iter().zip(&self.shown).filter(|(_, shown)| **shown);
        let events = has_events.then(Path::default);
        for path in shown.flat_map(|(machine, _)| &machine.outputs).chain(&events) {
            if !self.columns.contains_key(path) {
                self.columns.insert(path.clone(), self.columns.len());
                self.line.push(',');
                write_cell(&if path.0.is_empty() { "events".into() } else { path.to_string() }, &mut self.line);
            }
        }
        self.end_line();
    }

    pub fn write(&mut self, detection: &Detection<'_>) {
        if self.failure.is_some() || !detection.rule.is_some_and(|rule| self.shown[rule]) {
            return;
        }
        #[cfg(connectors)]
        self.relays.iter_mut().for_each(|relay| relay.write(detection));
        match self.style {
            Style::Jsonl => detection.write_json(&mut self.line),
            Style::Pretty => self.write_pretty(detection),
            Style::Csv => self.write_row(detection),
        }
        self.end_line();
    }

    fn end_line(&mut self) {
        // Inside a JSON string an escape means the same, and nowhere else can such a character be.
        let is_exposed = self.is_terminal && self.style != Style::Pretty;
        self.buffer.extend([&*if is_exposed { safe(&self.line) } else { (&*self.line).into() }, "\n"]);
        self.line.clear();
        if self.buffer.len() >= BUFFER {
            self.failure = self.flush().err();
        }
    }

    fn write_pretty(&mut self, detection: &Detection<'_>) {
        let (time, name) = (format_time(detection.time), format!("{:1$}", safe(detection.name), self.name_width));
        _ = write!(
            self.line,
            "{}  {}",
            paint(&format!("{time:24}"), "2", self.colour),
            paint(&name, "1;36", self.colour)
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
                self.line,
                "  {}{}",
                paint(&format!("{}=", safe(&path.to_string())), "2", self.colour),
                safe(&shown)
            );
        }
        if detection.began < detection.time {
            let span = format!("(over {})", format_span(detection.time.saturating_sub(detection.began)));
            _ = write!(self.line, "  {}", paint(&span, "2", self.colour));
        }
        self.line.truncate(self.line.trim_end().len());
        for event in detection.events.unwrap_or_default() {
            _ = write!(self.line, "\n    {}", safe(&json::to_string(event)));
        }
    }

    fn write_row(&mut self, detection: &Detection<'_>) {
        let mut cells = vec![Value::Missing; self.columns.len()];
        for (path, value) in detection.fields {
            cells[self.columns[*path]] = value.borrowed();
        }
        if let Some((events, column)) = detection.events.zip(self.columns.get(&Path::default())) {
            cells[*column] = Value::List(events.iter().map(Value::borrowed).collect());
        }
        write_cell(detection.name, &mut self.line);
        for value in [Value::Time(detection.began), Value::Time(detection.time)].iter().chain(&cells) {
            self.line.push(',');
            match value {
                Value::Missing => {}
                Value::Text(text) => write_cell(text, &mut self.line),
                Value::Time(time) => self.line += &format_time(*time),
                Value::Json(_) | Value::List(_) => write_cell(&json::to_string(value), &mut self.line),
                _ => json::write(value, &mut self.line),
            }
        }
    }

    /// Every detection before `time` has been written.
    #[inline]
    pub fn tell_time(&mut self, time: Nanos) {
        self.time = time.max(self.time);
        if time >= self.next_beat {
            self.beat();
        }
    }

    fn beat(&mut self) {
        let Some(interval) = self.heartbeat else { return };
        let time = format_time(self.time);
        _ = match self.style {
            Style::Csv => write!(self.line, "{HEARTBEAT},,{time}{}", ",".repeat(self.columns.len())),
            _ => write!(self.line, r#"{{"type":"{HEARTBEAT}","time":"{time}"}}"#),
        };
        self.end_line();
        self.next_beat = self.time.saturating_add(interval);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        #[cfg(connectors)]
        self.relays.iter_mut().for_each(Relay::flush);
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if !self.buffer.is_empty() {
            let write = || io::stdout().lock().write_all(self.buffer.as_bytes());
            let written = if self.is_terminal { terminal::without_progress(write) } else { write() };
            self.buffer.clear();
            written?;
        }
        Ok(())
    }

    /// Passes on where the clock stopped.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.heartbeat.is_some_and(|interval| self.time > self.next_beat.saturating_sub(interval)) {
            self.beat();
        }
        let flushed = self.flush();
        #[cfg(connectors)]
        let flushed = self.relays.drain(..).map(Relay::finish).fold(flushed, Result::and);
        flushed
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
