//! Writes the results of a run, and saves its state.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::output::DetectionWriter;
use super::reload::Reloader;
use super::tables::TableUpdates;
use super::{state, summary};
use crate::cli::failure::Failure;
use crate::cli::inputs;
use crate::cli::problems::Problems;
use crate::codec::{DecodePlan, Problem};
use crate::engine::{Detection, Tally};
use crate::event::Nanos;
use crate::pipeline::{self, Checkpoint, MatchStage, Rendered};
use crate::runner::{PartitionWorkers, Progress, RunOutput};
use crate::storage::run_state::StateFolder;

pub struct Results {
    pub detections: DetectionWriter,
    pub problems: Problems,
    pub folder: Option<StateFolder>,
    pub tables: TableUpdates,
    /// Present if SIGHUP loads the rules again.
    pub reloader: Option<Reloader>,
    /// By rule, its counts from earlier runs.
    pub earlier_tallies: HashMap<String, Tally>,
    /// When it started, if progress is shown.
    pub started: Option<Instant>,
}

impl pipeline::Output for Results {
    fn detection(&mut self, detection: &Detection<'_>) {
        self.detections.write(detection);
    }

    fn rendered(&mut self, rendered: Rendered<'_>) {
        self.detections.write_rendered(rendered);
    }

    #[inline]
    fn clock(&mut self, time: Nanos) -> bool {
        self.detections.set_time(time);
        self.detections.is_heartbeat_due(time)
    }

    fn clock_text(&mut self, text: &mut String) {
        self.detections.write_heartbeat(text);
    }

    fn wants_clock(&self, time: Nanos) -> bool {
        self.detections.is_heartbeat_due(time)
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.note(problem);
    }
}

impl RunOutput for MatchStage<Results> {
    type Error = Failure;

    fn between_batches(&mut self, progress: Progress) -> Result<(), Failure> {
        inputs::show_progress(progress, self.output.started);
        for loaded in self.output.tables.take(self.engine.program()) {
            self.set_rows(&loaded);
        }
        self.split();
        if progress.may_wait {
            self.flush();
        }
        self.output.detections.flush().map_err(Failure::output)?;
        let is_live = self.output.problems.is_live;
        summary::warn_of_rules(if is_live { self.warnings().take() } else { self.warnings().take_urgent() });
        self.output.problems.flush()
    }

    fn has_new_rows(&self) -> bool {
        self.has_rows_to_announce()
    }

    fn announce_new_rows(&mut self, time: Nanos) {
        self.announce_rows(time);
    }

    fn wants_reload(&self) -> bool {
        self.output.reloader.as_ref().is_some_and(Reloader::is_requested)
    }

    fn reload(&mut self, running: &DecodePlan, workers: PartitionWorkers) -> Option<Arc<DecodePlan>> {
        self.output.reloader.clone()?.reload(self, running, workers)
    }

    fn await_delivery(&mut self) -> Result<(), Failure> {
        self.flush();
        self.output.detections.flush().map_err(Failure::output)?;
        #[cfg(feature = "server")]
        self.output.detections.await_delivery();
        Ok(())
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Failure> {
        self.flush();
        let snapshot = self.save();
        match &self.output.folder {
            Some(folder) => state::save(folder, checkpoint, &snapshot),
            None => Ok(()),
        }
    }
}
