//! Finds the runs that an event can move, bucket by bucket, and leaves the rest untouched.

use smallvec::SmallVec;

use super::runs::Runs;
use crate::compile::expr::Expr;
use crate::compile::plan::AtomPlan;
use crate::compile::rule::Select;
use crate::engine::state::bounds::{Bounds, ManyRuns};
use crate::engine::state::history::History;
use crate::engine::state::ids::{KeyId, RunId};
use crate::engine::state::keys::Bucket;
use crate::engine::state::store::Store;
use crate::engine::state::wait_state::BucketTag;
use crate::engine::turn::Turn;

/// Which of a bucket's runs an event can move.
enum Affected<'a> {
    /// Only those that wait for the value of one of these expressions. There may be none.
    ByIndex(SmallVec<[&'a Expr; 2]>),
    /// All, and it fits them all in the same way.
    AllAlike,
    /// Any, so each has to be tested.
    Each,
}

/// Adds the key's runs that the event may move to `found`.
///
/// A bucket whose runs the event fits alike is first offered to `try_take_bucket`, and left out if that takes it.
#[inline]
pub fn find(
    turn: &Turn<'_>,
    store: &Store,
    runs: &Runs,
    key: KeyId,
    found: &mut Vec<RunId>,
    mut try_take_bucket: impl FnMut(&Bucket) -> bool,
) {
    let Some(event) = turn.event else { return };
    let record = &store.keys[key];
    for bucket in &record.buckets {
        match affected(turn, &store.history, runs, bucket) {
            Affected::AllAlike => {
                if !try_take_bucket(bucket) {
                    found.extend(runs.of_bucket(bucket));
                }
            }
            Affected::Each if bucket.waiting.tag == BucketTag::SORTED => {
                find_in_sorted(turn, store, runs, key, bucket, found)
            }
            Affected::Each => found.extend(runs.of_bucket(bucket)),
            Affected::ByIndex(values) => {
                let scope = turn.scope_of(event, &store.history);
                let is_in_bucket = |&run: &RunId| runs[run].key == key && runs[run].progress.waiting == bucket.waiting;
                let zone = &turn.rule.definition.zone;
                for value in values {
                    found.extend(runs.index.waiting_for(record.hash, &value.value(&scope), zone).filter(is_in_bucket));
                }
            }
        }
    }
}

/// The same for a sorted bucket whose runs the event may fit differently.
#[inline(never)]
fn find_in_sorted(turn: &Turn<'_>, store: &Store, runs: &Runs, key: KeyId, bucket: &Bucket, found: &mut Vec<RunId>) {
    let (plan, waiting) = (turn.rule.plan(), bucket.waiting);
    let (Some(event), Some(order_key)) = (turn.event, plan.order_key(waiting.state)) else { return };
    let scope = turn.scope_of(event, &store.history);
    let is_in_bucket = |&run: &RunId| runs[run].key == key && runs[run].progress.waiting == waiting;
    for watch in &turn.rule.automaton.state(waiting.state).watches {
        if watch.branches & waiting.branches == 0 || !turn.may_fit(watch.atom, &store.history) {
            continue;
        }
        if let Some(value) = plan.join_key(waiting.state).and_then(|it| plan.atoms[watch.atom].value_compared_with(it))
        {
            let (key_hash, zone) = (store.keys[key].hash, &turn.rule.definition.zone);
            found.extend(runs.index.waiting_for(key_hash, &value.value(&scope), zone).filter(is_in_bucket));
            continue;
        }
        let judge = |bounds: Bounds| {
            ManyRuns { scope: &scope, bounds_of: &|_: &()| Some(bounds), is_steady: &|_| false }
                .evaluate_all(order_key.tests_of(watch.atom), false)
        };
        runs.ordered.search(key, waiting.state, judge, |run| found.extend(Some(run).filter(is_in_bucket)));
    }
}

#[inline(always)]
fn affected<'a>(turn: &Turn<'a>, history: &History, runs: &Runs, bucket: &Bucket) -> Affected<'a> {
    let (plan, waiting) = (turn.rule.plan(), bucket.waiting);
    let mut values = SmallVec::new();
    // Under `strict`, an event that fits nothing ends every run in the bucket.
    let mut affects_all = turn.rule.definition.select == Select::Strict;
    let mut fits_alike = true;
    for watch in &turn.rule.automaton.state(waiting.state).watches {
        let is_open = watch.branches & waiting.branches != 0;
        if !is_open || !turn.may_fit(watch.atom, history) {
            continue;
        }
        let atom = &plan.atoms[watch.atom];
        fits_alike &= !atom.reads_earlier_events()
            && (!watch.follows_semicolon || repeats_after_every_floor(turn, history, runs, bucket, atom));
        match plan.join_key(waiting.state).and_then(|join_key| atom.value_compared_with(join_key)) {
            Some(value) => values.push(value),
            None => affects_all = true,
        }
    }
    if !affects_all {
        Affected::ByIndex(values)
    } else if fits_alike {
        Affected::AllAlike
    } else {
        Affected::Each
    }
}

/// For a loop after a `;`. Each of its runs took an event that began after its floor, and none took that later than the newest.
#[inline(never)]
fn repeats_after_every_floor(
    turn: &Turn<'_>,
    history: &History,
    runs: &Runs,
    bucket: &Bucket,
    atom: &AtomPlan,
) -> bool {
    let newest = runs[bucket.last].loop_range().filter(|_| bucket.waiting.is_in_shared_loop());
    newest.zip(turn.event).is_some_and(|(range, event)| {
        let entered = history.events[history.loop_of(range).get(range.start).event].time;
        atom.in_loop == Some(range.loop_id) && event.header.began >= entered
    })
}
