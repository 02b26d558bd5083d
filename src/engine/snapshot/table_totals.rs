//! Saves and restores the aggregates of a row whose events are not held.

use super::format::SavedValue;
use super::table_format::{SavedExact, SavedSum, SavedTotal};
use crate::compile::expr::Aggregate;
use crate::compile::table::TablePlan;
use crate::engine::tables::aggregates::{Running, Spread, Sum};
use crate::engine::tables::exact_sum::ExactSum;
use crate::engine::tables::stored::Stored;
use crate::event::{Number, Value};

/// Nothing is counted this far, and counting on from here cannot overflow.
const MAX_COUNT: u64 = 1 << 62;

pub fn checked_count(count: u64) -> Option<u64> {
    (count <= MAX_COUNT).then_some(count)
}

pub fn save(running: &Running) -> SavedTotal {
    let once = |value: &Stored| (SavedValue::of(value.value()), 1);
    match running {
        Running::Counts { present, true_ones } => SavedTotal::Counts(*present, *true_ones),
        Running::Sum(sum) => SavedTotal::Sum(save_sum(sum)),
        Running::Spread(spread) => SavedTotal::Spread(save_sum(&spread.sum), save_exact(&spread.squares)),
        Running::Chosen { value, .. } => SavedTotal::Values(vec![once(value)]),
        Running::Extremes(values) | Running::All(values) => SavedTotal::Values(values.iter().map(once).collect()),
        Running::Set(set) => SavedTotal::Values(set.in_order().map(once).collect()),
        Running::Distinct(counts) => {
            let mut identities: Vec<_> = counts.keys().collect();
            identities.sort_unstable();
            SavedTotal::Values(identities.into_iter().map(|text| (SavedValue::Text(text.to_string()), 1)).collect())
        }
        Running::Percentile(percentile) => {
            let save_number = |number| match number {
                Number::Int(integer) => SavedValue::of(Value::from_digits(&integer.to_string())),
                Number::Float(float) => SavedValue::Float(float),
            };
            SavedTotal::Values(percentile.counts().map(|(number, count)| (save_number(number), count)).collect())
        }
    }
}

fn save_sum(sum: &Sum) -> SavedSum {
    SavedSum {
        count: sum.count,
        has_floats: sum.floats > 0,
        has_infinite: sum.infinite > 0,
        exact: save_exact(&sum.exact),
    }
}

fn save_exact(sum: &ExactSum) -> SavedExact {
    (sum.lowest, sum.limbs.to_vec())
}

/// `aggregates` have had no value yet.
pub fn restore(totals: &[SavedTotal], plan: &TablePlan, aggregates: &mut [Running]) -> Option<()> {
    let mut all = totals.iter().zip(&plan.aggregates).zip(aggregates);
    all.try_for_each(|((saved, column), running)| restore_one(saved, column.aggregate, running))?;
    (totals.len() == plan.aggregates.len()).then_some(())
}

fn restore_one(saved: &SavedTotal, aggregate: Aggregate, running: &mut Running) -> Option<()> {
    match (saved, running) {
        (SavedTotal::Counts(all, true_ones), running @ Running::Counts { .. }) => {
            *running = Running::Counts { present: checked_count(*all)?, true_ones: checked_count(*true_ones)? };
        }
        (SavedTotal::Sum(saved), Running::Sum(sum)) => *sum = restore_sum(saved)?,
        (SavedTotal::Spread(sum, squares), Running::Spread(spread)) => {
            **spread = Spread { sum: restore_sum(sum)?, squares: restore_exact(squares)? };
        }
        (SavedTotal::Values(values), Running::Percentile(percentile)) => {
            values.iter().try_fold(0, |total: u64, (_, count)| checked_count(total.checked_add(*count)?))?;
            for (value, count) in values.iter().filter(|(_, count)| *count > 0) {
                percentile.add(value.value().number().filter(|number| !number.to_f64().is_nan())?, *count);
            }
        }
        (SavedTotal::Values(values), running) => {
            values.iter().for_each(|(value, _)| running.add(aggregate, &Stored::new(&value.value()), false));
        }
        _ => return None,
    }
    Some(())
}

fn restore_sum(saved: &SavedSum) -> Option<Sum> {
    Some(Sum {
        count: checked_count(saved.count)?,
        floats: saved.has_floats.into(),
        infinite: saved.has_infinite.into(),
        exact: restore_exact(&saved.exact)?,
    })
}

fn restore_exact((lowest, limbs): &SavedExact) -> Option<ExactSum> {
    let is_in_reach =
        (-ExactSum::REACH..=ExactSum::REACH).contains(lowest) && limbs.len() <= 2 * ExactSum::REACH as usize;
    is_in_reach.then(|| ExactSum { limbs: limbs[..].into(), lowest: *lowest })
}
