//! A stretch of one input: first as it was read, and then, once framed, as whole records.

use std::ops::Range;
use std::sync::Arc;

use super::problem::Problem;
use super::saved::Reached;
use super::table::Table;
use crate::event::Nanos;

/// Room in front for the end of the chunk before, so that joining the two moves no more than that.
const HEADROOM: usize = 4096;
/// Some processors copy several times more slowly to an address just past a page boundary, as a large allocation is.
const PAGE: usize = 4096;

#[derive(Clone, Default)]
pub(super) enum Layout {
    #[default]
    JsonLines,
    /// In spans.
    JsonDocuments,
    Table(Arc<Table>),
    Syslog,
    /// In spans, which RFC 6587's lengths gave.
    CountedSyslog,
    Lines,
}

#[derive(Default)]
pub struct Chunk {
    pub input: u32,
    /// The time of records that have none. Without it they are rejected.
    pub arrival: Option<Nanos>,
    /// A table's rows are rejected once its whole events take this many bytes, or else 1 GiB. Each repeats the header.
    pub most_text: Option<usize>,
    /// How far it takes its file, if that is being kept.
    pub reached: Option<Reached>,
    buffer: Vec<u8>,
    held: Range<usize>,
    pub(super) layout: Layout,
    pub(super) spans: Vec<Range<usize>>,
    /// Lines that the framer used up before these.
    pub(super) lines_before: u64,
    /// What the framer has to say.
    pub(super) problems: Vec<Problem>,
}

impl Chunk {
    /// Empties it, and gives `size` bytes to read into. [`Chunk::filled`] says how many were.
    pub fn space(&mut self, size: usize) -> &mut [u8] {
        if self.buffer.len() < HEADROOM + PAGE + size {
            self.buffer = vec![0; HEADROOM + PAGE + size];
        }
        let start = HEADROOM + self.buffer[HEADROOM..].as_ptr().addr().wrapping_neg() % PAGE;
        self.held = start..start;
        &mut self.buffer[start..][..size]
    }

    pub fn filled(&mut self, length: usize) {
        self.held.end = self.held.start + length;
    }

    /// Makes it hold a copy of `bytes`.
    pub fn set(&mut self, bytes: &[u8]) {
        self.space(bytes.len()).copy_from_slice(bytes);
        self.filled(bytes.len());
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.held.clone()]
    }

    /// How many lines of its input it covers, once it is framed.
    pub fn lines(&self) -> u64 {
        self.lines_before + memchr::memchr_iter(b'\n', self.bytes()).count() as u64
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.held.clone()]
    }

    pub(super) fn prepend(&mut self, bytes: &[u8]) {
        if let Some(start) = self.held.start.checked_sub(bytes.len()) {
            self.buffer[start..self.held.start].copy_from_slice(bytes);
            self.held.start = start;
        } else {
            self.buffer.truncate(self.held.end);
            self.buffer.splice(..self.held.start, bytes.iter().copied());
            self.held = 0..self.buffer.len();
        }
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.held.start += length;
    }
}
