//! Offers one turn's event or instant to runs, by the quickest method that each allows.

use smallvec::SmallVec;

use super::general::GeneralStep;
use super::in_place::{self, OnlyStep};
use super::index::Neighbours;
use super::runs::Runs;
use super::writer::RunWriter;
use super::{candidates, merging, ordered, periods, report};
use crate::engine::matchers::interface::Resources;
use crate::engine::matchers::scratch::Scratch;
use crate::engine::reporter::Reporter;
use crate::engine::state::ids::{AttemptRef, EventId, Handle, KeyId, RunId};
use crate::engine::state::keys::Bucket;
use crate::engine::state::periods::PeriodPlace;
use crate::engine::state::progress::Progress;
use crate::engine::state::wait_state::WaitState;
use crate::engine::turn::Turn;

/// What a step budget is charged for looking at a run.
const STEPS_TO_VISIT: usize = 4;
/// A turn that visits no more runs than this is not worth improving.
const CHEAP_VISITS: usize = if cfg!(test) { 1 } else { 3 };

pub struct Stepper<'t, 'r> {
    pub writer: RunWriter<'t>,
    pub scratch: &'t mut Scratch,
    reporter: &'t mut Reporter<'r>,
    /// How many runs it has visited.
    visits: usize,
    extra_runs_before: usize,
}

impl<'t, 'r> Stepper<'t, 'r> {
    #[inline]
    pub fn new(turn: &'t Turn<'t>, runs: &'t mut Runs, resources: &'t mut Resources<'r>) -> Self {
        let Resources { store, timers, scratch, reporter } = resources;
        let extra_runs_before = runs.extra_runs;
        Stepper { writer: RunWriter { turn, runs, store, timers }, scratch, reporter, visits: 0, extra_runs_before }
    }

    /// If the key has at most one run, visits that and says so.
    ///
    /// Most keys have one, and offering it the event costs less than finding out whether to.
    #[inline]
    pub fn visit_if_at_most_one(&mut self, key: KeyId) -> bool {
        match &self.writer.store.keys[key].buckets[..] {
            [] => true,
            [only] if only.first == only.last => {
                self.visit(only.first);
                true
            }
            _ => false,
        }
    }

    /// See [`candidates::find`].
    #[inline]
    pub fn find_candidates(&mut self, key: KeyId, takes_bucket: impl FnMut(&Bucket) -> bool) {
        let RunWriter { turn, runs, store, .. } = &self.writer;
        candidates::find(turn, store, runs, key, &mut self.scratch.candidates, takes_bucket);
    }

    #[inline]
    pub fn visit_candidates(&mut self) {
        let mut candidates = std::mem::take(&mut self.scratch.candidates);
        for run in candidates.drain(..) {
            self.visit(run);
        }
        self.scratch.candidates = candidates;
    }

    /// Applies the event or the instant to a run, and to the others of its attempt if they can affect each other.
    ///
    /// Says whether the run only repeated: it took a step, made no match, and waits as it did before.
    #[inline]
    pub fn visit(&mut self, id: RunId) -> bool {
        let turn = self.writer.turn;
        let run = &self.writer.runs[id];
        let waiting = run.progress.waiting;
        if run.visited_in == turn.number() || waiting.branches == 0 || !self.writer.store.history.charge(STEPS_TO_VISIT)
        {
            return false;
        }
        let attempt = run.attempt();
        self.visits += 1;
        if let Some(&place) = turn.period {
            return self.visit_in_period(id, attempt, place);
        }
        if self.writer.runs.merges.is_merged(attempt.first_event) {
            self.split_if_needed(id, attempt);
        }
        let is_only_run = self.writer.runs[id].in_attempt == Neighbours::NONE;
        let only_repeated = if is_only_run && let Some(step) = OnlyStep::find(turn, waiting.state, waiting.branches) {
            step.visit(&mut self.writer, self.scratch, id, attempt)
        } else {
            GeneralStep { writer: &mut self.writer, scratch: self.scratch, attempt }.visit(id, &mut self.visits)
        };
        if waiting.is_in_shared_loop() && !only_repeated {
            self.leave_bucket_if_passed_over(id);
        }
        only_repeated
    }

