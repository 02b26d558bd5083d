//! `records`: finds the list in a document whose items are the records, without holding the document.

use std::ops::Range;

use super::lookup::steps_spelling;
use super::split::cut_short;
use crate::codec::format::Taken;
use crate::codec::problem::Problem;
use crate::codec::simd::{Block, find};
use crate::event::Path;
use crate::help::{Setting, help};

/// A longer string is not compared with the path.
const MAX_KEY: usize = 1024;

/// Follows the part of a document that is outside the list. A document with no such list is a record itself.
pub struct Envelope {
    path: Path,
    /// How many lists and objects are open. 0 between documents.
    depth: usize,
    /// For each of the outermost open objects that are on the path, how many of its steps lead to it.
    steps_taken: Vec<usize>,
    /// How many steps lead to the value of the last key, if that is on the path.
    steps_to_value: Option<usize>,
    /// The last byte that was not white space.
    last: u8,
    is_in_string: bool,
    /// Where the open string's text starts, unless it is too long for a key.
    string_start: Option<usize>,
    /// Where the document starts, until it has shown its list or is too long for a record.
    start: Option<usize>,
    has_list: bool,
    is_in_list: bool,
    /// Where documents ended of which nothing was read.
    ends_of_unread: Vec<usize>,
}

impl Envelope {
    pub fn new(path: Path) -> Envelope {
        Envelope {
            path,
            depth: 0,
            steps_taken: Vec::new(),
            steps_to_value: None,
            last: 0,
            is_in_string: false,
            string_start: None,
            start: None,
            has_list: false,
            is_in_list: false,
            ends_of_unread: Vec::new(),
        }
    }

    /// Whether the next byte is its own to look at.
    pub fn is_scanning(&self) -> bool {
        self.depth > 0 && !self.is_in_list
    }

    pub fn is_in_list(&self) -> bool {
        self.is_in_list
    }

    /// A document starts with the `{` at `at`.
    pub fn open(&mut self, at: usize) {
        self.depth = 1;
        self.steps_taken = vec![0];
        self.last = b'{';
        self.start = Some(at);
        self.has_list = false;
    }

    pub fn close_list(&mut self) {
        self.is_in_list = false;
    }

    /// For a document that was cut short in its list.
    pub fn abandon(&mut self) {
        self.is_in_list = false;
        self.depth = 0;
    }

    /// Looks at the next token, and says where the one after it starts.
    pub fn scan(&mut self, bytes: &[u8], at: usize, max_record: usize, spans: &mut Vec<Range<usize>>) -> usize {
        if self.is_in_string {
            return self.scan_string(bytes, at);
        }
        let byte = bytes[at];
        let steps = self.steps_to_value.filter(|_| self.last == b':' && self.depth == self.steps_taken.len());
        let is_at_list = steps == Some(self.path.0.len());
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => return at + 1,
            b'"' => {
                self.is_in_string = true;
                self.string_start = Some(at + 1);
            }
            // Go writes an empty list as `null`.
            b'[' | b'n' if is_at_list => {
                self.has_list = true;
                self.is_in_list = byte == b'[';
                self.start = None;
            }
            // An object where a key belongs is the next document, after one that was cut short.
            b'{' if self.last != b':' && self.depth == self.steps_taken.len() => {
                self.close(at, max_record, spans);
                return at;
            }
            b'{' | b'[' => {
                self.steps_taken.extend(steps.filter(|_| byte == b'{'));
                self.depth += 1;
            }
            b'}' | b']' if self.depth == 1 => self.close(at + 1, max_record, spans),
            b'}' | b']' => {
                self.depth -= 1;
                self.steps_taken.truncate(self.depth);
            }
            _ => {}
        }
        self.last = byte;
        at + 1
    }

    fn scan_string(&mut self, bytes: &[u8], at: usize) -> usize {
        let stop = find(bytes, at, |block: Block| block.any_of([b'"', b'\\', b'\n']));
        match bytes.get(stop) {
            None => bytes.len(),
            Some(b'\\') => stop + 2,
            Some(_) => {
                self.is_in_string = false;
                let key = self.string_start.take().and_then(|start| str::from_utf8(&bytes[start..stop]).ok());
                let taken = self.steps_taken.last().copied().unwrap_or(0);
                self.steps_to_value =
                    key.and_then(|key| steps_spelling(key, &self.path.0[taken..])).map(|more| taken + more);
                stop + 1
            }
        }
    }

    fn close(&mut self, end: usize, max_record: usize, spans: &mut Vec<Range<usize>>) {
        self.depth = 0;
        match self.start.take().filter(|start| end - start <= max_record) {
            Some(start) => spans.push(start..end),
            None if !self.has_list => self.ends_of_unread.push(end),
            None => {}
        }
    }

    /// One for each document that ended in `bytes` with no list, and was too long to be a record.
    pub fn take_problems(&mut self, bytes: &[u8]) -> impl Iterator<Item = Problem> {
        self.ends_of_unread.drain(..).map(|end| {
            let cause = format!("the object that ends here has no list `{}`, and is too long for a record", self.path);
            Problem { help: help!("check ", Setting::Records), ..cut_short(&bytes[..end], &cause) }
        })
    }

    /// What can be taken of `bytes`, which end inside a document and have all been scanned.
    pub fn take(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        self.start = self.start.filter(|start| bytes.len() - start <= max_record);
        if has_ended {
            spans.extend(self.start.map(|start| start..bytes.len()));
            let problem = self.start.is_none().then(|| cut_short(bytes, "the envelope has no closing `}`"));
            return Taken { problems: Vec::from_iter(problem), ..Taken::bytes(bytes.len()) };
        }
        self.string_start = self.string_start.filter(|start| bytes.len() - start <= MAX_KEY);
        let length = self.start.or(self.string_start).unwrap_or(bytes.len());
        self.start = self.start.map(|start| start - length);
        self.string_start = self.string_start.map(|start| start - length);
        Taken::bytes(length)
    }
}
