//! How explanations write times, numbers and values.

use crate::event::Nanos;
use crate::event::time::format_time;
use crate::syntax::printable;

const LONGEST_VALUE: usize = 60;
/// The length of a date and the space after it.
const DATE_LENGTH: usize = 11;

/// `2024-05-01 10:01:06`, in UTC.
pub fn timestamp(time: Nanos) -> String {
    format_time(time).replacen('T', " ", 1).trim_end_matches('Z').into()
}

/// Without the date, if that is the same as at `since`.
pub fn timestamp_since(time: Nanos, since: Nanos) -> String {
    let text = timestamp(time);
    if text.get(..DATE_LENGTH) == timestamp(since).get(..DATE_LENGTH) { text[DATE_LENGTH..].into() } else { text }
}

/// `1,234,567`.
pub fn with_commas(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", with_commas(number / 1000), number % 1000) }
}

/// `1 event`, or `2 events`.
pub fn counted(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", with_commas(number))
}

pub fn shortened(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(LONGEST_VALUE)];
    if kept.len() < text.len() { format!("{kept}…") } else { text.into() }
}

/// Safe in HTML and SVG, as text or as an attribute.
pub fn escaped(text: &str) -> String {
    let lines: Vec<String> = text.split('\n').map(printable).collect();
    lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
