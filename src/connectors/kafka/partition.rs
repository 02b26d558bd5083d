//! One partition of an input: its own queue of fetched records, and how far it has been read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::{ConnectionLog, Partition};
use super::records::RecordLines;
use crate::codec::TopicPartition;
use crate::connectors::Backlog;

pub struct OpenPartition {
    pub id: Arc<TopicPartition>,
    pub key: Partition,
    queue: PartitionQueue<ConnectionLog>,
    /// librdkafka sets it when the queue stops being empty.
    may_have_fetched: Arc<AtomicBool>,
    /// The offset of the next record to read.
    pub next: u64,
    /// Where it ended when Kafka was last asked, with the records of open transactions.
    pub end: u64,
    /// Where the address has it stop.
    until: Option<u64>,
    /// The last fetch found nothing more. `next` may be short of the end, by a transaction's marker or by one that is open.
    pub has_reached_end: bool,
    /// The offset at which it has been short of its end, and since when.
    short_since: Option<(u64, Instant)>,
    /// Kafka does not have the offset `next`, and librdkafka has stopped fetching.
    pub is_out_of_range: bool,
}

impl OpenPartition {
    /// This comes before the partition is assigned, so that none of its records goes to the consumer's own queue.
    pub fn new(
        consumer: &Arc<BaseConsumer<ConnectionLog>>,
        cluster: &str,
        key: &Partition,
        range: std::ops::Range<u64>,
        until: Option<u64>,
        waker: SyncSender<()>,
    ) -> OpenPartition {
        let mut queue =
            consumer.split_partition_queue(&key.0, key.1).expect("a consumer has a queue for any partition");
        let may_have_fetched = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&may_have_fetched);
        queue.set_nonempty_callback(move || {
            flag.store(true, Ordering::SeqCst);
            _ = waker.try_send(());
        });
        OpenPartition {
            id: Arc::new(TopicPartition { cluster: cluster.into(), topic: key.0.clone(), number: key.1 as u32 }),
            key: key.clone(),
            queue,
            may_have_fetched,
            next: range.start,
            end: range.end,
            until,
            has_reached_end: false,
            short_since: None,
            is_out_of_range: false,
        }
    }

    /// `is_end_known` says that Kafka has lately confirmed `end`. An open transaction is waited for up to `hold`.
    pub fn backlog(&self, is_end_known: bool, hold: Duration) -> Backlog {
        if self.until.is_some_and(|until| self.next >= until) {
            Backlog::Ended
        } else if self.may_have_fetched.load(Ordering::SeqCst) {
            Backlog::Fetched
        } else if self.until.is_some() || self.is_out_of_range || !is_end_known {
            Backlog::Unfetched
        } else if self.is_short_of_end() {
            let has_waited =
                self.short_since.is_some_and(|(offset, since)| offset == self.next && since.elapsed() >= hold);
            if has_waited { Backlog::None } else { Backlog::Uncommitted }
        } else if self.next < self.end {
            Backlog::Unfetched
        } else {
            Backlog::None
        }
    }

    /// Adds records until `lines` has `size` bytes, or there are no more. It stops at an error, and gives that.
    pub fn read(&mut self, lines: &mut RecordLines, size: usize) -> Option<KafkaError> {
        // It is cleared first, so that a record which comes just after the last poll sets it again.
        self.may_have_fetched.store(false, Ordering::SeqCst);
        let mut error = None;
        while lines.size() < size && error.is_none() && self.until.is_none_or(|until| self.next < until) {
            match self.queue.poll(Duration::ZERO)? {
                Ok(record) => {
                    let offset = record.offset() as u64;
                    self.has_reached_end = false;
                    if let Some(until) = self.until.filter(|until| offset >= *until) {
                        self.next = until;
                    } else {
                        lines.add(&record);
                        self.next = offset + 1;
                    }
                }
                Err(KafkaError::PartitionEOF(_)) => self.has_reached_end = true,
                Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset)) => self.is_out_of_range = true,
                Err(other) => error = Some(other),
            }
        }
        self.may_have_fetched.store(true, Ordering::SeqCst);
        error
    }

    /// Whether it has fetched all that it can, and is still before its end.
    pub fn is_short_of_end(&self) -> bool {
        self.has_reached_end && self.next < self.end
    }

    /// `position` is librdkafka's, which has passed the markers of transactions.
    pub fn pass_markers(&mut self, position: u64) {
        self.next = self.next.max(position.min(self.until.unwrap_or(u64::MAX)));
        if self.is_short_of_end() && self.short_since.is_none_or(|(offset, _)| offset != self.next) {
            self.short_since = Some((self.next, Instant::now()));
        }
    }
}
