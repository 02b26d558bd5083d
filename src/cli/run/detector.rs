//! Gives a feed's events to the engine, or to its shards, and their detections to the output.

use std::time::Instant;

use super::output::Output;
use super::state::Folder;
use crate::cli::failure::Failure;
use crate::cli::feed::{Hands, Progress, Sink};
use crate::cli::problems::Problems;
use crate::engine::{Engine, Shards, Tally};
use crate::event::{Event, Nanos};
use crate::input::saved::SavedFeed;
use crate::input::{Consumer, Problem};

pub struct Detector {
    pub engine: Engine,
    /// While there are any, they stand in for the engine.
    pub shards: Option<Shards<Hands>>,
    pub output: Output,
    pub problems: Problems,
    pub folder: Option<Folder>,
    /// When it started, if progress is shown.
    pub started: Option<Instant>,
}

impl Detector {
    /// Once the feed has ended.
    pub fn tallies(&mut self) -> Vec<Tally> {
        if let Some(shards) = &mut self.shards {
            return shards.tallies();
        }
        self.engine.settle();
        self.engine.tallies()
    }

    #[cold]
    fn unshard(&mut self) {
        if let Some(shards) = self.shards.take() {
            self.engine = shards.into_engine(&mut |text| self.output.write_text(text));
        }
    }
}

impl Consumer for Detector {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        if let Some(shards) = &mut self.shards {
            let writer = &mut |text: &str| self.output.write_text(text);
            if shards.has_room(writer) {
                return shards.push(event, writer);
            }
            self.unshard();
        }
        self.engine.push(event, &mut |detection| self.output.write(detection));
        self.output.tell_time(event.header.time);
    }

    fn foresight(&self) -> Option<usize> {
        self.engine.foresight().filter(|_| self.shards.is_none())
    }

    #[inline]
    fn foresee(&mut self, event: &Event<'_>) {
        self.engine.foresee(event);
    }

    fn advance(&mut self, time: Nanos) {
        match &mut self.shards {
            Some(shards) => shards.advance_to(time),
            None => self.engine.advance_to(time, &mut |detection| self.output.write(detection)),
        }
        self.output.tell_time(time);
    }

    fn problem(&mut self, problem: &Problem) {
        self.problems.note(problem);
    }
}

impl Sink for Detector {
    fn pause(&mut self, progress: Progress) -> Result<(), Failure> {
        progress.show(self.started);
        if let Some(shards) = self.shards.as_mut().filter(|_| progress.may_wait) {
            shards.flush(&mut |text| self.output.write_text(text));
        }
        self.output.flush().map_err(Failure::output)?;
        self.problems.flush()
    }

    fn checkpoint(&mut self, feed: SavedFeed) -> Result<(), Failure> {
        self.folder.as_ref().map_or(Ok(()), |folder| folder.save(&self.engine, &feed))
    }
}
