//! The events of one chunk, in three flat buffers that are used again and again.

use std::net::IpAddr;
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;

use super::crossing::FromLink;
use super::file_position::FilePosition;
use super::problem::{Problem, ProblemKind};
use super::topic_partition::TopicPartition;
use crate::compile::settings::Format;
use crate::event::time::{Lookalike, Stamp};
use crate::event::{Cell, Event, FieldId, Header, Nanos, Origin, TypeId, Value};
use crate::prefetch::{TextPrefetcher, fetch_beyond, fetch_row_beyond};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Typed,
    Untyped,
    Heartbeat,
    /// `sys.Late` or `sys.Rejected`.
    Report,
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub time: Nanos,
    pub began: Nanos,
    /// Counted from the chunk's start until the batch is resolved.
    pub line: u64,
    pub kind: TypeId,
    /// More than one for `message repeated`.
    pub copies: u32,
    /// One more than its source's position among those that the clock waits for, or zero.
    pub source: u16,
    pub role: Role,
    /// Its time is that of its arrival, so it cannot be late.
    pub stamped: bool,
}

impl Row {
    pub fn of_report(kind: TypeId, time: Nanos, line: u64) -> Row {
        Row { time, began: time, line, kind, copies: 1, source: 0, role: Role::Report, stamped: false }
    }

    /// An instant stays an instant, and an interval keeps its start.
    pub fn moved_to(self, time: Nanos) -> Row {
        Row { time, began: if self.began == self.time { time } else { self.began }, ..self }
    }
}

/// Which of a row's times a stamp gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeEnd {
    Began,
    Time,
    Both,
}

/// A stamp that only the records around it can turn into an instant: it lacks a year, say.
#[derive(Clone, Copy, Debug)]
pub struct UnresolvedTime {
    pub row: u32,
    pub end: TimeEnd,
    pub stamp: Stamp,
    /// It is in the plan's `local_zone`.
    pub is_local: bool,
    /// Present if it is a number that may not be the count that it seems, with the instant of that count.
    pub lookalike: Option<(Lookalike, Nanos)>,
}

/// Enough of a layout to read one of its records again, with other rules or in another run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayoutId {
    pub format: Format,
    /// What the start of the input said, in a form of the format's own. It is stored, so the form may not change.
    pub header: Option<Arc<str>>,
}

impl LayoutId {
    pub fn of(format: Format) -> LayoutId {
        LayoutId { format, header: None }
    }
}

impl Default for LayoutId {
    fn default() -> LayoutId {
        LayoutId::of(Format::Jsonl)
    }
}

#[derive(Default)]
pub struct Batch {
    pub input: u32,
    /// What `input_name()` gives, if the rules read that.
    pub input_name: Option<Arc<str>>,
    /// These two are those of the chunk that it was decoded from.
    pub sender: Option<IpAddr>,
    pub position: Option<FilePosition>,
    /// Present if its events are from a partition of a topic. Their lines are then offsets.
    pub partition: Option<Arc<TopicPartition>>,
    /// Present if another broker sent its events.
    pub link: Option<FromLink>,
    /// Among one input's events of equal time, those of a batch with a lower number go first.
    pub tie_break: u32,
    pub rows: Vec<Row>,
    /// `width` for each row.
    pub cells: Vec<Cell>,
    pub width: usize,
    /// What the cells point into.
    pub text: String,
    /// In the order of their lines.
    pub problems: Vec<Problem>,
    pub unresolved: Vec<UnresolvedTime>,
    /// How many lines of the input it covers.
    pub lines: u64,
    /// Known once it is resolved.
    pub in_order: bool,
    /// Its declarations and whole events wait for its times.
    pub unfinished: bool,
    pub layout: LayoutId,
    /// Its records were JSON objects.
    pub from_json: bool,
    /// Names that its decoder had not met before.
    pub new_types: Vec<CompactString>,
    pub new_fields: Vec<CompactString>,
    /// The types of a declaration that a record fitted and of the earlier one that took it. A decoder says each once.
    pub shadowed: Vec<(TypeId, TypeId)>,
}

