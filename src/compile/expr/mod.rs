//! Checked expressions: names resolved, constants inlined, regular expressions compiled.

mod aggregate;
mod evaluate;
mod functions;
mod lists;
mod lookup;
#[cfg(feature = "server")]
mod missing;
mod named;
mod reads;
mod regex;
mod regex_classes;
mod scope;
mod set;
mod step_budget;
#[cfg(test)]
mod tests;
mod text_patterns;
pub mod wildcard;

use std::sync::Arc;

pub use aggregate::{Accumulator, Aggregate, Percent, Totals};
pub use functions::{BadArgument, Function, Signature, TimeSettings};
pub use lists::{EachSteps, escaped_texts};
pub use lookup::{Lookup, Rows, TableName};
pub use named::{Named, NamedValues};
pub use reads::{Dependency, Usage};
pub use regex::{Regex, RegexError, RegexErrorKind, RegexMemory, Tuning};
pub use scope::{Attribute, NoEvents, Scope, Subject};
pub use set::{ConstantSet, Networks, NotANetwork, parse_address, parse_network};
pub use step_budget::StepBudget;
pub use text_patterns::TextPatterns;
use wildcard::Case;

use super::ids::LabelId;
use crate::event::time::Zone;
use crate::event::{Arithmetic, Comparison, PathStep, Value};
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
    /// The zone, here and below, is that of dates which name none.
    Compare(Comparison, Box<Expr>, Box<Expr>, Zone),
    In(Box<Expr>, Box<Expr>, Zone),
    /// `in` a list of constants.
    InSet(Box<Expr>, Arc<ConstantSet>),
    /// It holds if any of them is found.
    Matches(Box<Expr>, Arc<[Regex]>),
    /// `like` or `ilike`, with a pattern or a list of them.
    Like(Box<Expr>, Box<Expr>, Case),
    /// The same, with constant patterns that have been compiled.
    LikeAny(Box<Expr>, Arc<TextPatterns>),
    /// `cidr` with constant networks.
    InNetworks(Box<Expr>, Arc<Networks>),
    /// `T[key, …].column`
    Lookup(Arc<Lookup>, Vec<Expr>),
    /// `x in T`
    InTable(Box<Expr>, Arc<TableName>),
    /// `cidr(ip, T)`
    InTableNetworks(Box<Expr>, Arc<TableName>),
    /// `not in`, `not matches` or `not like`, around the test that it negates. Unlike `Not`, it is
    /// false when the tested value is missing.
    NegatedTest(Box<Expr>),
    /// A test whose first operand has `[*]` or is `texts()`. It holds if it does for any of those values.
    AnyValue(Box<Expr>),
    /// `args[*]`, `answers[*].ip`
    Each(Box<Expr>, EachSteps),
    /// `split(path, "/")[0]`
    Item(Box<Expr>, PathStep),
    /// `texts()`, around a read of the whole event.
    Texts(Box<Expr>),
    Named(Arc<Named>),
    /// `a ?? b ?? c`.
    Default(Vec<Expr>),
    /// `a + b - c`, from left to right.
    Arithmetic(Box<Expr>, Vec<(Arithmetic, Expr)>, Zone),
    Call(Function, Vec<Expr>),
    /// `count(a)`: how many events carry the label.
    Count(LabelId),
    /// `sum(a.price)`: an aggregate of the operand's values for the events that carry the label.
    Aggregate(Aggregate, LabelId, Box<Expr>),
}

