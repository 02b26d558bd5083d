//! `cantab test`.

mod case;
mod find;
mod junit;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;

use self::case::{Subject, Verdict};
use self::find::{Suite, snapshot_of};
use super::failure::{Exit, Failure};
use super::rules;
use super::tables::{self, TableFlags};
use super::terminal::{self, Level, counted, paint, safe};
use crate::codec::DecodePlan;
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program};
use crate::pipeline::InputSummary;
use crate::syntax;

#[derive(Args)]
#[command(
    after_help = "NAME.cep is run on each NAME[.CASE].jsonl, .json, .csv, .tsv and .log beside it, and the result \
                        is held against NAME[.CASE].snap.\n\nExample:\n  cantab test rules --update"
)]
pub struct Arguments {
    /// Folders to search, rule files, or single samples [default: the current folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Accept the results: write every snapshot that is missing or differs
    #[arg(long, short)]
    update: bool,
    /// Also write the results as JUnit XML, for a CI server
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    tables: TableFlags,
}

struct Outcome {
    rules: String,
    name: String,
    verdict: Verdict,
    took: Duration,
}

struct TestRun {
    options: CompileOptions,
    tables: TableFlags,
    update: bool,
    outcomes: Vec<Outcome>,
    has_invalid_rules: bool,
}

pub fn test(Arguments { paths, update, junit, tables }: Arguments) -> Result<Exit, Failure> {
    let suites = find::suites(&paths)?;
    if suites.values().all(|suite| suite.samples.is_empty()) {
        let cause = if suites.is_empty() { "no `.cep` file was found" } else { "no rule file has a sample" };
        return Err(Failure::usage(format!("there is nothing to test: {cause}")).help(find::NAMING));
    }
    let options = rules::options(InputSettings::default(), false)?;
    let mut run = TestRun { options, tables, update, outcomes: Vec::new(), has_invalid_rules: false };
    for (rules, suite) in &suites {
        run.run_suite(rules, suite);
    }
    let exit = run.conclude();
    if let Some(path) = junit {
        let written = std::fs::write(&path, junit::report(&run.outcomes));
        written.map_err(|error| Failure::io(format!("write {}", path.display()), &error))?;
    }
    Ok(exit)
}

impl TestRun {
    fn run_suite(&mut self, rules: &Path, suite: &Suite) {
        let warn = |path: &Path, cause: &str, help| {
            terminal::say(Level::Warning, &format!("{}: {cause}", path.display()), help)
        };
        for orphan in &suite.orphans {
            warn(orphan, "its sample has gone", "delete it, or rename it as its sample was");
        }
        if suite.samples.is_empty() {
            return warn(rules, "it has no sample, so it is not tested", find::NAMING);
        }
        let subject = match self.compile(rules) {
            Ok(subject) => subject,
            Err(cause) => {
                self.has_invalid_rules = true;
                return self.record(rules, rules, Verdict::Broken(cause), Instant::now());
            }
        };
        let plan = &subject.plan;
        let samples: Vec<&PathBuf> = suite.samples.iter().filter(|sample| !subject.is_table_file(sample)).collect();
        if samples.is_empty() {
            return warn(rules, "it has no sample, so it is not tested", find::NAMING);
        }
        let mut summary = InputSummary::new(Arc::clone(plan));
        let mut has_fired = vec![false; plan.program.rules.len()];
        for &sample in &samples {
            let started = Instant::now();
            let namesake = samples.iter().find(|other| **other != sample && other.file_stem() == sample.file_stem());
            let (verdict, tallies) = match namesake {
                Some(namesake) => {
                    let snapshot = snapshot_of(sample);
                    let cause =
                        format!("it would share {} with {}; rename one", snapshot.display(), namesake.display());
                    (Verdict::Broken(cause), Vec::new())
                }
                None => case::run(&subject, sample, &mut summary, self.update),
            };
            for (has_fired, tally) in has_fired.iter_mut().zip(tallies) {
                *has_fired |= tally.detections > 0;
            }
            self.record(rules, sample, verdict, started);
        }
        let unfired = plan
            .program
            .rules
            .iter()
            .zip(has_fired)
            .filter(|(rule, has_fired)| !has_fired && suite.is_whole && !rule.is_table());
        let unfired: Vec<String> = unfired.map(|(rule, _)| syntax::quote(&rule.name)).collect();
        if !unfired.is_empty() {
            let help = "add a sample in which it does; `cantab explain` says why it did not";
            warn(rules, &format!("no sample made {} fire", unfired.join(", ")), help);
        }
        // Small samples often lack a type or a field. That is worth a word only if some rule never fired.
        for mismatch in summary.mismatches().iter().filter(|it| it.origin.is_some() || !unfired.is_empty()) {
            terminal::say(Level::Note, &format!("{}: {}", rules.display(), mismatch.cause), &mismatch.help);
        }
    }

