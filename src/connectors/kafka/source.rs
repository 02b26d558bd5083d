//! Reads every partition of some topics, each from a queue of its own, and keeps up with what happens to them.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::client::{ConnectionLog, OffsetsByPartition, list_of, offsets_in, take_errors};
use super::config::ClientSettings;
use super::error::Fault;
use super::group::Group;
use super::member::Member;
use super::options::InputOptions;
use super::partition::OpenPartition;
use super::records::RecordLines;
use super::start::Places;
use super::watcher::{ASK_EVERY, Answer, Watcher};
use crate::codec::{Chunk, DecodePlan, Offsets, Problem};
use crate::compile::settings::InputSettings;
use crate::connectors::partitioned::PartitionState;
use crate::connectors::{Address, Backlog, Error, OffsetCommitter, PartitionedSource, Reporter, random_name};
use crate::pipeline::{InputChange, InputGap};

/// The bytes that are fetched from all partitions at once, and the least and the most from each. As much again may wait.
const FETCH_BYTES: usize = 4 << 20;
const PARTITION_FETCH_BYTES: (usize, usize) = (32 << 10, 1 << 20);
/// Kafka's word on where partitions end counts for this long. After that any of them may have a backlog.
const ENDS_KNOWN_FOR: Duration = ASK_EVERY.saturating_mul(2);
const RANGE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct KafkaSource {
    address: Address,
    options: InputOptions,
    cluster: String,
    consumer: Arc<BaseConsumer<ConnectionLog>>,
    partitions: Vec<OpenPartition>,
    lines: RecordLines,
    group: Option<Arc<Group>>,
    answers: Receiver<Answer>,
    /// It gets a message when a partition has fetched something, or the watcher has an answer.
    waker: (SyncSender<()>, Receiver<()>),
    /// When the partitions' ends were last confirmed.
    confirmed_at: Instant,
    down_since: Option<Instant>,
    /// Why it is down.
    failure: Option<String>,
    /// These two are as of the last poll.
    may_read: bool,
    are_ends_known: bool,
    /// The last that was reported, which is not reported again.
    last_warning: String,
    reporter: Reporter,
}

impl KafkaSource {
    pub fn open(
        address: &Address,
        plan: &DecodePlan,
        stored: &Offsets,
        reporter: &Reporter,
    ) -> Result<KafkaSource, Error> {
        let (options, settings) = (InputOptions::new(address, plan)?, ClientSettings::new(address)?);
        let lines = RecordLines::new(address, &options.fields, &plan.settings)?;
        settings.report_left_out(address, reporter);
        let opened = KafkaSource::connect(address, options, &settings, lines, stored, reporter);
        Ok(opened.map_err(|fault| fault.at(address))?)
    }

    fn connect(
        address: &Address,
        options: InputOptions,
        settings: &ClientSettings,
        lines: RecordLines,
        stored: &Offsets,
        reporter: &Reporter,
    ) -> Result<KafkaSource, Fault> {
        let (watcher, ends) = Watcher::connect(settings, &options.topics)?;
        let confirmed_at = Instant::now();
        let member = options.group.as_ref().map(|name| Member::join(settings, name, &options.topics)).transpose()?;
        let consumer = Arc::new(new_consumer(settings, options.group.as_deref(), ends.len())?);
        let places = Places::new(&consumer, ends.keys())?;
        let first = places.first_offsets(&watcher.cluster, stored, options.from, member.as_ref())?;
        let group = member.map(|member| Group::start(member, &first, address.to_string(), reporter)).transpose()?;
        let until = options.until.map(|place| places.offsets_at(place)).transpose()?;
        let waker = sync_channel(1);
        let mut source = KafkaSource {
            address: address.clone(),
            cluster: watcher.cluster.clone(),
            consumer,
            options,
            partitions: Vec::new(),
            lines,
            group,
            answers: watcher.spawn(waker.0.clone())?,
            waker,
            confirmed_at,
            down_since: None,
            failure: None,
            may_read: true,
            are_ends_known: false,
            last_warning: String::new(),
            reporter: Arc::clone(reporter),
        };
        source.assign(&first, &ends, until.as_ref())?;
        Ok(source)
    }

