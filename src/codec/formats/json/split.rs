//! Finds the records of a JSON array, or of objects that span lines, without reading them.

use std::ops::Range;

use super::envelope::Envelope;
use crate::codec::chunk::count_lines;
use crate::codec::format::{Splitter, Taken};
use crate::codec::problem::{Problem, ProblemKind};
use crate::codec::simd::{Block, find, positions};
use crate::event::Path;

/// It looks at each byte once, and can stop and go on anywhere.
#[derive(Default)]
pub struct DocumentSplitter {
    /// How far it has looked.
    at: usize,
    /// Where the open record starts.
    start: Option<usize>,
    depth: u64,
    /// One bit for each open level, innermost lowest: set for a list.
    lists: u128,
    in_string: bool,
    /// The last byte that was not white space.
    last: u8,
    /// The open record was too long, and has been reported.
    skipping: bool,
    open_arrays: u64,
    /// Present if the records are the items of a list inside each document.
    envelope: Option<Envelope>,
}

impl Splitter for DocumentSplitter {
    fn may_end_record(&self, new_bytes: &[u8]) -> bool {
        new_bytes.contains(&b'}')
    }

    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        while self.at < bytes.len() {
            if let Some(envelope) = self.envelope.as_mut().filter(|envelope| envelope.is_scanning()) {
                self.at = envelope.scan(bytes, self.at, max_record, spans);
            } else if self.start.is_some() && self.depth > 0 {
                self.scan_nested(bytes, spans);
            } else if self.in_string {
                self.scan_string(bytes);
            } else if self.start.is_none() {
                self.scan_gap(bytes[self.at]);
            } else {
                self.scan_other(bytes[self.at], spans);
            }
        }
        let mut taken = Taken::bytes(bytes.len());
        if let Some(envelope) = self.envelope.as_mut().filter(|envelope| envelope.is_scanning()) {
            taken = envelope.take(bytes, has_ended, max_record, spans);
        } else if let Some(start) = self.start {
            if !has_ended && !self.skipping && bytes.len() - start <= max_record {
                taken.length = start;
            } else if !self.skipping {
                spans.push(start..bytes.len());
                self.skipping = true;
            }
            self.start = Some(0);
        } else if has_ended && (self.open_arrays > 0 || self.is_in_envelope()) {
            taken.problems.push(cut_short(bytes, "the array has no closing `]`"));
        }
        if let Some(envelope) = &mut self.envelope {
            taken.problems.extend(envelope.take_problems(bytes));
        }
        self.at -= taken.length;
        taken
    }
}

/// For an input that ends with `bytes`.
pub fn cut_short(bytes: &[u8], cause: &str) -> Problem {
    let line = count_lines(bytes) + 1;
    Problem::new(line, ProblemKind::Rejected, cause, "check that the file is complete")
}

impl DocumentSplitter {
    /// `records` is the path of the list in each document whose items are the records.
    pub fn new(records: Option<Path>) -> DocumentSplitter {
        DocumentSplitter { envelope: records.map(Envelope::new), ..DocumentSplitter::default() }
    }

    fn is_in_envelope(&self) -> bool {
        self.envelope.as_ref().is_some_and(Envelope::is_in_list)
    }

    /// Goes from one quote or bracket to the next, until the record or the bytes end.
    fn scan_nested(&mut self, bytes: &[u8], spans: &mut Vec<Range<usize>>) {
        let last_before = |end: usize| bytes[..end].trim_ascii_end().last().copied();
        let from = self.at;
        let marks = positions(&bytes[from..], [b'"', b'\\', b'\n', b'{', b'}', b'[', b']']);
        for at in marks.map(|offset| from + offset).take_while(|at| *at < bytes.len()) {
            match (bytes[at], self.in_string) {
                _ if at < self.at => {}
                (b'"', _) => self.in_string = !self.in_string,
                (b'\\', true) => self.at = at + 2,
                // No string holds a line feed, so a lost quote does not spoil the lines after it.
                (b'\n', _) => self.in_string = false,
                (b'\\', false) | (_, true) => {}
                (bracket, false) => {
                    self.last = last_before(at).unwrap_or(self.last);
                    self.at = at;
                    self.scan_bracket(bracket, spans);
                    if self.start.is_none() {
                        return;
                    }
                }
            }
        }
        self.at = self.at.max(bytes.len());
        self.last = last_before(bytes.len()).unwrap_or(self.last);
    }

    /// For a string that stands where a record should.
    fn scan_string(&mut self, bytes: &[u8]) {
        let stop = find(bytes, self.at, |block: Block| block.any_of([b'"', b'\\', b'\n']));
        self.at = match bytes.get(stop) {
            None => bytes.len(),
            Some(b'\\') => stop + 2,
            Some(end) => {
                self.in_string = false;
                stop + usize::from(*end == b'"')
            }
        };
    }

    fn scan_gap(&mut self, byte: u8) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b',' | b'\0' | b'\x1e' => {}
            b'{' if let Some(envelope) = self.envelope.as_mut().filter(|envelope| !envelope.is_in_list()) => {
                envelope.open(self.at);
            }
            b']' if let Some(envelope) = self.envelope.as_mut().filter(|envelope| envelope.is_in_list()) => {
                envelope.close_list();
            }
            b'[' if self.is_in_envelope() => {
                self.start = Some(self.at);
                self.last = byte;
                self.depth = 1;
                self.lists = 1;
            }
            b'[' => self.open_arrays += 1,
            b']' if self.open_arrays > 0 => self.open_arrays -= 1,
            _ => {
                self.start = Some(self.at);
                self.last = byte;
                self.in_string = byte == b'"';
                self.depth = u64::from(byte == b'{');
                self.lists = 0;
            }
        }
        self.at += 1;
    }

    /// Something that is no object ends with its line or its place in the array.
    fn scan_other(&mut self, byte: u8, spans: &mut Vec<Range<usize>>) {
        match byte {
            b'\n' | b'{' => return self.close(spans),
            b',' | b']' if self.open_arrays > 0 || self.is_in_envelope() => return self.close(spans),
            b'"' => self.in_string = true,
            _ => {}
        }
        self.at += 1;
    }

    fn scan_bracket(&mut self, bracket: u8, spans: &mut Vec<Range<usize>>) {
        let value_may_follow = self.last == b':' || self.lists & 1 == 1 || self.depth > 128;
        // An object where a key belongs is the next record, after one that was cut short.
        if bracket == b'{' && !value_may_follow {
            // It may be the next envelope too. If it is an item, it is read as a record all the same.
            if let Some(envelope) = &mut self.envelope {
                envelope.abandon();
            }
            return self.close(spans);
        }
        self.at += 1;
        if bracket == b'{' || bracket == b'[' {
            self.depth += 1;
            self.lists = self.lists << 1 | u128::from(bracket == b'[');
        } else if self.depth == 1 {
            self.close(spans);
        } else {
            self.depth -= 1;
            self.lists >>= 1;
        }
    }

    fn close(&mut self, spans: &mut Vec<Range<usize>>) {
        if let Some(start) = self.start.take()
            && !self.skipping
        {
            spans.push(start..self.at);
        }
        self.skipping = false;
    }
}
