//! Looks through one key's attempts: drops the runs that can never be reported, and merges attempts with equal futures.

use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::futures::{self, ChoiceNumbers};
use super::{Merge, MergedRun};
use crate::compile::plan::MergingPlan;
use crate::compile::rule::Report;
use crate::engine::matchers::stepping::writer::RunWriter;
use crate::engine::state::ids::{AttemptRef, EventId, EventNumber, KeyId, RunId};
use crate::engine::state::wait_state::WaitState;

/// The least work between two looks at a key.
const LEAST_WORK: usize = if cfg!(test) { 1 } else { 12 };
/// After a look that finds nothing, the next waits until stepping has cost this many times as much as it did.
const BACK_OFF: usize = if cfg!(test) { 0 } else { 16 };

/// Counts runs that were stepped in the key. Once that has cost as much as a look would, it looks.
///
/// A run can most often be dropped just after the turn that forked a better one, so such turns have a count of their own.
pub fn add_work(writer: &mut RunWriter<'_>, key: KeyId, work: usize, has_forked: bool, has_versions: bool) {
    let turn = writer.turn;
    // An observer is told of each attempt's steps.
    let Some(plan) = turn.rule.plan().merging.as_ref().filter(|plan| plan.is_on && turn.observer.is_none()) else {
        return;
    };
    let schedule = writer.runs.merges.schedules.entry(key);
    schedule.work += work;
    schedule.work_since_fork += work;
    if has_forked && schedule.work_since_fork >= schedule.cost.max(LEAST_WORK) {
        schedule.work_since_fork = 0;
    } else if schedule.work < schedule.look_after.max(LEAST_WORK) {
        return;
    }
    let mut look = Look { writer, plan, key, has_versions, cost: 0, runs_saved: 0 };
    look.merge_attempts();
    let Look { cost, runs_saved, .. } = look;
    let left = cost.saturating_sub(2 * runs_saved);
    let schedule = writer.runs.merges.schedules.entry(key);
    schedule.work = 0;
    schedule.look_after = if runs_saved == 0 { BACK_OFF * left } else { left };
    schedule.cost = if runs_saved == 0 && has_forked { BACK_OFF * left } else { left };
}

struct Look<'a, 't> {
    writer: &'a mut RunWriter<'t>,
    plan: &'t MergingPlan,
    key: KeyId,
    has_versions: bool,
    /// In runs and events looked at.
    cost: usize,
    runs_saved: usize,
}

/// An attempt that can be merged.
struct Candidate {
    first_event: EventId,
    event_number: EventNumber,
    /// The best first.
    runs: SmallVec<[RunId; 4]>,
    /// Where its future is described.
    future: Range<usize>,
}

/// The latest events of the key's runs.
#[derive(Clone, Copy, Default)]
struct LatestEvents {
    newest: EventNumber,
    /// A run that has not taken the newest has taken nothing after this.
    of_others: EventNumber,
}

impl Look<'_, '_> {
    fn merge_attempts(&mut self) {
        let runs = self.writer.runs_of_key(self.key);
        self.cost += runs.len();
        if !self.writer.store.history.charge(8 * runs.len()) {
            return;
        }
        let latest = self.catch_up(&runs);
        let is_first = |run: &&RunId| self.writer.runs[**run].in_attempt.before == RunId::NONE;
        let attempts: Vec<_> = runs.iter().filter(is_first).map(|&run| self.writer.runs[run].first_event).collect();
        let mut futures = Vec::new();
        let mut candidates: Vec<Candidate> =
            attempts.into_iter().filter_map(|first_event| self.candidate(first_event, latest, &mut futures)).collect();
        // A step budget that has run out cuts lists short, and then futures only seem to be equal.
        if !self.writer.store.history.charge(0) {
            return;
        }
        let future = |candidate: &Candidate| &futures[candidate.future.clone()];
        candidates.sort_unstable_by_key(|candidate| (future(candidate), candidate.event_number));
        for [older, younger] in candidates.array_windows().filter(|[older, younger]| future(older) == future(younger)) {
            self.merge(older, younger);
        }
    }

