//! The file being parsed, which turns the offsets of tokens into spans and text.

use super::Span;
use super::tree::Word;

#[derive(Clone, Copy)]
pub struct SourceFile<'s> {
    pub number: u32,
    pub text: &'s str,
}

impl<'s> SourceFile<'s> {
    pub fn span(self, start: u32, end: u32) -> Span {
        Span { file: self.number, start, end }
    }

    pub fn word(self, start: u32, end: u32) -> Word<'s> {
        let span = self.span(start, end);
        Word { text: &self.text[span.range()], span }
    }
}
