//! Rules that have passed the checker, with their names resolved.

use super::expr::{Attribute, Expr, Scope, Subject, TableName};
pub use super::ids::{AtomId, ConditionId, LabelId, LimitId};
use super::settings::{InputSettings, NamedInput};
use super::table::{Table, TableFile, TablePlan};
use super::{Edition, RuleId};
use crate::event::time::{Period, Zone};
use crate::event::{FieldId, Nanos, Path, Schema, TypeId, Value};
use crate::syntax::Span;

#[derive(Debug)]
pub struct RuleSet {
    /// In running order: each after those that it reads, otherwise as written.
    pub rules: Vec<Rule>,
    pub declarations: Vec<Declaration>,
    pub input: InputSettings,
    pub named_inputs: Vec<NamedInput>,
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

/// A table is one too, since it runs among the rules as a private rule would.
#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub name_span: Span,
    pub span: Span,
    /// The type of its detections.
    pub kind: TypeId,
    pub private: bool,
    pub key: Vec<KeyPart>,
    pub look_behinds: Vec<LookBehind>,
    /// Without the look-behinds.
    pub pattern: Pattern,
    /// Those of the pattern, then those of `suppress until`.
    pub atoms: Vec<Atom>,
    /// The `where` conditions.
    pub conditions: Vec<Expr>,
    pub limits: Vec<Limit>,
    /// Present if its first step has `per`.
    pub period: Option<Period>,
    /// Its last step has `every`.
    pub reminds: bool,
    /// The input's, in which its periods and deadlines are read.
    pub zone: Zone,
    pub labels: Vec<String>,
    pub select: Select,
    pub report: Report,
    pub suppress: Option<Suppress>,
    pub emit: Vec<(String, Expr)>,
    /// Present for a table. It then has no attempts, and its pattern is just the choice of the events that it takes.
    pub table: Option<Box<Table>>,
    /// The tables that it looks up, once each.
    pub looked_up: Vec<TypeId>,
    /// Present if it is an earlier version. Its spans are then in that edition's text.
    pub edition: Option<Edition>,
    /// The other versions of it that have the same key, the oldest first.
    pub other_versions: Vec<RuleId>,
    /// Those of them that also have the same `suppress`.
    pub suppressing_alike: Vec<RuleId>,
}

impl Rule {
    pub fn is_current(&self) -> bool {
        self.edition.is_none()
    }

    pub fn is_table(&self) -> bool {
        self.table.is_some()
    }

    pub fn table_file(&self) -> Option<&TableFile> {
        if let Table::File(file) = self.table.as_deref()? { Some(file) } else { None }
    }

    #[inline]
    pub fn table_plan(&self) -> Option<&TablePlan> {
        if let Table::Events(plan) = self.table.as_deref()? { Some(plan) } else { None }
    }

    /// The types that its atoms name, and the tables that it looks up.
    pub fn kinds_read(&self) -> impl Iterator<Item = TypeId> {
        self.atoms.iter().filter_map(|atom| atom.kind).chain(self.looked_up.iter().copied())
    }

    pub fn types_read<'a>(&'a self, schema: &'a Schema) -> impl Iterator<Item = &'a str> {
        self.kinds_read().filter_map(|kind| schema.type_name(kind))
    }

    pub fn lookups(&self) -> impl Iterator<Item = (&TableName, &Expr)> {
        self.expressions().filter(|_| !self.looked_up.is_empty()).flat_map(Expr::lookups)
    }

    /// The conditions of its atoms, such as `v > 1` in `A(v > 1)`.
    pub fn atom_conditions(&self) -> impl Iterator<Item = &Expr> {
        self.atoms.iter().filter_map(|atom| atom.condition.as_ref())
    }

    /// Its `where` conditions, limits and emitted values, which are evaluated on events already taken.
    pub fn result_expressions(&self) -> impl Iterator<Item = &Expr> {
        let limits = self.limits.iter().filter_map(Limit::expression);
        self.conditions.iter().chain(limits).chain(self.emit.iter().map(|(_, value)| value))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let of_key = self.key.iter().filter_map(KeyPart::expression);
        of_key.chain(self.atom_conditions()).chain(self.result_expressions())
    }

    /// The most that a duration can be. `None` if events decide that.
    pub fn longest(&self, duration: Duration) -> Option<Nanos> {
        match duration.length {
            Length::Fixed(nanos) => Some(nanos),
            Length::Limit(id) => match self.limits[id].kind {
                LimitKind::Period(period) => Some(period.longest(&self.zone)),
                LimitKind::Seconds(_) | LimitKind::Instant(_) => None,
            },
        }
    }
}

#[derive(Debug)]
pub enum KeyPart {
    Field(FieldId),
    /// `name: expression`. The expression reads only the event.
    Computed(Box<(String, Expr)>),
}

