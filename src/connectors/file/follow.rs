//! A file that is still being written, followed by its name through rotation and truncation.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use crate::codec::Chunk;
use crate::pipeline::CHUNK;

/// How many of the last bytes read are checked to be still there.
const TAIL: usize = 256;

pub struct FollowedFile {
    path: PathBuf,
    file: File,
    offset: u64,
    /// The bytes just before the offset.
    tail: Vec<u8>,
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
        Ok(FollowedFile { file: File::open(&path)?, path, offset: 0, tail: Vec::new(), follows_name: true })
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
        if is_truncated {
            self.offset = 0;
            self.tail.clear();
            return Ok(Polled::Truncated);
        }
        if length > 0 {
            return Ok(Polled::Bytes);
        }
        let Some(file) = successor else { return Ok(Polled::CaughtUp) };
        let successor = FollowedFile { path: self.path.clone(), file, offset: 0, tail: Vec::new(), follows_name: true };
        Ok(Polled::Rotated(std::mem::replace(self, successor)))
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
