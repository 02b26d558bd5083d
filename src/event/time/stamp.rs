//! A date and time of day as written, when its zone, its year or the order of its day and month may be unknown.

use chrono::NaiveDate;

use super::{Nanos, SECOND};

/// What the text of a time says.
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
    /// It is a time of day alone.
    NoDate,
    /// The `11` of `10:00:00:11` may be 110 milliseconds or 11.
    ShortFraction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub year: Option<i32>,
    pub month: u8,
    pub day: u8,
    /// Written as `03/04/2024`. It is stored as if the day came first, but the month may have.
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

    /// All of a leap second is the last nanosecond before it, so that it keeps its place in the order. `24:00:00` is
    /// the end of the day.
    #[inline(always)]
    pub(super) fn set_clock(&mut self, hour: u32, minute: u32, second: u32, nanos: u32) -> Result<(), BadTime> {
        if (hour > 23 || minute > 59 || second > 60) && (hour, minute, second) != (24, 0, 0) {
            return Err(BadTime::NoSuchDate);
        }
        self.second_of_day = hour * 3_600 + minute * 60 + second.min(59);
        self.nanos = if second == 60 { SECOND as u32 - 1 } else { nanos };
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
