//! Turns the fields that a format has found into a row of a batch: the part of decoding that all formats share.

use std::ops::Range;

use super::batch::{Batch, Role, Row, TimeEnd, UnresolvedTime};
use super::columns::{Columns, Fields};
use super::formats::json::lookup;
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Reason, Warning, excerpt};
use super::raw_field::{DecimalMark, RawField};
use super::type_lookup::{FoundType, TypeLookup};
use crate::event::time::{BadTime, Reading, SECOND, TimeFormat};
use crate::event::{Cell, Nanos, TextRange, TypeId};
use crate::help::{Help, Setting, format_size, help};

pub struct RowBuilder<'b> {
    pub plan: &'b DecodePlan,
    pub batch: &'b mut Batch,
    pub types: &'b mut TypeLookup,
    /// The time of records that have none.
    pub arrival: Option<Nanos>,
    /// See [`super::Chunk::max_text`].
    pub max_text: usize,
    /// Where the current record starts.
    pub line: u64,
    pub decimal_mark: DecimalMark,
    /// Stamps with no zone are in the plan's `local_zone`.
    pub has_local_stamps: bool,
}

/// The lines of `text`, without their line feeds.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    let has_unended_line = !text.is_empty() && !text.ends_with('\n');
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain(has_unended_line.then_some(text.len()));
    let mut start = 0;
    ends.map(move |end| {
        let line = &text[start..end];
        start = end + 1;
        line
    })
}

/// The span of a record that was too long may end inside a character.
pub fn slice<'t>(text: &'t str, span: &Range<usize>) -> &'t str {
    &text[text.floor_char_boundary(span.start)..text.floor_char_boundary(span.end)]
}

