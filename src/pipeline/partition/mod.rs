//! Several engines that together give the output of one, so that each can have a thread.
//!
//! Events are handed out in *rounds*. While the partitions work on one round the next is filled, and then their
//! detections are merged. The threads are the caller's: see [`Workers`].

mod assignment;
mod headroom;
mod inbox;
mod outbox;
mod splitting;
mod worker;

use std::sync::Arc;

use assignment::Assignment;
use inbox::Inbox;
use outbox::Outbox;
pub use outbox::{Rank, Rendered, Texts};
pub use worker::Partition;

use super::merge::MergeQueue;
use crate::compile::{Candidate, Program, RuleId};
use crate::engine::{Detection, Engine, RuleWarnings, Snapshot, Tally};
use crate::event::{Event, Nanos};
use crate::optimisations::Optimisation;

/// A round ends early if its events take this many bytes.
const ROUND_BYTES: usize = 4 << 20;

/// Appends the texts of a detection, if it is to have any.
pub type Render = Arc<dyn Fn(&Detection<'_>, &mut Texts) + Send + Sync>;
pub type Writer<'a> = &'a mut dyn FnMut(Rendered<'_>);

/// Whatever calls [`Partition::work`].
pub trait Workers: Send {
    /// How many partitions they can keep busy.
    fn count(&self) -> usize;

    fn start(&mut self, partition: Box<Partition>);

    /// One of the partitions that were started, once it has worked. `None` if all have been given back.
    fn finish(&mut self) -> Option<Box<Partition>>;

    /// How many events the next round is to have.
    fn round_size(&mut self) -> usize;
}

/// What partitions need besides their state.
pub struct Threads {
    pub workers: Box<dyn Workers>,
    pub render: Render,
}

pub struct Partitions {
    program: Arc<Program>,
    threads: Threads,
    assignment: Assignment,
    /// Those that the workers do not have.
    #[expect(clippy::vec_box, reason = "they go from thread to thread")]
    idle: Vec<Box<Partition>>,
    /// The round that is being filled, by partition.
    inboxes: Vec<Inbox>,
    /// Text to go between the detections of the round that is being worked on, and of the one that is being filled.
    inserted: [Outbox; 2],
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
    /// Those of the rounds that are finished.
    pub warnings: RuleWarnings,
}

impl Partitions {
    /// They take the engine's state, and leave it with none. `None` if it would do as well by itself. It has no rows to
    /// announce.
    pub fn split(engine: &mut Engine, mut threads: Threads) -> Option<Partitions> {
        let (program, count) = (Arc::clone(engine.program()), threads.workers.count());
        let assignment =
            Assignment::new(&program, count).filter(|_| program.optimisations.has(Optimisation::Partitions))?;
        let mut whole = std::mem::replace(engine, engine.like_new());
        let engines = whole.split(count, &|rule, key| assignment.partition_of_key(rule, key));
        let partition = |(number, engine)| Box::new(Partition::new(number, engine, Arc::clone(&threads.render)));
        Some(Partitions {
            idle: engines.into_iter().enumerate().map(partition).collect(),
            inboxes: (0..count).map(|_| Inbox::default()).collect(),
            inserted: Default::default(),
            events_left: threads.workers.round_size(),
            bytes_left: ROUND_BYTES,
            headroom: 0,
            events_pushed: 0,
            clock: whole.clock(),
            timers_through: Nanos::MIN,
            concerned: Vec::new(),
            warnings: std::mem::take(whole.warnings()),
            program,
            assignment,
            threads,
        })
    }

    /// Whether the event can be pushed. If not, go on with [`Partitions::join`].
    ///
    /// Only one engine can enforce a rule's limit, or work out how long its look-behinds must remember for intervals.
    #[inline]
    pub fn can_take(&mut self, event: &Event<'_>, writer: Writer<'_>) -> bool {
        if self.headroom == 0 {
            self.measure_headroom(writer);
        }
        self.headroom > 0 && !(self.assignment.splits_look_behinds && event.header.began < event.header.time)
    }

    #[cold]
    fn measure_headroom(&mut self, writer: Writer<'_>) {
        self.flush(writer);
        let room = headroom::headroom(&self.engines(), self.assignment.split_rules(), self.idle[0].engine.options());
        // Measuring stops every partition, so it is not worth doing for less than a round.
        self.headroom = if room >= self.threads.workers.round_size() { room } else { 0 };
    }

    /// The [`Rank::cause`] of what the next event leads to.
    pub fn next_event_number(&self) -> u64 {
        self.events_pushed + 1
    }

    /// As [`Engine::push`], but its detections may come later.
    #[inline(always)]
    pub fn push(&mut self, event: &Event<'_>, writer: Writer<'_>) {
        let time = event.header.time.max(self.clock);
        if time <= self.timers_through {
            // The timers of its instant have to fire first.
            self.next_round(writer);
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

    /// Adds text to the output, after the detections that are due by now.
    pub fn insert_text(&mut self, write: impl FnOnce(&mut String)) {
        let cause = if self.timers_through >= self.clock { Rank::TIMER } else { self.events_pushed };
        self.inserted[1].add(Rank::last(self.clock, cause), self.clock, |texts| write(&mut texts.printed));
    }

    /// In order, after a flush.
    fn engines(&self) -> Vec<&Engine> {
        self.idle.iter().map(|partition| &partition.engine).collect()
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

    /// As [`Engine::next_deadline`], after a flush.
    pub fn next_deadline(&self) -> Option<Nanos> {
        self.idle.iter().filter_map(|partition| partition.engine.next_deadline()).min()
    }

    /// As [`Engine::next_wanted_deadline`].
    pub fn next_wanted_deadline(&mut self, through: Nanos, writer: Writer<'_>) -> Option<Nanos> {
        self.flush(writer);
        self.idle.iter_mut().filter_map(|partition| partition.engine.next_wanted_deadline(through)).min()
    }

    /// Writes every detection that is due.
    pub fn flush(&mut self, writer: Writer<'_>) {
        self.next_round(writer);
        self.finish_round(writer);
        for partition in &mut self.idle {
            partition.engine.set_clock(self.clock);
            partition.engine.set_advanced_to(self.timers_through);
        }
    }

    fn next_round(&mut self, writer: Writer<'_>) {
        self.finish_round(writer);
        for partition in &mut self.idle {
            partition.begin_round(&mut self.inboxes[partition.number], self.timers_through);
        }
        self.inserted.swap(0, 1);
        self.start_awaited();
        self.events_left = self.threads.workers.round_size();
        self.bytes_left = ROUND_BYTES;
    }

    /// Returns whether there were any to start.
    fn start_awaited(&mut self) -> bool {
        self.idle.sort_by_key(|partition| partition.number);
        let idle_before = self.idle.len();
        for partition in self.idle.extract_if(.., |partition| partition.is_awaited()) {
            self.threads.workers.start(partition);
        }
        self.idle.len() < idle_before
    }

    fn finish_round(&mut self, writer: Writer<'_>) {
        loop {
            while let Some(mut partition) = self.threads.workers.finish() {
                self.warnings.merge(partition.engine.take_warnings());
                self.idle.push(partition);
            }
            self.merge_outboxes(writer);
            if !self.start_awaited() {
                break;
            }
        }
        while let Some(text) = self.inserted[0].take() {
            writer(text);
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
        while let Some((rank, index)) = first_of_each.pop_if(|_| !has_to_wait) {
            while self.inserted[0].peek().is_some_and(|inserted| inserted < rank) {
                self.inserted[0].take().into_iter().for_each(&mut *writer);
            }
            let partition = &mut self.idle[index];
            partition.outbox.take().into_iter().for_each(&mut *writer);
            match partition.outbox.peek() {
                Some(rank) => first_of_each.push((rank, index)),
                None => has_to_wait = partition.is_awaited(),
            }
        }
    }

    /// As [`Engine::settle`], after a flush.
    pub fn settle(&mut self) {
        self.idle.iter_mut().for_each(|partition| partition.engine.settle());
    }

    /// As [`Engine::tallies`], after a flush.
    pub fn tallies(&self) -> Vec<Tally> {
        let mut sums = vec![Tally::default(); self.program.rules.len()];
        for partition in &self.idle {
            let tallies = RuleId::all().zip(partition.engine.tallies());
            for (rule, tally) in tallies.filter(|(rule, _)| self.assignment.has_state_in(*rule, partition.number)) {
                sums[rule] += tally;
            }
        }
        sums
    }

    /// As [`Engine::save`], after a flush.
    pub fn save(&self) -> Snapshot {
        debug_assert!(
            self.idle.len() == self.inboxes.len() && self.inboxes.iter().all(|inbox| inbox.events.is_empty())
        );
        Engine::save_joined(&self.engines(), &|rule, partition| self.assignment.has_state_in(rule, partition))
    }

    /// Joins their state in one engine.
    pub fn join(mut self, writer: Writer<'_>) -> (Engine, Threads) {
        self.flush(writer);
        let mut whole = Engine::join(&self.engines(), &|rule, partition| self.assignment.has_state_in(rule, partition));
        *whole.warnings() = self.warnings;
        (whole, self.threads)
    }
}
