//! Resolves the batches of one file or pipe: looks ahead while its dates are unclear, and sorts it if it is newest
//! first. `run`, `explain`, `test`, trials and `Rules::snapshot` all read through this, and so read alike.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use super::dates::{DateScan, DateState};
use super::reader::{CHUNK, InputError};
use super::resolver::Resolver;
use crate::codec::{Batch, DecodePlan, FilePosition, Problem, Reason, Unreadable, Warning};
use crate::event::Nanos;
use crate::pipeline::order::sort::{Sorter, is_newest_first};

/// How many events of an input that cannot be read twice are held while its dates are unclear.
const MAX_HELD_FOR_SCAN: usize = 100_000;

/// A file's order is judged by its first chunk. A pipe's reads may be small, so they are gathered up to either of these.
const LINES_TO_JUDGE_ORDER: u64 = 2_000;
const BYTES_TO_JUDGE_ORDER: usize = CHUNK;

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

    /// Decodes the input again from its start, for as long as `visit` returns true. An error just ends that, and is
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
    /// If its times fall, it is read from last to first, which also reverses the events of equal time.
    pub may_be_newest_first: bool,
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
    /// Too few events have come to show their order.
    Starting,
    Reading,
    Ending,
}

pub struct FileInput<S> {
    options: FileOptions<S>,
    plan: Arc<DecodePlan>,
    stage: Stage,
    resolver: Resolver,
    /// One that is under way.
    scan: Option<DateScan>,
    /// Batches that wait for the scan.
    unresolved: VecDeque<Box<Batch>>,
    /// Resolved batches that wait for their order to be judged, or to be handed on after that.
    first_batches: VecDeque<Box<Batch>>,
    has_begun: bool,
    /// It is a pipe whose writer has paused, so its year and its order are no longer waited for.
    has_paused: bool,
    /// It is given once the batches that came before it have been handed on.
    error: Option<InputError>,
    sorter: Option<Sorter<S>>,
    /// After the last batch that was resolved.
    position: Option<(FilePosition, DateState)>,
}

impl<S: Read + Write + Seek> FileInput<S> {
    pub fn new(plan: Arc<DecodePlan>, options: FileOptions<S>) -> FileInput<S> {
        FileInput {
            options,
            stage: Stage::Starting,
            resolver: Resolver::new(Arc::clone(&plan), false),
            scan: None,
            unresolved: VecDeque::new(),
            first_batches: VecDeque::new(),
            has_begun: false,
            has_paused: false,
            error: None,
            sorter: None,
            position: None,
            plan,
        }
    }

    /// Goes on with the dates of an earlier run.
    pub fn set_dates(&mut self, dates: DateState) {
        self.resolver.set_dates(dates);
    }

    /// The place before which it has handed on every event and no other. While it sorts, there is no such place.
    pub fn position(&self) -> Option<(FilePosition, DateState)> {
        if self.sorter.is_some() { None } else { self.position }
    }

    /// Whether it is part of the way through handing on a sorted input.
    pub fn is_merging(&self) -> bool {
        self.stage == Stage::Ending && self.sorter.is_some()
    }

    /// Whether any of the input has come.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    /// Says that a pipe's writer has kept the reader waiting for a while.
    pub fn note_pause(&mut self) {
        self.has_paused = true;
    }

    /// The next resolved batch. `now` is the wall time.
    pub fn next(&mut self, source: &mut impl Batches, spare: Box<Batch>, now: Nanos) -> Result<Next, InputError> {
        match self.stage {
            Stage::Starting => self.next_while_starting(source, spare, now),
            Stage::Reading => match self.first_batches.pop_front() {
                Some(batch) => self.hand_on(batch),
                None => self.next_while_reading(source, spare, now),
            },
            Stage::Ending => self.next_sorted(spare),
        }
    }

    fn next_while_starting(
        &mut self,
        source: &mut impl Batches,
        spare: Box<Batch>,
        now: Nanos,
    ) -> Result<Next, InputError> {
        let has_ended = match self.next_resolved(source, spare, now) {
            Ok(Next::Batch(batch)) if batch.is_empty() && self.first_batches.is_empty() => {
                return Ok(Next::Batch(batch));
            }
            Ok(Next::Pending) if self.first_batches.is_empty() => return Ok(Next::Pending),
            Ok(Next::Batch(batch)) => {
                self.first_batches.push_back(batch);
                false
            }
            Ok(Next::Pending) => false,
            Ok(Next::Ended) => true,
            Err(error) => {
                self.error = Some(error);
                true
            }
        };
        if has_ended || self.has_enough_to_judge_order() {
            self.start_sort_if_needed();
        } else if !self.has_paused {
            return Ok(Next::Pending);
        }
        self.stage = Stage::Reading;
        self.next(source, Box::default(), now)
    }

    fn next_while_reading(
        &mut self,
        source: &mut impl Batches,
        spare: Box<Batch>,
        now: Nanos,
    ) -> Result<Next, InputError> {
        match self.next_resolved(source, spare, now)? {
            Next::Batch(batch) => self.hand_on(batch),
            Next::Pending => Ok(Next::Pending),
            Next::Ended => {
                self.stage = Stage::Ending;
                Ok(Next::Batch(self.resolver.end(self.options.input)))
            }
        }
    }

