//! Stamps that need the records around them: no year, a day and month that could be swapped, a repeated hour.

use super::batch::{Batch, Doubt, End};
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Warning};
use super::record::{BEGAN_AFTER_TIME, explain_bad_time};
use super::saved::SavedCalendar;
use crate::event::Nanos;
use crate::event::time::{DAY, SECOND, Stamp, year_of};

/// Counts the years that a log's months pass through.
#[derive(Clone, Copy, Default)]
struct Years {
    month: Option<u8>,
    passed: i32,
}

impl Years {
    /// A fall of half a year or more is the next year. Only a leap from its start to its end is the last one.
    #[inline]
    fn follow(&mut self, month: u8) -> i32 {
        match self.month.replace(month).map(|before| i32::from(month) - i32::from(before)) {
            Some(..=-6) => self.passed += 1,
            Some(10..) => self.passed -= 1,
            _ => {}
        }
        self.passed
    }
}

/// What a first look at an input shows about its dates.
#[derive(Default)]
pub struct Survey {
    month_first: Option<bool>,
    years: Years,
    /// The first, last and latest stamps that have no year, each with the years passed by then.
    first: Option<(i32, Stamp)>,
    last: Option<(i32, Stamp)>,
    latest: Option<(i32, Stamp)>,
    leap_day: Option<(i32, Stamp)>,
    /// The first date that can be read in two ways, and its line.
    two_ways: Option<(u64, Stamp)>,
    lines: u64,
}

fn in_order((passed, stamp): (i32, Stamp)) -> (i32, u8, u8, u32) {
    (passed, stamp.month, stamp.day, stamp.second_of_day)
}

/// Whether a date can only be month-first, or only day-first.
fn evidence(stamp: &Stamp) -> Option<bool> {
    ((stamp.month > 12) != (stamp.day > 12)).then_some(stamp.month > 12)
}

impl Survey {
    /// Batches come in the order of the input, and are not yet settled.
    pub fn observe(&mut self, batch: &Batch) {
        for &Doubt { row, stamp, .. } in &batch.doubts {
            if stamp.unordered {
                self.month_first = self.month_first.or(evidence(&stamp));
                if stamp.month <= 12 && stamp.day <= 12 {
                    self.two_ways.get_or_insert((self.lines + batch.rows[row as usize].line, stamp));
                }
            } else if stamp.year.is_none() && (1..=12).contains(&stamp.month) {
                let placed = (self.years.follow(stamp.month), stamp);
                self.first.get_or_insert(placed);
                self.last = Some(placed);
                if self.latest.is_none_or(|latest| in_order(latest) < in_order(placed)) {
                    self.latest = Some(placed);
                }
                if (stamp.month, stamp.day) == (2, 29) {
                    self.leap_day = Some(placed);
                }
            }
        }
        self.lines += batch.lines;
    }

    /// The first date with two readings, while nothing has told which is meant.
    pub fn ambiguity(&self) -> Option<Problem> {
        self.two_ways.filter(|_| self.month_first.is_none()).map(|(line, stamp)| ambiguous(line, &stamp))
    }

    /// Whether the rest of the input could change how its start is read.
    pub fn wants_more(&self, plan: &DecodePlan) -> bool {
        let runs_backwards = self.first.map(in_order) > self.last.map(in_order);
        self.ambiguity().is_some() || (self.first.is_some() && (plan.program.input.year.is_none() || runs_backwards))
    }

    /// The year of the first stamp that has none, and whether that was a guess.
    fn first_year(&self, plan: &DecodePlan, now: Nanos) -> Option<(i32, bool)> {
        let (latest, (passed_at_end, _)) = (self.latest?, self.last?);
        if let Some(year) = plan.program.input.year {
            return Some((i32::from(year) - passed_at_end.min(0), false));
        }
        // A day to spare, since the log's zone may be ahead of the one that it is read in.
        let limit = now.saturating_add(DAY);
        let is_past = |first: i32, (passed, stamp): (i32, Stamp)| {
            plan.zone.instants(&stamp, first + passed).is_ok_and(|[time, _]| time <= limit)
        };
        let newest = year_of(limit) - latest.0;
        let fits = |first: &i32| is_past(*first, latest) && self.leap_day.is_none_or(|day| is_past(*first, day));
        Some(((newest - 8..=newest).rev().find(fits).unwrap_or(newest - 1), true))
    }
}

