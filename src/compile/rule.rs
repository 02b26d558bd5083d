//! Checked rules: what is left of the text once every refusal has been made.

use super::expr::Expr;
use super::settings::InputSettings;
use crate::event::{FieldId, Nanos, Schema, TypeId};
use crate::syntax::Span;

/// An index into [`Rule::atoms`], which are in the order of the text.
pub type AtomId = u32;
/// An index into [`Rule::conditions`].
pub type ConditionId = u32;
/// An index into [`Rule::labels`].
pub type LabelId = u32;

#[derive(Debug)]
pub struct RuleSet {
    /// In running order: each after those that it reads, otherwise as written.
    pub rules: Vec<Rule>,
    pub declarations: Vec<Declaration>,
    pub input: InputSettings,
    pub schema: Schema,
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
}

#[derive(Debug)]
pub struct Atom {
    pub label: Option<LabelId>,
    /// `None` is `any`.
    pub kind: Option<TypeId>,
    pub condition: Option<Expr>,
    pub span: Span,
}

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

#[derive(Clone, Copy, Debug)]
pub struct Suppress {
    pub nanos: Nanos,
    pub until_quiet: bool,
}
