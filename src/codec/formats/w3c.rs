//! The W3C's extended log format, which IIS, CloudFront and many proxies write.

use super::directives::{self, DirectedFormat, Directives, RowDecoder};
use crate::codec::columns::Columns;
use crate::codec::plan::{DecodePlan, Slot};
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::codec::simd::positions;
use crate::codec::suggest;
use crate::compile::settings::Format;
use crate::event::Nanos;
use crate::event::time::{DAY, Reading, TimeFormat, Zone, nanos_of_day};
use crate::help::Help;

pub static W3C: DirectedFormat =
    DirectedFormat { marks: &["#Fields:", "#Software:", "#Version:"], layout: directives::layout::<W3cDecoder> };

struct W3cDecoder {
    columns: Columns,
    /// `None` if the settings name the time's field, or there is no column `time`.
    clock: Option<Clock>,
}

/// A date as it is written, and its midnight in UTC if it can be read.
type Day<'t> = (&'t str, Option<Nanos>);

/// Where a row's time is.
struct Clock {
    slot: Slot,
    time_column: usize,
    date_column: Option<usize>,
    /// That of `#Date`, for rows that have none.
    date: String,
    /// The time of day of `#Date`. A row that is far earlier is of the next day.
    started: Option<Nanos>,
    /// The format's times are in UTC, but Windows' firewall says that its own are local.
    is_utc: bool,
}

impl RowDecoder for W3cDecoder {
    const FORMAT: Format = Format::W3c;
    const DIRECTIVES: &'static [&'static str] = &["#Fields:", "#Date:", "#Time Format:"];
    const FIELDS: &'static str = "#Fields:";

    fn new(directives: &Directives, plan: &DecodePlan) -> Option<W3cDecoder> {
        let fields = directives.value("#Fields:").filter(|fields| !is_of_table(fields))?;
        let names: Vec<String> = fields.split_ascii_whitespace().map(String::from).collect();
        let column = |wanted: &str| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
        let first_word = |name: &str| directives.value(name).and_then(|value| value.split_ascii_whitespace().next());
        let clock = plan.own_time_slot().zip(column("time")).map(|(slot, time_column)| Clock {
            slot,
            time_column,
            date_column: column("date"),
            date: first_word("#Date:").unwrap_or_default().into(),
            started: directives.value("#Date:").and_then(|value| nanos_of_day(value.split_ascii_whitespace().nth(1)?)),
            is_utc: first_word("#Time Format:") != Some("Local"),
        });
        Some(W3cDecoder { columns: Columns::new(names, true, plan), clock })
    }

    fn help(directives: &Directives) -> Option<Help> {
        let (first, _) = directives.value("#Fields:").filter(|fields| is_of_table(fields))?.trim().split_once(',')?;
        Some(suggest::block(&format!("format: csv, time: {}", suggest::field_name(first))))
    }

    fn column_names(&self) -> &[String] {
        &self.columns.names
    }

    fn decode<'t>(&self, rows: impl Iterator<Item = &'t str>, out: &mut RowBuilder<'_>) {
        let width = self.columns.names.len();
        let mut cells = Vec::with_capacity(width);
        let mut found = out.empty_fields();
        let mut last_day = ("", None);
        out.each_record(rows, |record, out| {
            let row = record.trim_ascii();
            if !split_simply(row, &mut cells) || cells.len() != width {
                split_with_care(row, width, &mut cells);
            }
            if directives::check_width(&mut cells, width, record, out) {
                self.add(&cells, &mut last_day, &mut found, record, out);
            }
        });
    }
}

/// Exchange and Windows' other servers write CSV under the same directives.
fn is_of_table(fields: &str) -> bool {
    fields.split_ascii_whitespace().count() == 1 && fields.contains(',')
}

impl W3cDecoder {
    #[inline(always)]
    fn add<'t>(
        &'t self,
        cells: &[&'t str],
        last_day: &mut Day<'t>,
        found: &mut [RawField<'t>],
        record: &str,
        out: &mut RowBuilder<'_>,
    ) {
        let row = |position: usize| value(cells[position]);
        self.columns.fill(&row, found);
        let Some(clock) = &self.clock else {
            out.add_filled(&self.columns, &row, found, record);
            return;
        };
        let date = clock.date_column.map_or(&*clock.date, |column| cells[column]);
        let time_of_day = cells[clock.time_column];
        if let Some(time) = clock.in_utc(date, time_of_day, last_day) {
            found[clock.slot] = RawField::Time(time);
            out.add_filled(&self.columns, &row, found, record);
        } else {
            let stamp = format!("{date} {time_of_day}");
            let mut found = found.to_vec();
            found[clock.slot] = RawField::Text(&stamp);
            out.add_filled(&self.columns, &|position: usize| value(cells[position]), &mut found, record);
        }
    }
}

impl Clock {
    /// `None` leaves the two to be read as the settings say.
    #[inline(always)]
    fn in_utc<'t>(&self, date: &'t str, time_of_day: &str, last_day: &mut Day<'t>) -> Option<Nanos> {
        if last_day.0 != date {
            *last_day = (date, midnight_of(date).filter(|_| self.is_utc));
        }
        let time_of_day = nanos_of_day(time_of_day)?;
        let is_next_day = self.date_column.is_none() && self.started.is_some_and(|start| start - time_of_day > DAY / 2);
        last_day.1?.checked_add(time_of_day + if is_next_day { DAY } else { 0 })
    }
}

fn midnight_of(date: &str) -> Option<Nanos> {
    let utc = Zone::new(None);
    match TimeFormat::Any.read(date, &utc).ok()? {
        Reading::Stamp(stamp) if !stamp.unordered => Some(utc.instants(&stamp, stamp.year?).ok()?[0]),
        _ => None,
    }
}

#[inline(always)]
fn value(cell: &str) -> RawField<'_> {
    match cell.as_bytes() {
        [] | [b'-'] | b"\"-\"" => RawField::Missing,
        [b'"', .., b'"'] => RawField::Doubled(&cell[1..cell.len() - 1]),
        _ => RawField::Group(cell),
    }
}

/// Overwrites `cells`, and gives up on a row with a quote or a tab.
#[inline(always)]
fn split_simply<'t>(row: &'t str, cells: &mut Vec<&'t str>) -> bool {
    cells.clear();
    let mut start = 0;
    for end in positions(row.as_bytes(), [b' ', b'"', b'\t']) {
        if row.as_bytes()[end] != b' ' {
            return false;
        }
        cells.push(&row[start..end]);
        start = end + 1;
    }
    cells.push(&row[start..]);
    true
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
