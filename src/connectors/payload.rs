//! Turns the payloads of messages into lines for a decoder, and adds to their records the fields that came beside them.

use serde_json::value::RawValue;

use super::{Address, ConnectorError};
use crate::codec::{TIME_FIELDS, find_in_json, has_header, starts_as_json};
use crate::compile::settings::{Format, InputSettings};
use crate::event::time::format_time;
use crate::event::{Nanos, Path, Value, json};

/// The most bytes that a topic's fields may add to one message. Every record in it gets a copy of them.
const MAX_ADDED_BYTES: usize = 64 << 20;

pub struct PayloadLines {
    /// The JSON member that `?type=` adds to every record.
    pub type_member: Option<String>,
    pub is_json: bool,
    /// Where a record that has no time is given its message's. It is `None` if the settings would not read that.
    time_fields: Option<Vec<Path>>,
    /// When the message that is being read was stored, if a record is to be given that time.
    pub stored: Option<Nanos>,
    /// That of the settings.
    records: Option<Path>,
    pub lines: Vec<u8>,
    /// Lines that are not JSON objects. They are kept apart, so that they can go where they cannot run into a good record.
    pub damaged_lines: Vec<u8>,
    /// What the topic's fields have added to the message that is being read.
    added_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum PayloadError {
    #[error("{address} cannot carry a table")]
    Table { address: String },
    #[error("{address} can add fields only to JSON")]
    FieldsWithoutJson { address: String },
}

impl ConnectorError for PayloadError {
    fn help(&self) -> String {
        match self {
            Self::Table { .. } => {
                "messages have no header, so name the columns with --columns, or read its lines with --line".into()
            }
            Self::FieldsWithoutJson { .. } => "leave `type=` and every {field} out of the address".into(),
        }
    }

    fn is_usage(&self) -> bool {
        true
    }
}

/// A message was rejected whole, for the [`rejection_cause`].
pub struct TooMuchAdded;

impl PayloadLines {
    /// `adds_fields` says whether the address names any besides its `type=`.
    pub fn new(address: &Address, settings: &InputSettings, adds_fields: bool) -> Result<PayloadLines, PayloadError> {
        let type_key = key_of(&Path::name("type"), settings);
        let type_member = address.option("type").map(|name| format!("{type_key}:{}", quoted(name)));
        if settings.format.is_some_and(has_header) && settings.columns.is_none() {
            return Err(PayloadError::Table { address: address.to_string() });
        }
        let is_json = settings.stated_format().is_none_or(Format::is_json);
        if (!is_json || settings.format == Some(Format::Otlp)) && (type_member.is_some() || adds_fields) {
            return Err(PayloadError::FieldsWithoutJson { address: address.to_string() });
        }
        Ok(PayloadLines {
            type_member,
            is_json,
            time_fields: time_fields_of(settings),
            stored: None,
            records: settings.records.clone(),
            lines: Vec::new(),
            damaged_lines: Vec::new(),
            added_bytes: 0,
        })
    }

    /// `members` are the JSON members to add to each of its records, joined by commas.
    pub fn add(&mut self, payload: &[u8], members: &str) -> Result<(), TooMuchAdded> {
        let payload = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload);
        if !self.is_json {
            self.lines.extend_from_slice(payload.trim_ascii_end());
            self.lines.push(b'\n');
            return Ok(());
        }
        let start = self.lines.len();
        self.added_bytes = 0;
        // Devices written in C often send the end of their string too.
        self.add_json(payload.strip_suffix(b"\0").unwrap_or(payload).trim_ascii(), members);
        if self.added_bytes > MAX_ADDED_BYTES {
            self.lines.truncate(start);
            return Err(TooMuchAdded);
        }
        Ok(())
    }

    /// Takes a payload that is one line in braces for one record, as in a file of JSON Lines, and leaves it to the decoder
    /// to check. Says whether it was such a payload. The decoder has to read each line by itself.
    #[cfg(feature = "kafka")]
    pub fn add_if_one_line(&mut self, payload: &[u8], members: &str) -> bool {
        let [b'{', content @ .., b'}'] = payload else { return false };
        if !self.is_json || self.records.is_some() || memchr::memchr2(b'\n', b'\r', content).is_some() {
            return false;
        }
        self.lines.extend_from_slice(&payload[..payload.len() - 1]);
        if !members.is_empty() && !content.trim_ascii().is_empty() {
            self.lines.push(b',');
        }
        self.lines.extend_from_slice(members.as_bytes());
        self.lines.extend_from_slice(b"}\n");
        true
    }

    fn add_json(&mut self, payload: &[u8], members: &str) {
        // A stray line in front of JSON makes a damaged message, and not one long value.
        let has_records = starts_as_json(payload) || memchr::memmem::find(payload, b"\n{").is_some();
        if has_records {
            let length = self.add_documents(payload, members);
            self.add_damaged_rest(payload[length..].trim_ascii(), members);
        } else {
            self.add_bare_value(payload, members);
        }
    }

