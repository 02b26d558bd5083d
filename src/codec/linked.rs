//! Builds batches of the events that another broker sends, whose types and times that broker has read.

use std::sync::Arc;

use super::batch::{Batch, Role, Row};
use super::crossing::FromLink;
use super::finish::Finisher;
use super::formats::json::lookup;
use super::json_event::{JsonEvent, Projector};
use super::plan::{DecodePlan, Slot};
use super::problem::{Problem, ProblemKind, Reason, excerpt};
use super::raw_field::RawField;
use super::type_lookup::{FoundType, TypeLookup};
use crate::compile::table::OF_A_CHANGE;
use crate::event::{Path, json};

/// An event gains these two members as it first crosses a link.
const ORIGIN_MEMBER: &str = r#""sys.origin":"#;
const NUMBER_MEMBER: &str = r#""sys.seq":"#;

/// The fast way of reading members looks this far ahead.
const PADDING: &str = "                                                 ";

/// Of an event that is rejected.
const REPORTED_BYTES: usize = 1024;
const AT_ORIGIN: &str = "look at it at its origin";

pub struct LinkDecoder {
    pub plan: Arc<DecodePlan>,
    projector: Projector,
    finisher: Finisher,
    types: TypeLookup,
    /// Where the projector puts the event's own `type`.
    type_slot: Slot,
    /// What comes before the number, for the events of the present batch. It is empty if they have the members already.
    members: String,
    /// The last event, with the members and the padding.
    marked: String,
}

impl LinkDecoder {
    pub fn new(plan: Arc<DecodePlan>) -> LinkDecoder {
        let mut projector = Projector::for_plan(&plan);
        LinkDecoder {
            type_slot: projector.also_find(Path::name("type")),
            projector,
            finisher: Finisher::default(),
            types: TypeLookup::new(),
            members: String::new(),
            marked: String::new(),
            plan,
        }
    }

    pub fn begin(&mut self, batch: &mut Batch, link: FromLink) {
        batch.reset(0, self.plan.width());
        self.members.clear();
        if link.crossing.origin == link.crossing.via {
            self.members.push_str(ORIGIN_MEMBER);
            json::write_text(&link.crossing.origin, &mut self.members);
            self.members.extend([",", NUMBER_MEMBER]);
        }
        (batch.from_json, batch.tie_break, batch.link) = (true, link.crossing.tie_break, Some(link));
    }

    /// `record` may be anything. It is rejected unless it is sound, and `permits` its type.
    pub fn add(&mut self, batch: &mut Batch, record: &JsonEvent<'_>, number: u64, permits: impl Fn(&str) -> bool) {
        if let Err(problem) = self.try_add(batch, record, number, permits) {
            let start = &record.json[..record.json.floor_char_boundary(REPORTED_BYTES)];
            batch.problems.push(Problem { record: start.into(), ..problem });
        }
    }

    /// One pass over the JSON both checks it and finds its fields.
    fn try_add(
        &mut self,
        batch: &mut Batch,
        record: &JsonEvent<'_>,
        number: u64,
        permits: impl Fn(&str) -> bool,
    ) -> Result<(), Problem> {
        let JsonEvent { name, began, time, json } = *record;
        let not_an_object = || rejection(number, "it is not one JSON object, or is nested too deeply", AT_ORIGIN);
        let json = Some(json.trim_ascii_end()).filter(|json| json.starts_with('{') && json.ends_with('}'));
        let is_detection = batch.link.as_ref().is_some_and(|link| link.crossing.is_detection);
        self.mark(json.ok_or_else(not_an_object)?, number, is_detection);
        let json = &self.marked[..self.marked.len() - PADDING.len()];
        let (found, end) = self.projector.find(&self.marked);
        if end != Some(json.len()) {
            return Err(not_an_object());
        }
        check(record, found[self.type_slot], number, permits)?;

        self.projector.store(&found, name, json, &mut batch.cells, &mut batch.text);
        if let Some((record_cell, whole_cell)) = self.plan.record_cell.zip(self.plan.whole_cell) {
            let row_start = batch.len() * batch.width;
            batch.cells[row_start + record_cell] = batch.cells[row_start + whole_cell];
        }
        batch.in_order &= batch.rows.last().is_none_or(|last| last.time <= time);
        let schema = &self.plan.program.schema;
        let (kind, role) = match (!name.is_empty()).then(|| self.types.find(name, schema, &mut batch.new_types)) {
            Some(FoundType::Allowed(kind, role)) => (kind, role),
            _ => (schema.type_id(name), Role::Untyped),
        };
        batch.rows.push(Row { time, began, line: number, kind, copies: 1, source: 0, role, stamped: false });
        Ok(())
    }