impl RowBuilder<'_> {
    /// Working space for [`RowBuilder::add`]: one field for each of the plan's paths.
    pub fn empty_fields<'t>(&self) -> Vec<RawField<'t>> {
        vec![RawField::Missing; self.plan.paths.len()]
    }

    /// Says that the input has these fields, so that a warning can suggest one for a misspelt name.
    pub fn note_field_names(&mut self, names: &[String]) {
        self.batch.new_fields.extend(names.iter().map(Into::into));
    }

    /// Counts each record as a line, and visits those that are neither blank nor too long.
    pub fn each_record<'t>(
        &mut self,
        records: impl Iterator<Item = &'t str>,
        mut visit: impl FnMut(&'t str, &mut Self),
    ) {
        for record in records {
            self.line += 1;
            let record = record.strip_suffix('\r').unwrap_or(record);
            if !record.trim_ascii_start().is_empty() && self.within_limit(record) {
                visit(record, self);
            }
        }
    }

    /// Visits each span of `text`, with `line` on its first line.
    pub fn each_span<'t>(&mut self, text: &'t str, spans: &[Range<usize>], mut visit: impl FnMut(&'t str, &mut Self)) {
        let lines_in = |range: Range<usize>| memchr::memchr_iter(b'\n', &text.as_bytes()[range]).count() as u64;
        let mut counted = 0;
        self.line += 1;
        for span in spans {
            self.line += lines_in(counted..span.start);
            counted = span.start;
            visit(slice(text, span), self);
        }
        self.line += lines_in(counted..text.len());
        self.line -= 1;
    }

    #[cold]
    pub fn reject(&mut self, record: &str, cause: impl Into<String>, help: impl Into<Help>) {
        self.reject_for(Reason::Other, record, cause.into(), help.into());
    }

    #[cold]
    pub fn reject_over_limit(&mut self, record: &str, cause: impl Into<String>, help: impl Into<Help>) {
        self.reject_for(Reason::OverLimit, record, cause.into(), help.into());
    }

    fn reject_for(&mut self, reason: Reason, record: &str, cause: String, mut help: Help) {
        if record.contains("\x1b[") {
            help = "it has a terminal's colour codes: turn them off where the log is written".into();
        }
        let problem = Problem::new(self.line, ProblemKind::Rejected, cause, help);
        self.batch.problems.push(Problem { record: record.into(), reason, ..problem });
    }

    /// A warning that was given just before is not given again.
    #[cold]
    pub fn warn(&mut self, warning: Warning, cause: impl Into<String>, help: impl Into<Help>) {
        let problems = &mut self.batch.problems;
        if !problems.iter().rev().take(16).any(|problem| problem.kind == ProblemKind::Warning(warning)) {
            problems.push(Problem::warning(self.line, warning, cause, help));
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
        let start = &record[..record.floor_char_boundary(limit.min(1024))];
        self.reject_over_limit(start, cause, help!("raise it with ", Setting::MaxRecord));
    }

    /// Adds a row, or rejects the record, and says which. `found` has one entry for each of the plan's paths.
    #[inline(always)]
    pub fn add(&mut self, found: &[RawField<'_>], record: &str) -> bool {
        let plan = self.plan;
        let kind = match found[plan.type_slot] {
            RawField::Text(name) | RawField::Tabular(name) if !name.is_empty() => {
                self.types.find(name, &plan.program.schema, &mut self.batch.new_types)
            }
            RawField::Missing => FoundType::Allowed(TypeId::OTHER, Role::Untyped),
            _ => self.uncommon_type(&found[plan.type_slot]),
        };
        let FoundType::Allowed(kind, role) = kind else { return self.reject_reserved_type(record) };
        let is_instant = found[plan.began_slot].is_missing();
        // The two commonest spellings of a time are read here, and any other in `interval`.
        let common_time = match *self.time_field(found) {
            RawField::Int(count @ 100_000_000..) if is_instant => plan.time_format.count(count),
            RawField::Text(text) | RawField::Tabular(text) if is_instant && !self.has_local_stamps => {
                plan.time_format.rfc3339(text, &plan.zone)
            }
            _ => None,
        };
        let Some((began, time)) = common_time.map(|time| (time, time)).or_else(|| self.interval(found, record)) else {
            return false;
        };
        let source = plan.source_slot.and_then(|slot| plan.sources.get(&*found[slot].text()?));
        let source = source.copied().unwrap_or(0);
        let stamped = self.arrival == Some(time);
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

    /// The first of the fields that may hold the time that the record has.
    #[inline(always)]
    fn time_field<'f, 't>(&self, found: &'f [RawField<'t>]) -> &'f RawField<'t> {
        let mut fields = self.plan.time_slots.iter().map(|slot| &found[*slot]);
        fields.find(|field| !field.is_missing()).unwrap_or(&RawField::Missing)
    }

    #[inline(never)]
    fn uncommon_type(&mut self, name: &RawField<'_>) -> FoundType {
        match name.text().filter(|name| !name.is_empty()) {
            Some(name) => self.types.find(&name, &self.plan.program.schema, &mut self.batch.new_types),
            None => FoundType::Allowed(TypeId::OTHER, Role::Untyped),
        }
    }

    /// The same for a format whose fields have fixed names. `found` is working space that starts out all missing.
    #[inline(always)]
    pub fn add_columns<'t>(
        &mut self,
        columns: &Columns,
        row: &impl Fields<'t>,
        found: &mut [RawField<'t>],
        record: &str,
    ) -> bool {
        if self.plan.whole_cell.is_some() && self.batch.text.len() > self.max_text {
            let cause = "with their columns' names, the rows up to here take too much memory";
            self.reject_over_limit(record, cause, "shorten the names in the header");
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
            self.set_cell(cell, RawField::Json(object));
        }
    }

    pub fn set_cell(&mut self, cell: usize, raw: RawField<'_>) {
        let at = self.batch.cells.len() - self.batch.width + cell;
        self.batch.cells[at] = raw.store(DecimalMark::Point, &mut self.batch.text);
    }

    #[cold]
    fn reject_reserved_type(&mut self, record: &str) -> bool {
        let cause = "types that begin with `sys.` are Cantab's own";
        self.reject(record, cause, "rename the type; only `sys.Heartbeat` may be sent");
        false
    }

    /// When the record began and ended, or `None` if it is rejected. An unresolved time is zero for now.
    #[inline(never)]
    fn interval(&mut self, found: &[RawField<'_>], record: &str) -> Option<(Nanos, Nanos)> {
        let unresolved_before = self.batch.unresolved.len();
        let began_field = found[self.plan.began_slot];
        let end = if began_field.is_missing() { TimeEnd::Both } else { TimeEnd::Time };
        let time = match (*self.time_field(found), self.arrival) {
            (RawField::Missing, Some(arrival)) => arrival,
            (RawField::Missing, None) => {
                self.reject_missing_time(record);
                return None;
            }
            (time_field, _) => self.instant(time_field, end, record)?,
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

    #[inline(always)]
    fn instant(&mut self, raw: RawField<'_>, end: TimeEnd, record: &str) -> Option<Nanos> {
        let plan = self.plan;
        let text = raw.text();
        let reading = text.as_ref().map_or(Err(BadTime::Unreadable), |text| plan.time_format.read(text, &plan.zone));
        let instant = reading.and_then(|reading| match reading {
            Reading::Instant(time) => {
                if let (Some(text), TimeFormat::Any, false) = (&text, &plan.time_format, self.batch.from_json) {
                    self.check_for_day_count(text, time);
                }
                Ok(time)
            }
            Reading::Stamp(stamp) => {
                let is_local = self.has_local_stamps && stamp.offset.is_none();
                if let Some(year) = stamp.year
                    && !stamp.unordered
                    && !is_local
                    && let [earlier, later] = plan.zone.instants(&stamp, year)?
                    && earlier == later
                {
                    return Ok(earlier);
                }
                self.batch.unresolved.push(UnresolvedTime { row: self.batch.rows.len() as u32, end, stamp, is_local });
                Ok(0)
            }
        });
        instant.map_err(|bad| self.reject_time(bad, text.as_deref(), end, record)).ok()
    }

    /// Spreadsheets count days from 1900, and `20240325` is a date to a person, but both read as seconds.
    fn check_for_day_count(&mut self, text: &str, time: Nanos) {
        let seconds = time / SECOND;
        let is_first = self.batch.rows.is_empty() && self.batch.problems.is_empty();
        if is_first && matches!(seconds, 36_526..=55_000 | 19_700_101..=21_001_231) {
            let cause = format!("the time {} is read as seconds since 1970, but it looks like a date", excerpt(text));
            let help = help!(
                "save a spreadsheet's dates as text, or say what it is with ",
                Setting::TimeFormat,
                " (`s`, `%Y%m%d`)"
            );
            self.warn(Warning::DayCount, cause, help);
        }
    }

    #[cold]
    fn reject_time(&mut self, bad: BadTime, text: Option<&str>, end: TimeEnd, record: &str) {
        let name = if end == TimeEnd::Began { "start" } else { "time" };
        let (what, help) = explain_bad_time(bad, self.plan);
        match text {
            Some(text) => self.reject(record, format!("its {name} {} {what}", excerpt(text)), help),
            None => self.reject(record, format!("its {name} is neither text nor a number"), "name another field"),
        }
    }

    #[cold]
    fn reject_missing_time(&mut self, record: &str) {
        let is_likely = |key: &str| ["time", "date", "created"].iter().any(|word| key.to_lowercase().contains(word));
        let likely = lookup::members(record).filter(|(_, value)| *value != "null").find(|(key, _)| is_likely(key));
        let help = match likely {
            Some((key, _)) => help!("if ", excerpt(&key), " is the time, say so with ", Setting::TimeField),
            None if self.batch.from_json => help!("name the field that holds it with ", Setting::TimeField),
            None => help!("give it one, or name the column or group that holds it with ", Setting::TimeField),
        };
        self.reject(record, format!("it has no time in {}", self.plan.time_names()), help);
    }
}

pub fn began_after_time(line: u64) -> Problem {
    let help = help!("check ", Setting::BeganField, " and ", Setting::TimeField);
    Problem::new(line, ProblemKind::Rejected, "it began after its time", help)
}

/// What is wrong with a time, and the remedy.
pub fn explain_bad_time(bad: BadTime, plan: &DecodePlan) -> (String, Help) {
    match (bad, &plan.program.input.time_format) {
        (BadTime::Unreadable, Some(format)) => {
            (format!("does not fit the time format `{format}`"), help!("check ", Setting::TimeFormat))
        }
        (BadTime::Unreadable, None) => {
            ("cannot be read".into(), help!("describe it with ", Setting::TimeFormat, ", such as '%d/%m/%y %H:%M'"))
        }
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
