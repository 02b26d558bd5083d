//! Checked expressions: names resolved, constants inlined, regular expressions compiled.

mod aggregate;
mod evaluate;
mod function;
mod reads;
mod regex;
mod scope;
mod set;
mod step_budget;
#[cfg(test)]
mod tests;
pub mod wildcard;

use std::sync::Arc;

pub use aggregate::{Accumulator, Aggregate};
pub use function::Function;
pub use regex::{Regex, RegexError, RegexErrorKind, RegexMemory};
pub use scope::{Attribute, NoEvents, Scope, Subject};
pub use set::{ConstantSet, Networks, NotANetwork};
pub use step_budget::StepBudget;

use super::ids::LabelId;
use crate::event::{Arithmetic, Comparison, Value};
use crate::syntax::Span;

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    Constant(Value<'static>),
    Read(Subject, Attribute),
    List(Vec<Expr>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Compare(Comparison, Box<Expr>, Box<Expr>),
    In(Box<Expr>, Box<Expr>),
    /// `in` a list of constants.
    InSet(Box<Expr>, Arc<ConstantSet>),
    Matches(Box<Expr>, Regex),
    Like(Box<Expr>, Box<Expr>),
    /// `cidr` with constant networks.
    InNetworks(Box<Expr>, Arc<Networks>),
    /// `not in`, `not matches` or `not like`, around the test that it negates. Unlike `Not`, it is
    /// false when the tested value is missing.
    NegatedTest(Box<Expr>),
    /// `a ?? b ?? c`.
    Default(Vec<Expr>),
    /// `a + b - c`, from left to right.
    Arithmetic(Box<Expr>, Vec<(Arithmetic, Expr)>),
    Call(Function, Vec<Expr>),
    /// `count(a)`: how many events carry the label.
    Count(LabelId),
    /// `sum(a.price)`: an aggregate of the operand's values for the events that carry the label.
    Aggregate(Aggregate, LabelId, Box<Expr>),
}

impl Expr {
    /// The direct operands, in the order of the text.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = &Expr> {
        use ExprKind::*;
        let mut first: Option<&Expr> = None;
        let mut others: &[Expr] = &[];
        let mut terms: &[(_, Expr)] = &[];
        match &self.kind {
            Constant(_) | Read(..) | Count(_) => {}
            Not(only) | NegatedTest(only) | Aggregate(_, _, only) => first = Some(only),
            InSet(tested, _) | Matches(tested, _) | InNetworks(tested, _) => first = Some(tested),
            Compare(_, left, right) | In(left, right) | Like(left, right) => {
                first = Some(left);
                others = std::slice::from_ref(right);
            }
            List(all) | And(all) | Or(all) | Default(all) | Call(_, all) => others = all,
            Arithmetic(left, rest) => {
                first = Some(left);
                terms = rest;
            }
        }
        first.into_iter().chain(others).chain(terms.iter().map(|(_, term)| term))
    }

    /// The parts that `and` joins, however they are bracketed. The expression holds if they all do.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::And(parts) => parts.iter().flat_map(Expr::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// This expression and all those inside it, in the order of the text.
    fn descendants(&self) -> impl Iterator<Item = &Expr> {
        let mut pending: smallvec::SmallVec<[&Expr; 8]> = smallvec::smallvec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children().rev());
            Some(next)
        })
    }

    /// Each `matches` inside this expression: what it tests, and with which regular expression.
    pub fn searches(&self) -> impl Iterator<Item = (&Expr, &Regex)> {
        self.descendants().filter_map(|expr| match &expr.kind {
            ExprKind::Matches(tested, regex) => Some((&**tested, regex)),
            _ => None,
        })
    }

    /// Whether it is written as a test, and so is true or false for every event. Reading a Boolean field is not a test.
    pub fn is_condition(&self) -> bool {
        use ExprKind::*;
        match &self.kind {
            Not(_) | And(_) | Or(_) | Compare(..) | NegatedTest(_) => true,
            In(..) | InSet(..) | Matches(..) | Like(..) | InNetworks(..) => true,
            Call(function, _) => function.is_test(),
            Constant(_) | Read(..) | List(_) | Default(_) | Arithmetic(..) | Count(_) | Aggregate(..) => false,
        }
    }

    /// About how many bytes it takes, without its compiled regular expressions.
    pub fn memory(&self) -> usize {
        /// An allowance for the cache that a regular expression keeps between searches.
        const SEARCH_CACHE: usize = 16 << 10;
        let owned = |expr: &Expr| match &expr.kind {
            ExprKind::Constant(value) => value.heap_size(),
            ExprKind::InSet(_, set) => set.items().iter().map(|item| 64 + item.heap_size()).sum(),
            ExprKind::InNetworks(_, networks) => networks.memory(),
            ExprKind::Matches(..) => SEARCH_CACHE,
            _ => 0,
        };
        self.descendants().map(|expr| size_of::<Expr>() + owned(expr)).sum()
    }

    pub fn constant(&self) -> Option<&Value<'static>> {
        match &self.kind {
            ExprKind::Constant(value) => Some(value),
            _ => None,
        }
    }
}
