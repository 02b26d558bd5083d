//! Decodes a followed file, on the main thread, and keeps its bookmark.

use std::path::PathBuf;
use std::sync::Arc;

use super::workspace::Workspace;
use crate::codec::{Batch, Chunk, DecodePlan, FilePosition, FormatHint, Prefix};
use crate::connectors::file::{FollowedFile, Polled, Start};
use crate::pipeline::{Bookmark, InputError, StreamDecoder, read_towards};

pub struct FollowedInput {
    input: u32,
    file: FollowedFile,
    stream: StreamDecoder,
    /// Present if its position is kept.
    bookmark: Option<Bookmark>,
    /// That of a file that it has just left.
    pub closed_file: Option<Bookmark>,
    /// The last poll found something, so the next may too.
    pub has_backlog: bool,
}

fn new_stream(plan: &Arc<DecodePlan>, input: u32, file: &FollowedFile) -> StreamDecoder {
    StreamDecoder::new(plan, input, FormatHint::of_file_name(&file.path().to_string_lossy()))
}

impl FollowedInput {
    pub fn open(
        plan: &Arc<DecodePlan>,
        input: u32,
        path: PathBuf,
        from_end: bool,
        start: Option<Start>,
    ) -> Result<FollowedInput, InputError> {
        let file = FollowedFile::open(path)?;
        let stream = new_stream(plan, input, &file);
        let mut followed = FollowedInput { input, file, stream, bookmark: None, closed_file: None, has_backlog: true };
        match start {
            Some(start) => followed.resume(start.bookmark, from_end && start.is_first)?,
            None if from_end => followed.jump_to_end()?,
            None => {}
        }
        Ok(followed)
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
        self.bookmark = Some(bookmark);
        Ok(())
    }

    /// The start of the file is still read, for how it is encoded and what its columns are.
    fn jump_to_end(&mut self) -> Result<(), InputError> {
        let length = self.file.length()?;
        let mut chunk = Chunk::default();
        self.file.read(&mut chunk)?;
        self.stream.skip(&mut chunk)?;
        if self.file.offset() < length {
            self.file.seek(length)?;
            self.stream.jump(!self.file.is_at_line_start());
        }
        Ok(())
    }

    /// It has handed on every event before this, and no other.
    pub fn bookmark(&self) -> Option<Bookmark> {
        self.bookmark.clone().map(|bookmark| Bookmark { dates: self.stream.dates(), ..bookmark })
    }

    pub fn is_at_start(&self) -> bool {
        self.file.offset() == 0
    }

    /// The next batch, which may be empty, or `None` if it has caught up with the writer.
    pub fn poll(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Option<Box<Batch>>, InputError> {
        let batch = match self.file.poll(&mut workspace.chunk)? {
            Polled::Bytes => Some(self.decode(workspace, spare)?),
            Polled::Replaced => Some(self.finish_file(workspace, spare)?),
            Polled::CaughtUp => None,
        };
        self.has_backlog = batch.is_some();
        Ok(batch)
    }

    fn decode(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Box<Batch>, InputError> {
        let Some(bookmark) = &mut self.bookmark else { return Ok(workspace.decode(&mut self.stream, false, spare)?) };
        // Framing changes the chunk, and the bookmark may move only if decoding succeeds.
        let mut prefix = bookmark.position.prefix;
        prefix.extend(workspace.chunk.bytes());
        let batch = workspace.decode(&mut self.stream, false, spare)?;
        bookmark.position = FilePosition { prefix, has_ended: false };
        Ok(batch)
    }

    /// Takes the old file's last record, and starts on the new one.
    fn finish_file(&mut self, workspace: &mut Workspace, spare: Box<Batch>) -> Result<Box<Batch>, InputError> {
        workspace.chunk.set(&[]);
        let last = workspace.decode(&mut self.stream, true, spare)?;
        self.closed_file = self.bookmark();
        if let (Some(closed), Some(current)) = (&mut self.closed_file, &mut self.bookmark) {
            closed.position.has_ended = true;
            current.position = FilePosition::default();
        }
        self.stream = new_stream(workspace.decoder.plan(), self.input, &self.file);
        Ok(last)
    }
}
