//! Cuts an input into chunks of whole records, which can then be decoded apart from each other.

use std::sync::Arc;

use memchr::{memchr, memchr_iter};

use super::chunk::Chunk;
use super::detect::{FormatHint, detect};
use super::encoding::{self, ENOUGH_FOR_LINE_ENDS, Transcoder};
use super::format::{FoundLayout, InputStart, Layout, Splitter};
use super::plan::DecodePlan;
use super::problem::{Problem, Unreadable, Warning};
use super::registry;
use crate::compile::settings::Format;

/// One for each file or connection.
pub struct Framer {
    plan: Arc<DecodePlan>,
    hint: FormatHint,
    needs_time: bool,
    transcoder: Transcoder,
    /// `None` until the start of the input has shown it.
    framing: Option<Framing>,
    lines_end_in_carriage_returns: bool,
    /// The start of a record whose end has not come.
    partial: Vec<u8>,
    /// The rest of a line that was too long is being skipped.
    is_skipping_line: bool,
    /// Lines that were skipped, for the next chunk to count.
    lines_skipped: u64,
}

struct Framing {
    layout: Arc<dyn Layout>,
    splitter: Box<dyn Splitter>,
}

impl Framing {
    fn new(layout: Arc<dyn Layout>) -> Framing {
        Framing { splitter: layout.splitter(), layout }
    }
}

impl Framer {
    /// Unless `needs_time`, a table may lack a time column.
    pub fn new(plan: Arc<DecodePlan>, hint: FormatHint, needs_time: bool) -> Framer {
        Framer {
            plan,
            hint,
            needs_time,
            transcoder: Transcoder::Undecided(Vec::new()),
            framing: None,
            lines_end_in_carriage_returns: false,
            partial: Vec::new(),
            is_skipping_line: false,
            lines_skipped: 0,
        }
    }

    /// For UTF-8 with one record on each line, whatever it starts with. A table still starts with its header.
    pub fn of_lines(plan: Arc<DecodePlan>, format: Format) -> Framer {
        Framer {
            transcoder: Transcoder::Utf8,
            framing: registry::implementation(format).line_layout().map(Framing::new),
            ..Framer::new(plan, FormatHint::Stated(format), false)
        }
    }

    /// A layout that has been found stays as it is.
    pub fn change_plan(&mut self, plan: Arc<DecodePlan>) {
        self.plan = plan;
    }

    /// The next bytes come from further on in the input, in the middle of a line if `is_mid_line`.
    pub fn jump(&mut self, is_mid_line: bool) {
        self.partial.clear();
        self.is_skipping_line = is_mid_line;
        if let Some(framing) = &mut self.framing {
            framing.splitter = framing.layout.splitter();
        }
    }

    /// Frames bytes whose records an earlier run took. They still give the encoding, the columns, the count of
    /// lines and the start of the next record.
    pub fn skip(&mut self, chunk: &mut Chunk, has_ended: bool) -> Result<(), Unreadable> {
        self.frame(chunk, has_ended)?;
        self.lines_skipped += chunk.lines();
        Ok(())
    }

    /// The last chunk of a file that may yet grow, once all its bytes are framed. A record that may be half written
    /// is left, with a warning. Says whether the file ended with a whole one.
    pub fn frame_end_so_far(&mut self, chunk: &mut Chunk) -> Result<bool, Unreadable> {
        let rest = self.partial.trim_ascii();
        let is_nothing = rest.is_empty() && self.transcoder.held().is_empty();
        let is_object = rest.starts_with(b"{") && serde_json::from_slice::<serde::de::IgnoredAny>(rest).is_ok();
        let waits_for_layout = self.framing.is_none() && self.partial.iter().any(|byte| b"\r\n".contains(byte));
        let is_whole = is_nothing || is_object || waits_for_layout;
        chunk.set(&[]);
        self.frame(chunk, is_whole)?;
        if !is_whole {
            chunk.lines_before += std::mem::take(&mut self.lines_skipped);
            let cause = "the last record has no end and may be half written, so it is left for the next run";
            let help = "if it is whole, end its line";
            chunk.problems.push(Problem::warning(chunk.lines() + 1, Warning::HalfWritten, cause, help));
        }
        Ok(is_whole)
    }

