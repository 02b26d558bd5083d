//! Gathers the detections of a replay, and words its warnings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Ending, Replay};
use crate::api::reader::help_text;
use crate::api::{Detection, Error, ErrorKind};
use crate::codec::{FRAME, Problem, ProblemKind};
use crate::compile::Program;
use crate::engine::{self, Engine, EngineOptions};
use crate::event::Origin;
use crate::explain::Explainer;
use crate::help::Help;
use crate::pipeline::{MatchStage, Output, Render, Rendered, Threads};
use crate::runner::{PartitionWorkers, Progress, RunError, RunOutput, dropped_warning};

/// Of the records that are left out, and of the rules that have warnings.
const MOST_NAMED: usize = 5;

/// What [`Replay::detect`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// In the order of `cantab run`.
    pub detections: Vec<Detection>,
    /// What `cantab run` would warn of. Each has its place, its cause and any remedy.
    pub warnings: Vec<String>,
}

pub struct Results {
    program: Arc<Program>,
    pub detections: Vec<Detection>,
    pub input_names: Vec<String>,
    warnings: Vec<String>,
    /// How many records were unreadable or late, and what was said of the first.
    left_out: u64,
    first_left_out: Option<String>,
    is_strict: bool,
    stop: Arc<AtomicBool>,
}

impl Results {
    pub fn new(replay: &Replay, program: &Arc<Program>) -> Results {
        let (detections, input_names, warnings, left_out, first_left_out) = Default::default();
        let (program, is_strict, stop) = (Arc::clone(program), replay.is_strict, Arc::clone(&replay.stop));
        Results { program, detections, input_names, warnings, left_out, first_left_out, is_strict, stop }
    }

    pub fn describe(&self, origin: Option<Origin>, cause: &str, help: &Help) -> String {
        let place = match origin.map(|origin| (self.input_names[origin.input as usize].as_str(), origin.line)) {
            None | Some((FRAME, 0)) => String::new(),
            Some((FRAME, line)) => format!("row {}: ", line - 1),
            Some((name, 0)) => format!("{name}: "),
            Some((name, line)) => format!("{name}:{line}: "),
        };
        format!("{place}{cause}{}", help_text(help))
    }

    /// Gives the warnings about the input. It is an error if no record was of use.
    pub(super) fn conclude(&mut self, Ending { read, mismatches }: Ending) -> Result<Vec<String>, Error> {
        if let Some(first) = self.first_left_out.take().filter(|_| self.is_strict || self.left_out >= read) {
            return Err(Error::new(ErrorKind::BadEvent, first));
        }
        let mut warnings = std::mem::take(&mut self.warnings);
        if self.left_out > MOST_NAMED as u64 {
            warnings.push(format!("{} records in all were unreadable or late, and were left out", self.left_out));
        }
        warnings.extend(mismatches.iter().map(|it| self.describe(it.origin, &it.cause, &it.help)));
        Ok(warnings)
    }
}

impl Output for Results {
    fn detection(&mut self, detection: &engine::Detection<'_>) {
        if detection.rule.is_some() {
            self.detections.push(Detection::new(detection));
        }
    }

    fn rendered(&mut self, rendered: Rendered<'_>) {
        if !rendered.json.is_empty() {
            self.detections.push(Detection::of_rendered(&self.program.rules[rendered.rank.rule].name, rendered));
        }
    }

    fn problem(&mut self, problem: &Problem) {
        let is_left_out = !matches!(problem.kind, ProblemKind::Warning(_));
        self.left_out += u64::from(is_left_out);
        if !is_left_out || self.left_out <= MOST_NAMED as u64 {
            let warning = self.describe(Some(problem.origin), &problem.cause, &problem.help);
            if is_left_out {
                self.first_left_out.get_or_insert_with(|| warning.clone());
            }
            self.warnings.push(warning);
        }
    }
}

/// What differs between detecting and explaining.
pub trait Stage: RunOutput<Error = RunError> {
    fn engine(&mut self) -> &mut Engine;

    fn results(&mut self) -> &mut Results;

    fn use_workers(&mut self, _: PartitionWorkers) {}
}

impl Stage for MatchStage<Results> {
    fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn results(&mut self) -> &mut Results {
        &mut self.output
    }

    fn use_workers(&mut self, workers: PartitionWorkers) {
        let render: Render = Arc::new(|detection, texts| {
            if detection.rule.is_some() {
                Detection::render(detection, texts);
            }
        });
        self.give_threads(Threads { workers: Box::new(workers), render });
    }
}

impl RunOutput for MatchStage<Results> {
    type Error = RunError;

    fn between_batches(&mut self, progress: Progress) -> Result<(), RunError> {
        self.output.check_not_stopped()?;
        self.split();
        if progress.may_wait {
            self.flush();
        }
        Ok(())
    }
}

impl Stage for MatchStage<Results, Explainer> {
    fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    fn results(&mut self) -> &mut Results {
        &mut self.output
    }
}

impl RunOutput for MatchStage<Results, Explainer> {
    type Error = RunError;

    fn between_batches(&mut self, _: Progress) -> Result<(), RunError> {
        self.output.detections.clear();
        self.output.check_not_stopped()
    }
}

impl Results {
    fn check_not_stopped(&self) -> Result<(), RunError> {
        if self.stop.load(Ordering::Relaxed) { Err(RunError::Interrupted) } else { Ok(()) }
    }
}

/// Events that lacked a key, limits that could not be worked out, and state that was dropped.
pub fn rule_warnings(stage: &mut MatchStage<Results>, limits: EngineOptions) -> Vec<String> {
    let tallies = stage.final_tallies();
    let mut warnings: Vec<(String, Help)> =
        stage.warnings().take().into_iter().map(|it| (it.cause, it.help.into())).collect();
    let tallies = stage.output.program.sum_versions(&tallies);
    warnings.extend(tallies.iter().filter_map(|(rule, tally)| dropped_warning(rule, tally, limits)));
    warnings.iter().map(|(cause, help)| stage.output.describe(None, cause, help)).collect()
}
