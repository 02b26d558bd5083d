//! Completes the stamps that need the records around them: those with no year, with a day and month that could be
//! swapped, or in the hour that comes twice when the clocks go back.

use super::lookalikes;
use super::years::YearCounter;
use crate::codec::{
    Batch, DecodePlan, Problem, ProblemKind, TimeEnd, UnresolvedTime, Warning, began_after_time, explain_bad_time,
};
use crate::event::Nanos;
use crate::event::time::{DAY, SECOND, Stamp, Zone, year_of};
use crate::help::{Setting, help};

/// How far back a log's year is looked for. Leap days are at most this far apart.
const MAX_YEARS_BACK: i32 = 8;

/// A stamp with no year, and how many years its log had passed through by then.
#[derive(Clone, Copy)]
struct CountedStamp {
    years_passed: i32,
    stamp: Stamp,
}

impl CountedStamp {
    fn sort_key(self) -> (i32, u8, u8, u32) {
        (self.years_passed, self.stamp.month, self.stamp.day, self.stamp.second_of_day)
    }
}

/// What a first look at an input shows about its dates.
#[derive(Default)]
pub struct DateScan {
    month_first: Option<bool>,
    years: YearCounter,
    first: Option<CountedStamp>,
    last: Option<CountedStamp>,
    latest: Option<CountedStamp>,
    leap_day: Option<CountedStamp>,
    /// The first date that can be read in two ways, and its line.
    ambiguous: Option<(u64, Stamp)>,
    lines: u64,
}

/// Whether a date is month-first, if it can be read in only one way.
fn shows_month_first(stamp: &Stamp) -> Option<bool> {
    match (stamp.month > 12, stamp.day > 12) {
        (true, false) => Some(true),
        (false, true) => Some(false),
        _ => None,
    }
}

/// Those of the batch's unresolved times after `index` that have no year.
fn stamps_after(batch: &Batch, index: usize) -> impl Iterator<Item = Stamp> {
    batch.unresolved[index + 1..].iter().map(|unresolved| unresolved.stamp).take_while(|stamp| stamp.year.is_none())
}

impl DateScan {
    /// Whether any stamp has had no year.
    pub fn lacks_years(&self) -> bool {
        self.first.is_some()
    }

    pub fn runs_backwards(&self) -> bool {
        self.first.map(CountedStamp::sort_key) > self.last.map(CountedStamp::sort_key)
    }

    pub fn years(&self) -> YearCounter {
        self.years
    }

    /// Batches come in the order of the input, and are not yet resolved.
    pub fn observe(&mut self, batch: &Batch) {
        for (index, &UnresolvedTime { row, stamp, .. }) in batch.unresolved.iter().enumerate() {
            if stamp.unordered {
                self.month_first = self.month_first.or(shows_month_first(&stamp));
                if stamp.month <= 12 && stamp.day <= 12 {
                    self.ambiguous.get_or_insert((self.lines + batch.rows[row as usize].line, stamp));
                }
            } else if stamp.year.is_none() && (1..=12).contains(&stamp.month) {
                let counted =
                    CountedStamp { years_passed: self.years.count(&stamp, stamps_after(batch, index)), stamp };
                self.first.get_or_insert(counted);
                self.last = Some(counted);
                if self.latest.is_none_or(|latest| latest.sort_key() < counted.sort_key()) {
                    self.latest = Some(counted);
                }
                if stamp.month == 2 && stamp.day == 29 {
                    self.leap_day = Some(counted);
                }
            }
        }
        self.lines += batch.lines;
    }

    /// The first date with two readings, while nothing has told which is meant.
    pub fn ambiguity(&self) -> Option<Problem> {
        match (self.ambiguous, self.month_first) {
            (Some((line, stamp)), None) => Some(ambiguous_date(line, &stamp)),
            _ => None,
        }
    }