fn spelled(stamp: &Stamp) -> String {
    format!("`{:02}/{:02}/{}`", stamp.day, stamp.month, stamp.year.unwrap_or_default())
}

fn ambiguous(line: u64, stamp: &Stamp) -> Problem {
    let cause = format!("the date {} is ambiguous: it may be day-first or month-first", spelled(stamp));
    let help =
        "say which with --time-format, or `time_format` in the rules: '%d/%m/%Y %H:%M:%S' or '%m/%d/%Y %H:%M:%S'";
    Problem::new(line, ProblemKind::Rejected, cause, help)
}

/// One for each input.
#[derive(Default)]
pub struct Calendar {
    month_first: Option<bool>,
    first_year: Option<i32>,
    years: Years,
    first_time: Option<Nanos>,
    /// The times of the last rows, newest first.
    recent: [Option<Nanos>; 3],
    /// A survey that has not been used yet.
    survey: Option<Survey>,
}

impl Calendar {
    pub fn save(&self) -> SavedCalendar {
        let Calendar { month_first, first_year, years: Years { month, passed }, first_time, recent, .. } = *self;
        SavedCalendar { month_first, first_year, years_passed: passed, month, first_time, recent }
    }

    pub fn restore(saved: SavedCalendar) -> Calendar {
        let SavedCalendar { month_first, first_year, years_passed: passed, month, first_time, recent } = saved;
        Calendar { month_first, first_year, years: Years { month, passed }, first_time, recent, survey: None }
    }

    pub fn adopt(&mut self, survey: Survey) {
        self.month_first = self.month_first.or(survey.month_first);
        self.survey = Some(survey).filter(|survey| survey.first.is_some());
    }

    /// Whether `batch` is the first to lack a year, or an order of day and month.
    pub fn needs_survey(&self, batch: &Batch) -> bool {
        let (has_year, has_order) = (self.first_year.is_some() || self.survey.is_some(), self.month_first.is_some());
        batch
            .doubts
            .iter()
            .any(|doubt| if doubt.stamp.unordered { !has_order } else { !has_year && doubt.stamp.year.is_none() })
    }

    /// Fills in each time that was in doubt, or rejects its row. Lines count from the start of the input.
    pub fn settle(&mut self, batch: &mut Batch, plan: &DecodePlan, now: Nanos) {
        if !batch.doubts.is_empty() {
            self.settle_doubts(batch, plan, now);
        }
        self.recent = self.times_before(batch, batch.len());
        self.first_time = self.first_time.or(batch.rows.first().map(|row| row.time));
    }

    fn times_before(&self, batch: &Batch, row: usize) -> [Option<Nanos>; 3] {
        std::array::from_fn(|back| {
            row.checked_sub(back + 1).map_or_else(|| self.recent[back - row], |at| Some(batch.rows[at].time))
        })
    }

    fn settle_doubts(&mut self, batch: &mut Batch, plan: &DecodePlan, now: Nanos) {
        if self.needs_survey(batch) {
            let mut survey = Survey::default();
            survey.observe(batch);
            self.adopt(survey);
        }
        let mut rejected = Vec::new();
        for position in 0..batch.doubts.len() {
            let Doubt { row, end, stamp } = batch.doubts[position];
            let index = row as usize;
            let is_rows_last = batch.doubts.get(position + 1).is_none_or(|next| next.row != row);
            let settled = self.instant(stamp, batch, index, end, plan, now).and_then(|time| {
                let row = &mut batch.rows[index];
                row.began = if end == End::Time { row.began } else { time };
                row.time = if end == End::Began { row.time } else { time };
                match is_rows_last && row.began > row.time {
                    true => Err(Problem::new(row.line, ProblemKind::Rejected, BEGAN_AFTER_TIME.0, BEGAN_AFTER_TIME.1)),
                    false => Ok(()),
                }
            });
            if let Err(problem) = settled
                && rejected.last() != Some(&row)
            {
                rejected.push(row);
                batch.problems.push(Problem { record: batch.record(index, plan.record_cell), ..problem });
            }
        }
        batch.doubts.clear();
        if !rejected.is_empty() {
            let kept: Vec<u32> = (0..batch.len() as u32).filter(|row| rejected.binary_search(row).is_err()).collect();
            batch.reorder(&kept);
        }
    }

