//! A replay of files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::results::{Results, Stage};
use super::{Ending, Replay, plan_of};
use crate::api::{Error, ErrorKind};
use crate::compile::Program;
use crate::connectors::Report;
use crate::connectors::file::{list_files, sort_oldest_first};
use crate::event::Origin;
use crate::pipeline::{InputError, OrderOptions};
use crate::runner::{self, InputSpec, ReadError, RunError, RunOptions};

impl Replay {
    pub(super) fn read_files(
        &self,
        paths: &[PathBuf],
        program: &Arc<Program>,
        stage: &mut impl Stage,
    ) -> Result<Ending, Error> {
        let specs = specs_of(paths)?;
        let names: Vec<String> = specs.iter().map(InputSpec::name).collect();
        let options = RunOptions {
            order: OrderOptions { strict: self.is_strict, ..OrderOptions::default() },
            is_live: false,
            sorts: false,
            follows: false,
            from_end: false,
            until: None,
            max_connections: 0,
            threads: self.threads,
            reporter: Arc::new(NoReports),
            stop: Some(Arc::clone(&self.stop)),
        };
        let plan = plan_of(program, &names)?;
        stage.results().account.names = names;
        let finished = runner::open(specs, plan, &options, None).and_then(|mut runner| {
            stage.use_workers(runner.partition_workers());
            runner.run(stage)
        });
        let finished = finished.map_err(|error| error_of(error, stage.results()))?;
        match finished.error {
            Some(error) => Err(error_of(error, stage.results())),
            None => Ok(Ending { read: finished.read, mismatches: finished.mismatches }),
        }
    }
}

/// A file that is named twice is read once.
fn specs_of(paths: &[PathBuf]) -> Result<Vec<InputSpec>, Error> {
    let unreadable = |path: &Path, cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::File, format!("cannot read {}: {cause}", path.display()))
    };
    let mut specs = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for named in paths {
        let files = list_files(named).map_err(|error| Error::new(ErrorKind::File, error))?;
        let files = files.unwrap_or_else(|| vec![named.clone()]);
        if files.is_empty() {
            return Err(unreadable(named, &"it has no files"));
        }
        for path in files {
            let found = path.metadata().map_err(|error| unreadable(&path, &error))?;
            if !found.is_file() {
                return Err(unreadable(&path, &"it is not a plain file"));
            }
            if seen.insert(path.canonicalize().map_err(|error| unreadable(&path, &error))?) {
                specs.push(InputSpec::File { path: Some(path), size: found.len() });
            }
        }
    }
    if specs.is_empty() {
        return Err(Error::new(ErrorKind::File, "no files were given"));
    }
    sort_oldest_first(&mut specs, InputSpec::file_path);
    Ok(specs)
}

fn error_of(error: RunError, results: &Results) -> Error {
    match error {
        RunError::Input { name, error: ReadError::Input(InputError::Unreadable(unreadable)), .. } => {
            let input = results.account.names.iter().position(|other| *other == name).unwrap_or(0) as u32;
            let origin = Origin { input, line: unreadable.line };
            Error::new(ErrorKind::BadEvent, results.account.describe(Some(origin), &unreadable.cause, &unreadable.help))
        }
        RunError::Input { name, error: ReadError::Input(InputError::Io(error) | InputError::Sort(error)), .. } => {
            Error::new(ErrorKind::File, format!("cannot read {name}: {error}"))
        }
        // The others come only of live inputs and of state that is kept.
        _ => Error::new(ErrorKind::Stopped, "the replay was stopped"),
    }
}

/// Of plain files, a runner reports only notes, such as the year that it has chosen for a log.
struct NoReports;

impl Report for NoReports {
    fn note(&self, _: &str, _: &str) {}

    fn warn(&self, _: &str, _: &str) {}

    fn listening(&self, _: &str) {}
}