    /// A payload such as `21.5` or `ON` becomes the field `value`.
    fn add_bare_value(&mut self, payload: &[u8], members: &str) {
        let Ok(text) = str::from_utf8(payload) else { return self.add_damaged(payload) };
        let value = match serde_json::from_str::<&RawValue>(text) {
            Ok(value) => value.get().into(),
            Err(_) if text.is_empty() => "null".into(),
            Err(_) => quoted(text),
        };
        self.add_record(&format!("{{\"value\":{value}}}"), members);
    }

    /// Adds objects and arrays of them, up to the first damage. Returns how many bytes those took.
    fn add_documents(&mut self, payload: &[u8], members: &str) -> usize {
        let mut documents = serde_json::Deserializer::from_slice(payload).into_iter::<&RawValue>();
        let mut length = 0;
        while let Some(Ok(document)) = documents.next() {
            length = documents.byte_offset();
            // The topic's fields are for the records, and not for their envelope.
            let listed = self.records.as_ref().and_then(|path| find_in_json(document.get(), &path.0));
            let list = listed.unwrap_or(document.get());
            if list.starts_with('[')
                && let Ok(records) = serde_json::from_str::<Vec<&RawValue>>(list)
            {
                for record in records {
                    self.add_record(record.get(), members);
                }
            } else {
                self.add_record(document.get(), members);
            }
        }
        length
    }

    /// After a damaged line of JSON Lines the others can still be read. Anything else is one damaged record.
    fn add_damaged_rest(&mut self, rest: &[u8], members: &str) {
        if rest.is_empty() {
            return;
        }
        let lines: Vec<&[u8]> = rest.split(|byte| *byte == b'\n').collect();
        let is_json_lines = lines[1..].iter().all(|line| line.starts_with(b"{"));
        let records = if is_json_lines { lines } else { vec![rest] };
        for record in records {
            match serde_json::from_slice::<&RawValue>(record) {
                Ok(record) => self.add_record(record.get(), members),
                Err(_) => self.add_damaged(record),
            }
        }
    }

    /// The members go last. Of equal keys the last counts, so a payload cannot contradict its topic, which a broker
    /// may have checked.
    fn add_record(&mut self, record: &str, members: &str) {
        self.added_bytes += members.len();
        if self.added_bytes > MAX_ADDED_BYTES {
            return;
        }
        let Some(unclosed) = record.strip_suffix('}') else { return self.add_damaged(record.as_bytes()) };
        let unclosed = unclosed.trim_ascii_end();
        append_on_one_line(unclosed.as_bytes(), &mut self.lines);
        let time = self.time_member_for(record, members).unwrap_or_default();
        for more in [members, &time].into_iter().filter(|more| !more.is_empty()) {
            if !self.lines.ends_with(b"{") {
                self.lines.push(b',');
            }
            self.lines.extend_from_slice(more.as_bytes());
        }
        self.lines.extend_from_slice(b"}\n");
    }

    fn time_member_for(&self, record: &str, members: &str) -> Option<String> {
        let (stored, fields) = self.stored.zip(self.time_fields.as_ref())?;
        let has_value = |field: &Path| find_in_json(record, &field.0).is_some_and(|value| value != "null");
        if fields.iter().any(has_value) {
            return None;
        }
        // With a time, an envelope that nothing opens would pass for one event, where it has to be rejected.
        let in_lists = record.split_once('[').map_or("", |(_, rest)| rest);
        let names = || fields.iter().map(|field| quoted(&field.to_string()));
        if names().any(|name| in_lists.contains(&name) || members.contains(&name)) {
            return None;
        }
        Some(format!("{}:\"{}\"", names().next()?, format_time(stored)))
    }

    pub fn add_damaged(&mut self, text: &[u8]) {
        append_on_one_line(text, &mut self.damaged_lines);
        self.damaged_lines.push(b'\n');
    }
}

fn time_fields_of(settings: &InputSettings) -> Option<Vec<Path>> {
    if settings.time_format.is_some() || settings.unpack.is_some() || settings.format == Some(Format::Otlp) {
        return None;
    }
    match settings.time_fields.as_deref() {
        Some([only]) => Some(vec![only.clone()]),
        Some([_, ..]) => None,
        Some([]) | None => Some(TIME_FIELDS.into_iter().chain(["date"]).map(Path::name).collect()),
    }
}

pub fn rejection_cause() -> String {
    format!("a message is rejected: its topic's fields would add over {} MiB", MAX_ADDED_BYTES >> 20)
}

pub fn quoted(text: &str) -> String {
    json::to_string(&Value::Text(text.into()))
}

/// The JSON key of a field. `type` stands for whichever field the rules read types from.
pub fn key_of(path: &Path, settings: &InputSettings) -> String {
    match &settings.type_field {
        Some(type_field) if *path == Path::name("type") => quoted(&type_field.to_string()),
        _ => quoted(&path.to_string()),
    }
}

fn append_on_one_line(text: &[u8], out: &mut Vec<u8>) {
    out.extend(text.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
}
