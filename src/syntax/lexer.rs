//! Rule text to tokens. Lexing never fails: what is not a token is `Invalid`, for the parser to report.

use logos::{Lexer, Logos};
use unicode_ident::{is_xid_continue, is_xid_start};

use super::literal::is_duration;

/// Tokens of unbounded length are finished by callbacks, which keeps the generated code small.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[\s\u{feff}]")]
pub enum Token {
    #[regex(r"[A-Za-z_]|[^\x00-\x7f\s\u{feff}]", word)]
    #[token("`", |lexer| quoted(lexer, '`', Token::Name))]
    Name,
    #[token("$", constant)]
    Constant,
    #[regex("[0-9]", number)]
    Number,
    Duration,
    #[token("\"", escaped_text)]
    #[token("'", |lexer| quoted(lexer, '\'', Token::Text))]
    Text,

    /// From `#` to the end of the line. The parser never sees it.
    #[token("#", comment)]
    Comment,

    /// With other languages' operators and comments, each as one token, so that an error can name them.
    #[regex(r"&&|\|\||===|!==|<>|=>|=<|=~|!~|-->|:=")]
    #[token("//", invalid_to_end_of_line)]
    #[token("/*", block_comment)]
    Invalid,
    /// Never lexed: it is put first to tell the parser that one expression follows.
    LoneExpression,

    Input,
    Event,
    Let,
    Rule,
    Private,
    Table,
    From,
    Keep,
    By,
    Match,
    Select,
    Report,
    Suppress,
    Until,
    Quiet,
    Emit,
    Within,
    Unless,
    Where,
    Wait,
    For,
    Per,
    Every,
    Any,
    Not,
    And,
    Or,
    In,
    Matches,
    Like,
    Ilike,
    True,
    False,
    Null,

    #[token("->")]
    Arrow,
    #[token(";")]
    Semicolon,
    #[token("|")]
    Bar,
    #[token("&")]
    Ampersand,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(".")]
    Dot,
    #[token(":")]
    Colon,
    #[token("=")]
    Assign,
    #[token("==")]
    Equal,
    #[token("!=")]
    NotEqual,
    #[token("<")]
    Less,
    #[token("<=")]
    LessOrEqual,
    #[token(">")]
    Greater,
    #[token(">=")]
    GreaterOrEqual,
    #[token("??")]
    Default,
    #[token("?")]
    Question,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
}

/// A token between its first byte and the byte after its last.
pub type Lexeme = (u32, Token, u32);

/// A piece of a rule without its comments, and with one space wherever it had any between tokens.
pub fn one_line(text: &str) -> String {
    let mut line = String::new();
    let mut last_end = 0;
    for (start, _, end) in lex(text) {
        if start > last_end && !line.is_empty() {
            line.push(' ');
        }
        line += &text[start as usize..end as usize];
        last_end = end;
    }
    line
}

/// The tokens, without the comments.
pub fn lex(text: &str) -> Vec<Lexeme> {
    lex_with_comments(text).filter(|&(_, token, _)| token != Token::Comment).collect()
}

/// A name as a rule has to write it, which may be in backticks. `None` if it cannot be written.
#[cfg(feature = "server")]
pub fn spell_name(name: &str) -> Option<String> {
    let is_one_name = |text: &String| matches!(lex(text)[..], [(0, Token::Name, end)] if end as usize == text.len());
    [name.into(), format!("`{name}`")].into_iter().find(is_one_name).filter(|_| !name.contains('`'))
}

/// A type or a field as a rule has to write it: in backticks, unless it is plain words with dots between.
pub fn spell_dotted(name: &str) -> String {
    if name.split('.').all(is_word) { name.into() } else { format!("`{name}`") }
}

/// Everything in the text but white space.
pub fn lex_with_comments(text: &str) -> impl Iterator<Item = Lexeme> {
    let tokens = Token::lexer(text).spanned();
    tokens.map(|(token, span)| (span.start as u32, token.unwrap_or(Token::Invalid), span.end as u32))
}

