//! Cuts an input into chunks of whole records, which can then be decoded apart from each other.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memchr_iter, memrchr};

use super::chunk::{Chunk, Layout};
use super::json::documents::Splitter;
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Unreadable, Warning, excerpt};
use super::sniff::{self, Hint};
use super::table::header;
use crate::compile::settings::Format;

/// One for each file or connection.
pub struct Framer {
    plan: Arc<DecodePlan>,
    hint: Hint,
    needs_time: bool,
    /// `None` until the first bytes have shown it, and then `None` inside for UTF-8.
    transcoder: Option<Option<encoding_rs::Decoder>>,
    layout: Option<Layout>,
    /// Lines end in a carriage return alone.
    old_mac: bool,
    /// The start of a record whose end has not come.
    carry: Vec<u8>,
    /// The rest of a line that was too long is being passed over.
    skipping_line: bool,
    /// The same for a message whose length is known.
    skipping_bytes: usize,
    splitter: Splitter,
    /// Lines that were passed over, for the next chunk to count.
    lines_passed: u64,
}

impl Framer {
    /// `name` is a file's, whose extension stands in for a `format` setting. Unless `needs_time`, a table may lack a
    /// time column.
    pub fn new(plan: Arc<DecodePlan>, name: &str, needs_time: bool) -> Framer {
        Framer {
            hint: sniff::hint(&plan.program.input, name),
            plan,
            needs_time,
            transcoder: None,
            layout: None,
            old_mac: false,
            carry: Vec::new(),
            skipping_line: false,
            skipping_bytes: 0,
            splitter: Splitter::default(),
            lines_passed: 0,
        }
    }

    /// Reads this format, whatever the settings say.
    pub fn with_format(self, format: Format) -> Framer {
        Framer { hint: Hint::Format(format), ..self }
    }

    /// For bytes that are UTF-8 whatever they start with, and that have this layout if it is given.
    pub(super) fn of_utf8(self, layout: Option<Layout>) -> Framer {
        Framer { transcoder: Some(None), layout, ..self }
    }

    /// The next bytes come from further on in the input, in the middle of a line if `mid_line`.
    pub fn jump(&mut self, mid_line: bool) {
        self.carry.clear();
        (self.skipping_line, self.skipping_bytes, self.splitter) = (mid_line, 0, Splitter::default());
    }

    /// Frames bytes whose records an earlier run took. They still give the encoding, the columns, the count of
    /// lines and the start of the next record.
    pub fn pass_over(&mut self, chunk: &mut Chunk, ended: bool) -> Result<(), Unreadable> {
        self.frame(chunk, ended)?;
        self.lines_passed += chunk.lines();
        Ok(())
    }

    /// The last chunk of a file that may yet grow, once all its bytes are framed. A record that may be half written
    /// is left, with a warning. Says whether the file ended with a whole one.
    pub fn frame_end_so_far(&mut self, chunk: &mut Chunk) -> Result<bool, Unreadable> {
        let rest = self.carry.trim_ascii();
        let is_object = rest.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(rest).is_ok();
        let is_undecided = self.layout.is_none() && self.carry.iter().any(|byte| b"\r\n".contains(byte));
        let is_whole = rest.is_empty() || is_object || is_undecided;
        chunk.set(&[]);
        self.frame(chunk, is_whole)?;
        if !is_whole {
            chunk.lines_before += std::mem::take(&mut self.lines_passed);
            let cause = "the last record has no end and may be half written, so it is left for the next run";
            let help = "if it is whole, end its line";
            chunk.problems.push(Problem::warning(chunk.lines() + 1, Warning::HalfWritten, cause, help));
        }
        Ok(is_whole)
    }

    /// Turns the bytes just read into `chunk` into whole records, and says whether there is anything to decode.
    /// `ended` says that the last record ends here, with or without a line end.
    pub fn frame(&mut self, chunk: &mut Chunk, ended: bool) -> Result<bool, Unreadable> {
        chunk.spans.clear();
        chunk.problems.clear();
        chunk.lines_before = 0;
        if !self.transcode(chunk, ended) {
            return Ok(false);
        }
        if self.old_mac {
            sniff::fix_line_ends(chunk.bytes_mut());
        }
        if self.skipping_line {
            let feed = memchr(b'\n', chunk.bytes());
            chunk.skip(feed.map_or(chunk.bytes().len(), |feed| feed + 1));
            self.skipping_line = feed.is_none();
        }
        let max_record = self.plan.options.max_record;
        let may_end_a_record = match self.layout {
            Some(Layout::JsonDocuments) => chunk.bytes().contains(&b'}'),
            Some(Layout::CountedSyslog) => true,
            None if self.carry.len() < 4096 => true,
            _ => memchr(b'\n', chunk.bytes()).is_some(),
        };
        if !may_end_a_record && !ended && self.carry.len() + chunk.bytes().len() <= max_record {
            self.carry.extend_from_slice(chunk.bytes());
            chunk.filled(0);
            return Ok(false);
        }
        chunk.prepend(&self.carry);
        if self.layout.is_none() {
            self.layout = self.choose_layout(chunk, ended)?;
        }
        let whole = self.layout.clone().map_or(0, |layout| self.cut(layout, chunk, ended));
        self.carry.clear();
        self.carry.extend_from_slice(&chunk.bytes()[whole..]);
        chunk.filled(whole);
        let passed = std::mem::take(&mut self.lines_passed);
        chunk.lines_before += passed;
        chunk.problems.iter_mut().for_each(|problem| problem.origin.line += passed);
        Ok(whole > 0 || chunk.lines_before > 0 || !chunk.problems.is_empty())
    }

