//! Opens files and pipes, gzipped or not, and says why an input could not be read.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use crate::codec::Unreadable;
pub use crate::pipeline::CHUNK;
use crate::pipeline::{Content, InputError};

pub enum ReadError {
    #[cfg(connectors)]
    Broker(crate::connectors::Trouble),
    Io(io::Error),
    Unreadable(Unreadable),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> ReadError {
        ReadError::Io(error)
    }
}

impl From<Unreadable> for ReadError {
    fn from(unreadable: Unreadable) -> ReadError {
        ReadError::Unreadable(unreadable)
    }
}

impl From<InputError> for ReadError {
    fn from(error: InputError) -> ReadError {
        match error {
            InputError::Io(error) => ReadError::Io(error),
            InputError::Unreadable(unreadable) => ReadError::Unreadable(unreadable),
            InputError::Sort(error) => {
                let folder = std::env::temp_dir();
                let cause = format!("sorting it needs room in {} (set TMPDIR): {error}", folder.display());
                ReadError::Io(io::Error::new(error.kind(), cause))
            }
        }
    }
}

/// Opens a file, or standard input if there is no `path`. The bytes that are read are added to `progress`.
pub fn open(path: Option<&Path>, progress: Arc<AtomicU64>) -> io::Result<Content<'static>> {
    let source: Box<dyn Read + Send> = match path {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    };
    unzipped(Counted(source, progress))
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

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| _ = self.1.fetch_add(*length as u64, Ordering::Relaxed))
    }
}
