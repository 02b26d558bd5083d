//! Decides an input's format. Every command and the library decide it here.

use super::file_names::extension_of;
use super::format::InputStart;
use super::formats::json;
use super::registry;
use crate::compile::settings::Format;

/// How many of a log's first lines are looked at for its format.
const LINES_TO_RECOGNISE: usize = 5;

/// What is known of an input's format before any of it is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FormatHint {
    /// Its sender or its port says so. This overrides the settings.
    Stated(Format),
    /// It has this format, unless the settings name another.
    Assumed(Format),
    /// Unless the settings name a format, its first lines show it.
    Log,
    /// A broker takes JSON from any publisher, whatever the settings. Anything else is a `Log`.
    Publisher,
    /// Text that a person pasted. It is a `Log` or a table.
    Pasted,
}

impl FormatHint {
    /// For standard input, a socket, or text in memory.
    pub const UNNAMED: FormatHint = FormatHint::Assumed(Format::Jsonl);

    pub fn of_file_name(path: &str) -> FormatHint {
        // `syslog` and `messages` have no extension.
        if extension_of(path).is_none_or(|extension| extension == "log") {
            return FormatHint::Log;
        }
        registry::format_of_file_name(path).map_or(FormatHint::UNNAMED, FormatHint::Assumed)
    }
}

/// `None` asks for more of the input.
pub fn detect(hint: FormatHint, start: &InputStart<'_>) -> Option<Format> {
    match (hint, start.plan.settings.stated_format()) {
        // These read any other JSON as it is, so they take the place of plain JSON.
        (FormatHint::Stated(Format::Json | Format::Jsonl), Some(richer @ (Format::Journal | Format::Otlp))) => {
            Some(richer)
        }
        (FormatHint::Stated(format), _) => Some(format),
        (FormatHint::Publisher, stated) if starts_as_json(start.bytes) => {
            Some(stated.filter(|format| format.is_json()).unwrap_or(Format::Jsonl))
        }
        (_, Some(from_settings)) => Some(from_settings),
        (FormatHint::Assumed(format), None) => Some(format),
        (FormatHint::Log | FormatHint::Publisher, None) => detect_log(start),
        (FormatHint::Pasted, None) => detect_pasted(start),
    }
}

fn detect_log(start: &InputStart<'_>) -> Option<Format> {
    if json::starts_with_document(start)? {
        return Some(Format::Jsonl);
    }
    for line in lines(start).take(LINES_TO_RECOGNISE) {
        let line = String::from_utf8_lossy(line);
        if let Some(format) = registry::format_of_line(&line) {
            return Some(format);
        }
    }
    Some(Format::Jsonl)
}

fn detect_pasted(start: &InputStart<'_>) -> Option<Format> {
    let as_log = detect_log(start)?;
    if lines(start).take(2).any(starts_as_json) {
        return Some(as_log);
    }
    let is_table = matches!(registry::implementation(Format::Csv).find_layout(start), Ok(Some(_)));
    let is_log = as_log != Format::Jsonl || lines(start).any(starts_as_json);
    // What is neither gets a table's error, which names the columns that it has.
    Some(if is_log && !is_table { as_log } else { Format::Csv })
}

fn lines<'a>(start: &InputStart<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    start.bytes.trim_ascii_start().split(|byte| *byte == b'\n')
}

/// Whether it starts as an object does, or a list of them.
pub fn starts_as_json(bytes: &[u8]) -> bool {
    match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start() {
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'{' | b']', ..]),
        start => start.starts_with(b"{"),
    }
}
