//! Turns the caller's values and text into a batch of events.

use std::sync::Arc;

use serde::Serialize;

use super::value::{self, Fields};
use super::{Error, ErrorKind};
use crate::clock::wall_clock;
use crate::codec::{Batch, Chunk, DecodePlan, Decoder, FormatHint, FrameDecoder, OneRow, Role};
use crate::compile::settings::Format;
use crate::event::{Nanos, Value, json};
use crate::help::Help;
use crate::pipeline::StreamDecoder;
use crate::replay::MAX_SAMPLE;

pub struct Reader {
    plan: Arc<DecodePlan>,
    decoder: Decoder,
    /// Values are read as JSON, whatever format the rules give for text.
    values: StreamDecoder,
    texts: StreamDecoder,
    /// Present unless the rules keep whole events, for which the JSON has to be written anyway.
    fields: Option<Fields>,
    json: Vec<u8>,
    chunk: Chunk,
    batch: Batch,
    /// An event with no type would be passed over by every rule, so it is a mistake.
    needs_types: bool,
}

impl Reader {
    pub fn new(plan: &Arc<DecodePlan>) -> Reader {
        let program = &plan.program;
        let mut atoms = program.rules.iter().flat_map(|rule| &rule.atoms);
        let reads_fields = plan.whole_cell.is_none();
        Reader {
            plan: Arc::clone(plan),
            decoder: Decoder::new(Arc::clone(plan)),
            values: StreamDecoder::needing_times(plan, FormatHint::Stated(Format::Jsonl)),
            texts: StreamDecoder::needing_times(plan, FormatHint::UNNAMED),
            fields: if reads_fields { Some(Fields::new(plan)) } else { None },
            json: Vec::new(),
            chunk: Chunk::default(),
            batch: Batch::default(),
            needs_types: program.declarations.is_empty() && atoms.all(|atom| atom.kind.is_some()),
        }
    }

    /// What the last successful read found.
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    /// `arrival` is the time of an event that has none.
    pub fn read_value(&mut self, event: &(impl Serialize + ?Sized), arrival: Option<Nanos>) -> Result<(), Error> {
        if self.read_fields(event, arrival) {
            return Ok(());
        }
        value::json::write(event, self.plan.options.max_record, &mut self.json)
            .map_err(|error| bad_event(&format!("it cannot be serialised: {error}"), ""))?;
        if !self.json.starts_with(b"{") {
            return Err(bad_event("it is not an object", "push a struct, a map or an enum; `push_text` takes text"));
        }
        self.chunk.set(&self.json);
        self.chunk.arrival = arrival;
        self.values
            .decode_unstamped(&mut self.chunk, true, &mut self.decoder, &mut self.batch, wall_clock)
            .map_err(|unreadable| bad_event(&unreadable.cause, unreadable.help))?;
        let checked = self.check("give the struct or enum `#[serde(tag = \"type\")]`");
        if checked.is_err() && self.is_wrapped() {
            let help = "give the enum `#[serde(tag = \"type\")]`";
            return Err(bad_event("its fields are wrapped in a variant's name", help));
        }
        checked
    }

    /// Says whether the value is a sound event. What is wrong with any other is worded from its JSON.
    fn read_fields(&mut self, event: &(impl Serialize + ?Sized), arrival: Option<Nanos>) -> bool {
        let Some(fields) = &mut self.fields else { return false };
        if !value::read_fields(event, fields) {
            return false;
        }
        self.decoder.decode_fields(&fields.found(&self.plan), arrival, &mut self.batch);
        self.values.resolve(&mut self.batch, wall_clock);
        self.check("").is_ok()
    }

    pub fn read_row(&mut self, row: &OneRow<'_>) -> Result<(), Error> {
        FrameDecoder::new(&self.plan, row).decode(0..1, &mut self.decoder, &mut self.batch);
        self.values.resolve(&mut self.batch, wall_clock);
        self.check("give it a `type`, or name the type's field in the rules' `input` block")
    }

    pub fn read_text(&mut self, records: &str) -> Result<(), Error> {
        if records.len() > MAX_SAMPLE {
            return Err(bad_event("the text is longer than the limit of 64 MiB", "push it a line at a time"));
        }
        self.chunk.set(records.as_bytes());
        self.chunk.arrival = None;
        self.texts
            .decode_unstamped(&mut self.chunk, true, &mut self.decoder, &mut self.batch, wall_clock)
            .map_err(|unreadable| bad_event(&unreadable.cause, unreadable.help))?;
        self.check("name the type's field in the rules' `input` block, or declare types with `event`")
    }

    fn check(&self, how_to_give_types: &str) -> Result<(), Error> {
        if let Some(rejection) = self.batch.rejections().next() {
            return Err(bad_event(&rejection.cause, rejection.help.clone()));
        }
        if self.needs_types && self.batch.rows.iter().any(|row| row.role == Role::Untyped) {
            return Err(bad_event("it has no type, so no rule could see it", how_to_give_types));
        }
        Ok(())
    }

    /// Whether the value is `{"Variant":{…}}`, as serde writes an enum unless it is told otherwise.
    fn is_wrapped(&self) -> bool {
        let members = str::from_utf8(&self.json).ok().and_then(json::members).unwrap_or_default();
        members.len() == 1 && members.values().all(|only| matches!(only, Value::Json(_)))
    }
}

/// It follows a remedy that names one of the command's flags.
pub const WITHOUT_FLAGS: &str = "here, the same setting in the rules' `input` block";

pub fn bad_event(cause: &str, help: impl Into<Help>) -> Error {
    let help = help.into().without_flags(WITHOUT_FLAGS);
    let joint = if help.is_empty() { "" } else { "; " };
    Error::new(ErrorKind::BadEvent, format!("cannot read the event: {cause}{joint}{help}"))
}
