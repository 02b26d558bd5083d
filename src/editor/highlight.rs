//! What each token is, for an editor to colour it.

use super::Analysis;
use super::names::Symbol;
use crate::syntax::{Span, Token, keyword, lex_with_comments};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Highlight {
    Comment,
    Keyword,
    Operator,
    Number,
    Text,
    Type,
    Constant,
    Label,
    Field,
    Function,
}

impl Analysis {
    /// In the order of the text. No span has more than one line.
    pub fn highlights(&self, file: u32) -> Vec<(Span, Highlight)> {
        let mut highlights = Vec::new();
        for (start, token, end) in lex_with_comments(self.sources.text(file)) {
            let span = Span { file, start, end };
            let Some(highlight) = self.highlight(span, token) else { continue };
            let mut start = start;
            for line in self.sources.snippet(span).split('\n') {
                let end = start + line.len() as u32;
                if end > start {
                    highlights.push((Span { file, start, end }, highlight));
                }
                start = end + 1;
            }
        }
        highlights
    }

    fn highlight(&self, span: Span, token: Token) -> Option<Highlight> {
        use Token::*;
        Some(match (token, self.names.of_token(span).map(|name| &name.symbol)) {
            (Comment, _) => Highlight::Comment,
            (_, Some(Symbol::Type(_))) => Highlight::Type,
            (_, Some(Symbol::Constant(_))) => Highlight::Constant,
            (_, Some(Symbol::Label { .. })) => Highlight::Label,
            (_, Some(Symbol::Field { .. })) => Highlight::Field,
            (_, Some(Symbol::Function(_))) => Highlight::Function,
            (_, Some(Symbol::Word)) => Highlight::Keyword,
            (Number | Duration, _) => Highlight::Number,
            (Text, _) => Highlight::Text,
            _ if keyword(self.sources.snippet(span)).is_some() => Highlight::Keyword,
            (Name | Invalid | Comma | Dot | Colon, _) => return None,
            (OpenParen | CloseParen | OpenBracket | CloseBracket | OpenBrace | CloseBrace, _) => return None,
            _ => Highlight::Operator,
        })
    }
}
