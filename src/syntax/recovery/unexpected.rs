//! A token that does not fit the grammar, with the tokens around it and those that would have fitted.

use std::ops::Range;

use crate::syntax::lexer::{Lexeme, Token};
use crate::syntax::source_file::SourceFile;
use crate::syntax::{Diagnostic, Span, quote};

pub struct Unexpected<'s, 't> {
    pub file: SourceFile<'s>,
    /// From the start of the item.
    pub tokens: &'t [Lexeme],
    /// Of the token that does not fit. At the end of the text it is past the last one.
    pub index: usize,
    /// The grammar's names for the tokens that would have fitted.
    pub expected: Vec<&'t str>,
}

/// A change to the tokens that makes them what their writer surely meant.
pub struct Repair {
    pub replaced: Range<usize>,
    pub with: Option<Token>,
}

pub type Explanation = (Diagnostic, Option<Repair>);

impl<'s> Unexpected<'s, '_> {
    /// The token `offset` places after the one that does not fit.
    fn lexeme(&self, offset: isize) -> Option<Lexeme> {
        self.tokens.get(self.index.checked_add_signed(offset)?).copied()
    }

    pub fn token(&self, offset: isize) -> Option<Token> {
        self.lexeme(offset).map(|(_, token, _)| token)
    }

    /// Past the last token, the place just after it.
    pub fn span(&self, offset: isize) -> Span {
        let end = self.tokens.last().map_or(0, |&(.., end)| end);
        self.lexeme(offset).map_or(self.file.span(end, end), |(start, _, end)| self.file.span(start, end))
    }

    pub fn text(&self, offset: isize) -> &'s str {
        &self.file.text[self.span(offset).range()]
    }

    pub fn expects(&self, terminal: &str) -> bool {
        self.expected.contains(&terminal)
    }

    /// Replaces the tokens at these offsets.
    pub fn repair(&self, offsets: Range<isize>, with: Option<Token>) -> Option<Repair> {
        let index = |offset| self.index.saturating_add_signed(offset);
        Some(Repair { replaced: index(offsets.start)..index(offsets.end), with })
    }

    pub fn error(&self, offset: isize, message: impl Into<String>, help: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message, self.span(offset)).help(help)
    }

    /// An error whose remedy is to write `text` in the place of the token.
    pub fn error_for(&self, offset: isize, message: impl Into<String>, text: &str) -> Diagnostic {
        Diagnostic::error(message, self.span(offset)).write(text)
    }

    /// An error whose remedy is to remove the token.
    pub fn stray(&self, offset: isize, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message, self.span(offset)).remove()
    }

    /// The empty span just after the token.
    pub fn after(&self, offset: isize) -> Span {
        Span { start: self.span(offset).end, ..self.span(offset) }
    }

    /// The token that does not fit, as a message names it.
    pub fn found(&self) -> String {
        match self.text(0).chars().next() {
            None => "the end of the text".into(),
            Some(odd) if self.token(0) == Some(Token::Invalid) && !odd.is_ascii_graphic() => {
                format!("{} (U+{:04X})", quote(self.text(0)), odd as u32)
            }
            Some(_) => quote(self.text(0)),
        }
    }
}

/// Whether the tokens are surely the start of an item. Keywords can also be names, so it looks ahead.
pub fn starts_item(tokens: &[Lexeme]) -> bool {
    let token = |index: usize| tokens.get(index).map(|&(_, token, _)| token);
    // The token after a name such as `a.b.c`.
    let after_name = || (2..16).step_by(2).filter_map(token).find(|&token| token != Token::Dot);
    match (token(0), token(1)) {
        (Some(Token::Private), Some(Token::Rule))
        | (Some(Token::Let), Some(Token::Constant))
        | (Some(Token::Input), Some(Token::OpenBrace)) => true,
        (Some(Token::Rule | Token::Table), Some(Token::Name)) => {
            matches!(after_name(), Some(Token::By | Token::OpenBrace))
        }
        (Some(Token::Event), Some(Token::Name)) => after_name() == Some(Token::Where),
        _ => false,
    }
}
