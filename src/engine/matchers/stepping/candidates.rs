//! Finds the runs that an event can move, bucket by bucket, and leaves the rest untouched.

use smallvec::SmallVec;

use super::runs::Runs;
use crate::compile::expr::Expr;
use crate::compile::rule::Select;
use crate::engine::state::history::History;
use crate::engine::state::ids::{KeyId, RunId};
use crate::engine::state::keys::Bucket;
use crate::engine::state::store::Store;
use crate::engine::state::wait_state::WaitState;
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
        match affected(turn, &store.history, bucket.waiting) {
            Affected::AllAlike => {
                if !try_take_bucket(bucket) {
                    found.extend(runs.of_bucket(bucket));
                }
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

#[inline(always)]
fn affected<'a>(turn: &Turn<'a>, history: &History, waiting: WaitState) -> Affected<'a> {
    let plan = turn.rule.plan();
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
        fits_alike &= !atom.reads_earlier_events() && !watch.follows_semicolon;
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
