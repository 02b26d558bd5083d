//! The threads that read and decode ahead of the engine, and that run its partitions.
//!
//! Threads take turns to read a chunk, and then decode it alone. The main thread joins in whenever the batch that it
//! needs is not ready, so N threads keep N cores busy. Batches come out in the order of the input. Partitions go
//! before decoding.

mod partition_workers;
mod shared;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

pub use partition_workers::PartitionWorkers;
use shared::Shared;
pub use shared::{Purpose, StreamId};

use super::workspace::Workspace;
use crate::codec::{Batch, DecodePlan};
use crate::pipeline::{InputError, Next, Reader};

const MAX_DEFAULT_THREADS: usize = 8;

pub fn default_thread_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_THREADS)
}

pub struct Pool {
    shared: Arc<Shared>,
    /// The main thread's.
    workspace: Workspace,
    /// With the main one.
    threads: usize,
    /// Each may block a thread.
    pipes: usize,
    workers_started: usize,
}

impl Pool {
    pub fn new(plan: &Arc<DecodePlan>, threads: usize) -> Pool {
        let shared = Arc::new(Shared::new(threads));
        Pool { shared, workspace: Workspace::new(plan), threads, pipes: 0, workers_started: 0 }
    }

    pub fn plan(&self) -> &Arc<DecodePlan> {
        self.workspace.decoder.plan()
    }

    pub fn partition_workers(&self) -> PartitionWorkers {
        PartitionWorkers::new(Arc::clone(&self.shared), Workspace::new(self.plan()), self.threads)
    }

    pub fn add(&mut self, reader: Reader<'static>, purpose: Purpose) -> StreamId {
        if purpose == Purpose::Pipe {
            self.pipes += 1;
        }
        self.shared.add_stream(reader, purpose)
    }

    pub fn has_read_ahead(&self, stream: StreamId) -> bool {
        self.shared.has_read_ahead(stream)
    }

    /// Reads no more of a stream.
    pub fn abandon(&mut self, stream: StreamId) {
        self.shared.abandon(stream);
    }

    /// Waits up to `max_wait` for a pipe, and for as long as it takes for a file. `spare` is used again.
    pub fn next(&mut self, stream: StreamId, spare: Box<Batch>, max_wait: Duration) -> Result<Next, InputError> {
        if self.workers_started < self.workers_wanted() && self.shared.needs_workers(stream) {
            self.start_workers()?;
        }
        self.shared.next_batch(stream, spare, max_wait, &mut self.workspace)
    }

    fn workers_wanted(&self) -> usize {
        self.pipes.max(self.threads - 1)
    }

    pub fn start_workers(&mut self) -> io::Result<()> {
        while self.workers_started < self.workers_wanted() {
            let shared = Arc::clone(&self.shared);
            let mut workspace = Workspace::new(self.plan());
            match thread::Builder::new().name("pool".into()).spawn(move || shared.run_worker(&mut workspace)) {
                Ok(_) => self.workers_started += 1,
                // Files need no other thread, so a limit on threads or memory only slows them.
                Err(_) if self.workers_started >= self.pipes => self.threads = self.workers_started + 1,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Pool {
    /// Workers are not joined, since one may be blocked on a pipe.
    fn drop(&mut self) {
        self.shared.close();
    }
}
