//! The syntax tree. It is true to the source: nothing is resolved, literals are still text, and comments are kept.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::Span;
use crate::event::{self, Arithmetic, Comparison};

/// One rule file. Comments can stand between any two tokens, so they are listed beside the items, and placed by their spans.
#[derive(Debug)]
#[cfg_attr(
    not(test),
    expect(dead_code, reason = "for tools that rewrite rule text; the compiler takes one item at a time")
)]
/// One rule file. A comment can stand between any two tokens, so comments are listed apart, and their spans place them.
pub struct File<'s> {
    pub items: Vec<Item<'s>>,
    /// In the order of the text, with those in items that could not be parsed.
    pub comments: Vec<Comment<'s>>,
}

/// From a `#` up to the end of its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comment<'s> {
    /// With the `#`, and without the line end.
    pub text: &'s str,
    pub span: Span,
}

/// One token, as written.
#[derive(Clone, Copy, Debug)]
pub struct Word<'s> {
    pub text: &'s str,
    pub span: Span,
}

impl<'s> Word<'s> {
    /// Without its backticks.
    pub fn name(&self) -> &'s str {
        self.text.trim_matches('`')
    }
}

#[derive(Debug)]
pub struct Item<'s> {
    pub kind: ItemKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum ItemKind<'s> {
    Input(Vec<(Word<'s>, Expr<'s>)>),
    Event(Path<'s>, Expr<'s>),
    Let(Word<'s>, Expr<'s>),
    Rule(Box<Rule<'s>>),
    /// A `let` that could not be parsed. Its uses are not further errors.
    BrokenLet(Word<'s>),
}

#[derive(Debug)]
pub struct Rule<'s> {
    pub private: bool,
    pub name: Path<'s>,
    pub key: Vec<Path<'s>>,
    pub pattern: Pattern<'s>,
    pub clauses: Vec<Clause<'s>>,
}

#[derive(Debug)]
pub struct Clause<'s> {
    pub keyword: Word<'s>,
    pub kind: ClauseKind<'s>,
}

