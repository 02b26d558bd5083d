//! Makes batches of the rows of a [`Frame`].

use std::ops::Range;

use jiff::tz::{AmbiguousOffset, TimeZone};

use super::batch::Batch;
use super::decoder::Decoder;
use super::formats::json::lookup;
use super::formats::json::scan::Scanner;
use super::frame::{Field, Frame, civil_time, timestamp};
use super::plan::{DecodePlan, Slot};
use super::raw_field::RawField;
use super::row_builder::RowBuilder;
use crate::event::time::SECOND;
use crate::event::{Path, Value, json};
use crate::help::format_size;

/// With the limit on a record, this keeps a batch's text within what a cell can point to.
pub const ROWS_AT_ONCE: usize = 1024;

pub struct FrameDecoder<'f> {
    frame: &'f dyn Frame,
    /// Those that are read.
    columns: Vec<Column<'f>>,
    /// By slot, the columns whose names start its path. The shortest name is first, as it would count first in JSON.
    starts: Vec<Vec<PathStart>>,
    /// The slots that some column may fill. The rest, which are most, are missing in every row.
    filled_slots: Vec<Slot>,
}

struct Column<'f> {
    position: usize,
    /// Those of the present rows.
    values: Vec<Field<'f>>,
}

struct PathStart {
    /// Among those that are read.
    column: usize,
    /// How many of the path's steps its name spells.
    steps: usize,
}

/// Whether rules with this plan read a column of this name.
pub fn reads_column(plan: &DecodePlan, name: &str) -> bool {
    plan.whole_cell.is_some() || plan.paths.iter().any(|path| steps_spelled(name, path).is_some())
}

fn steps_spelled(name: &str, path: &Path) -> Option<usize> {
    lookup::steps_spelling(name, &path.0)
}

