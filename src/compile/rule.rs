//! Rules that have passed the checker, with their names resolved.

use super::expr::Expr;
pub use super::ids::{AtomId, ConditionId, LabelId};
use super::settings::InputSettings;
use super::{Edition, RuleId};
use crate::event::{FieldId, Nanos, Schema, TypeId};
use crate::syntax::Span;

#[derive(Debug)]
pub struct RuleSet {
    /// In running order: each after those that it reads, otherwise as written.
    pub rules: Vec<Rule>,
    pub declarations: Vec<Declaration>,
    pub input: InputSettings,
    pub schema: Schema,
}

impl RuleSet {
    /// The types that its rules and declarations make.
    pub fn defined_names(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| &*rule.name).chain(self.declarations.iter().map(|declaration| &*declaration.name))
    }
}

/// `event Name where COND`.
#[derive(Debug)]
pub struct Declaration {
    pub name: String,
    pub kind: TypeId,
    pub condition: Expr,
}

#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub name_span: Span,
    pub span: Span,
    /// The type of its detections.
    pub kind: TypeId,
    pub private: bool,
    pub key: Vec<FieldId>,
    pub look_behinds: Vec<LookBehind>,
    /// Without the look-behinds.
    pub pattern: Pattern,
    pub atoms: Vec<Atom>,
    /// The `where` conditions.
    pub conditions: Vec<Expr>,
    pub labels: Vec<String>,
    pub select: Select,
    pub report: Report,
    pub suppress: Option<Suppress>,
    pub emit: Vec<(String, Expr)>,
    /// Present if it is an earlier version. Its spans are then in that edition's text.
    pub edition: Option<Edition>,
    /// The other versions of it that have the same key, the oldest first.
    pub other_versions: Vec<RuleId>,
}

impl Rule {
    pub fn is_current(&self) -> bool {
        self.edition.is_none()
    }

    pub fn types_read<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a str> {
        self.atoms.iter().filter_map(|atom| schema.type_name(atom.kind?))
    }

    /// The conditions of its atoms, such as `v > 1` in `A(v > 1)`.
    pub fn atom_conditions(&self) -> impl Iterator<Item = &Expr> {
        self.atoms.iter().filter_map(|atom| atom.condition.as_ref())
    }

    /// Its `where` conditions and emitted values, which are evaluated on events already taken.
    pub fn result_expressions(&self) -> impl Iterator<Item = &Expr> {
        self.conditions.iter().chain(self.emit.iter().map(|(_, value)| value))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.atom_conditions().chain(self.result_expressions())
    }
}

/// A test of one event: `label: Type(condition)`.
#[derive(Debug)]
pub struct Atom {
    pub label: Option<LabelId>,
    /// `None` is `any`.
    pub kind: Option<TypeId>,
    pub condition: Option<Expr>,
    pub span: Span,
}

/// A `not` at the start of a pattern: no such event may have come shortly before the match.
#[derive(Debug)]
pub struct LookBehind {
    pub atom: AtomId,
    /// `None` is for ever.
    pub reach: Option<Nanos>,
}

/// A duration, and the words that gave it: `within 5m`.
#[derive(Clone, Copy, Debug)]
pub struct Duration {
    pub nanos: Nanos,
    pub span: Span,
}

/// `P+ for 5m` is `Both[Within(P+), Wait]`, and `not N for 5m` is `Unless(Wait, N)`.
#[derive(Debug)]
pub enum Pattern {
    Atom(AtomId),
    Chain(Vec<Link>),
    Either(Vec<Pattern>),
    Both(Vec<Pattern>),
    Repeat {
        body: Box<Pattern>,
        least: u32,
        most: Option<u32>,
    },
    Wait(Duration),
    /// A bare `not`, which lasts until the next step.
    Not(AtomId),
    Within(Box<Pattern>, Duration),
    Unless(Box<Pattern>, AtomId),
    Where(Box<Pattern>, ConditionId),
}

impl Pattern {
    /// The patterns directly inside this one.
    pub fn parts(&self) -> impl Iterator<Item = &Pattern> {
        let mut links: &[Link] = &[];
        let mut others: &[Pattern] = &[];
        match self {
            Pattern::Atom(_) | Pattern::Wait(_) | Pattern::Not(_) => {}
            Pattern::Chain(chain) => links = chain,
            Pattern::Either(parts) | Pattern::Both(parts) => others = parts,
            Pattern::Repeat { body, .. }
            | Pattern::Within(body, _)
            | Pattern::Unless(body, _)
            | Pattern::Where(body, _) => others = std::slice::from_ref(body),
        }
        links.iter().map(|link| &link.step).chain(others)
    }

    /// Visits this pattern and all those inside it.
    pub fn walk<'p>(&'p self, visit: &mut impl FnMut(&'p Pattern)) {
        visit(self);
        for part in self.parts() {
            part.walk(visit);
        }
    }
}

/// One step of a chain.
#[derive(Debug)]
pub struct Link {
    /// Joined to the step before by `;`, not `->`.
    pub strong: bool,
    pub step: Pattern,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Select {
    #[default]
    Next,
    Strict,
    Any,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Report {
    #[default]
    Disjoint,
    Serial,
    Each,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suppress {
    pub nanos: Nanos,
    pub until_quiet: bool,
}
