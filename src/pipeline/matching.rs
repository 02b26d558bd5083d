//! The stage that gives events, in time order, to the engine or to its partitions, and their detections to an output.

use std::sync::Arc;

use super::consumer::Consumer;
use super::partition::Partitions;
use super::table_rows::LoadedRows;
use crate::codec::Problem;
use crate::compile::RuleId;
use crate::engine::{Detection, Engine, Observer, Outputs, RuleWarning, TableState, Tally};
use crate::event::{Event, Nanos};

/// Where the results of matching go. Whatever it does not ask for is dropped.
pub trait Output {
    fn detection(&mut self, _: &Detection<'_>) {}

    /// Detections that partitions have already turned into text.
    fn rendered(&mut self, _: &str) {}

    /// The clock has got this far.
    fn clock(&mut self, _: Nanos) {}

    /// Time has got this far through silence, and an earlier event may still come. Says whether it wants the clock
    /// moved there, after which none may.
    fn wants_clock(&self, _: Nanos) -> bool {
        false
    }

    /// A record that was rejected or late, or a warning about the input.
    fn problem(&mut self, _: &Problem) {}
}

/// For a replay, whose results are known already.
impl Output for () {}

/// An [`Observer`], or `()` for none.
pub trait MaybeObserver {
    fn get(&self) -> Option<&dyn Observer>;
}

impl MaybeObserver for () {
    fn get(&self) -> Option<&dyn Observer> {
        None
    }
}

impl<B: Observer> MaybeObserver for B {
    fn get(&self) -> Option<&dyn Observer> {
        Some(self)
    }
}

pub struct MatchStage<O, B = ()> {
    pub engine: Engine,
    /// While there are any, they have the state and the engine is idle.
    partitions: Option<Partitions>,
    pub observer: B,
    pub output: O,
}

impl<O: Output> MatchStage<O> {
    pub fn new(engine: Engine, output: O) -> Self {
        MatchStage { engine, partitions: None, observer: (), output }
    }

    /// `engine` has had no event yet. It takes over if a rule nears its limit.
    pub fn partitioned(engine: Engine, partitions: Option<Partitions>, output: O) -> Self {
        MatchStage { engine, partitions, observer: (), output }
    }
}

impl<O: Output, B: MaybeObserver> MatchStage<O, B> {
    pub fn observed(engine: Engine, observer: B, output: O) -> Self {
        MatchStage { engine, partitions: None, observer, output }
    }

    /// Gives the output every detection that partitions still hold.
    pub fn flush(&mut self) {
        if let Some(partitions) = &mut self.partitions {
            partitions.flush(&mut |text| self.output.rendered(text));
        }
    }

    /// As [`Engine::set_rows`]. If there are partitions, they have had no event yet.
    pub fn set_rows(&mut self, loaded: &LoadedRows) {
        match &mut self.partitions {
            Some(partitions) => partitions.set_rows(loaded.table, &loaded.rows),
            None => self.engine.set_rows(loaded.table, Arc::clone(&loaded.rows)),
        }
    }

    /// As [`Engine::set_rows`], at any time. Partitions end here, since they would not agree on that time.
    pub fn replace_rows(&mut self, loaded: &LoadedRows) {
        self.join_partitions();
        self.set_rows(loaded);
    }

    /// As [`Engine::announce_rows`], for a stage with no partitions.
    pub fn announce_rows(&mut self, time: Nanos) {
        let sink = &mut |found: &Detection<'_>| self.output.detection(found);
        self.engine.announce_rows(time, &|_| true, &mut Outputs { sink, observer: self.observer.get(), tables: None });
    }

    /// Between them they have the table's rows, once the stage is flushed.
    pub fn parts_of_table(&self, table: RuleId) -> Vec<&TableState> {
        match &self.partitions {
            Some(partitions) => partitions.engines_with(table).map(|engine| engine.table(table)).collect(),
            None => vec![self.engine.table(table)],
        }
    }

    /// Each rule's exact counts, once the input has ended and the stage is flushed.
    pub fn final_tallies(&mut self) -> Vec<Tally> {
        if let Some(partitions) = &mut self.partitions {
            return partitions.tallies();
        }
        self.engine.settle();
        self.engine.tallies()
    }

    /// If there are partitions, it is complete only once the input has ended and the stage is flushed.
    pub fn take_warnings(&mut self) -> Vec<RuleWarning> {
        self.partitions.as_mut().map_or_else(|| self.engine.take_warnings(), Partitions::take_warnings)
    }

    #[cold]
    fn join_partitions(&mut self) {
        if let Some(partitions) = self.partitions.take() {
            self.engine = partitions.into_engine(&mut |text| self.output.rendered(text));
        }
    }
}

impl<O: Output, B: MaybeObserver> Consumer for MatchStage<O, B> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        if let Some(partitions) = &mut self.partitions {
            let writer = &mut |text: &str| self.output.rendered(text);
            if partitions.has_room(writer) {
                return partitions.push(event, writer);
            }
            self.join_partitions();
        }
        let observer = self.observer.get();
        self.engine.push_observed(
            event,
            &mut Outputs { sink: &mut |found| self.output.detection(found), observer, tables: None },
        );
        self.output.clock(event.header.time);
    }

    fn advance(&mut self, time: Nanos) {
        if let Some(partitions) = &mut self.partitions {
            partitions.advance_to(time);
        } else {
            let observer = self.observer.get();
            let sink = &mut |found: &Detection<'_>| self.output.detection(found);
            self.engine.advance_observed(time, &mut Outputs { sink, observer, tables: None });
        }
        self.output.clock(time);
    }

    fn pass_silence(&mut self, time: Nanos) -> Option<Nanos> {
        if self.partitions.is_some() {
            self.advance(time);
            return Some(time);
        }
        let mut acted = None;
        while let Some(due) = self.engine.next_wanted_deadline(time) {
            self.advance(due);
            acted = Some(due);
        }
        if self.output.wants_clock(time) {
            self.advance(time);
            acted = Some(time);
        }
        acted
    }

    fn problem(&mut self, problem: &Problem) {
        self.output.problem(problem);
    }

    fn prefetch_distance(&self) -> Option<usize> {
        if self.partitions.is_some() { None } else { self.engine.prefetch_distance() }
    }

    #[inline]
    fn prefetch(&mut self, event: &Event<'_>) {
        self.engine.prefetch(event);
    }
}
