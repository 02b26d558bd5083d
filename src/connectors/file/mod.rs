//! Files and pipes, gzipped or not.
//!
//! A file's position is its content up to a point, and goes into the run's checkpoint, so there is nobody to
//! acknowledge to.

mod follow;
mod resume;
mod rotated;
mod tables;
mod writer_wait;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;
pub use follow::{FollowedFile, Polled};
pub use resume::{ResumedFile, Start, resume};
pub use tables::{LoadedTable, TableFiles, TableProblem, TableWatch};
pub use writer_wait::WriterWait;

use crate::pipeline::Content;

/// Opens a file, or standard input if there is no `path`. The bytes that are read are added to `bytes_read`.
pub fn open(path: Option<&Path>, bytes_read: Arc<AtomicU64>, wait: WriterWait) -> io::Result<Content<'static>> {
    let inner: Box<dyn Read + Send> = match path {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    };
    unzipped(CountingReader { inner: wait.measure(inner), bytes_read })
}

/// The content of `source`, whether or not it is gzipped.
pub fn unzipped(mut source: impl Read + Send + 'static) -> io::Result<Content<'static>> {
    let mut magic = Vec::new();
    source.by_ref().take(2).read_to_end(&mut magic)?;
    let is_compressed = magic == [0x1f, 0x8b];
    let whole = Cursor::new(magic).chain(source);
    let bytes: Box<dyn Read + Send> =
        if is_compressed { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
    Ok(Content { bytes, is_compressed })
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
