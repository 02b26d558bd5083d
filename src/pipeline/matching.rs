//! The stage that gives events, in time order, to the engine or to its partitions, and their detections to an output.

use std::sync::Arc;

use super::consumer::Consumer;
use super::partition::{Partitions, Rank, Rendered, Threads};
use super::table_rows::LoadedRows;
use crate::codec::Problem;
use crate::compile::RuleId;
use crate::engine::{Detection, Engine, Observer, Outputs, RuleWarnings, Snapshot, TableState, Tally};
use crate::event::{Event, Nanos};

/// Where the results of matching go. Whatever it does not ask for is dropped.
pub trait Output {
    fn detection(&mut self, _: &Detection<'_>) {}

    /// A detection that a partition has already turned into text, or text from `clock_text`.
    fn rendered(&mut self, _: Rendered<'_>) {}

    /// The clock has got this far. Says whether there is text to write for that.
    fn clock(&mut self, _: Nanos) -> bool {
        false
    }

    /// Appends that text.
    fn clock_text(&mut self, _: &mut String) {}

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
    /// For partitions that are yet to be made.
    threads: Option<Threads>,
    pub observer: B,
    pub output: O,
}

impl<O: Output> MatchStage<O> {
    pub fn new(engine: Engine, output: O) -> Self {
        MatchStage::observed(engine, (), output)
    }

    /// It uses them from the first [`MatchStage::split`] that can.
    pub fn give_threads(&mut self, threads: Threads) {
        self.threads = Some(threads);
    }

    /// Spreads the engine's state over partitions, unless that has been done or cannot be. Call it now and then.
    pub fn split(&mut self) {
        // Partitions would not agree on when rows become changes.
        if let Some(threads) = self.threads.take_if(|_| !self.engine.has_rows_to_announce()) {
            self.partitions = Partitions::split(&mut self.engine, threads);
        }
    }
}

impl<O: Output, B: MaybeObserver> MatchStage<O, B> {
    /// With an observer, the engine has to be new.
    pub fn observed(mut engine: Engine, observer: B, output: O) -> Self {
        if observer.get().is_some() {
            engine.prepare_for_observer();
        }
        MatchStage { engine, partitions: None, threads: None, observer, output }
    }

    /// Gives the output every detection that partitions still hold.
    pub fn flush(&mut self) {
        if let Some(partitions) = &mut self.partitions {
            partitions.flush(&mut |text| self.output.rendered(text));
        }
    }

    /// As [`Engine::set_rows`].
    pub fn set_rows(&mut self, loaded: &LoadedRows) {
        self.threads = self.join_partitions().or(self.threads.take());
        self.engine.set_rows(loaded.table, Arc::clone(&loaded.rows));
    }

    pub fn has_rows_to_announce(&self) -> bool {
        self.partitions.is_none() && self.engine.has_rows_to_announce()
    }

    /// As [`Engine::save`], once the stage is flushed.
    pub fn save(&self) -> Snapshot {
        self.partitions.as_ref().map_or_else(|| self.engine.save(), Partitions::save)
    }

    /// As [`Engine::tallies`], once the stage is flushed.
    pub fn tallies(&self) -> Vec<Tally> {
        self.partitions.as_ref().map_or_else(|| self.engine.tallies(), Partitions::tallies)
    }

    /// As [`Engine::next_deadline`], once the stage is flushed.
    #[inline]
    pub fn next_deadline(&self) -> Option<Nanos> {
        self.partitions.as_ref().map_or_else(|| self.engine.next_deadline(), Partitions::next_deadline)
    }

    #[inline]
    pub fn is_split(&self) -> bool {
        self.partitions.is_some()
    }

    /// The [`Rank::cause`] of what the event will lead to, if partitions are to have it. If they cannot, they are joined.
    #[inline]
    pub fn number_in_partitions(&mut self, event: &Event<'_>) -> Option<u64> {
        let partitions = self.partitions.as_mut()?;
        if partitions.can_take(event, &mut |text| self.output.rendered(text)) {
            return Some(partitions.next_event_number());
        }
        self.join_partitions();
        None
    }

    /// Drops all the state that the stage has.
    pub fn replace_engine(&mut self, engine: Engine) {
        self.engine = engine;
        self.partitions = None;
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
        match &mut self.partitions {
            Some(partitions) => partitions.settle(),
            None => self.engine.settle(),
        }
        self.tallies()
    }

    /// It is complete only if the stage is flushed.
    pub fn warnings(&mut self) -> &mut RuleWarnings {
        self.partitions.as_mut().map_or(self.engine.warnings(), |partitions| &mut partitions.warnings)
    }

    #[cold]
    fn join_partitions(&mut self) -> Option<Threads> {
        let threads;
        (self.engine, threads) = self.partitions.take()?.join(&mut |text| self.output.rendered(text));
        Some(threads)
    }

    #[inline]
    fn note_clock(&mut self, time: Nanos) {
        if self.output.clock(time) {
            self.write_clock();
        }
    }

    #[inline(never)]
    fn write_clock(&mut self) {
        if let Some(partitions) = &mut self.partitions {
            return partitions.insert_text(|text| self.output.clock_text(text));
        }
        let mut printed = String::new();
        self.output.clock_text(&mut printed);
        let time = self.engine.clock();
        self.output.rendered(Rendered {
            rank: Rank::last(time, Rank::TIMER),
            began: time,
            printed: &printed,
            json: "",
        });
    }

    /// As [`Engine::next_wanted_deadline`]. The stage is flushed by it.
    pub fn next_wanted_deadline(&mut self, through: Nanos) -> Option<Nanos> {
        match &mut self.partitions {
            Some(partitions) => partitions.next_wanted_deadline(through, &mut |text| self.output.rendered(text)),
            None => self.engine.next_wanted_deadline(through),
        }
    }
}

impl<O: Output, B: MaybeObserver> Consumer for MatchStage<O, B> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) {
        if let Some(partitions) = &mut self.partitions {
            let writer = &mut |text: Rendered<'_>| self.output.rendered(text);
            if partitions.can_take(event, writer) {
                partitions.push(event, writer);
                return self.note_clock(event.header.time);
            }
            self.join_partitions();
        }
        let observer = self.observer.get();
        self.engine.push_observed(
            event,
            &mut Outputs { sink: &mut |found| self.output.detection(found), observer, tables: None },
        );
        self.note_clock(event.header.time);
    }

    fn advance(&mut self, time: Nanos) {
        if let Some(partitions) = &mut self.partitions {
            partitions.advance_to(time);
        } else {
            let observer = self.observer.get();
            let sink = &mut |found: &Detection<'_>| self.output.detection(found);
            self.engine.advance_observed(time, &mut Outputs { sink, observer, tables: None });
        }
        self.note_clock(time);
    }

    fn pass_silence(&mut self, time: Nanos) -> Option<Nanos> {
        let mut acted = None;
        while let Some(due) = self.next_wanted_deadline(time) {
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
