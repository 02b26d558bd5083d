//! Rewrites a condition as alternatives that an index can test, leaving out the parts that it cannot.

use smallvec::SmallVec;

use super::required_literals::RequiredLiterals;
use crate::compile::expr::wildcard::Case;
use crate::compile::expr::{Attribute, Expr, ExprKind, Function, Subject};
use crate::compile::rule::LabelId;
use crate::event::time::may_be_iso;
use crate::event::{Comparison, FieldId, Number, Value};

/// The most routes that an `and` of alternatives may multiply out to, unless one of its parts has more already.
const MOST_ROUTES: usize = 64;
const MOST_TESTS: usize = 6;

/// An event that satisfies the condition follows at least one of these.
#[derive(Clone, Debug)]
pub struct Routes {
    routes: Vec<Route>,
    /// It has these too, whichever route it follows.
    pub(super) literals: RequiredLiterals,
}

/// Tests that must all hold: some by hash lookup, and at most one by numeric range.
#[derive(Clone, Debug, Default)]
pub(super) struct Route {
    pub tests: SmallVec<[KeyTest; 1]>,
    pub range: Option<Range>,
    /// An event that follows it satisfies the condition.
    pub is_exact: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum KeyTest {
    Equal(FieldId, Value<'static>),
    Prefix(FieldId, Box<str>),
}

/// Both ends are included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub field: FieldId,
    pub low: f64,
    pub high: f64,
}

impl Routes {
    fn new(routes: Vec<Route>) -> Routes {
        Routes { routes, literals: RequiredLiterals::default() }
    }

    /// For no condition at all.
    pub fn open() -> Routes {
        Routes::new(vec![Route::default()])
    }

    /// Whether the index always knows if the condition holds. It does not for a number at the end of a range.
    pub fn are_conclusive(&self) -> bool {
        self.routes.iter().all(|route| route.is_exact && route.range.is_none())
    }

    /// Whether some route has no test at all.
    pub(super) fn is_open(&self) -> bool {
        self.routes.iter().any(Route::is_empty)
    }

    /// Whether an index can rule out any event.
    pub fn are_of_use(&self) -> bool {
        !self.is_open() || !self.literals.clauses.is_empty()
    }

    pub fn without_literals(self) -> Routes {
        Routes::new(self.routes)
    }

    /// `own` is the label, if any, by which the condition may name the event under test.
    pub fn of(condition: &Expr, own: Option<LabelId>) -> Routes {
        Routes::renumbered(condition, own, &|field| field)
    }

    /// For an index whose events have each of the condition's fields in another cell.
    pub fn renumbered(condition: &Expr, own: Option<LabelId>, cell: &dyn Fn(FieldId) -> FieldId) -> Routes {
        let field = |expr: &Expr| match expr.unnamed().kind {
            ExprKind::Read(subject, Attribute::Field(field))
                if subject == Subject::This || Some(subject) == own.map(Subject::Label) =>
            {
                Some(cell(field))
            }
            _ => None,
        };
        let routes = Routes::extract(condition, &field).unwrap_or_else(Routes::open);
        if routes.iter().all(|route| route.is_exact) {
            routes
        } else {
            Routes { literals: RequiredLiterals::of(condition, &field), ..routes }
        }
    }

    /// For a field that is `like` one of the patterns.
    pub fn of_wildcards<'p>(field: FieldId, patterns: impl IntoIterator<Item = &'p str>) -> Routes {
        Routes::new(patterns.into_iter().map(|pattern| Route::like(field, pattern)).collect())
    }

    /// Whether every route has a test for equality.
    pub fn require_equality(&self) -> bool {
        self.routes.iter().all(|route| route.tests.iter().any(|test| matches!(test, KeyTest::Equal(..))))
    }

    /// For each route, the values that its fields must equal.
    #[cfg(feature = "server")]
    pub fn equalities(&self) -> Vec<Vec<(FieldId, Value<'static>)>> {
        let equality = |test: &KeyTest| match test {
            KeyTest::Equal(field, value) => Some((*field, value.clone())),
            KeyTest::Prefix(..) => None,
        };
        self.routes.iter().map(|route| route.tests.iter().filter_map(equality).collect()).collect()
    }

    /// About how many bytes they add to an index. Each test after a route's first may need a table of its own.
    pub fn memory(&self) -> usize {
        let of_route = |route: &Route| {
            let tests = route.tests.len() + usize::from(route.range.is_some());
            200 + 800 * tests.saturating_sub(1)
        };
        let of_literals: usize = self.literals.literals().map(|literal| 200 + 100 * literal.text.len()).sum();
        self.routes.iter().map(of_route).sum::<usize>() + of_literals
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter()
    }

