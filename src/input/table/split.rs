//! The cells of one row of CSV.

use crate::input::raw::Raw;
use crate::input::simd::{Block, LANES, byte_at, find};

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Quoted,
    Doubled,
}

#[derive(Clone, Copy)]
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
    pub fn starts_with_a_digit(self, text: &str) -> bool {
        byte_at(text.as_bytes(), self.start as usize).is_ascii_digit()
    }

    /// Spaces around it are no part of it, unless they are inside its quotes.
    #[inline(always)]
    pub fn raw(self, text: &str) -> Raw<'_> {
        let cell = &text[self.start as usize..self.end as usize];
        let (block, length) = (Block::at(text.as_bytes(), self.start as usize), cell.len());
        match (cell.as_bytes(), self.quoting == Quoting::Doubled) {
            ([b'1'..=b'9', ..], _) if (block.non_digits() | 1 << LANES).trailing_zeros() as usize == length => {
                Raw::Int(block.integer(length))
            }
            ([first @ b'A'..=b'z', .., last @ b'!'..=255], false) if !may_be_boolean(*first, *last) => Raw::Text(cell),
            _ => self.uncommon(cell),
        }
    }

    #[inline(always)]
    fn uncommon(self, cell: &str) -> Raw<'_> {
        match (self.quoting, if self.quoting == Quoting::None { cell.trim_ascii() } else { cell }) {
            (_, "") => Raw::Missing,
            (Quoting::Doubled, cell) => Raw::Doubled(cell),
            (_, cell) => Raw::Tabular(cell),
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
    pub max_record: usize,
    /// A row that spans lines is broken if it has more cells than this.
    pub max_cells: usize,
}

impl Dialect {
    #[inline(always)]
    pub fn split(self, bytes: &[u8], start: usize, fields: &mut Vec<Field>) -> Split {
        fields.clear();
        let (mut block_start, mut cell) = (start, start);
        loop {
            let block = Block::at(bytes, block_start);
            let stops = block.any_of([b'\n', b'"']);
            let mut separators = block.any_of([self.separator]) & (stops ^ stops.wrapping_sub(1));
            while separators != 0 {
                let end = block_start + separators.trailing_zeros() as usize;
                fields.push(Field::new(cell, end, Quoting::None));
                (cell, separators) = (end + 1, separators & (separators - 1));
            }
            if stops != 0 {
                let end = block_start + stops.trailing_zeros() as usize;
                if byte_at(bytes, end) == b'"' {
                    return self.split_with_quotes(bytes, start, cell, fields);
                }
                fields.push(Field::new(cell, end, Quoting::None));
                return Split::Row { end, inner_lines: 0 };
            }
            block_start += LANES;
        }
    }

    /// A quote opens a cell only at its start, and closes it only at its end.
    fn split_with_quotes(self, bytes: &[u8], start: usize, mut cell: usize, fields: &mut Vec<Field>) -> Split {
        let past_padding = |at: usize| at + bytes[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\r')).count();
        let cell_end = |at: usize| find(bytes, at, |block| block.any_of([self.separator, b'\n']));
        let mut inner_lines = 0;
        loop {
            let open = past_padding(cell);
            let (field, end) = if byte_at(bytes, open) == b'"' {
                let (mut close, mut quoting, lines_before) = (open + 1, Quoting::Quoted, inner_lines);
                loop {
                    close = find(bytes, close, |block| block.any_of([b'"', b'\n']));
                    match (bytes.get(close), byte_at(bytes, close + 1)) {
                        (Some(b'"'), b'"') => (close, quoting) = (close + 2, Quoting::Doubled),
                        (Some(b'"'), _) => break,
                        _ if close - start > self.max_record || fields.len() >= self.max_cells => return Split::Broken,
                        (Some(_), _) => (close, inner_lines) = (close + 1, inner_lines + 1),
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
        let (mut at, mut fields) = (0, Vec::new());
        while let Some(quote) = bytes.get(at..).and_then(|rest| memchr::memchr(b'"', rest)) {
            let start = memchr::memrchr(b'\n', &bytes[at..at + quote]).map_or(at, |feed| at + feed + 1);
            at = match self.split(bytes, start, &mut fields) {
                Split::Row { end, .. } => end + 1,
                Split::Broken => line_end(bytes, start) + 1,
                Split::Open => return start,
            };
        }
        bytes.len()
    }
}

#[inline(always)]
fn may_be_boolean(first: u8, last: u8) -> bool {
    matches!(first | 0x20, b't' | b'f') & (last | 0x20 == b'e')
}

pub fn line_end(bytes: &[u8], start: usize) -> usize {
    memchr::memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |length| start + length)
}
