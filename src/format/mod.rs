//! Writes rule text in the manual's style. Only the white space between tokens changes.
//!
//! The author's line breaks inside a clause are kept, and more are added where a line would pass [`WIDTH`].

mod alignment;
mod layout;
mod pieces;
#[cfg(test)]
mod tests;

use crate::syntax::{Diagnostic, Diagnostics, Sources, parse_tree};

/// In columns.
const WIDTH: usize = 120;

/// The text of one of the files, with `\n` for its line ends. Fails with the file's syntax errors.
pub fn format(sources: &Sources, file: u32) -> Result<String, Vec<Diagnostic>> {
    let text = sources.text(file);
    let mut diagnostics = Diagnostics::default();
    let tree = parse_tree(file, text, &mut diagnostics);
    if diagnostics.error_count() > 0 {
        return Err(diagnostics.finish());
    }
    let mut lines = layout::lines(&pieces::of(text, &tree));
    alignment::align(&mut lines);
    Ok(lines.iter().map(layout::Line::to_text).collect())
}

/// Gives `formatted` the byte-order mark and the kind of line end that `original` has.
pub fn in_style_of(original: &str, formatted: &str) -> String {
    let mark = if original.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let has_crlf = original.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r'));
    mark.to_owned() + &formatted.replace('\n', if has_crlf { "\r\n" } else { "\n" })
}