    fn assign(
        &mut self,
        first: &OffsetsByPartition,
        ends: &OffsetsByPartition,
        until: Option<&OffsetsByPartition>,
    ) -> Result<(), Fault> {
        for (key, next) in first {
            let until = until.map(|until| until[key]);
            let waker = self.waker.0.clone();
            self.partitions.push(OpenPartition::new(
                &self.consumer,
                &self.cluster,
                key,
                *next..ends[key],
                until,
                waker,
            ));
        }
        let list = list_of(first.iter().map(|(key, next)| (key, Offset::Offset(*next as i64))));
        Ok(self.consumer.incremental_assign(&list)?)
    }

    fn take_news(&mut self) -> Result<Vec<InputChange>, Fault> {
        let mut changes = Vec::new();
        self.may_read = self.group.as_ref().map_or(Ok(true), |group| group.may_read())?;
        take_errors(&self.consumer);
        if let Some((_, cause)) = self.consumer.client().fatal_error() {
            return Err(Fault::Other(cause));
        }
        if let Some(fault) = self.consumer.context().take_outage() {
            self.note_down(&fault, &mut changes);
        }
        match self.answers.try_recv() {
            Ok(Answer { ends: Err(fault), .. }) => self.note_down(&fault, &mut changes),
            Ok(Answer { ends: Ok(ends), asked_at, answered_at }) if self.down_since < Some(asked_at) => {
                self.note_up(&mut changes);
                self.confirmed_at = answered_at;
                self.take_ends(ends)?;
            }
            _ => {}
        }
        for index in 0..self.partitions.len() {
            if self.partitions[index].is_out_of_range {
                changes.extend(self.move_into_range(index)?);
            }
        }
        self.are_ends_known = match self.down_since {
            // The clock waits for no longer than the hold, unless a partition is known to have more.
            Some(since) => since.elapsed() >= self.hold(),
            None => self.confirmed_at.elapsed() < ENDS_KNOWN_FOR,
        };
        Ok(changes)
    }

    fn hold(&self) -> Duration {
        Duration::from_nanos(self.options.hold.unsigned_abs())
    }

    fn note_down(&mut self, fault: &Fault, changes: &mut Vec<InputChange>) {
        if self.down_since.is_none() {
            (self.down_since, self.failure) = (Some(Instant::now()), Some(fault.to_string()));
            self.reporter.warn(&format!("{}: {fault}; trying again", self.address), "");
            changes.push(InputChange::Down { hold: self.options.hold });
        }
    }

    fn note_up(&mut self, changes: &mut Vec<InputChange>) {
        if self.down_since.take().is_some() {
            self.failure = None;
            self.last_warning.clear();
            self.reporter.note(&format!("{}: working again", self.address), "");
            changes.push(InputChange::Up);
        }
    }

    fn take_ends(&mut self, mut ends: OffsetsByPartition) -> Result<(), Fault> {
        for partition in &mut self.partitions {
            // One is missing if its topic was made again with fewer.
            partition.end = ends.remove(&partition.key).unwrap_or(0);
        }
        if !ends.is_empty() && self.options.until.is_none() {
            let known = self.partitions.len();
            self.assign(&ends.keys().map(|key| (key.clone(), 0)).collect(), &ends, None)?;
            for partition in &self.partitions[known..] {
                self.reporter.note(&format!("{}: {} is new, and is read too", self.address, partition.id), "");
            }
        }
        self.pass_markers();
        Ok(())
    }

    /// After this, only an open transaction keeps a partition short of its end.
    fn pass_markers(&mut self) {
        if !self.partitions.iter().any(OpenPartition::is_short_of_end) {
            return;
        }
        let positions = self.consumer.position().ok().and_then(|list| offsets_in(&list).ok()).unwrap_or_default();
        for partition in self.partitions.iter_mut().filter(|partition| partition.is_short_of_end()) {
            partition.pass_markers(positions.get(&partition.key).copied().unwrap_or(0));
        }
    }