    /// After a `;`, an interval can be too early for one run of a shared loop and not for others. That run must not be
    /// carried over it with them.
    fn leave_bucket_if_passed_over(&mut self, id: RunId) {
        let RunWriter { turn, runs, store, .. } = &self.writer;
        let Progress { waiting, ref taken, .. } = runs[id].progress;
        let has_taken_it = || store.history.takes(taken).next().is_some_and(|take| take.event == store.current_event);
        let is_interval = turn.event.is_some_and(|event| event.header.began < turn.now);
        if is_interval && waiting.branches != 0 && waiting.is_in_shared_loop() && !has_taken_it() {
            self.writer.set_wait_state(id, WaitState::new(waiting.state, waiting.branches));
        }
    }

    /// If the leader's followers have to take this step for themselves, they are split off and take it.
    #[inline(never)]
    fn split_if_needed(&mut self, run: RunId, leader: AttemptRef) {
        self.writer.catch_up(run);
        if merging::must_split(&self.writer, leader.first_event) {
            let runs = merging::split(&mut self.writer, leader);
            runs.iter().for_each(|&run| self.writer.runs[run].visited_in = 0);
            runs.into_iter().for_each(|run| _ = self.visit(run));
        }
    }

    /// Ends an event's turn. If it moved many runs, this tries to make the next one cheaper.
    #[inline]
    pub fn finish(&mut self, key: KeyId) {
        self.report();
        if self.visits > CHEAP_VISITS {
            self.add_work(key, self.visits - CHEAP_VISITS);
        }
    }

    #[inline(never)]
    fn add_work(&mut self, key: KeyId, visits: usize) {
        ordered::sort_long_buckets(&mut self.writer, key);
        self.reporter.count_visits(self.writer.turn, visits);
        let has_forked = self.writer.runs.extra_runs > self.extra_runs_before;
        merging::add_work(&mut self.writer, key, visits, has_forked, self.reporter.state.has_versions);
    }

    #[inline(never)]
    fn visit_in_period(&mut self, id: RunId, attempt: AttemptRef, place: PeriodPlace) -> bool {
        if periods::is_closing(&self.writer, attempt, place) {
            return false;
        }
        let mut step = GeneralStep { writer: &mut self.writer, scratch: self.scratch, attempt };
        let only_repeated = step.visit(id, &mut self.visits);
        periods::add_to_totals(&mut self.writer, attempt, place);
        only_repeated
    }

    /// Offers the event to a new attempt.
    #[inline(always)]
    pub fn start_attempt(&mut self, key: KeyId) {
        let turn = self.writer.turn;
        let Some(event) = turn.event else { return };
        let attempt = AttemptRef { key, first_event: turn.store_event(event, self.writer.store) };
        match in_place::first_step(turn) {
            Some(step) => step.start(&mut self.writer, self.scratch, attempt),
            None => GeneralStep { writer: &mut self.writer, scratch: self.scratch, attempt }.start(),
        }
        if let Some(&place) = turn.period {
            periods::begin(&mut self.writer, self.reporter, attempt, place);
        }
    }

    /// Visits the runs whose alarms are still set for now. Their keys are left in `touched_keys`, to be tidied.
    pub fn wake_and_report(&mut self, targets: &[Handle]) {
        let turn = self.writer.turn;
        let mut followers: SmallVec<[EventId; 4]> = SmallVec::new();
        let mut still_waiting: SmallVec<[KeyId; 4]> = SmallVec::new();
        for &target in targets {
            if !self.writer.runs.alarms.take(turn.timer(turn.now, target)) {
                continue;
            }
            let run = target.run();
            let AttemptRef { key, first_event } = self.writer.runs[run].attempt();
            self.scratch.touched_keys.push(key);
            if self.writer.runs.merges.is_follower(first_event) {
                followers.push(first_event);
                continue;
            }
            self.visit(run);
            if turn.rule.plan().merging.is_some() && self.writer.runs[run].progress.waiting.branches != 0 {
                still_waiting.push(key);
            }
            // A run that the step budget kept from moving would be woken again at once, for ever.
            if self.writer.store.history.charge(0) {
                self.writer.set_alarm(run);
            }
        }
        followers.into_iter().for_each(|first_event| merging::expire_follower(&mut self.writer, first_event));
        self.report();
        still_waiting.into_iter().for_each(|key| self.add_work(key, 1));
    }

    /// Reports the turn's matches, and the limits that could not be worked out.
    #[inline]
    fn report(&mut self) {
        if !self.scratch.guards.bad_limits.is_empty() {
            self.reporter.count_bad_limits(self.writer.turn, &mut self.scratch.guards.bad_limits);
        }
        if !self.scratch.matches.is_empty() {
            report::report_matches(&mut self.writer, self.reporter, &mut self.scratch.matches);
        }
    }
}
