//! What an expression is worth in a scope.

use super::meter::steps_for;
use super::{Expr, ExprKind, Function, Meter, Scope, Summary, wildcard};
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
            ExprKind::Fails(test) => test.verdict(scope) == Some(false),
            ExprKind::In(..)
            | ExprKind::InSet(..)
            | ExprKind::Matches(..)
            | ExprKind::Like(..)
            | ExprKind::InNetworks(..) => self.verdict(scope) == Some(true),
            _ => matches!(self.value(scope), Value::Bool(true)),
        }
    }

    #[inline]
    pub fn value<'a>(&'a self, scope: &'a (impl Scope + ?Sized)) -> Value<'a> {
        match (scope.meter(), &self.kind) {
            (Some(meter), _) => self.metered_value(scope, meter),
            (None, ExprKind::Read(subject, attribute)) => scope.read(*subject, *attribute),
            (None, _) => self.compute(scope),
        }
    }

    #[cold]
    fn metered_value<'a>(&'a self, scope: &'a (impl Scope + ?Sized), meter: &Meter) -> Value<'a> {
        if meter.left().is_none() {
            return Value::Missing;
        }
        let value = self.compute(scope);
        if meter.spend(steps_for(&value)) { value } else { Value::Missing }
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
            ExprKind::Arithmetic(first, terms) => (terms.iter())
                .fold(first.value(scope), |so_far, (operator, term)| so_far.calculate(*operator, &term.value(scope))),
            ExprKind::Call(function, arguments) => call(function, arguments, scope),
            ExprKind::Count(label) => Value::Int(scope.count(*label) as i64),
            ExprKind::Aggregate(aggregate, label, operand) => {
                let mut summary = Summary::new(*aggregate);
                scope.each(*label, &mut |event| summary.add(operand.value(event)));
                summary.finish()
            }
            ExprKind::Compare(..)
            | ExprKind::And(_)
            | ExprKind::Or(_)
            | ExprKind::Not(_)
            | ExprKind::Fails(_)
            | ExprKind::In(..)
            | ExprKind::InSet(..)
            | ExprKind::Matches(..)
            | ExprKind::Like(..)
            | ExprKind::InNetworks(..) => Value::Bool(self.holds(scope)),
        }
    }

    /// The outcome of a test on one value, or `None` if that value is missing.
    #[inline(never)]
    fn verdict(&self, scope: &(impl Scope + ?Sized)) -> Option<bool> {
        let present = |value: &Value<'_>| !value.is_missing();
        Some(match &self.kind {
            ExprKind::InSet(tested, set) => set.contains(&Some(tested.value(scope)).filter(present)?),
            ExprKind::In(tested, list) => {
                let tested = Some(tested.value(scope)).filter(present)?;
                match &list.kind {
                    ExprKind::List(items) => {
                        items.iter().any(|item| tested.compare(Comparison::Equal, &item.value(scope)))
                    }
                    _ => super::function::has_item(&list.value(scope), &tested),
                }
            }
            ExprKind::Matches(tested, regex) => {
                let tested = Some(tested.value(scope)).filter(present)?;
                let text = tested.text().filter(|text| scope.spend(&|| regex.steps_to_search(text)));
                text.is_some_and(|text| regex.compiled.is_match(&*text))
            }
            ExprKind::Like(tested, pattern) => {
                let (tested, pattern) = (Some(tested.value(scope)).filter(present)?, pattern.value(scope));
                tested.text().zip(pattern.text()).is_some_and(|(text, pattern)| {
                    scope.spend(&|| wildcard::steps_to_fit(&text, &pattern)) && wildcard::fits(&text, &pattern)
                })
            }
            ExprKind::InNetworks(tested, networks) => networks.contains(&Some(tested.value(scope)).filter(present)?),
            _ => self.holds(scope),
        })
    }
}

#[inline(never)]
fn call(function: &Function, arguments: &[Expr], scope: &(impl Scope + ?Sized)) -> Value<'static> {
    match arguments {
        [only] => function.apply(&[only.value(scope)]),
        [first, second] => function.apply(&[first.value(scope), second.value(scope)]),
        _ => function.apply(&arguments.iter().map(|argument| argument.value(scope)).collect::<Vec<_>>()),
    }
}
