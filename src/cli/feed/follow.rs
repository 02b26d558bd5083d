//! A file that is still being written, followed by its name through rotation and truncation.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use super::bookmarks::Start;
use super::live::{Flow, Workbench};
use super::reader::{CHUNK, ReadError};
use crate::codec::{Batch, Chunk, DecodePlan};
use crate::input::saved::{Bookmark, Prefix, Reached};
use crate::pipeline::{pass_over, read_towards};

/// How many of the last bytes read are checked to be still there.
const TAIL: usize = 256;

pub struct Follower {
    plan: Arc<DecodePlan>,
    input: u32,
    path: PathBuf,
    file: File,
    position: u64,
    tail: Vec<u8>,
    flow: Flow,
    /// Present if its place is kept.
    bookmark: Option<Bookmark>,
    /// That of a file that it has just left.
    pub finished: Option<Bookmark>,
}

#[cfg(unix)]
fn identity(metadata: &Metadata) -> impl PartialEq + use<> {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn identity(metadata: &Metadata) -> impl PartialEq + use<> {
    metadata.created().ok()
}

impl Follower {
    pub fn open(
        plan: Arc<DecodePlan>,
        input: u32,
        path: PathBuf,
        from_end: bool,
        start: Option<Start>,
    ) -> Result<Follower, ReadError> {
        let (file, flow) = (File::open(&path)?, Flow::new(&plan, input, &path.to_string_lossy()));
        let (position, tail, bookmark, finished) = Default::default();
        let mut follower = Follower { plan, input, path, file, position, tail, flow, bookmark, finished };
        match start {
            Some(start) => follower.go_to(start.bookmark, from_end && start.is_first)?,
            None if from_end => follower.go_to_end()?,
            None => {}
        }
        Ok(follower)
    }

    fn go_to(&mut self, mut bookmark: Bookmark, from_end: bool) -> Result<(), ReadError> {
        if from_end {
            let (end, mut chunk) =
                (Prefix { length: self.file.metadata()?.len(), ..Prefix::default() }, Chunk::default());
            while read_towards(end, &mut self.file, &mut bookmark.reached.prefix, &mut chunk)? {}
            self.file.rewind()?;
        }
        pass_over(bookmark.reached, &mut self.file, &mut self.flow.framer)?;
        self.flow.intake.set_calendar(bookmark.calendar);
        (self.position, self.bookmark) = (bookmark.reached.prefix.length, Some(bookmark));
        self.tail = self.bytes_before_position(TAIL)?;
        Ok(())
    }

    /// It has handed on every event before this, and no other.
    pub fn bookmark(&self) -> Option<Bookmark> {
        self.bookmark.clone().map(|bookmark| Bookmark { calendar: self.flow.intake.calendar(), ..bookmark })
    }

    pub fn is_at_start(&self) -> bool {
        self.position == 0
    }

    /// The start of the file still says how it is encoded and what its columns are.
    fn go_to_end(&mut self) -> Result<(), ReadError> {
        let (length, mut chunk) = (self.file.metadata()?.len(), Chunk::default());
        self.read(&mut chunk)?;
        self.flow.pass_over(&mut chunk)?;
        if self.position < length {
            self.position = length;
            self.tail = self.bytes_before_position(TAIL)?;
            self.flow.jump(!self.tail.ends_with(b"\n") && !self.tail.ends_with(b"\n\0"));
        }
        Ok(())
    }

    /// The next batch, which may be empty, or `None` if it has caught up with the writer.
    pub fn poll(&mut self, bench: &mut Workbench, spare: Box<Batch>) -> Result<Option<Box<Batch>>, ReadError> {
        // This comes before the read, so that nothing written to the old file before the change is missed.
        let successor = self.successor()?;
        let is_truncated = self.bytes_before_position(self.tail.len())? != self.tail;
        if !is_truncated && self.read(&mut bench.chunk)? > 0 {
            let mut prefix = self.bookmark.as_ref().map(|bookmark| bookmark.reached.prefix);
            prefix.iter_mut().for_each(|prefix| prefix.extend(bench.chunk.bytes()));
            let batch = self.flow.take(bench, false, spare)?;
            if let Some((bookmark, prefix)) = self.bookmark.as_mut().zip(prefix) {
                bookmark.reached = Reached { prefix, ended: false };
            }
            return Ok(Some(batch));
        }
        if !is_truncated && successor.is_none() {
            return Ok(None);
        }
        bench.chunk.set(&[]);
        let last = self.flow.take(bench, true, spare)?;
        self.finished = self.bookmark().map(|old| Bookmark { reached: Reached { ended: true, ..old.reached }, ..old });
        self.bookmark.iter_mut().for_each(|bookmark| bookmark.reached = Reached::default());
        if let Some(successor) = successor.filter(|_| !is_truncated) {
            self.file = successor;
        }
        (self.position, self.flow) = (0, Flow::new(&self.plan, self.input, &self.path.to_string_lossy()));
        self.tail.clear();
        Ok(Some(last))
    }

    /// Another file under the same name, once the writer has moved on to it.
    fn successor(&self) -> io::Result<Option<File>> {
        let current = identity(&self.file.metadata()?);
        let is_new = fs::metadata(&self.path).is_ok_and(|named| identity(&named) != current && named.len() > 0);
        match is_new.then(|| File::open(&self.path)).transpose() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened,
        }
    }

    /// It leaves the file at the position, if the file is still that long.
    fn bytes_before_position(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let start = self.file.seek(SeekFrom::Start(self.position.saturating_sub(count as u64)))?;
        let mut bytes = Vec::with_capacity(count);
        self.file.by_ref().take(self.position - start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn read(&mut self, chunk: &mut Chunk) -> io::Result<usize> {
        let length = self.file.read(chunk.space(CHUNK))?;
        chunk.filled(length);
        self.position += length as u64;
        self.tail.extend_from_slice(&chunk.bytes()[length.saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        Ok(length)
    }
}