impl Batch {
    /// Empties it, and keeps its buffers.
    pub fn reset(&mut self, input: u32, width: usize) {
        self.input = input;
        self.width = width;
        self.lines = 0;
        self.in_order = true;
        self.unfinished = false;
        self.rows.clear();
        self.cells.clear();
        self.text.clear();
        self.problems.clear();
        self.unresolved.clear();
        self.new_types.clear();
        self.new_fields.clear();
        self.shadowed.clear();
        self.input_name = None;
        self.sender = None;
        self.partition = None;
        self.link = None;
        self.tie_break = 0;
    }

    /// One that only says what went wrong.
    pub fn of_problem(input: u32, mut problem: Problem) -> Box<Batch> {
        problem.origin.input = input;
        Box::new(Batch { input, problems: vec![problem], ..Batch::default() })
    }

    pub fn add_problem(&mut self, mut problem: Problem) {
        problem.origin.input = self.input;
        self.problems.insert(0, problem);
    }

    pub fn rejections(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.kind == ProblemKind::Rejected)
    }

    /// How many events it holds, a repeated one counting once.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn column(&self, field: FieldId) -> impl Iterator<Item = &Cell> {
        self.cells.iter().skip(field.index()).step_by(self.width.max(1))
    }

    /// The bytes that its events take.
    pub fn size(&self) -> usize {
        size_of_val(&self.rows[..]) + size_of_val(&self.cells[..]) + self.text.len()
    }

    /// The bytes that its buffers take, used or not.
    pub fn capacity(&self) -> usize {
        self.rows.capacity() * size_of::<Row>() + self.cells.capacity() * size_of::<Cell>() + self.text.capacity()
    }

    #[inline]
    pub fn cells_of(&self, index: usize) -> &[Cell] {
        &self.cells[index * self.width..][..self.width]
    }

    /// `fields` is how many cells the schema has.
    #[inline]
    pub fn event(&self, index: usize, fields: usize) -> Event<'_> {
        let Row { time, began, line, kind, role, .. } = self.rows[index];
        let derived = matches!(role, Role::Heartbeat | Role::Report);
        let header = Header { kind, began, time, derived, origin: Origin { input: self.input, line } };
        Event { header, cells: &self.cells[index * self.width..][..fields], text: &self.text }
    }

    /// Prefetches the rows after `index`, since a batch has left the processor's cache by its turn.
    #[inline]
    pub fn prefetch_after(&self, index: usize, text_prefetcher: TextPrefetcher) {
        fetch_beyond(&self.rows, index);
        fetch_row_beyond(&self.cells, index * self.width, self.width);
        text_prefetcher.fetch_beyond(&self.text, index);
    }

    /// The text of a record, if `cell` keeps it.
    pub fn record(&self, index: usize, cell: Option<usize>) -> String {
        let kept = cell.map(|cell| self.cells_of(index)[cell].value(&self.text));
        match kept {
            Some(Value::Text(text) | Value::Json(text)) => text.into_owned(),
            _ => String::new(),
        }
    }

    /// Keeps just these rows, in this order.
    pub fn reorder(&mut self, order: &[u32]) {
        let old_rows = self.rows.len();
        let old_cells = self.cells.len();
        for &index in order {
            let index = index as usize;
            self.rows.push(self.rows[index]);
            self.cells.extend_from_within(index * self.width..(index + 1) * self.width);
        }
        self.rows.drain(..old_rows);
        self.cells.drain(..old_cells);
    }

    /// Keeps just these rows, in time order, and otherwise in this order.
    pub fn sort(&mut self, order: &mut [u32]) {
        order.sort_by_key(|index| self.rows[*index as usize].time);
        self.reorder(order);
        self.in_order = true;
    }

    /// Appends copies of another batch's rows.
    pub fn append(&mut self, other: &Batch, rows: Range<usize>) {
        self.input = other.input;
        self.width = other.width;
        let cells = &other.cells[rows.start * other.width..rows.end * other.width];
        Cell::copy_all(cells, &other.text, &mut self.cells, &mut self.text);
        self.rows.extend_from_slice(&other.rows[rows]);
    }
}
