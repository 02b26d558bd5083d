//! What all of the clients share: they note why connections fail, and ask about topics.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::error::{Fault, describe};

/// The longest wait for an answer at the start.
pub const START_TIMEOUT: Duration = Duration::from_secs(15);
/// How often a first connection is looked at, so that a refusal is reported at once.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A topic, and the number of one of its partitions.
pub type Partition = (String, i32);
pub type OffsetsByPartition = BTreeMap<Partition, u64>;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// librdkafka says why a connection failed only to a callback, which runs when its client is polled.
#[derive(Default)]
pub struct ConnectionLog(Mutex<Failures>);

#[derive(Default)]
struct Failures {
    last: Option<Fault>,
    are_all_brokers_down: bool,
}

impl ClientContext for ConnectionLog {
    fn error(&self, error: KafkaError, reason: &str) {
        let mut failures = lock(&self.0);
        // It starts with the broker's name, and ends with the state of the connection.
        let cause = reason.split_once(": ").map_or(reason, |(_, cause)| cause);
        let cause = cause.rsplit_once(" (after ").map_or(cause, |(cause, _)| cause).to_owned();
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AllBrokersDown) => failures.are_all_brokers_down = true,
            Some(RDKafkaErrorCode::Authentication) => failures.last = Some(Fault::LoginRefused(cause)),
            Some(RDKafkaErrorCode::SSL) => failures.last = Some(Fault::Tls(cause)),
            Some(RDKafkaErrorCode::BrokerTransportFailure | RDKafkaErrorCode::Resolve) => {
                failures.last = Some(Fault::Unreachable(cause));
            }
            _ => {}
        }
    }
}

impl ConsumerContext for ConnectionLog {}

impl ConnectionLog {
    /// Why no broker can be used, if that has happened since this was last asked.
    pub fn take_outage(&self) -> Option<Fault> {
        let mut failures = lock(&self.0);
        let is_outage = std::mem::take(&mut failures.are_all_brokers_down);
        is_outage.then(|| failures.last.take().unwrap_or_else(no_answer))
    }
}

pub fn no_answer() -> Fault {
    Fault::Unreachable("Kafka does not answer".into())
}

/// Runs a consumer's callbacks, and gives the errors that it has had.
pub fn take_errors<C: ConsumerContext>(consumer: &BaseConsumer<C>) -> Vec<KafkaError> {
    std::iter::from_fn(|| consumer.poll(Duration::ZERO)).filter_map(Result::err).collect()
}

/// Waits for a client's first connection, and gives its cluster's id. `poll` runs the client's callbacks.
pub fn connect<C: ClientContext>(client: &Client<C>, log: &ConnectionLog, poll: impl Fn()) -> Result<String, Fault> {
    let started = Instant::now();
    while started.elapsed() < START_TIMEOUT {
        if let Some(cluster) = client.fetch_cluster_id(LOOK_EVERY) {
            return Ok(cluster);
        }
        poll();
        if let Some(fault) = log.take_outage() {
            return Err(fault);
        }
    }
    Err(lock(&log.0).last.take().unwrap_or_else(no_answer))
}

pub fn partitions_of<C: ClientContext>(
    client: &Client<C>,
    topic: &str,
    timeout: Duration,
) -> Result<Vec<Partition>, Fault> {
    let metadata = client.fetch_metadata(Some(topic), timeout).map_err(|_| no_answer())?;
    let found = metadata.topics().first().ok_or_else(|| Fault::UnknownTopic(topic.into()))?;
    match found.error().map(RDKafkaErrorCode::from) {
        None => Ok(found.partitions().iter().map(|partition| (topic.into(), partition.id())).collect()),
        Some(RDKafkaErrorCode::UnknownTopicOrPartition) => Err(Fault::UnknownTopic(topic.into())),
        Some(RDKafkaErrorCode::TopicAuthorizationFailed) => Err(Fault::NotPermitted(format!("the topic `{topic}`"))),
        Some(code) => Err(Fault::Other(format!("the topic `{topic}`: {}", describe(code)))),
    }
}

pub fn list_of<'p>(offsets: impl IntoIterator<Item = (&'p Partition, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, number), offset) in offsets {
        list.add_partition_offset(topic, *number, offset).expect("no offset is negative");
    }
    list
}

/// A partition that has no offset in the list is left out.
pub fn offsets_in(list: &TopicPartitionList) -> Result<OffsetsByPartition, Fault> {
    let mut offsets = OffsetsByPartition::new();
    for element in list.elements() {
        element.error()?;
        if let Offset::Offset(offset) = element.offset() {
            offsets.insert((element.topic().into(), element.partition()), offset as u64);
        }
    }
    Ok(offsets)
}

/// `wanted` is the beginning, the end, or a time in milliseconds. For a `read_committed` consumer, none is
/// after the start of a transaction that is open.
pub fn look_up<'p, C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: impl IntoIterator<Item = &'p Partition>,
    wanted: Offset,
    timeout: Duration,
) -> Result<OffsetsByPartition, Fault> {
    let list = list_of(partitions.into_iter().map(|partition| (partition, wanted)));
    offsets_in(&consumer.offsets_for_times(list, timeout)?)
}
