//! Turns the fields that a format has found into a row of a batch: the part of decoding that all formats share.

use std::ops::Range;

use smallvec::SmallVec;

use super::batch::{Batch, Role, Row};
use super::chunk::count_lines;
use super::columns::{Columns, Fields};
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Reason, Warning};
use super::raw_field::RawField;
use super::suggest;
use super::topic_partition::LineOrigin;
use super::type_lookup::{FoundType, TypeLookup};
use super::unpack::Unpacker;
use crate::event::{Cell, Nanos, TextRange, TypeId};
use crate::help::{Help, Setting, format_size, help};

pub struct RowBuilder<'b> {
    pub plan: &'b DecodePlan,
    pub batch: &'b mut Batch,
    pub types: &'b mut TypeLookup,
    /// The time of records that have none.
    pub arrival: Option<Nanos>,
    /// See [`super::Chunk::origins`].
    pub origins: &'b [LineOrigin],
    /// The last line that took the time of its origin.
    pub line_timed_by_origin: Option<u64>,
    /// See [`super::Chunk::max_text`].
    pub max_text: usize,
    /// Where the current record starts.
    pub line: u64,
    /// Present if the settings have `unpack`.
    pub unpacker: Option<&'b mut Unpacker>,
    /// See [`super::Layout::back_reference`].
    pub earlier: &'b [u8],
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

fn lines_in(text: &str, range: Range<usize>) -> u64 {
    count_lines(&text.as_bytes()[range])
}

