//! The task that runs every rule for the keys of one partition, with an engine for each level of the cascade.
//!
//! A level takes events only up to the watermarks of the ingress and of every partition's earlier levels. So it sees
//! them in the order of a single engine, and fires no timer that an event on its way could cancel.

mod emitter;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use self::emitter::Emitter;
use self::state::RuleChange;
pub use self::state::{ExchangeState, SavedPartition};
use super::compiled_rules::CompiledRules;
use super::exchange::Entry;
use super::order::{Lineages, Trigger};
use super::placement::PINNED_PARTITION;
use super::routing::{ANNOUNCE_ROWS, Router, decode_event};
use super::task::MAX_COUNT;
use super::versions::decode_rule_set;
use super::{
    Checkpoint, ClusterSettings, LogicalTime, Packets, Record, RoundOutput, RuleCache, Task, TaskError, TaskId,
    TaskReport, VersionReport, Warning, envelope,
};
use crate::engine::{Detection, Engine, Finishing, Outputs, Snapshot};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::syntax::Sources;

/// No rules have more levels, since each level needs a rule and a rule takes more than 12 bytes.
const MAX_LEVELS: usize = Sources::MAX_BYTES / 12;

pub struct Partition {
    number: u16,
    partitions: u16,
    max_message: usize,
    /// The bytes of output after which a level ends its round.
    round_limit: usize,
    /// Some level has ended its round before its input watermark.
    has_work_left: bool,
    cache: Arc<RuleCache>,
    rules: Arc<CompiledRules>,
    /// By level.
    engines: Vec<Engine>,
    exchange: ExchangeState,
    warnings: Vec<Warning>,
    /// What the last change of rules ended, unless that was before its checkpoint.
    ended: Vec<(String, u64)>,
    /// Counting these takes a pass over all attempts, so it is done only as the clock moves on.
    finishing: Vec<VersionReport>,
    finishing_counted_at: Option<Nanos>,
}

impl Partition {
    pub fn new(
        number: u16,
        settings: &ClusterSettings,
        cache: Arc<RuleCache>,
        saved: Option<SavedPartition>,
    ) -> Result<Partition, TaskError> {
        let rules = cache.get(saved.as_ref().map_or(&settings.initial_rules, |saved| &saved.rules))?;
        let mut partition = Partition {
            number,
            partitions: settings.partitions,
            max_message: settings.max_message,
            round_limit: settings.round_limit(),
            has_work_left: false,
            cache,
            rules,
            engines: Vec::new(),
            exchange: ExchangeState::default(),
            warnings: Vec::new(),
            ended: Vec::new(),
            finishing: Vec::new(),
            finishing_counted_at: None,
        };
        match saved {
            Some(saved) => partition.restore(saved)?,
            None => partition.start_empty(),
        }
        partition.count_finishing();
        Ok(partition)
    }

    fn start_empty(&mut self) {
        self.engines = (0..self.rules.level_count).map(|_| self.rules.new_engine()).collect();
        self.exchange.watermarks = vec![LogicalTime::START; self.rules.level_count];
    }

    fn restore(&mut self, SavedPartition { exchange, snapshots, .. }: SavedPartition) -> Result<(), TaskError> {
        let level_count = self.rules.level_count;
        if snapshots.len() != level_count || exchange.watermarks.len() != level_count || exchange.overflows > MAX_COUNT
        {
            return Err(TaskError::InconsistentCheckpoint);
        }
        for bytes in &snapshots {
            self.engines.push(self.rules.restore_engine(&Snapshot::from_bytes(bytes)?)?.0);
        }
        self.exchange = exchange;
        Ok(())
    }

    fn other_partitions(&self) -> impl Iterator<Item = TaskId> + use<> {
        let own = self.number;
        (0..self.partitions).filter(move |other| *other != own).map(TaskId::Partition)
    }

