//! How an expression gets at events while it is evaluated.

use super::lookup::Rows;
use super::named::NamedValues;
use super::step_budget::StepBudget;
use super::{Aggregate, Expr};
use crate::compile::ids::LabelId;
use crate::event::{Event, FieldId, Value};
use crate::syntax::Span;

/// Which event an expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    This,
    Prev,
    Label(LabelId),
}

/// What it reads of that event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Time,
    Began,
    Field(FieldId),
}

/// The events that an expression can see.
pub trait Scope {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_>;

    /// How many events carry the label.
    fn count(&self, _label: LabelId) -> usize {
        0
    }

    /// Calls `visit` for each event with the label, oldest first, in a scope where the label
    /// means that event.
    fn each(&self, _label: LabelId, _visit: &mut dyn FnMut(&dyn Scope)) {}

    /// The operand's `first` or `last` over the label's events, if that can be found without reading them all.
    fn at_end(&self, _end: Aggregate, _label: LabelId, _operand: &Expr) -> Option<Value<'static>> {
        None
    }

    /// The value of the aggregate that is written at `span`, if it is kept up to date as events come.
    fn running_total(&self, _span: Span) -> Option<Value<'_>> {
        None
    }

    /// Where named expressions keep their values for the event under test, if anywhere.
    fn named_values(&self) -> Option<&NamedValues> {
        None
    }

    /// What answers its lookups. Without it every table is empty.
    fn rows(&self) -> Option<&dyn Rows> {
        None
    }

    /// The limit on the work of evaluating, if there is one.
    #[inline]
    fn step_budget(&self) -> Option<&StepBudget> {
        None
    }

    /// Takes steps from the budget, and says whether it had enough. `steps` is called only if there is a budget.
    #[inline]
    fn spend(&self, steps: &dyn Fn() -> usize) -> bool {
        self.step_budget().is_none_or(|budget| budget.spend(steps()))
    }
}

/// One event alone: it has no labels, and nothing came before it.
impl Scope for Event<'_> {
    #[inline]
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match (subject, attribute) {
            (Subject::This, Attribute::Field(id)) => self.field(id),
            (Subject::This, Attribute::Time) => Value::Time(self.header.time),
            (Subject::This, Attribute::Began) => Value::Time(self.header.began),
            (Subject::Prev | Subject::Label(_), _) => Value::Missing,
        }
    }
}

/// The scope of a constant expression.
pub struct NoEvents;

impl Scope for NoEvents {
    fn read(&self, _: Subject, _: Attribute) -> Value<'_> {
        Value::Missing
    }
}
