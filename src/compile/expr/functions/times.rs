//! The functions on times and dates.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};

use crate::compile::expr::StepBudget;
use crate::compile::settings::InputSettings;
use crate::event::time::{Lookalike, Reading, Stamp, TimeFormat, WorkingHours, Zone};
use crate::event::{Nanos, Value};

/// What a step budget is charged for each stretch of open time.
const STEPS_PER_STRETCH: usize = 20;

/// What the input's settings say about times.
#[derive(Debug)]
pub struct TimeSettings {
    pub zone: Zone,
    format: Option<TimeFormat>,
    year: Option<i32>,
}

impl TimeSettings {
    pub fn of(input: &InputSettings) -> TimeSettings {
        TimeSettings {
            zone: Zone::new(input.timezone.clone()),
            format: input.time_format.as_deref().and_then(|format| TimeFormat::new(format).ok()),
            year: input.year.map(i32::from),
        }
    }

    /// With no `format`, the value is read as the input's own times are, or else in any unambiguous spelling.
    pub(super) fn time(&self, value: &Value<'_>, format: Option<&TimeFormat>) -> Option<Nanos> {
        if let Value::Time(time) = value {
            return Some(*time);
        }
        let text = value.text()?;
        let read = |format: &TimeFormat| match format.read(&text, &self.zone).ok()? {
            Reading::Instant(time) => match (format, Lookalike::of(&text)) {
                (TimeFormat::Any, Some(Lookalike::Date(stamp))) => self.instant(stamp),
                _ => Some(time),
            },
            Reading::Stamp(stamp) => self.instant(stamp),
        };
        match format {
            Some(format) => read(format),
            None => self.format.as_ref().and_then(read).or_else(|| read(&TimeFormat::Any)),
        }
    }

    /// `None` if the day and the month could come in either order.
    fn instant(&self, stamp: Stamp) -> Option<Nanos> {
        let year = stamp.year.or(self.year)?;
        let earlier = |stamp: Stamp| self.zone.instants(&stamp, year).ok().map(|[earlier, _]| earlier);
        if !stamp.unordered {
            return earlier(stamp);
        }
        match (earlier(stamp), earlier(stamp.month_first())) {
            (Some(one), Some(other)) if one != other => None,
            (one, other) => one.or(other),
        }
    }
}

/// A date such as `9999-12-31` is past the range of times. It stays text, which still acts as one.
pub fn far_date(value: &Value<'_>, zone: &Zone) -> Option<Value<'static>> {
    Nanos::try_from(value.instant(zone)?).is_err().then(|| value.clone().into_owned())
}

/// A time, or text in ISO's form, as the clocks of `zone` show it. Text with no offset is local already.
pub fn local_time(value: &Value<'_>, zone: &Zone) -> Option<DateTime> {
    let instant = match value {
        Value::Text(text) => match (text.parse::<Timestamp>(), text.parse::<DateTime>()) {
            (Ok(instant), _) => instant.as_nanosecond(),
            (Err(_), Ok(local)) => return Some(local),
            (Err(_), Err(_)) => zone.iso_instant(text)?,
        },
        _ => value.instant(zone)?,
    };
    zone.local(instant)
}

pub fn minute(local: DateTime) -> Value<'static> {
    Value::Int(local.minute().into())
}

pub fn hour(local: DateTime) -> Value<'static> {
    Value::Int(local.hour().into())
}

pub fn weekday(local: DateTime) -> Value<'static> {
    Value::Int(local.weekday().to_monday_one_offset().into())
}

pub fn day(local: DateTime) -> Value<'static> {
    Value::Int(local.day().into())
}

pub fn month(local: DateTime) -> Value<'static> {
    Value::Int(local.month().into())
}

pub fn year(local: DateTime) -> Value<'static> {
    Value::Int(local.year().into())
}

pub fn date(local: DateTime) -> Value<'static> {
    Value::Text(local.date().to_string().into())
}

/// When a place is open.
pub struct WorkingCalendar {
    pub hours: WorkingHours,
    /// Sorted.
    pub holidays: Vec<Date>,
}

impl WorkingCalendar {
    pub fn add(
        &self,
        start: &Value<'_>,
        amount: &Value<'_>,
        zone: &Zone,
        budget: Option<&StepBudget>,
    ) -> Option<Nanos> {
        let start = start.instant(zone)?.try_into().ok()?;
        let may_go_on = || budget.is_none_or(|budget| budget.spend(STEPS_PER_STRETCH));
        self.hours.after(start, amount.nanos()?.try_into().ok()?, &self.holidays, zone, may_go_on)
    }
}

/// The dates of a list, sorted. It fails with the first item that is not a date.
pub fn holidays(list: &Value<'_>) -> Result<Vec<Date>, String> {
    let date = |item: &Value<'_>| item.identity().parse().map_err(|_| item.identity().into_owned());
    let mut dates: Vec<Date> = list.items_or_self().iter().map(date).collect::<Result<_, _>>()?;
    dates.sort_unstable();
    Ok(dates)
}
