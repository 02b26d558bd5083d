//! Between byte offsets and an editor's lines and columns.

/// Both count from 0. The column is in UTF-16 code units, which every editor can use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// For a text whose lines end in `\n`.
pub struct LineIndex {
    line_starts: Vec<u32>,
    /// After each character that is not ASCII: the offset, and how many more bytes than code units there have been.
    wide_characters: Vec<(u32, u32)>,
}

impl LineIndex {
    pub fn new(text: &str) -> LineIndex {
        let mut index = LineIndex { line_starts: vec![0], wide_characters: Vec::new() };
        let mut excess = 0;
        for (offset, character) in text.char_indices() {
            let end = (offset + character.len_utf8()) as u32;
            if character == '\n' {
                index.line_starts.push(end);
            } else if !character.is_ascii() {
                excess += (character.len_utf8() - character.len_utf16()) as u32;
                index.wide_characters.push((end, excess));
            }
        }
        index
    }

    pub fn position(&self, offset: u32) -> Position {
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        Position { line: line as u32, column: self.code_units(offset) - self.code_units(self.line_starts[line]) }
    }

    fn code_units(&self, offset: u32) -> u32 {
        let before = self.wide_characters.partition_point(|&(end, _)| end <= offset);
        offset - self.wide_characters[..before].last().map_or(0, |&(_, excess)| excess)
    }

    /// A position past the end of its line, or of the text, is that end.
    pub fn offset(&self, text: &str, Position { line, column }: Position) -> u32 {
        let Some(&start) = self.line_starts.get(line as usize) else { return text.len() as u32 };
        let (mut offset, mut code_units) = (start, 0);
        for character in text[start as usize..].chars() {
            code_units += character.len_utf16() as u32;
            if character == '\n' || code_units > column {
                break;
            }
            offset += character.len_utf8() as u32;
        }
        offset
    }
}
