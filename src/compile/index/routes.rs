//! The parts of a condition that an index can test.

use smallvec::SmallVec;

use crate::compile::expr::{Attribute, Expr, ExprKind, Function, Subject};
use crate::compile::rule::LabelId;
use crate::event::{Comparison, FieldId, Value};

/// How far `and` may multiply alternatives, unless one side has more already.
const MOST_ROUTES: usize = 64;
const MOST_STEPS: usize = 6;

/// An event that satisfies the condition follows at least one of these.
#[derive(Clone, Debug)]
pub struct Routes(Vec<Route>);

#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    pub steps: SmallVec<[Step; 1]>,
    pub range: Option<Range>,
    /// An event that follows it satisfies the condition.
    pub is_exact: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Step {
    Equal(FieldId, Value<'static>),
    Prefix(FieldId, Box<str>),
}

/// With both its ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub field: FieldId,
    pub low: f64,
    pub high: f64,
}

impl Routes {
    /// For no condition at all.
    pub fn open() -> Routes {
        Routes(vec![Route::default()])
    }

    /// Whether an index can always say for certain if the condition holds. At the end of a range it cannot.
    pub fn is_sure(&self) -> bool {
        self.0.iter().all(|route| route.is_exact && route.range.is_none())
    }

    /// Whether some route has no test at all.
    pub fn is_open(&self) -> bool {
        self.0.iter().any(Route::is_empty)
    }

    /// `own` is the label, if any, by which the condition may name the event under test.
    pub fn of(condition: &Expr, own: Option<LabelId>) -> Routes {
        Routes::renumbered(condition, own, &|field| field)
    }

    /// For an index whose events have each of the condition's fields in another cell.
    pub fn renumbered(condition: &Expr, own: Option<LabelId>, cell: &dyn Fn(FieldId) -> FieldId) -> Routes {
        let field = |expr: &Expr| match expr.kind {
            ExprKind::Read(subject, Attribute::Field(field))
                if subject == Subject::This || Some(subject) == own.map(Subject::Label) =>
            {
                Some(cell(field))
            }
            _ => None,
        };
        Routes::within(condition, &field).unwrap_or_else(Routes::open)
    }

    /// For a field that is `like` one of the patterns.
    pub fn of_wildcards<'p>(field: FieldId, patterns: impl IntoIterator<Item = &'p str>) -> Routes {
        Routes(patterns.into_iter().map(|pattern| Route::like(field, pattern)).collect())
    }

    /// Whether every route has a test for equality.
    pub fn require_equality(&self) -> bool {
        self.0.iter().all(|route| route.steps.iter().any(|step| matches!(step, Step::Equal(..))))
    }

    /// About how many bytes they add to an index. Each test after a route's first may need a table of its own.
    pub fn memory(&self) -> usize {
        let of_route = |route: &Route| {
            let tests = route.steps.len() + usize::from(route.range.is_some());
            200 + 800 * tests.saturating_sub(1)
        };
        self.0.iter().map(of_route).sum()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.iter()
    }

    /// `None` if an index is of no help.
    fn within(condition: &Expr, field: &dyn Fn(&Expr) -> Option<FieldId>) -> Option<Routes> {
        let text = |expr: &Expr| Some(expr.constant()?.text()?.into_owned());
        let route = match &condition.kind {
            ExprKind::And(parts) => return Routes::all(parts, field),
            ExprKind::Or(parts) => {
                let each: Option<Vec<_>> = parts.iter().map(|part| Routes::within(part, field)).collect();
                return Some(Routes(each?.into_iter().flat_map(|routes| routes.0).collect()));
            }
            ExprKind::InSet(tested, set) => {
                let field = field(tested)?;
                let each = set.items().iter().map(|item| Route::step(Step::Equal(field, item.clone())));
                return Some(Routes(each.collect()));
            }
            ExprKind::Compare(comparison, left, right) => match (field(left), field(right)) {
                (Some(field), None) => Route::compare(field, *comparison, right.constant()?)?,
                (None, Some(field)) => Route::compare(field, mirrored(*comparison), left.constant()?)?,
                _ => return None,
            },
            ExprKind::Like(tested, pattern) => Route::like(field(tested)?, &text(pattern)?),
            ExprKind::Call(Function::StartsWith, arguments) => {
                Route::step(Step::Prefix(field(&arguments[0])?, text(&arguments[1])?.into()))
            }
            _ => return None,
        };
        (!route.is_empty()).then(|| Routes(vec![route]))
    }

    fn all(parts: &[Expr], field: &dyn Fn(&Expr) -> Option<FieldId>) -> Option<Routes> {
        let mut joined = vec![Route { is_exact: true, ..Route::default() }];
        for part in parts {
            let fits = |more: &Routes| joined.len() * more.0.len() <= MOST_ROUTES.max(joined.len()).max(more.0.len());
            match Routes::within(part, field).filter(fits) {
                Some(more) => joined = joined.iter().flat_map(|a| more.iter().map(move |b| a.and(b))).collect(),
                None => joined.iter_mut().for_each(|route| route.is_exact = false),
            }
        }
        (!joined.iter().any(Route::is_empty)).then_some(Routes(joined))
    }
}

