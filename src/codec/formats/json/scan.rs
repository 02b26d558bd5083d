//! JSON's grammar: each function checks one piece and says where it ends.

use std::ops::Range;

use crate::codec::simd::{Block, byte_at, find};

pub const MAX_NESTING: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expected {
    Object,
    Value,
    Key,
    Colon,
    CommaOrBrace,
    CommaOrBracket,
    Digit,
    Escape,
    Quote,
    LessNesting,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub at: u32,
    pub expected: Expected,
}

pub type Scanned<T = usize> = Result<T, SyntaxError>;

#[cold]
pub fn syntax_error<T>(at: usize, expected: Expected) -> Scanned<T> {
    Err(SyntaxError { at: at as u32, expected })
}

/// Whether `text` is exactly one JSON object.
pub fn is_object(text: &str) -> bool {
    text.starts_with('{') && Scanner { text, spans_lines: true }.value(0, 0) == Ok(text.len())
}

#[derive(Clone, Copy)]
pub struct Scanner<'t> {
    pub text: &'t str,
    /// A line feed is white space, and not the end of the record.
    pub spans_lines: bool,
}

impl Scanner<'_> {
    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        byte_at(self.text.as_bytes(), at)
    }

    #[inline(always)]
    pub fn space(self, mut at: usize) -> usize {
        while let Some(&byte) = self.text.as_bytes().get(at)
            && byte <= b' '
            && (matches!(byte, b' ' | b'\t' | b'\r') || (byte == b'\n' && self.spans_lines))
        {
            at += 1;
        }
        at
    }

    /// From the opening quote to just past the closing one, and whether there were escapes.
    #[inline(always)]
    pub fn string(self, at: usize) -> Scanned<(usize, bool)> {
        let stop = find(self.text.as_bytes(), at + 1, Block::string_stops);
        if self.byte(stop) == b'"' { Ok((stop + 1, false)) } else { Ok((self.escaped_string(stop)?, true)) }
    }

    fn escaped_string(self, mut stop: usize) -> Scanned {
        loop {
            let length = match (self.byte(stop), self.byte(stop + 1)) {
                (b'"', _) => return Ok(stop + 1),
                (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => 2,
                (b'\\', b'u') if (2..6).all(|digit| self.byte(stop + digit).is_ascii_hexdigit()) => 6,
                (b'\\', _) => return syntax_error(stop + 1, Expected::Escape),
                _ => return syntax_error(stop, Expected::Quote),
            };
            stop = find(self.text.as_bytes(), stop + length, Block::string_stops);
        }
    }

    #[inline(always)]
    fn digits(self, at: usize) -> Scanned {
        match find(self.text.as_bytes(), at, Block::non_digits) {
            end if end > at => Ok(end),
            _ => syntax_error(at, Expected::Digit),
        }
    }

    #[inline(always)]
    pub fn number(self, at: usize) -> Scanned {
        let first = if self.byte(at) == b'-' { at + 1 } else { at };
        let mut end = self.digits(first)?;
        if self.byte(first) == b'0' {
            end = first + 1;
        }
        if self.byte(end) == b'.' {
            end = self.digits(end + 1)?;
        }
        if self.byte(end) | 0x20 == b'e' {
            end = self.digits(end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-')))?;
        }
        Ok(end)
    }

    /// `depth` is how many lists and objects are open around it.
    pub fn value(self, at: usize, depth: u32) -> Scanned {
        match self.byte(at) {
            b'"' => Ok(self.string(at)?.0),
            b'-' | b'0'..=b'9' => self.number(at),
            b'{' | b'[' if depth >= MAX_NESTING => syntax_error(at, Expected::LessNesting),
            b'{' => {
                let mut next = self.member(at, true)?;
                loop {
                    match next {
                        Next::End(end) => return Ok(end),
                        Next::Member { value, .. } => next = self.member(self.value(value, depth + 1)?, false)?,
                    }
                }
            }
            b'[' => {
                let mut next = self.item(at, true)?;
                loop {
                    match next {
                        NextItem::End(end) => return Ok(end),
                        NextItem::At(item) => next = self.item(self.value(item, depth + 1)?, false)?,
                    }
                }
            }
            b't' => self.word(at, "true"),
            b'f' => self.word(at, "false"),
            b'n' => self.word(at, "null"),
            _ => syntax_error(at, Expected::Value),
        }
    }

    fn word(self, at: usize, word: &str) -> Scanned {
        if !self.text.as_bytes()[at..].starts_with(word.as_bytes()) {
            return syntax_error(at, Expected::Value);
        }
        Ok(at + word.len())
    }

    /// From an object's `{`, if `first`, or else from the end of one of its values, to the next value.
    #[inline]
    pub fn member(self, at: usize, first: bool) -> Scanned<Next> {
        let mut at = self.space(at + usize::from(first));
        match self.byte(at) {
            b'}' => return Ok(Next::End(at + 1)),
            _ if first => {}
            b',' => at = self.space(at + 1),
            _ => return syntax_error(at, Expected::CommaOrBrace),
        }
        if self.byte(at) != b'"' {
            return syntax_error(at, Expected::Key);
        }
        let (end, escaped) = self.string(at)?;
        match self.space(end) {
            colon if self.byte(colon) == b':' => {
                Ok(Next::Member { key: at + 1..end - 1, escaped, value: self.space(colon + 1) })
            }
            other => syntax_error(other, Expected::Colon),
        }
    }

    /// As [`Scanner::member`], for a list.
    #[inline]
    pub fn item(self, at: usize, first: bool) -> Scanned<NextItem> {
        let at = self.space(at + usize::from(first));
        match self.byte(at) {
            b']' => Ok(NextItem::End(at + 1)),
            _ if first => Ok(NextItem::At(at)),
            b',' => Ok(NextItem::At(self.space(at + 1))),
            _ => syntax_error(at, Expected::CommaOrBracket),
        }
    }
}

pub enum Next {
    Member { key: Range<usize>, escaped: bool, value: usize },
    End(usize),
}

pub enum NextItem {
    At(usize),
    End(usize),
}

/// Appends what a checked string, without its quotes, stands for. Half a surrogate pair becomes U+FFFD.
pub fn unescape(text: &str, out: &mut String) {
    let bytes = text.as_bytes();
    out.reserve(text.len());
    let mut start = 0;
    loop {
        // JSON inside a string has an escape every few bytes, which is too soon for `memchr` to pay.
        let at = find(bytes, start, |block| block.any_of([b'\\', b'\n']));
        out.push_str(&text[start..at]);
        let Some(&letter) = bytes.get(at + 1) else { return };
        start = at + 2;
        match letter {
            b'u' => start = at + unescape_units(&text[at..], out),
            b'b' => out.push('\u{8}'),
            b'f' => out.push('\u{c}'),
            b'n' => out.push('\n'),
            b'r' => out.push('\r'),
            b't' => out.push('\t'),
            same => out.push(same.into()),
        }
    }
}

/// Appends what the `\uXXXX` escapes at the start of `text` stand for, and says how long they are.
fn unescape_units(text: &str, out: &mut String) -> usize {
    let mut rest = text;
    let units = std::iter::from_fn(|| {
        let (digits, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
        rest = after;
        u16::from_str_radix(digits, 16).ok()
    });
    out.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)));
    text.len() - rest.len()
}
