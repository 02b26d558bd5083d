//! A stretch of one input: first as it was read, and then, once framed, as whole records.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use super::file_position::FilePosition;
use super::format::Layout;
use super::plan::DecodePlan;
use super::problem::Problem;
use super::topic_partition::LineOrigin;
use crate::event::Nanos;

/// Room in front for the end of the chunk before, so that joining the two moves no more than that.
const HEADROOM: usize = 4096;
/// Some processors copy several times more slowly to an address just past a page boundary, as a large allocation is.
const PAGE: usize = 4096;

#[derive(Default)]
pub struct Chunk {
    pub input: u32,
    /// For an input that the plan does not list.
    pub input_name: Option<Arc<str>>,
    /// Where it came from, if that was a network.
    pub sender: Option<IpAddr>,
    /// Its records will be given that address, so whoever fills it must not mix senders.
    pub needs_one_sender: bool,
    /// The time of records that have none. Without it they are rejected.
    pub arrival: Option<Nanos>,
    /// One for each line, if they are from a partition of a topic. An event then has its record's offset as its line,
    /// and that record's time if it has none of its own.
    pub origins: Vec<LineOrigin>,
    /// A table's rows are rejected once its whole events take this many bytes, or else 1 GiB. Each of those repeats
    /// the columns' names, so they can be far larger than the input.
    pub max_text: Option<usize>,
    /// Where it ends in its file, if that is being kept.
    pub position: Option<FilePosition>,
    buffer: Vec<u8>,
    /// The part of the buffer that is in use.
    used: Range<usize>,
    /// Set once it is framed.
    pub(super) layout: Option<Arc<dyn Layout>>,
    /// The [`DecodePlan::block`](super::DecodePlan::block) that it was framed by.
    pub(super) block: usize,
    /// The lines just before it, if it has its layout's [`Layout::back_reference`].
    pub(super) earlier: Vec<u8>,
    /// Where its records are, for a layout whose records are not its lines.
    pub(super) spans: Vec<Range<usize>>,
    /// Lines that the framer skipped before these.
    pub(super) lines_before: u64,
    /// Those that the framer found.
    pub(super) problems: Vec<Problem>,
}

impl Chunk {
    /// Empties it, and gives `size` bytes to read into. [`Chunk::filled`] says how many were.
    pub fn space(&mut self, size: usize) -> &mut [u8] {
        if self.buffer.len() < HEADROOM + PAGE + size {
            self.buffer = vec![0; HEADROOM + PAGE + size];
        }
        let start = HEADROOM + self.buffer[HEADROOM..].as_ptr().addr().wrapping_neg() % PAGE;
        self.used = start..start;
        &mut self.buffer[start..][..size]
    }

    pub fn filled(&mut self, length: usize) {
        self.used.end = self.used.start + length;
    }

    /// Makes it hold a copy of `bytes`.
    pub fn set(&mut self, bytes: &[u8]) {
        self.space(bytes.len()).copy_from_slice(bytes);
        self.filled(bytes.len());
    }

    /// Makes it hold one record, framed.
    pub fn set_record(&mut self, record: &str, layout: Arc<dyn Layout>, plan: &DecodePlan) {
        self.block = plan.block;
        self.set(record.as_bytes());
        self.layout = Some(layout);
        self.spans.clear();
        self.spans.push(0..record.len());
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.used.clone()]
    }

    /// How many lines of its input it covers, once it is framed.
    pub fn lines(&self) -> u64 {
        self.lines_before + count_lines(self.bytes())
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.used.clone()]
    }

    pub(super) fn prepend(&mut self, bytes: &[u8]) {
        if let Some(start) = self.used.start.checked_sub(bytes.len()) {
            self.buffer[start..self.used.start].copy_from_slice(bytes);
            self.used.start = start;
        } else {
            self.buffer.truncate(self.used.end);
            self.buffer.splice(..self.used.start, bytes.iter().copied());
            self.used = 0..self.buffer.len();
        }
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.used.start += length;
    }
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}
