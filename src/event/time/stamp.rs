//! A date and time of day as written, before its zone, its year or its order is known.

use chrono::NaiveDate;

use super::{Nanos, SECOND};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Instant(Nanos),
    Stamp(Stamp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadTime {
    Unreadable,
    NoSuchDate,
    OutOfRange,
    UnknownZone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub year: Option<i32>,
    pub month: u8,
    pub day: u8,
    /// Written as `03/04/2024`. It is held as if day-first, and may be the other way round.
    pub unordered: bool,
    pub second_of_day: u32,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Stamp {
    pub fn month_first(self) -> Stamp {
        Stamp { month: self.day, day: self.month, ..self }
    }

    /// A leap second counts as the second before it, and `24:00:00` as the end of the day.
    #[inline(always)]
    pub(super) fn set_clock(&mut self, hour: u32, minute: u32, second: u32) -> Result<(), BadTime> {
        if (hour > 23 || minute > 59 || second > 60) && (hour, minute, second) != (24, 0, 0) {
            return Err(BadTime::NoSuchDate);
        }
        self.second_of_day = hour * 3_600 + minute * 60 + second.min(59);
        Ok(())
    }

    /// Seconds since 1970 on the clock that wrote the stamp.
    #[inline(always)]
    pub(super) fn local_seconds(&self, year: i32) -> Result<i64, BadTime> {
        let date = NaiveDate::from_ymd_opt(year, self.month.into(), self.day.into()).ok_or(BadTime::NoSuchDate)?;
        Ok(i64::from(date.to_epoch_days()) * 86_400 + i64::from(self.second_of_day))
    }

    #[inline(always)]
    pub(super) fn instant(&self, local_seconds: i64, offset: i32) -> Result<Nanos, BadTime> {
        let whole = (local_seconds - i64::from(offset)).checked_mul(SECOND);
        whole.and_then(|whole| whole.checked_add(self.nanos.into())).ok_or(BadTime::OutOfRange)
    }
}

/// The unread part of a stamp.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl Cursor<'_> {
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.0.first().copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn eat(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| wanted(**first))?;
        self.0 = rest;
        Some(first)
    }

    /// Up to `most` digits, and how many there were.
    #[inline(always)]
    pub fn number(&mut self, most: usize) -> Option<(u32, usize)> {
        let (mut value, mut length) = (0, 0);
        while length < most
            && let Some(digit) = self.eat(|byte| byte.is_ascii_digit())
        {
            (value, length) = (value * 10 + u32::from(digit - b'0'), length + 1);
        }
        (length > 0).then_some((value, length))
    }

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
        (hours < 24 && minutes < 60).then_some(sign * (hours * 3_600 + minutes * 60) as i32)
    }
}
