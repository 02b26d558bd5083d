//! The caller's values and text to events, by way of the decoders that read files.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::{Error, ErrorKind, instants};
use crate::clock::wall_clock;
use crate::codec::{Batch, DecodePlan, Framer};
use crate::compile::settings::Format;
use crate::event::Nanos;
use crate::event::time::format_time;
use crate::pipeline::{Entry, MemoryInput};

/// How serde begins a `SystemTime`. Quotes inside JSON text are escaped, so no text can look like this.
const SYSTEM_TIME: &[u8] = br#"{"secs_since_epoch":"#;

pub struct Reader {
    plan: Arc<DecodePlan>,
    values: MemoryInput,
    texts: MemoryInput,
    json: Vec<u8>,
    system_times: memmem::Finder<'static>,
    batch: Batch,
    /// An event with no type would be passed over by every rule, so it is a mistake.
    needs_types: bool,
}

impl Reader {
    pub fn new(plan: &Arc<DecodePlan>) -> Reader {
        let framer = || Framer::new(Arc::clone(plan), "", true);
        let mut atoms = plan.program.rules.iter().flat_map(|rule| &rule.atoms);
        Reader {
            plan: Arc::clone(plan),
            values: MemoryInput::new(plan, framer().with_format(Format::Jsonl)),
            texts: MemoryInput::new(plan, framer()),
            json: Vec::new(),
            system_times: memmem::Finder::new(SYSTEM_TIME),
            batch: Batch::default(),
            needs_types: plan.program.declarations.is_empty() && atoms.all(|atom| atom.kind.is_some()),
        }
    }

    /// `arrival` is the time of an event that has none.
    pub fn read_value(&mut self, event: &(impl Serialize + ?Sized), arrival: Option<Nanos>) -> Result<(), Error> {
        self.json.clear();
        let out = Bounded { bytes: &mut self.json, limit: self.plan.options.max_record };
        serde_json::to_writer(out, event)
            .map_err(|error| bad_event(&format!("it cannot be serialised: {error}"), ""))?;
        if !self.json.starts_with(b"{") {
            return Err(bad_event("it is not an object", "push a struct, a map or an enum; `push_text` takes text"));
        }
        self.spell_system_times();
        let read = self.values.read(&self.json, arrival, wall_clock, &mut self.batch);
        read.map_err(|fault| bad_event(&fault.cause, &fault.help))?;
        self.check("give the struct or enum `#[serde(tag = \"type\")]`").map_err(|error| match self.is_wrapped() {
            true => bad_event("its fields are wrapped in a variant's name", "give the enum `#[serde(tag = \"type\")]`"),
            false => error,
        })
    }

    pub fn read_text(&mut self, records: &str) -> Result<(), Error> {
        if records.len() > crate::replay::MAX_SAMPLE {
            return Err(bad_event("the text is longer than the limit of 64 MiB", "push it a line at a time"));
        }
        let read = self.texts.read(records.as_bytes(), None, wall_clock, &mut self.batch);
        read.map_err(|fault| bad_event(&fault.cause, &fault.help))?;
        self.check("name the type's field in the rules' `input` block, or declare types with `event`")
    }

    /// What the last successful read found.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.batch.entries(&self.plan)
    }

    fn check(&self, how_to_type: &str) -> Result<(), Error> {
        if let Some(fault) = self.batch.faults().next() {
            return Err(bad_event(&fault.cause, &fault.help));
        }
        match self.needs_types && self.entries().any(|entry| matches!(entry, Entry::Event { is_typed: false, .. })) {
            true => Err(bad_event("it has no type, so no rule could see it", how_to_type)),
            false => Ok(()),
        }
    }

    /// Whether the value is `{"Variant":{…}}`, as serde writes an enum unless it is told otherwise.
    fn is_wrapped(&self) -> bool {
        let members = str::from_utf8(&self.json).ok().and_then(crate::event::json::members).unwrap_or_default();
        members.len() == 1 && members.values().all(|only| matches!(only, crate::event::Value::Json(_)))
    }

    /// Rewrites each `SystemTime` as RFC 3339, which a rule and the decoder can read.
    fn spell_system_times(&mut self) {
        let (mut spelled, mut copied) = (Vec::new(), 0);
        for start in self.system_times.find_iter(&self.json) {
            let Some(end) = memchr::memchr(b'}', &self.json[start..]).map(|brace| start + brace + 1) else { break };
            let time = SystemTime::deserialize(&mut serde_json::Deserializer::from_slice(&self.json[start..end]));
            if let Some(time) = time.ok().filter(|_| start > copied).and_then(|time| instants::to_nanos(time).ok()) {
                spelled.extend([&self.json[copied..start], b"\"", format_time(time).as_bytes(), b"\""].concat());
                copied = end;
            }
        }
        if copied > 0 {
            self.json.splice(..copied, spelled);
        }
    }
}

/// Stops the serialiser as soon as the event is too long.
struct Bounded<'a> {
    bytes: &'a mut Vec<u8>,
    limit: usize,
}

impl io::Write for Bounded<'_> {
    #[inline]
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + more.len() > self.limit {
            return Err(io::Error::other("it is longer than the limit of 1 MiB"));
        }
        self.bytes.extend_from_slice(more);
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A decoder's remedy may name a flag of the command, which a caller here has as a setting of the `input` block.
pub fn bad_event(cause: &str, help: impl std::fmt::Display) -> Error {
    let help = help.to_string();
    let aside = if help.contains("--") { " (here, the same setting in the rules' `input` block)" } else { "" };
    let joint = if help.is_empty() { "" } else { "; " };
    Error::new(ErrorKind::BadEvent, format!("cannot read the event: {cause}{joint}{help}{aside}"))
}