fn mirrored(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Less => Comparison::Greater,
        Comparison::LessOrEqual => Comparison::GreaterOrEqual,
        Comparison::Greater => Comparison::Less,
        Comparison::GreaterOrEqual => Comparison::LessOrEqual,
        Comparison::Equal | Comparison::NotEqual => comparison,
    }
}

impl Route {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.range.is_none()
    }

    fn step(step: Step) -> Route {
        Route { steps: [step].into(), range: None, is_exact: true }
    }

    fn compare(field: FieldId, comparison: Comparison, constant: &Value<'static>) -> Option<Route> {
        // Text is ordered as a number against some values, and as text against others.
        let bound = || Some(constant.number().filter(|_| !matches!(constant, Value::Text(_)))?.to_f64());
        let (low, high) = match comparison {
            Comparison::Equal => return Some(Route::step(Step::Equal(field, constant.clone()))),
            Comparison::NotEqual => return None,
            Comparison::Less | Comparison::LessOrEqual => (f64::NEG_INFINITY, bound()?),
            Comparison::Greater | Comparison::GreaterOrEqual => (bound()?, f64::INFINITY),
        };
        Some(Route { steps: SmallVec::new(), range: Some(Range { field, low, high }), is_exact: true })
    }

    fn like(field: FieldId, pattern: &str) -> Route {
        let (prefix, rest) = pattern.split_at(pattern.find(['*', '?']).unwrap_or(pattern.len()));
        match rest {
            _ if prefix.is_empty() => Route::default(),
            // A number is `like` its own spelling only, but equals other spellings too.
            "" if !prefix.starts_with(|first: char| first.is_ascii_digit() || first == '-') => {
                Route::step(Step::Equal(field, Value::Text(prefix.to_owned().into())))
            }
            _ => Route { is_exact: rest == "*", ..Route::step(Step::Prefix(field, prefix.into())) },
        }
    }

    fn and(&self, other: &Route) -> Route {
        let mut steps: SmallVec<_> = self.steps.iter().chain(&other.steps).cloned().collect();
        // One order for all conditions, so that their paths are shared.
        steps.sort_by_key(|step| match step {
            Step::Equal(field, _) => (false, *field),
            Step::Prefix(field, _) => (true, *field),
        });
        let mut is_exact = self.is_exact && other.is_exact && steps.len() <= MOST_STEPS;
        steps.truncate(MOST_STEPS);
        let range = match (self.range, other.range) {
            (Some(a), Some(b)) if a.field == b.field => {
                Some(Range { low: a.low.max(b.low), high: a.high.min(b.high), ..a })
            }
            (Some(first), Some(_)) => {
                is_exact = false;
                Some(first)
            }
            (a, b) => a.or(b),
        };
        Route { steps, range, is_exact }
    }
}
