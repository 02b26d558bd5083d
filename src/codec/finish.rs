//! The last step of decoding: gives records their input's name and their declared types, and builds their whole events.

use super::batch::{Batch, Role, Row};
use super::classifier::{AddedField, Classifier};
use super::formats::json::lookup;
use super::plan::DecodePlan;
use crate::event::{Cell, INPUT_NAME, TextRange, Value, json};

/// A whole event that is built here starts with these.
const FIRST_KEYS: [&str; 3] = ["type", "began", "time"];

/// Whether finishing has to wait until the batch's times are resolved.
pub fn waits_for_times(batch: &Batch, plan: &DecodePlan) -> bool {
    !batch.unresolved.is_empty() && (plan.declarations.read_time || plan.whole_cell.is_some())
}

/// Working space, for one plan.
#[derive(Default)]
pub struct Finisher {
    /// Made when it is first needed.
    classifier: Option<Classifier>,
}

impl Finisher {
    pub fn finish(&mut self, batch: &mut Batch, plan: &DecodePlan) {
        batch.unfinished = false;
        let input_name = add_input_name(batch, plan);
        if plan.program.declarations.is_empty()
            && (plan.whole_cell.is_none() || batch.from_json && input_name.is_none())
        {
            return;
        }
        let classifier = self.classifier.get_or_insert_with(|| Classifier::new(plan));
        for row in 0..batch.len() {
            if batch.rows[row].role == Role::Heartbeat {
                continue;
            }
            classifier.classify(batch, row, plan);
            classifier
                .added
                .extend(input_name.filter(|_| plan.whole_cell.is_some()).map(|name| AddedField::new(INPUT_NAME, name)));
            let is_unchanged = batch.from_json && classifier.added.is_empty();
            if let Some(cell) = plan.whole_cell
                && !is_unchanged
            {
                let whole = whole_event(batch, row, cell, &classifier.added);
                batch.cells[row * batch.width + cell] = Cell::Json(TextRange::store(&whole, &mut batch.text));
            }
        }
    }
}

/// Gives every row the name, if the rules read it.
fn add_input_name(batch: &mut Batch, plan: &DecodePlan) -> Option<Cell> {
    let cell = plan.input_name_cell?;
    let name = Cell::Text(TextRange::store(batch.input_name.as_ref()?, &mut batch.text));
    for row in batch.cells.chunks_mut(batch.width) {
        row[cell] = name;
    }
    Some(name)
}

/// A JSON record keeps its own spelling of its times. Any other gets them in RFC 3339.
fn whole_event(batch: &Batch, row: usize, cell: usize, added: &[AddedField]) -> String {
    let Value::Json(object) = batch.cells_of(row)[cell].value(&batch.text) else { return "{}".into() };
    let mut members: Vec<(String, String)> =
        lookup::members(&object).map(|(key, value)| (key.into(), value.into())).collect();
    let mut set = |name: &str, value: Value<'_>| {
        members.retain(|(key, _)| key != name);
        if !value.is_missing() {
            members.push((name.into(), json::to_string(&value)));
        }
    };
    for field in added {
        set(&field.name, field.value.value(&batch.text));
    }
    if !batch.from_json {
        let Row { began, time, .. } = batch.rows[row];
        set("began", if began < time { Value::Time(began) } else { Value::Missing });
        set("time", Value::Time(time));
    }
    members.sort_by_key(|(key, _)| FIRST_KEYS.iter().position(|first| first == key).unwrap_or(FIRST_KEYS.len()));
    let mut out = String::new();
    json::write_joined(['{', '}'], members, &mut out, |(key, value), out| {
        json::write_text(&key, out);
        out.push(':');
        out.push_str(&value);
    });
    out
}
