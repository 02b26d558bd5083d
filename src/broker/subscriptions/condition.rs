//! Tests a subscriber's condition on an event, within a number of steps.

use crate::compile::expr::{Attribute, Expr, Scope, StepBudget, Subject};
use crate::event::{Event, FieldId, Value};

/// Whether it holds, and how many steps that took. `None` if `steps` were too few.
/// `cells` says where the event has each of the condition's fields, if not under the condition's own ids.
pub fn test(condition: &Expr, event: &Event<'_>, cells: Option<&[FieldId]>, steps: u64) -> Option<(bool, u64)> {
    let scope = Tested { event, cells, step_budget: StepBudget::new(steps) };
    let holds = condition.holds(&scope);
    Some((holds, steps - scope.step_budget.left()?))
}

struct Tested<'a> {
    event: &'a Event<'a>,
    cells: Option<&'a [FieldId]>,
    step_budget: StepBudget,
}

impl Scope for Tested<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match (attribute, self.cells) {
            (Attribute::Field(field), Some(cells)) => self.event.read(subject, Attribute::Field(cells[field.index()])),
            _ => self.event.read(subject, attribute),
        }
    }

    fn step_budget(&self) -> Option<&StepBudget> {
        Some(&self.step_budget)
    }
}
