//! The W3C's extended log format, which IIS, CloudFront and many proxies write.

use compact_str::CompactString;

use super::directives::{self, DirectedFormat, Directives, RowDecoder};
use crate::codec::columns::Columns;
use crate::codec::plan::{DecodePlan, Slot};
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::event::time::{Reading, TimeFormat, Zone};

pub static W3C: DirectedFormat =
    DirectedFormat { marks: &["#Fields:", "#Software:", "#Version:"], layout: directives::layout::<W3cDecoder> };

struct W3cDecoder {
    columns: Columns,
    /// `None` if the settings name the time's field, or there is no column `time`.
    clock: Option<Clock>,
}

/// Where a row's time is.
struct Clock {
    slot: Slot,
    time_column: usize,
    date_column: Option<usize>,
    /// That of `#Date`, for rows that have none.
    date: String,
    /// The format's times are in UTC, but Windows' firewall says that its own are local.
    utc: Option<Zone>,
}

impl RowDecoder for W3cDecoder {
    const FORMAT: Format = Format::W3c;
    const DIRECTIVES: &'static [&'static str] = &["#Fields:", "#Date:", "#Time Format:"];
    const FIELDS: &'static str = "#Fields:";

    fn new(directives: &Directives, plan: &DecodePlan) -> Option<W3cDecoder> {
        let names: Vec<String> = directives.value("#Fields:")?.split_ascii_whitespace().map(String::from).collect();
        let column = |wanted: &str| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
        let first_word = |name: &str| directives.value(name).and_then(|value| value.split_ascii_whitespace().next());
        let clock = plan.own_time_slot().zip(column("time")).map(|(slot, time_column)| Clock {
            slot,
            time_column,
            date_column: column("date"),
            date: first_word("#Date:").unwrap_or_default().into(),
            utc: (first_word("#Time Format:") != Some("Local")).then(|| Zone::new(None)),
        });
        Some(W3cDecoder { columns: Columns::new(names, true, plan), clock })
    }

    fn column_names(&self) -> &[String] {
        &self.columns.names
    }

    fn decode<'t>(&self, rows: impl Iterator<Item = &'t str>, out: &mut RowBuilder<'_>) {
        let width = self.columns.names.len();
        let mut cells = Vec::with_capacity(width);
        out.each_record(rows, |record, out| {
            let row = record.trim_ascii();
            directives::split_row(row, b' ', &mut cells);
            if cells.len() != width || memchr::memchr2(b'"', b'\t', row.as_bytes()).is_some() {
                split_with_care(row, width, &mut cells);
            }
            if directives::check_width(&mut cells, width, record, out) {
                self.add(&cells, record, out);
            }
        });
    }
}

impl W3cDecoder {
    #[inline(always)]
    fn add(&self, cells: &[&str], record: &str, out: &mut RowBuilder<'_>) {
        let row = |position: usize| value(cells[position]);
        let mut stamp = CompactString::default();
        let mut found = out.few_empty_fields();
        self.columns.fill(&row, &mut found);
        if let Some(clock) = &self.clock {
            stamp += clock.date_column.map_or(&clock.date, |column| cells[column]);
            stamp.push(' ');
            stamp += cells[clock.time_column];
            found[clock.slot] =
                clock.utc.as_ref().and_then(|utc| read_in(utc, &stamp)).unwrap_or(RawField::Text(&stamp));
        }
        out.add_filled(&self.columns, &row, &mut found, record);
    }
}

#[inline(always)]
fn read_in(zone: &Zone, stamp: &str) -> Option<RawField<'static>> {
    let time = TimeFormat::Any.rfc3339(stamp, zone).or_else(|| match TimeFormat::Any.read(stamp, zone).ok()? {
        Reading::Stamp(stamp) if !stamp.unordered => Some(zone.instants(&stamp, stamp.year?).ok()?[0]),
        _ => None,
    });
    time.map(RawField::Time)
}

#[inline(always)]
fn value(cell: &str) -> RawField<'_> {
    match cell.as_bytes() {
        [] | [b'-'] | b"\"-\"" => RawField::Missing,
        [b'"', .., b'"'] => RawField::Doubled(&cell[1..cell.len() - 1]),
        _ => RawField::Group(cell),
    }
}

/// For a row with tabs, several spaces in a row, or strings in quotes. Those keep their quotes.
fn split_with_care<'t>(row: &'t str, width: usize, cells: &mut Vec<&'t str>) {
    directives::split_row(row, b'\t', cells);
    if cells.len() == width {
        return;
    }
    cells.clear();
    let mut rest = row;
    while !rest.is_empty() {
        let mut is_quoted = false;
        let is_string = rest.starts_with('"');
        let ends_cell = |byte: u8| {
            is_quoted ^= is_string && byte == b'"';
            !is_quoted && byte.is_ascii_whitespace()
        };
        let (cell, after) = rest.split_at(rest.bytes().position(ends_cell).unwrap_or(rest.len()));
        cells.push(cell);
        rest = after.trim_ascii_start();
    }
    // IIS writes a stray quote as it came.
    if cells.len() != width {
        cells.clear();
        cells.extend(row.split_ascii_whitespace());
    }
}
