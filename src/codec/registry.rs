//! Finds the implementation of an input format by its name, extension or media type.

use std::sync::Arc;

use super::batch::LayoutId;
use super::file_names::extension_of;
use super::format::{InputFormat, Layout};
use super::formats::{cef, csv, journal, json, lines, logfmt, otlp, syslog, w3c, zeek};
use super::plan::DecodePlan;
use crate::compile::settings::Format;

pub fn implementation(format: Format) -> &'static dyn InputFormat {
    match format {
        Format::Jsonl => &json::JsonLinesFormat,
        Format::Json => &json::JsonFormat,
        Format::Csv => &csv::CSV,
        Format::Tsv => &csv::TSV,
        Format::Syslog => &syslog::SyslogFormat,
        Format::Lines => &lines::LinesFormat,
        Format::Logfmt => &logfmt::LogfmtFormat,
        Format::Cef => &cef::CefFormat,
        Format::Zeek => &zeek::ZEEK,
        Format::W3c => &w3c::W3C,
        Format::Journal => &journal::JournalFormat,
        Format::Otlp => &otlp::OtlpFormat,
    }
}

/// The first format that passes `test`.
pub fn find(test: impl Fn(&dyn InputFormat) -> bool) -> Option<Format> {
    Format::NAMED.iter().map(|(_, format)| *format).find(|format| test(implementation(*format)))
}

pub fn format_of_file_name(path: &str) -> Option<Format> {
    let extension = extension_of(path)?;
    find(|format| format.extensions().contains(&extension.as_str()))
}

/// `media_type` is in lower case, and has no parameters.
pub fn format_of_media_type(media_type: &str) -> Option<Format> {
    find(|format| format.media_types().contains(&media_type))
}

/// The format of a log that has this line, if the line shows it.
pub fn format_of_line(line: &str) -> Option<Format> {
    find(|format| format.recognises(line))
}

/// Whether its records cannot be read without the start of their input.
pub fn has_header(format: Format) -> bool {
    implementation(format).has_header()
}

/// `None` if its header cannot be read.
pub fn restore_layout(id: &LayoutId, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
    implementation(id.format).restore_layout(id.header.as_deref().unwrap_or_default(), plan)
}