    /// Brings the runs' records up to date.
    fn catch_up(&mut self, runs: &[RunId]) -> LatestEvents {
        let mut latest = LatestEvents::default();
        for &id in runs {
            self.writer.catch_up(id);
            let run = &self.writer.runs[id];
            let own = self.writer.store.history.latest_number(&run.progress.taken);
            if own != latest.newest {
                latest = LatestEvents {
                    newest: latest.newest.max(own),
                    of_others: latest.of_others.max(own.min(latest.newest)),
                };
            }
            if let Some(member) = self.writer.runs.merges.member(run.first_event) {
                latest.of_others = latest.of_others.max(member.uneven_until);
            }
        }
        latest
    }

    /// Appends the attempt's future to `futures`. That includes how its runs rank, so that what is true of a leader's
    /// matches is true of its followers'.
    fn candidate(&mut self, first_event: EventId, latest: LatestEvents, futures: &mut Vec<i64>) -> Option<Candidate> {
        let rule = self.writer.turn.rule;
        let history = &self.writer.store.history;
        let mut runs: SmallVec<[RunId; 4]> = self.writer.runs.of_attempt(first_event, &history.events).collect();
        if !runs.iter().all(|&run| futures::can_merge(&self.writer.runs[run].progress, &rule, self.plan)) {
            return None;
        }
        if runs.len() > 1 {
            self.sort_by_rank(&mut runs)?;
            self.drop_outranked(&mut runs, latest);
        }
        let history = &self.writer.store.history;
        let start = futures.len();
        let mut choices = ChoiceNumbers::default();
        for (index, &id) in runs.iter().enumerate() {
            let run = &self.writer.runs[id].progress;
            if let Some(better) = index.checked_sub(1).map(|index| &self.writer.runs[runs[index]].progress) {
                let ranking = history.rank(&better.taken, &run.taken);
                futures.push(if ranking.by_events.is_ne() { 2 } else { ranking.by_atoms.is_ne().into() });
            }
            futures::describe(run, &rule, self.plan, history, |choice| choices.number(choice), futures);
        }
        let event_number = history.events[first_event].event_number;
        Some(Candidate { first_event, event_number, runs, future: start..futures.len() })
    }

    /// An insertion sort, because a step budget can cut a comparison short. `None` if it has.
    fn sort_by_rank(&mut self, runs: &mut SmallVec<[RunId; 4]>) -> Option<()> {
        let (records, history) = (&self.writer.runs, &self.writer.store.history);
        for id in std::mem::take(runs) {
            let run = &records[id].progress;
            let position = runs.partition_point(|&other| {
                let other = &records[other].progress;
                let ranking = history.rank(&other.taken, &run.taken);
                self.cost += ranking.work / 4;
                let place = |waiting: WaitState| (waiting.state, waiting.branches);
                ranking.order().then(place(other.waiting).cmp(&place(run.waiting))).is_le()
            });
            runs.insert(position, id);
        }
        history.charge(0).then_some(())
    }

    /// Of an attempt's runs with one future, only the best can be reported. `runs` has the best first.
    fn drop_outranked(&mut self, runs: &mut SmallVec<[RunId; 4]>, latest: LatestEvents) {
        let rule = self.writer.turn.rule;
        let mut first_holders: HashMap<i64, Option<RunId>> = HashMap::default();
        for &id in runs.iter() {
            for &choice in &self.writer.runs[id].progress.registers[rule.automaton.registers..] {
                first_holders.entry(choice).or_insert(Some(id)).take_if(|holder| *holder != id);
            }
        }
        let mut best_by_future: HashMap<Vec<i64>, RunId> = HashMap::default();
        runs.retain(|&mut id| {
            let run = &self.writer.runs[id].progress;
            if self.plan.later_reads(run.waiting.state).has_where {
                return true;
            }
            // A choice that no other run is in is like any other such choice.
            let mut own_choices = ChoiceNumbers::default();
            let number = |choice| if first_holders[&choice].is_some() { own_choices.number(choice) } else { choice };
            let mut future = Vec::new();
            futures::describe(run, &rule, self.plan, &self.writer.store.history, number, &mut future);
            let best = *best_by_future.entry(future).or_insert(id);
            let is_dropped = best != id && self.can_never_be_reported(id, best, latest);
            if is_dropped {
                self.writer.remove(id);
                self.runs_saved += 1;
            }
            !is_dropped
        });
    }

