//! Lines up a table for a terminal.

use unicode_width::UnicodeWidthStr;

use super::terminal::safe;

/// The first row is the heading. The first `text_columns` are aligned left, and the numbers after them right.
pub fn lay_out(rows: &[Vec<String>], text_columns: usize) -> String {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|cell| safe(cell)).collect()).collect();
    let width_of = |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.width())).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width_of).collect();
    let mut text = String::new();
    for row in &rows {
        let mut line = String::new();
        for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
            let padding = " ".repeat(width - cell.width());
            let [first, second] = if column < text_columns { [cell, &*padding] } else { [&*padding, cell] };
            line.extend([first, second, "  "]);
        }
        text.extend([line.trim_end(), "\n"]);
    }
    text
}