    /// The error is plain text, for a report.
    fn compile(&self, path: &Path) -> Result<Subject, String> {
        let sources = rules::read(path).map_err(|failure| failure.cause)?;
        let program = Program::new(sources, &self.options).map_err(|refusal| {
            format!(
                "the rules are invalid\n{}",
                syntax::render(&refusal.diagnostics, &refusal.sources, false).trim_end()
            )
        })?;
        rules::print(&program.warnings, &program.sources);
        let plan = Arc::new(DecodePlan::of_samples(program).map_err(|error| error.to_string())?);
        let files = self.tables.files(Some(path), plan.options.clone());
        let loaded = files.load_all(&plan.program).map_err(|problem| problem.to_string())?;
        loaded.iter().flat_map(|table| &table.warnings).for_each(tables::warn);
        Ok(Subject { plan, rows: loaded.into_iter().map(|table| table.rows).collect(), files })
    }

    fn record(&mut self, rules: &Path, sample: &Path, verdict: Verdict, started: Instant) {
        let colour = terminal::has_colour(&io::stdout());
        let name = sample.display().to_string();
        let (word, style, reason, details) = match &verdict {
            Verdict::Passed => ("ok", "32", "", ""),
            Verdict::Updated(diff) => ("updated", "1;33", "", &diff[..]),
            Verdict::Differs { reason, diff } => ("FAILED", "1;31", *reason, &diff[..]),
            Verdict::Broken(cause) => {
                let (reason, details) = cause.split_once('\n').unwrap_or((cause, ""));
                ("ERROR", "1;31", reason, details)
            }
        };
        let joint = if reason.is_empty() { "" } else { ": " };
        let mut text =
            format!("{} {}{joint}{}\n", paint(&format!("{word:7}"), style, colour), safe(&name), safe(reason));
        for line in details.lines() {
            let style = [('-', "31"), ('+', "32"), ('@', "36")].into_iter().find(|(sign, _)| line.starts_with(*sign));
            text += &format!("{}\n", style.map_or(line.into(), |(_, style)| paint(line, style, colour)));
        }
        print(&text);
        self.outcomes.push(Outcome { rules: rules.display().to_string(), name, verdict, took: started.elapsed() });
    }

    fn conclude(&self) -> Exit {
        let count = |test: fn(&Verdict) -> bool| self.outcomes.iter().filter(|outcome| test(&outcome.verdict)).count();
        let differing = count(|verdict| matches!(verdict, Verdict::Differs { .. }));
        let failed = differing + count(|verdict| matches!(verdict, Verdict::Broken(_)));
        let updated = count(|verdict| matches!(verdict, Verdict::Updated(_)));
        let counts = [(self.outcomes.len() - failed - updated, "passed"), (updated, "updated"), (failed, "failed")];
        let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
        let help = if differing > 0 { "; if the new results are right, accept them with --update" } else { "" };
        let cases = counted(self.outcomes.len() as u64, "case");
        print(&format!("{cases}: {}{help}\n", counts.collect::<Vec<_>>().join(", ")));
        if self.has_invalid_rules {
            Exit::Usage
        } else if failed > 0 {
            Exit::Failed
        } else {
            Exit::Done
        }
    }
}

/// A closed pipe is no failure: the exit code must still say how the other cases went.
fn print(text: &str) {
    _ = io::stdout().write_all(text.as_bytes());
}
