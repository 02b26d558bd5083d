//! Reads and decodes an input's partitions, always the one that is furthest behind in time, so that they keep pace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::clock::wall_clock;
use crate::codec::{Batch, DecodePlan, Offsets, Problem, Unreadable};
use crate::compile::settings::Format;
use crate::connectors::{self, Address, Backlog, OffsetCommitter, PartitionedSource, Reporter};
use crate::event::Nanos;
use crate::pipeline::{InputChange, LookAhead, PartitionWatermark, RecentHistory, StreamDecoder, admission};
use crate::runner::workspace::Workspace;

/// The most bytes of one read.
const READ_SIZE: usize = 128 << 10;
/// A backlog that has lasted for longer is not just the latest records on their way.
const LONGEST_PASSING_BACKLOG: Duration = Duration::from_secs(1);

/// What has happened since the step before. Its parts are to be stored together.
pub struct Step {
    pub batch: Option<Box<Batch>>,
    /// Those that have moved.
    pub offsets: Offsets,
    pub changes: Vec<InputChange>,
    /// Events from this time on are still to be read.
    pub backlog_from: Option<Nanos>,
    /// Its events were waiting to be read, so their age says nothing of how late senders are.
    pub is_catching_up: bool,
    /// Every partition has been read as far as the address asks.
    pub is_last: bool,
}

pub struct PartitionReader {
    source: Box<dyn PartitionedSource>,
    name: Arc<str>,
    input: u32,
    /// The most bytes of events that whoever takes them may hold.
    max_held: usize,
    workspace: Workspace,
    /// In the source's order.
    partitions: Vec<Partition>,
    history: RecentHistory,
    /// As the last step had it.
    backlog_from: Option<Nanos>,
    /// `None` until it has first caught up.
    caught_up_at: Option<Instant>,
}

struct Partition {
    stream: StreamDecoder,
    watermark: PartitionWatermark,
    /// As the last step that had it.
    next: Option<u64>,
}

impl PartitionReader {
    /// `input` is what its events' origins will say. This blocks.
    pub fn open(
        address: &Address,
        input: u32,
        plan: &Arc<DecodePlan>,
        stored: &Offsets,
        max_held: usize,
        reporter: &Reporter,
    ) -> Result<PartitionReader, connectors::Error> {
        let name = address.to_string();
        Ok(PartitionReader {
            source: connectors::open_partitioned(address, plan.for_input(&name), stored, reporter)?,
            name: name.into(),
            input,
            max_held,
            workspace: Workspace::new(plan),
            partitions: Vec::new(),
            history: RecentHistory::default(),
            backlog_from: Some(Nanos::MIN),
            caught_up_at: None,
        })
    }

    pub fn committer(&self) -> Option<Arc<dyn OffsetCommitter>> {
        self.source.committer()
    }

    /// Why its broker cannot be read, if it cannot.
    #[cfg(feature = "server")]
    pub fn failure(&self) -> Option<String> {
        self.source.failure()
    }

    /// The next batches are decoded for `plan`.
    pub fn use_plan(&mut self, plan: &Arc<DecodePlan>) {
        if Arc::ptr_eq(plan, self.workspace.decoder.plan()) {
            return;
        }
        self.workspace = Workspace::new(plan);
        self.source.change_settings(&plan.for_input(&self.name).settings);
        for partition in &mut self.partitions {
            partition.stream.change_plan(plan);
        }
    }

    /// `None` if nothing has happened, for which it waits up to `max_wait`. `spare` gives a batch to decode into.
    pub fn next(
        &mut self,
        max_wait: Duration,
        spare: impl FnOnce() -> Box<Batch>,
    ) -> Result<Option<Step>, connectors::Error> {
        let mut changes = self.poll(Duration::ZERO)?;
        if self.next_to_read().is_none() && changes.is_empty() && self.slowest_time() == self.backlog_from {
            changes = self.poll(max_wait)?;
        }
        let is_catching_up = self.caught_up_at.is_none_or(|at| at.elapsed() > LONGEST_PASSING_BACKLOG);
        let batch = self.next_to_read().and_then(|index| self.read(index, spare()));
        self.note_ends();
        let offsets = self.take_moved_offsets();
        let is_last = (0..self.partitions.len()).all(|index| self.source.partition(index).backlog == Backlog::Ended);
        let backlog_from = self.slowest_time();
        let is_news =
            batch.is_some() || !offsets.is_empty() || !changes.is_empty() || backlog_from != self.backlog_from;
        self.backlog_from = backlog_from;
        Ok((is_news || is_last).then_some(Step { batch, offsets, changes, backlog_from, is_catching_up, is_last }))
    }

