//! A file or a pipe, read when the sequencer asks for it, and surveyed or sorted first if need be.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::bookmarks::Start;
use super::pool::{Next, Pool, Purpose};
use super::reader::{ReadError, Reader};
use super::{TICK, wall_clock};
use crate::input::saved::{Bookmark, Reached, SavedCalendar};
use crate::input::{Batch, Caveat, Framer, Intake, Plan, Problem, Sorter, Survey, Unreadable, is_newest_first};

/// How many events of an input that cannot be read twice are held while its dates are in doubt.
const MAX_SURVEYED: usize = 100_000;

pub struct Setup {
    pub input: u32,
    /// `None` is standard input.
    pub path: Option<PathBuf>,
    pub is_file: bool,
    pub sorts: bool,
    /// The bytes that a sort may hold.
    pub sort_budget: usize,
    /// Present if its place is kept.
    pub start: Option<Start>,
}

#[derive(PartialEq)]
enum Stage {
    /// No event has come yet.
    Starting,
    Reading,
    Ending,
}

pub struct Pulled {
    setup: Setup,
    plan: Arc<Plan>,
    stream: usize,
    stage: Stage,
    intake: Intake,
    survey: Option<Survey>,
    /// Batches that wait for the survey.
    unsettled: VecDeque<Box<Batch>>,
    sorter: Option<Sorter<File>>,
    /// After the last batch that was settled.
    settled: Option<(Reached, SavedCalendar)>,
}

impl Setup {
    fn reader(&self, plan: &Arc<Plan>, progress: Arc<AtomicU64>) -> Reader {
        let name = self.path.as_deref().map(|path| path.to_string_lossy()).unwrap_or_default();
        let name = self.start.as_ref().map_or(&*name, |start| &start.former_path);
        let framer = Framer::new(Arc::clone(plan), name, true);
        Reader::new(self.input, self.path.clone(), framer, self.is_file || self.sorts, progress)
    }
}

impl Pulled {
    pub fn new(setup: Setup, plan: Arc<Plan>, pool: &mut Pool, progress: Arc<AtomicU64>) -> Pulled {
        let (mut reader, mut intake) = (setup.reader(&plan, progress), Intake::new(Arc::clone(&plan), false));
        if let Some(start) = &setup.start {
            reader = reader.keeping_place(start.bookmark.reached, !start.is_rotated);
            intake.set_calendar(start.bookmark.calendar);
        }
        let stream = pool.add(reader, if setup.is_file { Purpose::File } else { Purpose::Pipe });
        let (survey, unsettled, sorter, settled) = Default::default();
        Pulled { setup, plan, stream, stage: Stage::Starting, intake, survey, unsettled, sorter, settled }
    }

    /// It has handed on every event before this, and unless it is merging, no other.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let start = self.setup.start.as_ref()?.bookmark.clone();
        Some(match self.settled.filter(|_| self.sorter.is_none()) {
            Some((reached, calendar)) => Bookmark { reached, calendar, ..start },
            None => start,
        })
    }

    /// Whether its next batch can be had without waiting for a writer.
    pub fn is_at_hand(&self, pool: &Pool) -> bool {
        self.setup.is_file || pool.has_read_ahead(self.stream)
    }

    pub fn is_merging(&self) -> bool {
        self.stage == Stage::Ending && self.sorter.is_some()
    }

    /// The next settled batch.
    pub fn next(&mut self, pool: &mut Pool, mut spare: Box<Batch>) -> Result<Next, ReadError> {
        if self.stage == Stage::Ending {
            let has_more = self.sorter.as_mut().map_or(Ok(false), |sorter| sorter.next(&mut spare)).map_err(in_sort)?;
            self.sorter.take_if(|_| !has_more);
            return Ok(if has_more { Next::Batch(spare) } else { Next::Ended });
        }
        let mut batch = match self.next_surveyed(pool, spare)? {
            Next::Batch(batch) => batch,
            Next::Pending => return Ok(Next::Pending),
            Next::Ended => {
                self.stage = Stage::Ending;
                return Ok(Next::Batch(self.intake.end(self.setup.input)));
            }
        };
        self.intake.settle(&mut batch, wall_clock());
        self.settled = batch.reached.map(|reached| (reached, self.intake.calendar()));
        if self.stage == Stage::Starting && !batch.is_empty() {
            self.stage = Stage::Reading;
            let reversed = (self.setup.is_file || self.setup.sorts) && is_newest_first(&batch);
            self.sorter = (reversed || self.setup.sorts).then(|| Sorter::new(reversed, self.setup.sort_budget));
            if reversed {
                let cause = "the records are newest first, so they are read from last to first";
                batch.add_problem(Problem::warning(0, Caveat::NewestFirst, cause, ""));
            }
        }
        if let Some(sorter) = &mut self.sorter {
            sorter.add(&mut batch, tempfile::tempfile).map_err(in_sort)?;
        }
        Ok(Next::Batch(batch))
    }

    fn next_surveyed(&mut self, pool: &mut Pool, spare: Box<Batch>) -> Result<Next, ReadError> {
        if let Some(batch) = self.unsettled.pop_front_if(|_| self.survey.is_none()) {
            return Ok(Next::Batch(batch));
        }
        let next = pool.next(self.stream, spare, TICK)?;
        let is_needed = matches!(&next, Next::Batch(batch) if self.intake.needs_survey(batch));
        let Some(mut survey) = self.survey.take().or_else(|| is_needed.then(Survey::default)) else { return Ok(next) };
        let has_ended = matches!(next, Next::Ended);
        if let Next::Batch(batch) = next {
            survey.observe(&batch);
            self.unsettled.push_back(batch);
        }
        let mut lines_before = self.intake.lines();
        if self.setup.is_file && self.setup.path.is_some() {
            if survey.wants_more(&self.plan) {
                (survey, lines_before) = (self.survey_file(pool)?, 0);
            }
        } else if !has_ended && self.unsettled.iter().map(|batch| batch.len().max(1)).sum::<usize>() < MAX_SURVEYED {
            // A pipe may be slow, so a guess at the year is not worth waiting for.
            let may_wait = self.setup.is_file || self.setup.sorts;
            if survey.ambiguity().is_some() || (may_wait && survey.wants_more(&self.plan)) {
                self.survey = Some(survey);
                return Ok(Next::Pending);
            }
        }
        if let Some(Problem { origin, cause, mend, .. }) = survey.ambiguity() {
            return Err(Unreadable { line: lines_before + origin.line, cause, mend }.into());
        }
        self.intake.adopt(survey);
        Ok(Next::Pending)
    }

    /// Reads the file's times from its start, for as long as they can tell anything new.
    fn survey_file(&self, pool: &mut Pool) -> Result<Survey, ReadError> {
        let stream = pool.add(self.setup.reader(&self.plan, Arc::default()), Purpose::Survey);
        let (mut survey, mut spare, mut has_begun) = (Survey::default(), Box::default(), false);
        // A fault is left for the real reading to meet, after the records before it.
        while let Ok(Next::Batch(batch)) = pool.next(stream, spare, TICK) {
            survey.observe(&batch);
            has_begun |= self.intake.needs_survey(&batch);
            if has_begun && !survey.wants_more(&self.plan) {
                break;
            }
            spare = batch;
        }
        pool.abandon(stream);
        Ok(survey)
    }
}

fn in_sort(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::new(error.kind(), format!("sorting it needs room in {} (set TMPDIR): {error}", folder.display()))
}
