//! Builds batches of the events that another broker sends, whose types and times that broker has read.

use std::sync::Arc;

use super::batch::{Batch, Role, Row};
use super::crossing::FromLink;
use super::finish::Finisher;
use super::formats::json::extract::FieldExtractor;
use super::formats::json::lookup;
use super::formats::json::scan::Scanner;
use super::json_event::{JsonEvent, Projector};
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, Reason, excerpt};
use super::raw_field::RawField;
use crate::event::{Path, json};

/// An event gains these two members as it first crosses a link.
const ORIGIN_MEMBER: &str = r#""sys.origin":"#;
const NUMBER_MEMBER: &str = r#""sys.seq":"#;

/// Of an event that is rejected.
const REPORTED_BYTES: usize = 1024;

pub struct LinkDecoder {
    pub plan: Arc<DecodePlan>,
    projector: Projector,
    finisher: Finisher,
    /// Checks the JSON, and finds its `type`.
    checker: FieldExtractor,
    /// What comes before the number, for the events of the present batch. It is empty if they have the members already.
    members: String,
    /// The last event, with the members.
    marked: String,
}

impl LinkDecoder {
    pub fn new(plan: Arc<DecodePlan>) -> LinkDecoder {
        LinkDecoder {
            projector: Projector::for_plan(&plan),
            finisher: Finisher::default(),
            checker: FieldExtractor::new(&[Path::name("type")]),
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
        if let Err(problem) = self.check(record, number, permits) {
            let start = &record.json[..record.json.floor_char_boundary(REPORTED_BYTES)];
            return batch.problems.push(Problem { record: start.into(), ..problem });
        }
        let is_detection = batch.link.as_ref().is_some_and(|link| link.crossing.is_detection);
        let JsonEvent { name, began, time, mut json } = *record;
        if !self.members.is_empty() {
            self.mark(json, number, is_detection);
            json = &self.marked;
        }
        self.projector.append(name, json, &mut batch.cells, &mut batch.text);
        if let Some((record_cell, whole_cell)) = self.plan.record_cell.zip(self.plan.whole_cell) {
            let row_start = batch.len() * batch.width;
            batch.cells[row_start + record_cell] = batch.cells[row_start + whole_cell];
        }
        batch.in_order &= batch.rows.last().is_none_or(|last| last.time <= time);
        let kind = self.plan.program.schema.type_id(name);
        let role = if name.is_empty() { Role::Untyped } else { Role::Typed };
        batch.rows.push(Row { time, began, line: number, kind, copies: 1, source: 0, role, stamped: false });
    }

    /// Applies the `event` declarations, to all but detections.
    pub fn finish(&mut self, batch: &mut Batch) {
        if batch.link.as_ref().is_some_and(|link| !link.crossing.is_detection) {
            self.finisher.finish(batch, &self.plan);
        }
    }

    fn check(&mut self, record: &JsonEvent<'_>, number: u64, permits: impl Fn(&str) -> bool) -> Result<(), Problem> {
        let reject = |cause: String, help: &'static str| Problem::new(number, ProblemKind::Rejected, cause, help);
        let mut found = [RawField::Missing];
        let scanner = Scanner { text: record.json, spans_lines: true };
        let is_object = record.json.starts_with('{')
            && self.checker.read(scanner, 0, &mut found).is_ok_and(|end| record.json[end..].trim_ascii().is_empty());
        self.checker.new_names.clear();
        if !is_object {
            return Err(reject(
                "it is not one JSON object, or is nested too deeply".into(),
                "look at it at its origin",
            ));
        }
        if record.began > record.time || record.began == i64::MIN {
            return Err(reject("its times are impossible".into(), "look at it at its origin"));
        }
        // Subscribers go by the member, and the broker by the name.
        let written = found[0].text().filter(|written| **written != *record.name);
        for name in [Some(record.name), written.as_deref()].into_iter().flatten() {
            if name.starts_with("sys.") {
                return Err(reject(format!("{} is one of a broker's own types", excerpt(name)), "rename the type"));
            }
            if !permits(name) {
                let cause = format!("the token may not publish the type {}", excerpt(name));
                return Err(Problem { reason: Reason::NotPermitted, ..reject(cause, "ask for a token that may") });
            }
        }
        Ok(())
    }

    /// The members go last, so that they prevail. But a detection's `events` have to stay its last member.
    fn mark(&mut self, event: &str, number: u64, is_detection: bool) {
        const BEFORE_TIME: &str = r#"","time":""#;
        let after_time = || {
            let time_start = event.find(BEFORE_TIME).filter(|_| json::starts_as_detection(event))? + BEFORE_TIME.len();
            let end = time_start + event[time_start..].find('"')? + 1;
            (!event[..end].contains('\\')).then_some(end)
        };
        let before_brace = || event.trim_ascii_end().len() - "}".len();
        let (head, tail) = event.split_at(is_detection.then(after_time).flatten().unwrap_or_else(before_brace));
        let comma = if head.trim_ascii_end() == "{" { "" } else { "," };
        self.marked.clear();
        self.marked.extend([head, comma, &self.members, itoa::Buffer::new().format(number), tail.trim_ascii_end()]);
    }
}

/// Whether a logged event has come over a link.
pub fn has_crossed(event: &str) -> bool {
    event.contains(ORIGIN_MEMBER)
}

/// A row's key and columns, from its latest change. That is one valid object.
pub fn row_of_change(change: &str) -> String {
    let columns = lookup::members(change).filter(|(name, _)| !matches!(&**name, "type" | "began" | "time"));
    let mut row = String::new();
    json::write_joined(['{', '}'], columns, &mut row, |(name, value), out| {
        json::write_text(&name, out);
        out.push(':');
        out.push_str(value);
    });
    row
}
