//! Finds a record's time among its fields, and reads it.

use compact_str::{CompactString, format_compact};

use super::batch::{TimeEnd, UnresolvedTime};
use super::plan::{DateSlots, DecodePlan};
use super::problem::{Problem, ProblemKind, excerpt};
use super::raw_field::RawField;
use super::row_builder::RowBuilder;
use super::simd::small_integer;
use super::suggest;
use super::topic_partition::origin_of;
use crate::event::Nanos;
use crate::event::time::{BadTime, DAY, Lookalike, Reading, SECOND, Stamp, TimeFormat};
use crate::help::{Help, Setting, help};

/// A count that gives an earlier instant than this, in 2001, is more likely a duration than a time.
pub const LEAST_LIKELY_TIME: Nanos = 1_000_000_000 * SECOND;

/// How much a field looks like the time of its record. The best is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Unreadable,
    TimeOfDay,
    SmallCount,
    Count,
    Date,
}

impl Likeness {
    pub fn of(field: &RawField<'_>, plan: &DecodePlan) -> Likeness {
        match read(field, plan) {
            _ if matches!(field, RawField::Time(_)) => Likeness::Date,
            Ok(Reading::Stamp(_)) => Likeness::Date,
            Ok(Reading::Instant(LEAST_LIKELY_TIME..)) => Likeness::Count,
            Ok(Reading::Instant(_)) => Likeness::SmallCount,
            Err(BadTime::NoDate) => Likeness::TimeOfDay,
            Err(_) => Likeness::Unreadable,
        }
    }
}

fn read(field: &RawField<'_>, plan: &DecodePlan) -> Result<Reading, BadTime> {
    match field {
        RawField::Time(time) => Ok(Reading::Instant(*time)),
        RawField::Int(count) if let Some(time) = plan.time_format.count(*count) => Ok(Reading::Instant(time)),
        _ => plan.time_format.read(&field.text().ok_or(BadTime::Unreadable)?, &plan.zone),
    }
}