impl KeyPart {
    /// Where a detection has it.
    pub fn path(&self, schema: &Schema) -> Path {
        match self {
            KeyPart::Field(field) => schema.paths()[field.index()].clone(),
            KeyPart::Computed(computed) => Path::name(&computed.0),
        }
    }

    pub fn expression(&self) -> Option<&Expr> {
        if let KeyPart::Computed(computed) = self { Some(&computed.1) } else { None }
    }

    /// The fields that it is made of.
    pub fn fields(&self) -> Vec<FieldId> {
        match self {
            KeyPart::Field(field) => vec![*field],
            KeyPart::Computed(computed) => computed.1.reads().fields().map(|read| read.field).collect(),
        }
    }

    #[inline]
    pub fn value<'a>(&'a self, scope: &'a impl Scope) -> Value<'a> {
        match self {
            KeyPart::Field(field) => scope.read(Subject::This, Attribute::Field(*field)),
            KeyPart::Computed(computed) => computed.1.value(scope),
        }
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

/// The atoms that one `not`, `unless` or `suppress until` names. They are numbered one after another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AtomRange {
    pub first: AtomId,
    pub count: u32,
}

impl AtomRange {
    pub fn iter(self) -> impl Iterator<Item = AtomId> {
        (self.first.0..self.first.0 + self.count).map(AtomId)
    }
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
    pub length: Length,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Length {
    Fixed(Nanos),
    Limit(LimitId),
}

/// The end of a timer or a window that is worked out as its step is entered.
#[derive(Debug)]
pub struct Limit {
    pub kind: LimitKind,
    /// As written, with its word: `until (o.due)`.
    pub text: String,
}

#[derive(Debug)]
pub enum LimitKind {
    Seconds(Expr),
    Instant(Expr),
    /// The end of the period that the attempt's first event is in.
    Period(Period),
}

impl Limit {
    /// A limit ends here at the latest, which leaves saved state room to add to it.
    const LATEST: Nanos = Nanos::MAX - (1 << 41);

    pub fn expression(&self) -> Option<&Expr> {
        match &self.kind {
            LimitKind::Seconds(expr) | LimitKind::Instant(expr) => Some(expr),
            LimitKind::Period(_) => None,
        }
    }

    /// When it ends, for a step that is entered `now`. It fails with the value that it could make nothing of.
    #[inline]
    pub fn due<'a>(&'a self, now: Nanos, zone: &Zone, scope: &'a impl Scope) -> Result<Nanos, Value<'a>> {
        let due = match &self.kind {
            LimitKind::Seconds(expr) => {
                let value = expr.value(scope);
                value.nanos().ok_or(value)?.saturating_add(now.into())
            }
            LimitKind::Instant(expr) => {
                let value = expr.value(scope);
                value.instant(zone).ok_or(value)?
            }
            LimitKind::Period(period) => match scope.read(Subject::This, Attribute::Began) {
                Value::Time(began) => period.end_for(began, now, zone).into(),
                other => return Err(other),
            },
        };
        Ok(due.min(Limit::LATEST.into()).max(now.into()) as Nanos)
    }
}

/// `P+ for 5m` is `Both[Within(P+), Wait]`, `not N for 5m` is `Unless(Wait, N)`, and `not N every 5m` repeats that.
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
    Not(AtomRange),
    Within(Box<Pattern>, Duration),
    Unless(Box<Pattern>, AtomRange),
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

    /// The repetition and the duration, if this is what `P+ for 5m` expands to.
    pub fn as_collection(&self) -> Option<(&Pattern, Duration)> {
        let Pattern::Both(sides) = self else { return None };
        match &sides[..] {
            [Pattern::Within(body, window), Pattern::Wait(timer)] if window.span == timer.span => Some((body, *timer)),
            _ => None,
        }
    }

    /// What is left without the `within`, `unless` and `where` around it.
    pub fn without_suffixes(&self) -> &Pattern {
        match self {
            Pattern::Within(body, _) | Pattern::Unless(body, _) | Pattern::Where(body, _) => body.without_suffixes(),
            _ => self,
        }
    }

    /// The step that comes before all others, without its suffixes.
    pub fn first_step(&self) -> &Pattern {
        match self.without_suffixes() {
            Pattern::Chain(links) if let Some(link) = links.first() => link.step.first_step(),
            only => only,
        }
    }

    pub fn last_step(&self) -> &Pattern {
        match self.without_suffixes() {
            Pattern::Chain(links) if let Some(link) = links.last() => link.step.last_step(),
            only => only,
        }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Suppress {
    /// `None` if only an event ends it.
    pub nanos: Option<Nanos>,
    pub until_quiet: bool,
    /// The events that end it. There may be none.
    pub rearm: AtomRange,
}
