//! Finds a table's header, under any title, and the separator that it uses.

use super::decimals::MarksShown;
use super::split::{Dialect, Split, line_end};
use super::table::Table;
use crate::codec::columns::Columns;
use crate::codec::format::InputStart;
use crate::codec::plan::DecodePlan;
use crate::codec::problem::{Unreadable, excerpt};
use crate::codec::suggest;
use crate::event::time::{Reading, TimeFormat};

/// How many lines that are not blank may stand above the header.
const MAX_TITLE_LINES: usize = 50;
/// How many rows are looked at for what the header does not say.
pub const FIRST_ROWS: usize = 1000;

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
    let mut separators = separators(usual_separator).to_vec();
    // For the error, if no row names the time column.
    let mut widest: Option<(u64, Table, usize)> = None;
    let mut without_time = None;
    let mut rows_tried = 0;
    let mut line = 0;
    let mut next = 0;
    while next < text.len() && rows_tried <= MAX_TITLE_LINES {
        line += 1;
        let start = next;
        next = line_end(text.as_bytes(), start) + 1;
        let written = &text[start..next - 1];
        if let Some(named) = named_separator(written) {
            separators = vec![named];
            continue;
        } else if written.trim_matches([' ', '"', '\r']).is_empty() {
            continue;
        }
        rows_tried += 1;
        // Of equals the last is the greatest, so the first separator wins a tie.
        let readings = separators.iter().rev().filter_map(|separator| read_row(text, start, *separator, plan));
        let Some(mut header) = readings.max_by_key(|header| (header.table.time.is_some(), header.table.width)) else {
            continue;
        };
        header.lines += line;
        let Table { time, width, columns, .. } = &header.table;
        if widest.as_ref().is_none_or(|(_, widest, _)| widest.width < *width) {
            widest = restore(&header.table.saved_header, plan).map(|table| (line, table, next));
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
        Some((line, table, next)) if input.needs_time && (input.is_complete || rows_tried > MAX_TITLE_LINES) => {
            let names = &table.columns.names[..table.width];
            let first_row = (next < text.len()).then(|| read_row(text, next, table.dialect.separator, plan)).flatten();
            let help = suggest::for_table(names, first_row.as_ref().map_or(&[], |row| &row.table.columns.names));
            let shown: Vec<String> = names.iter().take(20).map(|name| excerpt(name)).collect();
            let cause = format!("no column is called {}; the columns are {}", plan.time_names(), shown.join(", "));
            Err(Unreadable { line, cause, help })
        }
        _ => Ok(without_time),
    }
}

/// That of a line such as `sep=;`.
fn named_separator(line: &str) -> Option<u8> {
    if let [b's', b'e', b'p', b'=', named] = line.trim_matches([' ', '"', '\r']).as_bytes() {
        Some(*named)
    } else {
        None
    }
}

fn separators(usual: u8) -> [u8; 5] {
    [usual, b',', b';', b'\t', b'|']
}

/// For a table with no header. Its separator is the one that gives its first row about as many cells as there are `names`.
pub fn of_names(names: &[String], text: &str, usual_separator: u8, plan: &DecodePlan) -> Option<Header> {
    let named = text.lines().next().and_then(named_separator);
    let start = text.len() - text.trim_start_matches(['\r', '\n', ' ']).len();
    let width = |separator: u8| read_row(text, start, separator, plan).map_or(1, |row| row.table.columns.names.len());
    let misfit = |separator: &u8| (width(*separator) == 1, width(*separator).abs_diff(names.len()));
    let separator = char::from(named.or(separators(usual_separator).into_iter().min_by_key(misfit))?);
    let quoted = |name: &String| if name.contains(separator) { format!("\"{name}\"") } else { name.clone() };
    let table = restore(&names.iter().flat_map(|name| [separator.into(), quoted(name)]).collect::<String>(), plan)?;
    Some(Header { table, lines: named.is_some().into() })
}

/// The header of the file that this one has replaced, if this one starts with one of its rows.
pub fn carried_over(text: &str, input: &InputStart<'_>) -> Option<Table> {
    let table = restore(input.former_header?, input.plan)?;
    let start = text.len() - text.trim_start().len();
    let row = read_row(text, start, table.dialect.separator, input.plan)?.table;
    let is_name = |cell: &String| !cell.is_empty() && table.columns.names.contains(cell);
    let is_row =
        table.time.map_or(!row.columns.names.iter().any(is_name), |_| has_time(text, start, &table, input.plan));
    is_row.then_some(table)
}

/// Adds what the `rows` under a header show: their decimal marks, and the columns that they all have and it lacks.
pub fn with_first_rows(mut table: Table, rows: &str, plan: &DecodePlan) -> Table {
    let named = table.columns.names.len();
    let unlimited = Dialect { max_cells: usize::MAX, ..table.dialect };
    let mut fewest_cells = None;
    let mut has_extra_value = false;
    unlimited.each_row(rows, FIRST_ROWS, |fields| {
        fewest_cells = Some(fields.len().min(fewest_cells.unwrap_or(usize::MAX)));
        has_extra_value |= fields.iter().skip(named).any(|field| !field.raw(rows).is_missing());
    });
    if let Some(cells) = fewest_cells.filter(|cells| has_extra_value && *cells > named) {
        let separator = char::from(table.dialect.separator);
        let mut header = table.saved_header.trim_end_matches('\r').to_owned();
        header.extend((named + 1..=cells).map(|number| format!("{separator}column{number}")));
        if let Some(wider) = restore(&header, plan) {
            table = Table { written_width: table.width, ..wider };
        }
    }
    Table { marks_shown: table.marks_shown.and_rows(rows, table.dialect, FIRST_ROWS), ..table }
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
    let dialect = Dialect {
        separator,
        has_quotes: plan.settings.quotes != Some(false),
        max_record: plan.options.max_record,
        max_cells: usize::MAX,
    };
    let mut fields = Vec::new();
    let Split::Row { end, inner_lines } = dialect.split_row(text.as_bytes(), start, &mut fields) else { return None };
    let mut names: Vec<String> =
        fields.iter().map(|field| field.raw(text).text().as_deref().unwrap_or_default().trim().into()).collect();
    // Some tools write the header as a comment.
    names[0] = names[0]
        .strip_prefix("#Fields:")
        .or(names[0].strip_prefix('#'))
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .unwrap_or(&names[0])
        .into();
    let width = names.iter().rposition(|name| !name.is_empty())? + 1;
    let columns = Columns::new(names, true, plan);
    let time = plan.time_slots.iter().find_map(|slot| columns.position(*slot));
    let dialect = Dialect { max_cells: columns.names.len(), ..dialect };
    let saved_header = format!("{}{}", char::from(separator), &text[start..end]).into();
    Some(Header {
        table: Table {
            dialect,
            saved_header,
            columns,
            width,
            written_width: width,
            time,
            marks_shown: MarksShown::default(),
        },
        lines: inner_lines,
    })
}
