//! A static member of an input's consumer group, which Kafka fences when another takes its place. It reads nothing.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::client::{OffsetsByPartition, Partition, START_TIMEOUT, list_of, offsets_in};
use super::config::ClientSettings;
use super::error::{Fault, describe};
use super::marker::Marker;
use crate::connectors::random_name;

/// A member hears that it is fenced at its next heartbeat. The session is how long the group lists one that has gone.
const DEFAULTS: [(&str, &str); 2] = [("heartbeat.interval.ms", "250"), ("session.timeout.ms", "10000")];
/// A group waits for its other members to join again, or for their sessions to end.
const JOIN_WITHIN: Duration = Duration::from_secs(90);
const POLL_EVERY: Duration = Duration::from_millis(50);

pub struct Member {
    config: ClientConfig,
    group: String,
    /// Sorted.
    topics: Vec<String>,
    /// Names this process in markers.
    own_name: String,
    consumer: BaseConsumer<Rebalances>,
}

#[derive(Default)]
struct Rebalances {
    /// It is odd while the member is in its group.
    count: AtomicU32,
}

impl ClientContext for Rebalances {}

impl ConsumerContext for Rebalances {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, _: &mut TopicPartitionList) {
        let is_assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        // Either fails only once the client has failed for good.
        _ = if is_assigned { consumer.assign(&TopicPartitionList::new()) } else { consumer.unassign() };
        let next_even = (self.count.load(Ordering::Relaxed) + 1).next_multiple_of(2);
        self.count.store(next_even + u32::from(is_assigned), Ordering::Relaxed);
    }
}

impl Member {
    /// When this returns, any other member with this group and these topics has been fenced.
    pub fn join(settings: &ClientSettings, group: &str, topics: &[String]) -> Result<Member, Fault> {
        let mut topics = topics.to_vec();
        topics.sort_unstable();
        let mut config = settings.config(&DEFAULTS);
        config.set("group.id", group).set("enable.auto.commit", "false");
        config.set("group.instance.id", format!("cantab-{:08x}", crc32fast::hash(topics.join(",").as_bytes())));
        // The newer protocol refuses the second member, and keeps the first.
        config.set("group.protocol", "classic");
        let consumer = config.create_with_context(Rebalances::default())?;
        let member = Member { config, group: group.into(), topics, own_name: random_name(), consumer };
        member.subscribe()?;
        member.wait_until_joined()?;
        Ok(member)
    }

    pub fn subscribe(&self) -> Result<(), Fault> {
        Ok(self.consumer.subscribe(&Vec::from_iter(self.topics.iter().map(String::as_str)))?)
    }

    fn wait_until_joined(&self) -> Result<(), Fault> {
        let started = Instant::now();
        while self.generation().is_none() {
            match self.poll() {
                _ if self.has_failed() => return Err(self.fenced()),
                Some(RDKafkaErrorCode::GroupAuthorizationFailed) => {
                    return Err(Fault::NotPermitted(format!("the group `{}`", self.group)));
                }
                Some(
                    code @ (RDKafkaErrorCode::InvalidSessionTimeout
                    | RDKafkaErrorCode::InconsistentGroupProtocol
                    | RDKafkaErrorCode::InvalidGroupId
                    | RDKafkaErrorCode::GroupMaxSizeReached),
                ) => return Err(Fault::Other(format!("cannot join the group `{}`: {}", self.group, describe(code)))),
                _ if started.elapsed() > JOIN_WITHIN => return Err(Fault::CannotJoin(self.group.clone())),
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes part in the group for a moment, and gives any error.
    pub fn poll(&self) -> Option<RDKafkaErrorCode> {
        self.consumer.poll(POLL_EVERY)?.err()?.rdkafka_error_code()
    }

    /// It differs each time that this client has joined. `None` while it is not in the group.
    pub fn generation(&self) -> Option<u32> {
        Some(self.consumer.context().count.load(Ordering::Relaxed)).filter(|count| count % 2 == 1)
    }

    /// Whether its client is of no further use, which is how librdkafka takes being fenced.
    pub fn has_failed(&self) -> bool {
        self.consumer.client().fatal_error().is_some()
    }

    /// The new client is not in the group until it subscribes.
    pub fn replace_client(&mut self) -> Result<(), Fault> {
        self.consumer = self.config.create_with_context(Rebalances::default())?;
        Ok(())
    }

    /// Whether another Cantab has committed since this one did.
    pub fn has_successor(&self) -> Result<bool, Fault> {
        let marker = Marker::read(&self.consumer, &self.topics[0], START_TIMEOUT)?;
        Ok(marker.is_some_and(|marker| marker.writer != self.own_name))
    }

    pub fn fenced(&self) -> Fault {
        Fault::Fenced(format!("the group `{}`", self.group))
    }

    pub fn committed<'p>(&self, partitions: impl Iterator<Item = &'p Partition>) -> Result<OffsetsByPartition, Fault> {
        let list = list_of(partitions.map(|partition| (partition, Offset::Invalid)));
        offsets_in(&self.consumer.committed_offsets(list, START_TIMEOUT)?)
    }

    pub fn commit(&self, offsets: &OffsetsByPartition) -> Result<(), Fault> {
        let list = list_of(offsets.iter().map(|(partition, next)| (partition, Offset::Offset(*next as i64))));
        let marker = Marker { writer: self.own_name.clone(), last_id: String::new() }.to_string();
        for mut element in list.elements() {
            element.set_metadata(&marker);
        }
        Ok(self.consumer.commit(&list, CommitMode::Sync)?)
    }
}
