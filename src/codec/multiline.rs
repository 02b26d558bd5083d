//! `starts`: records of several lines, such as those with a stack trace.

use std::ops::Range;

use memchr::memchr;

use super::colours;
use super::format::{Splitter, Taken};
use super::plan::DecodePlan;
use crate::compile::expr::Regex;

/// A record ends where the next one starts.
#[derive(Clone)]
pub struct MultilineSplitter {
    starts: Regex,
    keeps_colours: bool,
    /// How much of the open record is whole lines that have been looked at.
    seen: usize,
    /// The open record was too long, and has been reported.
    is_skipping: bool,
    /// The next bytes go on with a line of that record.
    is_mid_line: bool,
}

impl MultilineSplitter {
    /// `None` if each line is a record.
    pub fn of(plan: &DecodePlan) -> Option<MultilineSplitter> {
        let starts = plan.settings.starts.clone()?;
        Some(MultilineSplitter {
            starts,
            keeps_colours: plan.keeps_colours,
            seen: 0,
            is_skipping: false,
            is_mid_line: false,
        })
    }

    fn starts_record(&self, line: &[u8]) -> bool {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
        if !self.keeps_colours && memchr(0x1b, line).is_some() {
            return self.starts.compiled.is_match(&colours::without_codes(&String::from_utf8_lossy(line)));
        }
        self.starts.compiled.is_match(line)
    }

    fn end_record(&mut self, record: Range<usize>, spans: &mut Vec<Range<usize>>) {
        // An empty span still says that the lines are not the records.
        spans.push(if self.is_skipping { record.end..record.end } else { record });
        self.is_skipping = false;
    }
}

impl Splitter for MultilineSplitter {
    fn joins_lines(&self) -> bool {
        true
    }

    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        let mut record_start = 0;
        let mut at = self.seen;
        while at < bytes.len() {
            let line_end = memchr(b'\n', &bytes[at..]).map(|feed| at + feed + 1);
            let Some(line_end) = line_end.or(has_ended.then_some(bytes.len())) else { break };
            if !std::mem::take(&mut self.is_mid_line) && self.starts_record(&bytes[at..line_end]) {
                self.end_record(record_start..at, spans);
                record_start = at;
            }
            at = line_end;
        }
        let is_line_too_long = bytes.len() - at > max_record + 1;
        if is_line_too_long && !self.is_mid_line && self.starts_record(&bytes[at..]) {
            self.end_record(record_start..at, spans);
            record_start = at;
        }
        if has_ended || self.is_skipping || is_line_too_long || at - record_start > max_record + 2 {
            let end = if is_line_too_long { bytes.len() } else { at };
            // A record's span counts its last line, whole or not. Between spans, only a line end counts.
            let skips_rest_of_line = is_line_too_long && !self.is_skipping;
            self.is_mid_line |= is_line_too_long && self.is_skipping;
            self.end_record(record_start..end, spans);
            self.is_skipping = true;
            self.seen = 0;
            return Taken { skips_rest_of_line, ..Taken::bytes(end) };
        }
        self.seen = at - record_start;
        Taken::bytes(record_start)
    }
}
