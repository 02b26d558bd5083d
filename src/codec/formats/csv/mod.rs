//! CSV and TSV.
//!
//! The splitter is written here, because it takes 64 bytes at a time and copies nothing. `benches/libraries.rs`
//! measures it against csv-core.

mod header;
mod split;
mod table;

use std::sync::Arc;

use memchr::memrchr;

use super::json::JsonLinesFormat;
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
        if let Some(header) = header::find(&text, self.usual_separator, start)? {
            let warning = header.table.doubled_column().map(|name| {
                let cause = format!("two columns are called {}, and only the first is read", excerpt(name));
                Problem::warning(header.lines, Warning::ColumnTwice, cause, "rename one")
            });
            return Ok(Some(FoundLayout { layout: Arc::new(header.table), header_lines: header.lines, warning }));
        }
        if !start.is_complete {
            return Ok(None);
        }
        if bytes.trim_ascii().is_empty() {
            // It is blank, so any layout that passes over blank lines will do.
            return Ok(JsonLinesFormat.line_layout().map(FoundLayout::from));
        }
        Err(Unreadable {
            line: 1,
            cause: "the table has no header within the limit on a record".into(),
            help: help!("check ", Setting::Format, ", or raise the limit with ", Setting::MaxRecord),
        })
    }

    fn line_layout(&self) -> Option<Arc<dyn Layout>> {
        None
    }

    fn restore_layout(&self, header: &str, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(Arc::new(header::restore(header, plan)?))
    }
}
