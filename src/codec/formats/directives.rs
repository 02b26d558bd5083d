//! The layout of logs whose columns are named by lines that start with `#`, which may come again further down.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memchr_iter};

use crate::codec::batch::LayoutId;
use crate::codec::format::{Caches, FoundLayout, InputFormat, InputStart, Layout, LineSplitter, Splitter, Taken};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::Unreadable;
use crate::codec::row_builder::{RowBuilder, split_lines};
use crate::codec::simd::positions;
use crate::compile::settings::Format;
use crate::help::{Help, format_size};

const MAX_DIRECTIVE: usize = 16 << 10;
/// Each change of a directive costs the length of all of them. A chunk may cost this many times its own length.
const MAX_REREAD_PER_BYTE: usize = 8;

/// Zeek's or the W3C's. A *directive* is one of its lines that start with `#`.
pub struct DirectedFormat {
    /// How one of the first lines of a log in this format starts.
    pub marks: &'static [&'static str],
    /// [`layout`], for its decoder.
    pub layout: fn(&str) -> Arc<dyn Layout>,
}

impl InputFormat for DirectedFormat {
    fn recognises(&self, line: &str) -> bool {
        self.marks.iter().any(|mark| line.starts_with(mark))
    }

    fn has_header(&self) -> bool {
        true
    }

    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        Ok(self.restore_layout(start.former_header.unwrap_or_default(), start.plan).map(FoundLayout::from))
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        self.restore_layout("", plan)
    }

    fn restore_layout(&self, header: &str, _: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some((self.layout)(header))
    }
}

/// Reads the rows under one set of directives.
pub trait RowDecoder: Sized + 'static {
    const FORMAT: Format;
    /// The directives that say how rows are read, as they are written up to their values. Others are comments.
    const DIRECTIVES: &'static [&'static str];
    /// The one among them that names the columns.
    const FIELDS: &'static str;

    /// `None` if they do not name the columns.
    fn new(directives: &Directives, plan: &DecodePlan) -> Option<Self>;

    /// For directives that [`RowDecoder::new`] cannot use, if another format can.
    fn help(_: &Directives) -> Option<Help> {
        None
    }

    fn column_names(&self) -> &[String];

    /// `rows` are lines with no directive among them.
    fn decode<'t>(&self, rows: impl Iterator<Item = &'t str>, out: &mut RowBuilder<'_>);
}

