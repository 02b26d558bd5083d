//! A derived event, as subscribers and other rules get it.

use super::state::ids::EventNumber;
use super::tables::Tables;
use crate::compile::RuleId;
use crate::event::{Header, Nanos, OwnedEvent, Path, PathStep, Schema, TypeId, Value, json};

/// The type of the event that the engine derives when a rule has dropped state.
pub const OVERFLOW: &str = "sys.Overflow";

pub type Sink<'a> = &'a mut dyn FnMut(&Detection<'_>);

/// Of a detection, or of the first in the cascade that led to it at the same moment. Those of one rule at one instant are
/// made in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub round: u32,
    /// Where its first event came among those of its rule.
    pub first_event: EventNumber,
}

#[derive(Debug)]
pub struct Detection<'a> {
    pub name: &'a str,
    /// `None` for the engine's own reports.
    pub rule: Option<RuleId>,
    pub began: Nanos,
    pub time: Nanos,
    /// If a timer completed it, how many times its rule's timers had fired at that instant already.
    pub round: u32,
    pub origin: Origin,
    /// The keys, then the emitted fields.
    pub fields: &'a [(&'a Path, Value<'a>)],
    /// The whole events behind it, if the program keeps them.
    pub events: Option<&'a [Value<'a>]>,
    /// Those of the engine that is making it, for a reader's own lookups.
    pub tables: Option<&'a Tables>,
}

/// A member of a JSON object: the rest of its path, and its value.
type Member<'a> = (&'a [PathStep], &'a Value<'a>);

impl Detection<'_> {
    /// Appends one JSON object, with no line end.
    pub fn write_json(&self, out: &mut String) {
        *out += "{\"type\":";
        json::write_text(self.name, out);
        *out += ",\"began\":";
        json::write(&Value::Time(self.began), out);
        *out += ",\"time\":";
        json::write(&Value::Time(self.time), out);
        if !self.fields.is_empty() {
            out.push(',');
            write_fields(self.fields, out);
        }
        if let Some(events) = self.events {
            *out += ",\"events\":";
            json::write_joined(['[', ']'], events, out, json::write);
        }
        out.push('}');
    }

    pub fn to_json(&self) -> String {
        let mut out = String::new();
        self.write_json(&mut out);
        out
    }

    /// This detection as an event with the schema's fields.
    pub fn to_event(&self, kind: TypeId, schema: &Schema) -> OwnedEvent {
        let header = Header { kind, began: self.began, time: self.time, derived: true, origin: Default::default() };
        OwnedEvent::new(header, schema.paths().iter().map(|path| self.find(path)))
    }

    fn find(&self, path: &Path) -> Value<'_> {
        // The empty path is the whole event. So is a detection's tag, which then has the tags of its own events.
        let head = match path.0.first() {
            Some(PathStep::Name(head)) if !head.is_empty() => head,
            _ => return Value::Json(self.to_json().into()),
        };
        if let Some((_, value)) = self.fields.iter().find(|(own, _)| *own == path) {
            return value.borrowed();
        }
        if path.0.len() == 1 && head == "type" {
            return Value::Text(self.name.into());
        }
        // A path may also lead into a field, hold a nested key, or spell a dotted name another way.
        let is_related = |own: &Path| matches!(own.0.first(), Some(PathStep::Name(name)) if stem(name) == stem(head));
        if self.fields.iter().any(|(own, _)| is_related(own)) {
            json::find(&Value::Json(self.to_json().into()), &path.0)
        } else {
            Value::Missing
        }
    }
}

/// Appends the fields as one JSON object.
pub fn write_object(fields: &[(&Path, Value<'_>)], out: &mut String) {
    out.push('{');
    write_fields(fields, out);
    out.push('}');
}

#[inline]
fn write_fields(fields: &[(&Path, Value<'_>)], out: &mut String) {
    let members: smallvec::SmallVec<[Member<'_>; 8]> =
        fields.iter().map(|(path, value)| (&path.0[..], value)).collect();
    write_members(&members, out);
}

/// A name up to its first dot or bracket.
fn stem(name: &str) -> &str {
    name.split(['.', '[']).next().unwrap_or(name)
}

/// The key `source.ip` is written nested. It is written flat if `source` is a field too, and so is
/// a key with an index in it.
#[inline]
fn is_nested(path: &[PathStep], members: &[Member<'_>]) -> bool {
    let [head, rest @ ..] = path else { return false };
    !rest.is_empty()
        && rest.iter().all(|step| matches!(step, PathStep::Name(_)))
        && !members.iter().any(|(other, _)| matches!(other, [only] if only == head))
}

fn write_members(members: &[Member<'_>], out: &mut String) {
    for (position, &(path, value)) in members.iter().enumerate() {
        let nested = is_nested(path, members);
        let is_in_same_object = |other: &[PathStep]| other[0] == path[0] && is_nested(other, members);
        // A nested object is written whole at its first member.
        if nested && members[..position].iter().any(|(other, _)| is_in_same_object(other)) {
            continue;
        }
        if position > 0 {
            out.push(',');
        }
        match path {
            [PathStep::Name(name), ..] if nested || path.len() == 1 => json::write_text(name, out),
            _ => json::write_text(&Path(path.to_vec()).to_string(), out),
        }
        out.push(':');
        if nested {
            let in_object = members.iter().filter(|(other, _)| is_in_same_object(other));
            let inner: Vec<_> = in_object.map(|&(path, value)| (&path[1..], value)).collect();
            out.push('{');
            write_members(&inner, out);
            out.push('}');
        } else {
            json::write(value, out);
        }
    }
}
