//! Finds runs by bounds on a value of their earlier events. A run that waits for `v > a.v + 5` is sorted by its `a.v`.
//!
//! Sorting a run costs more than testing it a few times, so runs are sorted only once their bucket has grown long.

use std::collections::BTreeSet;

use super::writer::RunWriter;
use crate::compile::automaton::StateId;
use crate::engine::state::bounds::{Bounds, Kind};
use crate::engine::state::ids::{KeyId, RunId};
use crate::engine::state::slab::SideTable;
use crate::engine::state::wait_state::{BucketTag, WaitState};

/// A bucket of more runs than this is sorted.
const LONG: usize = if cfg!(test) { 1 } else { 8 };
/// Testing this many runs costs less than halving their range again.
const FEW: usize = if cfg!(test) { 1 } else { 4 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    key: KeyId,
    state: StateId,
    /// `None` if the value is missing.
    kind: Option<Kind>,
    /// See [`sortable`].
    value: i64,
    run: RunId,
}

/// Turns a float's bits into an integer that sorts as the float does, and back.
fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63).cast_unsigned() >> 1).cast_signed()
}

impl Entry {
    fn number(self) -> f64 {
        f64::from_bits(sortable(self.value).cast_unsigned())
    }

    fn with_number(self, number: f64) -> Entry {
        Entry { value: sortable(number.to_bits().cast_signed()), ..self }
    }
}

#[derive(Debug, Default)]
pub struct OrderedRuns {
    sorted: BTreeSet<Entry>,
    entries: SideTable<RunId, Option<Entry>>,
}

impl OrderedRuns {
    #[inline(never)]
    pub fn remove(&mut self, run: RunId) {
        if let Some(entry) = self.entries[run].take() {
            self.sorted.remove(&entry);
        }
    }

    /// Visits the key's runs in the state, but for those in ranges that `judge` rules out. It gives `Some(true)` if all
    /// that are within the bounds may fit, and `Some(false)` if none can.
    pub fn search(
        &self,
        key: KeyId,
        state: StateId,
        judge: impl Fn(Bounds) -> Option<bool>,
        mut visit: impl FnMut(RunId),
    ) {
        let start = Entry { key, state, kind: None, value: i64::MIN, run: RunId(0) };
        let mut ranges = vec![(start, Entry { kind: Some(Kind::Time), value: i64::MAX, run: RunId::NONE, ..start })];
        while let Some((from, to)) = ranges.pop() {
            let entries = self.sorted.range(from..=to);
            let (Some(&first), Some(&last)) = (entries.clone().next(), entries.clone().next_back()) else { continue };
            if first.kind != last.kind {
                ranges.push((first, Entry { value: i64::MAX, run: RunId::NONE, ..first }));
                let next_kind = self.sorted.range(Entry { value: i64::MAX, run: RunId::NONE, ..first }..).next();
                ranges.extend(next_kind.map(|next| (*next, last)));
                continue;
            }
            match judge(
                first.kind.map_or(Bounds::MISSING, |kind| Bounds::measured(kind, first.number(), last.number())),
            ) {
                Some(false) => {}
                None if first.value < last.value && entries.clone().nth(FEW).is_some() => {
                    let middle = first.with_number(first.number().midpoint(last.number())).value;
                    let middle = middle.clamp(first.value, last.value - 1);
                    ranges.push((first, Entry { value: middle, run: RunId::NONE, ..first }));
                    ranges.push((Entry { value: middle + 1, run: RunId(0), ..first }, last));
                }
                _ => entries.for_each(|entry| visit(entry.run)),
            }
        }
    }
}

/// Moves the runs of the key's long buckets to sorted ones, where their state has a value to sort by.
pub fn sort_long_buckets(writer: &mut RunWriter<'_>, key: KeyId) {
    let rule = writer.turn.rule;
    let is_long = |bucket: &&_| writer.runs.of_bucket(bucket).nth(LONG).is_some();
    let buckets = writer.store.keys[key].buckets.iter();
    let unsorted =
        buckets.filter(|it| it.waiting.tag == BucketTag::NONE && rule.plan().order_key(it.waiting.state).is_some());
    let runs: Vec<RunId> = unsorted.filter(is_long).flat_map(|bucket| writer.runs.of_bucket(bucket)).collect();
    for run in runs {
        let progress = &writer.runs[run].progress;
        let (waiting, scope) = (progress.waiting, rule.scope(&progress.taken, &writer.store.history));
        let Some(value) = rule.plan().order_key(waiting.state).map(|it| it.value.value(&scope)) else { continue };
        let missing = Entry { key, state: waiting.state, kind: None, value: 0, run };
        let entry = match Kind::measure(&value) {
            Some((kind, number)) if number.is_finite() => Entry { kind: Some(kind), ..missing.with_number(number) },
            None if value.is_missing() => missing,
            _ => continue,
        };
        writer.set_wait_state(run, WaitState { tag: BucketTag::SORTED, ..waiting });
        writer.runs.ordered.sorted.insert(entry);
        *writer.runs.ordered.entries.entry(run) = Some(entry);
    }
}