    fn next_resolved(&mut self, source: &mut impl Batches, spare: Box<Batch>, now: Nanos) -> Result<Next, InputError> {
        let mut next = self.next_after_scan(source, spare)?;
        if let Next::Batch(batch) = &mut next {
            self.resolver.resolve(batch, now);
            // Such a record shows how the whole file was written, so the others cannot be trusted either.
            if let Some(Problem { origin, cause, help, .. }) =
                batch.rejections().find(|it| it.reason == Reason::Ambiguous)
            {
                self.unresolved.clear();
                return Err(Unreadable { line: origin.line, cause: cause.clone(), help: help.clone() }.into());
            }
            self.position = batch.position.map(|position| (position, self.resolver.dates()));
        }
        Ok(next)
    }

    /// A sort takes the batch's events, and leaves its problems.
    fn hand_on(&mut self, mut batch: Box<Batch>) -> Result<Next, InputError> {
        if let Some(sorter) = &mut self.sorter {
            sorter.add(&mut batch, self.options.open_sort_store).map_err(InputError::Sort)?;
        }
        Ok(Next::Batch(batch))
    }

    fn has_enough_to_judge_order(&self) -> bool {
        let lines: u64 = self.first_batches.iter().map(|batch| batch.lines).sum();
        let bytes: usize = self.first_batches.iter().map(|batch| batch.size()).sum();
        self.options.may_wait() || lines >= LINES_TO_JUDGE_ORDER || bytes >= BYTES_TO_JUDGE_ORDER
    }

    fn start_sort_if_needed(&mut self) {
        let times: Vec<Nanos> = self.first_batches.iter().flat_map(|batch| &batch.rows).map(|row| row.time).collect();
        let Some(first) = self.first_batches.front_mut() else { return };
        let is_reversed = self.options.may_be_newest_first && is_newest_first(&times);
        if is_reversed || self.options.sorts {
            self.sorter = Some(Sorter::new(is_reversed, self.options.sort_budget));
        }
        if is_reversed {
            let cause = "the records are newest first, so they are read from last to first";
            first.add_problem(Problem::warning(0, Warning::NewestFirst, cause, ""));
        }
    }

    fn next_sorted(&mut self, mut spare: Box<Batch>) -> Result<Next, InputError> {
        if let Some(sorter) = &mut self.sorter
            && sorter.next(&mut spare).map_err(InputError::Sort)?
        {
            return Ok(Next::Batch(spare));
        }
        self.sorter = None;
        Ok(Next::Ended)
    }

    /// The next batch whose dates can be resolved.
    fn next_after_scan(&mut self, source: &mut impl Batches, spare: Box<Batch>) -> Result<Next, InputError> {
        if self.scan.is_none()
            && let Some(batch) = self.unresolved.pop_front()
        {
            return Ok(Next::Batch(batch));
        }
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let next = match source.next(spare) {
            Err(error) if self.scan.is_some() => {
                self.error = Some(error);
                Next::Ended
            }
            next => next?,
        };
        self.has_begun |= matches!(next, Next::Batch(_));
        let mut scan = match (self.scan.take(), &next) {
            (Some(scan), _) => scan,
            (None, Next::Batch(batch)) if self.resolver.needs_date_scan(batch) => DateScan::default(),
            (None, _) => return Ok(next),
        };
        let has_ended = matches!(next, Next::Ended);
        if let Next::Batch(batch) = next {
            scan.observe(&batch);
            self.unresolved.push_back(batch);
        }
        let mut lines_before_scan = self.resolver.lines();
        if self.options.access == Access::File {
            if scan.wants_more(&self.plan) {
                scan = self.scan_from_start(source);
                lines_before_scan = 0;
            }
        } else if !has_ended && self.can_hold_more() {
            // An ambiguous date has to wait. A better guess at the year is not worth holding up a slow pipe.
            if scan.ambiguity().is_some() || (!self.has_paused && scan.wants_more(&self.plan)) {
                self.scan = Some(scan);
                return Ok(Next::Pending);
            }
        }
        if let Some(Problem { origin, cause, help, .. }) = scan.ambiguity() {
            // The caller may hand on earlier batches before this error. These are not to follow them.
            self.unresolved.clear();
            return Err(Unreadable { line: lines_before_scan + origin.line, cause, help }.into());
        }
        self.resolver.use_date_scan(scan);
        Ok(Next::Pending)
    }

    fn can_hold_more(&self) -> bool {
        self.unresolved.iter().map(|batch| batch.len().max(1)).sum::<usize>() < MAX_HELD_FOR_SCAN
    }

    /// Reads the file's times from its start, for as long as they can tell anything new.
    fn scan_from_start(&self, source: &mut impl Batches) -> DateScan {
        let mut scan = DateScan::default();
        let mut has_met_unclear_date = false;
        source.read_again(&mut |batch| {
            scan.observe(batch);
            has_met_unclear_date |= self.resolver.needs_date_scan(batch);
            !has_met_unclear_date || scan.wants_more(&self.plan)
        });
        scan
    }
}
