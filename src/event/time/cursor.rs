//! Reads the digits, fractions and offsets in the text of a time.

/// The unread part of the text.
pub struct Cursor<'a>(pub &'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.0.first().copied().unwrap_or(0)
    }

    /// Takes the next byte, if it is wanted.
    #[inline(always)]
    pub fn eat(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (&first, rest) = self.0.split_first()?;
        if !wanted(first) {
            return None;
        }
        self.0 = rest;
        Some(first)
    }

    /// The value of up to `most` digits, and how many there were.
    #[inline(always)]
    pub fn number(&mut self, most: usize) -> Option<(u32, usize)> {
        let mut value = 0;
        let mut length = 0;
        while length < most
            && let Some(digit) = self.eat(|byte| byte.is_ascii_digit())
        {
            value = value * 10 + u32::from(digit - b'0');
            length += 1;
        }
        if length > 0 { Some((value, length)) } else { None }
    }

    /// The value of exactly two digits.
    #[inline(always)]
    pub fn pair(&mut self) -> Option<u32> {
        let [tens @ b'0'..=b'9', units @ b'0'..=b'9', rest @ ..] = self.0 else { return None };
        self.0 = rest;
        Some(u32::from(tens - b'0') * 10 + u32::from(units - b'0'))
    }

    /// The nanoseconds of `.25` or `,25`, if that comes next.
    #[inline(always)]
    pub fn fraction(&mut self) -> u32 {
        const SCALE: [u32; 10] = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];
        let [b'.' | b',', b'0'..=b'9', ..] = self.0 else { return 0 };
        self.0 = &self.0[1..];
        let (value, length) = self.number(9).unwrap_or_default();
        while self.eat(|byte| byte.is_ascii_digit()).is_some() {}
        value * SCALE[length]
    }

    /// `+02`, `-0530` or `+05:30`, in seconds.
    #[inline(always)]
    pub fn offset(&mut self) -> Option<i32> {
        let sign = if self.eat(|byte| byte == b'+' || byte == b'-')? == b'-' { -1 } else { 1 };
        let (hours, _) = self.number(2)?;
        let minutes = if self.eat(|byte| byte == b':').is_some() { self.pair()? } else { self.pair().unwrap_or(0) };
        if hours < 24 && minutes < 60 { Some(sign * (hours * 3_600 + minutes * 60) as i32) } else { None }
    }
}
