//! One row, as lookups and other readers see it.

use smallvec::SmallVec;

use crate::compile::RuleId;
use crate::engine::detection::{Detection, write_object};
use crate::event::{Nanos, Path, PathStep, Value, json};

#[derive(Debug)]
pub struct RowView<'a> {
    pub table: &'a str,
    pub rule: RuleId,
    /// That of its latest change. A file's rows have none before the first event.
    pub time: Option<Nanos>,
    /// The key, then the columns.
    pub fields: SmallVec<[(&'a Path, Value<'a>); 4]>,
}

impl RowView<'_> {
    /// The empty path is the whole row.
    pub fn read(&self, path: &Path) -> Value<'static> {
        if let Some((_, value)) = self.fields.iter().find(|(own, _)| *own == path) {
            return value.clone().into_owned();
        }
        match &path.0[..] {
            [PathStep::Name(name)] if name == "time" || name == "began" => {
                self.time.map_or(Value::Missing, Value::Time)
            }
            [PathStep::Name(name)] if name == "type" => Value::Text(self.table.to_owned().into()),
            steps => {
                let mut whole = String::new();
                write_object(&self.fields, &mut whole);
                json::find(&Value::Json(whole.into()), steps)
            }
        }
    }

    pub fn as_change(&self, time: Nanos) -> Detection<'_> {
        Detection {
            name: self.table,
            rule: Some(self.rule),
            began: time,
            time,
            round: 0,
            origin: Default::default(),
            fields: &self.fields,
            events: None,
            tables: None,
        }
    }

    /// Appends its latest change as one JSON object, with no line end.
    pub fn write_json(&self, out: &mut String) {
        if let Some(time) = self.time {
            return self.as_change(time).write_json(out);
        }
        let kind = Path::name("type");
        let own = self.fields.iter().map(|(path, value)| (*path, value.borrowed()));
        let fields: Vec<_> = [(&kind, Value::Text(self.table.into()))].into_iter().chain(own).collect();
        write_object(&fields, out);
    }

    pub fn to_json(&self) -> String {
        let mut out = String::new();
        self.write_json(&mut out);
        out
    }
}
