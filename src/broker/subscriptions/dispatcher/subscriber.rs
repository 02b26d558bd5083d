//! One subscription's condition, as the dispatcher tests it.

use std::sync::Arc;

use crate::broker::budget::{Overrun, WorkBudget};
use crate::broker::subscriptions::condition;
use crate::broker::subscriptions::filter::Filter;
use crate::compile::index::Routes;
use crate::event::{Event, FieldId, Nanos};

pub struct Subscriber {
    pub filter: Arc<Filter>,
    /// The shared cell of each of the filter's fields.
    cells: Vec<FieldId>,
    budget: WorkBudget,
    /// How many events its group had admitted when it joined.
    pub offered_before: u64,
}

/// An event that is being matched.
pub struct TestedEvent<'a> {
    pub event: &'a Event<'a>,
    /// The length of its JSON.
    pub bytes: usize,
    pub now: Nanos,
}

/// Counts the conditions whose budgets are in debt, of those that an event is tested on.
#[derive(Default)]
pub struct Debtors {
    at_last_event: usize,
    so_far: usize,
}

impl Debtors {
    pub fn next_event(&mut self) {
        self.at_last_event = std::mem::take(&mut self.so_far);
    }
}

impl Subscriber {
    pub fn new(filter: Arc<Filter>, cells: Vec<FieldId>) -> Subscriber {
        Subscriber { filter, cells, budget: WorkBudget::for_condition(), offered_before: 0 }
    }

    /// Where the index files its condition, if it has one.
    pub fn routes(&self, uses_index: bool) -> Option<Routes> {
        let condition = self.filter.condition.as_ref()?;
        if !uses_index {
            return Some(Routes::open());
        }
        Some(Routes::renumbered(condition, None, &|field| self.cells[field.index()]))
    }

    /// Whether the condition holds. Each time that the index found it costs a step, even if the index `is_certain`.
    pub fn wants(
        &mut self,
        tested: &TestedEvent<'_>,
        times_found: usize,
        is_certain: bool,
        debtors: &mut Debtors,
    ) -> Result<bool, Overrun> {
        if self.filter.condition.is_none() {
            return Ok(true);
        }
        let mut holds = is_certain;
        let work = |allowed: u64| {
            let left = allowed.checked_sub(times_found as u64)?;
            let mut steps = 0;
            if !is_certain {
                (holds, steps) = condition::test(&self.filter, tested.event, Some(&self.cells), left)?;
            }
            Some(times_found as u64 + steps)
        };
        let debtor_count = debtors.at_last_event.max(debtors.so_far + 1);
        let spent = self.budget.spend(tested.bytes, tested.now, debtor_count, work);
        if spent.is_err() || self.budget.is_in_debt() {
            debtors.so_far += 1;
        }
        spent.map(|_| holds)
    }
}
