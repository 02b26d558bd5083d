//! A limit on the work of evaluating expressions.

use std::cell::Cell;

use crate::event::Value;

/// The steps that are left. A step is about one comparison, or 16 bytes of text.
///
/// Once they run out, every value is missing and every search fails. The evaluation then ends quickly, and the caller
/// must discard its result.
#[derive(Debug)]
pub struct StepBudget(Cell<Option<u64>>);

impl StepBudget {
    pub fn new(steps: u64) -> StepBudget {
        StepBudget(Cell::new(Some(steps)))
    }

    /// Takes the steps, and says whether there were enough.
    #[inline]
    pub fn spend(&self, steps: usize) -> bool {
        let left = self.0.get().and_then(|left| left.checked_sub(steps as u64));
        self.0.set(left);
        left.is_some()
    }

    /// `None` if they ran out.
    pub fn left(&self) -> Option<u64> {
        self.0.get()
    }
}

/// What it costs to make a value and to go through it once.
pub(super) fn steps_for(value: &Value<'_>) -> usize {
    1 + match value {
        Value::Missing | Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Time(_) => 0,
        Value::Text(text) | Value::Spelled(_, text) => text.len() / 16,
        // Reading inside it means parsing it.
        Value::Json(text) => text.len() / 2,
        Value::List(items) => items.iter().map(steps_for).sum(),
    }
}