    /// `None` if an index is of no help.
    fn extract(condition: &Expr, field: &dyn Fn(&Expr) -> Option<FieldId>) -> Option<Routes> {
        let text = |expr: &Expr| Some(expr.constant()?.text()?.into_owned());
        let route = match &condition.unnamed().kind {
            ExprKind::And(parts) => return Routes::extract_conjunction(parts, field),
            ExprKind::Or(parts) => {
                let mut routes = Vec::new();
                for part in parts {
                    routes.extend(Routes::extract(part, field)?.routes);
                }
                return Some(Routes::new(routes));
            }
            ExprKind::InSet(tested, set) if !set.items().iter().any(may_be_time) => {
                let field = field(tested)?;
                let each = set.items().iter().map(|item| Route::test(KeyTest::Equal(field, item.clone())));
                return Some(Routes::new(each.collect()));
            }
            ExprKind::Compare(comparison, left, right, _) => match (field(left), field(right)) {
                (Some(field), None) => Route::compare(field, *comparison, right.constant()?)?,
                (None, Some(field)) => Route::compare(field, mirrored(*comparison), left.constant()?)?,
                _ => return None,
            },
            ExprKind::Like(tested, pattern, Case::Matters) => Route::like(field(tested)?, &text(pattern)?),
            ExprKind::LikeAny(tested, patterns) => {
                let routes =
                    Routes::of_wildcards(field(tested)?, patterns.exact_wildcards()?.iter().map(String::as_str));
                return if routes.is_open() { None } else { Some(routes) };
            }
            ExprKind::Call(function, arguments) if function.name() == Function::STARTS_WITH => {
                Route::test(KeyTest::Prefix(field(&arguments[0])?, text(&arguments[1])?.into()))
            }
            // Leaving any other kind to be tested in full is always right.
            _ => return None,
        };
        if route.is_empty() { None } else { Some(Routes::new(vec![route])) }
    }

    fn extract_conjunction(parts: &[Expr], field: &dyn Fn(&Expr) -> Option<FieldId>) -> Option<Routes> {
        let mut joined = vec![Route { is_exact: true, ..Route::default() }];
        for part in parts {
            let fits = |more: &Routes| {
                joined.len() * more.routes.len() <= MOST_ROUTES.max(joined.len()).max(more.routes.len())
            };
            match Routes::extract(part, field).filter(fits) {
                Some(more) => joined = joined.iter().flat_map(|a| more.iter().map(move |b| a.and(b))).collect(),
                None => {
                    for route in &mut joined {
                        route.is_exact = false;
                    }
                }
            }
        }
        if joined.iter().any(Route::is_empty) { None } else { Some(Routes::new(joined)) }
    }
}

/// A time equals text that spells it, and no lookup by value finds that.
pub fn may_be_time(constant: &Value<'_>) -> bool {
    matches!(constant, Value::Time(_)) || matches!(constant, Value::Text(text) if may_be_iso(text))
}

pub fn mirrored(comparison: Comparison) -> Comparison {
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
        self.tests.is_empty() && self.range.is_none()
    }

    fn test(test: KeyTest) -> Route {
        Route { tests: [test].into(), range: None, is_exact: true }
    }

    fn compare(field: FieldId, comparison: Comparison, constant: &Value<'static>) -> Option<Route> {
        if may_be_time(constant) {
            return None;
        }
        let bound = match constant {
            // Text is ordered as a number against some values and as text against others, so no range covers it.
            Value::Text(_) => None,
            _ => constant.number().map(Number::to_f64),
        };
        let (low, high) = match comparison {
            Comparison::Equal => return Some(Route::test(KeyTest::Equal(field, constant.clone()))),
            Comparison::NotEqual => return None,
            Comparison::Less | Comparison::LessOrEqual => (f64::NEG_INFINITY, bound?),
            Comparison::Greater | Comparison::GreaterOrEqual => (bound?, f64::INFINITY),
        };
        Some(Route { tests: SmallVec::new(), range: Some(Range { field, low, high }), is_exact: true })
    }

    fn like(field: FieldId, pattern: &str) -> Route {
        let (prefix, rest) = pattern.split_at(pattern.find(['*', '?']).unwrap_or(pattern.len()));
        // A number is `like` only its own spelling, but equals other spellings too, so it cannot be an equality.
        let may_be_number = prefix.starts_with(|first: char| first.is_ascii_digit() || first == '-');
        if prefix.is_empty() {
            Route::default()
        } else if rest.is_empty() && !may_be_number {
            Route::test(KeyTest::Equal(field, Value::Text(prefix.to_owned().into())))
        } else {
            Route { is_exact: rest == "*", ..Route::test(KeyTest::Prefix(field, prefix.into())) }
        }
    }

    fn and(&self, other: &Route) -> Route {
        let mut tests: SmallVec<_> = self.tests.iter().chain(&other.tests).cloned().collect();
        // One order for all conditions, so that their paths are shared.
        tests.sort_by_key(|test| match test {
            KeyTest::Equal(field, _) => (false, *field),
            KeyTest::Prefix(field, _) => (true, *field),
        });
        let mut is_exact = self.is_exact && other.is_exact && tests.len() <= MOST_TESTS;
        tests.truncate(MOST_TESTS);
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
        Route { tests, range, is_exact }
    }
}
