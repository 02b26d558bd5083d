//! Chooses which detections are printed and in which format, and keeps them safe for a terminal.

use std::borrow::Cow;
use std::io::{self, IsTerminal};

use crate::cli::failure::Failure;
use crate::cli::terminal::{self, safe};
use crate::codec::output::{self, Encoder, EncoderOptions, OutputFormat};
use crate::compile::Program;
use crate::compile::expr::wildcard;
use crate::engine::Detection;
use crate::event::Nanos;

pub struct Printer {
    encoder: Box<dyn Encoder>,
    pub is_terminal: bool,
    /// By rule.
    is_shown: Vec<bool>,
}

impl Printer {
    pub fn new(program: &Program, format: Option<&OutputFormat>, only: &[String]) -> Result<Printer, Failure> {
        let public = || program.current_rules().filter(|rule| !rule.private).map(|rule| rule.name.as_str());
        if let Some(glob) = only.iter().find(|glob| !public().any(|name| wildcard::fits(name, glob))) {
            let names: Vec<&str> = public().take(20).collect();
            let failure = Failure::usage(format!("--only `{glob}` fits no rule that prints"));
            return Err(failure.help(format!("the rules are {}", names.join(", "))));
        }
        let is_chosen = |name: &str| only.is_empty() || only.iter().any(|glob| wildcard::fits(name, glob));
        let is_shown: Vec<bool> = program.rules.iter().map(|rule| !rule.private && is_chosen(&rule.name)).collect();
        let is_terminal = io::stdout().is_terminal();
        let format = format.unwrap_or(if is_terminal { &output::pretty::FORMAT } else { &output::jsonl::FORMAT });
        let options = EncoderOptions { program, is_shown: &is_shown, has_colour: terminal::has_colour(&io::stdout()) };
        Ok(Printer { encoder: (format.encoder)(&options), is_terminal, is_shown })
    }

    fn shows(&self, detection: &Detection<'_>) -> bool {
        detection.rule.is_some_and(|rule| self.is_shown[rule])
    }

    /// What comes before any detection.
    pub fn header(&self) -> String {
        let mut header = String::new();
        self.encoder.write_header(&mut header);
        self.end_line(0, &mut header);
        header
    }

    /// Appends its lines, if it is shown.
    pub fn write(&self, detection: &Detection<'_>, out: &mut String) {
        if self.shows(detection) {
            let start = out.len();
            self.encoder.write(detection, out);
            self.end_line(start, out);
        }
    }

    pub fn write_heartbeat(&self, time: Nanos, out: &mut String) {
        let start = out.len();
        self.encoder.write_heartbeat(time, out);
        self.end_line(start, out);
    }

    /// Ends what was written from `start` on, if anything was.
    fn end_line(&self, start: usize, out: &mut String) {
        if out.len() == start {
            return;
        }
        // Control characters can only be inside JSON strings, where an escape means the same.
        if self.is_terminal
            && !self.encoder.is_safe_for_terminal()
            && let Cow::Owned(escaped) = safe(&out[start..])
        {
            out.replace_range(start.., &escaped);
        }
        out.push('\n');
    }
}
