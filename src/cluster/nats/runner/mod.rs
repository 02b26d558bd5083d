//! Runs one task: reads its inbox, stores what it sends, and then, now and again, a checkpoint.

mod monitor;
mod schedule;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::warn;

pub use self::monitor::TaskMonitor;
use self::schedule::CheckpointSchedule;
use super::backpressure::Backpressure;
use super::detections::DetectionWriter;
use super::inbox::{Inbox, Received};
use super::trim::Trimmer;
use super::{Cluster, ClusterError, Result};
use crate::cluster::tasks::{
    self, NumberedDetection, Packets, Record, RecordKind, RoundOutput, RuleCache, Task, TaskId, TaskReport, Warning,
    envelope,
};
use crate::connectors::ConnectorError;
use crate::connectors::nats::jetstream::{Outgoing, StoredMessage};
use crate::watchdog::StallDetector;

/// Rounds that find little to do start this far apart, so that each packet is worth its replication.
const ROUND_INTERVAL: Duration = Duration::from_millis(25);
/// The ingress waits while this many bytes of its packets have yet to pass the egress. The partitions share as many.
const MAX_BYTES_IN_FLIGHT: usize = 32 << 20;
/// A request that fails for less than this is not reported.
const WARN_AFTER: Duration = Duration::from_secs(2);
const RESTART_DELAY: Duration = Duration::from_secs(1);

pub struct TaskRunner {
    pub cluster: Arc<Cluster>,
    pub cache: Arc<RuleCache>,
    pub id: TaskId,
    pub monitor: Arc<TaskMonitor>,
    pub stalls: StallDetector,
}

/// A task between its start from a checkpoint and its next failure.
struct LiveTask {
    task: Box<dyn Task>,
    /// The sequence number of the last message that it has taken.
    position: u64,
    /// How many messages were behind that one.
    backlog: u64,
    /// Received from the inbox, and not yet taken.
    unread: VecDeque<Received>,
    schedule: CheckpointSchedule,
}

impl TaskRunner {
    /// Whatever breaks a task, it starts again from its checkpoint.
    pub async fn run(self) {
        // It is held from a failure until the task gets further, so that failing again and again counts as a stall.
        let mut failure_watch = None;
        loop {
            let Err(error) = self.run_until_failure(&mut failure_watch).await;
            failure_watch.get_or_insert_with(|| self.stalls.watch());
            self.report_error(&error);
            sleep(RESTART_DELAY).await;
        }
    }

    async fn run_until_failure(&self, failure_watch: &mut Option<Arc<AtomicU64>>) -> Result<Infallible> {
        let mut live = self.restore().await?;
        // Dropping this ends all that is spawned on it.
        let mut background = JoinSet::new();
        let mut inbox = Inbox::open(Arc::clone(&self.cluster), self.id, live.position + 1, &mut background);
        if self.id == TaskId::Ingress {
            background.spawn(Trimmer::new(Arc::clone(&self.cluster), Arc::clone(&self.monitor)).run());
        }
        let mut backpressure = self.start_backpressure(&mut background);
        let mut writer = DetectionWriter::open(&self.cluster).await?;
        loop {
            if live.unread.is_empty() && !live.task.has_work_left() {
                live.unread = inbox.next_round(|error| self.report_error(error)).await?;
                let last = live.unread.back().map_or(live.position, |last| last.message.sequence);
                self.monitor.last_received.fetch_max(last, Ordering::Relaxed);
            }
            let started = Instant::now();
            let is_idle = live.unread.is_empty();
            let output = self.compute_round(&mut live)?;
            let bytes_sent = output.packets.iter().flat_map(|packets| &packets.payloads).map(Vec::len).sum();
            self.store_output(output, &mut writer).await?;
            if self.id == TaskId::Egress {
                let watermark = envelope::encode(&live.task.watermark());
                _ = self
                    .cluster
                    .jetstream
                    .client
                    .publish(self.cluster.names.egress_watermark(), watermark.into())
                    .await;
            }

            let furthest = self.monitor.report().position;
            if live.position > furthest || (is_idle && live.position == furthest) {
                *failure_watch = None;
            }
            self.update_report(&live);
            self.checkpoint_if_due(&mut live).await;
            if let Some(backpressure) = &mut backpressure {
                backpressure.add_round(live.task.watermark(), bytes_sent, || self.report_backpressure()).await;
            }
            if live.backlog == 0 && live.unread.is_empty() && !live.task.has_work_left() {
                sleep_until(started + ROUND_INTERVAL).await;
            }
        }
    }

    /// Starts the task from its latest checkpoint, or from the beginning.
    async fn restore(&self) -> Result<LiveTask> {
        let settings = &self.cluster.settings;
        let started = Instant::now();
        let checkpoint = loop {
            match self.cluster.load_checkpoint(self.id).await {
                Ok(checkpoint) => break checkpoint,
                Err(error) => self.back_off("read its checkpoint", error, started).await,
            }
        };
        let state = checkpoint.as_ref().map(|checkpoint| checkpoint.state.as_slice());
        let task = block_in_place(|| tasks::start(self.id, settings, &self.cache, state))?;
        let schedule = CheckpointSchedule::new(started.elapsed() / 10, state.map_or(0, <[u8]>::len));
        let position = match checkpoint {
            Some(checkpoint) => checkpoint.position,
            None if self.id == TaskId::Ingress => settings.first_event - 1,
            None => 0,
        };
        Ok(LiveTask { task, position, backlog: 0, unread: VecDeque::new(), schedule })
    }

