//! Saves and restores the totals of an attempt under `per`.

use super::format::{SavedAggregate, SavedTotals, SavedValue};
use crate::compile::expr::{Accumulator, Totals};
use crate::engine::state::totals::RunningTotals;
use crate::engine::turn::CompiledRule;

/// Nothing is counted this far, and counting on from here cannot overflow.
const MAX_COUNT: i64 = 1 << 62;

pub fn save(totals: &RunningTotals) -> SavedTotals {
    let saved = |accumulator: &Accumulator| {
        let Totals { count, integers, floats, mean, squares, chosen, items, seen } = accumulator.to_totals();
        let (chosen, items) = (SavedValue::of(chosen), items.into_iter().map(SavedValue::of).collect());
        SavedAggregate { count, integers, floats, mean, squares, chosen, items, seen }
    };
    let aggregates = totals.accumulators.iter().map(saved).collect();
    SavedTotals { counts: totals.counts.clone(), aggregates, needs_latest: totals.needs_latest }
}

/// `None` if they are not those of this rule.
pub fn restore(saved: &SavedTotals, rule: &CompiledRule<'_>) -> Option<RunningTotals> {
    let plan = rule.plan().totals.as_ref()?;
    let is_sound = saved.counts.len() == rule.definition.labels.len()
        && saved.aggregates.len() == plan.totals.len()
        && saved.counts.iter().all(|count| *count <= MAX_COUNT as u64)
        && saved.aggregates.iter().all(|aggregate| (0..=MAX_COUNT).contains(&aggregate.count));
    let restored = plan.totals.iter().zip(&saved.aggregates).map(|(total, saved)| {
        let SavedAggregate { count, integers, floats, mean, squares, chosen, items, seen } = saved.clone();
        let (chosen, items) =
            (chosen.value().into_owned(), items.iter().map(|item| item.value().into_owned()).collect());
        Accumulator::from_totals(
            total.aggregate,
            Totals { count, integers, floats, mean, squares, chosen, items, seen },
        )
    });
    is_sound.then(|| RunningTotals {
        counts: saved.counts.clone(),
        accumulators: restored.collect(),
        needs_latest: saved.needs_latest,
    })
}
