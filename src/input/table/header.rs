//! Finds a table's header, under any title, and the separator that it uses.

use super::Table;
use super::split::{Dialect, Split, line_end};
use crate::event::time::{Reading, TimeFormat};
use crate::input::columns::Columns;
use crate::input::plan::DecodePlan;
use crate::input::problem::{Unreadable, excerpt};

/// How many lines that are not blank may stand above the header.
const MAX_TITLE_LINES: usize = 50;

pub struct Header {
    pub table: Table,
    /// How many lines it ends after.
    pub lines: u64,
}

/// The header is the first row that names the time column. If records need no time, it is the first row of all, unless
/// a later one names that column and has a time under it.
/// `text` is whole lines, and `None` asks for more of them, unless they are `complete`.
pub fn find(
    text: &str,
    usual: u8,
    needs_time: bool,
    complete: bool,
    plan: &DecodePlan,
) -> Result<Option<Header>, Unreadable> {
    let bytes = text.as_bytes();
    let mut separators = vec![usual, b',', b';', b'\t', b'|'];
    let mut widest: Option<(u64, Vec<String>)> = None;
    let mut timeless = None;
    let (mut start, mut line, mut tried) = (0, 0, 0);
    while start < bytes.len() && tried <= MAX_TITLE_LINES {
        line += 1;
        let next = line_end(bytes, start) + 1;
        match text[start..next - 1].trim_matches([' ', '"', '\r']).as_bytes() {
            [] => {}
            [b's', b'e', b'p', b'=', named] => separators = vec![*named],
            _ => {
                tried += 1;
                let rows = separators.iter().rev().filter_map(|separator| read_row(text, start, *separator, plan));
                if let Some(header) = rows.max_by_key(|header| (header.table.time.is_some(), header.table.width)) {
                    let Table { time, width, columns, .. } = &header.table;
                    let names_time = time.is_some() && !is_label_and_value(columns, plan);
                    if widest.as_ref().is_none_or(|(_, names)| names.len() < *width) {
                        widest = Some((line, columns.names[..*width].to_vec()));
                    }
                    let header = Header { lines: line + header.lines, ..header };
                    if names_time && (timeless.is_none() || has_time(text, next, &header.table, plan)) {
                        return Ok(Some(header));
                    }
                    timeless = timeless.or((!needs_time).then_some(header));
                }
            }
        }
        start = next;
    }
    match widest {
        Some((line, names)) if needs_time && (complete || tried > MAX_TITLE_LINES) => {
            let shown: Vec<String> = names.iter().take(20).map(|name| excerpt(name)).collect();
            let cause = format!("no column is called {}; the columns are {}", plan.time_names(), shown.join(", "));
            Err(Unreadable { line, cause, help: "name the one that holds the time with --time-field".into() })
        }
        _ => Ok(timeless),
    }
}

/// The table that has this header, for other rules than those that it was found with.
pub fn read_again(header: &str, separator: u8, plan: &DecodePlan) -> Option<Table> {
    read_row(header, 0, separator, plan).map(|header| header.table)
}

/// Whether the row at `start` has a time in the table's time column.
fn has_time(text: &str, start: usize, table: &Table, plan: &DecodePlan) -> bool {
    let row = (start < text.len()).then(|| read_row(text, start, table.dialect.separator, plan)).flatten();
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
    let Split::Row { end, inner_lines } = dialect.split(text.as_bytes(), start, &mut fields) else { return None };
    let mut names: Vec<String> =
        fields.iter().map(|field| field.raw(text).text().as_deref().unwrap_or_default().trim().into()).collect();
    // Some tools write the header as a comment.
    names[0] = names[0].strip_prefix('#').map(str::trim).filter(|name| !name.is_empty()).unwrap_or(&names[0]).into();
    let width = names.iter().rposition(|name| !name.is_empty())? + 1;
    let columns = Columns::new(names, true, plan);
    let time = plan.time_slots.iter().find_map(|slot| columns.position(*slot));
    let dialect = Dialect { max_cells: columns.names.len(), ..dialect };
    Some(Header { table: Table { dialect, header: text[start..end].into(), columns, width, time }, lines: inner_lines })
}
