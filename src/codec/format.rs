//! What an input format has to provide.
//!
//! An [`InputFormat`] looks at the start of an input and finds its [`Layout`]: JSON Lines or an array, say, or a table
//! with certain columns. The layout's [`Splitter`] then finds where records end, and the layout decodes them.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memrchr};

use super::batch::LayoutId;
use super::plan::DecodePlan;
use super::problem::{Problem, Unreadable};
use super::row_builder::RowBuilder;

pub trait InputFormat: Sync {
    /// The extensions of files in this format, in lower case and without the dot.
    fn extensions(&self) -> &'static [&'static str] {
        &[]
    }

    /// Its values of `Content-Type`.
    fn media_types(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether a line of a log in an unknown format shows it to be in this one.
    fn recognises(&self, _line: &str) -> bool {
        false
    }

    /// Whether its records are read by what stands above them.
    fn has_header(&self) -> bool {
        false
    }

    /// `None` asks for more of the input.
    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        Ok(self.line_layout(start.plan).map(FoundLayout::from))
    }

    /// The layout for records that start on lines of their own. `None` if only the start of the input can show it.
    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>>;

    /// The layout that reads one saved record again. `header` is that of its [`LayoutId`].
    fn restore_layout(&self, _header: &str, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        self.line_layout(plan)
    }

    /// Appends the records of a datagram, each with a line end.
    fn add_datagram(&self, datagram: &[u8], lines: &mut Vec<u8>) {
        lines.extend_from_slice(datagram);
        lines.push(b'\n');
    }
}

/// The first bytes of an input, as UTF-8.
pub struct InputStart<'a> {
    pub bytes: &'a [u8],
    /// The input has no more.
    pub has_ended: bool,
    /// It has ended, or is past the limit on a record, so there is no use in waiting for more.
    pub is_complete: bool,
    /// Records are rejected if they have no time of their own.
    pub needs_time: bool,
    pub plan: &'a DecodePlan,
    /// The header of the file that this one has replaced, as its [`LayoutId`] has it.
    pub former_header: Option<&'a str>,
}

pub struct FoundLayout {
    pub layout: Arc<dyn Layout>,
    /// How many of the input's first lines are a header, and no records.
    pub header_lines: u64,
    pub warning: Option<Problem>,
}

impl From<Arc<dyn Layout>> for FoundLayout {
    fn from(layout: Arc<dyn Layout>) -> FoundLayout {
        FoundLayout { layout, header_lines: 0, warning: None }
    }
}

/// How one input's records are written. The threads that decode the input share it.
pub trait Layout: Send + Sync {
    fn id(&self) -> LayoutId;

    /// Whether each record is a JSON object, which then serves as the whole event.
    fn is_json(&self) -> bool {
        false
    }

    /// Whether its records are a program's output, which may be coloured.
    fn is_log(&self) -> bool {
        false
    }

    /// Whether a line anywhere in the input may say how those after it are read.
    fn may_change(&self) -> bool {
        false
    }

    /// The text by which a record refers to an earlier one. A chunk that has it is given the lines before it.
    fn back_reference(&self) -> Option<&'static str> {
        None
    }

    /// Those of its header, if it has one.
    fn column_names(&self) -> &[String] {
        &[]
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(LineSplitter)
    }

    /// Adds each record to `out`, or rejects it. `spans` are those that the splitter gave, if it gives any.
    fn decode(&self, text: &str, spans: &[Range<usize>], caches: &mut Caches, out: &mut RowBuilder<'_>);
}

/// Finds where one input's records end, without decoding them.
pub trait Splitter: Send {
    /// Whether `new_bytes` could hold the end of a record. If not, `split` is spared a look at them.
    fn may_end_record(&self, new_bytes: &[u8]) -> bool {
        memchr(b'\n', new_bytes).is_some()
    }

    /// The bytes that it does not take come again in the next call, with more. A record that is longer than
    /// `max_record` is taken as far as it has come, for the decoder to reject.
    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken;

    /// The layout of what follows, if the bytes that were last taken have changed it.
    fn next_layout(&mut self) -> Option<Arc<dyn Layout>> {
        None
    }

    /// Whether a record may go on after a line end.
    fn joins_lines(&self) -> bool {
        false
    }
}

/// What a [`Splitter`] takes as whole records.
pub struct Taken {
    pub length: usize,
    /// The last record was too long, and the rest of its line is to be skipped.
    pub skips_rest_of_line: bool,
    pub problems: Vec<Problem>,
}

impl Taken {
    pub fn bytes(length: usize) -> Taken {
        Taken { length, skips_rest_of_line: false, problems: Vec::new() }
    }
}

/// For records that end with their lines.
pub struct LineSplitter;

impl Splitter for LineSplitter {
    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, _: &mut Vec<Range<usize>>) -> Taken {
        if has_ended {
            return Taken::bytes(bytes.len());
        }
        let whole_lines = memrchr(b'\n', bytes).map_or(0, |feed| feed + 1);
        // One more byte may be the carriage return of a record that just fits.
        if bytes.len() - whole_lines > max_record + 1 {
            return Taken { skips_rest_of_line: true, ..Taken::bytes(bytes.len()) };
        }
        Taken::bytes(whole_lines)
    }
}

/// Appends a record that may hold line feeds as a single line.
pub fn add_as_one_line(record: &[u8], lines: &mut Vec<u8>) {
    lines.extend(record.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
    lines.push(b'\n');
}

/// What layouts keep for one thread from chunk to chunk: one value of each type. It may only save time.
#[derive(Default)]
pub struct Caches(Vec<Box<dyn Any + Send>>);

impl Caches {
    pub fn get_or_insert_with<T: Any + Send>(&mut self, make: impl FnOnce() -> T) -> &mut T {
        let index = self.0.iter().position(|cache| cache.is::<T>()).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(Box::new(make()));
        }
        self.0[index].downcast_mut().expect("it was found by its type")
    }
}