impl RowBuilder<'_> {
    /// A fast path for [`RowBuilder::interval`]: the time of an instant that has one of the commonest spellings.
    #[inline(always)]
    pub(super) fn common_time(&self, found: &[RawField<'_>]) -> Option<Nanos> {
        let plan = self.plan;
        if !found[plan.began_slot].is_missing() || !plan.time_part_slots.is_empty() {
            return None;
        }
        let mut present = plan.time_slots.iter().map(|slot| &found[*slot]).filter(|field| !field.is_missing());
        match *present.next()? {
            RawField::Int(count) if present.next().is_none() => plan.time_format.count(count),
            RawField::Group(text) if let Some(count) = small_integer(text.as_bytes()) => {
                plan.time_format.count(count).filter(|_| present.next().is_none())
            }
            RawField::Text(text) | RawField::Tabular(text) | RawField::Group(text) if !self.has_local_stamps => {
                // One in 1899 may be a time of day alone.
                plan.time_format.rfc3339(text, &plan.zone).filter(|time| *time >= 0)
            }
            RawField::Time(time) => Some(time),
            _ => None,
        }
    }

    /// When the record began and ended, or `None` if it is rejected. An unresolved time is zero for now.
    #[inline(never)]
    pub(super) fn interval(&mut self, found: &[RawField<'_>], record: &str) -> Option<(Nanos, Nanos)> {
        let plan = self.plan;
        let unresolved_before = self.batch.unresolved.len();
        let began_field = found[plan.began_slot];
        let end = if began_field.is_missing() { TimeEnd::Both } else { TimeEnd::Time };
        let (mut time_field, joined) = match only_time_field(found, plan) {
            Some(only) => (*only, None),
            None => {
                let chosen = choose_time_field(found, plan);
                (chosen, join_time_parts(chosen, found, plan))
            }
        };
        if let Some(joined) = &joined {
            time_field = RawField::Text(joined);
        }
        if self.is_table() && may_be_packed_time_of_day(&time_field, found, plan) {
            let help = "if it is the time of day, use `input { time: [date, time], time_format: \"%Y-%m-%d %H%M%S\" }` with \
                their own forms; if it counts seconds, `input { time: time }`";
            self.reject_ambiguous(record, "its time is ambiguous: it may be a time of day on its `date`", help);
            return None;
        }
        let time = match time_field {
            RawField::Missing => self.time_of_arrival(found, record)?,
            _ => self.instant(time_field, end, record)?,
        };
        if began_field.is_missing() {
            return Some((time, time));
        }
        let Some(began) = self.instant(began_field, TimeEnd::Began, record) else {
            self.batch.unresolved.truncate(unresolved_before);
            return None;
        };
        if began > time && self.batch.unresolved.len() == unresolved_before {
            let Problem { cause, help, .. } = began_after_time(self.line);
            self.reject(record, cause, help);
            return None;
        }
        Some((began, time))
    }

    /// For a record with no time of its own.
    fn time_of_arrival(&mut self, found: &[RawField<'_>], record: &str) -> Option<Nanos> {
        let plan = self.plan;
        if self.arrival.is_none() {
            let help = suggest::for_missing_time(record, self.batch.from_json, plan);
            self.reject(record, format!("it has no time in {}", plan.time_names()), help);
        } else if self.batch.from_json && found[plan.type_slot].is_missing() && suggest::is_bare_envelope(record, plan)
        {
            let help = suggest::for_missing_time(record, true, plan);
            self.reject(record, "it is not an event, but a list of them in an envelope", help);
            return None;
        }
        let Some(time) = origin_of(self.origins, self.line).and_then(|origin| origin.time) else { return self.arrival };
        self.line_timed_by_origin = Some(self.line);
        Some(time)
    }

    #[inline(always)]
    fn instant(&mut self, raw: RawField<'_>, end: TimeEnd, record: &str) -> Option<Nanos> {
        let row = self.batch.rows.len() as u32;
        let instant = read(&raw, self.plan).and_then(|reading| {
            let unresolved = match reading {
                Reading::Instant(time) => {
                    let Some(lookalike) = self.lookalike(&raw) else { return Ok(time) };
                    let stamp = match lookalike {
                        Lookalike::Date(stamp) => stamp,
                        _ => Stamp { year: Some(1970), ..Stamp::default() },
                    };
                    UnresolvedTime { row, end, stamp, is_local: false, lookalike: Some((lookalike, time)) }
                }
                Reading::Stamp(stamp) => {
                    let is_local = self.has_local_stamps && stamp.offset.is_none();
                    if let Some(year) = stamp.year
                        && !stamp.unordered
                        && !is_local
                        && let [earlier, later] = self.plan.zone.instants(&stamp, year)?
                        && earlier == later
                    {
                        return Ok(earlier);
                    }
                    UnresolvedTime { row, end, stamp, is_local, lookalike: None }
                }
            };
            self.batch.unresolved.push(unresolved);
            Ok(0)
        });
        instant.map_err(|bad| self.reject_time(bad, raw.text().as_deref(), end, record)).ok()
    }

    /// Only a table comes from a spreadsheet.
    fn is_table(&self) -> bool {
        self.batch.layout.header.is_some()
    }

    fn lookalike(&self, count: &RawField<'_>) -> Option<Lookalike> {
        let TimeFormat::Any = self.plan.time_format else { return None };
        Lookalike::of(&count.text()?).filter(|lookalike| self.is_table() || *lookalike != Lookalike::SpreadsheetDay)
    }

    #[cold]
    fn reject_time(&mut self, bad: BadTime, text: Option<&str>, end: TimeEnd, record: &str) {
        let name = if end == TimeEnd::Began { "start" } else { "time" };
        let (what, help) = explain_bad_time(bad, self.plan);
        let Some(text) = text else {
            return self.reject(record, format!("its {name} is neither text nor a number"), "name another field");
        };
        let cause = format!("its {name} {} {what}", excerpt(text));
        let header = self.batch.layout.header.as_deref().filter(|_| bad == BadTime::NoDate);
        let help = header.and_then(|header| suggest::for_row_with_time_of_day(header, record)).unwrap_or(help);
        let needs_format = bad == BadTime::Unreadable && self.plan.settings.time_format.is_none();
        let help = needs_format.then(|| suggest::for_unread_time(text)).flatten().unwrap_or(help);
        if bad == BadTime::ShortFraction {
            self.reject_ambiguous(record, cause, help);
        } else {
            self.reject(record, cause, help);
        }
    }
}

/// A fast path: the field with the record's time, if no other could have any part in that.
#[inline(always)]
fn only_time_field<'f, 't>(found: &'f [RawField<'t>], plan: &DecodePlan) -> Option<&'f RawField<'t>> {
    let mut present = plan.time_slots.iter().map(|slot| &found[*slot]).filter(|field| !field.is_missing());
    let first = present.next()?;
    let has_no_date = plan.date_slots.is_none_or(|slots| found[slots.date].is_missing());
    (present.next().is_none() && has_no_date && plan.time_part_slots.is_empty()).then_some(first)
}

/// The first of the usual fields that the record has, unless it is something else, such as a duration, and a later one
/// is a time.
fn choose_time_field<'t>(found: &[RawField<'t>], plan: &DecodePlan) -> RawField<'t> {
    let present = plan.time_slots.iter().map(|slot| found[*slot]).filter(|field| !field.is_missing());
    let chosen = present.reduce(|best, other| if is_better_time(&other, &best, plan) { other } else { best });
    let gives_way =
        |chosen: RawField<'_>| matches!(Likeness::of(&chosen, plan), Likeness::Unreadable | Likeness::SmallCount);
    let date = date_as_time(found, plan).filter(|_| chosen.is_none_or(gives_way));
    date.or(chosen).unwrap_or(RawField::Missing)
}