#[inline(never)]
fn source_number(name: &RawField<'_>, plan: &DecodePlan) -> u16 {
    name.text().and_then(|name| plan.sources.get(&*name).copied()).unwrap_or(0)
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

    /// The same for one record, whose fields may borrow from what does not outlive it.
    #[inline(always)]
    pub fn few_empty_fields<'t>(&self) -> SmallVec<[RawField<'t>; 16]> {
        SmallVec::from_elem(RawField::Missing, self.plan.paths.len())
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
            // A crash, or truncation under a writer, leaves zeros before a line.
            let record = record.strip_suffix('\r').unwrap_or(record).trim_start_matches('\0');
            if !record.trim_ascii_start().is_empty() && self.within_limit(record) {
                visit(record, self);
            }
        }
    }

    /// The same for the records of a log, which are its `spans` if it has any, and otherwise its lines.
    pub fn each_log_record<'t>(
        &mut self,
        text: &'t str,
        spans: &[Range<usize>],
        mut visit: impl FnMut(&'t str, &mut Self),
    ) {
        if spans.is_empty() {
            return self.each_record(split_lines(text), visit);
        }
        let mut counted = 0;
        for span in spans.iter().filter(|span| !span.is_empty()) {
            self.line += lines_in(text, counted..span.start);
            let record = slice(text, span).trim_end_matches(['\n', '\r', '\0']);
            self.each_record(std::iter::once(record), &mut visit);
            self.line += lines_in(text, span.start..span.end - 1);
            counted = span.end;
        }
        self.line += lines_in(text, counted..text.len());
    }

    /// Visits each span of `text`, with `line` on its first line.
    pub fn each_span<'t>(&mut self, text: &'t str, spans: &[Range<usize>], mut visit: impl FnMut(&'t str, &mut Self)) {
        let mut counted = 0;
        self.line += 1;
        for span in spans {
            self.line += lines_in(text, counted..span.start);
            counted = span.start;
            visit(slice(text, span), self);
        }
        self.line += lines_in(text, counted..text.len());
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

    #[cold]
    pub fn reject_ambiguous(&mut self, record: &str, cause: impl Into<String>, help: impl Into<Help>) {
        self.reject_for(Reason::Ambiguous, record, cause.into(), help.into());
    }

    fn reject_for(&mut self, reason: Reason, record: &str, cause: String, mut help: Help) {
        if self.batch.from_json && record.contains("\x1b[") {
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
        let help = suggest::for_envelope(record, self.plan);
        self.reject_over_limit(start, cause, help.unwrap_or_else(|| help!("raise it with ", Setting::MaxRecord)));
    }

    /// Adds a row, or rejects the record, and says which. `found` has one entry for each of the plan's paths.
    #[inline(always)]
    pub fn add(&mut self, found: &[RawField<'_>], record: &str) -> bool {
        if self.unpacker.is_some() { self.add_unpacked(found, record) } else { self.add_as_found(found, record) }
    }

    #[inline(always)]
    pub(super) fn add_as_found(&mut self, found: &[RawField<'_>], record: &str) -> bool {
        let plan = self.plan;
        let kind = match found[plan.type_slot] {
            RawField::Text(name) | RawField::Tabular(name) | RawField::Group(name) if !name.is_empty() => {
                self.types.find(name, &plan.program.schema, &mut self.batch.new_types)
            }
            RawField::Missing => FoundType::Allowed(TypeId::OTHER, Role::Untyped),
            _ => self.uncommon_type(&found[plan.type_slot]),
        };
        let FoundType::Allowed(kind, role) = kind else { return self.reject_reserved_type(record) };
        let common_time = self.common_time(found).map(|time| (time, time));
        let Some((began, time)) = common_time.or_else(|| self.interval(found, record)) else { return false };
        let source = match plan.source_slot {
            Some(slot) => source_number(&found[slot], plan),
            None => 0,
        };
        let stamped = self.arrival == Some(time) || self.line_timed_by_origin == Some(self.line);
        let Batch { rows, cells, text, .. } = &mut *self.batch;
        rows.push(Row { time, began, line: self.line, kind, copies: 1, source, role, stamped });
        for slot in &plan.cell_slots {
            found[*slot].store_in(cells.push_mut(Cell::Missing), text);
        }
        if plan.record_cell.is_some() {
            cells.push(Cell::Text(TextRange::store(record, text)));
        }
        true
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
        columns.fill(row, found);
        self.add_filled(columns, row, found, record)
    }

    /// The rest of [`RowBuilder::add_columns`], once `found` is filled.
    #[inline(always)]
    pub fn add_filled<'t>(
        &mut self,
        columns: &Columns,
        row: &impl Fields<'t>,
        found: &mut [RawField<'t>],
        record: &str,
    ) -> bool {
        if self.plan.whole_cell.is_some() && !self.has_room(record) {
            return false;
        }
        let added = self.add_spelled(found, record);
        if added && self.plan.whole_cell.is_some() {
            self.set_whole(&columns.to_json(row));
        }
        added
    }

    /// As [`RowBuilder::add`], for fields whose spelling gives their types.
    #[inline(always)]
    pub fn add_spelled(&mut self, found: &mut [RawField<'_>], record: &str) -> bool {
        for &slot in &self.plan.identifier_slots {
            if let RawField::Group(_) | RawField::Tabular(_) = found[slot] {
                found[slot] = found[slot].keeping_digits();
            }
        }
        self.add(found, record)
    }

    /// Rejects a record that repeats what its input says once, if too much of that has been repeated.
    pub fn has_room(&mut self, record: &str) -> bool {
        let has_room = self.batch.text.len() <= self.max_text;
        if !has_room {
            let cause = "with their columns' names, the rows up to here take too much memory";
            self.reject_over_limit(record, cause, "shorten the names in the header");
        }
        has_room
    }

    /// Gives the last row its whole event, if a rule wants that.
    #[inline(always)]
    pub fn set_whole(&mut self, object: &str) {
        let Some(cell) = self.plan.whole_cell else { return };
        let joined = self.unpacker.as_ref().and_then(|unpacker| unpacker.join_last(object));
        let at = self.batch.cells.len() - self.batch.width + cell;
        self.batch.cells[at] = Cell::Json(TextRange::store(joined.as_deref().unwrap_or(object), &mut self.batch.text));
    }

    /// Puts `prefix` before the text that is kept of each record from `first_row` on, while there is room.
    pub fn prefix_saved_records(&mut self, first_row: usize, prefix: &str) {
        let Some(record_cell) = self.plan.record_cell else { return };
        let Batch { cells, text, width, .. } = &mut *self.batch;
        for cell in cells.iter_mut().skip(first_row * *width + record_cell).step_by(*width) {
            let Cell::Text(record) = *cell else { continue };
            let start = text.len() as u32;
            // With no text, a record that is read again keeps the cells that it had.
            if text.len() < self.max_text / 16 {
                text.push_str(prefix);
                text.extend_from_within(record.start as usize..record.end as usize);
            }
            *cell = Cell::Text(TextRange { start, end: text.len() as u32 });
        }
    }

    #[cold]
    fn reject_reserved_type(&mut self, record: &str) -> bool {
        let cause = "types that begin with `sys.` are Cantab's own";
        self.reject(record, cause, "rename the type; only `sys.Heartbeat` may be sent");
        false
    }
}
