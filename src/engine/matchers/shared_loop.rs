//! The matcher for long repetitions of single events, such as `Login+` or `(Hit | Miss){5000}`.
//!
//! It steps runs as the general matcher does, except inside such a loop. There all of a key's attempts take the same
//! events, so the events are listed once (`state::loops`), and each attempt holds a range of the list. When the oldest
//! attempt only repeats, the younger ones are *carried*: their bucket notes that they took the event too, and their
//! records catch up when they are next needed.

use smallvec::SmallVec;

use super::interface::{Matcher, Resources};
use super::stepping::{Stepper, Stepping};
use crate::compile::plan::Plan;
use crate::engine::observer::Note;
use crate::engine::state::ids::{EventId, Handle, KeyId, LoopSetId, RunId};
use crate::engine::state::rule::Size;
use crate::engine::state::store::Store;
use crate::engine::state::wait_state::WaitState;
use crate::engine::timers::Alarms;
use crate::engine::turn::Turn;
use crate::engine::versions::EventMark;

#[derive(Debug)]
pub struct SharedLoop {
    pub stepping: Stepping,
}

impl SharedLoop {
    /// The rule has a long repetition whose atoms read no earlier events, and is not `select any`.
    pub fn applies(plan: &Plan) -> bool {
        !plan.loops.is_empty()
    }
}

impl Matcher for SharedLoop {
    #[inline]
    fn size(&self) -> Size {
        self.stepping.size()
    }

    #[inline]
    fn alarms(&self) -> &Alarms {
        self.stepping.alarms()
    }

    #[inline]
    fn on_event(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId, opens: bool) {
        let mut stepper = Stepper::new(turn, &mut self.stepping.runs, resources);
        if !stepper.visit_if_at_most_one(key) {
            let mut oldest_in_loops: SmallVec<[RunId; 4]> = SmallVec::new();
            stepper.find_candidates(key, |bucket| {
                let is_in_loop = bucket.waiting.is_in_shared_loop();
                if is_in_loop {
                    oldest_in_loops.push(bucket.first);
                }
                is_in_loop
            });
            for oldest in oldest_in_loops {
                move_bucket(&mut stepper, oldest);
            }
            stepper.visit_candidates();
        }
        if opens {
            stepper.start_attempt(key);
        }
        stepper.finish(key);
        self.tidy_key(turn, resources, key);
    }

    fn on_timers(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, targets: &[Handle]) {
        Stepper::new(turn, &mut self.stepping.runs, resources).wake_and_report(targets);
        while let Some(key) = resources.scratch.touched_keys.pop() {
            self.tidy_key(turn, resources, key);
        }
    }

    fn drop_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) -> KeyId {
        self.stepping.drop_attempt(turn, resources, first_event)
    }

    fn end_holders(
        &mut self,
        turn: &Turn<'_>,
        resources: &mut Resources<'_>,
        key: KeyId,
        is_used: &dyn Fn(EventMark) -> bool,
    ) -> u64 {
        self.stepping.end_holders(turn, resources, key, is_used)
    }

    fn review_attempt(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, first_event: EventId) {
        self.stepping.review_attempt(turn, resources, first_event);
    }

    #[inline]
    fn tidy_key(&mut self, turn: &Turn<'_>, resources: &mut Resources<'_>, key: KeyId) {
        trim_loops(resources.store, key);
        self.stepping.tidy_key(turn, resources, key);
    }
}

/// Visits the runs of a bucket in a loop, the oldest first, until the rest can be carried.
fn move_bucket(stepper: &mut Stepper<'_, '_>, oldest: RunId) {
    let waiting = stepper.writer.runs[oldest].progress.waiting;
    let mut repeated = 0_usize;
    let mut next = oldest;
    while next != RunId::NONE {
        let run = next;
        next = stepper.writer.runs[run].in_bucket.after;
        let only_repeated = stepper.visit(run);
        if !only_repeated || next == RunId::NONE {
            continue;
        }
        // Trying has a cost, so after each failure it waits twice as long.
        repeated += 1;
        if repeated.is_power_of_two() && try_to_carry(stepper, waiting, run, next).is_some() {
            stepper.writer.turn.note(|| Note::Carried);
            return;
        }
    }
}

/// `visited` has just repeated. The runs from `next` on are no further on in their counts, so they repeat too if
/// their `where` conditions are sure to come out the same. If so, this notes that on the bucket.
#[inline]
fn try_to_carry(stepper: &mut Stepper<'_, '_>, waiting: WaitState, visited: RunId, next: RunId) -> Option<()> {
    let writer = &mut stepper.writer;
    // Each run has its own value for a limit. One that failed for this run may not fail for the others.
    if !writer.turn.rule.definition.limits.is_empty()
        && (writer.turn.rule.automaton.state(waiting.state).works_out_limits()
            || !stepper.scratch.guards.bad_limits.is_empty())
    {
        return None;
    }
    let run = &writer.runs[visited];
    let bucket = writer.store.keys[run.key].bucket_mut(waiting)?;
    let range = run.loop_range()?;
    let oldest = writer.runs[next].loop_range()?;
    let newest = writer.runs[bucket.last].loop_range()?;
    let scope = writer.turn.rule.scope(&run.progress.taken, &writer.store.history);
    for result in &stepper.scratch.guards.wheres {
        // A condition that was tested on a branch out of the loop saw other events than the loop has now.
        if result.in_loop != Some(range.loop_id) || !scope.all_give(oldest, newest, result.condition, result.holds) {
            return None;
        }
    }
    bucket.carried_to = Some(range.end());
    Some(())
}

/// Frees the loop events that no run holds, and the key's loops altogether if it has no run.
#[inline]
fn trim_loops(store: &mut Store, key: KeyId) {
    let set = store.keys[key].loops;
    if set == LoopSetId::NONE {
        return;
    }
    let history = &mut store.history;
    for loop_events in &mut history.loops[set] {
        loop_events.trim(&mut history.events);
    }
    if store.keys[key].buckets.is_empty() {
        store.free_loops(key);
    }
}