fn is_better_time(field: &RawField<'_>, than: &RawField<'_>, plan: &DecodePlan) -> bool {
    let likeness = Likeness::of(field, plan);
    if likeness < Likeness::Count || likeness <= Likeness::of(than, plan) {
        return false;
    }
    // A count that is near the date is another time of the same event.
    let (Ok(Reading::Instant(count)), Ok(Reading::Stamp(stamp))) = (read(than, plan), read(field, plan)) else {
        return true;
    };
    let date = stamp.year.and_then(|year| plan.zone.instants(&stamp, year).ok());
    date.map_or(count < LEAST_LIKELY_TIME, |[date, _]| date.abs_diff(count) > 366 * DAY as u64)
}

/// Fluent Bit calls its time `date`. A day alone may be any day that the record mentions, so it does not count.
fn date_as_time<'t>(found: &[RawField<'t>], plan: &DecodePlan) -> Option<RawField<'t>> {
    let date = found[plan.date_slots?.date];
    match Likeness::of(&date, plan) {
        Likeness::Count => Some(date),
        Likeness::Date if date.text()?.contains(':') => Some(date),
        _ => None,
    }
}

/// The parts that the settings name, or a time of day between its record's `date` and `tz`, with spaces between them.
fn join_time_parts(first: RawField<'_>, found: &[RawField<'_>], plan: &DecodePlan) -> Option<CompactString> {
    if let Some(DateSlots { date, zone }) = plan.date_slots {
        let (date, time) = (found[date].text()?, first.text()?);
        let (date, time_of_day) = (without_midnight(&date), without_first_day(&time));
        let whole = format_compact!("{date} {time_of_day} {}", found[zone].text().as_deref().unwrap_or_default());
        let is_needed = time_of_day.len() < time.len() || Likeness::of(&first, plan) <= Likeness::TimeOfDay;
        return Some(whole).filter(|whole| is_needed && plan.time_format.read(whole, &plan.zone).is_ok());
    }
    plan.time_part_slots.first()?;
    let mut joined = CompactString::from(&*first.text()?);
    if let TimeFormat::Any | TimeFormat::Ordered { .. } = plan.time_format {
        joined.truncate(without_midnight(&joined).len());
    }
    for slot in &plan.time_part_slots {
        joined.push(' ');
        // A date whose time of day is missing is not at midnight.
        joined += found[*slot].text().as_deref().map_or("?", without_first_day);
    }
    Some(joined)
}

