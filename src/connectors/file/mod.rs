//! Files and pipes, compressed or not.
//!
//! A file's position is its content up to a point, and goes into the run's checkpoint, so there is nobody to
//! acknowledge to.

mod compression;
mod follow;
mod listing;
mod resume;
mod rotated;
pub mod rule_files;
mod series;
mod tables;
mod writer_wait;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use compression::decompressed;
#[cfg(feature = "server")]
pub use compression::gunzip;
pub use follow::{FollowedFile, Polled};
pub use listing::{ListError, list_files};
pub use resume::{ResumedFile, Start, resume};
pub use series::{rotated_logs, sort_oldest_first};
pub use tables::{LoadedTable, TableFiles, TableProblem, TableWatch};
pub use writer_wait::WriterWait;

use crate::pipeline::Content;

/// Opens a file, or standard input if there is no `path`. The bytes that are read are added to `bytes_read`.
pub fn open(path: Option<&Path>, bytes_read: Arc<AtomicU64>, wait: WriterWait) -> io::Result<Content<'static>> {
    let inner: Box<dyn Read + Send> = match path {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    };
    decompressed(CountingReader { inner: wait.measure(inner), bytes_read })
}

struct CountingReader<R> {
    inner: R,
    bytes_read: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.bytes_read.fetch_add(length as u64, Ordering::Relaxed);
        Ok(length)
    }
}
