//! CSV and TSV. An input is a choice of those, a size of piece, and the text.

use std::sync::LazyLock;

use super::Example;
use super::decoding::Reading;

static CSV: LazyLock<Reading> = LazyLock::new(|| Reading::new("format: csv"));
static TSV: LazyLock<Reading> = LazyLock::new(|| Reading::new("format: tsv"));

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    if example.extension != "csv" {
        return Vec::new();
    }
    let table: String = example.sample.split_inclusive('\n').take(5).collect();
    let quoted = table.lines().map(|line| format!("\"{}\"\r\n", line.replace(',', "\",\""))).collect();
    let texts =
        [(0, table.replace(',', ";").replace('.', ",")), (1, table.replace(',', "\t")), (0, quoted), (0, table)];
    texts.map(|(choice, text)| [&[choice, 50], text.as_bytes()].concat()).into()
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [choice, piece, ref text @ ..] = *input else { return };
    let reading = if choice % 2 == 0 { &CSV } else { &TSV };
    reading.check(text, piece);
}
