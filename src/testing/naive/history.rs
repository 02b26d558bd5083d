//! Events, and what an expression sees of those that a path has taken.

use std::rc::Rc;

use super::tables::NaiveRows;
use crate::compile::expr::{Attribute, Rows, Scope, Subject};
use crate::compile::rule::{AtomId, LabelId, Rule};
use crate::event::{Nanos, Path, Schema, Value, json};
use crate::testing::Sample;

#[derive(Clone, Debug)]
pub struct NaiveEvent {
    pub kind: String,
    pub began: Nanos,
    pub time: Nanos,
    pub derived: bool,
    pub fields: Vec<(String, Value<'static>)>,
}

#[derive(Clone, Debug)]
pub struct Taken {
    /// The event's place among the events and instants that the rule has had.
    pub turn: u64,
    pub atom: AtomId,
    pub event: Rc<NaiveEvent>,
}

impl NaiveEvent {
    pub fn input(sample: &Sample) -> NaiveEvent {
        let fields = sample.fields.iter().map(|(name, text)| (name.to_string(), json::parse(text).into_owned()));
        let Sample { kind, began, time, .. } = *sample;
        NaiveEvent { kind: kind.into(), began, time, derived: false, fields: fields.collect() }
    }

    pub fn get(&self, path: &Path) -> Value<'static> {
        if path.0.is_empty() {
            return Value::Json(self.to_json().into());
        }
        json::find_member(&path.0, |name| match name {
            "type" => Some(Value::Text(self.kind.as_str().into())),
            _ => self.fields.iter().find(|(own, _)| own == name).map(|(_, value)| value.borrowed()),
        })
    }

    pub fn to_json(&self) -> String {
        let [began, time] = [self.began, self.time].map(|time| json::to_string(&Value::Time(time)));
        let member = |(name, value): &(String, Value<'_>)| format!(",\"{name}\":{}", json::to_string(value));
        let fields: String = self.fields.iter().map(member).collect();
        format!(r#"{{"type":"{}","began":{began},"time":{time}{fields}}}"#, self.kind)
    }
}

/// The last event of `taken` is the one under test.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub rule: &'a Rule,
    pub schema: &'a Schema,
    pub rows: Option<&'a NaiveRows>,
    pub taken: &'a [Taken],
    /// Inside an aggregate, the one event that its label means.
    pub focus: Option<&'a Taken>,
}

impl<'a> History<'a> {
    fn labelled(&self, label: LabelId) -> impl Iterator<Item = &'a Taken> {
        let visible = self.focus.map_or(self.taken, std::slice::from_ref);
        visible.iter().filter(move |taken| self.rule.atoms[taken.atom].label == Some(label))
    }
}

impl Scope for History<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        let this = self.taken.last();
        let found = match subject {
            Subject::This => this,
            Subject::Prev => self.taken.iter().rfind(|taken| Some(taken.turn) != this.map(|this| this.turn)),
            Subject::Label(label) => self.labelled(label).last(),
        };
        found.map_or(Value::Missing, |Taken { event, .. }| match attribute {
            Attribute::Time => Value::Time(event.time),
            Attribute::Began => Value::Time(event.began),
            Attribute::Field(field) => event.get(&self.schema.paths()[field.index()]),
        })
    }

    fn rows(&self) -> Option<&dyn Rows> {
        self.rows.map(|rows| rows as &dyn Rows)
    }

    fn count(&self, label: LabelId) -> usize {
        self.labelled(label).count()
    }

    fn each(&self, label: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        for taken in self.labelled(label) {
            visit(&History { focus: Some(taken), ..*self });
        }
    }
}