impl<'f> FrameDecoder<'f> {
    pub fn new(plan: &DecodePlan, frame: &'f dyn Frame) -> FrameDecoder<'f> {
        let names = frame.columns();
        let read = (0..names.len()).filter(|position| reads_column(plan, &names[*position]));
        let columns: Vec<Column<'f>> = read.map(|position| Column { position, values: Vec::new() }).collect();
        let starts_of = |path: &Path| {
            let start = |(column, read): (usize, &Column<'_>)| {
                Some(PathStart { column, steps: steps_spelled(&names[read.position], path)? })
            };
            let mut starts: Vec<PathStart> = columns.iter().enumerate().filter_map(start).collect();
            starts.sort_by_key(|start| start.steps);
            starts
        };
        let starts: Vec<_> = plan.paths.iter().map(starts_of).collect();
        let filled_slots = (0..starts.len()).filter(|slot| !starts[*slot].is_empty()).collect();
        FrameDecoder { frame, columns, starts, filled_slots }
    }

    /// The positions of the columns that may give a row its time.
    pub fn time_columns(&self, plan: &DecodePlan) -> Vec<usize> {
        let slots = plan.time_slots.iter().copied().chain(plan.date_slots.map(|slots| slots.date));
        let slots = slots.chain(plan.time_part_slots.iter().copied());
        slots.flat_map(|slot| &self.starts[slot]).map(|start| self.columns[start.column].position).collect()
    }

    /// Overwrites `batch`. Its lines count the rows from 1.
    pub fn decode(&mut self, rows: Range<usize>, decoder: &mut Decoder, batch: &mut Batch) {
        for Column { position, values } in &mut self.columns {
            values.clear();
            self.frame.read(*position, rows.clone(), values);
            values.resize(rows.len(), Field::Missing);
        }
        let plan = decoder.plan();
        let zone = plan.settings.timezone.as_ref();
        for column in self.columns_of_dates(plan) {
            self.columns[column].values.iter_mut().for_each(|value| spell_as_local_time(value, zone));
        }
        // Most batches have no local time, no JSON and no row near the limit. One pass over each column shows that.
        let (mut has_json, mut text_length) = (false, 0);
        for column in &mut self.columns {
            for value in &mut column.values {
                if let Field::LocalTime(_) = value {
                    place_in_zone(value, zone);
                }
                has_json |= matches!(value, Field::Json(_));
                text_length += if let Field::Text(text) = value { text.len() } else { 0 };
            }
        }
        let needs_checks = has_json || text_length > plan.options.max_record;
        decoder.decode_found(batch, |out| {
            let mut found = out.empty_fields();
            for row in 0..rows.len() {
                out.line += 1;
                if !needs_checks || self.check_row(row, out) {
                    self.add_row(row, &mut found, out);
                }
            }
        });
    }

    /// Those that may be joined with a time of day. That is done with their text, as in a file.
    fn columns_of_dates(&self, plan: &DecodePlan) -> Vec<usize> {
        let columns_of = |slot: &Slot| self.starts[*slot].iter().map(|start| start.column);
        if !plan.time_part_slots.is_empty() {
            return plan.time_slots.iter().chain(&plan.time_part_slots).flat_map(columns_of).collect();
        }
        let mut times = plan.time_slots.iter().flat_map(columns_of).flat_map(|column| &self.columns[column].values);
        let has_whole_times = times.any(|value| !matches!(value, Field::Missing | Field::Text(_)));
        plan.date_slots.iter().filter(|_| !has_whole_times).flat_map(|slots| columns_of(&slots.date)).collect()
    }

    /// Rejects the row unless its JSON is valid and it is within the limit on a record.
    #[inline]
    fn check_row(&self, row: usize, out: &mut RowBuilder<'_>) -> bool {
        let (mut size, limit) = (0, out.plan.options.max_record);
        for column in &self.columns {
            match &column.values[row] {
                Field::Json(text) if !is_json(text) => {
                    let name = &self.frame.columns()[column.position];
                    out.reject("", format!("its `{name}` is not valid JSON, or is nested too deeply"), "");
                    return false;
                }
                Field::Text(text) | Field::Json(text) => size += text.len(),
                _ => {}
            }
        }
        if size > limit {
            out.reject_over_limit("", format!("it is longer than the limit of {}", format_size(limit)), "shorten it");
        }
        size <= limit
    }

    #[inline]
    fn add_row<'d>(&'d self, row: usize, found: &mut [RawField<'d>], out: &mut RowBuilder<'_>) {
        let plan = out.plan;
        for &slot in &self.filled_slots {
            let (field, path, uses) = (&mut found[slot], &plan.paths[slot], &plan.uses[slot]);
            for PathStart { column, steps } in &self.starts[slot] {
                *field = match &self.columns[*column].values[row] {
                    Field::Json(text) => {
                        lookup::find(text, &path.0[*steps..]).map_or(RawField::Missing, RawField::of_json)
                    }
                    _ if *steps < path.0.len() => RawField::Missing,
                    // pandas makes floats of a column of truths that has gaps.
                    Field::Float(truth @ (0.0 | 1.0)) if uses.as_truth && !uses.as_number => {
                        RawField::Bool(*truth > 0.0)
                    }
                    value => scalar(value),
                };
                if !field.is_missing() {
                    break;
                }
            }
        }
        let is_missing = |slot: &Slot| found[*slot].is_missing();
        let may_have_time = || plan.unpack_slot.is_some() || plan.date_slots.is_some_and(|it| !is_missing(&it.date));
        if plan.time_slots.iter().all(is_missing) && !may_have_time() {
            return out.reject("", format!("it has no time in {}", plan.time_names()), "");
        }
        if plan.whole_cell.is_none() {
            out.add(found, "");
            return;
        }
        let whole = self.row_as_json(row);
        if out.within_limit(&whole) && out.add(found, &whole) {
            out.set_whole(&whole);
        }
    }

    fn row_as_json(&self, row: usize) -> String {
        let mut object = String::new();
        let present = self.columns.iter().filter(|column| column.values[row] != Field::Missing);
        json::write_joined(['{', '}'], present, &mut object, |column, out| {
            json::write_text(&self.frame.columns()[column.position], out);
            out.push(':');
            column.values[row].write_json(out);
        });
        object
    }
}

#[inline(always)]
fn scalar<'v>(value: &'v Field<'_>) -> RawField<'v> {
    match *value {
        Field::Bool(truth) => RawField::Bool(truth),
        Field::Int(integer) => RawField::Int(integer),
        Field::Float(float) if float.is_finite() => RawField::Float(float),
        Field::Text(ref text) => RawField::Text(text),
        Field::Time(time) => RawField::Time(time),
        _ => RawField::Missing,
    }
}

fn is_json(text: &str) -> bool {
    Scanner { text, spans_lines: true }.value(0, 1).is_ok_and(|end| end == text.len())
}

fn spell_as_local_time(value: &mut Field<'_>, zone: Option<&TimeZone>) {
    let civil = match (&*value, zone) {
        (Field::Time(time), Some(zone)) => zone.to_datetime(timestamp(*time)),
        (Field::Time(time) | Field::LocalTime(time), _) => civil_time(*time),
        _ => return,
    };
    *value = Field::Text(civil.to_string().into());
}

/// A value of a table's row. If rules look it up by `date(…)`, a time stands for its date.
pub fn table_value<'v>(mut value: Field<'v>, zone: Option<&TimeZone>, is_date: bool) -> Value<'v> {
    if is_date && matches!(value, Field::Time(_) | Field::LocalTime(_)) {
        spell_as_local_time(&mut value, zone);
        if let Field::Text(text) = &mut value {
            text.to_mut().truncate("2025-03-30".len());
        }
    }
    place_in_zone(&mut value, zone);
    match value {
        Field::Bool(truth) => Value::Bool(truth),
        Field::Int(integer) => Value::Int(integer),
        Field::Float(float) if float.is_finite() => Value::Float(float),
        Field::Text(text) => Value::Text(text),
        Field::Time(time) => Value::Time(time),
        Field::Json(text) if is_json(&text) => json::parse(&text).into_owned(),
        _ => Value::Missing,
    }
}

/// A time in the hour that repeats becomes text. As in a file, the order of the rows then says which is meant.
fn place_in_zone(value: &mut Field<'_>, zone: Option<&TimeZone>) {
    let Field::LocalTime(local) = *value else { return };
    let Some(zone) = zone else { return *value = Field::Time(local) };
    let civil = civil_time(local);
    let time = match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
            local.checked_sub(i64::from(offset.seconds()) * SECOND)
        }
        AmbiguousOffset::Fold { .. } => None,
    };
    *value = time.map_or_else(|| Field::Text(civil.to_string().into()), Field::Time);
}
