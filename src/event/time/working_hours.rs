//! Opening hours such as `Mon-Fri 09:00-17:00`, and how long it takes for so much open time to pass.

use std::ops::Range;

use jiff::civil::Date;

use super::{Nanos, Zone};

const DAY_NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_A_DAY: u16 = 24 * 60;

/// For each day from Monday, the minutes in which it is open: sorted, and without overlaps.
#[derive(Clone, Debug, Default)]
pub struct WorkingHours([Vec<Range<u16>>; 7]);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadHours {
    #[error("`{0}` is neither days nor hours")]
    Word(String),
    #[error("it has to name days, and then their hours")]
    Incomplete,
}

impl WorkingHours {
    /// Days and then hours, any number of times: `Mon-Fri 09:00-12:00 13:00-17:00, Sat 10:00-14:00`.
    pub fn parse(text: &str) -> Result<WorkingHours, BadHours> {
        let mut hours = WorkingHours::default();
        let mut days = [false; 7];
        let mut has_hours = false;
        for word in text.split([' ', ',', ';']).filter(|word| !word.is_empty()) {
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            if let (Some(first), Some(last)) = (day_named(first), day_named(last)) {
                if std::mem::take(&mut has_hours) {
                    days = [false; 7];
                }
                for step in 0..=(last + 7 - first) % 7 {
                    days[(first + step) % 7] = true;
                }
            } else if let (Some(opens), Some(closes)) = (minute_named(first), minute_named(last))
                && opens != closes
                && opens < MINUTES_A_DAY
            {
                if !days.contains(&true) {
                    return Err(BadHours::Incomplete);
                }
                (0..7).filter(|day| days[*day]).for_each(|day| hours.add_shift(day, opens, closes));
                has_hours = true;
            } else {
                return Err(BadHours::Word(word.into()));
            }
        }
        if has_hours { Ok(hours) } else { Err(BadHours::Incomplete) }
    }

    /// One that closes before it opens goes on into the next day.
    fn add_shift(&mut self, day: usize, opens: u16, closes: u16) {
        if opens < closes {
            self.add(day, opens..closes);
        } else {
            self.add(day, opens..MINUTES_A_DAY);
            self.add((day + 1) % 7, 0..closes);
        }
    }

    fn add(&mut self, day: usize, minutes: Range<u16>) {
        let open = &mut self.0[day];
        open.push(minutes);
        open.sort_unstable_by_key(|range| range.start);
        open.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
    }

    /// The instant at which `amount` of open time has passed since `start`. `holidays` is sorted.
    ///
    /// It gives up after 2261, or when `may_go_on` says so, which it asks for each stretch of open time.
    pub fn after(
        &self,
        start: Nanos,
        mut amount: Nanos,
        holidays: &[Date],
        zone: &Zone,
        may_go_on: impl Fn() -> bool,
    ) -> Option<Nanos> {
        if amount <= 0 {
            return (amount == 0).then_some(start);
        }
        let mut date = zone.local(start.into())?.date();
        loop {
            let is_holiday = holidays.binary_search(&date).is_ok();
            let instant = |minute: u16| {
                let local = date.at(0, 0, 0, 0).checked_add(jiff::SignedDuration::from_mins(minute.into()));
                zone.first_instant(local.ok()?)
            };
            for minutes in self.0[date.weekday().to_monday_zero_offset() as usize].iter().filter(|_| !is_holiday) {
                let opens = instant(minutes.start)?.max(start);
                let length = instant(minutes.end)?.saturating_sub(opens).max(0);
                if amount <= length {
                    return Some(opens + amount);
                }
                amount -= length;
                may_go_on().then_some(())?;
            }
            date = date.tomorrow().ok()?;
        }
    }
}

/// From 0 for Monday. It takes a day's name or its first three letters, in any case.
fn day_named(word: &str) -> Option<usize> {
    DAY_NAMES.iter().position(|name| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3]))
}

/// `9:30` or `24:00`, as minutes since midnight.
fn minute_named(word: &str) -> Option<u16> {
    let (hour, minute) = word.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute) = (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok().filter(|minute| *minute < 60)?);
    Some(u16::from(hour) * 60 + u16::from(minute)).filter(|minutes| *minutes <= MINUTES_A_DAY)
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::event::time::{HOUR, format_time};

    #[test]
    fn open_time_passes_as_the_clocks_of_the_zone_say() {
        let london = Zone::new(Some(TimeZone::get("Europe/London").unwrap()));
        let holidays = [Date::constant(2025, 4, 18), Date::constant(2025, 4, 21)];
        for (hours, start, amount, wanted) in [
            ("Mon-Fri 09:00-17:00", "2025-01-06 10:00", 4, "2025-01-06T14:00:00Z"),
            ("Mon-Fri 09:00-17:00", "2025-01-06 03:00", 8, "2025-01-06T17:00:00Z"),
            ("Mon-Fri 09:00-17:00", "2025-01-04 10:00", 0, "2025-01-04T10:00:00Z"),
            ("Mon-Fri 09:00-17:00", "2025-03-28 16:00", 2, "2025-03-31T09:00:00Z"),
            ("Mon-Fri 09:00-17:00", "2025-04-17 16:00", 2, "2025-04-22T09:00:00Z"),
            ("mon,Wednesday 9:00-12:00, 13:00-17:00; Sat 10:00-14:00", "2025-01-06 11:00", 14, "2025-01-11T12:00:00Z"),
            ("Sun-Thu 08:00-16:00 Mon 10:00-18:00", "2025-01-03 12:00", 18, "2025-01-06T18:00:00Z"),
            // The night has seven hours, and then nine.
            ("Sat 22:00-06:00", "2025-03-29 12:00", 8, "2025-04-05T22:00:00Z"),
            ("Sat 22:00-06:00", "2025-10-25 12:00", 9, "2025-10-26T06:00:00Z"),
            // It opens when the clocks skip its opening time.
            ("Sun 01:30-03:00", "2025-03-29 12:00", 1, "2025-03-30T02:00:00Z"),
            ("Mon-Sun 00:00-24:00", "2025-03-29 12:00", 48, "2025-03-31T12:00:00Z"),
        ] {
            let start = london.iso_instant(start).unwrap() as Nanos;
            let end = WorkingHours::parse(hours).unwrap().after(start, amount * HOUR, &holidays, &london, || true);
            assert_eq!(end.map(format_time).as_deref(), Some(wanted), "{amount}h of {hours}");
        }
    }

    #[test]
    fn hours_that_say_too_little_are_refused() {
        for text in ["", "Mon-Fri", "09:00-17:00", "Mon 09:00-17:00 Sat"] {
            assert_eq!(WorkingHours::parse(text).unwrap_err(), BadHours::Incomplete, "{text}");
        }
        for word in ["Mo", "9-17", "09:00", "09:00-09:00", "09:00-25:00", "24:00-02:00", "09:60-17:00"] {
            assert_eq!(WorkingHours::parse(&format!("Mon {word}")).unwrap_err(), BadHours::Word(word.into()));
        }
    }
}
