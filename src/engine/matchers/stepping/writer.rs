//! Adds, changes and removes runs, and keeps their buckets, index entries, alarms and events in step.

use super::index::Neighbours;
use super::merging;
use super::runs::Runs;
use crate::compile::automaton::{Clock, StateId};
use crate::compile::expr::{Scope, Subject};
use crate::compile::plan::JoinKey;
use crate::compile::rule::Report;
use crate::engine::matchers::interface::Resources;
use crate::engine::notes;
use crate::engine::observer::{Cause, Note};
use crate::engine::state::events::Take;
use crate::engine::state::history::{Segment, TakenEvents};
use crate::engine::state::ids::{AttemptRef, EventId, EventNumber, Handle, KeyId, RunId};
use crate::engine::state::loops::LoopRange;
use crate::engine::state::progress::Progress;
use crate::engine::state::store::Store;
use crate::engine::state::wait_state::{BucketTag, WaitState};
use crate::engine::timers::{NEVER, TimerQueue};
use crate::engine::turn::Turn;

pub struct RunWriter<'t> {
    pub turn: &'t Turn<'t>,
    pub runs: &'t mut Runs,
    pub store: &'t mut Store,
    pub timers: &'t mut TimerQueue,
}

impl<'t> RunWriter<'t> {
    pub fn new(turn: &'t Turn<'t>, runs: &'t mut Runs, resources: &'t mut Resources<'_>) -> RunWriter<'t> {
        RunWriter { turn, runs, store: resources.store, timers: resources.timers }
    }

    pub fn runs_of_attempt(&self, first_event: EventId) -> Vec<RunId> {
        self.runs.of_attempt(first_event, &self.store.history.events).collect()
    }

    pub fn runs_of_key(&self, key: KeyId) -> Vec<RunId> {
        self.store.keys[key].buckets.iter().flat_map(|bucket| self.runs.of_bucket(bucket)).collect()
    }

    /// The same, once its followers have been given their own.
    pub fn runs_of_every_attempt(&mut self, key: KeyId) -> Vec<RunId> {
        merging::split_key(self, key, EventNumber::START);
        self.runs_of_key(key)
    }

    #[inline]
    pub fn has_runs(&self, attempt: AttemptRef) -> bool {
        self.store.history.events[attempt.first_event].attempt != Handle::NONE
    }

    /// Puts `progress` in the run `vacant`, or in a new run if that is `NONE`.
    #[inline]
    pub fn put(&mut self, mut progress: Progress, vacant: RunId, attempt: AttemptRef) -> RunId {
        let history = &mut self.store.history;
        let id = if vacant == RunId::NONE { self.runs.add(attempt, &mut history.events) } else { vacant };
        let run = &mut self.runs[id];
        // The record keeps its old wait state until it has left that bucket.
        let waiting = std::mem::replace(&mut progress.waiting, run.progress.waiting);
        let old = std::mem::replace(&mut run.progress, progress);
        history.release(old.taken);
        run.visited_in = self.turn.number();
        self.file(id, waiting);
        id
    }

    /// Puts a run that has just taken a step where later events and instants will find it.
    #[inline]
    pub fn file(&mut self, id: RunId, waiting: WaitState) {
        self.set_wait_state(id, waiting);
        let plan = self.turn.rule.plan();
        if !plan.join_keys.is_empty() {
            self.runs.index.remove(id);
            if let Some(join_key) = plan.join_key(waiting.state) {
                self.add_to_index(id, join_key);
            }
        }
        self.set_alarm(id);
    }

    #[inline]
    fn add_to_index(&mut self, id: RunId, join_key: JoinKey) {
        let run = &self.runs[id];
        let scope = self.turn.rule.scope(&run.progress.taken, &self.store.history);
        let key_hash = self.store.keys[run.key].hash;
        let value = scope.read(Subject::Label(join_key.label), join_key.attribute);
        if let Some(hash) = self.runs.index.hash(key_hash, &value, &self.turn.rule.definition.zone) {
            self.runs.index.insert(id, hash);
        }
    }

    /// Moves the run to the bucket for `waiting`.
    #[inline(always)]
    pub fn set_wait_state(&mut self, id: RunId, waiting: WaitState) {
        if self.runs[id].progress.waiting != waiting {
            let key = &mut self.store.keys[self.runs[id].key];
            self.runs.leave_bucket(id, key);
            self.runs[id].progress.waiting = waiting;
            self.runs.join_bucket(id, key);
        }
    }

    /// Sets the run's alarm for the first of its timers and deadlines.
    #[inline(always)]
    pub fn set_alarm(&mut self, id: RunId) {
        let run = &self.runs[id].progress;
        let mut due = NEVER;
        for (_, branch, position) in run.open_branches(self.turn.rule.automaton) {
            for clock in position.deadlines.iter().copied().chain(position.timers()) {
                due = due.min(run.due(branch, &clock));
            }
        }
        self.runs.alarms.set(self.turn.timer(due, id), self.timers);
    }

    #[inline]
    pub fn remove(&mut self, id: RunId) {
        let run = &self.runs[id];
        notes::reached(self.turn, self.store, run.attempt(), &run.progress.taken);
        let (key, first_event) = (run.key, run.first_event);
        if run.in_attempt == Neighbours::NONE && self.runs.merges.is_merged(first_event) {
            merging::end_followers(self, first_event);
        }
        let taken = self.runs.remove(id, &mut self.store.keys[key], &mut self.store.history.events);
        self.store.history.release(taken);
    }

    /// For an attempt that has become a follower. One record stays, in no bucket, for the alarm of its `window`.
    pub fn stop_runs(&mut self, attempt: AttemptRef, window: Option<Clock>) {
        let runs = self.runs_of_attempt(attempt.first_event);
        let kept = runs[0];
        runs[1..].iter().for_each(|&run| self.remove(run));
        self.runs.leave_bucket(kept, &mut self.store.keys[attempt.key]);
        self.runs[kept].progress.waiting = WaitState::default();
        self.runs.index.remove(kept);
        if window.is_none() {
            self.runs.alarms.clear(kept.into());
        }
    }

    /// Ends a run for a cause outside its own pattern, and says whether it was the last of its attempt.
    pub fn end_run(&mut self, id: RunId, cause: Cause) -> bool {
        let attempt = self.runs[id].attempt();
        self.catch_up(id);
        notes::closed(self.turn, self.store, attempt, cause);
        self.remove(id);
        self.note_if_over(attempt);
        !self.has_runs(attempt)
    }

    /// The record of the attempt's first event may be free by now, but nothing has reused it.
    #[inline]
    pub fn note_if_over(&self, attempt: AttemptRef) {
        if self.turn.observer.is_some() && !self.has_runs(attempt) {
            notes::about(self.turn, self.store, attempt, |attempt| Note::Over { attempt });
        }
    }

    /// Appends a take to a run's events, through its loop's shared list if it has one.
    #[inline]
    pub fn take(&mut self, taken: TakenEvents, take: Take, attempt: AttemptRef) -> TakenEvents {
        match self.record_in_loop(take, attempt.key) {
            Some(range) => self.store.history.append_range(taken, range, self.turn.rule.plan()),
            None => self.take_unshared(taken, take, attempt),
        }
    }

    #[inline]
    pub fn take_unshared(&mut self, taken: TakenEvents, take: Take, attempt: AttemptRef) -> TakenEvents {
        let history = &mut self.store.history;
        if self.turn.rule.definition.report == Report::Disjoint && take.event != attempt.first_event {
            history.events.add_holder(take.event, attempt.first_event);
        }
        history.append(taken, Segment::one(take, self.turn.rule.plan()))
    }

    /// If the take's atom is in a shared loop, adds it to the loop's events and gives the range of just this take.
    #[inline]
    pub fn record_in_loop(&mut self, take: Take, key: KeyId) -> Option<LoopRange> {
        let plan = self.turn.rule.plan();
        let loop_id = plan.atoms[take.atom].in_loop?;
        let set = self.store.loops_of(key, plan.loops.len());
        let history = &mut self.store.history;
        let loop_events = &mut history.loops[set][loop_id.index()];
        let start = loop_events.record(take, plan, &mut history.events, history.step_budget.as_ref())?;
        Some(LoopRange { set, loop_id, start, length: 1, is_whole: false })
    }

    /// The shared loop in which the only run of an attempt can move together with its bucket.
    #[inline]
    pub fn loop_tag(&self, state: StateId, taken: &TakenEvents) -> BucketTag {
        let Some(range) = taken.last_range() else { return BucketTag::NONE };
        let plan = self.turn.rule.plan();
        // Each repetition would change the value that such a run is indexed by.
        let labels = &plan.loops[range.loop_id].labels;
        let is_indexed_by_loop = plan.join_key(state).is_some_and(|join_key| labels.contains(&join_key.label));
        let has_missed_none = range.is_whole && range.end() == self.store.history.loop_of(range).end();
        if has_missed_none && !is_indexed_by_loop { BucketTag::of(range.loop_id) } else { BucketTag::NONE }
    }

    /// Brings the record of a run in a shared loop up to date with its bucket.
    #[inline]
    pub fn catch_up(&mut self, id: RunId) {
        if let Some(lag) = self.runs[id].lag(self.store) {
            lag.apply(&mut self.runs[id].progress, self.turn.rule.plan());
        }
    }
}
