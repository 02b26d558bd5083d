//! Drives the generated parser, and carries on after an error.
//!
//! A mistake whose correction is certain, such as `&&` for `and`, is fixed in the tokens and the item is
//! parsed again, so that its other mistakes are found too. After any other, the item is skipped.

use lalrpop_util::ParseError;

use super::Diagnostics;
use super::grammar::StartParser;
use super::lexer::{Lexeme, Token, lex, lex_with_comments};
use super::nesting::{MAX_NESTING, TooDeep, too_deep};
use super::recovery::{Repair, Unexpected, starts_item};
use super::source_file::SourceFile;
use super::tree::{Comment, Expr, ExprKind, File, Item, ItemKind, Word};
use crate::event::Path;

/// An item with more tokens than this is not parsed again, which keeps parsing linear.
const MOST_TOKENS_REPARSED: usize = 10_000;

/// The whole tree of a file: the items that can be parsed, and all the comments.
pub fn parse_tree<'s>(file: u32, text: &'s str, diagnostics: &mut Diagnostics) -> File<'s> {
    let mut items = Vec::new();
    let comments = parse_file(file, text, diagnostics, &mut |item| items.push(item));
    File { items, comments }
}

/// Hands each item that can be parsed to `on_item`, as soon as it is complete. Returns the file's comments.
pub fn parse_file<'s>(
    file: u32,
    text: &'s str,
    diagnostics: &mut Diagnostics,
    on_item: &mut dyn FnMut(Item<'s>),
) -> Vec<Comment<'s>> {
    let file = SourceFile { number: file, text };
    let mut tokens = Vec::new();
    let mut comments = Vec::new();
    for (start, token, end) in lex_with_comments(text) {
        if token == Token::Comment {
            let Word { text, span } = file.word(start, end);
            comments.push(Comment { text, span });
        } else {
            tokens.push((start, token, end));
        }
    }
    let mut parser = Parser { file, tokens, item_start: 0, on_item };
    while !diagnostics.is_full() {
        match parser.parse_rest(diagnostics) {
            Ok(_) => break,
            Err(Failure::Repaired) => {}
            Err(Failure::At(index)) => parser.skip_item(index),
        }
    }
    comments
}

pub fn parse_expression<'s>(file: u32, text: &'s str, diagnostics: &mut Diagnostics) -> Option<Expr<'s>> {
    let mut tokens = lex(text);
    tokens.insert(0, (0, Token::LoneExpression, 0));
    let mut parser = Parser { file: SourceFile { number: file, text }, tokens, item_start: 0, on_item: &mut drop };
    loop {
        match parser.parse_rest(diagnostics) {
            Ok(expression) => return expression,
            Err(Failure::Repaired) if !diagnostics.is_full() => {}
            Err(_) => return None,
        }
    }
}

/// The grammar's names for the tokens that can come after these of `text`. Empty if those do not parse.
///
/// The list in the parser's own error is incomplete if the bad token made it reduce, so this parses with `Invalid`
/// there, which never does.
pub fn expected_after(text: &str, tokens: &[Lexeme]) -> Vec<String> {
    const END: Lexeme = (u32::MAX, Token::Invalid, u32::MAX);
    if is_too_deep(tokens) {
        return Vec::new();
    }
    let tokens = tokens.iter().copied().chain([END]);
    match StartParser::new().parse(SourceFile { number: 0, text }, &mut drop, tokens.map(Ok)) {
        Err(ParseError::UnrecognizedToken { token: END, expected }) => {
            expected.iter().map(|terminal| terminal.trim_matches('"').to_owned()).collect()
        }
        _ => Vec::new(),
    }
}

fn is_too_deep(tokens: &[Lexeme]) -> bool {
    let mut depth = Depth::default();
    tokens.iter().any(|&(_, token, _)| depth.add(token).is_err())
}

/// Of brackets. A deeper tree would overflow the stack.
#[derive(Default)]
struct Depth(usize);

