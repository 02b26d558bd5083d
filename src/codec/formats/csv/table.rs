//! The layout of a table whose header is known, which turns its rows into events.

use std::ops::Range;
use std::sync::Arc;

use super::decimals::{MarksShown, NumberReader, TableSplitter};
use super::split::{Dialect, Field, Split, line_end};
use crate::codec::batch::LayoutId;
use crate::codec::columns::{Columns, Fields};
use crate::codec::format::{Caches, Layout, Splitter};
use crate::codec::problem::excerpt;
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::help::{Setting, format_size, help};
use crate::optimisations::Optimisation;

#[derive(Clone)]
pub struct Table {
    pub dialect: Dialect,
    /// The separator, and then the header as it was written.
    pub saved_header: Arc<str>,
    pub columns: Columns,
    /// Up to the last column that has a name.
    pub width: usize,
    /// The same, without the columns that the rows have and the header lacks.
    pub written_width: usize,
    /// The column that holds the time.
    pub time: Option<usize>,
    /// By its first rows.
    pub marks_shown: MarksShown,
}

struct Row<'r, 't> {
    fields: &'r [Field],
    text: &'t str,
    numbers: &'r NumberReader<'r, 't>,
}

impl<'t> Fields<'t> for Row<'_, 't> {
    fn end(&self) -> usize {
        self.fields.len()
    }

    #[inline(always)]
    fn field(&self, position: usize) -> RawField<'t> {
        let Some(field) = self.fields.get(position) else { return RawField::Missing };
        field.raw_with(self.text, |cell| self.numbers.read(cell, position))
    }
}

impl Layout for Table {
    fn id(&self) -> LayoutId {
        LayoutId { format: Format::Csv, header: Some(Arc::clone(&self.saved_header)) }
    }

    fn column_names(&self) -> &[String] {
        self.names()
    }

    fn splitter(&self) -> Box<dyn Splitter> {
        Box::new(TableSplitter::new(self))
    }

    fn decode(&self, text: &str, _: &[Range<usize>], _: &mut Caches, out: &mut RowBuilder<'_>) {
        let follows_header = out.line > 0;
        if follows_header {
            out.note_field_names(self.names());
        }
        self.decode_rows(text, out);
    }
}

impl Table {
    fn names(&self) -> &[String] {
        &self.columns.names
    }

    /// A column that is read, and whose name a later one has too.
    pub fn doubled_column(&self) -> Option<&str> {
        let names = self.names();
        let mut read = self.columns.wanted.iter().map(|(position, _)| *position);
        read.find(|at| names[at + 1..].contains(&names[*at])).map(|at| names[at].as_str())
    }

    fn decode_rows(&self, text: &str, out: &mut RowBuilder<'_>) {
        let mut found = out.empty_fields();
        let mut fields = Vec::with_capacity(self.width + 1);
        let numbers = NumberReader::new(self, out.plan, text);
        let mut start = self.decode_plain_rows(text, &numbers, &mut found, out);
        while start < text.len() {
            out.line += 1;
            let Split::Row { end, inner_lines } = self.dialect.split_row(text.as_bytes(), start, &mut fields) else {
                let end = line_end(text.as_bytes(), start);
                self.reject_open_quote(&text[start..end], out);
                start = end + 1;
                continue;
            };
            let record = &text[start..end];
            let record = record.strip_suffix('\r').unwrap_or(record);
            if inner_lines > 0 && self.may_be_several_rows(record, out) {
                let cause = "a quote is opened here and closed on a later line, but each of those lines is a whole row";
                let help = help!(
                    "if quotes are ordinary characters in it, use `input { quotes: false }`, and otherwise `true`; or ",
                    Setting::Quotes
                );
                out.reject_ambiguous(record, cause, help);
            } else if out.within_limit(record) && self.holds_an_event(&fields, text, record, out) {
                self.add(&Row { fields: &fields, text, numbers: &numbers }, record, &mut found, out);
            }
            out.line += inner_lines;
            start = end + 1;
        }
    }

