//! Takes events from the sequencer, gives each its logical time, and sends it to its partitions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::state::{Progress, SavedIngress};
use crate::cluster::tasks::compiled_rules::CompiledRules;
use crate::cluster::tasks::exchange::{Entry, Sender};
use crate::cluster::tasks::order::INPUT_LINEAGE;
use crate::cluster::tasks::routing::{ANNOUNCE_ROWS, Router, Target};
use crate::cluster::tasks::{ClusterSettings, LogicalTime, RoundOutput, TaskId, Warning};
use crate::codec::{Problem, ProblemKind};
use crate::event::{Event, Nanos, OwnedEvent};
use crate::pipeline::Consumer;

/// About the bytes that an entry has besides its body.
const ENTRY_OVERHEAD: usize = 16;
/// How many problems of a kind are logged. After that, only the 10th, the 100th and so on are.
const PROBLEMS_SHOWN: u64 = 5;

pub struct Partitioner {
    pub rules: Arc<CompiledRules>,
    pub progress: Progress,
    pub sender: Sender,
    /// The sequence number of the record that is being read.
    pub position: u64,
    partitions: u16,
    max_message: usize,
    router: Router,
    input_warning_count: u64,
    warnings: Vec<Warning>,
    /// About how many bytes this round has made.
    round_size: usize,
    round_limit: usize,
    /// Set at the limit. The sequencer then stops before its next event.
    pub round_full_flag: Arc<AtomicBool>,
    /// The sequencer gives all copies of a repeated event at once. These are the ones that the round had no room for.
    unsent_copies: Option<Copies>,
}

struct Copies {
    event: OwnedEvent,
    count: u32,
}

impl Partitioner {
    pub fn new(settings: &ClusterSettings, rules: Arc<CompiledRules>, saved: &SavedIngress) -> Partitioner {
        Partitioner {
            rules,
            progress: saved.progress,
            sender: saved.sender.clone(),
            position: saved.position,
            partitions: settings.partitions,
            max_message: settings.max_message,
            router: Router::new(settings.partitions),
            input_warning_count: 0,
            warnings: Vec::new(),
            round_size: 0,
            round_limit: settings.round_limit(),
            round_full_flag: Arc::default(),
            unsent_copies: None,
        }
    }

    pub fn is_round_full(&self) -> bool {
        self.round_full_flag.load(Ordering::Relaxed)
    }

    /// Sends as many as the round has room for.
    pub fn send_unsent_copies(&mut self) {
        let Some(mut copies) = self.unsent_copies.take() else { return };
        while copies.count > 0 && !self.is_round_full() {
            self.send_event(&copies.event.view());
            copies.count -= 1;
        }
        if copies.count > 0 {
            self.unsent_copies = Some(copies);
        }
    }

    /// Tells every partition, in a step of its own after all that has been sent.
    pub fn send_rule_change(&mut self, encoded_rules: &[u8]) {
        let last = self.progress.watermark;
        let time = if last.is_of_timers() { last.time.saturating_add(1) } else { last.time };
        let entry = Entry::RuleChange { at: self.next_step(time), rules: encoded_rules };
        for partition in 0..self.partitions {
            self.sender.write(TaskId::Partition(partition), 0, &entry);
        }
        if last.clock().is_some() {
            self.announce_rows(time);
        }
    }

    /// That is a step of its own: as the clock starts, and after each later change of rules.
    fn announce_rows(&mut self, time: Nanos) {
        if self.rules.file_rows.is_empty() {
            return;
        }
        let at = self.next_step(time);
        for level in 0..self.rules.level_count as u32 {
            let entry = Entry::Item { level, at, lineage: INPUT_LINEAGE, body: ANNOUNCE_ROWS };
            (0..self.partitions).for_each(|partition| self.sender.write(TaskId::Partition(partition), 0, &entry));
        }
    }

    fn start_clock(&mut self, time: Nanos) {
        if self.progress.watermark.clock().is_none() && time > Nanos::MIN {
            self.announce_rows(time);
        }
    }

    pub fn end_round(&mut self) -> RoundOutput {
        self.round_size = 0;
        self.round_full_flag.store(false, Ordering::Relaxed);
        let mut packets = Vec::new();
        for partition in (0..self.partitions).map(TaskId::Partition) {
            packets.extend(self.sender.flush(TaskId::Ingress, partition, &[self.progress.watermark], self.max_message));
        }
        self.warnings.extend(self.router.warnings.take().into_iter().map(Warning::from));
        RoundOutput { packets, warnings: std::mem::take(&mut self.warnings), ..RoundOutput::default() }
    }

    fn next_step(&mut self, time: Nanos) -> LogicalTime {
        self.progress.steps += 1;
        self.progress.watermark = LogicalTime { time, step: self.progress.steps };
        self.progress.watermark
    }

    fn send_event(&mut self, event: &Event<'_>) {
        self.start_clock(event.header.time);
        let at = self.next_step(event.header.time);
        // An event that no rule reads counts too, since it takes time.
        self.round_size += ENTRY_OVERHEAD;
        self.router.route(&self.rules, event, |Target { partition, level }, body| {
            self.sender.write(
                TaskId::Partition(partition),
                0,
                &Entry::Item { level, at, lineage: INPUT_LINEAGE, body },
            );
            self.round_size += body.len();
        });
        self.round_full_flag.store(self.round_size >= self.round_limit, Ordering::Relaxed);
    }
}

impl Consumer for Partitioner {
    fn event(&mut self, event: &Event<'_>) {
        if !self.is_round_full() {
            self.send_event(event);
        } else if let Some(copies) = &mut self.unsent_copies {
            copies.count += 1;
        } else {
            let event = OwnedEvent { header: event.header, cells: event.cells.into(), text: event.text.into() };
            self.unsent_copies = Some(Copies { event, count: 1 });
        }
    }

    fn advance(&mut self, time: Nanos) {
        self.start_clock(time);
        self.progress.watermark = self.progress.watermark.max(LogicalTime::of_timers(time));
    }

    /// It does not know when the partitions' timers are due, so it tells them the time whenever any rule has one.
    fn pass_silence(&mut self, time: Nanos) -> Option<Nanos> {
        if !self.rules.has_timer.contains(&true) && !self.rules.rule_set.clock.is_of_version_1() {
            return None;
        }
        self.advance(time);
        Some(time)
    }

    fn problem(&mut self, problem: &Problem) {
        let count = match problem.kind {
            ProblemKind::Rejected => &mut self.progress.rejected,
            ProblemKind::Late { .. } => &mut self.progress.late,
            ProblemKind::Warning(_) => &mut self.input_warning_count,
        };
        *count += 1;
        let is_power_of_ten = 10_u64.pow(count.ilog10()) == *count;
        if *count > PROBLEMS_SHOWN && !is_power_of_ten {
            return;
        }
        let mut cause = format!("message {}, line {}: {}", self.position, problem.origin.line, problem.cause);
        if *count > PROBLEMS_SHOWN {
            cause += &format!(" ({count} so far)");
        }
        self.warnings.push(Warning { cause, help: problem.help.clone() });
    }
}
