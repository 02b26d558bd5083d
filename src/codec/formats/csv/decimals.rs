//! Works out a table's decimal mark from its numbers. `1.234` alone may be one or a thousand; beside `2,5` it cannot.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::sync::Arc;

use super::header::FIRST_ROWS;
use super::split::Dialect;
use super::table::Table;
use crate::codec::format::{Layout, Splitter, Taken};
use crate::codec::number_marks::{has_unusual_signs, without_marks};
use crate::codec::plan::DecodePlan;
use crate::codec::raw_field::{RawField, is_plain_number};
use crate::compile::field_uses::FieldUse;
use crate::compile::settings::DecimalMark::{self, Comma, Point};

/// The marks with which a cell is a number.
#[derive(Clone, Copy, Default, PartialEq)]
struct Marks {
    point: bool,
    comma: bool,
}

impl Marks {
    fn of(cell: &str) -> Marks {
        Marks { point: without_marks(cell, Point).is_some(), comma: without_marks(cell, Comma).is_some() }
    }

    fn only(self) -> Option<DecimalMark> {
        (self.point != self.comma).then_some(if self.point { Point } else { Comma })
    }

    fn or(self, other: Marks) -> Marks {
        Marks { point: self.point || other.point, comma: self.comma || other.comma }
    }
}

/// For each column, the marks that its numbers with just one reading have.
#[derive(Clone, Default, PartialEq)]
pub struct MarksShown(Vec<Marks>);

impl MarksShown {
    /// With those of the first rows of `text`.
    pub fn and_rows(&self, text: &str, dialect: Dialect, most_rows: usize) -> MarksShown {
        let mut columns = self.0.clone();
        dialect.each_row(text, most_rows, |fields| {
            for (position, field) in fields.iter().enumerate().take(dialect.max_cells) {
                if let RawField::Tabular(cell) = field.raw(text)
                    && has_only_digits_and_marks(cell)
                    && let marks = Marks::of(cell)
                    && marks.only().is_some()
                {
                    columns.resize(columns.len().max(position + 1), Marks::default());
                    columns[position] = columns[position].or(marks);
                }
            }
        });
        MarksShown(columns)
    }

    fn in_column(&self, position: usize) -> Marks {
        self.0.get(position).copied().unwrap_or_default()
    }

    fn in_any_column(&self) -> Marks {
        self.0.iter().fold(Marks::default(), |all, marks| all.or(*marks))
    }
}

#[inline(always)]
fn has_only_digits_and_marks(cell: &str) -> bool {
    let is_mark = |byte: u8| matches!(byte, b'.' | b',' | b' ' | b'\'' | 0x80..);
    let unsigned = cell.trim_start_matches(['-', '+', '(']).trim_end_matches(['-', ')']);
    unsigned.bytes().all(|byte| byte.is_ascii_digit() || is_mark(byte)) && unsigned.ends_with(char::is_numeric)
}

/// Splits a table, and notes the marks of its first rows for the chunks after them.
pub struct TableSplitter {
    table: Table,
    rows_to_note: usize,
    /// How many later chunks it may look through for a first decimal comma. That is not done in parallel.
    looks_left: u8,
    has_changed: bool,
}

impl TableSplitter {
    pub fn new(table: &Table) -> TableSplitter {
        TableSplitter { table: table.clone(), rows_to_note: FIRST_ROWS, looks_left: 16, has_changed: false }
    }
}

impl Splitter for TableSplitter {
    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        let Table { dialect, marks_shown, .. } = &mut self.table;
        let taken = dialect.split(bytes, has_ended, max_record, spans);
        let rows = &bytes[..taken.length];
        let mut most_rows = self.rows_to_note;
        self.rows_to_note -= memchr::memchr_iter(b'\n', rows).take(self.rows_to_note).count();
        let is_undecided = dialect.separator == b';' && marks_shown.in_any_column() == Marks::default();
        if is_undecided && self.looks_left > 0 && has_comma_between_digits(rows) {
            self.looks_left -= 1;
            most_rows = usize::MAX;
        }
        if most_rows > 0 {
            let shown = marks_shown.and_rows(&String::from_utf8_lossy(rows), *dialect, most_rows);
            self.has_changed = shown != *marks_shown;
            *marks_shown = shown;
        }
        taken
    }

    fn next_layout(&mut self) -> Option<Arc<dyn Layout>> {
        std::mem::take(&mut self.has_changed).then(|| Arc::new(self.table.clone()) as Arc<dyn Layout>)
    }
}

pub fn has_comma_between_digits(bytes: &[u8]) -> bool {
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    memchr::memchr_iter(b',', bytes).any(|at| is_digit(at.wrapping_sub(1)) && is_digit(at + 1))
}

