//! Settles the batches of one file or pipe: looks ahead while its dates are in doubt, and sorts it if it is newest
//! first. `run`, `explain`, `test`, trials and `Rules::snapshot` all read through this, and so read alike.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use super::calendar::Survey;
use super::order::sort::{Sorter, is_newest_first};
use super::saved::{Reached, SavedCalendar};
use super::{Batch, DecodePlan, InputError, Problem, Resolver, Unreadable, Warning};
use crate::event::Nanos;

/// How many events of an input that cannot be read twice are held while its dates are in doubt.
const MAX_SURVEYED: usize = 100_000;

pub enum Next {
    Batch(Box<Batch>),
    /// There is nothing yet. Ask again.
    Pending,
    Ended,
}

/// Where an input's decoded batches come from.
pub trait Batches {
    /// `spare` has buffers to use again.
    fn next(&mut self, spare: Box<Batch>) -> Result<Next, InputError>;

    /// Decodes the input again from its start, for as long as `visit` returns true. A fault just ends that, and is
    /// left for `next` to meet after the records before it.
    fn read_again(&mut self, visit: &mut dyn FnMut(&Batch) -> bool);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// A file that can be read more than once.
    File,
    /// A file on standard input.
    FileOnce,
    Pipe,
}

pub struct FileOptions<S> {
    pub input: u32,
    pub access: Access,
    /// Sort it whatever its order.
    pub sorts: bool,
    /// The bytes that a sort may hold, and what makes a place for the rest.
    pub sort_budget: usize,
    pub open_sort_store: fn() -> io::Result<S>,
}

impl<S> FileOptions<S> {
    /// Whether it is worth waiting for more of the input before handing any on.
    pub fn may_wait(&self) -> bool {
        self.access != Access::Pipe || self.sorts
    }
}

#[derive(PartialEq)]
enum Stage {
    /// No event has come yet.
    Starting,
    Reading,
    Ending,
}

pub struct FileInput<S> {
    options: FileOptions<S>,
    plan: Arc<DecodePlan>,
    stage: Stage,
    intake: Resolver,
    survey: Option<Survey>,
    /// Batches that wait for the survey.
    unsettled: VecDeque<Box<Batch>>,
    sorter: Option<Sorter<S>>,
    /// After the last batch that was settled.
    settled: Option<(Reached, SavedCalendar)>,
}

impl<S: Read + Write + Seek> FileInput<S> {
    pub fn new(plan: Arc<DecodePlan>, options: FileOptions<S>) -> FileInput<S> {
        FileInput {
            options,
            stage: Stage::Starting,
            intake: Resolver::new(Arc::clone(&plan), false),
            survey: None,
            unsettled: VecDeque::new(),
            sorter: None,
            settled: None,
            plan,
        }
    }

    /// Goes on with the dates of an earlier run.
    pub fn set_calendar(&mut self, saved: SavedCalendar) {
        self.intake.set_calendar(saved);
    }

    /// The place before which it has handed on every event and no other, if there is such a place.
    pub fn reached(&self) -> Option<(Reached, SavedCalendar)> {
        self.settled.filter(|_| self.sorter.is_none())
    }

    /// Whether it is part of the way through handing on a sorted input.
    pub fn is_merging(&self) -> bool {
        self.stage == Stage::Ending && self.sorter.is_some()
    }

    /// The next settled batch. `now` is the wall time.
    pub fn next(&mut self, source: &mut impl Batches, mut spare: Box<Batch>, now: Nanos) -> Result<Next, InputError> {
        if self.stage == Stage::Ending {
            let has_more = match &mut self.sorter {
                Some(sorter) => sorter.next(&mut spare).map_err(InputError::Sort)?,
                None => false,
            };
            self.sorter.take_if(|_| !has_more);
            return Ok(if has_more { Next::Batch(spare) } else { Next::Ended });
        }
        let mut batch = match self.next_surveyed(source, spare)? {
            Next::Batch(batch) => batch,
            Next::Pending => return Ok(Next::Pending),
            Next::Ended => {
                self.stage = Stage::Ending;
                return Ok(Next::Batch(self.intake.end(self.options.input)));
            }
        };
        self.intake.settle(&mut batch, now);
        self.settled = batch.reached.map(|reached| (reached, self.intake.calendar()));
        if self.stage == Stage::Starting && !batch.is_empty() {
            self.stage = Stage::Reading;
            let reversed = self.options.may_wait() && is_newest_first(&batch);
            self.sorter = (reversed || self.options.sorts).then(|| Sorter::new(reversed, self.options.sort_budget));
            if reversed {
                let cause = "the records are newest first, so they are read from last to first";
                batch.add_problem(Problem::warning(0, Warning::NewestFirst, cause, ""));
            }
        }
        if let Some(sorter) = &mut self.sorter {
            sorter.add(&mut batch, self.options.open_sort_store).map_err(InputError::Sort)?;
        }
        Ok(Next::Batch(batch))
    }

    fn next_surveyed(&mut self, source: &mut impl Batches, spare: Box<Batch>) -> Result<Next, InputError> {
        if let Some(batch) = self.unsettled.pop_front_if(|_| self.survey.is_none()) {
            return Ok(Next::Batch(batch));
        }
        let next = source.next(spare)?;
        let is_needed = matches!(&next, Next::Batch(batch) if self.intake.needs_survey(batch));
        let Some(mut survey) = self.survey.take().or_else(|| is_needed.then(Survey::default)) else { return Ok(next) };
        let has_ended = matches!(next, Next::Ended);
        if let Next::Batch(batch) = next {
            survey.observe(&batch);
            self.unsettled.push_back(batch);
        }
        let mut lines_before = self.intake.lines();
        if self.options.access == Access::File {
            if survey.wants_more(&self.plan) {
                (survey, lines_before) = (self.survey_from_start(source), 0);
            }
        } else if !has_ended && self.unsettled.iter().map(|batch| batch.len().max(1)).sum::<usize>() < MAX_SURVEYED {
            // A pipe may be slow, so a guess at the year is not worth waiting for.
            if survey.ambiguity().is_some() || (self.options.may_wait() && survey.wants_more(&self.plan)) {
                self.survey = Some(survey);
                return Ok(Next::Pending);
            }
        }
        if let Some(Problem { origin, cause, help, .. }) = survey.ambiguity() {
            return Err(Unreadable { line: lines_before + origin.line, cause, help }.into());
        }
        self.intake.adopt(survey);
        Ok(Next::Pending)
    }

    /// Reads the file's times from its start, for as long as they can tell anything new.
    fn survey_from_start(&self, source: &mut impl Batches) -> Survey {
        let (mut survey, mut has_begun) = (Survey::default(), false);
        source.read_again(&mut |batch| {
            survey.observe(batch);
            has_begun |= self.intake.needs_survey(batch);
            !has_begun || survey.wants_more(&self.plan)
        });
        survey
    }
}
