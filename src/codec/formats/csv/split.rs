//! Finds the rows of a table, and the cells of a row.

use std::ops::Range;

use crate::codec::format::{LineSplitter, Splitter, Taken};
use crate::codec::raw_field::RawField;
use crate::codec::simd::{Block, Blocks, LANES, byte_at, find};

#[derive(Clone, Copy, Default, PartialEq)]
enum Quoting {
    #[default]
    None,
    Quoted,
    /// Quoted, and each quote inside is written twice.
    Doubled,
    /// Not checked yet, since most cells are never read. If it has quotes, they are its first and last bytes.
    Unseen,
}

#[derive(Clone, Copy, Default)]
pub struct Field {
    start: u32,
    end: u32,
    quoting: Quoting,
}

impl Field {
    #[inline(always)]
    fn new(start: usize, end: usize, quoting: Quoting) -> Field {
        Field { start: start as u32, end: end as u32, quoting }
    }

    #[inline(always)]
    fn unquoted(self, text: &str) -> Field {
        match self.quoting {
            Quoting::Unseen if byte_at(text.as_bytes(), self.start as usize) == b'"' => {
                Field { start: self.start + 1, end: self.end - 1, quoting: Quoting::Quoted }
            }
            _ => self,
        }
    }

    #[inline(always)]
    pub fn starts_with_a_digit(self, text: &str) -> bool {
        byte_at(text.as_bytes(), self.unquoted(text).start as usize).is_ascii_digit()
    }

    /// Spaces around it are no part of it, unless they are inside its quotes.
    #[inline(always)]
    pub fn raw(self, text: &str) -> RawField<'_> {
        self.raw_with(text, RawField::Tabular)
    }

    /// `read_other` is given any cell that is not plainly a whole number or a word.
    #[inline(always)]
    pub fn raw_with<'t>(self, text: &'t str, read_other: impl FnOnce(&'t str) -> RawField<'t>) -> RawField<'t> {
        let field = self.unquoted(text);
        let cell = &text[field.start as usize..field.end as usize];
        let block = Block::at(text.as_bytes(), field.start as usize);
        let length = cell.len();
        match (cell.as_bytes(), field.quoting == Quoting::Doubled) {
            ([b'1'..=b'9', ..], _) if (block.non_digits() | 1 << LANES).trailing_zeros() as usize == length => {
                RawField::Int(block.integer(length))
            }
            ([first @ b'A'..=b'z', .., last @ b'!'..=255], false) if !may_be_boolean(*first, *last) => {
                RawField::Text(cell)
            }
            _ => field.uncommon(cell, read_other),
        }
    }

    #[inline(always)]
    fn uncommon<'t>(self, cell: &'t str, read_other: impl FnOnce(&'t str) -> RawField<'t>) -> RawField<'t> {
        let is_quoted = matches!(self.quoting, Quoting::Quoted | Quoting::Doubled);
        let cell = if is_quoted { cell } else { cell.trim_ascii() };
        match (self.quoting, cell) {
            (_, "") => RawField::Missing,
            (Quoting::Doubled, cell) => RawField::Doubled(cell),
            (_, cell) => read_other(cell),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// It ends at this line feed, or at the end of the bytes, and has line feeds inside its quotes.
    Row { end: usize, inner_lines: u64 },
    /// A quote is not closed as it should be. Only the row's first line is lost.
    Broken,
    /// The bytes end inside quotes.
    Open,
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: u8,
    /// If not, `"` is an ordinary character.
    pub has_quotes: bool,
    pub max_record: usize,
    /// A row that spans lines is broken if it has more cells than this.
    pub max_cells: usize,
}

impl Dialect {
    #[inline(always)]
    pub fn split_row(self, bytes: &[u8], start: usize, fields: &mut Vec<Field>) -> Split {
        fields.clear();
        if !self.has_quotes {
            return self.split_unquoted(bytes, start, fields);
        }
        let end = self.split_simply(bytes, start, |start, end| fields.push(Field::new(start, end, Quoting::Unseen)));
        end.map_or_else(|| self.split_with_care(bytes, start, fields), |end| Split::Row { end, inner_lines: 0 })
    }

    fn split_unquoted(self, bytes: &[u8], mut start: usize, fields: &mut Vec<Field>) -> Split {
        loop {
            let end = find(bytes, start, |block| block.any_of([self.separator, b'\n']));
            fields.push(Field::new(start, end, Quoting::None));
            if byte_at(bytes, end) == b'\n' {
                return Split::Row { end, inner_lines: 0 };
            }
            start = end + 1;
        }
    }

