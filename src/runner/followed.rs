//! Decodes a followed file, on the main thread, and keeps its bookmark.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::workspace::Workspace;
use crate::codec::{Batch, Chunk, DecodePlan, FilePosition, FormatHint, Prefix};
use crate::connectors::file::{FollowedFile, Polled, Start};
use crate::pipeline::{Bookmark, DateState, InputError, PAUSE_AFTER_RECORD, StreamDecoder, read_towards};

/// A file that was rotated away is read until nothing has been added to it for this long.
const QUIET_AFTER_ROTATION: Duration = Duration::from_secs(60);

pub struct FollowedInput {
    current: OpenFile,
    /// The one before it. Writers move to the new file one by one, and only when they are told to.
    rotated: Option<OpenFile>,
    /// That of a file that it has just left.
    pub closed_file: Option<Bookmark>,
    /// The last poll found something, so the next may too.
    pub has_backlog: bool,
}

struct OpenFile {
    file: FollowedFile,
    stream: StreamDecoder,
    /// Present if its position is kept.
    bookmark: Option<Bookmark>,
    /// It may be ahead of the bookmark by part of a line.
    read: Prefix,
    last_read: Instant,
}

impl FollowedInput {
    /// `dates` are those that the earlier files of its log lead to.
    pub fn open(
        plan: &Arc<DecodePlan>,
        input: u32,
        path: PathBuf,
        from_end: bool,
        start: Option<Start>,
        dates: Option<DateState>,
    ) -> Result<FollowedInput, InputError> {
        let stream = StreamDecoder::new(plan, input, FormatHint::of_file_name(&path.to_string_lossy()));
        let mut current = OpenFile::new(FollowedFile::open(path)?, stream, None);
        match start {
            Some(start) => current.resume(start.bookmark, from_end && start.is_first)?,
            None if from_end => current.jump_to_end()?,
            None => {}
        }
        if let Some(dates) = dates {
            current.stream.set_dates(dates);
        }
        Ok(FollowedInput { current, rotated: None, closed_file: None, has_backlog: true })
    }

    /// For a file whose name another input's file may take.
    pub fn stay_on_this_file(&mut self) {
        self.current.file.follows_name = false;
    }

    /// It has handed on every event before this, and no other.
    pub fn bookmark(&self) -> Option<Bookmark> {
        self.current.bookmark()
    }

    /// The same for the file that was rotated away, while that is still read.
    pub fn rotated_bookmark(&self) -> Option<Bookmark> {
        self.rotated.as_ref()?.bookmark()
    }

    /// The files that it has open, the one that has the name first.
    #[cfg(feature = "server")]
    pub fn open_files(&self) -> impl Iterator<Item = &FollowedFile> {
        [&self.current].into_iter().chain(&self.rotated).map(|open| &open.file)
    }

    /// For new rules.
    pub fn change_plan(&mut self, plan: &Arc<DecodePlan>) {
        for open in [&mut self.current].into_iter().chain(&mut self.rotated) {
            open.stream.change_plan(plan);
        }
    }

    pub fn is_at_start(&self) -> bool {
        self.current.file.offset() == 0
    }