    /// Whether `best`, which has the same future, is sure to be reported in the place of `worse`.
    fn can_never_be_reported(&self, worse: RunId, best: RunId, latest: LatestEvents) -> bool {
        let rule = self.writer.turn.rule.definition;
        let history = &self.writer.store.history;
        let first_event = self.writer.runs[worse].first_event;
        let (worse, best) = (&self.writer.runs[worse].progress, &self.writer.runs[best].progress);
        let ranking = history.rank(&best.taken, &worse.taken);
        if ranking.by_events.is_eq() {
            return true;
        }
        match rule.report {
            _ if rule.reminds || self.has_versions => false,
            Report::All => false,
            Report::Each | Report::Serial => true,
            // A detection must not end `best` alone. It cannot if every run that has an event which only `best` has also
            // has the newest, as `worse` does.
            Report::Disjoint => {
                let member = self.writer.runs.merges.member(first_event).filter(|_| worse.origin != best.origin);
                let of_followers = member.map_or(EventNumber::END, |member| member.first_difference);
                history.latest_number(&worse.taken) == latest.newest
                    && latest.of_others < ranking.first_difference.min(of_followers)
            }
        }
    }

    /// Their runs have the same futures, one by one.
    fn merge(&mut self, follower: &Candidate, leader: &Candidate) {
        let (first_difference, uneven_until) = self.differences(follower, leader);
        let writer = &mut *self.writer;
        let mut runs = SmallVec::new();
        for (origin, (&own, &of_leader)) in (0..).zip(follower.runs.iter().zip(&leader.runs)) {
            let leader_origin = std::mem::replace(&mut writer.runs[of_leader].progress.origin, origin);
            let run = &mut writer.runs[own].progress;
            runs.push(MergedRun { taken: std::mem::take(&mut run.taken), origin: run.origin, leader_origin });
        }
        writer.stop_runs(AttemptRef { key: self.key, first_event: follower.first_event }, self.plan.window);
        self.runs_saved += runs.len();

        let merges = &mut writer.runs.merges;
        merges.extra_runs += runs.len() - 1;
        merges.schedules.entry(self.key).may_have_followers = true;
        let place = merges.member_mut(leader.first_event).merges.len() as u32;
        let own = merges.member_mut(follower.first_event);
        own.leader = Some((leader.first_event, place));
        let weight = own.weight + 1;
        let member = merges.member_mut(leader.first_event);
        member.merges.push(Merge { after: writer.turn.event_number, follower: follower.first_event, runs });
        member.weight += weight;
        (member.first_difference, member.uneven_until) = (first_difference, uneven_until);
    }

    /// The leader's `first_difference` and `uneven_until`, once it has this follower.
    fn differences(&self, follower: &Candidate, leader: &Candidate) -> (EventNumber, EventNumber) {
        let (runs, history) = (&self.writer.runs, &self.writer.store.history);
        let (mut first_difference, mut uneven_until) = (EventNumber::END, EventNumber::START);
        for attempt in [follower, leader] {
            let member = runs.merges.member(attempt.first_event);
            uneven_until = uneven_until.max(member.map_or(EventNumber::START, |member| member.uneven_until));
            for [better, worse] in attempt.runs.array_windows().map(|pair| pair.map(|run| &runs[run].progress)) {
                first_difference = first_difference.min(history.rank(&better.taken, &worse.taken).first_difference);
                if let Some(member) = member.filter(|_| better.origin != worse.origin) {
                    first_difference = first_difference.min(member.first_difference);
                }
            }
        }
        let latest = |run: &RunId| history.latest_number(&runs[*run].progress.taken);
        for (own, of_leader) in follower.runs.iter().map(latest).zip(leader.runs.iter().map(latest)) {
            if own != of_leader {
                uneven_until = uneven_until.max(own).max(of_leader);
            }
        }
        (first_difference, uneven_until)
    }
}