    /// Visits the rows of `text` that are not blank, up to the first that is broken.
    pub fn each_row(self, text: &str, most: usize, mut visit: impl FnMut(&[Field])) {
        let mut fields = Vec::new();
        let mut start = 0;
        for _ in 0..most {
            if start >= text.len() {
                return;
            }
            let Split::Row { end, .. } = self.split_row(text.as_bytes(), start, &mut fields) else { return };
            if fields.iter().any(|field| !field.raw(text).is_missing()) {
                visit(&fields);
            }
            start = end + 1;
        }
    }

    /// Fills `fields` with the first cells of a short row that has `width` of them and no quotes, and says where it
    /// ends. It gives up on any other row. Rows differ in length, so nothing here branches on that.
    #[inline(always)]
    pub fn split_plain(self, bytes: &[u8], start: usize, width: usize, fields: &mut [Field]) -> Option<usize> {
        let halves = [Blocks::at(bytes, start), Blocks::at(bytes, start + Blocks::WIDTH)];
        let join = |low: u64, high: u64| u128::from(low) | u128::from(high) << 64;
        let stops = join(halves[0].any_of([b'\n', b'"']), halves[1].any_of([b'\n', b'"']));
        let separators = join(halves[0].equal_to(self.separator), halves[1].equal_to(self.separator));
        // `x ^ (x - 1)` has every bit up to the lowest of `x`, so this drops what follows the first stop.
        let mut ends = (separators | stops) & (stops ^ stops.wrapping_sub(1));
        let end = start + stops.trailing_zeros() as usize;
        if stops == 0 || byte_at(bytes, end) == b'"' || ends.count_ones() as usize != width {
            return None;
        }
        let mut cell = start;
        for field in fields {
            let cell_end = start + ends.trailing_zeros() as usize;
            // A carriage return at the end is trimmed later, with any spaces.
            *field = Field::new(cell, cell_end, Quoting::None);
            cell = cell_end + 1;
            ends &= ends - 1;
        }
        Some(end)
    }

