//! Finds a table's header, under any title, and the separator that it uses.

use super::split::{Dialect, Split, line_end};
use super::table::Table;
use crate::codec::columns::Columns;
use crate::codec::format::InputStart;
use crate::codec::plan::DecodePlan;
use crate::codec::problem::{Unreadable, excerpt};
use crate::event::time::{Reading, TimeFormat};
use crate::help::{Setting, help};

/// How many lines that are not blank may stand above the header.
const MAX_TITLE_LINES: usize = 50;

pub struct Header {
    pub table: Table,
    /// How many lines it ends after.
    pub lines: u64,
}

/// The header is the first row that names the time column. If records need no time, it is the first row of all, unless
/// a later one names that column and has a time under it.
///
/// `text` is the whole lines of `input`. `None` asks for more of them, unless the input is complete.
pub fn find(text: &str, usual_separator: u8, input: &InputStart<'_>) -> Result<Option<Header>, Unreadable> {
    let plan = input.plan;
    let mut separators = vec![usual_separator, b',', b';', b'\t', b'|'];
    // For the error, if no row names the time column.
    let mut widest: Option<(u64, Vec<String>)> = None;
    let mut without_time = None;
    let mut rows_tried = 0;
    let mut line = 0;
    let mut next = 0;
    while next < text.len() && rows_tried <= MAX_TITLE_LINES {
        line += 1;
        let start = next;
        next = line_end(text.as_bytes(), start) + 1;
        match text[start..next - 1].trim_matches([' ', '"', '\r']).as_bytes() {
            [] => continue,
            [b's', b'e', b'p', b'=', named] => {
                separators = vec![*named];
                continue;
            }
            _ => rows_tried += 1,
        }
        // Of equals the last is the greatest, so the first separator wins a tie.
        let readings = separators.iter().rev().filter_map(|separator| read_row(text, start, *separator, plan));
        let Some(mut header) = readings.max_by_key(|header| (header.table.time.is_some(), header.table.width)) else {
            continue;
        };
        header.lines += line;
        let Table { time, width, columns, .. } = &header.table;
        if widest.as_ref().is_none_or(|(_, names)| names.len() < *width) {
            widest = Some((line, columns.names[..*width].to_vec()));
        }
        let names_time = time.is_some() && !is_label_and_value(columns, plan);
        if names_time && (without_time.is_none() || has_time(text, next, &header.table, plan)) {
            return Ok(Some(header));
        }
        if !input.needs_time && without_time.is_none() {
            without_time = Some(header);
        }
    }
    match widest {
        Some((line, names)) if input.needs_time && (input.is_complete || rows_tried > MAX_TITLE_LINES) => {
            let shown: Vec<String> = names.iter().take(20).map(|name| excerpt(name)).collect();
            let cause = format!("no column is called {}; the columns are {}", plan.time_names(), shown.join(", "));
            Err(Unreadable { line, cause, help: help!("name the one that holds the time with ", Setting::TimeField) })
        }
        _ => Ok(without_time),
    }
}

/// The table that had this [`Table::saved_header`], for other rules than those that it was found with.
pub fn restore(saved_header: &str, plan: &DecodePlan) -> Option<Table> {
    let (separator, row) = saved_header.split_at_checked(1)?;
    read_row(row, 0, separator.as_bytes()[0], plan).map(|header| header.table)
}

/// Whether the row at `start` has a time in the table's time column.
fn has_time(text: &str, start: usize, table: &Table, plan: &DecodePlan) -> bool {
    if start >= text.len() {
        return false;
    }
    let row = read_row(text, start, table.dialect.separator, plan);
    let cell = row.as_ref().zip(table.time).and_then(|(row, column)| row.table.columns.names.get(column));
    cell.is_some_and(|cell| plan.time_format.read(cell, &plan.zone).is_ok())
}

/// A line such as `Time,2024-03-25 10:00`, which says when the table was exported.
fn is_label_and_value(columns: &Columns, plan: &DecodePlan) -> bool {
    let mut named = columns.names.iter().filter(|name| !name.is_empty());
    let is_time = |text: &String| text.contains(':') && text.starts_with(|first: char| first.is_ascii_digit());
    let is_date = |text: &String| matches!(TimeFormat::Any.read(text, &plan.zone), Ok(Reading::Stamp(_)));
    named.nth(1).is_some_and(|value| is_time(value) || is_date(value)) && named.next().is_none()
}

fn read_row(text: &str, start: usize, separator: u8, plan: &DecodePlan) -> Option<Header> {
    let dialect = Dialect { separator, max_record: plan.options.max_record, max_cells: usize::MAX };
    let mut fields = Vec::new();
    let Split::Row { end, inner_lines } = dialect.split_row(text.as_bytes(), start, &mut fields) else { return None };
    let mut names: Vec<String> =
        fields.iter().map(|field| field.raw(text).text().as_deref().unwrap_or_default().trim().into()).collect();
    // Some tools write the header as a comment.
    names[0] = names[0].strip_prefix('#').map(str::trim).filter(|name| !name.is_empty()).unwrap_or(&names[0]).into();
    let width = names.iter().rposition(|name| !name.is_empty())? + 1;
    let columns = Columns::new(names, true, plan);
    let time = plan.time_slots.iter().find_map(|slot| columns.position(*slot));
    let dialect = Dialect { max_cells: columns.names.len(), ..dialect };
    let saved_header = format!("{}{}", char::from(separator), &text[start..end]).into();
    Some(Header { table: Table { dialect, saved_header, columns, width, time }, lines: inner_lines })
}
