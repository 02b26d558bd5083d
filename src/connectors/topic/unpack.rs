//! Turns incoming messages into lines for a decoder, and adds the fields of each one's topic to its records.

use super::{Level, TopicSyntax};
use crate::codec::Chunk;
use crate::compile::settings::InputSettings;
use crate::connectors::payload::{PayloadLines, key_of, quoted, rejection_cause};
use crate::connectors::{Address, Error, Reporter};

pub struct Unpacker {
    name: String,
    filter: String,
    separator: &'static str,
    topic_fields: Vec<TopicField>,
    payloads: PayloadLines,
    /// A message was rejected whole, and the user has not been told.
    has_rejected: bool,
}

struct TopicField {
    level: usize,
    /// The field's name, as a JSON string.
    key: String,
}

impl Unpacker {
    pub fn new(address: &Address, syntax: &TopicSyntax, settings: &InputSettings) -> Result<Unpacker, Error> {
        let levels = syntax.parse(address)?;
        let levels_not_in_topics = syntax.sharing_levels(&address.topic);
        let mut filter = Vec::new();
        let mut topic_fields = Vec::new();
        for (index, level) in levels.iter().enumerate() {
            match level {
                Level::Fixed(text) => filter.push(text.as_str()),
                Level::Wildcard(sign) => filter.push(sign),
                Level::Field(path) => {
                    filter.push(syntax.any_level);
                    let level = index.saturating_sub(levels_not_in_topics);
                    topic_fields.push(TopicField { level, key: key_of(path, settings) });
                }
            }
        }
        Ok(Unpacker {
            name: address.to_string(),
            filter: filter.join(syntax.separator),
            separator: syntax.separator,
            payloads: PayloadLines::new(address, settings, !topic_fields.is_empty())?,
            topic_fields,
            has_rejected: false,
        })
    }

    /// What to subscribe to: the topic, with a wildcard for each field.
    pub fn filter(&self) -> &str {
        &self.filter
    }

    /// The bytes that it holds.
    #[cfg(feature = "nats")]
    pub fn size(&self) -> usize {
        self.payloads.lines.len() + self.payloads.damaged_lines.len()
    }

    /// The lines of all the messages that were added since the last call. Those that are damaged go last.
    pub fn take(&mut self) -> Vec<u8> {
        self.payloads.lines.append(&mut self.payloads.damaged_lines);
        std::mem::take(&mut self.payloads.lines)
    }

    /// Moves those lines to `chunk`, and warns if any of their messages was rejected whole.
    pub fn fill(&mut self, chunk: &mut Chunk, reporter: &Reporter) {
        chunk.set(&self.take());
        if self.has_rejected {
            self.has_rejected = false;
            let help = "put fewer records in a message, or shorten its topic";
            reporter.warn(&format!("{}: {}", self.name, rejection_cause()), help);
        }
    }

    /// A JSON record with no time gets the one at which the message was `stored`.
    #[cfg(feature = "nats")]
    pub fn add_stored(&mut self, topic: &str, payload: &[u8], stored: crate::event::Nanos) {
        self.payloads.stored = Some(stored);
        self.add(topic, payload);
        self.payloads.stored = None;
    }

    pub fn add(&mut self, topic: &str, payload: &[u8]) {
        if self.payloads.add(payload, &self.members_for(topic)).is_err() {
            // As a line that is not JSON, it is counted like any other rejected record.
            self.payloads.add_damaged(rejection_cause().as_bytes());
            self.has_rejected = true;
        }
    }

    /// The JSON members to add to each record of a message, joined by commas.
    fn members_for(&self, topic: &str) -> String {
        let levels: Vec<&str> = topic.split(self.separator).collect();
        let mut members = Vec::from_iter(self.payloads.type_member.clone());
        for TopicField { level, key } in &self.topic_fields {
            if let Some(value) = levels.get(*level) {
                members.push(format!("{key}:{}", quoted(value)));
            }
        }
        members.join(",")
    }
}