/// The last line of each directive that has come.
#[derive(Clone, Default)]
pub struct Directives(Vec<(&'static str, String)>);

impl Directives {
    /// What follows the name, with any space or tab before it.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, line)| &line[name.len()..])
    }

    /// Says whether the line changed them. One that is too long leaves its directive unset.
    fn apply<D: RowDecoder>(&mut self, line: &str, max_record: usize) -> bool {
        let line = line.trim_start_matches('\u{feff}').trim_end_matches('\r');
        let is_of = |name: &&&str| line.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        let Some(&name) = D::DIRECTIVES.iter().find(is_of) else { return false };
        if self.value(name) == Some(&line[name.len()..]) {
            return false;
        }
        self.0.retain(|(known, _)| *known != name);
        if line.len() <= MAX_DIRECTIVE.min(max_record) {
            self.0.push((name, line.into()));
        }
        true
    }

    fn length(&self) -> usize {
        self.0.iter().map(|(_, line)| line.len()).sum()
    }

    fn to_text(&self) -> String {
        self.0.iter().flat_map(|(_, line)| [line, "\n"]).collect()
    }
}

/// `header` is the directives that are in force, as lines.
pub fn layout<D: RowDecoder>(header: &str) -> Arc<dyn Layout> {
    let mut directives = Directives::default();
    for line in header.lines() {
        directives.apply::<D>(line, usize::MAX);
    }
    Arc::new(DirectedLog::<D> { header: directives.to_text().into(), directives, decoder: PhantomData })
}

struct DirectedLog<D> {
    directives: Directives,
    header: Arc<str>,
    decoder: PhantomData<fn() -> D>,
}

#[inline(always)]
fn is_directive(line: &str) -> bool {
    matches!(line.as_bytes(), [b'#', ..] | [0xef, 0xbb, 0xbf, b'#', ..])
}

impl<D: RowDecoder> Layout for DirectedLog<D> {
    fn id(&self) -> LayoutId {
        LayoutId { format: D::FORMAT, header: Some(Arc::clone(&self.header)) }
    }

    fn may_change(&self) -> bool {
        true
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(DirectiveSplitter::<D> {
            directives: self.directives.clone(),
            has_changed: false,
            decoder: self.decoder,
        })
    }

    fn decode(&self, text: &str, _: &[Range<usize>], _: &mut Caches, out: &mut RowBuilder<'_>) {
        let mut directives = self.directives.clone();
        let mut decoder = D::new(&directives, out.plan);
        // Present once they differ from the layout's own.
        let mut changed_header: Option<String> = None;
        let mut allowance = MAX_REREAD_PER_BYTE * (text.len() + MAX_DIRECTIVE);
        let mut lines = split_lines(text).peekable();
        while lines.peek().is_some() {
            let mut has_changed = false;
            while let Some(line) = lines.next_if(|line| is_directive(line)) {
                out.line += 1;
                has_changed |= directives.apply::<D>(line, out.plan.options.max_record);
            }
            let rows = std::iter::from_fn(|| lines.next_if(|line| !is_directive(line)));
            allowance = allowance.saturating_sub(if has_changed { directives.length() } else { 0 });
            if allowance == 0 {
                let cause = "the `#` lines above it change far more often than rows come";
                out.each_record(rows, |record, out| out.reject_over_limit(record, cause, "write them once"));
                continue;
            }
            if has_changed {
                decoder = D::new(&directives, out.plan);
                changed_header = Some(directives.to_text());
                if let Some(decoder) = decoder.as_ref().filter(|_| out.batch.new_fields.len() < MAX_DIRECTIVE) {
                    out.note_field_names(decoder.column_names());
                }
            }
            let Some(decoder) = &decoder else {
                reject_unnamed::<D>(rows, &directives, out);
                continue;
            };
            let first_row = out.batch.len();
            decoder.decode(rows, out);
            // The batch's layout is that of its first line, so a later row is saved with its own directives.
            if let Some(header) = &changed_header {
                out.prefix_saved_records(first_row, header);
            }
        }
    }
}

#[cold]
fn reject_unnamed<'t, D: RowDecoder>(
    rows: impl Iterator<Item = &'t str>,
    directives: &Directives,
    out: &mut RowBuilder<'_>,
) {
    let cause = format!("no `{}` line of up to {} has named the columns", D::FIELDS, format_size(MAX_DIRECTIVE));
    let help = D::help(directives).unwrap_or_else(|| "keep the lines that start with `#`".into());
    out.each_record(rows, |record, out| out.reject(record, &cause, help.clone()));
}

struct DirectiveSplitter<D> {
    directives: Directives,
    has_changed: bool,
    decoder: PhantomData<fn() -> D>,
}

impl<D: RowDecoder> Splitter for DirectiveSplitter<D> {
    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        let taken = LineSplitter.split(bytes, has_ended, max_record, spans);
        let lines = &bytes[..taken.length];
        let starts_line = |mark: &usize| {
            let before = &lines[..*mark];
            before.strip_suffix("\u{feff}".as_bytes()).unwrap_or(before).last().is_none_or(|last| *last == b'\n')
        };
        for rest in memchr_iter(b'#', lines).filter(starts_line).map(|mark| &lines[mark..]) {
            let line = &rest[..memchr(b'\n', rest).unwrap_or(rest.len())];
            self.has_changed |= self.directives.apply::<D>(&String::from_utf8_lossy(line), max_record);
        }
        taken
    }

    fn next_layout(&mut self) -> Option<Arc<dyn Layout>> {
        std::mem::take(&mut self.has_changed).then(|| layout::<D>(&self.directives.to_text()))
    }
}

/// Overwrites `cells`.
#[inline(always)]
pub fn split_row<'t>(row: &'t str, separator: u8, cells: &mut Vec<&'t str>) {
    cells.clear();
    let mut start = 0;
    for end in positions(row.as_bytes(), [separator]) {
        cells.push(&row[start..end]);
        start = end + 1;
    }
    cells.push(&row[start..]);
}

/// Rejects a row that does not have a cell for each column. Blanks after its last cell are dropped.
#[inline(always)]
pub fn check_width(cells: &mut Vec<&str>, width: usize, record: &str, out: &mut RowBuilder<'_>) -> bool {
    while cells.len() > width && cells.pop_if(|last| last.is_empty()).is_some() {}
    if cells.len() != width {
        let cause = format!("the header names {width} columns, and it has cells for {}", cells.len());
        out.reject(record, cause, "check that the line is whole");
    }
    cells.len() == width
}
