//! Gathers the detections of a replay, and words its warnings.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Ending, Replay};
use crate::api::reader::WITHOUT_FLAGS;
use crate::api::{Detection, Error, ErrorKind};
use crate::codec::Problem;
use crate::compile::Program;
use crate::engine::{self, Engine, EngineOptions};
use crate::event::Nanos;
use crate::explain::{Explainer, InputAccount};
use crate::help::Help;
use crate::pipeline::{MatchStage, Output, Render, Rendered, Threads};
use crate::runner::{PartitionWorkers, Progress, RunError, RunOutput, dropped_warning};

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
    pub account: InputAccount,
    pub clock: Option<Nanos>,
    is_strict: bool,
    stop: Arc<AtomicBool>,
}

impl Results {
    pub fn new(replay: &Replay, program: &Arc<Program>) -> Results {
        let (program, is_strict, stop) = (Arc::clone(program), replay.is_strict, Arc::clone(&replay.stop));
        let account = InputAccount::new(Vec::new(), Some(WITHOUT_FLAGS));
        Results { program, detections: Vec::new(), account, clock: None, is_strict, stop }
    }

    /// Gives the warnings about the input. It is an error if no record was of use.
    pub(super) fn conclude(&mut self, Ending { read, mismatches }: Ending) -> Result<Vec<String>, Error> {
        let account = &mut self.account;
        if let Some(first) = account.first_left_out.take().filter(|_| self.is_strict || account.left_out >= read) {
            return Err(Error::new(ErrorKind::BadEvent, first));
        }
        let mut warnings = account.take_lines();
        warnings.extend(mismatches.iter().map(|it| account.describe(it.origin, &it.cause, &it.help)));
        Ok(warnings)
    }

    fn check_not_stopped(&self) -> Result<(), RunError> {
        if self.stop.load(Ordering::Relaxed) { Err(RunError::Interrupted) } else { Ok(()) }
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

    #[inline]
    fn clock(&mut self, time: Nanos) -> bool {
        self.clock = self.clock.max(Some(time));
        false
    }

    fn problem(&mut self, problem: &Problem) {
        self.account.add_problem(problem);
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

/// Events that lacked a key, limits that could not be worked out, and state that was dropped.
pub fn rule_warnings(stage: &mut MatchStage<Results>, limits: EngineOptions) -> Vec<String> {
    let tallies = stage.final_tallies();
    let mut warnings: Vec<(String, Help)> =
        stage.warnings().take().into_iter().map(|it| (it.cause, it.help.into())).collect();
    let tallies = stage.output.program.sum_versions(&tallies);
    warnings.extend(tallies.iter().filter_map(|(rule, tally)| dropped_warning(rule, tally, limits)));
    warnings.iter().map(|(cause, help)| stage.output.account.describe(None, cause, help)).collect()
}