#[derive(Debug)]
pub enum ClauseKind<'s> {
    Select(Word<'s>),
    Report(Word<'s>),
    Suppress { until_quiet: bool, length: Word<'s> },
    Emit(Vec<Output<'s>>),
}

#[derive(Debug)]
pub struct Output<'s> {
    pub name: Option<Word<'s>>,
    pub value: Expr<'s>,
}

#[derive(Debug)]
pub struct Pattern<'s> {
    pub first: Step<'s>,
    pub rest: Vec<(Connective, Box<Step<'s>>)>,
    pub suffixes: Vec<Suffix<'s>>,
}

impl<'s> Pattern<'s> {
    pub fn steps(&self) -> impl Iterator<Item = &Step<'s>> {
        std::iter::once(&self.first).chain(self.rest.iter().map(|(_, step)| &**step))
    }

    /// The steps, without the suffixes.
    pub fn chain_span(&self) -> Span {
        self.first.span.to(self.rest.last().map_or(self.first.span, |(_, last)| last.span))
    }
}

/// The operator between two steps.
#[derive(Clone, Copy, Debug)]
pub struct Connective {
    pub kind: ConnectiveKind,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectiveKind {
    /// `->`
    Then,
    /// `;`
    StrictlyThen,
    /// `|`
    Either,
    /// `&`
    Both,
}

#[derive(Debug)]
pub enum Suffix<'s> {
    Within(Timed<'s>),
    Unless(Box<Atom<'s>>),
    Where(Expr<'s>),
}

/// `within`, `wait` or `for`, and its duration.
#[derive(Clone, Copy, Debug)]
pub struct Timed<'s> {
    pub length: Word<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Step<'s> {
    pub kind: StepKind<'s>,
    pub repeat: Option<Box<Repeat<'s>>>,
    /// `for 5m`
    pub lasting: Option<Timed<'s>>,
    pub span: Span,
}

#[derive(Debug)]
pub enum StepKind<'s> {
    /// With its label.
    Atom(Option<Word<'s>>, Box<Atom<'s>>),
    Group(Box<Pattern<'s>>),
    Not(Box<Atom<'s>>),
    Wait(Timed<'s>),
}

#[derive(Debug)]
pub struct Atom<'s> {
    /// `None` is `any`.
    pub name: Option<Path<'s>>,
    pub condition: Option<Expr<'s>>,
    pub span: Span,
}

#[derive(Debug)]
pub struct Repeat<'s> {
    pub kind: RepeatKind<'s>,
    pub span: Span,
}

#[derive(Debug)]
pub enum RepeatKind<'s> {
    Star,
    Plus,
    Optional,
    /// The least and the most.
    Counted(Word<'s>, Option<Word<'s>>),
}

#[derive(Debug)]
pub struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
}

/// The spelling of a number, duration, text or constant is the text of its span.
#[derive(Debug)]
pub enum ExprKind<'s> {
    Number,
    Duration,
    Text,
    ConstantName,
    Bool(bool),
    Null,
    Path(Path<'s>),
    Call(Box<Path<'s>>, Vec<Expr<'s>>),
    List(Vec<Expr<'s>>),
    Group(Box<Expr<'s>>),
    /// With the number of times that the prefix is written.
    Prefixed(Prefix, u32, Box<Expr<'s>>),
    And(Vec<Expr<'s>>),
    Or(Vec<Expr<'s>>),
    Test(Test, Box<Expr<'s>>, Box<Expr<'s>>),
    Default(Vec<Expr<'s>>),
    Arithmetic(Box<Expr<'s>>, Vec<(Arithmetic, Expr<'s>)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Not,
    Minus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Compare(Comparison),
    In { negated: bool },
    Matches { negated: bool },
    Like { negated: bool },
}

impl<'s> Expr<'s> {
    pub(super) fn prefixed(self, prefix: Prefix, span: Span) -> Expr<'s> {
        let kind = match self.kind {
            ExprKind::Prefixed(inner, times, operand) if inner == prefix => {
                ExprKind::Prefixed(prefix, times + 1, operand)
            }
            _ => ExprKind::Prefixed(prefix, 1, Box::new(self)),
        };
        Expr { kind, span }
    }

    /// Visits this expression and all those inside it.
    pub fn walk(&self, visit: &mut impl FnMut(&Expr<'s>)) {
        use ExprKind::*;
        visit(self);
        match &self.kind {
            Number | Duration | Text | ConstantName | Bool(_) | Null | Path(_) => {}
            Group(only) | Prefixed(_, _, only) => only.walk(visit),
            Test(_, left, right) => {
                left.walk(visit);
                right.walk(visit);
            }
            Call(_, all) | List(all) | And(all) | Or(all) | Default(all) => {
                for one in all {
                    one.walk(visit);
                }
            }
            Arithmetic(first, terms) => {
                first.walk(visit);
                for (_, term) in terms {
                    term.walk(visit);
                }
            }
        }
    }
}

pub(super) fn prepend<T>(first: T, mut rest: Vec<T>) -> Vec<T> {
    rest.insert(0, first);
    rest
}

/// A field's path, or the dotted name of a type.
#[derive(Debug)]
pub struct Path<'s> {
    pub head: &'s str,
    pub rest: SmallVec<[PathStep<'s>; 1]>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum PathStep<'s> {
    Name(&'s str),
    Index(&'s str),
}

impl<'s> Path<'s> {
    pub(super) fn new(head: Word<'s>) -> Path<'s> {
        Path { head: head.name(), rest: smallvec![], span: head.span }
    }

    pub(super) fn then(mut self, step: PathStep<'s>, end: u32) -> Path<'s> {
        self.rest.push(step);
        self.span.end = end;
        self
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &'s str> {
        let name = |step: &PathStep<'s>| if let PathStep::Name(name) = *step { Some(name) } else { None };
        std::iter::once(self.head).chain(self.rest.iter().filter_map(name))
    }

    pub fn dotted(&self) -> Cow<'s, str> {
        if self.rest.is_empty() { self.head.into() } else { self.names().collect::<Vec<_>>().join(".").into() }
    }

    /// Whether a dot follows the head, which may then be a label.
    pub fn is_dotted(&self) -> bool {
        matches!(self.rest.first(), Some(PathStep::Name(_)))
    }

    /// The field that this names once `skipped` steps are left out. `None` if an index is not a whole number.
    pub fn field(&self, skipped: usize) -> Option<event::Path> {
        let steps = std::iter::once(PathStep::Name(self.head)).chain(self.rest.iter().copied()).skip(skipped);
        let steps = steps.map(|step| match step {
            PathStep::Name(name) => Some(event::PathStep::Name(name.to_owned())),
            PathStep::Index(digits) => digits.parse().ok().map(event::PathStep::Index),
        });
        steps.collect::<Option<_>>().map(event::Path)
    }
}
