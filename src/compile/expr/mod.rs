//! Checked expressions: names resolved, constants inlined, regular expressions compiled.

use std::sync::Arc;

use super::rule::LabelId;
use crate::event::{Arithmetic, Comparison, FieldId, Value};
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
    Matches(Box<Expr>, Regex),
    Default(Box<Expr>, Box<Expr>),
    Arithmetic(Arithmetic, Box<Expr>, Box<Expr>),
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Aggregate {
    Count,
    Distinct,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
    List,
    Set,
}

/// A compiled regular expression whose `\d \w \s \b` are ASCII.
#[derive(Clone, Debug)]
pub struct Regex {
    pub hir: Arc<regex_syntax::hir::Hir>,
    pub compiled: Arc<regex_automata::meta::Regex>,
}

/// The events that an expression can see.
pub trait Scope {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_>;

    fn count(&self, label: LabelId) -> usize;

    /// Calls `visit` for each event with the label, oldest first, in a scope where the label
    /// means that event.
    fn each(&self, label: LabelId, visit: &mut dyn FnMut(&dyn Scope));
}
