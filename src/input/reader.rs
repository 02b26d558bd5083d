//! Reads a file's or a pipe's content as chunks of whole records.

use std::io::{self, Read};

use super::saved::{Prefix, Reached};
use super::{Chunk, Framer, Unreadable};

/// Small enough to stay in a core's cache from being read to being decoded.
pub const CHUNK: usize = 256 << 10;

#[derive(Debug)]
pub enum InputError {
    Io(io::Error),
    /// From the place where a sort keeps what memory cannot.
    Sort(io::Error),
    Unreadable(Unreadable),
}

impl From<io::Error> for InputError {
    fn from(error: io::Error) -> InputError {
        InputError::Io(error)
    }
}

impl From<Unreadable> for InputError {
    fn from(unreadable: Unreadable) -> InputError {
        InputError::Unreadable(unreadable)
    }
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
    /// Open from the first read to the last, so that any number of small files can be merged.
    bytes: Option<Box<dyn Read + Send + 's>>,
    framer: Framer,
    /// Waits for whole chunks, so that where they end depends on nothing but the bytes.
    fills: bool,
    ended: bool,
    /// It came after the bytes of the last chunk.
    error: Option<io::Error>,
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

/// Takes `framer` through what an earlier run read.
pub fn pass_over(start: Reached, bytes: &mut impl Read, framer: &mut Framer) -> Result<(), InputError> {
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

/// Reads a chunk that does not pass the end of `wanted`, and says whether there was one.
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
        fills: bool,
    ) -> Reader<'s> {
        Reader { input, open: Box::new(open), bytes: None, framer, fills, ended: false, error: None, place: None }
    }

    /// Goes on from `start`, and says in each chunk how far it has got.
    pub fn keeping_place(self, start: Reached, may_grow: bool) -> Reader<'s> {
        Reader { place: Some(Place { start, read: start.prefix, may_grow, is_at_end: false }), ..self }
    }

    pub fn has_ended(&self) -> bool {
        self.ended && self.error.is_none()
    }

    fn open(&mut self) -> Result<Box<dyn Read + Send + 's>, InputError> {
        let Content { mut bytes, is_compressed } = (self.open)()?;
        if let Some(place) = &mut self.place {
            place.may_grow &= !is_compressed;
            pass_over(place.start, &mut bytes, &mut self.framer)?;
        }
        Ok(bytes)
    }

    /// Overwrites `chunk`, and says whether there was any more to read.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool, InputError> {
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
