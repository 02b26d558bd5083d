//! From the fields that a decoder found to a row of a batch: the part that all formats share.

use std::ops::Range;

use super::batch::{Batch, Doubt, End, Role, Row};
use super::columns::{Columns, Fields};
use super::json::walk;
use super::kinds::{Kind, Kinds};
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Warning, excerpt, format_size};
use super::raw::{DecimalMark, Raw};
use crate::event::time::{BadTime, Reading, TimeFormat};
use crate::event::{Cell, Nanos, TextRange, TypeId};

pub struct Builder<'b> {
    pub plan: &'b DecodePlan,
    pub batch: &'b mut Batch,
    pub kinds: &'b mut Kinds,
    /// The time of records that have none.
    pub arrival: Option<Nanos>,
    /// See [`super::Chunk::most_text`].
    pub most_text: usize,
    /// Where the current record starts.
    pub line: u64,
    pub decimal_mark: DecimalMark,
    pub framed_by_lines: bool,
}

impl Builder<'_> {
    /// Visits each span of `text`, with `line` on its first line.
    pub fn each_span<'t>(&mut self, text: &'t str, spans: &[Range<usize>], mut visit: impl FnMut(&'t str, &mut Self)) {
        let lines_in = |range: Range<usize>| memchr::memchr_iter(b'\n', &text.as_bytes()[range]).count() as u64;
        let mut counted = 0;
        self.line += 1;
        for span in spans {
            self.line += lines_in(counted..span.start);
            counted = span.start;
            visit(&text[text.floor_char_boundary(span.start)..text.floor_char_boundary(span.end)], self);
        }
        self.line += lines_in(counted..text.len());
        self.line -= 1;
    }

    #[cold]
    pub fn reject(&mut self, record: &str, cause: impl Into<String>, help: impl Into<String>) {
        let colour_help = || "it has a terminal's colour codes: turn them off where the log is written".into();
        let help: String = if record.contains("\x1b[") { colour_help() } else { help.into() };
        let problem = Problem::new(self.line, ProblemKind::Rejected, cause, help);
        self.batch.problems.push(Problem { record: record.into(), ..problem });
    }

    /// At most once a batch.
    #[cold]
    pub fn warn(&mut self, caveat: Warning, cause: impl Into<String>, help: &str) {
        let problems = &mut self.batch.problems;
        if !problems.iter().rev().take(16).any(|problem| problem.kind == ProblemKind::Warning(caveat)) {
            problems.push(Problem::warning(self.line, caveat, cause, help));
        }
    }

    /// Rejects a record that is too long.
    #[inline(always)]
    pub fn within_limit(&mut self, record: &str) -> bool {
        let within = record.len() <= self.plan.options.max_record;
        if !within {
            self.reject_as_too_long(record);
        }
        within
    }

    #[cold]
    fn reject_as_too_long(&mut self, record: &str) {
        let limit = self.plan.options.max_record;
        let cause = format!("the record is longer than the limit of {}", format_size(limit));
        self.reject(&record[..record.floor_char_boundary(limit.min(1024))], cause, "raise it with --max-record");
        self.batch.problems.last_mut().expect("it was just rejected").reason = super::Reason::OverLimit;
    }

    /// Adds a row, or rejects the record, and says which. `found` has one entry for each of the plan's paths.
    #[inline(always)]
    pub fn add(&mut self, found: &[Raw<'_>], record: &str) -> bool {
        let plan = self.plan;
        let kind = match found[plan.type_slot] {
            Raw::Text(name) | Raw::Tabular(name) if !name.is_empty() => {
                self.kinds.of(name, &plan.program.schema, &mut self.batch.new_types)
            }
            Raw::Missing => Kind::Allowed(TypeId::OTHER, Role::Untyped),
            _ => self.uncommon_kind(&found[plan.type_slot]),
        };
        let Kind::Allowed(kind, role) = kind else { return self.reject_as_forged(record) };
        let plain_time = match *plan
            .time_slots
            .iter()
            .map(|slot| &found[*slot])
            .find(|time| !time.is_missing())
            .unwrap_or(&Raw::Missing)
        {
            _ if !found[plan.began_slot].is_missing() => None,
            Raw::Int(count @ 100_000_000..) => plan.time_format.count(count),
            Raw::Text(text) | Raw::Tabular(text) => plan.time_format.rfc3339(text, &plan.zone),
            _ => None,
        };
        let Some((began, time)) = plain_time.map(|time| (time, time)).or_else(|| self.interval(found, record)) else {
            return false;
        };
        let source = plan.source_slot.and_then(|slot| plan.sources.get(&*found[slot].text()?));
        let (source, stamped) = (source.map_or(0, |at| *at), self.arrival == Some(time));
        let Batch { rows, cells, text, .. } = &mut *self.batch;
        rows.push(Row { time, began, line: self.line, kind, copies: 1, source, role, stamped });
        for slot in &plan.cell_slots {
            found[*slot].store_in(cells.push_mut(Cell::Missing), self.decimal_mark, text);
        }
        if plan.record_cell.is_some() {
            cells.push(Cell::Text(TextRange::store(record, text)));
        }
        true
    }

    #[inline(never)]
    fn uncommon_kind(&mut self, name: &Raw<'_>) -> Kind {
        match name.text().filter(|name| !name.is_empty()) {
            Some(name) => self.kinds.of(&name, &self.plan.program.schema, &mut self.batch.new_types),
            None => Kind::Allowed(TypeId::OTHER, Role::Untyped),
        }
    }

    /// The same for a format whose fields have fixed names. `found` is working space that starts out all missing.
    #[inline(always)]
    pub fn add_columns<'t>(
        &mut self,
        columns: &Columns,
        row: &impl Fields<'t>,
        found: &mut [Raw<'t>],
        record: &str,
    ) -> bool {
        if self.plan.whole_cell.is_some() && self.batch.text.len() > self.most_text {
            let cause = "with their columns' names, the rows up to here take too much memory";
            self.reject(record, cause, "shorten the names in the header");
            return false;
        }
        for &(position, slot) in &columns.wanted {
            found[slot] = row.field(position);
        }
        let added = self.add(found, record);
        if added && self.plan.whole_cell.is_some() {
            self.set_whole(&columns.to_json(row, self.decimal_mark));
        }
        added
    }

    /// Gives the last row its whole event, if a rule wants that.
    #[inline(always)]
    pub fn set_whole(&mut self, object: &str) {
        if let Some(cell) = self.plan.whole_cell {
            self.set_cell(cell, Raw::Json(object));
        }
    }

    pub fn set_cell(&mut self, cell: usize, raw: Raw<'_>) {
        let at = self.batch.cells.len() - self.batch.width + cell;
        self.batch.cells[at] = raw.store(DecimalMark::Point, &mut self.batch.text);
    }

    #[cold]
    fn reject_as_forged(&mut self, record: &str) -> bool {
        let cause = "types that begin with `sys.` are Cantab's own";
        self.reject(record, cause, "rename the type; only `sys.Heartbeat` may be sent");
        false
    }

    /// When the record began and ended. An end that is in doubt is noted, and is zero for now.
    #[inline(never)]
    fn interval(&mut self, found: &[Raw<'_>], record: &str) -> Option<(Nanos, Nanos)> {
        let (plan, doubts) = (self.plan, self.batch.doubts.len());
        let began = Some(found[plan.began_slot]).filter(|began| !began.is_missing());
        let end = if began.is_some() { End::Time } else { End::Both };
        let time = match plan.time_slots.iter().map(|slot| found[*slot]).find(|time| !time.is_missing()) {
            Some(time) => self.instant(time, end, record)?,
            None => self.arrival.or_else(|| self.reject_as_timeless(record))?,
        };
        let Some(began) = began else { return Some((time, time)) };
        let Some(began) = self.instant(began, End::Began, record) else {
            self.batch.doubts.truncate(doubts);
            return None;
        };
        if began > time && self.batch.doubts.len() == doubts {
            self.reject(record, BEGAN_AFTER_TIME.0, BEGAN_AFTER_TIME.1);
            return None;
        }
        Some((began, time))
    }

    #[inline(always)]
    fn instant(&mut self, raw: Raw<'_>, end: End, record: &str) -> Option<Nanos> {
        let (plan, text) = (self.plan, raw.text());
        let reading = text.as_ref().map_or(Err(BadTime::Unreadable), |text| plan.time_format.read(text, &plan.zone));
        let instant = reading.and_then(|reading| match reading {
            Reading::Instant(time) => {
                if let (Some(text), TimeFormat::Any, false) = (&text, &plan.time_format, self.batch.from_json) {
                    self.check_for_day_count(text, time);
                }
                Ok(time)
            }
            Reading::Stamp(stamp) => {
                if let Some(year) = stamp.year.filter(|_| !stamp.unordered)
                    && let [earlier, later] = plan.zone.instants(&stamp, year)?
                    && earlier == later
                {
                    return Ok(earlier);
                }
                self.batch.doubts.push(Doubt { row: self.batch.rows.len() as u32, end, stamp });
                Ok(0)
            }
        });
        instant.map_err(|bad| self.reject_time(bad, text.as_deref(), end, record)).ok()
    }

    /// Spreadsheets count days from 1900, and `20240325` is a date to a person, but both read as seconds.
    fn check_for_day_count(&mut self, text: &str, time: Nanos) {
        let seconds = time / crate::event::time::SECOND;
        let is_first = self.batch.rows.is_empty() && self.batch.problems.is_empty();
        if is_first && matches!(seconds, 36_526..=55_000 | 19_700_101..=21_001_231) {
            let cause = format!("the time {} is read as seconds since 1970, but it looks like a date", excerpt(text));
            let help = "save a spreadsheet's dates as text, or say what it is with --time-format (`s`, `%Y%m%d`)";
            self.warn(Warning::DayCount, cause, help);
        }
    }

    #[cold]
    fn reject_time(&mut self, bad: BadTime, text: Option<&str>, end: End, record: &str) {
        let name = if end == End::Began { "start" } else { "time" };
        let (what, help) = explain_bad_time(bad, self.plan);
        match text {
            Some(text) => self.reject(record, format!("its {name} {} {what}", excerpt(text)), help),
            None => self.reject(record, format!("its {name} is neither text nor a number"), "name another field"),
        }
    }

    #[cold]
    fn reject_as_timeless(&mut self, record: &str) -> Option<Nanos> {
        let is_likely = |key: &str| ["time", "date", "created"].iter().any(|word| key.to_lowercase().contains(word));
        let likely = walk::members(record).filter(|(_, value)| *value != "null").find(|(key, _)| is_likely(key));
        let help = match likely {
            Some((key, _)) => format!("if {} is the time, say so with --time-field", excerpt(&key)),
            None if self.batch.from_json => "name the field that holds it with --time-field".into(),
            None => "give it one, or name the column or group that holds it with --time-field".into(),
        };
        self.reject(record, format!("it has no time in {}", self.plan.time_names()), help);
        None
    }
}

pub const BEGAN_AFTER_TIME: (&str, &str) = ("it began after its time", "check --began-field and --time-field");

/// What is wrong with a time, and the remedy.
pub fn explain_bad_time(bad: BadTime, plan: &DecodePlan) -> (String, &'static str) {
    let (what, help) = match (bad, &plan.program.input.time_format) {
        (BadTime::Unreadable, Some(format)) => {
            return (format!("does not fit the time format `{format}`"), "check --time-format");
        }
        (BadTime::Unreadable, None) => ("cannot be read", "describe it with --time-format, such as '%d/%m/%y %H:%M'"),
        (BadTime::NoSuchDate, _) => ("is not on the calendar", "check --time-format and --year"),
        (BadTime::OutOfRange, _) => {
            ("is outside the years 1678 to 2261", "name its unit with --time-format s, ms, us or ns")
        }
        (BadTime::UnknownZone, _) => {
            ("names a zone that is unknown or has several meanings", "name it with --timezone")
        }
    };
    (what.into(), help)
}
