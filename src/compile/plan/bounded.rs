//! Conditions in a form that can be judged for many runs at once, from bounds on the values in which those differ.

use crate::compile::expr::{Expr, ExprKind, Function};
use crate::event::{Arithmetic, Comparison};

/// `V` names a value that differs from run to run.
#[derive(Debug)]
pub enum BoundedCondition<V> {
    SameForAll(Expr),
    Compare(Box<BoundedComparison<V>>),
    Not(Box<BoundedCondition<V>>),
    And(Vec<BoundedCondition<V>>),
    Or(Vec<BoundedCondition<V>>),
    /// Failing bounds, it can be evaluated once for runs in which each of its `ends` has one value.
    OfEnds(Box<ConditionOfEnds<V>>),
    /// It has to be evaluated for each run.
    Unknown,
}

/// A test in which only `first` and `last` differ from run to run. They may be text, which has no bounds.
#[derive(Debug)]
pub struct ConditionOfEnds<V> {
    pub bounded: BoundedCondition<V>,
    pub test: Expr,
    pub ends: Vec<V>,
}

#[derive(Debug)]
pub struct BoundedComparison<V> {
    pub comparison: Comparison,
    pub left: Operand<V>,
    pub right: Operand<V>,
    /// The left side less the right. Where the two rise together, this has tighter bounds than they have.
    pub difference: Option<Operand<V>>,
}

#[derive(Debug)]
pub enum Operand<V> {
    SameForAll(Expr),
    Number(f64),
    Varying(V),
    Arithmetic(Box<Operand<V>>, Vec<(Arithmetic, Operand<V>)>),
    Abs(Box<Operand<V>>),
}

/// Knows how the runs in question differ.
pub trait Bounder {
    type Varying;

    fn is_same_for_all(&self, expr: &Expr) -> bool;

    /// `None` unless there will be bounds on this very expression.
    fn varying(&mut self, expr: &Expr) -> Option<Self::Varying>;

    fn difference(&mut self, _left: &Expr, _right: &Expr) -> Option<Operand<Self::Varying>> {
        None
    }

    /// Its `first`s and `last`s, if nothing else in it differs from run to run.
    fn ends(&mut self, _: &Expr) -> Option<Vec<Self::Varying>> {
        None
    }

    fn condition(&mut self, condition: &Expr) -> BoundedCondition<Self::Varying> {
        match &condition.kind {
            _ if self.is_same_for_all(condition) => BoundedCondition::SameForAll(condition.clone()),
            ExprKind::Not(inner) => BoundedCondition::Not(Box::new(self.condition(inner))),
            ExprKind::And(parts) => BoundedCondition::And(parts.iter().map(|part| self.condition(part)).collect()),
            ExprKind::Or(parts) => BoundedCondition::Or(parts.iter().map(|part| self.condition(part)).collect()),
            _ => {
                let bounded = self.comparison(condition).map_or(BoundedCondition::Unknown, BoundedCondition::Compare);
                match self.ends(condition) {
                    Some(ends) => {
                        BoundedCondition::OfEnds(Box::new(ConditionOfEnds { bounded, test: condition.clone(), ends }))
                    }
                    None => bounded,
                }
            }
        }
    }

    fn comparison(&mut self, test: &Expr) -> Option<Box<BoundedComparison<Self::Varying>>> {
        let ExprKind::Compare(comparison, left_side, right_side, _) = &test.kind else { return None };
        let (left, right) = (self.operand(left_side)?, self.operand(right_side)?);
        let difference = self.difference(left_side, right_side);
        Some(Box::new(BoundedComparison { comparison: *comparison, left, right, difference }))
    }

    fn operand(&mut self, expr: &Expr) -> Option<Operand<Self::Varying>> {
        if self.is_same_for_all(expr) {
            return Some(Operand::SameForAll(expr.clone()));
        }
        if let Some(varying) = self.varying(expr) {
            return Some(Operand::Varying(varying));
        }
        match &expr.kind {
            ExprKind::Arithmetic(first, terms, _) if terms.iter().all(|(it, _)| *it != Arithmetic::Remainder) => {
                let first = Box::new(self.operand(first)?);
                let terms = terms.iter().map(|(operator, term)| Some((*operator, self.operand(term)?)));
                Some(Operand::Arithmetic(first, terms.collect::<Option<_>>()?))
            }
            ExprKind::Call(function, arguments) if function.name() == Function::ABS => {
                Some(Operand::Abs(Box::new(self.operand(&arguments[0])?)))
            }
            _ => None,
        }
    }
}

impl<V> BoundedCondition<V> {
    /// Whether bounds could ever show that it comes out as `answer`.
    pub fn can_show(&self, answer: bool) -> bool {
        let (parts, decisive) = match self {
            BoundedCondition::SameForAll(_) | BoundedCondition::Compare(_) => return true,
            BoundedCondition::Not(inner) => return inner.can_show(!answer),
            // `first(x) == last(x)` mostly fails because `first(x)` differs from run to run, so each has to be tested.
            BoundedCondition::OfEnds(it) => {
                return answer
                    || it.ends.len() == 1
                    || !matches!(it.test.kind, ExprKind::Compare(Comparison::Equal, ..));
            }
            BoundedCondition::Unknown => return false,
            BoundedCondition::And(parts) => (parts, false),
            BoundedCondition::Or(parts) => (parts, true),
        };
        let mut shown = parts.iter().map(|part| part.can_show(answer));
        if answer == decisive { shown.any(|can| can) } else { shown.all(|can| can) }
    }
}