    /// Applies the `event` declarations, to all but detections.
    pub fn finish(&mut self, batch: &mut Batch) {
        if batch.link.as_ref().is_some_and(|link| !link.crossing.is_detection) {
            self.finisher.finish(batch, &self.plan);
        }
    }

    /// The members go last, so that they prevail. But a detection's `events` have to stay its last member.
    fn mark(&mut self, event: &str, number: u64, is_detection: bool) {
        const BEFORE_TIME: &str = r#"","time":""#;
        self.marked.clear();
        if self.members.is_empty() {
            return self.marked.extend([event, PADDING]);
        }
        let after_time = || {
            let time_start = event.find(BEFORE_TIME).filter(|_| json::starts_as_detection(event))? + BEFORE_TIME.len();
            let end = time_start + event[time_start..].find('"')? + 1;
            (!event[..end].contains('\\')).then_some(end)
        };
        let before_brace = || event.len() - "}".len();
        let (head, tail) = event.split_at(is_detection.then(after_time).flatten().unwrap_or_else(before_brace));
        let comma = if head.trim_ascii_end() == "{" { "" } else { "," };
        self.marked.extend([head, comma, &self.members, itoa::Buffer::new().format(number), tail, PADDING]);
    }
}

fn rejection(number: u64, cause: impl Into<String>, help: &'static str) -> Problem {
    Problem::new(number, ProblemKind::Rejected, cause.into(), help)
}

fn check(
    record: &JsonEvent<'_>,
    written_type: RawField<'_>,
    number: u64,
    permits: impl Fn(&str) -> bool,
) -> Result<(), Problem> {
    if record.began > record.time || record.began == i64::MIN {
        return Err(rejection(number, "its times are impossible", AT_ORIGIN));
    }
    // Subscribers go by the member, and the broker by the name.
    let written = written_type.text().filter(|written| **written != *record.name);
    for name in [Some(record.name), written.as_deref()].into_iter().flatten() {
        if name.starts_with("sys.") {
            return Err(rejection(
                number,
                format!("{} is one of a broker's own types", excerpt(name)),
                "rename the type",
            ));
        }
        if !permits(name) {
            let cause = format!("the token may not publish the type {}", excerpt(name));
            return Err(Problem {
                reason: Reason::NotPermitted,
                ..rejection(number, cause, "ask for a token that may")
            });
        }
    }
    Ok(())
}

/// Whether a logged event has come over a link.
pub fn has_crossed(event: &str) -> bool {
    event.contains(ORIGIN_MEMBER)
}

/// A row's key and columns, from its latest change. That is one valid object.
///
/// A row of a table from events has the times of its change. A file's columns get back the names that a change has
/// taken for itself.
pub fn row_of_change(change: &str, is_from_file: bool) -> String {
    let columns = lookup::members(change).filter_map(|(name, value)| match name.strip_prefix("row_") {
        Some(own_name) if is_from_file && OF_A_CHANGE.contains(&own_name) => Some((own_name.to_owned().into(), value)),
        _ if name == "type" || (is_from_file && OF_A_CHANGE.contains(&&*name)) => None,
        _ => Some((name, value)),
    });
    let mut row = String::new();
    json::write_joined(['{', '}'], columns, &mut row, |(name, value), out| {
        json::write_text(&name, out);
        out.push(':');
        out.push_str(value);
    });
    row
}