/// Databases and spreadsheets export a date with a time of day.
fn without_midnight(date: &str) -> &str {
    let midnights = [" 00:00:00", "T00:00:00", " 00:00:00.000", " 0:00", " 00:00", " 12:00:00 AM"];
    midnights.iter().find_map(|midnight| date.strip_suffix(midnight)).unwrap_or(date)
}

/// They export a time of day with the date that they count from.
fn without_first_day(time: &str) -> &str {
    let first_days = ["1899-12-30", "1899-12-31", "1900-01-01"];
    first_days.iter().find_map(|day| time.strip_prefix(day)?.strip_prefix([' ', 'T'])).unwrap_or(time)
}

/// Such as `093000` or `930`, beside a `date`. As a count it would be in 1970.
fn may_be_packed_time_of_day(time: &RawField<'_>, found: &[RawField<'_>], plan: &DecodePlan) -> bool {
    let date = plan.date_slots.and_then(|slots| found[slots.date].text());
    let is_date = |date: &str| suggest::is_time(date) || matches!(Lookalike::of(date), Some(Lookalike::Date(_)));
    let is_packed = |time: &str| (3..=6).contains(&time.len()) && time.bytes().all(|byte| byte.is_ascii_digit());
    date.is_some_and(|date| time.text().is_some_and(|time| is_packed(&time)) && is_date(&date))
}

pub fn began_after_time(line: u64) -> Problem {
    let help = help!("check ", Setting::BeganField, " and ", Setting::TimeField);
    Problem::new(line, ProblemKind::Rejected, "it began after its time", help)
}

/// What is wrong with a time, and the remedy.
pub fn explain_bad_time(bad: BadTime, plan: &DecodePlan) -> (String, Help) {
    match (bad, &plan.settings.time_format) {
        (BadTime::Unreadable, Some(format)) => {
            (format!("does not fit the time format `{format}`"), help!("check ", Setting::TimeFormat))
        }
        (BadTime::Unreadable, None) => {
            ("cannot be read".into(), help!("describe it with ", Setting::TimeFormat, ", in strftime's codes"))
        }
        (BadTime::NoDate, _) => {
            ("has no date".into(), "name the field that has its date too, as in `time: [day, time]`".into())
        }
        (BadTime::ShortFraction, _) => (
            "is ambiguous: its last digits may be milliseconds, or tenths or hundredths of a second".into(),
            help!("in ", Setting::TimeFormat, ", write `%-3f` for milliseconds that are not padded, or `%1f` or `%2f`"),
        ),
        (BadTime::NoSuchDate, _) => {
            ("is not on the calendar".into(), help!("check ", Setting::TimeFormat, " and ", Setting::Year))
        }
        (BadTime::OutOfRange, _) => (
            "is outside the years 1678 to 2261".into(),
            help!("name its unit with ", Setting::TimeFormat, " s, ms, us or ns"),
        ),
        (BadTime::UnknownZone, _) => {
            ("names a zone that is unknown or has several meanings".into(), help!("name it with ", Setting::Timezone))
        }
    }
}

impl DecodePlan {
    /// For a time that the user gives beside the input. It is read as the input's are, or else in any spelling.
    pub fn read_time(&self, text: &str) -> Option<Nanos> {
        let in_format = |format: &TimeFormat| match format.read(text, &self.zone).ok()? {
            Reading::Instant(time) => Some(time),
            Reading::Stamp(stamp) if stamp.unordered => None,
            Reading::Stamp(stamp) => {
                let year = stamp.year.or(self.settings.year.map(i32::from))?;
                let [earlier, _] = self.zone.instants(&stamp, year).ok()?;
                Some(earlier)
            }
        };
        in_format(&self.time_format).or_else(|| in_format(&TimeFormat::Any))
    }
}
