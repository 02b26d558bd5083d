//! Evaluates an expression in a scope.

use smallvec::SmallVec;

use super::step_budget::steps_for;
use super::{Accumulator, Aggregate, Expr, ExprKind, Function, Lookup, Scope, StepBudget, lists, wildcard};
use crate::event::{Comparison, Value, json};

/// What a step budget is charged for seeking an address among a table's networks, at each of their lengths.
const STEPS_PER_ADDRESS: usize = 32;

impl Expr {
    /// Whether the value is `true`. Anything else, missing included, does not hold.
    pub fn holds(&self, scope: &(impl Scope + ?Sized)) -> bool {
        match &self.kind {
            ExprKind::Compare(comparison, left, right, zone) => match &right.kind {
                ExprKind::Constant(constant) => left.value(scope).compare_in(zone, *comparison, constant),
                _ => left.value(scope).compare_in(zone, *comparison, &right.value(scope)),
            },
            ExprKind::And(all) => all.iter().all(|term| term.holds(scope)),
            ExprKind::Or(all) => all.iter().any(|term| term.holds(scope)),
            ExprKind::Not(inner) => scope.spend(&|| 1) && !inner.holds(scope),
            ExprKind::NegatedTest(test) => test.test_result(scope) == Some(false),
            ExprKind::In(..)
            | ExprKind::InSet(..)
            | ExprKind::Matches(..)
            | ExprKind::Like(..)
            | ExprKind::LikeAny(..)
            | ExprKind::AnyValue(_)
            | ExprKind::InTable(..)
            | ExprKind::InTableNetworks(..)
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
            ExprKind::Arithmetic(first, terms, zone) => {
                let mut result = first.value(scope);
                for (operator, term) in terms {
                    result = result.calculate(zone, *operator, &term.value(scope));
                }
                result
            }
            ExprKind::Call(function, arguments) => call(function, arguments, scope),
            ExprKind::Lookup(lookup, key) => look_up(lookup, key, scope),
            ExprKind::Count(label) => Value::Int(scope.count(*label) as i64),
            ExprKind::Each(value, steps) => lists::each(&value.value(scope), steps),
            ExprKind::Item(list, index) => json::find(&list.value(scope), std::slice::from_ref(index)),
            ExprKind::Texts(event) => lists::texts(event.value(scope)),
            ExprKind::Named(named) => match scope.named_values() {
                Some(known) => known.get_or_work_out(named, || named.expr.value(scope)),
                None => named.expr.value(scope),
            },
            ExprKind::Aggregate(..) if let Some(total) = scope.running_total(self.span) => total,
            ExprKind::Aggregate(end @ (Aggregate::First | Aggregate::Last), label, operand)
                if let Some(value) = scope.at_end(*end, *label, operand) =>
            {
                value
            }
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
            | ExprKind::LikeAny(..)
            | ExprKind::AnyValue(_)
            | ExprKind::InTable(..)
            | ExprKind::InTableNetworks(..)
            | ExprKind::InNetworks(..) => Value::Bool(self.holds(scope)),
        }
    }

    /// The result of `in`, `matches`, `like` or `cidr`, or `None` if the tested value is missing.
    #[inline(never)]
    fn test_result(&self, scope: &(impl Scope + ?Sized)) -> Option<bool> {
        match &self.kind {
            ExprKind::InSet(tested, _)
            | ExprKind::In(tested, ..)
            | ExprKind::Matches(tested, _)
            | ExprKind::Like(tested, ..)
            | ExprKind::LikeAny(tested, _)
            | ExprKind::InTable(tested, _)
            | ExprKind::InTableNetworks(tested, _)
            | ExprKind::InNetworks(tested, _) => Some(self.holds_for(&present(tested.value(scope))?, scope)),
            ExprKind::AnyValue(test) => {
                let Value::List(values) = test.children().next()?.value(scope) else { return None };
                Some(values.iter().any(|value| scope.spend(&|| 1) && test.holds_for(value, scope)))
            }
            _ => Some(self.holds(scope)),
        }
    }