    /// Whether the rest of the input could change how its start is read.
    pub fn wants_more(&self, plan: &DecodePlan) -> bool {
        let needs_last_stamp = self.first.is_some() && (plan.settings.year.is_none() || self.runs_backwards());
        needs_last_stamp || self.ambiguity().is_some()
    }

    /// The year of the first stamp that has none. Without a setting, it is the latest that leaves none in the future.
    pub fn first_year(&self, plan: &DecodePlan, now: Nanos) -> Option<i32> {
        let latest = self.latest?;
        if let Some(year) = plan.settings.year {
            return Some(i32::from(year) - self.last?.years_passed.min(0));
        }
        // A day to spare, since the log's zone may be ahead of the one that it is read in.
        let limit = now.saturating_add(DAY);
        let is_past = |first_year: i32, CountedStamp { years_passed, stamp }: CountedStamp| {
            plan.zone.instants(&stamp, first_year + years_passed).is_ok_and(|[time, _]| time <= limit)
        };
        let newest = year_of(limit) - latest.years_passed;
        let fits = |year: &i32| is_past(*year, latest) && self.leap_day.is_none_or(|day| is_past(*year, day));
        Some((newest - MAX_YEARS_BACK..=newest).rev().find(fits).unwrap_or(newest - 1))
    }
}

pub fn year_chosen(line: u64, year: i32) -> Problem {
    let cause = format!("the times have no year, so the first is taken to be in {year}");
    Problem::warning(line, Warning::YearChosen, cause, help!("set another with ", Setting::Year))
}

fn quote_date(stamp: &Stamp) -> String {
    format!("`{:02}/{:02}/{}`", stamp.day, stamp.month, stamp.year.unwrap_or_default())
}

fn ambiguous_date(line: u64, stamp: &Stamp) -> Problem {
    let cause = format!("the date {} is ambiguous: it may be day-first or month-first", quote_date(stamp));
    let help = help!(
        "say which with ",
        Setting::TimeFormat,
        " day-first or month-first, or in the rules, as in `input { time_format: \"day-first\" }`"
    );
    Problem::new(line, ProblemKind::Rejected, cause, help)
}

/// What an input's dates have shown so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct DateState {
    pub month_first: Option<bool>,
    pub first_year: Option<i32>,
    pub years: YearCounter,
    pub first_time: Option<Nanos>,
    /// The times of the last rows, newest first.
    pub recent: [Option<Nanos>; 3],
}

/// One for each input.
#[derive(Default)]
pub struct DateResolver {
    state: DateState,
    /// Kept until it has given the first year.
    scan: Option<DateScan>,
    has_noted_zone: bool,
}

impl DateResolver {
    pub fn new(state: DateState) -> DateResolver {
        DateResolver { state, ..DateResolver::default() }
    }

    pub fn state(&self) -> DateState {
        self.state
    }

    pub fn use_scan(&mut self, scan: DateScan) {
        self.state.month_first = self.state.month_first.or(scan.month_first);
        self.scan = if scan.first.is_some() { Some(scan) } else { None };
    }

    /// Whether `batch` is the first to lack a year, or an order of day and month.
    pub fn needs_scan(&self, batch: &Batch) -> bool {
        let knows_year = self.state.first_year.is_some() || self.scan.is_some();
        let knows_order = self.state.month_first.is_some();
        let needs_scan =
            |stamp: Stamp| if stamp.unordered { !knows_order } else { !knows_year && stamp.year.is_none() };
        batch.unresolved.iter().any(|unresolved| needs_scan(unresolved.stamp))
    }

    /// Fills in each unresolved time, or rejects its row. Lines count from the start of the input.
    pub fn resolve(&mut self, batch: &mut Batch, plan: &DecodePlan, now: Nanos) {
        if !batch.unresolved.is_empty() {
            self.resolve_each(batch, plan, now);
        }
        self.state.recent = self.times_before(batch, batch.len());
        self.state.first_time = self.state.first_time.or(batch.rows.first().map(|row| row.time));
    }