impl Depth {
    fn add(&mut self, token: Token) -> Result<(), TooDeep> {
        match token {
            Token::OpenParen | Token::OpenBracket => self.0 += 1,
            Token::CloseParen | Token::CloseBracket => self.0 = self.0.saturating_sub(1),
            _ => {}
        }
        // The checker applies the exact limits: this allows the deepest expression in the deepest pattern.
        if self.0 > 2 * MAX_NESTING + 1 { Err(TooDeep) } else { Ok(()) }
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("a path is a field's name, or names joined by dots, as in `source.ip`")]
pub struct NotAPath;

/// A path given outside a rule, as by a flag. There, `@timestamp` and `Start Time` need no backticks.
pub fn parse_path(text: &str) -> Result<Path, NotAPath> {
    if let Some(Expr { kind: ExprKind::Path(path), span }) = parse_expression(0, text, &mut Diagnostics::default())
        && span.range().len() == text.len()
        && let Some(field) = path.field()
    {
        return Ok(field);
    }
    if text.is_empty() || text.contains('`') {
        return Err(NotAPath);
    }
    Ok(Path::name(text))
}

struct Parser<'s, 'f> {
    file: SourceFile<'s>,
    tokens: Vec<Lexeme>,
    /// The index of the first token of the first item that is not yet finished.
    item_start: usize,
    on_item: &'f mut dyn FnMut(Item<'s>),
}

enum Failure {
    /// The tokens have been corrected, and the item can be parsed again.
    Repaired,
    /// The token with this index does not fit.
    At(usize),
}

impl<'s> Parser<'s, '_> {
    /// Parses to the end of the text, or to the next error, which it reports.
    fn parse_rest(&mut self, diagnostics: &mut Diagnostics) -> Result<Option<Expr<'s>>, Failure> {
        let mut next_token = self.item_start;
        let mut depth = Depth::default();
        let tokens = self.tokens[self.item_start..].iter().map(|&(start, token, end)| {
            next_token += 1;
            depth.add(token).map(|()| (start, token, end))
        });
        let mut last_item_end = None;
        let mut on_item = |item: Item<'s>| {
            last_item_end = Some(item.span.end);
            (self.on_item)(item);
        };
        let error = match StartParser::new().parse(self.file, &mut on_item, tokens) {
            Ok(expression) => return Ok(expression),
            Err(error) => error,
        };
        if let Some(end) = last_item_end {
            self.item_start = self.tokens.partition_point(|&(start, ..)| start < end);
        }
        match error {
            ParseError::User { error: TooDeep } => {
                let (start, _, end) = self.tokens[next_token - 1];
                diagnostics.push(too_deep("pattern or expression", self.file.span(start, end)));
                Err(Failure::At(next_token - 1))
            }
            ParseError::UnrecognizedEof { .. } => Err(self.report_unexpected(next_token, diagnostics)),
            _ => Err(self.report_unexpected(next_token - 1, diagnostics)),
        }
    }

    /// Reports that the token at `index` does not fit, and repairs the tokens if it can.
    fn report_unexpected(&mut self, index: usize, diagnostics: &mut Diagnostics) -> Failure {
        let expected = expected_after(self.file.text, &self.tokens[self.item_start..index]);
        let index_in_item = index - self.item_start;
        let unexpected = Unexpected {
            file: self.file,
            tokens: &self.tokens[self.item_start..],
            index: index_in_item,
            expected: expected.iter().map(String::as_str).collect(),
        };
        let (diagnostic, repair) = unexpected.explain();
        diagnostics.push(diagnostic);
        match repair {
            Some(repair) if index_in_item <= MOST_TOKENS_REPARSED => {
                self.apply(repair);
                Failure::Repaired
            }
            _ => Failure::At(index),
        }
    }

    fn apply(&mut self, Repair { replaced, with }: Repair) {
        let replaced = self.item_start + replaced.start..self.item_start + replaced.end;
        let (start, ..) = self.tokens[replaced.start];
        let end = self.tokens[replaced.clone()].last().map_or(start, |&(.., end)| end);
        self.tokens.splice(replaced, with.map(|token| (start, token, end)));
    }

    /// Moves on to the next item. That may start one token before the error: after a `->` with no step, `rule` is taken
    /// for the name of a type.
    fn skip_item(&mut self, error_index: usize) {
        if let [(_, Token::Let, _), (start, Token::Constant | Token::Name, end), ..] = self.tokens[self.item_start..] {
            let name = self.file.word(start, end);
            (self.on_item)(Item { kind: ItemKind::BrokenLet(name), span: name.span });
        }
        let own_keywords = if matches!(self.tokens.get(self.item_start), Some((_, Token::Private, _))) { 2 } else { 1 };
        let earliest = (self.item_start + own_keywords).max(error_index.saturating_sub(1));
        let next = (earliest..self.tokens.len()).find(|&index| starts_item(&self.tokens[index..]));
        self.item_start = next.unwrap_or(self.tokens.len());
    }
}
