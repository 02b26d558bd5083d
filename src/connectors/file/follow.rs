//! A file that is still being written, followed by its name through rotation and truncation.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::rotated::Folders;
use crate::codec::Chunk;
use crate::pipeline::CHUNK;

/// How many of the last bytes read are checked to be still there.
const TAIL: usize = 256;
/// A file's times may be this far behind the clock.
const COARSEST_FILE_TIME: Duration = Duration::from_millis(20);

pub struct FollowedFile {
    path: PathBuf,
    file: File,
    offset: u64,
    /// The bytes just before the offset.
    tail: Vec<u8>,
    /// When it began on this content.
    begun_at: SystemTime,
    /// While `file` is the copy that was made before a truncation, this is the file itself.
    truncated: Option<File>,
    /// If not, another file that takes its name is left alone.
    pub follows_name: bool,
}

pub enum Polled {
    /// The chunk has more bytes.
    Bytes,
    /// There are no more for now.
    CaughtUp,
    /// The next bytes are the start of what has taken its place.
    Truncated,
    /// The same, and this is the old file, to which its writer may yet add.
    Rotated(FollowedFile),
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

impl FollowedFile {
    pub fn open(path: PathBuf) -> io::Result<FollowedFile> {
        Ok(FollowedFile::new(File::open(&path)?, path))
    }

    fn new(file: File, path: PathBuf) -> FollowedFile {
        let begun_at = SystemTime::now();
        FollowedFile { path, file, offset: 0, tail: Vec::new(), begun_at, truncated: None, follows_name: true }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    /// That of the open file, whatever its name has become.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.file.metadata()
    }

    /// For reading it from its start. [`FollowedFile::seek`] has to follow.
    pub fn rewound(&mut self) -> io::Result<&mut File> {
        self.file.rewind()?;
        Ok(&mut self.file)
    }

    pub fn seek(&mut self, offset: u64) -> io::Result<()> {
        self.offset = offset;
        self.tail = self.bytes_before(offset, TAIL)?;
        Ok(())
    }

    /// Whether the offset follows a line feed, in UTF-8 or UTF-16.
    pub fn is_at_line_start(&self) -> bool {
        self.tail.ends_with(b"\n") || self.tail.ends_with(b"\n\0")
    }

    pub fn poll(&mut self, chunk: &mut Chunk) -> io::Result<Polled> {
        // This comes before the read, so that nothing written to the old file before the change is missed.
        let successor = self.successor()?;
        let offset = self.offset;
        let tail = self.tail.clone();
        let length = self.read(chunk)?;
        // This comes after the read. Otherwise a rewrite between the two would give bytes from the middle of new content.
        let is_truncated = self.bytes_before(offset, tail.len())? != tail;
        if is_truncated && self.truncated.is_none() && self.switch_to_copy(offset, &tail) {
            return self.poll(chunk);
        }
        if is_truncated || length == 0 && self.truncated.is_some() {
            if let Some(file) = self.truncated.take() {
                self.file = file;
            }
            (self.offset, self.tail, self.begun_at) = (0, Vec::new(), SystemTime::now());
            return Ok(Polled::Truncated);
        }
        if length > 0 {
            return Ok(Polled::Bytes);
        }
        let Some(file) = successor else { return Ok(Polled::CaughtUp) };
        let successor = FollowedFile::new(file, self.path.clone());
        Ok(Polled::Rotated(std::mem::replace(self, successor)))
    }

    /// Goes on in the copy that logrotate's `copytruncate` has just made, if that has more than was read.
    fn switch_to_copy(&mut self, offset: u64, tail: &[u8]) -> bool {
        let since = self.begun_at - COARSEST_FILE_TIME;
        let copies = Folders::default().rotations(&self.path, |other| other.written >= since && other.size > offset);
        for copy in copies.into_iter().rev() {
            if let Ok(mut copy) = FollowedFile::open(copy.path)
                && copy.bytes_before(offset, tail.len()).is_ok_and(|found| found == tail)
            {
                self.truncated = Some(std::mem::replace(&mut self.file, copy.file));
                (self.offset, self.tail) = (offset, tail.into());
                return true;
            }
        }
        false
    }

    pub fn read(&mut self, chunk: &mut Chunk) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.offset))?;
        let length = self.file.read(chunk.space(CHUNK))?;
        chunk.filled(length);
        self.offset += length as u64;
        self.tail.extend_from_slice(&chunk.bytes()[length.saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        Ok(length)
    }

    pub fn has_successor(&self) -> io::Result<bool> {
        Ok(self.successor()?.is_some())
    }

    /// Another file under the same name, once the writer has moved on to it.
    fn successor(&self) -> io::Result<Option<File>> {
        let current = identity(&self.file.metadata()?);
        let is_new = fs::metadata(&self.path).is_ok_and(|named| identity(&named) != current && named.len() > 0);
        if !is_new || !self.follows_name {
            return Ok(None);
        }
        match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// There are fewer than `count` if the file no longer reaches `offset`.
    fn bytes_before(&mut self, offset: u64, count: usize) -> io::Result<Vec<u8>> {
        let start = self.file.seek(SeekFrom::Start(offset.saturating_sub(count as u64)))?;
        let mut bytes = Vec::with_capacity(count);
        self.file.by_ref().take(offset - start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
