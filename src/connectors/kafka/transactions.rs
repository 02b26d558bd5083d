//! Writes each batch in a transaction, together with a marker that says how far the output has got.
//!
//! The marker is kept in a consumer group that is named as the transactional id is. It shows after a crash or a timeout
//! whether the last transaction took effect, and whether another process has taken over.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::Producer;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{ConnectionLog, START_TIMEOUT, no_answer};
use super::config::ClientSettings;
use super::error::Fault;
use super::marker::Marker;
use super::writer::{KafkaProducer, take_outage};
use crate::connectors::random_name;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);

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
    pub fn begin_with(&mut self, producer: &Arc<KafkaProducer>) -> Result<String, Fault> {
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
        match Marker::read(&self.marker_reader, &self.topic, timeout).map_err(|error| self.refusal(error))? {
            Some(marker) if self.has_taken_over && marker.writer != self.own_name => {
                Err(Fault::Fenced(format!("the id `{}`", self.id)))
            }
            marker => Ok(marker.map(|marker| marker.last_id).unwrap_or_default()),
        }
    }

    /// Ends the producer's transaction, whose last message has `last_id`.
    pub fn commit(&self, producer: &Arc<KafkaProducer>, last_id: &str) -> Result<(), Fault> {
        let mut list = TopicPartitionList::new();
        let mut marker = list.add_partition(&self.topic, 0);
        marker.set_offset(Offset::Offset(self.marker_offset))?;
        marker.set_metadata(Marker { writer: self.own_name.clone(), last_id: last_id.into() }.to_string());
        self.send_marker(producer, list)?;
        Ok(producer.commit_transaction(ANSWER_WITHIN)?)
    }

    /// If Kafka goes down during this call, librdkafka may never return from it, whatever its timeout. So it is made on
    /// a thread that can be left behind.
    fn send_marker(&self, producer: &Arc<KafkaProducer>, list: TopicPartitionList) -> Result<(), Fault> {
        let group = self.marker_reader.group_metadata().expect("it has a group");
        let (caller, (sender, outcome)) = (Arc::clone(producer), sync_channel(1));
        let call = move || sender.send(caller.send_offsets_to_transaction(&list, &group, ANSWER_WITHIN));
        std::thread::Builder::new().name("kafka-marker".into()).spawn(call).map_err(Fault::Thread)?;
        let started = Instant::now();
        while started.elapsed() < ANSWER_WITHIN {
            if let Ok(outcome) = outcome.recv_timeout(LOOK_EVERY) {
                return outcome.map_err(|error| self.refusal(error));
            }
            if let Some(fault) = take_outage(producer) {
                return Err(fault);
            }
        }
        Err(no_answer())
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
            Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                Fault::NotPermitted(format!("the topic `{}`, to read", self.topic))
            }
            Some(RDKafkaErrorCode::GroupAuthorizationFailed) => Fault::NotPermitted(format!("the group `{id}`")),
            _ if self.has_taken_over => error.into(),
            _ => Fault::NoTransactions(Fault::from(error).to_string()),
        }
    }
}
