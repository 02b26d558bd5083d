//! Records that were unreadable or late: the first few on standard error, and all of them in `--rejects`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::terminal::{self, Level};
use crate::codec::{Problem, ProblemKind, Warning};
use crate::event::Nanos;
use crate::pipeline::round_up;

const SHOWN: u64 = 5;

pub struct Problems {
    names: Vec<String>,
    rejects: Option<(PathBuf, BufWriter<File>)>,
    failure: Option<io::Error>,
    /// Says now and then how many there have been, since the summary may be a long way off.
    pub is_live: bool,
    pub unparsed: u64,
    pub late: u64,
    /// What would have caught every late event, if a lateness could.
    lateness_needed: Option<Nanos>,
}

/// `events.csv:12`, or just the name if there is no line.
pub fn place(input_name: &str, line: u64) -> String {
    if line == 0 { input_name.into() } else { format!("{input_name}:{line}") }
}

impl Problems {
    /// `names` are those of the inputs.
    pub fn new(names: Vec<String>, rejects: Option<&Path>, is_live: bool) -> Result<Problems, Failure> {
        let create = |path: &Path| match File::create(path) {
            Ok(file) => Ok((path.to_owned(), BufWriter::new(file))),
            Err(error) => Err(Failure::io(format!("write {}", path.display()), &error)),
        };
        let rejects = rejects.map(create).transpose()?;
        Ok(Problems { names, rejects, failure: None, is_live, unparsed: 0, late: 0, lateness_needed: Some(0) })
    }

    pub fn note(&mut self, problem: &Problem) {
        let input_name = &self.names[problem.origin.input as usize];
        let say = |level| {
            let cause = format!("{}: {}", place(input_name, problem.origin.line), problem.cause);
            terminal::say(level, &cause, &problem.help);
        };
        let (count, what) = match problem.kind {
            ProblemKind::Warning(
                Warning::YearChosen
                | Warning::ZoneChosen
                | Warning::NewestFirst
                | Warning::RepeatedHour
                | Warning::HoldGrown,
            ) => {
                return say(Level::Note);
            }
            ProblemKind::Warning(_) => return say(Level::Warning),
            ProblemKind::Rejected => (&mut self.unparsed, "unparsed"),
            ProblemKind::Late { lateness, .. } => {
                self.lateness_needed = self.lateness_needed.zip(lateness).map(|(most, this)| most.max(this));
                (&mut self.late, "late")
            }
        };
        *count += 1;
        let is_power_of_ten = 10_u64.pow(count.ilog10()) == *count;
        if *count <= SHOWN {
            say(Level::Warning);
        } else if self.is_live && is_power_of_ten {
            say(Level::Warning);
            terminal::say(Level::Note, &format!("that makes {count} {what} records so far"), "");
        }
        if let Some((_, file)) = &mut self.rejects
            && !matches!(problem.kind, ProblemKind::Late { used: true, .. })
        {
            let line = problem.to_json(input_name, &problem.quoted_record());
            if let Err(error) = writeln!(file, "{line}") {
                self.failure.get_or_insert(error);
            }
        }
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        let Some((path, file)) = &mut self.rejects else { return Ok(()) };
        let flushed = self.failure.take().map_or_else(|| file.flush(), Err);
        flushed.map_err(|error| Failure::io(format!("write {}", path.display()), &error))
    }

    /// Accounts for those that were not shown.
    pub fn conclude(&self) {
        let keeping = match &self.rejects {
            Some((path, _)) => format!("those set aside are in {}", path.display()),
            None => "--rejects FILE keeps them all".into(),
        };
        if self.unparsed > SHOWN {
            terminal::say(Level::Warning, &format!("{} records in all were unparsed", self.unparsed), &keeping);
        }
        if self.late > SHOWN {
            let cure =
                self.lateness_needed.map_or("--sort".into(), |needed| format!("--lateness {}", round_up(needed)));
            let help = format!("{cure} would have caught every one; {keeping}");
            terminal::say(Level::Warning, &format!("{} records in all were late", self.late), &help);
        }
    }
}
