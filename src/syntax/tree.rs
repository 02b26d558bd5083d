//! The syntax tree. It is true to the source: nothing is resolved, literals are still text, and comments are kept.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::Span;
use crate::event::{self, Arithmetic, Comparison};

/// One rule file. A comment can stand between any two tokens, so comments are listed apart, and their spans place them.
#[derive(Debug)]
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
    Input(InputBlock<'s>),
    Event(Path<'s>, Expr<'s>),
    Let(Word<'s>, Expr<'s>),
    Rule(Box<Rule<'s>>),
    Table(Box<Table<'s>>),
    /// A `let` that could not be parsed. Its uses are not further errors.
    BrokenLet(Word<'s>),
}

#[derive(Debug)]
pub struct InputBlock<'s> {
    /// The quoted pattern of the names of the inputs that it is for.
    pub glob: Option<Word<'s>>,
    pub settings: Vec<(Word<'s>, Expr<'s>)>,
}

#[derive(Debug)]
pub struct Rule<'s> {
    pub private: bool,
    pub name: Path<'s>,
    pub key: Vec<KeyPart<'s>>,
    pub pattern: Pattern<'s>,
    pub clauses: Vec<Clause<'s>>,
}

#[derive(Debug)]
pub struct Table<'s> {
    pub name: Path<'s>,
    pub key: Vec<KeyPart<'s>>,
    pub source: TableSource<'s>,
}

/// What follows `from`.
#[derive(Debug)]
pub enum TableSource<'s> {
    /// Its name, in quotes.
    File(Word<'s>),
    /// Each clause comes after its keyword.
    Events { label: Option<Word<'s>>, events: OneOf<'s>, clauses: Vec<(Word<'s>, TableClause<'s>)> },
}

#[derive(Debug)]
pub enum TableClause<'s> {
    Within(Expr<'s>),
    Keep(Word<'s>),
    Unless(OneOf<'s>),
    Emit(Vec<Output<'s>>),
}

#[derive(Debug)]
pub enum KeyPart<'s> {
    Field(Path<'s>),
    /// `name: expression`
    Computed(Word<'s>, Expr<'s>),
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
    Suppress(Box<Suppress<'s>>),
    Emit(Vec<Output<'s>>),
}

/// It has a length, or events that end it, or both.
#[derive(Debug)]
pub struct Suppress<'s> {
    pub until_quiet: bool,
    pub length: Option<Expr<'s>>,
    pub until: Option<OneOf<'s>>,
}

#[derive(Debug)]
pub struct Output<'s> {
    pub name: Option<Word<'s>>,
    pub value: Expr<'s>,
}

impl<'s> Output<'s> {
    /// As it is written, or else the last name in its path.
    pub fn name(&self) -> Option<(&'s str, Span)> {
        match (&self.name, &self.value.kind) {
            (Some(name), _) => Some((name.name(), name.span)),
            (None, ExprKind::Path(path)) => Some((path.names().next_back().unwrap_or(path.head), path.span)),
            (None, _) => None,
        }
    }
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
    Unless(OneOf<'s>),
    Where(Expr<'s>),
}

/// A word such as `within`, and the duration, constant, period or bracketed expression after it.
#[derive(Debug)]
pub struct Timed<'s> {
    pub value: Box<Expr<'s>>,
    pub span: Span,
}

/// The word that says how long a repetition or a `not` lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lasting {
    For,
    Until,
    Per,
    Every,
}

/// The events that a `not`, an `unless` or a `suppress until` names.
#[derive(Debug)]
pub enum OneOf<'s> {
    Atom(Box<Atom<'s>>),
    /// With the span of its brackets. Only atoms joined by `|` are legal.
    Group(Box<Pattern<'s>>, Span),
}

impl OneOf<'_> {
    pub fn span(&self) -> Span {
        match self {
            OneOf::Atom(atom) => atom.span,
            OneOf::Group(_, span) => *span,
        }
    }
}

#[derive(Debug)]
pub struct Step<'s> {
    pub kind: StepKind<'s>,
    pub repeat: Option<Box<Repeat<'s>>>,
    pub lasting: Option<(Lasting, Timed<'s>)>,
    pub span: Span,
}

#[derive(Debug)]
pub enum StepKind<'s> {
    /// With its label.
    Atom(Option<Word<'s>>, Box<Atom<'s>>),
    Group(Box<Pattern<'s>>),
    Not(OneOf<'s>),
    Wait(Timed<'s>),
    WaitUntil(Timed<'s>),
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
    /// The least and the most, each a number or a constant.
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
    /// A call, with `[0]` or `[*]` after it.
    Indexed(Box<Expr<'s>>, PathStep<'s>),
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
    Like { negated: bool, ignores_case: bool },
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
            Number | Duration | Text | ConstantName | Bool(_) | Null => {}
            Path(path) => path.key.iter().for_each(|part| part.walk(visit)),
            Group(only) | Prefixed(_, _, only) | Indexed(only, _) => only.walk(visit),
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
    /// What its first square brackets hold.
    pub key: Box<[Expr<'s>]>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum PathStep<'s> {
    Name(&'s str),
    Index(&'s str),
    /// `[*]`
    Each,
    /// Square brackets around anything else, which only a table takes.
    Key,
}

impl PathStep<'_> {
    /// `None` for `[*]`, for a key, and for an index that is not a whole number.
    pub fn of_field(self) -> Option<event::PathStep> {
        match self {
            PathStep::Name(name) => Some(event::PathStep::Name(name.to_owned())),
            PathStep::Index(digits) => digits.parse().ok().map(event::PathStep::Index),
            PathStep::Each | PathStep::Key => None,
        }
    }
}

impl<'s> Path<'s> {
    pub(super) fn new(head: Word<'s>) -> Path<'s> {
        Path { head: head.name(), rest: smallvec![], key: Box::default(), span: head.span }
    }

    pub(super) fn then(mut self, step: PathStep<'s>, end: u32) -> Path<'s> {
        self.rest.push(step);
        self.span.end = end;
        self
    }

    pub(super) fn indexed(mut self, step: PathStep<'s>, inside: Vec<Expr<'s>>, end: u32) -> Path<'s> {
        if self.key.is_empty() {
            self.key = inside.into();
        }
        self.then(step, end)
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

    pub fn steps(&self) -> impl Iterator<Item = PathStep<'s>> {
        std::iter::once(PathStep::Name(self.head)).chain(self.rest.iter().copied())
    }

    /// `None` if it names no one field.
    pub fn field(&self) -> Option<event::Path> {
        self.steps().map(PathStep::of_field).collect::<Option<_>>().map(event::Path)
    }
}
