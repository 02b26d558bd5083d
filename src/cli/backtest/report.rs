//! Writes a backtest's differences: each as JSON, or as counts by rule with a few of them.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use clap::ValueEnum;

use crate::broker::Difference;
use crate::broker::backtest::Counts;
use crate::cli::columns::lay_out;
use crate::cli::failure::Failure;
use crate::cli::terminal::safe;

/// How many differences of each kind a summary shows for a rule.
const EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Counts by rule, and the first few of each kind
    Summary,
    /// Every one, as {"change":…,"event":{…}}
    Jsonl,
}

pub struct Report {
    format: Format,
    out: BufWriter<Stdout>,
    is_terminal: bool,
    /// By rule, and then by kind of change.
    examples: BTreeMap<String, BTreeMap<&'static str, Vec<Difference>>>,
}

impl Report {
    pub fn new(format: Format) -> Report {
        let is_terminal = io::stdout().is_terminal();
        Report { format, out: BufWriter::new(io::stdout()), is_terminal, examples: BTreeMap::new() }
    }

    /// Each comes with its rule.
    pub fn add(&mut self, differences: Vec<(String, Difference)>) -> Result<(), Failure> {
        for (rule, difference) in differences {
            let (change, event, stored) = parts_of(&difference);
            if self.format == Format::Jsonl {
                let stored = stored.map(|stored| format!(r#","stored":{stored}"#)).unwrap_or_default();
                let line = format!(r#"{{"change":"{change}","event":{event}{stored}}}"#);
                let line = if self.is_terminal { safe(&line) } else { line.as_str().into() };
                writeln!(self.out, "{line}").map_err(Failure::output)?;
            } else {
                let examples = self.examples.entry(rule).or_default().entry(change).or_default();
                examples.extend((examples.len() < EXAMPLES).then_some(difference));
            }
        }
        Ok(())
    }

    pub fn finish(mut self, counts: &BTreeMap<String, Counts>) -> Result<(), Failure> {
        if self.format == Format::Summary {
            let summary = self.summary(counts);
            self.out.write_all(summary.as_bytes()).map_err(Failure::output)?;
        }
        self.out.flush().map_err(Failure::output)
    }

    fn summary(&self, counts: &BTreeMap<String, Counts>) -> String {
        let mut rows = vec![["rule", "same", "new", "gone", "different"].map(String::from).to_vec()];
        for (rule, Counts { same, new, gone, different }) in counts {
            rows.push([rule.clone()].into_iter().chain([same, new, gone, different].map(u64::to_string)).collect());
        }
        let mut text = lay_out(&rows, 1);
        for of_rule in self.examples.values() {
            text.push('\n');
            for (change, event, stored) in of_rule.values().rev().flatten().map(parts_of) {
                text += &format!("{change:9}  {}\n", safe(event));
                text.extend(stored.map(|stored| format!("{:9}  {}\n", "  was", safe(stored))));
            }
        }
        text
    }
}

/// The kind of change, the detection, and the stored one that it differs from.
fn parts_of(difference: &Difference) -> (&'static str, &str, Option<&str>) {
    match difference {
        Difference::New(event) => ("new", event, None),
        Difference::Gone(event) => ("gone", event, None),
        Difference::Different { stored, candidate } => ("different", candidate, Some(stored)),
    }
}
