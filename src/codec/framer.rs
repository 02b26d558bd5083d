//! Cuts an input into chunks of whole records, which can then be decoded apart from each other.

use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use memchr::{memchr, memchr_iter, memmem};

use super::batch::LayoutId;
use super::chunk::Chunk;
use super::detect::{FormatHint, detect};
use super::encoding::{self, ENOUGH_FOR_LINE_ENDS, Transcoder};
use super::format::{FoundLayout, InputStart, Layout, Splitter};
use super::plan::DecodePlan;
use super::problem::{Problem, Unreadable, Warning};
use super::registry;
use crate::compile::settings::Format;

const LONG_RECORD: usize = 64 << 10;
/// How many bytes before its chunk a record may refer to.
const LOOK_BACK: usize = 32 << 10;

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
    /// The last bytes that were framed, if the layout has a [`Layout::back_reference`].
    recent: Vec<u8>,
    /// It takes the place of the settings' encoding.
    encoding: Option<&'static Encoding>,
    /// That of the file which this one has replaced.
    former_header: Option<Arc<str>>,
}

struct Framing {
    format: Format,
    layout: Arc<dyn Layout>,
    splitter: Box<dyn Splitter>,
}

impl Framing {
    fn new(format: Format, layout: Arc<dyn Layout>) -> Framing {
        Framing { format, splitter: layout.splitter(), layout }
    }
}

impl Framer {
    /// Unless `needs_time`, a table may lack a time column.
    pub fn new(plan: Arc<DecodePlan>, hint: FormatHint, needs_time: bool) -> Framer {
        Framer {
            plan,
            hint,
            needs_time,
            transcoder: Transcoder::new(),
            framing: None,
            lines_end_in_carriage_returns: false,
            partial: Vec::new(),
            is_skipping_line: false,
            lines_skipped: 0,
            recent: Vec::new(),
            encoding: None,
            former_header: None,
        }
    }

    /// For the file that has taken the place of this one's. The same program writes it, so it has the same format and
    /// encoding, and the same columns unless it says otherwise.
    pub fn successor(&self) -> Framer {
        // A log that nothing recognised was only assumed to be JSON.
        let known = self.framing.as_ref().filter(|framing| framing.format != Format::Jsonl);
        let hint = known.map_or(self.hint, |framing| FormatHint::Stated(framing.format));
        Framer {
            encoding: self.transcoder.encoding().or(self.encoding),
            former_header: known.and_then(|framing| framing.layout.id().header).or(self.former_header.clone()),
            recent: self.recent.clone(),
            ..Framer::new(Arc::clone(&self.plan), hint, self.needs_time)
        }
    }

    /// See [`Layout::may_change`].
    pub fn layout_may_change(&self) -> bool {
        self.framing.as_ref().is_some_and(|framing| framing.layout.may_change())
    }

    /// For input whose sender names its encoding.
    pub fn set_encoding(&mut self, encoding: &'static Encoding) {
        self.encoding = Some(encoding);
    }

    /// Whether it holds a record that is whole unless more lines of it come. A pause in a live input ends that.
    pub fn waits_for_more_lines(&self) -> bool {
        self.partial.ends_with(b"\n") && self.framing.as_ref().is_some_and(|framing| framing.splitter.joins_lines())
    }

    /// For UTF-8 with one record on each line, whatever it starts with. A table still starts with its header.
    pub fn of_lines(plan: Arc<DecodePlan>, format: Format) -> Framer {
        Framer {
            transcoder: Transcoder::Utf8,
            framing: registry::implementation(format).line_layout(&plan).map(|layout| Framing::new(format, layout)),
            ..Framer::new(plan, FormatHint::Stated(format), false)
        }
    }

