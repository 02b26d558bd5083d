//! Drives the generated parser, and carries on after an error.
//!
//! A mistake whose remedy is certain, such as `&&` for `and`, is fixed in the tokens and the item is
//! parsed again, so that its other mistakes are found too. After any other, the item is skipped.

use lalrpop_util::ParseError;

use super::grammar::StartParser;
use super::lexer::{Lexeme, Token, lex};
use super::tree::{Expr, ExprKind, Item, ItemKind, Word};
use super::unexpected::{Repair, Unexpected};
use super::{Diagnostic, Diagnostics, Span};
use crate::event::{Path, PathStep};

/// How deep a pattern may nest, and how deep an expression.
pub const MAX_NESTING: usize = 64;

/// An item with more tokens than this is not parsed again, which keeps parsing linear.
const MOST_TOKENS_REPARSED: usize = 10_000;

pub fn too_deep(what: &str, span: Span) -> Diagnostic {
    Diagnostic::error(format!("this {what} is nested deeper than the limit of {MAX_NESTING}"), span)
        .help("drop the brackets that it does not need, or split the rule into a `private rule` and one that reads it")
}

/// The file being parsed.
#[derive(Clone, Copy)]
pub struct Cursor<'s> {
    pub file: u32,
    pub text: &'s str,
}

impl<'s> Cursor<'s> {
    pub fn span(self, start: u32, end: u32) -> Span {
        Span { file: self.file, start, end }
    }

    pub fn word(self, start: u32, end: u32) -> Word<'s> {
        let span = self.span(start, end);
        Word { text: &self.text[span.range()], span }
    }
}

/// Brackets so deep that even dropping their tree could overflow the stack.
pub struct TooDeep;

/// Hands each item that can be parsed to `finished`.
pub fn parse_file<'s>(file: u32, text: &'s str, diagnostics: &mut Diagnostics, finished: &mut dyn FnMut(Item<'s>)) {
    let mut parser = Parser { at: Cursor { file, text }, tokens: lex(text), from: 0, finished };
    while !diagnostics.is_full() {
        let Err(failure) = parser.attempt(diagnostics) else { break };
        if !failure.repaired {
            parser.skip_item(failure.at);
        }
    }
}

pub fn parse_expression<'s>(file: u32, text: &'s str, diagnostics: &mut Diagnostics) -> Option<Expr<'s>> {
    let mut tokens = lex(text);
    tokens.insert(0, (0, Token::LoneExpression, 0));
    let mut parser = Parser { at: Cursor { file, text }, tokens, from: 0, finished: &mut drop };
    loop {
        match parser.attempt(diagnostics) {
            Ok(expression) => return expression,
            Err(failure) if failure.repaired && !diagnostics.is_full() => {}
            Err(_) => return None,
        }
    }
}

/// A path given outside a rule, as by a flag. There, `@timestamp` and `Start Time` need no backticks.
pub fn parse_path(text: &str) -> Result<Path, String> {
    if let Some(Expr { kind: ExprKind::Path(path), span }) = parse_expression(0, text, &mut Diagnostics::default())
        && span.range().len() == text.len()
        && let Some(field) = path.field(0)
    {
        return Ok(field);
    }
    if text.is_empty() || text.contains('`') {
        return Err("a path is a field's name, or names joined by dots, as in `source.ip`".into());
    }
    Ok(Path(vec![PathStep::Name(text.to_owned())]))
}

struct Parser<'s, 'f> {
    at: Cursor<'s>,
    tokens: Vec<Lexeme>,
    /// The first token of the first item that is not yet finished.
    from: usize,
    finished: &'f mut dyn FnMut(Item<'s>),
}

struct Failure {
    /// The token that did not fit.
    at: usize,
    repaired: bool,
}

