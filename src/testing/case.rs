//! Rule text with a stream to run it on.

use std::fmt;
use std::sync::Arc;

use super::naive;
use crate::compile::check::check;
use crate::compile::rule::RuleSet;
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program};
use crate::engine::{Engine, EngineOptions};
use crate::event::time::SECOND;
use crate::event::{Header, Nanos, Origin, OwnedEvent, Schema, Value, json};
use crate::optimisations::Optimisations;
use crate::syntax::Sources;

#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    pub rules: String,
    /// In order of time.
    pub events: Vec<Sample>,
    /// How far the clock moves on after the last event.
    pub afterwards: Nanos,
}

/// An input event.
#[derive(Clone, Debug)]
pub struct Sample {
    pub kind: &'static str,
    pub began: Nanos,
    pub time: Nanos,
    /// Each name, with its value as JSON.
    pub fields: Vec<(&'static str, String)>,
}

impl Case {
    /// `None` if the rules are refused.
    pub fn checked(&self) -> Option<RuleSet> {
        check(&Sources::one("case.cep", &*self.rules), &InputSettings::default()).0
    }

    /// `None` if the rules are refused, or an automaton is past the size limit.
    pub fn program(&self, optimisations: Optimisations) -> Option<Arc<Program>> {
        let options = CompileOptions { optimisations, ..CompileOptions::default() };
        Program::new(Sources::one("case.cep", &*self.rules), &options).ok().map(Arc::new)
    }

    /// Where the clock stops.
    pub fn end(&self) -> Nanos {
        self.events.last().map_or(0, |last| last.time) + self.afterwards
    }

    /// The engine's detections, as JSON.
    pub fn detections(&self, program: Arc<Program>) -> Vec<String> {
        let mut engine = Engine::new(Arc::clone(&program), EngineOptions::default());
        let mut lines = Vec::new();
        for sample in &self.events {
            engine.push(&sample.event(&program.schema).view(), &mut |detection| lines.push(detection.to_json()));
        }
        engine.advance_to(self.end(), &mut |detection| lines.push(detection.to_json()));
        lines
    }

    /// The rules are valid, and never have too many paths on these events.
    pub fn is_tractable(&self) -> bool {
        self.checked().is_some_and(|rules| naive::detect(&rules, self).is_ok())
    }
}

impl Sample {
    pub fn event(&self, schema: &Schema) -> OwnedEvent {
        let kind = schema.type_id(self.kind);
        let header = Header { kind, began: self.began, time: self.time, derived: false, origin: Origin::default() };
        let whole = Value::Json(self.to_json().into());
        OwnedEvent::new(header, schema.paths().iter().map(|path| json::find(&whole, &path.0)))
    }

    pub fn to_json(&self) -> String {
        let fields: String = self.fields.iter().map(|(name, value)| format!(",\"{name}\":{value}")).collect();
        format!(r#"{{"type":"{}","began":{},"time":{}{fields}}}"#, self.kind, self.began / SECOND, self.time / SECOND)
    }
}

/// As an entry of `tests/corpus/` has it, without `expect`.
impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |sample: &Sample| {
            let began = if sample.began < sample.time { format!("{}..", sample.began / SECOND) } else { String::new() };
            let fields: String = sample.fields.iter().map(|(name, value)| format!(" {name}={value}")).collect();
            format!("{began}{} {}{fields}", sample.time / SECOND, sample.kind)
        };
        let lines: Vec<String> = self.events.iter().map(line).collect();
        write!(out, "rules = '''\n{}'''\nevents = {lines:?}\nuntil = {}", self.rules, self.end() / SECOND)
    }
}
