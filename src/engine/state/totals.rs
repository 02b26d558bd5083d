//! The totals that an attempt under `per` keeps in place of its events.

use crate::compile::expr::{Accumulator, Scope};
use crate::compile::plan::TotalsPlan;
use crate::compile::rule::LabelId;

#[derive(Debug)]
pub struct RunningTotals {
    /// How many events have had each label.
    pub counts: Vec<u64>,
    /// One for each of the plan's totals.
    pub accumulators: Vec<Accumulator>,
    /// The attempt has to keep its latest event even after it takes another.
    pub needs_latest: bool,
}

impl RunningTotals {
    pub fn new(plan: &TotalsPlan, label_count: usize) -> RunningTotals {
        let accumulators = plan.totals.iter().map(|total| Accumulator::new(total.aggregate)).collect();
        RunningTotals { counts: vec![0; label_count], accumulators, needs_latest: false }
    }

    /// Adds an event, and says whether a total has to remember a value of it, as `distinct` does.
    pub fn add(&mut self, plan: &TotalsPlan, label: LabelId, event: &impl Scope) -> bool {
        self.counts[label] += 1;
        let mut has_grown = false;
        for (total, accumulator) in plan.totals.iter().zip(&mut self.accumulators) {
            if total.label == label {
                let kept_before = accumulator.kept_count();
                accumulator.add(total.operand.value(event));
                has_grown |= accumulator.kept_count() > kept_before;
            }
        }
        has_grown
    }

    /// About how many bytes it takes. The values that it remembers are counted with their events.
    pub fn memory(&self) -> usize {
        size_of::<RunningTotals>() + size_of_val(&self.counts[..]) + size_of_val(&self.accumulators[..])
    }
}
