//! Finds the records of a JSON array, or of objects that span lines, without reading them.

use std::ops::Range;

use crate::input::simd::{Block, find};

/// It looks at each byte once, and can stop and go on anywhere.
#[derive(Default)]
pub struct Splitter {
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
}

impl Splitter {
    /// Adds the span of each record that ends in `bytes`, and says how many bytes are done with. The next call gets
    /// the others again, and more.
    pub fn split(&mut self, bytes: &[u8], ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> usize {
        while self.at < bytes.len() {
            match self.start {
                _ if self.in_string => self.scan_string(bytes),
                None => self.scan_gap(bytes[self.at]),
                Some(_) => self.scan_record(bytes[self.at], spans),
            }
        }
        let mut done = self.start.unwrap_or(bytes.len());
        if let Some(start) = self.start.filter(|start| ended || self.skipping || bytes.len() - start > max_record) {
            spans.extend((!self.skipping).then_some(start..bytes.len()));
            (self.skipping, done) = (true, bytes.len());
        }
        self.at -= done;
        self.start = self.start.map(|_| 0);
        done
    }

    /// The input ended between two items of an array.
    pub fn is_cut_short(&self) -> bool {
        self.open_arrays > 0 && self.start.is_none()
    }

    fn scan_string(&mut self, bytes: &[u8]) {
        let stop = find(bytes, self.at, |block: Block| block.any_of([b'"', b'\\', b'\n']));
        self.at = match bytes.get(stop) {
            None => bytes.len(),
            Some(b'\\') => stop + 2,
            // No string holds a line feed, so a lost quote does not spoil the lines after it.
            Some(end) => {
                self.in_string = false;
                stop + usize::from(*end == b'"')
            }
        };
    }

    fn scan_gap(&mut self, byte: u8) {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' | b',' => {}
            b'[' => self.open_arrays += 1,
            b']' if self.open_arrays > 0 => self.open_arrays -= 1,
            _ => {
                (self.start, self.last, self.in_string) = (Some(self.at), byte, byte == b'"');
                (self.depth, self.lists) = (u64::from(byte == b'{'), 0);
            }
        }
        self.at += 1;
    }

    fn scan_record(&mut self, byte: u8, spans: &mut Vec<Range<usize>>) {
        let value_may_follow = self.last == b':' || self.lists & 1 == 1 || self.depth > 128;
        match byte {
            // Something that is no object ends with its line or its place in the array.
            b'\n' | b'{' if self.depth == 0 => return self.close(spans),
            b',' | b']' if self.depth == 0 && self.open_arrays > 0 => return self.close(spans),
            b'"' => self.in_string = true,
            _ if self.depth == 0 => {}
            b' ' | b'\t' | b'\r' | b'\n' => return self.at += 1,
            // An object where a key belongs is the next record, after one that was cut short.
            b'{' if !value_may_follow => return self.close(spans),
            b'{' | b'[' => (self.depth, self.lists) = (self.depth + 1, self.lists << 1 | u128::from(byte == b'[')),
            b'}' | b']' if self.depth == 1 => {
                self.at += 1;
                return self.close(spans);
            }
            b'}' | b']' => (self.depth, self.lists) = (self.depth - 1, self.lists >> 1),
            _ => {}
        }
        self.last = byte;
        self.at += 1;
    }

    fn close(&mut self, spans: &mut Vec<Range<usize>>) {
        let start = self.start.take().filter(|_| !std::mem::take(&mut self.skipping));
        spans.extend(start.map(|start| start..self.at));
    }
}
