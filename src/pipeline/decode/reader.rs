//! Reads a file's or a pipe's content as chunks of whole records.

use std::io::{self, Read};

use crate::codec::{Chunk, FilePosition, Framer, Prefix, Unreadable};

/// Small enough to stay in a core's cache from being read to being decoded.
pub const CHUNK: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// From the place where a sort keeps what memory cannot.
    #[error(transparent)]
    Sort(io::Error),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

/// An input that has been opened.
pub struct Content<'s> {
    pub bytes: Box<dyn Read + Send + 's>,
    /// It is stored compressed, so it will not grow.
    pub is_compressed: bool,
}

pub struct Reader<'s> {
    input: u32,
    open: Box<dyn Fn() -> io::Result<Content<'s>> + Send + 's>,
    /// Open only from the first read to the last, so that any number of small files can be merged.
    bytes: Option<Box<dyn Read + Send + 's>>,
    framer: Framer,
    /// It waits for whole chunks, so that where they end depends on nothing but the bytes.
    fills_chunks: bool,
    has_ended: bool,
    /// It came after the bytes of the last chunk, and is given once those are.
    error: Option<io::Error>,
    tracking: Option<Tracking>,
}

/// For a file whose position is kept.
struct Tracking {
    start: FilePosition,
    read: Prefix,
    may_grow: bool,
    /// All its bytes are framed, and its last record is not.
    is_at_end: bool,
}

/// Takes `framer` through what an earlier run read.
pub fn skip_to(start: FilePosition, bytes: &mut impl Read, framer: &mut Framer) -> Result<(), InputError> {
    let mut read = Prefix::default();
    let mut chunk = Chunk::default();
    while read_towards(start.prefix, bytes, &mut read, &mut chunk)? {
        framer.skip(&mut chunk, false)?;
    }
    if read != start.prefix {
        return Err(io::Error::other("it was replaced as the run began; run it again").into());
    }
    if start.has_ended && read.length > 0 {
        framer.skip(&mut chunk, true)?;
    }
    Ok(())
}

/// Reads a chunk that does not pass the end of `wanted`, adds it to `read`, and says whether there was one.
pub fn read_towards(wanted: Prefix, bytes: &mut impl Read, read: &mut Prefix, chunk: &mut Chunk) -> io::Result<bool> {
    let most = wanted.length.saturating_sub(read.length).min(CHUNK as u64);
    let length = io::copy(&mut bytes.take(most), &mut chunk.space(most as usize))?;
    chunk.filled(length as usize);
    read.extend(chunk.bytes());
    Ok(length > 0)
}

impl<'s> Reader<'s> {
    pub fn new(
        input: u32,
        open: impl Fn() -> io::Result<Content<'s>> + Send + 's,
        framer: Framer,
        fills_chunks: bool,
    ) -> Reader<'s> {
        let open = Box::new(open);
        Reader { input, open, bytes: None, framer, fills_chunks, has_ended: false, error: None, tracking: None }
    }

    /// Goes on from `start`, and says in each chunk how far it has got.
    pub fn starting_at(self, start: FilePosition, may_grow: bool) -> Reader<'s> {
        Reader { tracking: Some(Tracking { start, read: start.prefix, may_grow, is_at_end: false }), ..self }
    }

    /// Whether it has given all of the input, with no error to come.
    pub fn has_ended(&self) -> bool {
        self.has_ended && self.error.is_none()
    }

    /// Overwrites `chunk`, and says whether there was any more to read.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool, InputError> {
        chunk.input = self.input;
        chunk.position = None;
        while !self.has_ended {
            if let Some(Tracking { read, is_at_end: true, .. }) = self.tracking {
                self.has_ended = true;
                chunk.position = Some(FilePosition { prefix: read, has_ended: self.framer.frame_end_so_far(chunk)? });
                return Ok(true);
            }
            self.fill(chunk)?;
            self.track(chunk);
            // After an error, the last record may be half of one.
            if self.framer.frame(chunk, self.has_ended())? {
                return Ok(true);
            }
        }
        self.error.take().map_or(Ok(false), |error| Err(error.into()))
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<(), InputError> {
        let mut bytes = self.bytes.take().map_or_else(|| self.open(), Ok)?;
        let space = chunk.space(CHUNK);
        let mut length = 0;
        while !self.has_ended && (length == 0 || (self.fills_chunks && length < CHUNK)) {
            match bytes.read(&mut space[length..]) {
                Ok(0) => self.has_ended = true,
                Ok(more) => length += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.error = Some(error);
                    self.has_ended = true;
                }
            }
        }
        chunk.filled(length);
        if !self.has_ended {
            self.bytes = Some(bytes);
        }
        Ok(())
    }

    fn open(&mut self) -> Result<Box<dyn Read + Send + 's>, InputError> {
        let Content { mut bytes, is_compressed } = (self.open)()?;
        if let Some(tracking) = &mut self.tracking {
            tracking.may_grow &= !is_compressed;
            skip_to(tracking.start, &mut bytes, &mut self.framer)?;
        }
        Ok(bytes)
    }

    fn track(&mut self, chunk: &mut Chunk) {
        let is_at_end = self.has_ended();
        let Some(tracking) = &mut self.tracking else { return };
        tracking.read.extend(chunk.bytes());
        if is_at_end && tracking.may_grow {
            // The last record may be half written, so it gets a chunk of its own.
            tracking.is_at_end = true;
            self.has_ended = false;
        }
        chunk.position = Some(FilePosition { prefix: tracking.read, has_ended: is_at_end && !tracking.may_grow });
    }
}
