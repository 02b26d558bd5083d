//! Several engines that give the output of one, so that each can have a processor.
//!
//! Events are dealt out in *rounds*. While the shards work on one round the next is dealt, and then
//! their detections are merged into the order that one engine would have made them in. The threads
//! are the caller's: see [`Crew`].

mod post;
mod shard;
mod spread;

use std::sync::Arc;

use post::Inbox;
pub use shard::Shard;
use spread::{Home, Spread};

use super::detector::Size;
use super::held::Place;
use super::{Detection, Engine, EngineOptions, Tally};
use crate::compile::{Concern, Program};
use crate::event::{Event, Nanos};
use crate::optimisations::Optimisation;

/// A round ends early if its events take this many bytes.
const ROUND_BYTES: usize = 4 << 20;

/// Appends the text of a rule's detection, if it is to have any. The engine's own reports do not come here.
pub type Render = Arc<dyn Fn(&Detection<'_>, &mut String) + Send + Sync>;
pub type Writer<'a> = &'a mut dyn FnMut(&str);

/// Whatever calls [`Shard::work`].
pub trait Crew {
    fn start(&mut self, shard: Box<Shard>);

    /// One of the shards that were started, once it has worked. `None` if all have been given back.
    fn finish(&mut self) -> Option<Box<Shard>>;

    /// How many events the next round is to have.
    fn round(&mut self) -> usize;
}

pub struct Shards<C> {
    program: Arc<Program>,
    options: EngineOptions,
    crew: C,
    spread: Spread,
    /// Those that the crew does not have.
    #[expect(clippy::vec_box, reason = "they go from thread to thread")]
    idle: Vec<Box<Shard>>,
    /// The round that is being dealt, by shard.
    inboxes: Vec<Inbox>,
    /// How many more events, and bytes of them, it can have.
    events_left: usize,
    bytes_left: usize,
    /// How many more events can come before a rule could reach its limit.
    headroom: usize,
    pushed: Place,
    clock: Nanos,
    /// The timers up to here are to ring.
    through: Nanos,
    concerned: Vec<Concern>,
}

impl<C: Crew> Shards<C> {
    /// `None` if one engine would do as well.
    pub fn new(
        program: &Arc<Program>,
        options: EngineOptions,
        count: usize,
        render: Render,
        mut crew: C,
    ) -> Option<Self> {
        let spread = program.optimisations.has(Optimisation::Shards).then(|| Spread::new(program, count))??;
        let shard = |number| Shard::new(number, Engine::new(Arc::clone(program), options), Arc::clone(&render));
        Some(Shards {
            program: Arc::clone(program),
            options,
            spread,
            idle: (0..count).map(shard).map(Box::new).collect(),
            inboxes: (0..count).map(|_| Inbox::default()).collect(),
            events_left: crew.round(),
            bytes_left: ROUND_BYTES,
            headroom: 0,
            pushed: 0,
            clock: Nanos::MIN,
            through: Nanos::MIN,
            concerned: Vec::new(),
            crew,
        })
    }

    /// Whether another event can be pushed. If not, a rule is near its limit, which it can only keep to as a whole:
    /// go on with [`Shards::into_engine`].
    #[inline]
    pub fn has_room(&mut self, writer: Writer<'_>) -> bool {
        self.headroom > 0 || self.measure_room(writer)
    }

    #[cold]
    fn measure_room(&mut self, writer: Writer<'_>) -> bool {
        self.flush(writer);
        let room = |rule| {
            let sizes = self.idle.iter().map(|shard| shard.engine.state.detectors[rule as usize].size);
            let most = Size::most(self.options.max_attempts);
            let left = sizes.fold(most, Size::less);
            left.runs.min(left.events)
        };
        let room = self.spread.split_rules().map(room).min().unwrap_or(usize::MAX);
        // Measuring stops every shard, so it must not come often.
        self.headroom = if room >= self.crew.round() { room } else { 0 };
        self.headroom > 0
    }

    /// As [`Engine::push`], but its detections may come later.
    #[inline]
    pub fn push(&mut self, event: &Event<'_>, writer: Writer<'_>) {
        let time = event.header.time.max(self.clock);
        if time <= self.through {
            // The timers of its instant have to ring first.
            self.next_round(writer);
        }
        (self.clock, self.through) = (time, time.saturating_sub(1));
        self.pushed += 1;
        self.headroom -= 1;
        for &concern in self.program.dispatch.rules(event, &mut self.concerned) {
            let shard = self.spread.shard_of(event, concern, &self.program);
            let bytes = self.inboxes[shard].add(self.pushed, time, event, concern);
            self.bytes_left = self.bytes_left.saturating_sub(bytes);
            if self.program.optimisations.has(Optimisation::Foresight) {
                self.inboxes[shard].fetch_room();
            }
        }
        self.events_left -= 1;
        if self.events_left == 0 || self.bytes_left == 0 {
            self.next_round(writer);
        }
    }

    /// As [`Engine::advance_to`], but its detections may come later.
    pub fn advance_to(&mut self, time: Nanos) {
        (self.clock, self.through) = (self.clock.max(time), self.through.max(time));
    }

    /// Writes every detection that is due.
    pub fn flush(&mut self, writer: Writer<'_>) {
        self.next_round(writer);
        self.finish_round(writer);
        self.idle.iter_mut().for_each(|shard| shard.engine.state.clock = self.clock);
    }

    fn next_round(&mut self, writer: Writer<'_>) {
        self.finish_round(writer);
        for shard in &mut self.idle {
            shard.begin_round(&mut self.inboxes[shard.number], self.through);
        }
        self.start_awaited();
        (self.events_left, self.bytes_left) = (self.crew.round(), ROUND_BYTES);
    }

    /// Says whether there were any.
    fn start_awaited(&mut self) -> bool {
        self.idle.sort_by_key(|shard| shard.number);
        let ready = self.idle.extract_if(.., |shard| is_awaited(shard));
        ready.map(|shard| self.crew.start(shard)).count() > 0
    }

    fn finish_round(&mut self, writer: Writer<'_>) {
        loop {
            self.idle.extend(std::iter::from_fn(|| self.crew.finish()));
            while !self.idle.iter().any(|shard| is_awaited(shard)) {
                let outboxes = self.idle.iter_mut().map(|shard| &mut shard.outbox);
                let ranked = outboxes.filter_map(|outbox| Some((outbox.peek()?, outbox)));
                let Some((_, first)) = ranked.min_by_key(|(rank, _)| *rank) else { break };
                writer(first.take());
            }
            if !self.start_awaited() {
                return;
            }
        }
    }

    /// As [`Engine::settle`] and then [`Engine::tallies`], after a flush.
    pub fn tallies(&mut self) -> Vec<Tally> {
        let mut sums = vec![Tally::default(); self.program.rules.len()];
        for shard in &mut self.idle {
            shard.engine.settle();
            sums.iter_mut().zip(shard.engine.tallies()).for_each(|(sum, tally)| *sum += tally);
        }
        sums
    }

    pub fn into_engine(mut self, writer: Writer<'_>) -> Engine {
        self.flush(writer);
        let mut whole = self.idle.remove(0).engine;
        for shard in self.idle {
            let homes = [Home::ByKey, Home::Shard(shard.number as u32)];
            whole.absorb(&shard.engine, |rule| homes.contains(&self.spread.homes[rule as usize]));
        }
        whole
    }
}

/// Its next detection is not known yet, and could be the first of all.
fn is_awaited(shard: &Shard) -> bool {
    shard.outbox.peek().is_none() && shard.has_work()
}