    /// Every event for the level has come, up to here.
    fn input_watermark(&self, level: usize) -> LogicalTime {
        let ExchangeState { receiver, watermarks, rule_changes, .. } = &self.exchange;
        if level == 0 {
            let next_change = rule_changes.front().map_or(LogicalTime::END, |change| change.at);
            return receiver.watermark(TaskId::Ingress, 0).min(next_change);
        }
        let others = self.other_partitions().map(|other| receiver.watermark(other, level - 1));
        others.fold(watermarks[level - 1], LogicalTime::min)
    }

    fn run_level(&mut self, level: usize, steps: &AtomicU64) -> Result<(), TaskError> {
        let start = self.exchange.watermarks[level];
        let mut end = self.input_watermark(level).max(start);
        let engine = &mut self.engines[level];
        let mut emitter = Emitter {
            rules: &self.rules,
            partition: self.number,
            level: level as u32,
            exchange: &mut self.exchange,
            warnings: &mut self.warnings,
            lineages: Lineages::default(),
            router: Router::new(self.partitions),
            steps,
            bytes_emitted: 0,
        };
        while let Some(item) = state::queue_at(&mut emitter.exchange.queues, level).pop_through(end) {
            engine.advance_to(item.at.time.saturating_sub(1), &mut |detection| emitter.emit_from_timer(detection));
            let trigger = Trigger::Event { lineage: &item.lineage };
            let sink = &mut |detection: &Detection<'_>| emitter.emit(detection, item.at, trigger);
            if item.body == ANNOUNCE_ROWS {
                let has_pinned_rules = self.number == PINNED_PARTITION && level == 0;
                engine.announce_rows(item.at.time, &|_| has_pinned_rules, &mut Outputs::to(sink));
            } else {
                let (event, readers) = decode_event(&self.rules, &item)?;
                engine.push_to(&event.view(), &readers, sink);
            }
            steps.fetch_add(1, Ordering::Relaxed);
            if emitter.bytes_emitted >= self.round_limit && item.at < end {
                end = item.at.max(start);
                self.has_work_left = true;
            }
        }
        engine.advance_to(end.timers_fired_through(), &mut |detection| emitter.emit_from_timer(detection));
        self.exchange.watermarks[level] = end;
        self.warnings.extend(engine.take_warnings().into_iter().map(Warning::from));
        Ok(())
    }

    /// An unchanged rule keeps its key and so its partition, but it may move to another level. One that is pinned or
    /// unpinned starts afresh.
    fn change_rules(&mut self, change: &RuleChange) -> Result<(), TaskError> {
        let rules = self.cache.get(&decode_rule_set(&change.rules)?)?;
        let snapshots: Vec<Snapshot> = self.engines.iter().map(Engine::save).collect();
        let old_levels = self.rules.levels_by_name();
        let new_levels = rules.levels_by_name();
        let moved: BTreeSet<&str> =
            self.rules.pinned_names().symmetric_difference(&rules.pinned_names()).copied().collect();
        let files: BTreeSet<&str> =
            rules.file_rows.iter().map(|it| rules.engine_program.rules[it.table].name.as_str()).collect();
        let mut engines = Vec::new();
        self.ended.clear();
        for level in 0..rules.level_count {
            // A removed rule goes to the first level, only to be counted there.
            let moves_here = |old_level, name: &str| {
                let is_for_level = files.contains(name) || new_levels.get(name).copied().unwrap_or(0) == level;
                let has_moved = moved.contains(name) && new_levels.contains_key(name);
                old_levels.get(name) == Some(&old_level) && is_for_level && !has_moved
            };
            let (engine, changes) = rules.restore_engine(&Snapshot::gather(&snapshots, moves_here))?;
            // A replay must send what version 1 sent, in which an edited rule remembered nothing.
            let is_kept =
                |old_level, name: &str| moves_here(old_level, name) && changes.kept.iter().any(|kept| kept == name);
            let is_of_version_1 = rules.rule_set.clock.is_of_version_1();
            engines.push(if is_of_version_1 {
                rules.restore_engine(&Snapshot::gather(&snapshots, is_kept))?.0
            } else {
                engine
            });
            self.ended.extend(changes.ended);
        }
        self.finishing_counted_at = None;
        self.engines = engines;
        self.exchange.watermarks = vec![change.at; rules.level_count];
        self.rules = rules;
        Ok(())
    }