    /// Goes on from the partition's oldest record. If Kafka does not say which that is, it is tried again later.
    fn move_into_range(&mut self, index: usize) -> Result<Option<InputChange>, Fault> {
        let partition = &mut self.partitions[index];
        let (topic, number) = &partition.key;
        let Ok((oldest, end)) = self.consumer.fetch_watermarks(topic, *number, RANGE_TIMEOUT) else { return Ok(None) };
        let (oldest, end, wanted) = (oldest as u64, end as u64, partition.next);
        if !(oldest..=end).contains(&wanted) {
            partition.next = oldest;
        }
        if wanted > end {
            let cause = format!("{} ends before the offset {wanted}, so it is read from its start", partition.id);
            self.reporter.warn(&format!("{}: {cause}", self.address), "its topic may have been made again");
        }
        let list = list_of([(&partition.key, Offset::Offset(partition.next as i64))]);
        self.consumer.incremental_unassign(&list)?;
        self.consumer.incremental_assign(&list)?;
        (partition.is_out_of_range, partition.has_reached_end) = (false, false);
        let gap = || InputGap { from: wanted, to: oldest - 1, partition: Some(Arc::clone(&partition.id)) };
        Ok((wanted < oldest).then(|| InputChange::Gap(gap())))
    }
}

fn new_consumer(
    settings: &ClientSettings,
    group: Option<&str>,
    partition_count: usize,
) -> Result<BaseConsumer<ConnectionLog>, Fault> {
    let fetch_bytes = (FETCH_BYTES / partition_count.max(1)).clamp(PARTITION_FETCH_BYTES.0, PARTITION_FETCH_BYTES.1);
    let defaults = [
        ("max.partition.fetch.bytes", &*fetch_bytes.to_string()),
        ("queued.max.messages.kbytes", &*(fetch_bytes >> 10).to_string()),
        ("fetch.max.bytes", "33554432"),
        // A partition whose queue was full has to wait for both of these before it is fetched again.
        ("fetch.wait.max.ms", "20"),
        ("fetch.queue.backoff.ms", "2"),
        ("check.crcs", "true"),
    ];
    let mut config = settings.config(&defaults);
    // librdkafka assigns partitions only to a client that names a group. This one never joins that.
    config.set("group.id", group.map_or_else(random_name, String::from));
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config
        .set("isolation.level", "read_committed")
        .set("auto.offset.reset", "error")
        .set("enable.partition.eof", "true");
    Ok(config.create_with_context(ConnectionLog::default())?)
}

impl PartitionedSource for KafkaSource {
    fn poll(&mut self, max_wait: Duration) -> Result<Vec<InputChange>, Error> {
        _ = self.waker.1.recv_timeout(max_wait);
        Ok(self.take_news().map_err(|fault| fault.at(&self.address))?)
    }

    fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    fn partition(&self, index: usize) -> PartitionState<'_> {
        let partition = &self.partitions[index];
        let backlog =
            if self.may_read { partition.backlog(self.are_ends_known, self.hold()) } else { Backlog::Unfetched };
        PartitionState { id: &partition.id, next: partition.next, backlog }
    }

    fn read(&mut self, index: usize, chunk: &mut Chunk, size: usize) -> Vec<Problem> {
        let partition = &mut self.partitions[index];
        if let Some(error) = partition.read(&mut self.lines, size) {
            let cause = format!("{}: cannot read {}: {}", self.address, partition.id, Fault::from(error));
            if cause != self.last_warning {
                self.reporter.warn(&format!("{cause}; trying again"), "");
                self.last_warning = cause;
            }
        }
        if self.partitions[index].is_short_of_end() {
            self.pass_markers();
        }
        self.lines.fill(chunk)
    }

    fn failure(&self) -> Option<String> {
        self.failure.clone()
    }

    /// Settings that the address cannot be read with leave the records as they were unpacked before.
    fn change_settings(&mut self, settings: &InputSettings) {
        match RecordLines::new(&self.address, &self.options.fields, settings) {
            Ok(lines) => self.lines = lines,
            Err(error) => self.reporter.warn(&error.to_string(), &error.help()),
        }
    }

    fn committer(&self) -> Option<Arc<dyn OffsetCommitter>> {
        Some(Arc::clone(self.group.as_ref()?) as _)
    }
}
