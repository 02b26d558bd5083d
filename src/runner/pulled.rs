//! A file or a pipe that the pool decodes, and that is read when the sequencer asks for it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::TICK;
use super::pool::{Pool, Purpose, StreamId};
use crate::clock::wall_clock;
use crate::codec::{Batch, DecodePlan, FormatHint, Framer};
use crate::connectors::file::{self, Start, WriterWait};
use crate::pipeline::{Access, Batches, Bookmark, DateState, FileInput, FileOptions, InputError, Next, Reader};

/// A pipe has paused each time that its writer has kept the reader waiting for this long, in one wait or in many.
const PAUSE: Duration = Duration::from_millis(100);

pub struct PulledOptions {
    pub input: u32,
    /// `None` is standard input.
    pub path: Option<PathBuf>,
    pub is_file: bool,
    pub sorts: bool,
    /// The bytes that a sort may hold.
    pub sort_budget: usize,
    /// Present if its position is kept.
    pub start: Option<Start>,
    /// Those that the earlier files of its log lead to.
    pub dates: Option<DateState>,
}

impl PulledOptions {
    fn file_options(&self) -> FileOptions<File> {
        let access = match (self.is_file, &self.path) {
            (true, Some(_)) => Access::File,
            (true, None) => Access::FileOnce,
            (false, _) => Access::Pipe,
        };
        let PulledOptions { input, sorts, sort_budget, .. } = *self;
        FileOptions {
            input,
            access,
            sorts,
            may_be_newest_first: true,
            sort_budget,
            open_sort_store: tempfile::tempfile,
        }
    }

    fn plan<'p>(&self, plan: &'p Arc<DecodePlan>) -> &'p Arc<DecodePlan> {
        plan.for_input(plan.input_name(self.input))
    }

    /// Decodes it from its start, for as long as `visit` returns true. An error just ends that.
    pub fn scan(&self, pool: &mut Pool, visit: &mut dyn FnMut(&Batch) -> bool) {
        let reader = self.reader(pool.plan(), Arc::default(), WriterWait::default());
        let stream = pool.add(reader, Purpose::DateScan);
        let mut spare = Box::default();
        while let Ok(Next::Batch(batch)) = pool.next(stream, spare, TICK)
            && visit(&batch)
        {
            spare = batch;
        }
        pool.abandon(stream);
    }

    fn reader(&self, plan: &Arc<DecodePlan>, bytes_read: Arc<AtomicU64>, wait: WriterWait) -> Reader<'static> {
        let hint = match (&self.start, &self.path) {
            (Some(start), _) => FormatHint::of_file_name(&start.former_path),
            (None, Some(path)) => FormatHint::of_file_name(&path.to_string_lossy()),
            (None, None) => FormatHint::UNNAMED,
        };
        let plan = self.plan(plan);
        let path = self.path.clone();
        let open = move || file::open(path.as_deref(), Arc::clone(&bytes_read), wait.clone());
        Reader::new(self.input, open, Framer::new(Arc::clone(plan), hint, true), self.file_options().may_wait())
    }
}

pub struct PulledInput {
    options: PulledOptions,
    stream: StreamId,
    file: FileInput<File>,
    writer_wait: WriterWait,
    /// The writer's total at the last pause, or at the first batch.
    wait_at_last_pause: Option<Duration>,
}

impl PulledInput {
    pub fn new(options: PulledOptions, pool: &mut Pool, bytes_read: Arc<AtomicU64>) -> PulledInput {
        let writer_wait = WriterWait::default();
        let mut reader = options.reader(pool.plan(), bytes_read, writer_wait.clone());
        let mut file = FileInput::new(Arc::clone(options.plan(pool.plan())), options.file_options());
        if let Some(start) = &options.start {
            reader = reader.starting_at(start.bookmark.position, !start.is_rotated);
        }
        if let Some(dates) = options.dates.or(options.start.as_ref().map(|start| start.bookmark.dates)) {
            file.set_dates(dates);
        }
        let stream = pool.add(reader, if options.is_file { Purpose::File } else { Purpose::Pipe });
        PulledInput { options, stream, file, writer_wait, wait_at_last_pause: None }
    }

    /// It has handed on every event before this, and unless it is merging, no other.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let start = self.options.start.as_ref()?.bookmark.clone();
        Some(match self.file.position() {
            Some((position, dates)) => Bookmark { position, dates, ..start },
            None => start,
        })
    }

    /// Whether its next batch can be had without waiting for a writer.
    pub fn is_ready(&self, pool: &Pool) -> bool {
        self.options.is_file || pool.has_read_ahead(self.stream)
    }

    pub fn is_merging(&self) -> bool {
        self.file.is_merging()
    }

    /// Whether it is a pipe that has paused since this was last asked.
    pub fn take_pause(&mut self) -> bool {
        // A writer may take any time to start.
        if self.options.file_options().may_wait() || !self.file.has_begun() {
            return false;
        }
        let total = self.writer_wait.total();
        if total < *self.wait_at_last_pause.get_or_insert(total) + PAUSE {
            return false;
        }
        self.wait_at_last_pause = Some(total);
        self.file.note_pause();
        true
    }

    /// Makes it hand on the batches that it is holding to judge their year and their order.
    pub fn stop_waiting(&mut self) {
        self.file.note_pause();
    }

    /// The next resolved batch.
    pub fn next(&mut self, pool: &mut Pool, spare: Box<Batch>) -> Result<Next, InputError> {
        let mut batches = PoolBatches { pool, stream: self.stream, options: &self.options };
        self.file.next(&mut batches, spare, wall_clock())
    }
}

struct PoolBatches<'a> {
    pool: &'a mut Pool,
    stream: StreamId,
    options: &'a PulledOptions,
}

impl Batches for PoolBatches<'_> {
    fn next(&mut self, spare: Box<Batch>) -> Result<Next, InputError> {
        self.pool.next(self.stream, spare, TICK)
    }

    fn read_again(&mut self, visit: &mut dyn FnMut(&Batch) -> bool) {
        self.options.scan(self.pool, visit);
    }
}