    fn start_backpressure(&self, background: &mut JoinSet<()>) -> Option<Backpressure> {
        let limit = match self.id {
            TaskId::Ingress => MAX_BYTES_IN_FLIGHT,
            TaskId::Partition(_) => MAX_BYTES_IN_FLIGHT / usize::from(self.cluster.settings.partitions),
            TaskId::Egress => return None,
        };
        Some(Backpressure::start(&self.cluster, limit, background))
    }

    /// It runs off the runtime's threads, and counts as stalled if it takes no step for long.
    fn compute_round(&self, live: &mut LiveTask) -> Result<RoundOutput> {
        *self.monitor.round_started() = Some(Instant::now());
        let output = block_in_place(|| self.feed_task(live, &self.stalls.watch()));
        *self.monitor.round_started() = None;
        output
    }

    fn feed_task(&self, live: &mut LiveTask, steps: &AtomicU64) -> Result<RoundOutput> {
        let ticks_subject = self.cluster.names.ticks();
        let rules_subject = self.cluster.names.rules();
        while !live.task.has_work_left()
            && let Some(Received { message, backlog }) = live.unread.pop_front()
        {
            let StoredMessage { sequence, stored, ref subject, ref payload } = message;
            let kind = if *subject == ticks_subject {
                RecordKind::Tick
            } else if *subject == rules_subject {
                RecordKind::Rules
            } else {
                RecordKind::Data
            };
            let may_be_anyones = self.id == TaskId::Ingress && kind != RecordKind::Rules;
            if may_be_anyones || envelope::has_magic(payload) {
                live.task.take(Record { sequence, stored, kind, payload })?;
            } else {
                let help = format!("publish nothing to {subject}");
                warn!(help, "{}: message {sequence} is not a worker's, and is passed over", self.id);
            }
            live.position = sequence;
            live.backlog = backlog;
            live.schedule.input_bytes += message.size();
            steps.fetch_add(1, Ordering::Relaxed);
        }
        Ok(live.task.end_round(steps)?)
    }

    async fn store_output(&self, output: RoundOutput, writer: &mut DetectionWriter<'_>) -> Result<()> {
        for Warning { cause, help } in output.warnings {
            warn!(%help, "{}: {cause}", self.id);
        }
        join_all(output.packets.into_iter().map(|packets| self.send_packets(packets))).await;
        self.write_detections(writer, &output.detections).await
    }

    /// One at a time, so that none can overtake another.
    async fn send_packets(&self, Packets { to, payloads }: Packets) {
        for payload in payloads {
            let message = Outgoing::new(self.cluster.names.inbox(to), payload);
            let started = Instant::now();
            while let Err(error) = self.cluster.jetstream.publish(&message).await {
                self.back_off(&format!("send to {to}"), error.into(), started).await;
            }
        }
    }

    async fn write_detections(&self, writer: &mut DetectionWriter<'_>, mut rest: &[NumberedDetection]) -> Result<()> {
        let mut last_progress = Instant::now();
        loop {
            let count_before = rest.len();
            match writer.write(&mut rest).await {
                Err(ClusterError::JetStream(_)) if rest.len() < count_before => last_progress = Instant::now(),
                Err(error @ ClusterError::JetStream(_)) => {
                    self.back_off("store detections", error, last_progress).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn checkpoint_if_due(&self, live: &mut LiveTask) {
        if !live.schedule.is_due(self.id) {
            return;
        }
        let started = Instant::now();
        let checkpoint = block_in_place(|| live.task.checkpoint(live.position));
        match self.cluster.store_checkpoint(self.id, &checkpoint).await {
            Ok(()) => live.schedule = CheckpointSchedule::new(started.elapsed(), checkpoint.state.len()),
            // The task goes on meanwhile, and its inbox is kept.
            Err(error) => {
                self.report_error(&error.while_retrying("store a checkpoint"));
                live.schedule.postpone();
            }
        }
    }

    /// Waits before another try at something that was first tried at `since`.
    async fn back_off(&self, action: &str, error: ClusterError, since: Instant) {
        if since.elapsed() > WARN_AFTER {
            self.report_error(&error.while_retrying(action));
        }
        sleep((since.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(250))).await;
    }

    /// A task that is catching up after a restart keeps its old report. An error stays until it has got further.
    fn update_report(&self, live: &LiveTask) {
        let current = TaskReport { position: live.position, backlog: live.backlog, ..live.task.report() };
        let mut report = self.monitor.report();
        if live.position > report.position {
            *report = current;
        } else if live.position == report.position {
            *report = TaskReport { error: report.error.take(), ..current };
        }
    }

    fn report_backpressure(&self) {
        self.monitor.report().hold_up = Some(format!("{} waits for the later tasks to catch up", self.id));
    }

    /// The same line is not logged twice in a row.
    fn report_error(&self, error: &ClusterError) {
        let line = error.to_string();
        let previous = self.monitor.report().error.replace(line.clone());
        if previous.as_ref() != Some(&line) {
            warn!(help = error.help(), "{}: {line}", self.id);
        }
    }
}
