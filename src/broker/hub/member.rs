//! One subscription's condition, as the hub tests it.

use std::sync::Arc;

use crate::broker::budget::{Overrun, WorkBudget};
use crate::broker::condition;
use crate::broker::filter::Filter;
use crate::compile::index::Routes;
use crate::event::{Event, FieldId, Nanos};

pub struct Member {
    pub filter: Arc<Filter>,
    /// The shared cell of each of the filter's fields.
    cells: Vec<FieldId>,
    budget: WorkBudget,
}

/// An event that is being matched.
pub struct Offer<'a> {
    pub event: &'a Event<'a>,
    /// The length of its JSON.
    pub bytes: usize,
    pub now: Nanos,
}

/// Counts the conditions that are in debt, of those that an event is tested on.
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

impl Member {
    pub fn new(filter: Arc<Filter>, cells: Vec<FieldId>) -> Member {
        Member { filter, cells, budget: WorkBudget::for_condition() }
    }

    pub fn routes(&self, uses_index: bool) -> Option<Routes> {
        let condition = self.filter.condition.as_ref()?;
        Some(match uses_index {
            true => Routes::renumbered(condition, None, &|field| self.cells[field.index()]),
            false => Routes::open(),
        })
    }

    /// Whether the condition holds, given how often the index `found` it and whether that `is_certain`.
    pub fn wants(
        &mut self,
        offer: &Offer<'_>,
        found: usize,
        is_certain: bool,
        debtors: &mut Debtors,
    ) -> Result<bool, Overrun> {
        let Some(condition) = &self.filter.condition else { return Ok(true) };
        let mut holds = is_certain;
        let work = |allowed: u64| {
            let left = allowed.checked_sub(found as u64)?;
            let mut steps = 0;
            if !is_certain {
                (holds, steps) = condition::test(condition, offer.event, Some(&self.cells), left)?;
            }
            Some(found as u64 + steps)
        };
        let spent = self.budget.spend(offer.bytes, offer.now, debtors.at_last_event.max(debtors.so_far + 1), work);
        debtors.so_far += usize::from(spent.is_err() || self.budget.is_in_debt());
        spent.map(|_| holds)
    }
}
