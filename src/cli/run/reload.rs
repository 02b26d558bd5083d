//! SIGHUP: a run that follows files or listens loads its rule files again, between two events.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::printer::Printer;
use super::results::Results;
use super::{Arguments, state};
use crate::cli::failure::Failure;
use crate::cli::terminal::{self, Level};
use crate::cli::{edits, rules};
use crate::codec::DecodePlan;
use crate::codec::output::OutputFormat;
use crate::compile::CompileOptions;
use crate::engine::{Engine, EngineOptions};
use crate::pipeline::{MatchStage, Threads};
use crate::runner::PartitionWorkers;

#[derive(Clone)]
pub struct Reloader {
    is_requested: Arc<AtomicBool>,
    /// `None` for rules that were given as text.
    path: Option<PathBuf>,
    compile: CompileOptions,
    limits: EngineOptions,
    drops_waiting: bool,
    format: Option<&'static OutputFormat>,
    only: Vec<String>,
}

impl Reloader {
    /// From now on SIGHUP asks for a reload.
    pub fn catch(arguments: &Arguments) -> Result<Reloader, Failure> {
        let is_requested = Arc::default();
        // If a handler cannot be set, the signal just ends the process.
        #[cfg(unix)]
        let _ = signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::clone(&is_requested));
        Ok(Reloader {
            is_requested,
            path: arguments.paths.first().filter(|_| arguments.inline.is_empty()).cloned(),
            compile: arguments.compile_options()?,
            limits: arguments.limits(),
            drops_waiting: arguments.drop_waiting,
            format: arguments.output,
            only: arguments.only.clone(),
        })
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested.load(Ordering::Relaxed)
    }

    /// Gives the plan for the new rules. If they cannot be used it says why, and the `running` ones go on.
    pub fn reload(
        &self,
        stage: &mut MatchStage<Results>,
        running: &DecodePlan,
        workers: PartitionWorkers,
    ) -> Option<Arc<DecodePlan>> {
        self.is_requested.store(false, Ordering::Relaxed);
        match self.replace_rules(stage, running) {
            Ok(plan) => {
                stage.give_threads(Threads { workers: Box::new(workers), render: stage.output.detections.render() });
                Some(plan)
            }
            Err(failure) => {
                failure.report();
                terminal::say(Level::Warning, "the rules stay as they were", "");
                None
            }
        }
    }

    fn replace_rules(&self, stage: &mut MatchStage<Results>, running: &DecodePlan) -> Result<Arc<DecodePlan>, Failure> {
        let path =
            self.path.as_ref().ok_or_else(|| Failure::usage("rules that were given with -e cannot be loaded again"))?;
        let mut program = rules::compile(rules::read(path)?, &self.compile)?;
        stage.flush();
        let snapshot = stage.save();
        if !self.drops_waiting {
            let with_versions =
                snapshot.program_for(&program).map_err(|error| Failure::usage(error).help(edits::DROP_WAITING))?;
            program = with_versions.map_or(program, Arc::new);
        }
        let plan = DecodePlan::new(Arc::clone(&program), running.options.clone()).map_err(Failure::usage)?;
        let (engine, changes) =
            Engine::restore(Arc::clone(&program), self.limits, &snapshot).map_err(Failure::usage)?;
        let mut tables = stage.output.tables.for_rules(&program)?;
        let printer = Printer::new(&program, self.format, &self.only)?;
        stage.output.detections.change_rules(printer, &program)?;

        stage.replace_engine(engine);
        for loaded in std::mem::take(&mut tables.waiting) {
            stage.set_rows(&loaded);
        }
        stage.output.tables = tables;
        stage.output.earlier_tallies.retain(|rule, _| !changes.removed.contains(rule));
        terminal::say(Level::Note, "the rules were loaded again", "");
        state::report_edits(&changes);
        Ok(Arc::new(plan))
    }
}