    /// The times of the three rows before `row`, nearest first. They may be in earlier batches.
    fn times_before(&self, batch: &Batch, row: usize) -> [Option<Nanos>; 3] {
        std::array::from_fn(|back| {
            if back < row { Some(batch.rows[row - back - 1].time) } else { self.state.recent[back - row] }
        })
    }

    fn resolve_each(&mut self, batch: &mut Batch, plan: &DecodePlan, now: Nanos) {
        if self.needs_scan(batch) {
            let mut scan = DateScan::default();
            scan.observe(batch);
            self.use_scan(scan);
        }
        let mut rejected = Vec::new();
        for index in 0..batch.unresolved.len() {
            let row = batch.unresolved[index].row;
            let follows_rejected = row > 0 && rejected.last() == Some(&(row - 1));
            if let Err(problem) = self.resolve_one(batch, index, follows_rejected, plan, now)
                && rejected.last() != Some(&row)
            {
                rejected.push(row);
                batch.problems.push(Problem { record: batch.record(row as usize, plan.record_cell), ..problem });
            }
        }
        batch.unresolved.clear();
        if !rejected.is_empty() {
            let kept: Vec<u32> = (0..batch.len() as u32).filter(|row| rejected.binary_search(row).is_err()).collect();
            batch.reorder(&kept);
        }
    }

    /// `index` is among the batch's unresolved times.
    #[inline]
    fn resolve_one(
        &mut self,
        batch: &mut Batch,
        index: usize,
        follows_rejected: bool,
        plan: &DecodePlan,
        now: Nanos,
    ) -> Result<(), Problem> {
        let unresolved = batch.unresolved[index];
        let is_last_of_row = batch.unresolved.get(index + 1).is_none_or(|next| next.row != unresolved.row);
        let row = unresolved.row as usize;
        let before = || self.times_before(batch, row)[0].filter(|_| !follows_rejected);
        let time = match unresolved.lookalike {
            Some((lookalike, count)) if lookalikes::is_count(lookalike, count, before(), batch.rows[row].line)? => {
                count
            }
            _ => self.instant(index, batch, plan, now)?,
        };
        let row = &mut batch.rows[row];
        if unresolved.end != TimeEnd::Time {
            row.began = time;
        }
        if unresolved.end != TimeEnd::Began {
            row.time = time;
        }
        if is_last_of_row && row.began > row.time {
            return Err(began_after_time(row.line));
        }
        Ok(())
    }

    #[inline]
    fn instant(&mut self, index: usize, batch: &mut Batch, plan: &DecodePlan, now: Nanos) -> Result<Nanos, Problem> {
        let UnresolvedTime { row, end, mut stamp, is_local, .. } = batch.unresolved[index];
        let row = row as usize;
        let line = batch.rows[row].line;
        if stamp.unordered {
            stamp = self.order_day_and_month(stamp, line)?;
        }
        let year = match stamp.year {
            Some(year) => year,
            None => self.year_of_stamp(index, batch, plan, now),
        };
        let zone = match &plan.local_zone {
            Some(zone) if is_local => {
                self.note_local_zone(zone, line, &mut batch.problems);
                zone
            }
            _ => &plan.zone,
        };
        let [earlier, later] = zone.instants(&stamp, year).map_err(|bad| {
            let (what, help) = explain_bad_time(bad, plan);
            let cause = format!("its date, {year}-{:02}-{:02}, {what}", stamp.month, stamp.day);
            Problem::new(line, ProblemKind::Rejected, cause, help)
        })?;
        if earlier == later {
            return Ok(earlier);
        }
        let cause = "the clocks went back here, so an hour came twice; the order of the records tells the two apart";
        let help = "stamps with an offset leave no doubt";
        batch.problems.push(Problem::warning(line, Warning::RepeatedHour, cause, help));
        let is_later = match end {
            TimeEnd::Began => later <= batch.rows[row].time,
            TimeEnd::Time | TimeEnd::Both => {
                let first_time = self.state.first_time.unwrap_or(batch.rows[0].time);
                is_in_second_pass([earlier, later], self.times_before(batch, row), first_time)
            }
        };
        Ok(if is_later { later } else { earlier })
    }

