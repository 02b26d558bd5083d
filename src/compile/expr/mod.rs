//! Checked expressions: names resolved, constants inlined, regular expressions compiled.

mod aggregate;
mod evaluate;
mod function;
mod meter;
mod regex;
mod set;
#[cfg(test)]
mod tests;
pub mod wildcard;

use std::sync::Arc;

pub use aggregate::{Aggregate, Summary};
pub use function::Function;
pub use meter::Meter;
pub use regex::{Regex, RegexError, RegexMemory};
pub use set::{ConstantSet, Networks};

use super::rule::LabelId;
use crate::event::{Arithmetic, Comparison, Event, FieldId, Value};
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
    Fails(Box<Expr>),
    /// `a ?? b ?? c`.
    Default(Vec<Expr>),
    /// `a + b - c`, from left to right.
    Arithmetic(Box<Expr>, Vec<(Arithmetic, Expr)>),
    Call(Function, Vec<Expr>),
    /// `count(a)`: how many events carry the label.
    Count(LabelId),
    /// The operand, for each event that carries the label, summarised.
    Aggregate(Aggregate, LabelId, Box<Expr>),
}

/// Whose field an expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    This,
    Prev,
    Label(LabelId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Time,
    Began,
    Field(FieldId),
}

/// The events that an expression can see.
pub trait Scope {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_>;

    fn count(&self, _label: LabelId) -> usize {
        0
    }

    /// Calls `visit` for each event with the label, oldest first, in a scope where the label
    /// means that event.
    fn each(&self, _label: LabelId, _visit: &mut dyn FnMut(&dyn Scope)) {}

    /// What counts the work of evaluating, if anything does.
    #[inline]
    fn meter(&self) -> Option<&Meter> {
        None
    }

    /// Says whether the work may go on. `steps` is called only if there is a meter.
    #[inline]
    fn spend(&self, steps: &dyn Fn() -> usize) -> bool {
        self.meter().is_none_or(|meter| meter.spend(steps()))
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

impl Expr {
    /// The direct operands, in the order of the text.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = &Expr> {
        use ExprKind::*;
        let (first, others, terms): (Option<&Expr>, &[Expr], &[(_, Expr)]) = match &self.kind {
            Constant(_) | Read(..) | Count(_) => (None, &[], &[]),
            Not(only) | Fails(only) | InSet(only, _) | Matches(only, _) | InNetworks(only, _) => (Some(only), &[], &[]),
            Aggregate(_, _, only) => (Some(only), &[], &[]),
            Compare(_, left, right) | In(left, right) | Like(left, right) => {
                (Some(left), std::slice::from_ref(right), &[])
            }
            List(all) | And(all) | Or(all) | Default(all) | Call(_, all) => (None, all, &[]),
            Arithmetic(first, terms) => (Some(first), &[], terms),
        };
        first.into_iter().chain(others).chain(terms.iter().map(|(_, term)| term))
    }

    /// This expression and all those inside it, in the order of the text.
    pub fn descendants(&self) -> impl Iterator<Item = &Expr> {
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

    /// Whether it is written as a test, so that it is true or false for every event. A field that holds a truth is not.
    pub fn is_condition(&self) -> bool {
        use ExprKind::*;
        match &self.kind {
            Not(_) | And(_) | Or(_) | Compare(..) | Fails(_) => true,
            In(..) | InSet(..) | Matches(..) | Like(..) | InNetworks(..) => true,
            Call(function, _) => function.is_test(),
            Constant(_) | Read(..) | List(_) | Default(_) | Arithmetic(..) | Count(_) | Aggregate(..) => false,
        }
    }

    /// About how many bytes it takes, but for its compiled regular expressions.
    pub fn memory(&self) -> usize {
        /// An allowance for what a search keeps from one text to the next.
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