    /// Visits each cell of a row on one line whose only quotes are tight around its cells, and says where it ends.
    /// It gives up on any other row.
    #[inline(always)]
    fn split_simply(self, bytes: &[u8], start: usize, mut visit: impl FnMut(usize, usize)) -> Option<usize> {
        let mut base = start;
        let mut cell = start;
        // All ones if the bytes before `base` ended inside quotes.
        let mut was_inside = 0;
        loop {
            let blocks = Blocks::at(bytes, base);
            let feeds = blocks.equal_to(b'\n');
            let row = feeds ^ feeds.wrapping_sub(1);
            let quotes = blocks.equal_to(b'"') & row;
            let mut separators = blocks.equal_to(self.separator) & row;
            if quotes | was_inside != 0 {
                // Each bit says whether an odd number of quotes has come by then.
                let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |odd, shift| odd ^ (odd << shift)) ^ was_inside;
                separators &= !inside;
                let starts = separators << 1 | u64::from(cell == base);
                let line_ends = feeds | (blocks.equal_to(b'\r') & feeds >> 1);
                let is_end_next = [self.separator, b'\n'].contains(&byte_at(bytes, base + Blocks::WIDTH));
                let ends = (separators | line_ends) >> 1 | u64::from(is_end_next) << 63;
                if (quotes & inside & !starts) | (quotes & !inside & !ends) | (feeds & row & inside) != 0 {
                    return None;
                }
                was_inside = (inside >> 63).wrapping_neg();
            }
            while separators != 0 {
                let end = base + separators.trailing_zeros() as usize;
                visit(cell, end);
                cell = end + 1;
                separators &= separators - 1;
            }
            if feeds != 0 {
                let end = base + feeds.trailing_zeros() as usize;
                visit(cell, end - usize::from(end > cell && bytes[end - 1] == b'\r'));
                return Some(end);
            }
            base += Blocks::WIDTH;
        }
    }

    /// A quote opens a cell only at its start, and closes it only at its end.
    fn split_with_care(self, bytes: &[u8], start: usize, fields: &mut Vec<Field>) -> Split {
        fields.clear();
        let past_padding = |at: usize| at + bytes[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\r')).count();
        let cell_end = |at: usize| find(bytes, at, |block| block.any_of([self.separator, b'\n']));
        let mut cell = start;
        let mut inner_lines = 0;
        loop {
            let open = past_padding(cell);
            let (field, end) = if byte_at(bytes, open) == b'"' {
                let mut close = open + 1;
                let mut quoting = Quoting::Quoted;
                let lines_before = inner_lines;
                loop {
                    close = find(bytes, close, |block| block.any_of([b'"', b'\n']));
                    match (bytes.get(close), byte_at(bytes, close + 1)) {
                        (Some(b'"'), b'"') => {
                            close += 2;
                            quoting = Quoting::Doubled;
                        }
                        (Some(b'"'), _) => break,
                        _ if close - start > self.max_record || fields.len() >= self.max_cells => return Split::Broken,
                        (Some(_), _) => {
                            close += 1;
                            inner_lines += 1;
                        }
                        (None, _) => return Split::Open,
                    }
                }
                match past_padding(close + 1) {
                    end if [self.separator, b'\n'].contains(&byte_at(bytes, end)) => {
                        (Field::new(open + 1, close, quoting), end)
                    }
                    _ if inner_lines > lines_before => return Split::Broken,
                    // As in `"GET /" failed`: the quotes are part of the text.
                    _ => (Field::new(cell, cell_end(close), Quoting::None), cell_end(close)),
                }
            } else {
                let end = cell_end(open);
                (Field::new(cell, end, Quoting::None), end)
            };
            fields.push(field);
            if byte_at(bytes, end) == b'\n' {
                let is_too_long = inner_lines > 0 && end - start > self.max_record;
                return if is_too_long { Split::Broken } else { Split::Row { end, inner_lines } };
            }
            cell = end + 1;
        }
    }

    /// How many of `bytes`, which are whole lines, are whole rows.
    pub fn whole_rows(self, bytes: &[u8]) -> usize {
        let mut at = 0;
        let mut fields = Vec::new();
        while let Some(quote) = bytes.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
            let start = memchr::memrchr(b'\n', &bytes[at..at + quote]).map_or(at, |feed| at + feed + 1);
            let simple = self.split_simply(bytes, start, |_, _| {}).map(|end| Split::Row { end, inner_lines: 0 });
            at = match simple.unwrap_or_else(|| self.split_with_care(bytes, start, &mut fields)) {
                Split::Row { end, .. } => end + 1,
                Split::Broken => line_end(bytes, start) + 1,
                Split::Open => return start,
            };
        }
        bytes.len()
    }
}

impl Splitter for Dialect {
    fn split(&mut self, bytes: &[u8], has_ended: bool, max_record: usize, spans: &mut Vec<Range<usize>>) -> Taken {
        let lines = LineSplitter.split(bytes, has_ended, max_record, spans);
        if has_ended || lines.skips_rest_of_line || !self.has_quotes {
            return lines;
        }
        Taken::bytes(self.whole_rows(&bytes[..lines.length]))
    }
}

#[inline(always)]
fn may_be_boolean(first: u8, last: u8) -> bool {
    matches!(first | 0x20, b't' | b'f') & (last | 0x20 == b'e')
}

pub fn line_end(bytes: &[u8], start: usize) -> usize {
    memchr::memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |length| start + length)
}

#[test]
fn the_quick_split_agrees_with_the_careful_one() {
    let dialect = Dialect { separator: b',', has_quotes: true, max_record: 1 << 20, max_cells: 99 };
    let cells = [
        "",
        "a",
        " 12 ",
        "\"\"",
        "\"a,b\"",
        "\"twenty bytes of text\"",
        "twenty bytes of text",
        "\"a\"\"\"",
        "a\"",
        "\"a\"b",
        "\"\n\"",
    ];
    let (mut random, mut quick, mut careful) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    for round in 0..5_000 {
        let kinds = if round % 2 == 0 { 7 } else { cells.len() };
        let row: Vec<&str> = (0..random.usize(1..20)).map(|_| cells[random.usize(..kinds)]).collect();
        let text = row.join(",") + ["", "\n", "\r\n\"x"][round % 3];
        assert_eq!(
            dialect.split_row(text.as_bytes(), 0, &mut quick),
            dialect.split_with_care(text.as_bytes(), 0, &mut careful)
        );
        let texts = |fields: &[Field]| {
            fields.iter().map(|field| field.raw(&text).text().map(|cell| cell.to_owned())).collect::<Vec<_>>()
        };
        assert_eq!(texts(&quick), texts(&careful), "{text}");
    }
}