    #[inline]
    fn year_of_stamp(&mut self, index: usize, batch: &mut Batch, plan: &DecodePlan, now: Nanos) -> i32 {
        let UnresolvedTime { row, stamp, .. } = batch.unresolved[index];
        let first_year = self.first_year(batch.rows[row as usize].line, &mut batch.problems, plan, now);
        let before = self.state.years;
        let year = first_year + self.state.years.count(&stamp, stamps_after(batch, index));
        // With no later stamps to show that a sender's clock is not set, the wall clock does.
        let is_future = || plan.zone.instants(&stamp, year).is_ok_and(|[time, _]| time > now.saturating_add(DAY));
        if self.state.years.years_passed > before.years_passed && plan.settings.year.is_none() && is_future() {
            self.state.years = before;
            return year - 1;
        }
        year
    }

    fn note_local_zone(&mut self, zone: &Zone, line: u64, problems: &mut Vec<Problem>) {
        if self.has_noted_zone {
            return;
        }
        self.has_noted_zone = true;
        let name = zone.name().map_or_else(String::new, |name| format!(", {name}"));
        let cause = format!("the times have no zone, so they are taken to be in this machine's{name}");
        problems.push(Problem::warning(
            line,
            Warning::ZoneChosen,
            cause,
            help!("set another with ", Setting::Timezone),
        ));
    }

    fn order_day_and_month(&mut self, stamp: Stamp, line: u64) -> Result<Stamp, Problem> {
        let shown = shows_month_first(&stamp);
        self.state.month_first = self.state.month_first.or(shown);
        match (self.state.month_first, shown) {
            (Some(month_first), Some(shown)) if shown != month_first => {
                let order = if month_first { "month-first" } else { "day-first" };
                let cause = format!("the date {} is not {order}, as others in this input are", quote_date(&stamp));
                Err(Problem::new(line, ProblemKind::Rejected, cause, "write every date in one order"))
            }
            (Some(true), _) => Ok(stamp.month_first()),
            (None, _) if stamp.month <= 12 => Err(ambiguous_date(line, &stamp)),
            _ => Ok(stamp),
        }
    }

    #[inline]
    fn first_year(&mut self, line: u64, problems: &mut Vec<Problem>, plan: &DecodePlan, now: Nanos) -> i32 {
        *self.state.first_year.get_or_insert_with(|| {
            let from_scan = self.scan.take().and_then(|scan| scan.first_year(plan, now));
            let year = from_scan.unwrap_or(year_of(now));
            if from_scan.is_none() || plan.settings.year.is_none() {
                problems.push(year_chosen(line, year));
            }
            year
        })
    }
}

/// Whether a stamp in a repeated hour means the later of its two instants. A log goes on in the direction that it had,
/// give or take some jitter.
fn is_in_second_pass([earlier, later]: [Nanos; 2], before: [Option<Nanos>; 3], first_time: Nanos) -> bool {
    const JITTER: Nanos = 300 * SECOND;
    let [Some(previous), second_last, third_last] = before else { return false };
    // In hourly readings, only the steady step shows which is meant.
    let keeps_step = |next: Nanos| {
        let step = next.saturating_sub(previous);
        step != 0
            && second_last == previous.checked_sub(step)
            && third_last == previous.checked_sub(step.saturating_mul(2))
    };
    let runs_backwards = previous < first_time;
    if runs_backwards {
        previous >= later - JITTER && !keeps_step(earlier)
    } else {
        previous > earlier + JITTER || keeps_step(later)
    }
}
