//! Evaluates an expression in a scope.

use super::step_budget::steps_for;
use super::{Accumulator, Expr, ExprKind, Function, Scope, StepBudget, wildcard};
use crate::event::{Comparison, Value};

impl Expr {
    /// Whether the value is `true`. Anything else, missing included, does not hold.
    pub fn holds(&self, scope: &(impl Scope + ?Sized)) -> bool {
        match &self.kind {
            ExprKind::Compare(comparison, left, right) => match &right.kind {
                ExprKind::Constant(constant) => left.value(scope).compare(*comparison, constant),
                _ => left.value(scope).compare(*comparison, &right.value(scope)),
            },
            ExprKind::And(all) => all.iter().all(|term| term.holds(scope)),
            ExprKind::Or(all) => all.iter().any(|term| term.holds(scope)),
            ExprKind::Not(inner) => scope.spend(&|| 1) && !inner.holds(scope),
            ExprKind::NegatedTest(test) => test.test_result(scope) == Some(false),
            ExprKind::In(..)
            | ExprKind::InSet(..)
            | ExprKind::Matches(..)
            | ExprKind::Like(..)
            | ExprKind::InNetworks(..) => self.test_result(scope) == Some(true),
            _ => matches!(self.value(scope), Value::Bool(true)),
        }
    }

    #[inline]
    pub fn value<'a>(&'a self, scope: &'a (impl Scope + ?Sized)) -> Value<'a> {
        match (scope.step_budget(), &self.kind) {
            (Some(budget), _) => self.value_within_budget(scope, budget),
            (None, ExprKind::Read(subject, attribute)) => scope.read(*subject, *attribute),
            (None, _) => self.compute(scope),
        }
    }

    #[cold]
    fn value_within_budget<'a>(&'a self, scope: &'a (impl Scope + ?Sized), budget: &StepBudget) -> Value<'a> {
        if budget.left().is_none() {
            return Value::Missing;
        }
        let value = self.compute(scope);
        if budget.spend(steps_for(&value)) { value } else { Value::Missing }
    }

    /// Kept apart from `value`, so that reading a field inlines.
    #[inline(never)]
    fn compute<'a>(&'a self, scope: &'a (impl Scope + ?Sized)) -> Value<'a> {
        match &self.kind {
            ExprKind::Constant(constant) => constant.borrowed(),
            ExprKind::Read(subject, attribute) => scope.read(*subject, *attribute),
            ExprKind::List(items) => Value::List(items.iter().map(|item| item.value(scope)).collect()),
            ExprKind::Default(choices) => {
                choices.iter().map(|choice| choice.value(scope)).find(|value| !value.is_missing()).unwrap_or_default()
            }
            ExprKind::Arithmetic(first, terms) => {
                let mut result = first.value(scope);
                for (operator, term) in terms {
                    result = result.calculate(*operator, &term.value(scope));
                }
                result
            }
            ExprKind::Call(function, arguments) => call(function, arguments, scope),
            ExprKind::Count(label) => Value::Int(scope.count(*label) as i64),
            ExprKind::Aggregate(aggregate, label, operand) => {
                let mut accumulator = Accumulator::new(*aggregate);
                scope.each(*label, &mut |event| accumulator.add(operand.value(event)));
                accumulator.finish()
            }
            ExprKind::Compare(..)
            | ExprKind::And(_)
            | ExprKind::Or(_)
            | ExprKind::Not(_)
            | ExprKind::NegatedTest(_)
            | ExprKind::In(..)
            | ExprKind::InSet(..)
            | ExprKind::Matches(..)
            | ExprKind::Like(..)
            | ExprKind::InNetworks(..) => Value::Bool(self.holds(scope)),
        }
    }

    /// The result of `in`, `matches`, `like` or `cidr`, or `None` if the tested value is missing.
    #[inline(never)]
    fn test_result(&self, scope: &(impl Scope + ?Sized)) -> Option<bool> {
        Some(match &self.kind {
            ExprKind::InSet(tested, set) => set.contains(&present(tested.value(scope))?),
            ExprKind::In(tested, list) => {
                let tested = present(tested.value(scope))?;
                match &list.kind {
                    ExprKind::List(items) => {
                        items.iter().any(|item| tested.compare(Comparison::Equal, &item.value(scope)))
                    }
                    _ => list.value(scope).has_item(&tested),
                }
            }
            ExprKind::Matches(tested, regex) => {
                let tested = present(tested.value(scope))?;
                let Some(text) = tested.text() else { return Some(false) };
                scope.spend(&|| regex.steps_to_search(&text)) && regex.compiled.is_match(&*text)
            }
            ExprKind::Like(tested, pattern) => {
                let tested = present(tested.value(scope))?;
                let pattern = pattern.value(scope);
                let (Some(text), Some(pattern)) = (tested.text(), pattern.text()) else { return Some(false) };
                scope.spend(&|| wildcard::steps_to_fit(&text, &pattern)) && wildcard::fits(&text, &pattern)
            }
            ExprKind::InNetworks(tested, networks) => networks.contains(&present(tested.value(scope))?),
            _ => self.holds(scope),
        })
    }
}

#[inline]
fn present(value: Value<'_>) -> Option<Value<'_>> {
    if value.is_missing() { None } else { Some(value) }
}

/// Calls with one or two arguments allocate nothing for them.
#[inline(never)]
fn call(function: &Function, arguments: &[Expr], scope: &(impl Scope + ?Sized)) -> Value<'static> {
    match arguments {
        [only] => function.apply(&[only.value(scope)]),
        [first, second] => function.apply(&[first.value(scope), second.value(scope)]),
        _ => function.apply(&arguments.iter().map(|argument| argument.value(scope)).collect::<Vec<_>>()),
    }
}