    #[cold]
    fn reject_open_quote(&self, line: &str, out: &mut RowBuilder<'_>) {
        if out.within_limit(line) {
            let limit = format_size(self.dialect.max_record);
            let cause =
                format!("a quote is opened, and is not closed at the end of a cell within the limit of {limit}");
            let help =
                help!("close it, and write a quote inside a cell as two; ", Setting::MaxRecord, " raises the limit");
            out.reject(line.trim_end_matches('\r'), cause, help);
        }
    }

    /// Decodes short rows with no quotes, and says where the first other row starts.
    #[inline(never)]
    fn decode_plain_rows<'t>(
        &self,
        text: &'t str,
        numbers: &NumberReader<'_, 't>,
        found: &mut [RawField<'t>],
        out: &mut RowBuilder<'_>,
    ) -> usize {
        let is_on = out.plan.program.optimisations.has(Optimisation::PlainRows) && out.plan.whole_cell.is_none();
        let (Some(time), true) = (self.time, is_on) else { return 0 };
        let last_read = self.columns.wanted.iter().map(|(position, _)| *position).fold(time, usize::max);
        let mut fields = vec![Field::default(); self.width.min(last_read + 1)];
        let mut start = 0;
        while start < text.len()
            && let Some(end) = self.dialect.split_plain(text.as_bytes(), start, self.width, &mut fields)
            && fields[time].starts_with_a_digit(text)
        {
            out.line += 1;
            let record = &text[start..end];
            let record = record.strip_suffix('\r').unwrap_or(record);
            if out.within_limit(record) {
                self.add(&Row { fields: &fields, text, numbers }, record, found, out);
            }
            start = end + 1;
        }
        start
    }

    #[inline(always)]
    fn add<'t>(&self, row: &Row<'_, 't>, record: &str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) {
        row.numbers.ambiguous.set(None);
        self.columns.fill(row, found);
        match row.numbers.ambiguous.get() {
            Some(cell) => reject_ambiguous_number(cell, record, out),
            None => _ = out.add_filled(&self.columns, row, found, record),
        }
    }

    /// Blank rows and repeats of the header do not, and a row with too many cells is rejected.
    #[inline(always)]
    fn holds_an_event(&self, fields: &[Field], text: &str, record: &str, out: &mut RowBuilder<'_>) -> bool {
        (fields.len() == self.width && self.time.is_some_and(|time| fields[time].starts_with_a_digit(text)))
            || self.check_row(fields, text, record, out)
    }

    fn check_row(&self, fields: &[Field], text: &str, record: &str, out: &mut RowBuilder<'_>) -> bool {
        let Some(last) = fields.iter().rposition(|field| !field.raw(text).is_missing()) else { return false };
        let is_name = |(field, name): (&Field, &String)| {
            let cell = field.raw(text).text();
            cell.as_deref().unwrap_or_default().trim_matches(['\u{feff}', ' ', '"']).eq_ignore_ascii_case(name)
        };
        if fields.len() >= self.written_width && fields.iter().zip(self.names()).all(is_name) {
            return false;
        }
        let fits = last < self.names().len();
        if !fits {
            let cause = format!("it has {} cells, and the header has {}", fields.len(), self.width);
            out.reject(
                record,
                cause,
                format!("put quotes around a cell that holds {:?}", char::from(self.dialect.separator)),
            );
        }
        fits
    }

    /// A row that spans lines, each of which is a whole row if its quotes are ordinary characters.
    #[cold]
    fn may_be_several_rows(&self, record: &str, out: &RowBuilder<'_>) -> bool {
        let is_whole_row =
            |line: &str| line.bytes().filter(|byte| *byte == self.dialect.separator).count() + 1 == self.width;
        out.plan.settings.quotes.is_none()
            && self.width > 1
            && record.lines().filter(|line| !line.trim().is_empty()).all(is_whole_row)
    }
}

#[cold]
fn reject_ambiguous_number(cell: &str, record: &str, out: &mut RowBuilder<'_>) {
    let cause = format!("the number {} is ambiguous: its mark may be decimal, or group thousands", excerpt(cell));
    let help = help!(
        r#"name the decimal mark with `input { decimal: "." }` or `input { decimal: "," }`, or "#,
        Setting::Decimal
    );
    out.reject_ambiguous(record, cause, help);
}