impl<'s> Parser<'s, '_> {
    /// Parses to the end of the text, or to the next error, which it reports.
    fn attempt(&mut self, diagnostics: &mut Diagnostics) -> Result<Option<Expr<'s>>, Failure> {
        let (mut taken, mut depth, mut finished_to) = (self.from, 0_usize, None);
        let tokens = self.tokens[self.from..].iter().map(|&lexeme| {
            taken += 1;
            match lexeme.1 {
                Token::OpenParen | Token::OpenBracket => depth += 1,
                Token::CloseParen | Token::CloseBracket => depth = depth.saturating_sub(1),
                _ => {}
            }
            // The checker applies the exact limits: this allows the deepest expression in the deepest pattern.
            if depth > 2 * MAX_NESTING + 1 { Err(TooDeep) } else { Ok(lexeme) }
        });
        let mut finished = |item: Item<'s>| {
            finished_to = Some(item.span.end);
            (self.finished)(item);
        };
        let error = match StartParser::new().parse(self.at, &mut finished, tokens) {
            Ok(expression) => return Ok(expression),
            Err(error) => error,
        };
        if let Some(end) = finished_to {
            self.from = self.tokens.partition_point(|&(start, ..)| start < end);
        }
        let at = match error {
            ParseError::UnrecognizedEof { .. } => taken,
            ParseError::User { error: TooDeep } => {
                let (start, _, end) = self.tokens[taken - 1];
                diagnostics.push(too_deep("pattern or expression", self.at.span(start, end)));
                return Err(Failure { at: taken - 1, repaired: false });
            }
            _ => taken - 1,
        };
        let expected = self.expected_at(at);
        let expected = expected.iter().map(|terminal| terminal.trim_matches('"')).collect();
        let unexpected = Unexpected { at: self.at, tokens: &self.tokens[self.from..], index: at - self.from, expected };
        let (diagnostic, repair) = unexpected.explain();
        diagnostics.push(diagnostic);
        let repair = repair.filter(|_| at - self.from <= MOST_TOKENS_REPARSED);
        let repaired = repair.map(|repair| self.apply(repair)).is_some();
        Err(Failure { at, repaired })
    }

    /// The parser's own list misses what it ruled out by reducing on the bad token. It never reduces on `Invalid`.
    fn expected_at(&self, error: usize) -> Vec<String> {
        let tokens = self.tokens[self.from..error].iter().copied().chain([(0, Token::Invalid, 0)]);
        match StartParser::new().parse(self.at, &mut drop, tokens.map(Ok)) {
            Err(ParseError::UnrecognizedToken { expected, .. }) => expected,
            _ => Vec::new(),
        }
    }

    fn apply(&mut self, Repair { replaced, with }: Repair) {
        let replaced = self.from + replaced.start..self.from + replaced.end;
        let start = self.tokens[replaced.start].0;
        let end = self.tokens[replaced.clone()].last().map_or(start, |&(.., end)| end);
        self.tokens.splice(replaced, with.map(|token| (start, token, end)));
    }

    /// Moves on to the next item. The error may have come a little way into it, as after a `->` with no step.
    fn skip_item(&mut self, error: usize) {
        if let [(_, Token::Let, _), (start, Token::Constant | Token::Name, end), ..] = self.tokens[self.from..] {
            let name = self.at.word(start, end);
            (self.finished)(Item { kind: ItemKind::BrokenLet(name), span: name.span });
        }
        let own_keywords = if matches!(self.tokens.get(self.from), Some((_, Token::Private, _))) { 2 } else { 1 };
        let earliest = (self.from + own_keywords).max(error.saturating_sub(1));
        let next = (earliest..self.tokens.len()).find(|&index| starts_item(&self.tokens[index..]));
        self.from = next.unwrap_or(self.tokens.len());
    }
}

pub(super) fn starts_item(tokens: &[Lexeme]) -> bool {
    let token = |index: usize| tokens.get(index).map(|&(_, token, _)| token);
    let after_name = || (2..16).step_by(2).filter_map(token).find(|&token| token != Token::Dot);
    match (token(0), token(1)) {
        (Some(Token::Private), Some(Token::Rule))
        | (Some(Token::Let), Some(Token::Constant))
        | (Some(Token::Input), Some(Token::OpenBrace)) => true,
        (Some(Token::Rule), Some(Token::Name)) => matches!(after_name(), Some(Token::By | Token::OpenBrace)),
        (Some(Token::Event), Some(Token::Name)) => after_name() == Some(Token::Where),
        _ => false,
    }
}
