//! A derived event, as subscribers and other rules get it.

use crate::event::{Header, Nanos, Origin, OwnedEvent, Path, PathStep, Schema, TypeId, Value, json};

#[derive(Debug)]
pub struct Detection<'a> {
    pub name: &'a str,
    /// Its rule's place in running order. `None` for the engine's own reports.
    pub rule: Option<usize>,
    pub began: Nanos,
    pub time: Nanos,
    /// Where its first event came among those of its rule.
    pub first_event: u64,
    /// The keys, then the emitted fields.
    pub fields: &'a [(&'a Path, Value<'a>)],
    /// The whole events behind it, if the program keeps them.
    pub events: Option<&'a [Value<'a>]>,
}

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
            let members: smallvec::SmallVec<[Member<'_>; 8]> =
                self.fields.iter().map(|(path, value)| (&path.0[..], value)).collect();
            write_members(&members, out);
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
        let header = Header { kind, began: self.began, time: self.time, derived: true, origin: Origin::default() };
        OwnedEvent::new(header, schema.paths().iter().map(|path| self.find(path)))
    }

    fn find(&self, path: &Path) -> Value<'_> {
        let Some(PathStep::Name(head)) = path.0.first() else { return Value::Json(self.to_json().into()) };
        if let Some((_, value)) = self.fields.iter().find(|(own, _)| *own == path) {
            return value.borrowed();
        }
        // A path may also lead into a field, hold a nested key, or spell a dotted name another way.
        let stem = |name: &str| name.split(['.', '[']).next() == head.split(['.', '[']).next();
        let related = |(own, _): &(&Path, _)| matches!(own.0.first(), Some(PathStep::Name(name)) if stem(name));
        match path.0.len() {
            1 if head == "type" => Value::Text(self.name.into()),
            _ if self.fields.iter().any(related) => json::find(&Value::Json(self.to_json().into()), &path.0),
            _ => Value::Missing,
        }
    }
}

/// The key `source.ip` is written nested. It is written flat if `source` is a field too, and so is
/// a key with an index in it.
fn write_members(members: &[Member<'_>], out: &mut String) {
    let is_field = |head: &PathStep| members.iter().any(|(path, _)| matches!(path, [only] if only == head));
    let nests = |path: &'_ [PathStep]| match path {
        [head, rest @ ..] => !rest.is_empty() && rest.iter().all(|s| matches!(s, PathStep::Name(_))) && !is_field(head),
        [] => false,
    };
    for (position, &(path, value)) in members.iter().enumerate() {
        let in_same_object = |&&(other, _): &&Member<'_>| other[0] == path[0] && nests(other);
        let nested = nests(path);
        if nested && members[..position].iter().any(|member| in_same_object(&member)) {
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
            let inner: Vec<_> =
                members.iter().filter(in_same_object).map(|&(path, value)| (&path[1..], value)).collect();
            out.push('{');
            write_members(&inner, out);
            out.push('}');
        } else {
            json::write(value, out);
        }
    }
}
