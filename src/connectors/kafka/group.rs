//! An input's place in its consumer group. It reads nothing through that. It commits offsets, for Kafka's tools to show,
//! and it is a static member, so that Kafka fences it when another takes its place.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{OffsetsByPartition, Partition, START_TIMEOUT, list_of, lock, offsets_in};
use super::config::ClientSettings;
use super::error::{Fault, describe};
use crate::codec::Offsets;
use crate::connectors::{OffsetCommitter, Reporter};

/// A member hears that it is fenced at its next heartbeat. The session is how long the group lists one that has gone.
const DEFAULTS: [(&str, &str); 2] = [("heartbeat.interval.ms", "250"), ("session.timeout.ms", "10000")];
/// A group waits for its other members to join again, or for their sessions to end.
const JOIN_WITHIN: Duration = Duration::from_secs(90);
const POLL_EVERY: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
const FLUSH_WITHIN: Duration = Duration::from_secs(2);

pub struct Group {
    name: String,
    member: BaseConsumer<Membership>,
    commits: Mutex<Commits>,
    has_committed: Condvar,
}

#[derive(Default)]
struct Commits {
    /// Those that Kafka does not have yet.
    unsent: OffsetsByPartition,
    /// Someone is waiting for them.
    are_urgent: bool,
}

#[derive(Default)]
struct Membership {
    has_joined: AtomicBool,
}

impl ClientContext for Membership {}

impl ConsumerContext for Membership {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, _: &mut TopicPartitionList) {
        let is_assigned = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        // Either fails only once the client has failed for good, which `Group::check` reports.
        _ = if is_assigned { consumer.assign(&TopicPartitionList::new()) } else { consumer.unassign() };
        self.has_joined.store(is_assigned, Ordering::Relaxed);
    }
}

impl Group {
    /// When this returns, any other member with this group and these topics has been fenced. `input` is for messages.
    pub fn join(
        settings: &ClientSettings,
        name: &str,
        topics: &[String],
        input: String,
        reporter: &Reporter,
    ) -> Result<Arc<Group>, Fault> {
        let mut topics: Vec<&str> = topics.iter().map(String::as_str).collect();
        topics.sort_unstable();
        let member: BaseConsumer<Membership> = settings
            .config(&DEFAULTS)
            .set("group.id", name)
            .set("group.instance.id", format!("cantab-{:08x}", crc32fast::hash(topics.join(",").as_bytes())))
            // The newer protocol refuses the second member, and keeps the first.
            .set("group.protocol", "classic")
            .set("enable.auto.commit", "false")
            .create_with_context(Membership::default())?;
        member.subscribe(&topics)?;
        let group =
            Arc::new(Group { name: name.into(), member, commits: Mutex::default(), has_committed: Condvar::new() });
        group.wait_until_joined()?;
        let (weak, reporter) = (Arc::downgrade(&group), Arc::clone(reporter));
        let thread = std::thread::Builder::new().name("kafka-group".into());
        thread.spawn(move || keep_committing(&weak, &input, &reporter)).map_err(Fault::Thread)?;
        Ok(group)
    }

    fn wait_until_joined(&self) -> Result<(), Fault> {
        let started = Instant::now();
        while !self.has_joined() {
            let error = self.member.poll(POLL_EVERY).and_then(Result::err);
            match error.and_then(|error| error.rdkafka_error_code()) {
                Some(RDKafkaErrorCode::GroupAuthorizationFailed) => {
                    return Err(Fault::NotPermitted(format!("the group `{}`", self.name)));
                }
                Some(
                    code @ (RDKafkaErrorCode::InvalidSessionTimeout
                    | RDKafkaErrorCode::InconsistentGroupProtocol
                    | RDKafkaErrorCode::InvalidGroupId
                    | RDKafkaErrorCode::GroupMaxSizeReached),
                ) => return Err(Fault::Other(format!("cannot join the group `{}`: {}", self.name, describe(code)))),
                _ if started.elapsed() > JOIN_WITHIN => return Err(Fault::CannotJoin(self.name.clone())),
                _ => self.check()?,
            }
        }
        Ok(())
    }

    fn has_joined(&self) -> bool {
        self.member.context().has_joined.load(Ordering::Relaxed)
    }

    /// Fails once it has been fenced.
    pub fn check(&self) -> Result<(), Fault> {
        match self.member.client().fatal_error() {
            None => Ok(()),
            Some((RDKafkaErrorCode::FencedInstanceId, _)) => Err(Fault::Fenced(format!("the group `{}`", self.name))),
            Some((_, cause)) => Err(Fault::Other(cause)),
        }
    }

    pub fn committed<'p>(&self, partitions: impl Iterator<Item = &'p Partition>) -> Result<OffsetsByPartition, Fault> {
        let list = list_of(partitions.map(|partition| (partition, Offset::Invalid)));
        offsets_in(&self.member.committed_offsets(list, START_TIMEOUT)?)
    }

    fn send_commits(&self) -> Result<(), Fault> {
        let sent = lock(&self.commits).unsent.clone();
        if !sent.is_empty() {
            let list = list_of(sent.iter().map(|(partition, next)| (partition, Offset::Offset(*next as i64))));
            self.member.commit(&list, CommitMode::Sync)?;
            lock(&self.commits).unsent.retain(|partition, next| sent.get(partition) != Some(next));
            self.has_committed.notify_all();
        }
        Ok(())
    }
}

/// Until the group is dropped or fenced. It reports only the first failure of several in a row.
fn keep_committing(group: &Weak<Group>, input: &str, reporter: &Reporter) {
    let (mut tried_at, mut has_failed) = (Instant::now(), false);
    while let Some(group) = group.upgrade().filter(|group| group.check().is_ok()) {
        group.member.poll(POLL_EVERY);
        if group.has_joined() && (lock(&group.commits).are_urgent || tried_at.elapsed() >= COMMIT_EVERY) {
            let outcome = group.send_commits();
            if let (Err(fault), false, Ok(())) = (&outcome, has_failed, group.check()) {
                reporter.warn(&format!("{input}: cannot commit offsets to its group: {fault}; trying again"), "");
            }
            (tried_at, has_failed) = (Instant::now(), outcome.is_err());
        }
    }
}

impl OffsetCommitter for Group {
    fn commit(&self, offsets: Offsets) {
        let offsets = offsets.into_iter().map(|(partition, next)| ((partition.topic, partition.number as i32), next));
        lock(&self.commits).unsent.extend(offsets);
    }

    fn flush(&self) {
        if self.check().is_ok() {
            let mut commits = lock(&self.commits);
            commits.are_urgent = true;
            drop(self.has_committed.wait_timeout_while(commits, FLUSH_WITHIN, |commits| !commits.unsent.is_empty()));
        }
    }
}
