//! Chunks of whole records from a file or a pipe, gzipped or not.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use crate::input::{Chunk, Framer, Unreadable};

/// Small enough to stay in a core's cache from being read to being decoded.
pub const CHUNK: usize = 256 << 10;

pub enum ReadError {
    #[cfg(feature = "connect")]
    Broker(crate::connect::Trouble),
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

pub struct Reader {
    input: u32,
    /// `None` is standard input.
    path: Option<PathBuf>,
    /// Open from the first read to the last, so that any number of small files can be merged.
    bytes: Option<Box<dyn Read + Send>>,
    framer: Framer,
    /// Waits for whole chunks, so that where they end depends on nothing but the bytes.
    fills: bool,
    ended: bool,
    /// It came after the bytes of the last chunk.
    error: Option<io::Error>,
    progress: Arc<AtomicU64>,
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| _ = self.1.fetch_add(*length as u64, Ordering::Relaxed))
    }
}

impl Reader {
    pub fn new(input: u32, path: Option<PathBuf>, framer: Framer, fills: bool, progress: Arc<AtomicU64>) -> Reader {
        Reader { input, path, bytes: None, framer, fills, ended: false, error: None, progress }
    }

    pub fn has_ended(&self) -> bool {
        self.ended && self.error.is_none()
    }

    fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let source: Box<dyn Read + Send> = match &self.path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let (mut source, mut magic) = (Counted(source, Arc::clone(&self.progress)), Vec::new());
        source.by_ref().take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == [0x1f, 0x8b];
        let whole = Cursor::new(magic).chain(source);
        Ok(if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) })
    }

    /// Overwrites `chunk`, and says whether there was any more to read.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool, ReadError> {
        chunk.input = self.input;
        while !self.ended {
            let mut bytes = self.bytes.take().map_or_else(|| self.open(), Ok)?;
            let (space, mut length) = (chunk.space(CHUNK), 0);
            while !self.ended && (length == 0 || (self.fills && length < CHUNK)) {
                match bytes.read(&mut space[length..]) {
                    Ok(more) => (length, self.ended) = (length + more, more == 0),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => (self.error, self.ended) = (Some(error), true),
                }
            }
            self.bytes = Some(bytes).filter(|_| !self.ended);
            chunk.filled(length);
            // After an error, the last record may be half of one.
            if self.framer.frame(chunk, self.has_ended())? {
                return Ok(true);
            }
        }
        self.error.take().map_or(Ok(false), |error| Err(error.into()))
    }
}
