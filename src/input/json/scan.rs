//! JSON's grammar: each function checks one piece and says where it ends.

use crate::input::simd::{Block, byte_at, find};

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
pub struct Flaw {
    pub at: u32,
    pub expected: Expected,
}

pub type Scanned<T = usize> = Result<T, Flaw>;

#[cold]
pub fn flaw<T>(at: usize, expected: Expected) -> Scanned<T> {
    Err(Flaw { at: at as u32, expected })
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
                (b'\\', _) => return flaw(stop + 1, Expected::Escape),
                _ => return flaw(stop, Expected::Quote),
            };
            stop = find(self.text.as_bytes(), stop + length, Block::string_stops);
        }
    }

    #[inline(always)]
    fn digits(self, at: usize) -> Scanned {
        match find(self.text.as_bytes(), at, Block::non_digits) {
            end if end > at => Ok(end),
            _ => flaw(at, Expected::Digit),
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
        let word = |word: &str| match self.text.as_bytes()[at..].starts_with(word.as_bytes()) {
            true => Ok(at + word.len()),
            false => flaw(at, Expected::Value),
        };
        match self.byte(at) {
            b'"' => Ok(self.string(at)?.0),
            b'-' | b'0'..=b'9' => self.number(at),
            b'{' | b'[' if depth >= MAX_NESTING => flaw(at, Expected::LessNesting),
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
                        Err(end) => return Ok(end),
                        Ok(item) => next = self.item(self.value(item, depth + 1)?, false)?,
                    }
                }
            }
            b't' => word("true"),
            b'f' => word("false"),
            b'n' => word("null"),
            _ => flaw(at, Expected::Value),
        }
    }

    /// From an object's `{`, if `first`, or else from the end of one of its values, to the next value.
    #[inline]
    pub fn member(self, at: usize, first: bool) -> Scanned<Next> {
        let mut at = self.space(at + usize::from(first));
        match self.byte(at) {
            b'}' => return Ok(Next::End(at + 1)),
            _ if first => {}
            b',' => at = self.space(at + 1),
            _ => return flaw(at, Expected::CommaOrBrace),
        }
        if self.byte(at) != b'"' {
            return flaw(at, Expected::Key);
        }
        let (end, escaped) = self.string(at)?;
        match self.space(end) {
            colon if self.byte(colon) == b':' => {
                Ok(Next::Member { key: (at + 1, end - 1), escaped, value: self.space(colon + 1) })
            }
            other => flaw(other, Expected::Colon),
        }
    }

    /// As [`Scanner::member`], for a list: the start of its next item, or else its end.
    #[inline]
    pub fn item(self, at: usize, first: bool) -> Scanned<Result<usize, usize>> {
        let at = self.space(at + usize::from(first));
        match self.byte(at) {
            b']' => Ok(Err(at + 1)),
            _ if first => Ok(Ok(at)),
            b',' => Ok(Ok(self.space(at + 1))),
            _ => flaw(at, Expected::CommaOrBracket),
        }
    }
}

pub enum Next {
    Member { key: (usize, usize), escaped: bool, value: usize },
    End(usize),
}

/// Appends what a checked string, without its quotes, stands for. Half a surrogate pair becomes U+FFFD.
pub fn unescape(mut text: &str, out: &mut String) {
    while let Some(at) = memchr::memchr(b'\\', text.as_bytes()) {
        out.push_str(&text[..at]);
        text = &text[at..];
        let units = std::iter::from_fn(|| {
            let (digits, rest) = text.strip_prefix("\\u")?.split_at_checked(4)?;
            text = rest;
            u16::from_str_radix(digits, 16).ok()
        });
        out.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)));
        if let [b'\\', letter, ..] = *text.as_bytes() {
            out.push(match letter {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                same => same.into(),
            });
            text = &text[2..];
        }
    }
    out.push_str(text);
}
