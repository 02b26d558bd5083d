//! Back-to-back periods of the calendar, such as hours, days or months.

use jiff::civil::Date;

use super::{DAY, HOUR, Nanos, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// So long on the clock, from midnight. It divides a day.
    Span(Nanos),
    /// From Monday.
    Week,
    Month,
}

impl Period {
    /// The first instant from `time` on at which a period begins. It is [`Nanos::MAX`] past the last.
    pub fn boundary_from(self, time: Nanos, zone: &Zone) -> Nanos {
        self.boundary_after(time.saturating_sub(1), zone).unwrap_or(Nanos::MAX)
    }

    /// The end of the period that an event belongs to. One that begins on a boundary is the next period's.
    pub fn end_for(self, began: Nanos, time: Nanos, zone: &Zone) -> Nanos {
        self.boundary_from(time.max(began.saturating_add(1)), zone)
    }

    /// The longest that one lasts, allowing an hour for a change of the clocks.
    pub fn longest(self, zone: &Zone) -> Nanos {
        let on_the_clock = match self {
            Period::Span(span) => span,
            Period::Week => 7 * DAY,
            Period::Month => 31 * DAY,
        };
        if on_the_clock > HOUR && zone.fixed.is_none() { on_the_clock + HOUR } else { on_the_clock }
    }

    fn boundary_after(self, mut time: Nanos, zone: &Zone) -> Option<Nanos> {
        let mut offset = zone.offset_at(time);
        let local_end = self.next_local_start(time.checked_add(offset)?)?;
        loop {
            let end = local_end.checked_sub(offset)?;
            let Some(change) = zone.next_change(time).filter(|change| *change <= end) else { return Some(end) };
            let new_offset = zone.offset_at(change);
            let has_reached_end = change + new_offset >= local_end;
            // An hour that the clocks show twice is two periods.
            let is_repeated = matches!(self, Period::Span(span) if span <= offset - new_offset);
            if has_reached_end || is_repeated {
                return Some(change);
            }
            (time, offset) = (change, new_offset);
        }
    }

    /// Both are readings of the local clock, counted as if it showed UTC.
    fn next_local_start(self, local: Nanos) -> Option<Nanos> {
        let today = local.div_euclid(DAY);
        match self {
            Period::Span(span) => (local.div_euclid(span) + 1).checked_mul(span),
            // 1970 began on a Thursday.
            Period::Week => (today + 7 - (today + 3).rem_euclid(7)).checked_mul(DAY),
            Period::Month => {
                let date = Date::constant(1970, 1, 1).checked_add(jiff::Span::new().days(today)).ok()?;
                (today + Nanos::from(date.days_in_month() - date.day()) + 1).checked_mul(DAY)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::event::time::format_time;

    /// The next three boundaries, in UTC.
    fn boundaries(period: Period, zone: &str, from: &str) -> String {
        let zone = Zone::new(Some(TimeZone::get(zone).unwrap()));
        let first = period.boundary_from(zone.iso_instant(from).unwrap() as Nanos, &zone);
        let all = std::iter::successors(Some(first), |last| Some(period.boundary_from(last + 1, &zone)));
        all.take(3).map(|time| format_time(time)[5..16].to_owned()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn periods_follow_the_clocks_when_they_change() {
        use Period::*;
        for (period, zone, from, wanted) in [
            (Span(DAY), "Europe/London", "2025-03-29T12:00Z", "03-30T00:00 03-30T23:00 03-31T23:00"),
            (Span(DAY), "Europe/London", "2025-10-25T12:00Z", "10-25T23:00 10-27T00:00 10-28T00:00"),
            (Span(HOUR), "Europe/London", "2025-03-30T00:00Z", "03-30T00:00 03-30T01:00 03-30T02:00"),
            (Span(HOUR), "Europe/London", "2025-10-25T23:30Z", "10-26T00:00 10-26T01:00 10-26T02:00"),
            (Span(HOUR / 2), "Europe/London", "2025-10-26T00:10Z", "10-26T00:30 10-26T01:00 10-26T01:30"),
            (Span(2 * HOUR), "Europe/Berlin", "2025-03-29T23:30Z", "03-30T01:00 03-30T02:00 03-30T04:00"),
            (Span(2 * HOUR), "Europe/Berlin", "2025-10-25T23:30Z", "10-26T00:00 10-26T03:00 10-26T05:00"),
            (Span(HOUR), "Asia/Kolkata", "2025-01-01T00:00Z", "01-01T00:30 01-01T01:30 01-01T02:30"),
            // Midnight is skipped, and shown twice.
            (Span(DAY), "America/Havana", "2025-03-08T12:00Z", "03-09T05:00 03-10T04:00 03-11T04:00"),
            (Span(DAY), "America/Havana", "2025-11-01T12:00Z", "11-02T04:00 11-03T05:00 11-04T05:00"),
            // The hour before midnight is shown twice.
            (Span(DAY), "America/Santiago", "2025-04-05T12:00Z", "04-06T04:00 04-07T04:00 04-08T04:00"),
            (Week, "Europe/London", "2025-03-23T12:00Z", "03-24T00:00 03-30T23:00 04-06T23:00"),
            (Week, "UTC", "1969-12-20T12:00Z", "12-22T00:00 12-29T00:00 01-05T00:00"),
            (Month, "America/New_York", "2024-01-31T12:00Z", "02-01T05:00 03-01T05:00 04-01T04:00"),
        ] {
            assert_eq!(boundaries(period, zone, from), wanted, "{period:?} in {zone} from {from}");
        }
    }

    #[test]
    fn the_last_period_never_ends() {
        for period in [Period::Span(DAY), Period::Week, Period::Month] {
            assert_eq!(period.end_for(Nanos::MAX - 1, Nanos::MAX - 1, &Zone::new(None)), Nanos::MAX);
        }
    }
}
