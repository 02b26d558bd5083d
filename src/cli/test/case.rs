//! Runs one sample, and compares the result with its snapshot.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::find::snapshot_of;
use crate::cli::problems::place;
use crate::cli::terminal::{self, Level};
use crate::codec::DecodePlan;
use crate::connectors::file::{TableFiles, decompressed};
use crate::engine::{EngineOptions, Tally};
use crate::pipeline::{InputSummary, LoadedRows};
use crate::replay::{HEADER, MAX_SAMPLE, Replay, replay};

const MAX_PROBLEMS: usize = 5;

/// The rules under test, and the rows of their tables' files.
pub struct Subject {
    pub plan: Arc<DecodePlan>,
    pub files: TableFiles,
    pub rows: Vec<LoadedRows>,
}

impl Subject {
    /// Such a file is no sample, whatever its name.
    pub fn is_table_file(&self, path: &Path) -> bool {
        let mut paths = self.plan.program.table_files().map(|(_, file)| self.files.path_of(file));
        paths.any(|own| own.canonicalize().ok() == path.canonicalize().ok())
    }
}

pub enum Verdict {
    Passed,
    /// `--update` wrote the snapshot, and this is how it changed.
    Updated(String),
    Differs {
        reason: &'static str,
        diff: String,
    },
    /// It could not be run.
    Broken(String),
}

/// Also gives each rule's tally, if the sample could be run.
pub fn run(subject: &Subject, sample: &Path, summary: &mut InputSummary, update: bool) -> (Verdict, Vec<Tally>) {
    match play(subject, sample, summary) {
        Ok(replay) => {
            (compare(&snapshot_of(sample), &replay.snapshot, update).unwrap_or_else(Verdict::Broken), replay.tallies)
        }
        Err(cause) => (Verdict::Broken(cause), Vec::new()),
    }
}

fn play(subject: &Subject, sample: &Path, summary: &mut InputSummary) -> Result<Replay, String> {
    let name = sample.display().to_string();
    let mut bytes = Vec::new();
    let content = File::open(sample).and_then(decompressed);
    let read = content.and_then(|content| content.bytes.take(MAX_SAMPLE as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read it: {error}"))?;
    // `input_name()` must not depend on how the folder was named.
    let file_name = sample.file_name().unwrap_or_default().to_string_lossy();
    let limits = EngineOptions { max_rows: subject.files.max_rows, ..EngineOptions::default() };
    let replay =
        replay(&subject.plan, limits, &subject.rows, &file_name, &bytes, summary).map_err(
            |unreadable| match unreadable.line {
                0 => unreadable.to_string(),
                line => format!("line {line}: {unreadable}"),
            },
        )?;
    for problem in replay.problems.iter().take(MAX_PROBLEMS) {
        let cause = format!("{}: {}", place(&name, problem.origin.line), problem.cause);
        terminal::say(Level::Warning, &cause, problem.help.without_flags("in a test, with the rules' `input` block"));
    }
    for warning in replay.rule_warnings.iter().take(MAX_PROBLEMS) {
        terminal::say(Level::Warning, &format!("{name}: {}", warning.cause), &warning.help);
    }
    Ok(replay)
}

fn compare(path: &Path, found: &str, update: bool) -> Result<Verdict, String> {
    let (stored, reason) = match fs::read(path) {
        Ok(bytes) => (tidied(&encoding_rs::UTF_8.decode(&bytes).0), "it differs from its snapshot"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (String::new(), "it has no snapshot"),
        Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
    };
    if stored == found {
        return Ok(Verdict::Passed);
    }
    let format_of = |text: &str| text.lines().next()?.strip_prefix("# cantab snapshot, format ")?.parse::<u32>().ok();
    if format_of(&stored) > format_of(HEADER) {
        return Err(format!("{} is in a newer format; use a newer Cantab", path.display()));
    }
    let diff = terminal::diff(&stored, found);
    if !update {
        return Ok(Verdict::Differs { reason, diff });
    }
    fs::write(path, found).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    Ok(Verdict::Updated(diff))
}

/// Without what Git and editors do to the ends of lines and files.
fn tidied(text: &str) -> String {
    text.trim_end().lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}
