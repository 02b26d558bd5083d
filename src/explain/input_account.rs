//! What an explanation says of the input itself: the records that were left out, and what the rules found lacking.

use crate::codec::{FRAME, Problem, ProblemKind};
use crate::event::Origin;
use crate::help::Help;

/// Of the records that were left out. The rest are counted.
const MOST_NAMED: u64 = 5;

/// Each of its lines has a place, a cause and any remedy.
pub struct InputAccount {
    /// By an origin's `input`.
    pub names: Vec<String>,
    lines: Vec<String>,
    pub left_out: u64,
    /// What was said of the first record that was left out.
    pub first_left_out: Option<String>,
    /// What is to follow a remedy that names a flag, where there are no flags.
    hint: Option<&'static str>,
}

impl InputAccount {
    pub fn new(names: Vec<String>, hint: Option<&'static str>) -> InputAccount {
        InputAccount { names, lines: Vec::new(), left_out: 0, first_left_out: None, hint }
    }

    pub fn add_problem(&mut self, problem: &Problem) {
        let is_left_out = !matches!(problem.kind, ProblemKind::Warning(_) | ProblemKind::Late { used: true, .. });
        self.left_out += u64::from(is_left_out);
        if matches!(problem.kind, ProblemKind::Warning(_)) || (is_left_out && self.left_out <= MOST_NAMED) {
            let line = self.describe(Some(problem.origin), &problem.cause, &problem.help);
            if is_left_out {
                self.first_left_out.get_or_insert_with(|| line.clone());
            }
            self.lines.push(line);
        }
    }

    pub fn describe(&self, origin: Option<Origin>, cause: &str, help: &Help) -> String {
        let place = match origin.map(|origin| (self.names[origin.input as usize].as_str(), origin.line)) {
            None | Some((FRAME, 0)) => String::new(),
            Some((FRAME, line)) => format!("row {}: ", line - 1),
            Some((name, 0)) => format!("{name}: "),
            Some((name, line)) => format!("{name}:{line}: "),
        };
        let help = self.hint.map_or_else(|| help.to_string(), |hint| help.without_flags(hint));
        format!("{place}{cause}{}{help}", if help.is_empty() { "" } else { "; " })
    }

    /// The lines about problems, with the total of the records that were left out.
    pub fn take_lines(&mut self) -> Vec<String> {
        let mut lines = std::mem::take(&mut self.lines);
        if self.left_out > MOST_NAMED {
            lines.push(format!("{} records in all were unreadable or late, and were left out", self.left_out));
        }
        lines
    }
}