    /// Leaves UTF-8 in `chunk`, unless there are too few bytes to tell the encoding yet.
    fn transcode(&mut self, chunk: &mut Chunk, ended: bool) -> bool {
        if self.transcoder.is_none() {
            chunk.prepend(&std::mem::take(&mut self.carry));
            if !ended && matches!(chunk.bytes(), [] | [0xef | 0xfe | 0xff] | [0xef, 0xbb]) {
                self.carry = chunk.bytes().to_vec();
                chunk.filled(0);
                return false;
            }
            let unmarked = (self.plan.options.encoding.unwrap_or(UTF_8), 0);
            let (encoding, mark) = Encoding::for_bom(chunk.bytes()).unwrap_or(unmarked);
            chunk.skip(mark);
            self.transcoder = Some((encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling()));
        }
        if let Some(Some(transcoder)) = &mut self.transcoder {
            let room = transcoder.max_utf8_buffer_length(chunk.bytes().len()).expect("a chunk is small");
            let mut text = String::with_capacity(room);
            _ = transcoder.decode_to_string(chunk.bytes(), &mut text, ended);
            if ended {
                *transcoder = transcoder.encoding().new_decoder_without_bom_handling();
            }
            chunk.set(text.as_bytes());
        }
        true
    }

    /// `None` until enough has come to tell.
    fn choose_layout(&mut self, chunk: &mut Chunk, ended: bool) -> Result<Option<Layout>, Unreadable> {
        let complete = ended || chunk.bytes().len() > self.plan.options.max_record;
        sniff::check_is_text(chunk.bytes())?;
        if sniff::has_old_mac_line_ends(chunk.bytes(), complete) {
            self.old_mac = true;
            sniff::fix_line_ends(chunk.bytes_mut());
        }
        let separator = match self.hint {
            Hint::Format(Format::Csv) => b',',
            Hint::Format(Format::Tsv) => b'\t',
            hint => return Ok(sniff::layout(hint, chunk.bytes(), complete)),
        };
        let bytes = chunk.bytes();
        let lines = if ended { bytes.len() } else { memrchr(b'\n', bytes).map_or(0, |feed| feed + 1) };
        let text = String::from_utf8_lossy(&bytes[..lines]);
        let Some(header) = header::find(&text, separator, self.needs_time, complete, &self.plan)? else {
            return match complete && !bytes.trim_ascii().is_empty() {
                true => Err(sniff::no_header()),
                false => Ok(complete.then_some(Layout::JsonLines)),
            };
        };
        let after = memchr_iter(b'\n', bytes).nth(header.lines as usize - 1).map_or(bytes.len(), |feed| feed + 1);
        chunk.skip(after);
        chunk.lines_before = header.lines;
        if let Some(name) = header.table.doubled_column() {
            let cause = format!("two columns are called {}, and only the first is read", excerpt(name));
            chunk.problems.push(Problem::warning(header.lines, Warning::ColumnTwice, cause, "rename one"));
        }
        Ok(Some(Layout::Table(Arc::new(header.table))))
    }

    /// How many of the chunk's bytes are whole records. A record that is too long counts as whole, for the decoder
    /// to reject, and the rest of it is passed over.
    fn cut(&mut self, layout: Layout, chunk: &mut Chunk, ended: bool) -> usize {
        let (mut spans, max_record) = (std::mem::take(&mut chunk.spans), self.plan.options.max_record);
        let bytes = chunk.bytes();
        let whole = match &layout {
            Layout::JsonDocuments => self.splitter.split(bytes, ended, max_record, &mut spans),
            Layout::CountedSyslog => self.cut_counted(bytes, ended, &mut spans),
            _ if ended => bytes.len(),
            _ => match (memrchr(b'\n', bytes).map_or(0, |feed| feed + 1), &layout) {
                // One more byte may be the carriage return of a record that just fits.
                (lines, _) if bytes.len() - lines > max_record + 1 => {
                    self.skipping_line = true;
                    bytes.len()
                }
                (lines, Layout::Table(table)) => table.whole_rows(&bytes[..lines]),
                (lines, _) => lines,
            },
        };
        if ended {
            if self.splitter.is_cut_short() {
                let (cause, help) = ("the array has no closing `]`", "check that the file is complete");
                let line = memchr_iter(b'\n', bytes).count() as u64 + 1;
                chunk.problems.push(Problem::new(line, ProblemKind::Rejected, cause, help));
            }
            (self.splitter, self.skipping_line, self.skipping_bytes) = (Splitter::default(), false, 0);
        }
        (chunk.spans, chunk.layout) = (spans, layout);
        whole
    }

    /// Each message follows its length and a space. One that does not ends with its line.
    fn cut_counted(&mut self, bytes: &[u8], ended: bool, spans: &mut Vec<std::ops::Range<usize>>) -> usize {
        let mut at = self.skipping_bytes.min(bytes.len());
        self.skipping_bytes -= at;
        while at < bytes.len() {
            let (start, end) = match sniff::counted_length(&bytes[at..]) {
                Some((prefix, length)) => (at + prefix, at + prefix + length),
                None => (at, memchr(b'\n', &bytes[at..]).map_or(usize::MAX, |feed| at + feed + 1)),
            };
            if end > bytes.len() {
                if !ended && bytes.len() - start <= self.plan.options.max_record {
                    break;
                }
                self.skipping_line = end == usize::MAX;
                self.skipping_bytes = if self.skipping_line { 0 } else { end - bytes.len() };
            }
            at = end.min(bytes.len());
            spans.push(start..at);
        }
        at
    }
}