impl Expr {
    /// The direct operands, in the order of the text.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = &Expr> {
        use ExprKind::*;
        let mut first: Option<&Expr> = None;
        let mut others: &[Expr] = &[];
        let mut terms: &[(_, Expr)] = &[];
        match &self.kind {
            Constant(_) | Read(..) | Count(_) => {}
            Not(only) | NegatedTest(only) | AnyValue(only) | Aggregate(_, _, only) => first = Some(only),
            Each(only, _) | Item(only, _) | Texts(only) => first = Some(only),
            Named(named) => first = Some(&named.expr),
            InTable(tested, _) | InTableNetworks(tested, _) => first = Some(tested),
            InSet(tested, _) | Matches(tested, _) | LikeAny(tested, _) | InNetworks(tested, _) => first = Some(tested),
            Compare(_, left, right, _) | In(left, right, _) | Like(left, right, _) => {
                first = Some(left);
                others = std::slice::from_ref(right);
            }
            List(all) | And(all) | Or(all) | Default(all) | Call(_, all) | Lookup(_, all) => others = all,
            Arithmetic(left, rest, _) => {
                first = Some(left);
                terms = rest;
            }
        }
        first.into_iter().chain(others).chain(terms.iter().map(|(_, term)| term))
    }

    /// The parts that `and` joins, however they are bracketed. The expression holds if they all do.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match &self.kind {
            ExprKind::And(parts) => parts.iter().flat_map(Expr::conjuncts).collect(),
            _ => vec![self],
        }
    }

    /// What it stands for, if it is a name.
    pub fn unnamed(&self) -> &Expr {
        if let ExprKind::Named(named) = &self.kind { named.expr.unnamed() } else { self }
    }

    /// Whether it has `[*]` or is `texts()`, so that a test of it is a test of each of its values.
    pub fn is_many(&self) -> bool {
        matches!(self.unnamed().kind, ExprKind::Each(..) | ExprKind::Texts(_))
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
        let searches = self.descendants().filter_map(|expr| match &expr.kind {
            ExprKind::Matches(tested, regexes) => Some(regexes.iter().map(|regex| (&**tested, regex))),
            _ => None,
        });
        searches.flatten()
    }

    /// The table that this one operation looks up.
    pub fn table(&self) -> Option<&TableName> {
        match &self.kind {
            ExprKind::Lookup(lookup, _) => Some(&lookup.table),
            ExprKind::InTable(_, table) | ExprKind::InTableNetworks(_, table) => Some(table),
            _ => None,
        }
    }

    /// Each lookup inside this expression, with its table.
    pub fn lookups(&self) -> impl Iterator<Item = (&TableName, &Expr)> {
        self.descendants().filter_map(|expr| Some((expr.table()?, expr)))
    }

    /// Whether it is written as a test, and so is true or false for every event. Reading a Boolean field is not a test.
    pub fn is_condition(&self) -> bool {
        use ExprKind::*;
        match &self.kind {
            Not(_) | And(_) | Or(_) | Compare(..) | NegatedTest(_) | AnyValue(_) => true,
            In(..) | InSet(..) | Matches(..) | Like(..) | LikeAny(..) | InNetworks(..) => true,
            InTable(..) | InTableNetworks(..) => true,
            Call(function, _) => function.is_test(),
            Named(named) => named.expr.is_condition(),
            Each(..) | Item(..) | Texts(_) | Lookup(..) => false,
            Constant(_) | Read(..) | List(_) | Default(_) | Arithmetic(..) | Count(_) | Aggregate(..) => false,
        }
    }

    /// About how many bytes it takes, without its compiled regular expressions.
    pub fn memory(&self) -> usize {
        /// An allowance for the cache that a regular expression keeps between searches.
        const SEARCH_CACHE: usize = 16 << 10;
        let owned = |expr: &Expr| match &expr.kind {
            ExprKind::Constant(value) => value.heap_size(),
            ExprKind::InSet(_, set) => set.items().iter().map(|item| 64 + item.heap_size()).sum(),
            ExprKind::InNetworks(_, networks) => networks.memory(),
            ExprKind::Matches(_, regexes) => regexes.len() * SEARCH_CACHE,
            ExprKind::LikeAny(_, patterns) => patterns.memory(),
            ExprKind::Call(function, _) if function.needs_regex() => SEARCH_CACHE,
            ExprKind::Call(function, _) => function.memory(),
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