    /// The next batch, which may be empty, or `None` if it has caught up with the writer.
    pub fn poll(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Option<Box<Batch>>, InputError> {
        let batch = self.next_batch(workspace, spare)?;
        self.has_backlog = batch.is_some();
        Ok(batch)
    }

    fn next_batch(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Option<Box<Batch>>, InputError> {
        if let Some(rotated) = &mut self.rotated {
            if rotated.file.read(&mut workspace.chunk)? > 0 {
                return rotated.decode(workspace, spare).map(Some);
            }
            if rotated.has_paused_after_record() {
                return rotated.end_record(workspace, spare).map(Some);
            }
            if rotated.last_read.elapsed() >= QUIET_AFTER_ROTATION || self.current.file.has_successor()? {
                let last = rotated.end_record(workspace, spare)?;
                self.closed_file = self.rotated.take().and_then(|rotated| rotated.bookmark());
                return Ok(Some(last));
            }
        }
        let current = &mut self.current;
        let old_file = match current.file.poll(&mut workspace.chunk)? {
            Polled::Bytes => return current.decode(workspace, spare).map(Some),
            Polled::CaughtUp if current.has_paused_after_record() => {
                return current.end_record(workspace, spare).map(Some);
            }
            Polled::CaughtUp => return Ok(None),
            Polled::Truncated => None,
            Polled::Rotated(old_file) => Some(old_file),
        };
        let last = current.end_record(workspace, spare)?;
        let old_bookmark = current.bookmark();
        let old_read = std::mem::take(&mut current.read);
        let successor = current.stream.successor();
        let old_stream = std::mem::replace(&mut current.stream, successor);
        if let Some(bookmark) = &mut current.bookmark {
            bookmark.position = FilePosition::default();
        }
        self.closed_file = match old_file {
            Some(file) => {
                let rotated = OpenFile { read: old_read, ..OpenFile::new(file, old_stream, old_bookmark) };
                self.rotated.replace(rotated).and_then(|older| older.bookmark())
            }
            None => old_bookmark,
        };
        Ok(Some(last))
    }
}

impl OpenFile {
    fn new(file: FollowedFile, stream: StreamDecoder, bookmark: Option<Bookmark>) -> OpenFile {
        OpenFile { file, stream, bookmark, read: Prefix::default(), last_read: Instant::now() }
    }

    fn resume(&mut self, mut bookmark: Bookmark, from_end: bool) -> Result<(), InputError> {
        if from_end {
            let end = Prefix { length: self.file.length()?, ..Prefix::default() };
            let bytes = self.file.rewound()?;
            let mut chunk = Chunk::default();
            while read_towards(end, bytes, &mut bookmark.position.prefix, &mut chunk)? {}
        }
        self.stream.resume(bookmark.position, bookmark.dates, self.file.rewound()?)?;
        self.file.seek(bookmark.position.prefix.length)?;
        self.read = bookmark.position.prefix;
        self.bookmark = Some(bookmark);
        Ok(())
    }

    /// The start of the file is still read, for how it is encoded and what its columns are.
    fn jump_to_end(&mut self) -> Result<(), InputError> {
        let length = self.file.length()?;
        let mut chunk = Chunk::default();
        self.file.read(&mut chunk)?;
        self.stream.skip(&mut chunk)?;
        while self.stream.needs_every_line() && self.file.offset() < length && self.file.read(&mut chunk)? > 0 {
            self.stream.skip(&mut chunk)?;
        }
        if self.file.offset() < length {
            self.file.seek(length)?;
            self.stream.jump(!self.file.is_at_line_start());
        }
        Ok(())
    }

    fn bookmark(&self) -> Option<Bookmark> {
        self.bookmark.clone().map(|bookmark| Bookmark { dates: self.stream.dates(), ..bookmark })
    }

    fn has_paused_after_record(&self) -> bool {
        self.stream.waits_for_more_lines() && self.last_read.elapsed() >= PAUSE_AFTER_RECORD
    }

    fn decode(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Box<Batch>, InputError> {
        self.last_read = Instant::now();
        let Some(bookmark) = &mut self.bookmark else { return Ok(workspace.decode(&mut self.stream, false, spare)?) };
        // Framing changes the chunk, and the bookmark may move only if decoding succeeds.
        let mut read = self.read;
        read.extend(workspace.chunk.bytes());
        let has_line_end = memchr::memchr(b'\n', workspace.chunk.bytes()).is_some();
        let batch = workspace.decode(&mut self.stream, false, spare)?;
        self.read = read;
        // Until the next line is whole, only the old position says that the record before it was taken.
        if has_line_end || !batch.is_empty() || !bookmark.position.has_ended {
            bookmark.position = FilePosition { prefix: read, has_ended: false };
        }
        Ok(batch)
    }

    /// Takes its last record, with or without a line end.
    fn end_record(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Box<Batch>, InputError> {
        workspace.chunk.set(&[]);
        let last = workspace.decode(&mut self.stream, true, spare)?;
        if let Some(bookmark) = &mut self.bookmark {
            bookmark.position = FilePosition { prefix: self.read, has_ended: true };
        }
        Ok(last)
    }
}
