//! Several engines that together give the output of one, so that each can have a thread.
//!
//! Events are handed out in *rounds*. While the partitions work on one round the next is filled, and then their
//! detections are merged. The threads are the caller's: see [`Workers`].

mod assignment;
mod inbox;
mod outbox;
mod worker;

use std::sync::Arc;

use assignment::Assignment;
use inbox::Inbox;
pub use worker::Partition;

use super::merge::MergeQueue;
use crate::compile::{Candidate, Program, RuleId};
use crate::engine::{Detection, Engine, EngineOptions, FileRows, RuleWarning, RuleWarnings, Tally, events_until_limit};
use crate::event::{Event, Nanos};
use crate::optimisations::Optimisation;

/// A round ends early if its events take this many bytes.
const ROUND_BYTES: usize = 4 << 20;

/// Appends the text of a rule's detection, if it is to have any. The engine's own reports do not come here.
pub type Render = Arc<dyn Fn(&Detection<'_>, &mut String) + Send + Sync>;
pub type Writer<'a> = &'a mut dyn FnMut(&str);

/// Whatever calls [`Partition::work`].
pub trait Workers: Send {
    fn start(&mut self, partition: Box<Partition>);

    /// One of the partitions that were started, once it has worked. `None` if all have been given back.
    fn finish(&mut self) -> Option<Box<Partition>>;

    /// How many events the next round is to have.
    fn round_size(&mut self) -> usize;
}

pub struct Partitions {
    program: Arc<Program>,
    options: EngineOptions,
    workers: Box<dyn Workers>,
    assignment: Assignment,
    /// Those that the workers do not have.
    #[expect(clippy::vec_box, reason = "they go from thread to thread")]
    idle: Vec<Box<Partition>>,
    /// The round that is being filled, by partition.
    inboxes: Vec<Inbox>,
    /// How many more events, and bytes of them, that round can have.
    events_left: usize,
    bytes_left: usize,
    /// How many more events can come before a rule could reach its limit.
    headroom: usize,
    events_pushed: u64,
    clock: Nanos,
    /// The timers up to here are to fire.
    timers_through: Nanos,
    concerned: Vec<Candidate>,
}

impl Partitions {
    /// `None` if one engine would do as well.
    pub fn new(
        program: &Arc<Program>,
        options: EngineOptions,
        count: usize,
        render: Render,
        mut workers: Box<dyn Workers>,
    ) -> Option<Partitions> {
        if !program.optimisations.has(Optimisation::Partitions) {
            return None;
        }
        let partition = |number| Partition::new(number, Engine::new(Arc::clone(program), options), Arc::clone(&render));
        Some(Partitions {
            program: Arc::clone(program),
            options,
            assignment: Assignment::new(program, count)?,
            idle: (0..count).map(partition).map(Box::new).collect(),
            inboxes: (0..count).map(|_| Inbox::default()).collect(),
            events_left: workers.round_size(),
            bytes_left: ROUND_BYTES,
            headroom: 0,
            events_pushed: 0,
            clock: Nanos::MIN,
            timers_through: Nanos::MIN,
            concerned: Vec::new(),
            workers,
        })
    }

    /// Whether another event can be pushed. If not, a rule is near its limit, which only one engine can enforce:
    /// go on with [`Partitions::into_engine`].
    #[inline]
    pub fn has_room(&mut self, writer: Writer<'_>) -> bool {
        if self.headroom == 0 {
            self.measure_headroom(writer);
        }
        self.headroom > 0
    }

    #[cold]
    fn measure_headroom(&mut self, writer: Writer<'_>) {
        self.flush(writer);
        let engines = || self.idle.iter().map(|partition| &partition.engine);
        let rooms = self.assignment.split_rules().map(|rule| events_until_limit(engines(), rule, self.options));
        let room = rooms.min().unwrap_or(usize::MAX);
        // Measuring stops every partition, so it is not worth doing for less than a round.
        self.headroom = if room >= self.workers.round_size() { room } else { 0 };
    }

    /// As [`Engine::push`], but its detections may come later.
    #[inline(always)]
    pub fn push(&mut self, event: &Event<'_>, writer: Writer<'_>) {
        let time = event.header.time.max(self.clock);
        if time <= self.timers_through {
            // The timers of its instant have to fire first.
            self.next_round(writer);
        }
        if self.events_pushed == 0 {
            self.announce_rows(time);
        }
        self.clock = time;
        self.timers_through = time.saturating_sub(1);
        self.events_pushed += 1;
        self.headroom -= 1;
        for &candidate in self.program.dispatch.rules(event, &mut self.concerned) {
            let inbox = &mut self.inboxes[self.assignment.partition_of(event, candidate, &self.program)];
            let bytes = inbox.add(self.events_pushed, time, event, candidate);
            self.bytes_left = self.bytes_left.saturating_sub(bytes);
            if self.program.optimisations.has(Optimisation::Prefetch) {
                inbox.prefetch_free_space();
            }
        }
        self.events_left -= 1;
        if self.events_left == 0 || self.bytes_left == 0 {
            self.next_round(writer);
        }
    }

    /// As [`Engine::set_rows`], before the first event.
    pub fn set_rows(&mut self, table: RuleId, rows: &Arc<FileRows>) {
        self.idle.iter_mut().for_each(|partition| partition.engine.set_rows(table, Arc::clone(rows)));
    }

    /// The rules that take a table's changes are all in one partition.
    #[cold]
    fn announce_rows(&mut self, time: Nanos) {
        for partition in self.idle.iter_mut().filter(|partition| partition.engine.has_rows_to_announce()) {
            let number = partition.number;
            partition.announce_rows(time, &|table| self.assignment.has_state_in(table, number));
        }
    }

    /// The engines that have the table's rows between them, after a flush.
    pub fn engines_with(&self, table: RuleId) -> impl Iterator<Item = &Engine> {
        let holders = self.idle.iter().filter(move |partition| self.assignment.has_state_in(table, partition.number));
        holders.map(|partition| &partition.engine)
    }

    /// As [`Engine::advance_to`], but its detections may come later.
    pub fn advance_to(&mut self, time: Nanos) {
        self.clock = self.clock.max(time);
        self.timers_through = self.timers_through.max(time);
    }

    /// Writes every detection that is due.
    pub fn flush(&mut self, writer: Writer<'_>) {
        self.next_round(writer);
        self.finish_round(writer);
        for partition in &mut self.idle {
            partition.engine.set_clock(self.clock);
        }
    }

    fn next_round(&mut self, writer: Writer<'_>) {
        self.finish_round(writer);
        for partition in &mut self.idle {
            partition.begin_round(&mut self.inboxes[partition.number], self.timers_through);
        }
        self.start_awaited();
        self.events_left = self.workers.round_size();
        self.bytes_left = ROUND_BYTES;
    }

    /// Returns whether there were any to start.
    fn start_awaited(&mut self) -> bool {
        self.idle.sort_by_key(|partition| partition.number);
        let idle_before = self.idle.len();
        for partition in self.idle.extract_if(.., |partition| partition.is_awaited()) {
            self.workers.start(partition);
        }
        self.idle.len() < idle_before
    }

    fn finish_round(&mut self, writer: Writer<'_>) {
        loop {
            while let Some(partition) = self.workers.finish() {
                self.idle.push(partition);
            }
            self.merge_outboxes(writer);
            if !self.start_awaited() {
                return;
            }
        }
    }

    /// Writes detections in order, until they run out or a partition has to work on to show its next.
    fn merge_outboxes(&mut self, writer: Writer<'_>) {
        let mut first_of_each = MergeQueue::default();
        for (index, partition) in self.idle.iter().enumerate() {
            if let Some(rank) = partition.outbox.peek() {
                first_of_each.push((rank, index));
            }
        }
        let mut has_to_wait = self.idle.iter().any(|partition| partition.is_awaited());
        while let Some((_, index)) = first_of_each.pop_if(|_| !has_to_wait) {
            let partition = &mut self.idle[index];
            writer(partition.outbox.take());
            match partition.outbox.peek() {
                Some(rank) => first_of_each.push((rank, index)),
                None => has_to_wait = partition.is_awaited(),
            }
        }
    }

    /// As [`Engine::settle`] and then [`Engine::tallies`], after a flush.
    pub fn tallies(&mut self) -> Vec<Tally> {
        let mut sums = vec![Tally::default(); self.program.rules.len()];
        for partition in &mut self.idle {
            partition.engine.settle();
            let tallies = RuleId::all().zip(partition.engine.tallies());
            for (rule, tally) in tallies.filter(|(rule, _)| self.assignment.has_state_in(*rule, partition.number)) {
                sums[rule] += tally;
            }
        }
        sums
    }

    /// As [`Engine::take_warnings`], after the last flush.
    pub fn take_warnings(&mut self) -> Vec<RuleWarning> {
        let mut all = RuleWarnings::default();
        for partition in &mut self.idle {
            all.merge(&partition.engine.take_warnings());
        }
        all.take()
    }

    /// Joins the partitions' state in one engine.
    pub fn into_engine(mut self, writer: Writer<'_>) -> Engine {
        self.flush(writer);
        let mut whole = self.idle.remove(0).engine;
        for partition in self.idle {
            whole.absorb(&partition.engine, |rule| self.assignment.has_state_in(rule, partition.number));
        }
        whole
    }
}
