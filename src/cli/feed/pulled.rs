//! A file or a pipe that the pool decodes, and that is read when the sequencer asks for it.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::bookmarks::Start;
use super::pool::{Pool, Purpose};
use super::reader::{self, ReadError};
use super::{TICK, wall_clock};
use crate::codec::{Batch, DecodePlan, Framer};
use crate::input::saved::Bookmark;
use crate::pipeline::{Access, Batches, FileInput, FileOptions, InputError, Next, Reader};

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

pub struct Pulled {
    setup: Setup,
    plan: Arc<DecodePlan>,
    stream: usize,
    file: FileInput<File>,
}

impl Setup {
    fn options(&self) -> FileOptions<File> {
        let access = match (self.is_file, &self.path) {
            (true, Some(_)) => Access::File,
            (true, None) => Access::FileOnce,
            (false, _) => Access::Pipe,
        };
        let Setup { input, sorts, sort_budget, .. } = *self;
        FileOptions { input, access, sorts, sort_budget, open_sort_store: tempfile::tempfile }
    }

    fn reader(&self, plan: &Arc<DecodePlan>, progress: Arc<AtomicU64>) -> Reader<'static> {
        let name = self.path.as_deref().map(|path| path.to_string_lossy()).unwrap_or_default();
        let name = self.start.as_ref().map_or(&*name, |start| &start.former_path);
        let framer = Framer::new(Arc::clone(plan), name, true);
        let path = self.path.clone();
        let open = move || reader::open(path.as_deref(), Arc::clone(&progress));
        Reader::new(self.input, open, framer, self.options().may_wait())
    }
}

impl Pulled {
    pub fn new(setup: Setup, plan: Arc<DecodePlan>, pool: &mut Pool, progress: Arc<AtomicU64>) -> Pulled {
        let mut reader = setup.reader(&plan, progress);
        let mut file = FileInput::new(Arc::clone(&plan), setup.options());
        if let Some(start) = &setup.start {
            reader = reader.keeping_place(start.bookmark.reached, !start.is_rotated);
            file.set_calendar(start.bookmark.calendar);
        }
        let stream = pool.add(reader, if setup.is_file { Purpose::File } else { Purpose::Pipe });
        Pulled { setup, plan, stream, file }
    }

    /// It has handed on every event before this, and unless it is merging, no other.
    pub fn bookmark(&self) -> Option<Bookmark> {
        let start = self.setup.start.as_ref()?.bookmark.clone();
        Some(match self.file.reached() {
            Some((reached, calendar)) => Bookmark { reached, calendar, ..start },
            None => start,
        })
    }

    /// Whether its next batch can be had without waiting for a writer.
    pub fn is_at_hand(&self, pool: &Pool) -> bool {
        self.setup.is_file || pool.has_read_ahead(self.stream)
    }

    pub fn is_merging(&self) -> bool {
        self.file.is_merging()
    }

    /// The next settled batch.
    pub fn next(&mut self, pool: &mut Pool, spare: Box<Batch>) -> Result<Next, ReadError> {
        let mut source = PoolStream { pool, stream: self.stream, setup: &self.setup, plan: &self.plan };
        Ok(self.file.next(&mut source, spare, wall_clock())?)
    }
}

struct PoolStream<'a> {
    pool: &'a mut Pool,
    stream: usize,
    setup: &'a Setup,
    plan: &'a Arc<DecodePlan>,
}

impl Batches for PoolStream<'_> {
    fn next(&mut self, spare: Box<Batch>) -> Result<Next, InputError> {
        self.pool.next(self.stream, spare, TICK)
    }

    fn read_again(&mut self, visit: &mut dyn FnMut(&Batch) -> bool) {
        let stream = self.pool.add(self.setup.reader(self.plan, Arc::default()), Purpose::Survey);
        let mut spare = Box::default();
        while let Ok(Next::Batch(batch)) = self.pool.next(stream, spare, TICK)
            && visit(&batch)
        {
            spare = batch;
        }
        self.pool.abandon(stream);
    }
}