    fn poll(&mut self, max_wait: Duration) -> Result<Vec<InputChange>, connectors::Error> {
        let changes = self.source.poll(max_wait)?;
        let plan = self.workspace.decoder.plan();
        let format = plan.for_input(&self.name).settings.stated_format().unwrap_or(Format::Jsonl);
        self.partitions.resize_with(self.source.partition_count(), || Partition {
            stream: StreamDecoder::of_datagrams(plan, self.input, &self.name, format),
            watermark: PartitionWatermark::default(),
            next: None,
        });
        Ok(changes)
    }

    /// Among those with a backlog. Of equals, one that can be read.
    fn furthest_behind(&self) -> Option<(usize, Backlog)> {
        let backlogs = (0..self.partitions.len()).map(|index| (index, self.source.partition(index).backlog));
        backlogs
            .filter(|(_, backlog)| matches!(backlog, Backlog::Fetched | Backlog::Unfetched | Backlog::Uncommitted))
            .min_by_key(|(index, backlog)| (self.partitions[*index].watermark.time(), *backlog != Backlog::Fetched))
    }

    fn next_to_read(&self) -> Option<usize> {
        self.furthest_behind().filter(|(_, backlog)| *backlog == Backlog::Fetched).map(|(index, _)| index)
    }

    fn slowest_time(&mut self) -> Option<Nanos> {
        let of_backlog = self.furthest_behind().map(|(index, _)| self.partitions[index].watermark.time());
        of_backlog.into_iter().chain(self.history.time(wall_clock())).min()
    }

    /// `None` if there were no records after all.
    fn read(&mut self, index: usize, mut batch: Box<Batch>) -> Option<Box<Batch>> {
        let look_ahead = LookAhead::of_each(self.partitions.len(), self.max_held);
        let Workspace { chunk, decoder } = &mut self.workspace;
        let mut problems = self.source.read(index, chunk, READ_SIZE.min(look_ahead.bytes.div_ceil(4)));
        if chunk.origins.is_empty() && problems.is_empty() {
            return None;
        }
        let (partition, now) = (&mut self.partitions[index], wall_clock());
        chunk.input_name = Some(Arc::clone(&self.name));
        if let Err(unreadable) = partition.stream.decode(chunk, true, decoder, &mut batch, now) {
            batch.reset(self.input, decoder.plan().width());
            let for_record = |offset| Problem::from(Unreadable { line: offset, ..unreadable.clone() });
            problems.extend(chunk.origins.iter().map(|origin| for_record(origin.offset)));
        }
        if !problems.is_empty() {
            problems.iter_mut().for_each(|problem| problem.origin.input = self.input);
            batch.problems.append(&mut problems);
            batch.problems.sort_by_key(|problem| problem.origin.line);
        }
        // A record's time is an event's own from here on, so it can be late, and is never moved.
        admission::write_arrival_times(&mut batch, decoder.plan());
        batch.rows.iter_mut().for_each(|row| row.stamped = false);
        batch.partition = Some(Arc::clone(self.source.partition(index).id));
        batch.tie_break = index as u32;
        partition.watermark.observe(&batch, look_ahead, now);
        if self.source.partition(index).backlog == Backlog::None {
            self.history.observe(&batch, LookAhead::of_each(1, self.max_held), now);
        }
        Some(batch)
    }

    fn note_ends(&mut self) {
        for (index, partition) in self.partitions.iter_mut().enumerate() {
            if matches!(self.source.partition(index).backlog, Backlog::None | Backlog::Uncommitted) {
                partition.watermark.note_end();
            }
        }
        if self.furthest_behind().is_none() {
            self.caught_up_at = Some(Instant::now());
        }
    }

    fn take_moved_offsets(&mut self) -> Offsets {
        let mut moved = Offsets::new();
        for (index, partition) in self.partitions.iter_mut().enumerate() {
            let state = self.source.partition(index);
            if partition.next.replace(state.next) != Some(state.next) {
                moved.insert((**state.id).clone(), state.next);
            }
        }
        moved
    }
}