    /// A layout that has been found stays, but a table's columns are matched to the new rules. Only a format with no
    /// header can take over in the middle of an input.
    pub fn change_plan(&mut self, plan: Arc<DecodePlan>) {
        let format = plan.settings.stated_format();
        if format != self.plan.settings.stated_format() && format.is_some_and(|format| !registry::has_header(format)) {
            self.framing = None;
        }
        if let Some(framing) = &mut self.framing
            && let id @ LayoutId { header: Some(_), .. } = framing.layout.id()
        {
            self.framing = registry::restore_layout(&id, &plan).map(|layout| Framing::new(framing.format, layout));
        }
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
        let is_whole = is_nothing || is_object || waits_for_layout || self.waits_for_more_lines();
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
        chunk.block = self.plan.block;
        if !self.transcoder.transcode(chunk, has_ended, self.encoding.or(self.plan.settings.encoding)) {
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
        let length = self.take_records(chunk, has_ended)?;
        self.add_earlier_lines(chunk);

        let lines_skipped = std::mem::take(&mut self.lines_skipped);
        chunk.lines_before += lines_skipped;
        for problem in &mut chunk.problems {
            problem.origin.line += lines_skipped;
        }
        Ok(length > 0 || chunk.lines_before > 0 || !chunk.problems.is_empty())
    }

    /// Leaves the whole records in `chunk` and the rest in `partial`, and says how long the records are.
    fn take_records(&mut self, chunk: &mut Chunk, has_ended: bool) -> Result<usize, Unreadable> {
        // A long record stays where it is until it is whole, since copying it at every read would take quadratic time.
        if self.framing.is_some() && self.partial.len() > LONG_RECORD {
            let mut bytes = std::mem::take(&mut self.partial);
            bytes.extend_from_slice(chunk.bytes());
            let split = self.split(&bytes, has_ended);
            chunk.set(&bytes[..split.length]);
            bytes.drain(..split.length);
            self.partial = bytes;
            return Ok(split.apply_to(chunk));
        }
        chunk.prepend(&self.partial);
        if self.framing.is_none() {
            self.framing = self.find_layout(chunk, has_ended)?;
        }
        let split = self.split(chunk.bytes(), has_ended);
        self.partial.clear();
        self.partial.extend_from_slice(&chunk.bytes()[split.length..]);
        Ok(split.apply_to(chunk))
    }

    fn add_earlier_lines(&mut self, chunk: &mut Chunk) {
        chunk.earlier.clear();
        let Some(reference) = self.framing.as_ref().and_then(|framing| framing.layout.back_reference()) else { return };
        if memmem::find(chunk.bytes(), reference.as_bytes()).is_some() {
            chunk.earlier.extend_from_slice(&self.recent[self.recent.len().saturating_sub(LOOK_BACK)..]);
        }
        let bytes = chunk.bytes();
        if self.recent.len() + bytes.len() > 2 * LOOK_BACK {
            self.recent.drain(..(self.recent.len() + bytes.len() - LOOK_BACK).min(self.recent.len()));
        }
        self.recent.extend_from_slice(&bytes[bytes.len().saturating_sub(LOOK_BACK)..]);
    }

    fn may_end_record(&self, new_bytes: &[u8]) -> bool {
        match &self.framing {
            Some(framing) => framing.splitter.may_end_record(new_bytes),
            None => self.partial.len() < ENOUGH_FOR_LINE_ENDS || memchr(b'\n', new_bytes).is_some(),
        }
    }

    /// Takes any header off `chunk`. `None` until enough has come to tell.
    fn find_layout(&mut self, chunk: &mut Chunk, has_ended: bool) -> Result<Option<Framing>, Unreadable> {
        let is_complete = has_ended || chunk.bytes().len() > self.plan.options.max_record;
        encoding::check_is_text(chunk.bytes())?;
        if encoding::has_carriage_return_line_ends(chunk.bytes(), is_complete) {
            self.lines_end_in_carriage_returns = true;
            encoding::replace_carriage_returns(chunk.bytes_mut());
        }
        let bytes = chunk.bytes();
        let start = InputStart {
            bytes,
            has_ended,
            is_complete,
            needs_time: self.needs_time,
            plan: &self.plan,
            former_header: self.former_header.as_deref(),
        };
        let Some(format) = detect(self.hint, &start) else { return Ok(None) };
        let Some(found) = registry::implementation(format).find_layout(&start)? else { return Ok(None) };
        let FoundLayout { layout, header_lines, warning } = found;
        if header_lines > 0 {
            let last_feed = memchr_iter(b'\n', bytes).nth(header_lines as usize - 1);
            chunk.skip(last_feed.map_or(bytes.len(), |feed| feed + 1));
            chunk.lines_before = header_lines;
        }
        chunk.problems.extend(warning);
        Ok(Some(Framing::new(format, layout)))
    }

    fn split(&mut self, bytes: &[u8], has_ended: bool) -> Split {
        let Some(framing) = &mut self.framing else { return Split::default() };
        let mut spans = Vec::new();
        let taken = framing.splitter.split(bytes, has_ended, self.plan.options.max_record, &mut spans);
        let layout = Some(Arc::clone(&framing.layout));
        if let Some(next) = framing.splitter.next_layout() {
            framing.layout = next;
        }
        if has_ended {
            framing.splitter = framing.layout.splitter();
            self.is_skipping_line = false;
        } else {
            self.is_skipping_line |= taken.skips_rest_of_line;
        }
        Split { length: taken.length, layout, spans, problems: taken.problems }
    }
}

/// The whole records at the start of some bytes.
#[derive(Default)]
struct Split {
    length: usize,
    layout: Option<Arc<dyn Layout>>,
    spans: Vec<Range<usize>>,
    problems: Vec<Problem>,
}

impl Split {
    /// `chunk` starts with those bytes. Gives the length of the records.
    fn apply_to(self, chunk: &mut Chunk) -> usize {
        chunk.filled(self.length);
        chunk.layout = self.layout;
        chunk.spans = self.spans;
        chunk.problems.extend(self.problems);
        self.length
    }
}
