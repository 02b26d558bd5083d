//! Runs rules over a whole input, as `cantab run` and `cantab explain` do.

mod explanation;
mod files;
mod frames;
mod results;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

pub use explanation::Explanation;
pub use results::Outcome;

use self::results::{Results, Stage};
use super::{Error, ErrorKind, Rules, instants, tables};
use crate::codec::{DecodeOptions, DecodePlan, Frame};
use crate::compile::Program;
use crate::engine::{Engine, FileRows};
use crate::event::Nanos;
use crate::pipeline::{MatchStage, Mismatch};
use crate::runner::{Progress, Until, default_thread_count};

/// What a [`Replay`] reads.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Input<'i> {
    /// Files, folders and globs, in any format that `cantab run` reads.
    Files(&'i [PathBuf]),
    /// Its rows may be in any order. Those of equal time keep theirs.
    Frame(&'i dyn Frame),
}

/// Runs rules over a whole [`Input`], on all cores, and gives what `cantab run` or `cantab explain` would. It needs the
/// feature `cli`.
pub struct Replay {
    rules: Rules,
    /// By table, the rows that stand in for its file.
    rows: Vec<(String, Arc<FileRows>)>,
    until: Option<Until>,
    is_strict: bool,
    threads: usize,
    stop: Arc<AtomicBool>,
}

/// What is known once an input has been read.
struct Ending {
    read: u64,
    mismatches: Vec<Mismatch>,
}

impl Replay {
    /// Tables from files read them from the folder of [`Rules::load`], or else from the current one.
    pub fn new(rules: &Rules) -> Replay {
        let (rows, until, stop) = Default::default();
        Replay { rules: rules.clone(), rows, until, is_strict: false, threads: default_thread_count(), stop }
    }

    /// Gives a table these rows, in place of its file's.
    pub fn table(mut self, name: &str, rows: &dyn Frame) -> Result<Replay, Error> {
        self.rows.push((name.into(), tables::rows_of_frame(&self.rules, name, rows)?.rows));
        Ok(self)
    }

    /// When the input ends, moves the clock on to this time, so that absences up to then are detected.
    pub fn until(self, time: SystemTime) -> Result<Replay, Error> {
        Ok(Replay { until: Some(Until::Time(instants::to_nanos(time)?)), ..self })
    }

    /// The same, counted from the last event.
    #[must_use]
    pub fn until_after(self, span: Duration) -> Replay {
        Replay { until: Some(Until::After(span.as_nanos().try_into().unwrap_or(Nanos::MAX))), ..self }
    }

    /// Makes a record that is unreadable or late an error. Otherwise it is left out, with a warning.
    #[must_use]
    pub fn strict(self, is_strict: bool) -> Replay {
        Replay { is_strict, ..self }
    }

    /// The most threads to use, with the caller's.
    #[must_use]
    pub fn threads(self, threads: NonZero<u8>) -> Replay {
        Replay { threads: threads.get().into(), ..self }
    }

    /// Once another thread sets the flag, the replay soon fails with [`ErrorKind::Stopped`].
    #[must_use]
    pub fn stop_on(self, stop: Arc<AtomicBool>) -> Replay {
        Replay { stop, ..self }
    }

    /// The detections, in order.
    pub fn detect(&self, input: Input<'_>) -> Result<Outcome, Error> {
        let program = Arc::clone(&self.rules.plan.program);
        let mut stage =
            MatchStage::new(Engine::new(Arc::clone(&program), self.rules.limits), Results::new(self, &program));
        let mut warnings = self.run(input, &program, &mut stage)?;
        warnings.extend(results::rule_warnings(&mut stage, self.rules.limits));
        Ok(Outcome { detections: stage.output.detections, warnings })
    }

    /// Gives the warnings about the input and the tables' files.
    fn run(&self, input: Input<'_>, program: &Arc<Program>, stage: &mut impl Stage) -> Result<Vec<String>, Error> {
        let loaded = self.rules.load_tables(program, self.rows.iter().map(|(name, _)| name.clone()).collect())?;
        let mut warnings: Vec<String> =
            loaded.iter().flat_map(|table| &table.warnings).map(ToString::to_string).collect();
        for table in loaded {
            stage.engine().set_rows(table.rows.table, table.rows.rows);
        }
        for (id, _) in program.table_files() {
            if let Some((_, rows)) = self.rows.iter().rfind(|(name, _)| *name == program.rules[id].name) {
                stage.engine().set_rows(id, Arc::clone(rows));
            }
        }
        let ending = match input {
            Input::Files(paths) => self.read_files(paths, program, stage),
            Input::Frame(frame) => self.read_frame(frame, program, stage),
        };
        if ending.is_ok() {
            self.move_clock_on(stage);
        }
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Stopped, "the replay was stopped"));
        }
        warnings.extend(stage.results().conclude(ending?)?);
        Ok(warnings)
    }

    /// It goes in steps, since timers may fire all the way and nothing can stop one step.
    fn move_clock_on(&self, stage: &mut impl Stage) {
        const STEPS: i128 = 4096;
        let last = stage.results().clock;
        let (from, to) = match (last, self.until) {
            (Some(last), Some(Until::Time(time))) => (last, time),
            (Some(last), Some(Until::After(span))) => (last, last.saturating_add(span)),
            _ => (0, 0),
        };
        let span = (i128::from(to) - i128::from(from)).max(0);
        let progress = Progress { bytes: 0, total: None, may_wait: true };
        for step in (1..=STEPS).filter(|_| span > 0) {
            if stage.between_batches(progress).is_err() {
                return;
            }
            stage.advance((i128::from(from) + span * step / STEPS) as Nanos);
        }
        _ = stage.between_batches(progress);
    }
}

fn plan_of(program: &Arc<Program>, input_names: &[String]) -> Result<Arc<DecodePlan>, Error> {
    let input_names = input_names.iter().map(|name| name.as_str().into()).collect();
    let options = DecodeOptions { input_names, refuses_rule_names: true, ..DecodeOptions::default() };
    DecodePlan::new(Arc::clone(program), options)
        .map(Arc::new)
        .map_err(|error| Error::new(ErrorKind::InvalidRules, error))
}
