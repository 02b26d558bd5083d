//! Finds the implementation of an input format by its name, extension or media type.

use std::sync::Arc;

use super::batch::LayoutId;
use super::format::{InputFormat, Layout};
use super::formats::{csv, json, lines, syslog};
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
    }
}

/// The first format that passes `test`.
pub fn find(test: impl Fn(&dyn InputFormat) -> bool) -> Option<Format> {
    Format::NAMED.iter().map(|(_, format)| *format).find(|format| test(implementation(*format)))
}

/// In lower case, and without what rotation adds: `auth.log.2.gz` and `auth.log-20240325` both have `log`.
pub fn extension_of(path: &str) -> Option<String> {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    let unzipped = name.strip_suffix(".gz").unwrap_or(&name);
    let unrotated = unzipped.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.' || it == '-');
    unrotated.rsplit_once('.').map(|(_, extension)| extension.to_owned())
}

pub fn format_of_file_name(path: &str) -> Option<Format> {
    let extension = extension_of(path)?;
    find(|format| format.extensions().contains(&extension.as_str()))
}

/// `media_type` is in lower case, and has no parameters.
pub fn format_of_media_type(media_type: &str) -> Option<Format> {
    find(|format| format.media_types().contains(&media_type))
}

/// Whether its records cannot be read without the start of their input.
pub fn has_header(format: Format) -> bool {
    implementation(format).line_layout().is_none()
}

/// `None` if its header cannot be read.
pub fn restore_layout(id: &LayoutId, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
    implementation(id.format).restore_layout(id.header.as_deref().unwrap_or_default(), plan)
}
