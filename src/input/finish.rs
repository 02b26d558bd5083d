//! The last step of decoding: declarations, and the whole event that `--events` shows.

use super::batch::{Batch, Role};
use super::declare::Classifier;
use super::json::walk;
use super::plan::DecodePlan;
use crate::event::{Cell, TextRange, Value, json};

/// Whether finishing has to wait until the batch's times are settled.
pub fn waits_for_times(batch: &Batch, plan: &DecodePlan) -> bool {
    !batch.doubts.is_empty() && (plan.declarations.read_time || plan.whole_cell.is_some())
}

/// `classifier` is made when it is first needed.
pub fn finish(batch: &mut Batch, classifier: &mut Option<Classifier>, plan: &DecodePlan) {
    batch.unfinished = false;
    if plan.program.declarations.is_empty() && (plan.whole_cell.is_none() || batch.from_json) {
        return;
    }
    let classifier = classifier.get_or_insert_with(|| Classifier::new(plan));
    for row in 0..batch.len() {
        if batch.rows[row].role == Role::Heartbeat {
            continue;
        }
        classifier.classify(batch, row, plan);
        if let Some(cell) = plan.whole_cell.filter(|_| !batch.from_json || !classifier.gained.is_empty()) {
            let whole = rewrite(batch, row, cell, classifier);
            batch.cells[row * batch.width + cell] = Cell::Json(TextRange::store(&whole, &mut batch.text));
        }
    }
}

/// A JSON record stays as it was written, but for what its declaration adds. Any other starts with its times.
fn rewrite(batch: &Batch, row: usize, cell: usize, classifier: &Classifier) -> String {
    let Value::Json(object) = batch.cells_of(row)[cell].value(&batch.text) else { return "{}".into() };
    let mut members: Vec<(String, String)> =
        walk::members(&object).map(|(key, value)| (key.into(), value.into())).collect();
    let mut set = |name: &str, value: Value<'_>| {
        members.retain(|(key, _)| key != name);
        members.extend((!value.is_missing()).then(|| (name.into(), json::to_string(&value))));
    };
    for (name, _, value) in &classifier.gained {
        set(name, value.value(&batch.text));
    }
    if !batch.from_json {
        let (began, time) = (batch.rows[row].began, batch.rows[row].time);
        set("began", if began < time { Value::Time(began) } else { Value::Missing });
        set("time", Value::Time(time));
    }
    members.sort_by_key(|(key, _)| ["type", "began", "time"].iter().position(|first| first == key).unwrap_or(3));
    let mut out = String::new();
    json::write_joined(['{', '}'], members, &mut out, |(key, value), out| {
        json::write_text(&key, out);
        out.extend([":", &value]);
    });
    out
}