    /// Turns the bytes just read into `chunk` into whole records, and says whether there is anything to decode.
    /// `has_ended` says that the last record ends here, with or without a line end.
    pub fn frame(&mut self, chunk: &mut Chunk, has_ended: bool) -> Result<bool, Unreadable> {
        chunk.spans.clear();
        chunk.problems.clear();
        chunk.lines_before = 0;
        if !self.transcoder.transcode(chunk, has_ended, self.plan.options.encoding) {
            return Ok(false);
        }
        if self.lines_end_in_carriage_returns {
            encoding::replace_carriage_returns(chunk.bytes_mut());
        }
        if self.is_skipping_line {
            let feed = memchr(b'\n', chunk.bytes());
            chunk.skip(feed.map_or(chunk.bytes().len(), |feed| feed + 1));
            self.is_skipping_line = feed.is_none();
        }
        // Looking through a long record again at every read would take quadratic time.
        let is_within_limit = self.partial.len() + chunk.bytes().len() <= self.plan.options.max_record;
        if !has_ended && is_within_limit && !self.may_end_record(chunk.bytes()) {
            self.partial.extend_from_slice(chunk.bytes());
            chunk.filled(0);
            return Ok(false);
        }
        chunk.prepend(&self.partial);
        if self.framing.is_none() {
            self.framing = self.find_layout(chunk, has_ended)?.map(Framing::new);
        }
        let length = self.split(chunk, has_ended);
        self.partial.clear();
        self.partial.extend_from_slice(&chunk.bytes()[length..]);
        chunk.filled(length);

        let lines_skipped = std::mem::take(&mut self.lines_skipped);
        chunk.lines_before += lines_skipped;
        for problem in &mut chunk.problems {
            problem.origin.line += lines_skipped;
        }
        Ok(length > 0 || chunk.lines_before > 0 || !chunk.problems.is_empty())
    }

    fn may_end_record(&self, new_bytes: &[u8]) -> bool {
        match &self.framing {
            Some(framing) => framing.splitter.may_end_record(new_bytes),
            None => self.partial.len() < ENOUGH_FOR_LINE_ENDS || memchr(b'\n', new_bytes).is_some(),
        }
    }

    /// Takes any header off `chunk`. `None` until enough has come to tell.
    fn find_layout(&mut self, chunk: &mut Chunk, has_ended: bool) -> Result<Option<Arc<dyn Layout>>, Unreadable> {
        let is_complete = has_ended || chunk.bytes().len() > self.plan.options.max_record;
        encoding::check_is_text(chunk.bytes())?;
        if encoding::has_carriage_return_line_ends(chunk.bytes(), is_complete) {
            self.lines_end_in_carriage_returns = true;
            encoding::replace_carriage_returns(chunk.bytes_mut());
        }
        let bytes = chunk.bytes();
        let start = InputStart { bytes, has_ended, is_complete, needs_time: self.needs_time, plan: &self.plan };
        let Some(format) = detect(self.hint, &start) else { return Ok(None) };
        let Some(found) = registry::implementation(format).find_layout(&start)? else { return Ok(None) };
        let FoundLayout { layout, header_lines, warning } = found;
        if header_lines > 0 {
            let last_feed = memchr_iter(b'\n', bytes).nth(header_lines as usize - 1);
            chunk.skip(last_feed.map_or(bytes.len(), |feed| feed + 1));
            chunk.lines_before = header_lines;
        }
        chunk.problems.extend(warning);
        Ok(Some(layout))
    }

    /// How many of the chunk's bytes are whole records.
    fn split(&mut self, chunk: &mut Chunk, has_ended: bool) -> usize {
        let Some(framing) = &mut self.framing else { return 0 };
        let mut spans = std::mem::take(&mut chunk.spans);
        let taken = framing.splitter.split(chunk.bytes(), has_ended, self.plan.options.max_record, &mut spans);
        chunk.spans = spans;
        chunk.layout = Some(Arc::clone(&framing.layout));
        chunk.problems.extend(taken.problem);
        if has_ended {
            framing.splitter = framing.layout.splitter();
            self.is_skipping_line = false;
        } else {
            self.is_skipping_line |= taken.skips_rest_of_line;
        }
        taken.length
    }
}
