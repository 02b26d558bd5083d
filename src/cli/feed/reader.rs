//! Chunks of whole records from a file or a pipe, gzipped or not.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use super::bookmarks::read_towards;
use crate::input::saved::{Prefix, Reached};
use crate::input::{Chunk, Framer, Unreadable};

/// Small enough to stay in a core's cache from being read to being decoded.
pub const CHUNK: usize = 256 << 10;

pub enum ReadError {
    #[cfg(connectors)]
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
    place: Option<Place>,
}

/// For a file whose place is kept.
struct Place {
    start: Reached,
    read: Prefix,
    may_grow: bool,
    /// All its bytes are framed, and its last record is not.
    is_at_end: bool,
}

/// The content of `source`, and whether that was gzipped.
pub fn unzipped(mut source: impl Read + Send + 'static) -> io::Result<(Box<dyn Read + Send>, bool)> {
    let mut magic = Vec::new();
    source.by_ref().take(2).read_to_end(&mut magic)?;
    let is_gzip = magic == [0x1f, 0x8b];
    let whole = Cursor::new(magic).chain(source);
    Ok((if is_gzip { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) }, is_gzip))
}

/// Takes `framer` through what an earlier run read.
pub fn pass_over(start: Reached, bytes: &mut impl Read, framer: &mut Framer) -> Result<(), ReadError> {
    let (mut read, mut chunk) = (Prefix::default(), Chunk::default());
    while read_towards(start.prefix, bytes, &mut read, &mut chunk)? {
        framer.pass_over(&mut chunk, false)?;
    }
    if read != start.prefix {
        return Err(io::Error::other("it was replaced as the run began; run it again").into());
    }
    if start.ended && read.length > 0 {
        framer.pass_over(&mut chunk, true)?;
    }
    Ok(())
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| _ = self.1.fetch_add(*length as u64, Ordering::Relaxed))
    }
}

impl Reader {
    pub fn new(input: u32, path: Option<PathBuf>, framer: Framer, fills: bool, progress: Arc<AtomicU64>) -> Reader {
        Reader { input, path, bytes: None, framer, fills, ended: false, error: None, progress, place: None }
    }

    /// Goes on from `start`, and says in each chunk how far it has got.
    pub fn keeping_place(self, start: Reached, may_grow: bool) -> Reader {
        Reader { place: Some(Place { start, read: start.prefix, may_grow, is_at_end: false }), ..self }
    }

    pub fn has_ended(&self) -> bool {
        self.ended && self.error.is_none()
    }

    fn open(&mut self) -> Result<Box<dyn Read + Send>, ReadError> {
        let source: Box<dyn Read + Send> = match &self.path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let (mut bytes, is_gzip) = unzipped(Counted(source, Arc::clone(&self.progress)))?;
        if let Some(place) = &mut self.place {
            place.may_grow &= !is_gzip;
            pass_over(place.start, &mut bytes, &mut self.framer)?;
        }
        Ok(bytes)
    }

    /// Overwrites `chunk`, and says whether there was any more to read.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool, ReadError> {
        (chunk.input, chunk.reached) = (self.input, None);
        while !self.ended {
            if let Some(place) = self.place.as_ref().filter(|place| place.is_at_end) {
                self.ended = true;
                chunk.reached = Some(Reached { prefix: place.read, ended: self.framer.frame_end_so_far(chunk)? });
                return Ok(true);
            }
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
            if let Some(place) = &mut self.place {
                place.read.extend(chunk.bytes());
                place.is_at_end = place.may_grow && self.ended && self.error.is_none();
                self.ended &= !place.is_at_end;
                chunk.reached = Some(Reached { prefix: place.read, ended: self.ended && self.error.is_none() });
            }
            // After an error, the last record may be half of one.
            if self.framer.frame(chunk, self.has_ended())? {
                return Ok(true);
            }
        }
        self.error.take().map_or(Ok(false), |error| Err(error.into()))
    }
}
