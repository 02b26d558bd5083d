//! The pieces of text that an event has to contain if a condition is to hold. They are in lower case, as `ilike` folds it.

use std::cmp::Reverse;

use compact_str::CompactString;

use super::regex_literals;
use super::routes::may_be_time;
use crate::compile::expr::wildcard::Case;
use crate::compile::expr::{Expr, ExprKind, Function};
use crate::event::{Comparison, FieldId, Value};

const MAX_CLAUSES: usize = 4;
/// A test with more patterns than this has a scanner of its own, and is left to that.
pub const MAX_LITERALS: usize = 256;
/// Only the end of a longer literal is looked for.
const MAX_LENGTH: usize = 64;
/// Most texts contain any that is shorter.
pub const LONG_ENOUGH: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Literal {
    pub field: FieldId,
    pub text: CompactString,
}

/// Each clause has a literal that the event contains. With no clause, nothing is required.
#[derive(Clone, Debug, Default)]
pub struct RequiredLiterals {
    /// The most telling first.
    pub clauses: Vec<Vec<Literal>>,
}

impl RequiredLiterals {
    /// `field` gives the cell that an expression reads, if it is just that.
    pub fn of(condition: &Expr, field: &dyn Fn(&Expr) -> Option<FieldId>) -> RequiredLiterals {
        match &condition.unnamed().kind {
            ExprKind::And(parts) => RequiredLiterals::all(parts.iter().map(|part| RequiredLiterals::of(part, field))),
            ExprKind::Or(parts) => RequiredLiterals::any(parts.iter().map(|part| RequiredLiterals::of(part, field))),
            ExprKind::AnyValue(test) => RequiredLiterals::of(test, field),
            _ => RequiredLiterals::of_test(condition.unnamed(), field).unwrap_or_default(),
        }
    }

    fn of_test(test: &Expr, field: &dyn Fn(&Expr) -> Option<FieldId>) -> Option<RequiredLiterals> {
        let (tested, is_lowered) = source_of(test.children().next()?);
        let field = field(tested)?;
        let of_wildcard =
            |pattern: &str| RequiredLiterals::all(pattern.split(['*', '?']).map(|it| Self::one_of(field, [it])));
        let of_text = |text: &str| RequiredLiterals::one_of(field, [&*Case::Ignored.fold(text)]);
        // Text that spells a number or a time also equals other spellings.
        let of_equal = |constant: &Value<'_>| match constant {
            Value::Text(text) if constant.number().is_none() && !may_be_time(constant) => of_text(text),
            _ => RequiredLiterals::default(),
        };
        let mut required = match &test.kind {
            ExprKind::Compare(Comparison::Equal, _, right, _) => of_equal(right.constant()?),
            ExprKind::InSet(_, set) => RequiredLiterals::any(set.items().iter().map(of_equal)),
            ExprKind::Like(_, pattern, _) => of_wildcard(&Case::Ignored.fold(&pattern.constant()?.text()?)),
            ExprKind::LikeAny(_, patterns) => RequiredLiterals::any(patterns.folded().map(|it| of_wildcard(&it))),
            ExprKind::Matches(_, regexes) => {
                RequiredLiterals::any(regexes.iter().map(|regex| regex_literals::of(&regex.hir(), field)))
            }
            // In a list, `contains` looks for an equal item.
            ExprKind::Call(function, arguments) if function.name() == Function::CONTAINS => {
                RequiredLiterals::any(arguments[1].constant()?.items_or_self().iter().map(of_equal))
            }
            ExprKind::Call(function, arguments)
                if [Function::STARTS_WITH, Function::ENDS_WITH].contains(&function.name()) =>
            {
                let parts = arguments[1].constant()?.items_or_self();
                RequiredLiterals::any(parts.iter().map(|part| of_text(&part.text().unwrap_or_default())))
            }
            _ => return None,
        };
        // `lower` makes two characters of `İ`, and folding makes one.
        required.clauses.retain(|clause| !is_lowered || clause.iter().all(|literal| literal.text.is_ascii()));
        Some(required)
    }

    /// The texts are folded already.
    pub fn one_of<'t>(field: FieldId, texts: impl IntoIterator<Item = &'t str>) -> RequiredLiterals {
        let end_of = |text: &str| text[text.ceil_char_boundary(text.len().saturating_sub(MAX_LENGTH))..].into();
        let clause: Vec<_> = texts.into_iter().map(|text| Literal { field, text: end_of(text) }).collect();
        let is_required = clause.iter().all(|literal| !literal.text.is_empty());
        RequiredLiterals { clauses: Vec::from_iter(is_required.then_some(clause)) }
    }

    pub fn all(parts: impl Iterator<Item = RequiredLiterals>) -> RequiredLiterals {
        let mut clauses: Vec<Vec<Literal>> = parts.flat_map(|part| part.clauses).collect();
        let shortest = |clause: &Vec<Literal>| clause.iter().map(|literal| literal.text.len()).min();
        clauses.sort_by_key(|clause| Reverse(shortest(clause).unwrap_or(usize::MAX)));
        clauses.truncate(MAX_CLAUSES);
        RequiredLiterals { clauses }
    }

    /// Each of its clauses joins one clause of every alternative.
    pub fn any(alternatives: impl Iterator<Item = RequiredLiterals>) -> RequiredLiterals {
        let mut all = Vec::new();
        for alternative in alternatives {
            if alternative.clauses.is_empty() || all.len() == MAX_LITERALS {
                return RequiredLiterals::default();
            }
            all.push(alternative.clauses);
        }
        let joined = |index: usize| {
            let mut clause: Vec<Literal> = all.iter().flat_map(|own| &own[index % own.len()]).cloned().collect();
            clause.sort_unstable();
            clause.dedup();
            clause
        };
        let count = all.iter().map(Vec::len).max().unwrap_or(0);
        RequiredLiterals { clauses: (0..count).map(joined).filter(|clause| clause.len() <= MAX_LITERALS).collect() }
    }

    pub fn literals(&self) -> impl Iterator<Item = &Literal> {
        self.clauses.iter().flatten()
    }
}

/// What a tested value is a part of, and whether that was put in lower case.
fn source_of(tested: &Expr) -> (&Expr, bool) {
    match &tested.unnamed().kind {
        ExprKind::Each(inner, _) | ExprKind::Item(inner, _) | ExprKind::Texts(inner) => source_of(inner),
        ExprKind::Call(function, arguments) if [Function::TRIM, Function::SPLIT].contains(&function.name()) => {
            source_of(&arguments[0])
        }
        ExprKind::Call(function, arguments) if function.name() == Function::LOWER => (source_of(&arguments[0]).0, true),
        _ => (tested, false),
    }
}
