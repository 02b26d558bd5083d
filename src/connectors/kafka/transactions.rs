//! Writes each batch in a transaction, together with a marker that says how far the output has got.
//!
//! The marker is the note of an offset, in a consumer group that is named as the transactional id is. It shows after a
//! crash or a timeout whether the last transaction took effect, and whether another process has taken over.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{ConnectionLog, START_TIMEOUT, take_errors};
use super::config::ClientSettings;
use super::error::Fault;
use super::writer::KafkaProducer;
use crate::connectors::random_name;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// With the version of the marker's form.
const MARKER_START: &str = "cantab 1 ";

pub struct Transactions {
    pub id: String,
    topic: String,
    /// Names this process in markers.
    own_name: String,
    /// A marker of its own has been committed, so that any other is from a process that came later.
    has_taken_over: bool,
    marker_reader: BaseConsumer<ConnectionLog>,
    /// The marker's offset, in the topic's first partition. It keeps up with that, so that no tool warns of lag.
    pub marker_offset: i64,
}

#[derive(Debug, PartialEq)]
struct Marker {
    writer: String,
    /// That of the last message that was committed. Empty if there has been none.
    last_id: String,
}

impl Marker {
    fn parse(note: &str) -> Option<Marker> {
        let (writer, last_id) = note.strip_prefix(MARKER_START)?.split_once(' ')?;
        Some(Marker { writer: writer.into(), last_id: last_id.into() })
    }
}

impl Transactions {
    pub fn new(settings: &ClientSettings, id: &str, topic: &str) -> Result<Transactions, Fault> {
        let mut config = settings.config(&[]);
        // Otherwise Kafka would not answer while a transaction is open.
        config.set("group.id", id).set("enable.auto.commit", "false").set("isolation.level", "read_uncommitted");
        Ok(Transactions {
            id: id.into(),
            topic: topic.into(),
            own_name: random_name(),
            has_taken_over: false,
            marker_reader: config.create_with_context(ConnectionLog::default())?,
            marker_offset: 0,
        })
    }

    /// For a new producer. It fences any other, ends the transaction that one may have left open, and gives the id of
    /// the last message that was committed.
    pub fn begin_with(&mut self, producer: &KafkaProducer) -> Result<String, Fault> {
        if self.has_taken_over {
            // A process that has been fenced must not fence its successor in turn.
            self.last_id(START_TIMEOUT)?;
        }
        producer.init_transactions(START_TIMEOUT).map_err(|error| self.refusal(error))?;
        let last_id = self.last_id(START_TIMEOUT)?;
        (_, self.marker_offset) = producer.client().fetch_watermarks(&self.topic, 0, START_TIMEOUT)?;
        producer.begin_transaction()?;
        self.commit(producer, &last_id)?;
        self.has_taken_over = true;
        Ok(last_id)
    }

    /// The id of the last message that was committed. It fails if this process has been fenced.
    pub fn last_id(&self, timeout: Duration) -> Result<String, Fault> {
        let mut list = TopicPartitionList::new();
        list.add_partition(&self.topic, 0);
        let found = self.marker_reader.committed_offsets(list, timeout);
        take_errors(&self.marker_reader);
        let found = found.map_err(|error| self.refusal(error))?;
        let element = found.find_partition(&self.topic, 0).ok_or_else(super::client::no_answer)?;
        element.error()?;
        match Marker::parse(element.metadata()) {
            Some(marker) if self.has_taken_over && marker.writer != self.own_name => {
                Err(Fault::Fenced(format!("the id `{}`", self.id)))
            }
            marker => Ok(marker.map(|marker| marker.last_id).unwrap_or_default()),
        }
    }

    /// Ends the producer's transaction, whose last message has `last_id`.
    pub fn commit(&self, producer: &KafkaProducer, last_id: &str) -> Result<(), Fault> {
        let mut list = TopicPartitionList::new();
        let mut marker = list.add_partition(&self.topic, 0);
        marker.set_offset(Offset::Offset(self.marker_offset))?;
        marker.set_metadata(format!("{MARKER_START}{} {last_id}", self.own_name));
        let group = self.marker_reader.group_metadata().expect("it has a group");
        producer.send_offsets_to_transaction(&list, &group, ANSWER_WITHIN).map_err(|error| self.refusal(error))?;
        Ok(producer.commit_transaction(ANSWER_WITHIN)?)
    }

    pub fn abort(&self, producer: &KafkaProducer) -> Result<(), Fault> {
        Ok(producer.abort_transaction(ANSWER_WITHIN)?)
    }

    fn refusal(&self, error: KafkaError) -> Fault {
        let id = &self.id;
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::TransactionalIdAuthorizationFailed) => {
                Fault::NotPermitted(format!("the transactional id `{id}`"))
            }
            Some(RDKafkaErrorCode::GroupAuthorizationFailed) => Fault::NotPermitted(format!("the group `{id}`")),
            _ if self.has_taken_over => error.into(),
            _ => Fault::NoTransactions(Fault::from(error).to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Marker;

    #[test]
    fn a_marker_of_version_1_is_read() {
        let marker = Marker::parse("cantab 1 cantab00ff 0123456789abcdef-7-a1b2c3d4e5f60718");
        let last_id = "0123456789abcdef-7-a1b2c3d4e5f60718".into();
        assert_eq!(marker, Some(Marker { writer: "cantab00ff".into(), last_id }));
        assert_eq!(Marker::parse("another program's note"), None);
    }
}
