//! The last step of decoding: gives records what is known of their input and their declared types, and builds their whole events.

use super::batch::{Batch, Role, Row};
use super::classifier::{AddedField, Classifier};
use super::formats::json::lookup;
use super::plan::DecodePlan;
use crate::event::{Cell, Path, TextRange, Value, json};

/// A whole event that is built here starts with these.
const FIRST_KEYS: [&str; 3] = ["type", "began", "time"];
const LINE_NUMBER: &str = "sys.line";

/// Whether finishing has to wait for the batch's times, or for the numbers of its lines.
pub fn waits_to_be_resolved(batch: &Batch, plan: &DecodePlan) -> bool {
    plan.options.shows_origin
        || !batch.unresolved.is_empty() && (plan.declarations.read_time || plan.whole_cell.is_some())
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
        let of_input = add_fields_of_input(batch, plan);
        // Whoever reads whole events knows only the plain block's field for the type.
        let type_cell = plan.type_cell.filter(|_| plan.settings.type_field != plan.program.input.type_field);
        let is_whole_as_written = batch.from_json && of_input.is_empty() && type_cell.is_none();
        if plan.program.declarations.is_empty() && (plan.whole_cell.is_none() || is_whole_as_written) {
            return;
        }
        let classifier = self.classifier.get_or_insert_with(|| Classifier::new(plan));
        for row in 0..batch.len() {
            if batch.rows[row].role == Role::Heartbeat {
                continue;
            }
            classifier.classify(batch, row, plan);
            if plan.whole_cell.is_some() {
                let Row { line, .. } = batch.rows[row];
                classifier.added.extend(of_input.iter().map(|(name, value)| AddedField::new(name, *value)));
                classifier.added.extend(type_cell.map(|cell| AddedField::new("type", batch.cells_of(row)[cell])));
                if plan.options.shows_origin && line > 0 {
                    classifier.added.push(AddedField::new(LINE_NUMBER, Cell::Int(line as i64)));
                }
            }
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

/// Gives every row its input's name and its sender's address, where those are wanted, and returns them.
fn add_fields_of_input(batch: &mut Batch, plan: &DecodePlan) -> Vec<(String, Cell)> {
    let name = batch.input_name.as_ref().map(|name| (Path::of_input_name(), name.to_string()));
    let sender = plan.settings.sender_field.as_ref().zip(batch.sender);
    let sender = sender.map(|(path, address)| (path.clone(), address.to_canonical().to_string()));
    let mut added = Vec::new();
    for (path, text) in name.into_iter().chain(sender) {
        let value = Cell::Text(TextRange::store(&text, &mut batch.text));
        if let Some(field) = plan.program.schema.field_id(&path) {
            for row in batch.cells.chunks_mut(batch.width) {
                row[field.index()] = value;
            }
        }
        added.push((path.to_string(), value));
    }
    added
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
