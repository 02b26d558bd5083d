//! Resolves the batches of one file or pipe: looks ahead while its dates are unclear, and sorts it if it is newest
//! first. `run`, `explain`, `test`, trials and `Rules::snapshot` all read through this, and so read alike.

use std::collections::VecDeque;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;

use super::dates::{DateScan, DateState};
use super::reader::InputError;
use super::resolver::Resolver;
use crate::codec::{Batch, DecodePlan, FilePosition, Problem, Unreadable, Warning};
use crate::event::Nanos;
use crate::pipeline::order::sort::{Sorter, is_newest_first};

/// How many events of an input that cannot be read twice are held while its dates are unclear.
const MAX_HELD_FOR_SCAN: usize = 100_000;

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
    resolver: Resolver,
    /// One that is under way.
    scan: Option<DateScan>,
    /// Batches that wait for the scan.
    unresolved: VecDeque<Box<Batch>>,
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

    /// The next resolved batch. `now` is the wall time.
    pub fn next(&mut self, source: &mut impl Batches, spare: Box<Batch>, now: Nanos) -> Result<Next, InputError> {
        if self.stage == Stage::Ending {
            return self.next_sorted(spare);
        }
        let mut batch = match self.next_after_scan(source, spare)? {
            Next::Batch(batch) => batch,
            Next::Pending => return Ok(Next::Pending),
            Next::Ended => {
                self.stage = Stage::Ending;
                return Ok(Next::Batch(self.resolver.end(self.options.input)));
            }
        };
        self.resolver.resolve(&mut batch, now);
        self.position = batch.position.map(|position| (position, self.resolver.dates()));
        if self.stage == Stage::Starting && !batch.is_empty() {
            self.stage = Stage::Reading;
            self.start_sort_if_needed(&mut batch);
        }
        if let Some(sorter) = &mut self.sorter {
            sorter.add(&mut batch, self.options.open_sort_store).map_err(InputError::Sort)?;
        }
        Ok(Next::Batch(batch))
    }

    fn start_sort_if_needed(&mut self, first: &mut Batch) {
        let is_reversed = self.options.may_wait() && is_newest_first(first);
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
        let next = source.next(spare)?;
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
            // A pipe may be slow, so a guess at the year is not worth waiting for.
            if scan.ambiguity().is_some() || (self.options.may_wait() && scan.wants_more(&self.plan)) {
                self.scan = Some(scan);
                return Ok(Next::Pending);
            }
        }
        if let Some(Problem { origin, cause, help, .. }) = scan.ambiguity() {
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
