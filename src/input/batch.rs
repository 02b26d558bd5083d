//! The events of one chunk, in three flat buffers that are used again and again.

use std::ops::Range;

use compact_str::CompactString;

use super::chunk::Layout;
use super::problem::Problem;
use super::saved::Reached;
use crate::event::time::Stamp;
use crate::event::{Cell, Event, FieldId, Header, Nanos, Origin, TypeId, Value};
use crate::prefetch::{TextPace, fetch_beyond};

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
    /// Counted from the chunk's start until the batch is settled.
    pub line: u64,
    pub kind: TypeId,
    /// More than one for `message repeated`.
    pub copies: u32,
    /// One more than its source's position in `--wait-for`, or zero.
    pub source: u16,
    pub role: Role,
    /// Its time is that of its arrival, so it cannot be late.
    pub stamped: bool,
}

impl Row {
    /// An instant stays an instant, and an interval keeps its start.
    pub fn moved_to(self, time: Nanos) -> Row {
        Row { time, began: if self.began == self.time { time } else { self.began }, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Began,
    Time,
    Both,
}

/// A stamp that only the records around it can turn into an instant.
#[derive(Clone, Copy, Debug)]
pub struct Doubt {
    pub row: u32,
    pub end: End,
    pub stamp: Stamp,
}

#[derive(Default)]
pub struct Batch {
    pub input: u32,
    /// That of the chunk that it was decoded from.
    pub reached: Option<Reached>,
    pub(super) rows: Vec<Row>,
    /// `width` for each row.
    pub(super) cells: Vec<Cell>,
    pub(super) width: usize,
    pub(super) text: String,
    /// In the order of their lines.
    pub(super) problems: Vec<Problem>,
    pub(super) doubts: Vec<Doubt>,
    /// How many lines of the input it covers.
    pub(super) lines: u64,
    /// Known once it is settled.
    pub(super) in_order: bool,
    /// Its declarations and whole events wait for its times.
    pub(super) unfinished: bool,
    /// That of the chunk that it was decoded from.
    pub(super) layout: Layout,
    /// Its records were JSON objects.
    pub(super) from_json: bool,
    /// Names that its decoder had not met before.
    pub(super) new_types: Vec<CompactString>,
    pub(super) new_fields: Vec<CompactString>,
}

impl Batch {
    pub(super) fn reset(&mut self, input: u32, width: usize) {
        (self.input, self.width, self.lines) = (input, width, 0);
        (self.in_order, self.unfinished) = (true, false);
        self.rows.clear();
        self.cells.clear();
        self.text.clear();
        self.problems.clear();
        self.doubts.clear();
        self.new_types.clear();
        self.new_fields.clear();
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

    /// How many events it holds, a repeated one counting once.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn column(&self, field: FieldId) -> impl Iterator<Item = &Cell> {
        self.cells.iter().skip(field.index()).step_by(self.width.max(1))
    }

    /// The bytes that its events take.
    pub fn size(&self) -> usize {
        size_of_val(&self.rows[..]) + size_of_val(&self.cells[..]) + self.text.len()
    }

    /// The bytes that it keeps from other uses.
    pub(super) fn footprint(&self) -> usize {
        self.rows.capacity() * size_of::<Row>() + self.cells.capacity() * size_of::<Cell>() + self.text.capacity()
    }

    #[inline]
    pub(super) fn cells_of(&self, index: usize) -> &[Cell] {
        &self.cells[index * self.width..][..self.width]
    }

    /// `fields` is how many cells the schema has.
    #[inline]
    pub(super) fn event(&self, index: usize, fields: usize) -> Event<'_> {
        let Row { time, began, line, kind, role, .. } = self.rows[index];
        let derived = matches!(role, Role::Heartbeat | Role::Report);
        let header = Header { kind, began, time, derived, origin: Origin { input: self.input, line } };
        Event { header, cells: &self.cells[index * self.width..][..fields], text: &self.text }
    }

    /// By its turn a batch has left the processor's cache.
    #[inline]
    pub(super) fn fetch_beyond(&self, index: usize, pace: TextPace) {
        fetch_beyond(&self.rows, index);
        fetch_beyond(&self.cells, index * self.width);
        pace.fetch_beyond(&self.text, index);
    }

    /// The text of a record, if `cell` keeps it.
    pub(super) fn record(&self, index: usize, cell: Option<usize>) -> String {
        let kept = cell.map(|cell| self.cells_of(index)[cell].value(&self.text));
        match kept {
            Some(Value::Text(text) | Value::Json(text)) => text.into_owned(),
            _ => String::new(),
        }
    }

    /// Keeps just these rows, in this order.
    pub(super) fn reorder(&mut self, order: &[u32]) {
        let (old_rows, old_cells) = (self.rows.len(), self.cells.len());
        for &index in order {
            let index = index as usize;
            self.rows.push(self.rows[index]);
            self.cells.extend_from_within(index * self.width..(index + 1) * self.width);
        }
        self.rows.drain(..old_rows);
        self.cells.drain(..old_cells);
    }

    /// Keeps just these rows, in time order, and otherwise in this order.
    pub(super) fn sort(&mut self, order: &mut [u32]) {
        order.sort_by_key(|index| self.rows[*index as usize].time);
        self.reorder(order);
        self.in_order = true;
    }

    /// Appends copies of another batch's rows.
    pub(super) fn append(&mut self, other: &Batch, rows: Range<usize>) {
        (self.input, self.width) = (other.input, other.width);
        let cells = &other.cells[rows.start * other.width..rows.end * other.width];
        Cell::copy_all(cells, &other.text, &mut self.cells, &mut self.text);
        self.rows.extend_from_slice(&other.rows[rows]);
    }
}