/// Reads the numbers of one chunk.
pub struct NumberReader<'r, 't> {
    table: &'r Table,
    plan: &'r DecodePlan,
    text: &'t str,
    /// A point that is alone in a number is a decimal point.
    trusts_points: bool,
    /// Looked for only if the table's first rows leave a doubt.
    shown_in_chunk: OnceCell<MarksShown>,
    /// A cell that rules read, and that may be either of two numbers.
    pub ambiguous: Cell<Option<&'t str>>,
}

impl<'r, 't> NumberReader<'r, 't> {
    pub fn new(table: &'r Table, plan: &'r DecodePlan, text: &'t str) -> NumberReader<'r, 't> {
        let trusts_points = match plan.settings.decimal {
            Some(mark) => mark == Point,
            None => {
                let has_decimal_commas = |(position, slot): &(usize, usize)| {
                    plan.uses[*slot].as_number && table.marks_shown.in_column(*position).comma
                };
                table.dialect.separator != b';' && !table.columns.wanted.iter().any(has_decimal_commas)
            }
        };
        NumberReader { table, plan, text, trusts_points, shown_in_chunk: OnceCell::new(), ambiguous: Cell::new(None) }
    }

    #[inline(never)]
    pub fn read(&self, cell: &'t str, position: usize) -> RawField<'t> {
        // Most such cells are plain numbers or addresses.
        let is_plain =
            || cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') && cell.matches('.').count() != 2;
        if !has_only_digits_and_marks(cell) || self.trusts_points && (is_plain() || is_plain_number(cell)) {
            return RawField::Tabular(cell);
        }
        match self.mark_of(cell, position) {
            Some(Point) if is_plain_number(cell) => RawField::Tabular(cell),
            Some(mark) => RawField::Marked(cell, mark),
            None => RawField::Tabular(cell),
        }
    }

    /// `None` if the cell is not to be read as a number with marks.
    fn mark_of(&self, cell: &'t str, position: usize) -> Option<DecimalMark> {
        let marks = Marks::of(cell);
        let field_use = self.use_of(position);
        let is_used_as_number = field_use.is_some_and(|field_use| field_use.as_number);
        if has_unusual_signs(cell) && !is_used_as_number {
            return None;
        }
        if let Some(stated) = self.plan.settings.decimal {
            return if stated == Point { marks.point } else { marks.comma }.then_some(stated);
        }
        let has_semicolons = self.table.dialect.separator == b';';
        let (has_point, has_comma) = (cell.contains('.'), cell.contains(','));
        // Between commas, a point alone is a decimal point, whatever the signs around it.
        if self.trusts_points && marks.point && !has_comma && has_point {
            return is_used_as_number.then_some(Point);
        }
        if let Some(only) = marks.only() {
            // `12,5` and `1,234,567` may also be lists, and `1.234.567` a version.
            let is_surely_number = has_point && has_comma || has_semicolons && has_comma && only == Comma;
            return (is_surely_number || is_used_as_number).then_some(only);
        }
        if !marks.point {
            return None;
        }
        if !has_point && !has_comma {
            return (has_semicolons && !cell.contains('\'') || is_used_as_number).then_some(Point);
        }
        let shown = self
            .mark_shown(position, has_semicolons)
            .filter(|mark| has_semicolons || is_used_as_number || *mark == Point);
        if shown.is_none() && has_semicolons && has_comma {
            return Some(Comma);
        }
        let matters =
            is_used_as_number || has_semicolons && field_use.is_some_and(|field_use| !field_use.as_identifier);
        if shown.is_none() && matters {
            self.ambiguous.set(Some(cell));
        }
        shown
    }

    /// `None` if no rule reads the column.
    fn use_of(&self, position: usize) -> Option<FieldUse> {
        let mut slots =
            self.table.columns.wanted.iter().filter(|(wanted, _)| *wanted == position).map(|(_, slot)| *slot);
        slots.find(|slot| self.plan.cell_slots.contains(slot)).map(|slot| self.plan.uses[slot])
    }

    /// Between commas, another column's `1,2` is too likely a list to count.
    fn mark_shown(&self, position: usize, counts_other_columns: bool) -> Option<DecimalMark> {
        let at_start = &self.table.marks_shown;
        if at_start.in_column(position) != Marks::default() {
            return at_start.in_column(position).only();
        }
        let here = self.shown_in_chunk.get_or_init(|| at_start.and_rows(self.text, self.table.dialect, usize::MAX));
        if here.in_column(position) != Marks::default() || !counts_other_columns {
            return here.in_column(position).only();
        }
        here.in_any_column().only()
    }
}