    /// Whether a test holds with `tested` in place of its first operand.
    #[inline(always)]
    fn holds_for(&self, tested: &Value<'_>, scope: &(impl Scope + ?Sized)) -> bool {
        match &self.kind {
            ExprKind::Compare(comparison, _, right, zone) => tested.compare_in(zone, *comparison, &right.value(scope)),
            ExprKind::InSet(_, set) => set.contains(tested),
            ExprKind::In(_, list, zone) => {
                let equals = |item: &Value<'_>| tested.compare_in(zone, Comparison::Equal, item);
                match &list.kind {
                    ExprKind::List(items) => items.iter().any(|item| equals(&item.value(scope))),
                    _ => list.value(scope).items().is_some_and(|items| items.iter().any(equals)),
                }
            }
            ExprKind::Matches(_, regexes) => tested.text().is_some_and(|text| {
                let mut affordable = regexes.iter().filter(|regex| scope.spend(&|| regex.steps_to_search(&text)));
                affordable.any(|regex| regex.compiled.is_match(&*text))
            }),
            ExprKind::Like(_, patterns, case) => tested.text().is_some_and(|text| {
                let text = case.fold(&text);
                patterns.value(scope).items_or_self().iter().filter_map(Value::text).any(|pattern| {
                    let pattern = case.fold(&pattern);
                    scope.spend(&|| wildcard::steps_to_fit(&text, &pattern)) && wildcard::fits(&text, &pattern)
                })
            }),
            ExprKind::LikeAny(_, patterns) => {
                tested.text().is_some_and(|text| patterns.any_fits(&text, scope.step_budget()))
            }
            ExprKind::InNetworks(_, networks) => networks.contains(tested),
            ExprKind::InTable(_, table) => {
                scope.rows().is_some_and(|rows| rows.has_row(table, std::slice::from_ref(tested)))
            }
            ExprKind::InTableNetworks(_, table) => {
                let address = super::parse_address(tested).filter(|_| scope.spend(&|| STEPS_PER_ADDRESS));
                scope.rows().zip(address).is_some_and(|(rows, address)| rows.has_address(table, address))
            }
            ExprKind::Call(function, arguments) => {
                let arguments = [tested.borrowed(), argument(function, arguments, 1, scope)];
                function.apply(&arguments, scope.step_budget()) == Value::Bool(true)
            }
            _ => false,
        }
    }
}

#[inline]
fn present(value: Value<'_>) -> Option<Value<'_>> {
    if value.is_missing() { None } else { Some(value) }
}

#[inline(never)]
fn look_up<'a>(lookup: &Lookup, key: &[Expr], scope: &'a (impl Scope + ?Sized)) -> Value<'a> {
    let Some(rows) = scope.rows() else { return Value::Missing };
    let Lookup { table, column } = lookup;
    match key {
        [only] => rows.read(table, &[only.value(scope)], column),
        _ => rows.read(table, &key.iter().map(|part| part.value(scope)).collect::<SmallVec<[_; 2]>>(), column),
    }
}

/// Calls with up to three arguments allocate nothing for them.
#[inline(never)]
fn call(function: &Function, arguments: &[Expr], scope: &(impl Scope + ?Sized)) -> Value<'static> {
    let value = |index| argument(function, arguments, index, scope);
    let budget = scope.step_budget();
    match arguments.len() {
        1 => function.apply(&[value(0)], budget),
        2 => function.apply(&[value(0), value(1)], budget),
        3 => function.apply(&[value(0), value(1), value(2)], budget),
        count => function.apply(&(0..count).map(value).collect::<Vec<_>>(), budget),
    }
}

#[inline]
fn argument<'a>(function: &Function, all: &'a [Expr], index: usize, scope: &'a (impl Scope + ?Sized)) -> Value<'a> {
    if function.is_prepared(index) { Value::Missing } else { all[index].value(scope) }
}