pub fn keyword(word: &str) -> Option<Token> {
    Some(match word {
        "input" => Token::Input,
        "event" => Token::Event,
        "let" => Token::Let,
        "rule" => Token::Rule,
        "private" => Token::Private,
        "table" => Token::Table,
        "from" => Token::From,
        "keep" => Token::Keep,
        "by" => Token::By,
        "match" => Token::Match,
        "select" => Token::Select,
        "report" => Token::Report,
        "suppress" => Token::Suppress,
        "until" => Token::Until,
        "quiet" => Token::Quiet,
        "emit" => Token::Emit,
        "within" => Token::Within,
        "unless" => Token::Unless,
        "where" => Token::Where,
        "wait" => Token::Wait,
        "for" => Token::For,
        "per" => Token::Per,
        "every" => Token::Every,
        "any" => Token::Any,
        "not" => Token::Not,
        "and" => Token::And,
        "or" => Token::Or,
        "in" => Token::In,
        "matches" => Token::Matches,
        "like" => Token::Like,
        "ilike" => Token::Ilike,
        "true" => Token::True,
        "false" => Token::False,
        "null" => Token::Null,
        _ => return None,
    })
}

/// Whether `name` can be written without backticks.
pub fn is_word(name: &str) -> bool {
    name.starts_with(|first| first == '_' || is_xid_start(first)) && name.chars().all(is_xid_continue)
}

fn bump_while(lexer: &mut Lexer<'_, Token>, wanted: impl Fn(char) -> bool) {
    let rest = lexer.remainder();
    lexer.bump(rest.find(|character| !wanted(character)).unwrap_or(rest.len()));
}

fn invalid_to_end_of_line(lexer: &mut Lexer<'_, Token>) -> Token {
    bump_while(lexer, |character| character != '\n');
    Token::Invalid
}

/// The line end, `\n` or `\r\n`, is not part of a comment.
fn comment(lexer: &mut Lexer<'_, Token>) {
    let line = lexer.remainder().lines().next().unwrap_or_default();
    lexer.bump(line.len());
}

fn block_comment(lexer: &mut Lexer<'_, Token>) -> Token {
    let rest = lexer.remainder();
    lexer.bump(rest.find("*/").map_or(rest.len(), |end| end + 2));
    Token::Invalid
}

pub const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

fn word(lexer: &mut Lexer<'_, Token>) -> Token {
    if lexer.slice().starts_with(CURLY_QUOTES) {
        let closes = |character| CURLY_QUOTES.contains(&character) || character == '"';
        bump_while(lexer, |character| !closes(character) && character != '\n');
        if let Some(next) = lexer.remainder().chars().next()
            && closes(next)
        {
            lexer.bump(next.len_utf8());
        }
        return Token::Invalid;
    }
    if !is_word(lexer.slice()) {
        return Token::Invalid;
    }
    bump_while(lexer, is_xid_continue);
    keyword(lexer.slice()).unwrap_or(Token::Name)
}

fn constant(lexer: &mut Lexer<'_, Token>) -> Token {
    bump_while(lexer, is_xid_continue);
    if is_word(&lexer.slice()[1..]) { Token::Constant } else { Token::Invalid }
}

/// Takes everything that touches the digits, so that `5min` and `10.0.0.1` are each one bad token.
fn number(lexer: &mut Lexer<'_, Token>) -> Token {
    bump_while(lexer, is_xid_continue);
    while let [b'.', b'0'..=b'9', ..] = lexer.remainder().as_bytes() {
        lexer.bump(1);
        bump_while(lexer, is_xid_continue);
    }
    let text = lexer.slice();
    if text.replacen('.', "", 1).bytes().all(|byte| byte.is_ascii_digit()) {
        Token::Number
    } else if is_duration(text) {
        Token::Duration
    } else {
        Token::Invalid
    }
}

/// A 'text' or a `name`, which have no escapes. A text may run over several lines, and a name may not be empty.
fn quoted(lexer: &mut Lexer<'_, Token>, quote: char, token: Token) -> Token {
    let rest = lexer.remainder();
    match rest.find(|character| character == quote || (character == '\n' && token == Token::Name)) {
        Some(end) if rest[end..].starts_with(quote) => {
            lexer.bump(end + 1);
            if end == 0 && token == Token::Name { Token::Invalid } else { token }
        }
        _ => invalid_to_end_of_line(lexer),
    }
}

fn escaped_text(lexer: &mut Lexer<'_, Token>) -> Token {
    let mut escaped = false;
    for (offset, byte) in lexer.remainder().bytes().enumerate() {
        if byte == b'\n' {
            break;
        }
        if byte == b'"' && !escaped {
            lexer.bump(offset + 1);
            return Token::Text;
        }
        escaped = byte == b'\\' && !escaped;
    }
    invalid_to_end_of_line(lexer)
}
