//! Turns records into lines for a decoder, with their keys and headers as fields.

use std::fmt::Write;

use encoding_rs::Encoding;
use rdkafka::Message;
use rdkafka::message::Headers;
use serde::de::IgnoredAny;

use super::options::RecordPart;
use crate::codec::{Chunk, LineOrigin, Problem, ProblemKind, excerpt, starts_as_json};
use crate::compile::settings::InputSettings;
use crate::connectors::payload::{PayloadLines, key_of, quoted, rejection_cause};
use crate::connectors::{Address, Error};
use crate::event::Path;
use crate::event::time::SECOND;

/// How much of a record that is refused here is kept for `--rejects`.
const KEPT_BYTES: usize = 4 << 10;

pub struct RecordLines {
    payloads: PayloadLines,
    /// Each with its name as a JSON string.
    fields: Vec<(RecordPart, String)>,
    encoding: Option<&'static Encoding>,
    /// Those of the record that is being read.
    members: String,
    origins: Vec<LineOrigin>,
    problems: Vec<Problem>,
    /// The bytes that the problems keep.
    problem_bytes: usize,
}

/// Why a record gives no line, and the remedy.
struct Refusal(String, &'static str);

impl RecordLines {
    pub fn new(
        address: &Address,
        fields: &[(RecordPart, Path)],
        settings: &InputSettings,
    ) -> Result<RecordLines, Error> {
        Ok(RecordLines {
            payloads: PayloadLines::new(address, settings, !fields.is_empty())?,
            fields: fields.iter().map(|(part, path)| (part.clone(), key_of(path, settings))).collect(),
            encoding: settings.encoding,
            members: String::new(),
            origins: Vec::new(),
            problems: Vec::new(),
            problem_bytes: 0,
        })
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.payloads.lines.len() + self.problem_bytes
    }

    pub fn add(&mut self, record: &impl Message) {
        let offset = record.offset() as u64;
        let time = record.timestamp().to_millis().and_then(|milliseconds| milliseconds.checked_mul(SECOND / 1_000));
        match self.add_lines(record) {
            Ok(count) => self.origins.extend(std::iter::repeat_n(LineOrigin { offset, time }, count)),
            Err(Refusal(cause, help)) => {
                let value = record.payload().unwrap_or_default();
                let record = String::from_utf8_lossy(&value[..value.len().min(KEPT_BYTES)]).into_owned();
                self.problem_bytes += size_of::<Problem>() + record.len();
                self.problems.push(Problem { record, ..Problem::new(offset, ProblemKind::Rejected, cause, help) });
            }
        }
    }

    /// Moves the lines to `chunk`, and gives a problem for each record that has none.
    pub fn fill(&mut self, chunk: &mut Chunk) -> Vec<Problem> {
        chunk.set(&self.payloads.lines);
        self.payloads.lines.clear();
        chunk.origins.clear();
        chunk.origins.append(&mut self.origins);
        self.problem_bytes = 0;
        std::mem::take(&mut self.problems)
    }

    /// Says how many it has added.
    fn add_lines(&mut self, record: &impl Message) -> Result<usize, Refusal> {
        let Some(value) = record.payload() else {
            let key = record.key().map_or("no key".into(), |key| format!("the key {}", excerpt(&as_text(key))));
            return Err(Refusal(format!("it is a tombstone, with {key} and no value"), "a deletion is not an event"));
        };
        let decoded = self.encoding.map(|encoding| encoding.decode(value).0);
        let value = match &decoded {
            Some(text) => text.as_bytes(),
            None => without_schema_id(value)?,
        };
        self.gather_members(record);
        if self.payloads.add_if_one_line(value, &self.members) {
            return Ok(1);
        }
        if self.payloads.is_json && !may_be_json(value) {
            let help = "if the topic has lines of a log, name their format in the rules' `input` block";
            return Err(Refusal("it is not JSON".into(), help));
        }
        let start = self.payloads.lines.len();
        let added = self.payloads.add(value, &self.members);
        if added.is_err() {
            self.payloads.damaged_lines.clear();
            return Err(Refusal(rejection_cause(), "put fewer events in a record, or shorten its key and headers"));
        }
        // Each line is decoded by itself, so a damaged one can stay with its record.
        self.payloads.lines.append(&mut self.payloads.damaged_lines);
        Ok(memchr::memchr_iter(b'\n', &self.payloads.lines[start..]).count())
    }

    fn gather_members(&mut self, record: &impl Message) {
        self.members.clear();
        self.members.extend(self.payloads.type_member.as_deref());
        for (part, key) in &self.fields {
            let value = match part {
                RecordPart::Key => record.key(),
                RecordPart::Topic => Some(record.topic().as_bytes()),
                RecordPart::Header(name) => last_header(record, name),
            };
            if let Some(value) = value {
                let comma = if self.members.is_empty() { "" } else { "," };
                _ = write!(self.members, "{comma}{key}:{}", quoted(&as_text(value)));
            }
        }
    }
}

fn last_header<'r>(record: &'r impl Message, name: &str) -> Option<&'r [u8]> {
    record.headers()?.iter().filter(|header| header.key == name).last()?.value
}

/// Bytes that are not UTF-8 are given in hexadecimal, so that different keys stay different.
fn as_text(bytes: &[u8]) -> String {
    str::from_utf8(bytes).map_or_else(|_| bytes.iter().map(|byte| format!("{byte:02x}")).collect(), String::from)
}

/// A schema registry's serializers write a zero, and the schema's id in four bytes, before the value.
fn without_schema_id(value: &[u8]) -> Result<&[u8], Refusal> {
    let Some(([0, id @ ..], rest)) = value.split_first_chunk::<5>() else { return Ok(value) };
    if starts_as_json(rest) && serde_json::from_slice::<IgnoredAny>(rest).is_ok() {
        return Ok(rest);
    }
    let id = u32::from_be_bytes(*id);
    let cause = format!("it has a schema registry's framing, for schema {id}, around Avro or Protobuf");
    Err(Refusal(cause, "Cantab reads JSON, with that framing or without; have the topic copied to one in JSON"))
}

/// Unlike a device's `ON`, bare text in a topic of JSON is a fault. What starts as JSON is left for the decoder to judge.
fn may_be_json(value: &[u8]) -> bool {
    let value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value);
    matches!(value.trim_ascii_start(), [b'{' | b'[', ..]) || serde_json::from_slice::<IgnoredAny>(value).is_ok()
}