    #[inline]
    fn instant(
        &mut self,
        mut stamp: Stamp,
        batch: &mut Batch,
        row: usize,
        end: End,
        plan: &DecodePlan,
        now: Nanos,
    ) -> Result<Nanos, Problem> {
        let line = batch.rows[row].line;
        if stamp.unordered {
            stamp = self.ordered(stamp, line)?;
        }
        let year = match stamp.year {
            Some(year) => year,
            None => self.first_year(line, &mut batch.problems, plan, now) + self.years.follow(stamp.month),
        };
        let [earlier, later] = plan.zone.instants(&stamp, year).map_err(|bad| {
            let (what, help) = explain_bad_time(bad, plan);
            let cause = format!("its date, {year}-{:02}-{:02}, {what}", stamp.month, stamp.day);
            Problem::new(line, ProblemKind::Rejected, cause, help)
        })?;
        if earlier == later {
            return Ok(earlier);
        }
        let cause = "the clocks went back here, so an hour came twice; the order of the records tells the two apart";
        batch.problems.push(Problem::warning(
            line,
            Warning::RepeatedHour,
            cause,
            "stamps with an offset leave no doubt",
        ));
        let is_second_pass = match end {
            End::Began => later <= batch.rows[row].time,
            _ => self.is_second_pass([earlier, later], self.times_before(batch, row), batch.rows[0].time),
        };
        Ok(if is_second_pass { later } else { earlier })
    }

    fn ordered(&mut self, stamp: Stamp, line: u64) -> Result<Stamp, Problem> {
        self.month_first = self.month_first.or(evidence(&stamp));
        match (self.month_first, evidence(&stamp)) {
            (Some(month_first), Some(this)) if this != month_first => {
                let order = if month_first { "month-first" } else { "day-first" };
                let cause = format!("the date {} is not {order}, as others in this input are", spelled(&stamp));
                Err(Problem::new(line, ProblemKind::Rejected, cause, "write every date in one order"))
            }
            (Some(true), _) => Ok(stamp.month_first()),
            (None, _) if stamp.month <= 12 => Err(ambiguous(line, &stamp)),
            _ => Ok(stamp),
        }
    }

    #[inline]
    fn first_year(&mut self, line: u64, problems: &mut Vec<Problem>, plan: &DecodePlan, now: Nanos) -> i32 {
        *self.first_year.get_or_insert_with(|| {
            let chosen = self.survey.take().and_then(|survey| survey.first_year(plan, now));
            let (year, is_guess) = chosen.unwrap_or((year_of(now), true));
            if is_guess {
                let cause = format!("the times have no year, so the first is taken to be in {year}");
                problems.push(Problem::warning(line, Warning::YearChosen, cause, "set another with --year"));
            }
            year
        })
    }

    /// A log goes on in the direction that it had, give or take some jitter.
    fn is_second_pass(&self, [earlier, later]: [Nanos; 2], before: [Option<Nanos>; 3], first_here: Nanos) -> bool {
        const JITTER: Nanos = 300 * SECOND;
        let Some(previous) = before[0] else { return false };
        // Readings an hour apart show the change only by one stamp that comes twice.
        let keeps_step = |next: Nanos| {
            let step = next.saturating_sub(previous);
            step != 0 && before[1..] == [previous.checked_sub(step), previous.checked_sub(step.saturating_mul(2))]
        };
        match previous < self.first_time.unwrap_or(first_here) {
            false => previous > earlier + JITTER || keeps_step(later),
            true => previous >= later - JITTER && !keeps_step(earlier),
        }
    }
}
