//! CSV and TSV.
//!
//! The splitter is written here, because it takes 64 bytes at a time and copies nothing. `benches/libraries.rs`
//! measures it against csv-core.

pub mod decimals;
mod header;
mod split;
mod table;

use std::sync::Arc;

use memchr::memrchr;

use self::header::Header;
use super::json::JsonLinesFormat;
use crate::codec::decoder::encoding_help;
use crate::codec::format::{FoundLayout, InputFormat, InputStart, Layout};
use crate::codec::plan::DecodePlan;
use crate::codec::problem::{Problem, Unreadable, Warning, excerpt};
use crate::help::{Setting, help};

pub struct TableFormat {
    /// The header may show that a file uses another.
    usual_separator: u8,
    extensions: &'static [&'static str],
    media_types: &'static [&'static str],
}

pub static CSV: TableFormat = TableFormat { usual_separator: b',', extensions: &["csv"], media_types: &["text/csv"] };
pub static TSV: TableFormat =
    TableFormat { usual_separator: b'\t', extensions: &["tsv"], media_types: &["text/tab-separated-values"] };

impl InputFormat for TableFormat {
    fn extensions(&self) -> &'static [&'static str] {
        self.extensions
    }

    fn media_types(&self) -> &'static [&'static str] {
        self.media_types
    }

    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        let bytes = start.bytes;
        let whole_lines = if start.has_ended { bytes.len() } else { memrchr(b'\n', bytes).map_or(0, |feed| feed + 1) };
        let text = String::from_utf8_lossy(&bytes[..whole_lines]);
        let plan = start.plan;
        let header = match &plan.settings.columns {
            _ if text.trim().is_empty() => None,
            Some(names) => header::of_names(names, &text, self.usual_separator, plan),
            None if let Some(table) = header::carried_over(&text, start) => Some(Header { table, lines: 0 }),
            None => header::find(&text, self.usual_separator, start)?,
        };
        if let Some(Header { table, lines }) = header {
            if table.saved_header.contains('\u{fffd}') && str::from_utf8(&bytes[..whole_lines]).is_err() {
                return Err(Unreadable {
                    line: lines,
                    cause: "the header is not valid UTF-8".into(),
                    help: encoding_help(),
                });
            }
            let rows = text.splitn(lines as usize + 1, '\n').nth(lines as usize).unwrap_or_default();
            // A pipe is read as its file would be, and that has rows which say more about the columns.
            if start.needs_time && !start.is_complete && rows.trim().is_empty() {
                return Ok(None);
            }
            let table = header::with_first_rows(table, rows, plan);
            let warning = table.doubled_column().map(|name| {
                let cause = format!("two columns are called {}, and only the first is read", excerpt(name));
                Problem::warning(lines, Warning::ColumnTwice, cause, "rename one")
            });
            return Ok(Some(FoundLayout { layout: Arc::new(table), header_lines: lines, warning }));
        }
        if !start.is_complete {
            return Ok(None);
        }
        if bytes.trim_ascii().is_empty() {
            // It is blank, so any layout that passes over blank lines will do.
            return Ok(JsonLinesFormat.line_layout(plan).map(FoundLayout::from));
        }
        Err(Unreadable {
            line: 1,
            cause: "the table has no header within the limit on a record".into(),
            help: help!("check ", Setting::Format, ", or raise the limit with ", Setting::MaxRecord),
        })
    }

    fn has_header(&self) -> bool {
        true
    }

    fn line_layout(&self, _: &DecodePlan) -> Option<Arc<dyn Layout>> {
        None
    }

    fn restore_layout(&self, header: &str, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(header::restore(header, plan)?))
    }
}

/// How many of `lines` are whole rows of a table whose settings are not known.
#[cfg(feature = "server")]
pub fn whole_rows(lines: &[u8]) -> usize {
    const MAX_ROW: usize = 256 << 10;
    let sample = &lines[..lines.len().min(MAX_ROW)];
    let commonest = b"|\t;,".iter().copied().max_by_key(|separator| memchr::memchr_iter(*separator, sample).count());
    let dialect = split::Dialect {
        separator: commonest.unwrap_or(b','),
        has_quotes: true,
        max_record: MAX_ROW,
        max_cells: usize::MAX,
    };
    dialect.whole_rows(lines)
}
