//! The layout of a table whose header is known, which turns its rows into events.

use std::ops::Range;
use std::sync::Arc;

use super::split::{Dialect, Field, Split, line_end};
use crate::codec::batch::LayoutId;
use crate::codec::columns::{Columns, Fields};
use crate::codec::format::{Caches, Layout, Splitter};
use crate::codec::problem::{Warning, excerpt};
use crate::codec::raw_field::{DecimalMark, RawField};
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::help::{Setting, format_size, help};
use crate::optimisations::Optimisation;

pub struct Table {
    pub dialect: Dialect,
    /// The separator, and then the header as it was written.
    pub saved_header: Arc<str>,
    pub columns: Columns,
    /// Up to the last column that has a name.
    pub width: usize,
    /// The column that holds the time.
    pub time: Option<usize>,
}

struct Row<'r, 't> {
    fields: &'r [Field],
    text: &'t str,
}

impl<'t> Fields<'t> for Row<'_, 't> {
    #[inline(always)]
    fn field(&self, position: usize) -> RawField<'t> {
        match self.fields.get(position) {
            Some(field) => field.raw(self.text),
            None => RawField::Missing,
        }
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
        Box::new(self.dialect)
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
        out.decimal_mark = match self.dialect.separator {
            _ if out.plan.options.decimal_comma => DecimalMark::Comma,
            b';' => DecimalMark::Either,
            _ => DecimalMark::Point,
        };
        let mut start = self.decode_plain_rows(text, &mut found, out);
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
            if out.within_limit(record) && self.holds_an_event(&fields, text, record, out) {
                self.add(&Row { fields: &fields, text }, record, &mut found, out);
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
    fn decode_plain_rows<'t>(&self, text: &'t str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) -> usize {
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
                self.add(&Row { fields: &fields, text }, record, found, out);
            }
            start = end + 1;
        }
        start
    }

    #[inline(always)]
    fn add<'t>(&self, row: &Row<'_, 't>, record: &str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) {
        if out.add_columns(&self.columns, row, found, record) && out.decimal_mark == DecimalMark::Either {
            self.check_for_thousands(found, out);
        }
    }

    /// Blank rows and repeats of the header do not, and a row of the wrong width is rejected.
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
        if fields.len() >= self.width && fields.iter().zip(self.names()).all(is_name) {
            return false;
        }
        let fits = fields.len() >= self.width && last < self.names().len();
        if !fits {
            let help = if fields.len() > self.width {
                format!("put quotes around a cell that holds {:?}", char::from(self.dialect.separator))
            } else {
                "give it a cell for each column, even an empty one".into()
            };
            let cells = if fields.len() == 1 { "1 cell".into() } else { format!("{} cells", fields.len()) };
            out.reject(record, format!("it has {cells}, and the header has {}", self.width), help);
        }
        fits
    }

    /// Where commas are decimal, `1.234` may be either a thousand or one.
    fn check_for_thousands(&self, found: &[RawField<'_>], out: &mut RowBuilder<'_>) {
        for slot in &out.plan.cell_slots {
            if let RawField::Tabular(cell) = found[*slot]
                && let [b'1'..=b'9', more @ .., b'.', a, b, c] = cell.trim_start_matches('-').as_bytes()
                && more.len() <= 2
                && more.iter().chain([a, b, c]).all(u8::is_ascii_digit)
            {
                let cause = format!("the point in {} is read as a decimal point", excerpt(cell));
                let help = help!("if it marks thousands, use ", Setting::DecimalComma);
                return out.warn(Warning::ThousandsPoint, cause, help);
            }
        }
    }
}
