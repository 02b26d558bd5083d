//! The note that Cantab stores with each offset that it commits to a group.

use std::fmt;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::take_errors;

/// With the version of its form.
const START: &str = "cantab 1 ";

pub struct Marker {
    /// Names the process that committed it.
    pub writer: String,
    /// For an output, the id of the last message that was committed, if there has been one.
    pub last_id: String,
}

impl Marker {
    /// The one that the consumer's group has for the topic's first partition.
    pub fn read<C: ConsumerContext>(
        consumer: &BaseConsumer<C>,
        topic: &str,
        timeout: Duration,
    ) -> Result<Option<Marker>, KafkaError> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, 0);
        let found = consumer.committed_offsets(list, timeout);
        // A refusal to name the group's coordinator would otherwise show only as a timeout.
        let is_refusal = |it: &KafkaError| it.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed);
        let refusal = take_errors(consumer).into_iter().find(is_refusal);
        let found = found.map_err(|error| refusal.unwrap_or(error))?;
        let Some(element) = found.find_partition(topic, 0) else { return Ok(None) };
        element.error()?;
        Ok(Marker::parse(element.metadata()))
    }

    fn parse(note: &str) -> Option<Marker> {
        let (writer, last_id) = note.strip_prefix(START)?.split_once(' ')?;
        Some(Marker { writer: writer.into(), last_id: last_id.into() })
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{START}{} {}", self.writer, self.last_id)
    }
}