    fn count_finishing(&mut self) {
        let clock = self.watermark().time;
        if self.finishing_counted_at.is_some_and(|counted_at| clock.saturating_sub(counted_at) < SECOND) {
            return;
        }
        self.finishing_counted_at = Some(clock);
        let report = |Finishing { rule, edition, attempts, until }| VersionReport { rule, edition, attempts, until };
        self.finishing = self.engines.iter().flat_map(Engine::finishing).map(report).collect();
    }

    fn flush(&mut self, to_other_partitions: bool) -> Vec<Packets> {
        let own = TaskId::Partition(self.number);
        let others = self.other_partitions();
        let ExchangeState { sender, watermarks, .. } = &mut self.exchange;
        let last_level = watermarks.len() - 1;
        let mut packets = Vec::new();
        if to_other_partitions {
            // No rule reads the last level, so its watermark is left out unless it is the only one.
            let watermarks = &watermarks[..last_level.max(1)];
            for other in others {
                packets.extend(sender.flush(own, other, watermarks, self.max_message));
            }
        }
        // The last level is the slowest, so the egress needs no other.
        packets.extend(sender.flush(own, TaskId::Egress, &watermarks[last_level..], self.max_message));
        packets
    }
}

impl Task for Partition {
    fn take(&mut self, record: Record<'_>) -> Result<(), TaskError> {
        let ExchangeState { receiver, queues, rule_changes, .. } = &mut self.exchange;
        let mut has_impossible_level = false;
        receiver.receive(record.payload, |entry| match entry {
            Entry::Item { level, .. } if level as usize > MAX_LEVELS => has_impossible_level = true,
            Entry::Item { level, at, lineage, body } => state::queue_at(queues, level as usize).push(at, lineage, body),
            Entry::RuleChange { at, rules } => rule_changes.push_back(RuleChange { at, rules: rules.into() }),
        })?;
        if has_impossible_level {
            return Err(TaskError::ImpossibleLevel);
        }
        Ok(())
    }

    fn end_round(&mut self, steps: &AtomicU64) -> Result<RoundOutput, TaskError> {
        self.has_work_left = false;
        // Other partitions wait to hear that the old rules have ended, even if the new ones have no cascade.
        let mut had_cascade = false;
        loop {
            had_cascade |= self.rules.level_count > 1;
            for level in 0..self.rules.level_count {
                self.run_level(level, steps)?;
            }
            let watermark = self.watermark();
            let Some(change) = self.exchange.rule_changes.pop_front_if(|change| change.at == watermark) else { break };
            self.change_rules(&change)?;
        }
        self.count_finishing();
        let packets = self.flush(had_cascade);
        Ok(RoundOutput { packets, warnings: std::mem::take(&mut self.warnings), ..RoundOutput::default() })
    }

    fn has_work_left(&self) -> bool {
        self.has_work_left
    }

    fn watermark(&self) -> LogicalTime {
        *self.exchange.watermarks.last().expect("there is at least one level")
    }

    fn checkpoint(&self, position: u64) -> Checkpoint {
        let saved = SavedPartition {
            rules: self.rules.rule_set.clone(),
            exchange: self.exchange.clone(),
            snapshots: self.engines.iter().map(|engine| engine.save().to_bytes()).collect(),
        };
        Checkpoint { position, state: envelope::encode(&saved) }
    }

    fn report(&self) -> TaskReport {
        TaskReport {
            clock: self.watermark().clock(),
            held: self.exchange.queues.iter().map(|queue| queue.len() as u64).sum(),
            overflows: self.exchange.overflows,
            rules: Some(self.rules.checksum),
            finishing: self.finishing.clone(),
            ended: self.ended.clone(),
            ..TaskReport::default()
        }
    }
}
