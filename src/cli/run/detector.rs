//! Writes the results of a run, and saves its state.

use std::time::Instant;

use super::output::Output;
use super::state::Folder;
use crate::cli::failure::Failure;
use crate::cli::feed::{Progress, Sink};
use crate::cli::problems::Problems;
use crate::codec::Problem;
use crate::engine::Detection;
use crate::event::Nanos;
use crate::input::saved::SavedFeed;
use crate::pipeline::{self, MatchStage};

pub struct Results {
    pub output: Output,
    pub problems: Problems,
    pub folder: Option<Folder>,
    /// When it started, if progress is shown.
    pub started: Option<Instant>,
}

impl pipeline::Output for Results {
    fn detection(&mut self, detection: &Detection<'_>) {
        self.output.write(detection);
    }

    fn rendered(&mut self, text: &str) {
        self.output.write_text(text);
    }

    #[inline]
    fn clock(&mut self, time: Nanos) {
        self.output.tell_time(time);
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.note(problem);
    }
}

impl Sink for MatchStage<Results> {
    fn pause(&mut self, progress: Progress) -> Result<(), Failure> {
        progress.show(self.output.started);
        if progress.may_wait {
            self.flush();
        }
        self.output.output.flush().map_err(Failure::output)?;
        self.output.problems.flush()
    }

    fn checkpoint(&mut self, feed: SavedFeed) -> Result<(), Failure> {
        self.output.folder.as_ref().map_or(Ok(()), |folder| folder.save(&self.engine, &feed))
    }
}
