//! Checks expressions: resolves their names, and evaluates their constant parts.

use super::checker::Checker;
use super::labels::Labels;
use crate::compile::expr::{Expr, ExprKind, Function, NoEvents};
use crate::event::{Arithmetic, Value};
use crate::syntax::tree::{self, Prefix};
use crate::syntax::{MAX_NESTING, Span, too_deep};

/// Where an expression stands, which says what it may read.
#[derive(Clone, Copy)]
pub enum Place<'l, 's> {
    /// It reads one event, outside any rule.
    Event,
    /// It reads one event, in this part of a rule, which knows nothing of the rule's attempts.
    Apart(&'l Labels<'s>, &'static str),
    Rule(&'l Labels<'s>),
}

impl<'l, 's> Place<'l, 's> {
    pub fn labels(self) -> Option<&'l Labels<'s>> {
        match self {
            Place::Event => None,
            Place::Apart(labels, _) | Place::Rule(labels) => Some(labels),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Context<'l, 's> {
    pub place: Place<'l, 's>,
    /// How many brackets are open.
    pub depth: usize,
    pub in_aggregate: bool,
}

impl Context<'_, '_> {
    pub fn bracketed(self) -> Self {
        Context { depth: self.depth + 1, ..self }
    }
}

impl<'s> Checker<'s> {
    /// After an error it gives a placeholder that is not constant, so that checking can go on.
    pub(super) fn expression(&mut self, tree: &tree::Expr<'s>, place: Place<'_, 's>) -> Expr {
        self.checked_expression(tree, place).unwrap_or(Expr { kind: ExprKind::Or(Vec::new()), span: tree.span })
    }

    pub(super) fn checked_expression(&mut self, tree: &tree::Expr<'s>, place: Place<'_, 's>) -> Option<Expr> {
        self.operand(tree, Context { place, depth: 0, in_aggregate: false })
    }

    /// `None` once an error has been reported.
    pub(super) fn operand(&mut self, tree: &tree::Expr<'s>, context: Context<'_, 's>) -> Option<Expr> {
        use tree::ExprKind as Written;
        let span = tree.span;
        let opens_bracket = matches!(tree.kind, Written::Group(_) | Written::List(_) | Written::Call(..));
        if opens_bracket && context.depth == MAX_NESTING {
            self.diagnostics.push(too_deep("expression", span));
            return None;
        }
        let kind = match &tree.kind {
            Written::Group(inner) => return self.operand(inner, context.bracketed()),
            Written::Path(path) if let Some(table) = self.table_path(path) => self.lookup(table, path, context),
            Written::Path(path) => self.read(path, context.place),
            Written::Call(name, arguments) => self.call(name, arguments, span, context.bracketed()),
            Written::Indexed(call, index) => self.indexed(call, *index, span, context),
            Written::List(items) => self.operands(items, context.bracketed()).map(ExprKind::List),
            Written::And(terms) => self.operands(terms, context).map(ExprKind::And),
            Written::Or(terms) => self.operands(terms, context).map(ExprKind::Or),
            Written::Default(choices) => self.operands(choices, context).map(ExprKind::Default),
            Written::Arithmetic(first, terms) => self.arithmetic(first, terms, context),
            Written::Prefixed(prefix, times, operand) => self.prefixed(*prefix, *times, operand, span, context),
            Written::Test(test, left, right) => self.test(*test, left, right, context),
            Written::Number => self.number(span, "").map(ExprKind::Constant),
            Written::Duration => self.seconds(span).map(ExprKind::Constant),
            Written::Text => self.text(span).map(|text| ExprKind::Constant(Value::Text(text.into_owned().into()))),
            Written::ConstantName => self.constant(span, context.place),
            Written::Bool(truth) => Some(ExprKind::Constant(Value::Bool(*truth))),
            Written::Null => {
                let help = "`null` in the input is a missing value: test for it with `has(x)`, or replace it with `??`";
                self.error(span, "`null` is not a value", help);
                None
            }
        };
        self.fold_constants(Expr { kind: kind?, span })
    }

    /// Checks them all, even after one has failed.
    pub(super) fn operands(&mut self, trees: &[tree::Expr<'s>], context: Context<'_, 's>) -> Option<Vec<Expr>> {
        let mut checked = Vec::with_capacity(trees.len());
        for tree in trees {
            checked.extend(self.operand(tree, context));
        }
        if checked.len() == trees.len() { Some(checked) } else { None }
    }

    /// Replaces an operation on constants with its value.
    fn fold_constants(&mut self, expr: Expr) -> Option<Expr> {
        if expr.constant().is_some() || !is_foldable(&expr) {
            return Some(expr);
        }
        let span = expr.span;
        if let ExprKind::List(items) = expr.kind {
            // The items are moved, not copied, so they do not count against the limit.
            let list = Value::List(items.into_iter().filter_map(into_constant).collect());
            return Some(Expr { kind: ExprKind::Constant(list), span });
        }
        let value = expr.value(&NoEvents).into_owned();
        if value.is_missing() && joins_present_values(&expr) {
            self.error(span, "this text is longer than the limit of 16 MiB", "make it from smaller parts");
            return None;
        }
        Some(Expr { kind: ExprKind::Constant(self.charge_copy(value, span)?), span })
    }

    fn arithmetic(
        &mut self,
        first: &tree::Expr<'s>,
        terms: &[(Arithmetic, tree::Expr<'s>)],
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let first = self.operand(first, context);
        let mut checked = Vec::with_capacity(terms.len());
        for (operator, term) in terms {
            if let Some(term) = self.operand(term, context) {
                checked.push((*operator, term));
            }
        }
        if checked.len() < terms.len() {
            return None;
        }
        let first = first?;
        let zone = self.times.zone.clone();
        let is_word = |term: &&Expr| match term.constant() {
            Some(text @ Value::Text(_)) => text.number().is_none() && text.instant(&zone).is_none(),
            _ => false,
        };
        if let Some(text) = std::iter::once(&first).chain(checked.iter().map(|(_, term)| term)).find(is_word) {
            self.warning(text.span, "arithmetic on text gives a missing value", "join texts with `concat(a, b)`");
        }
        Some(ExprKind::Arithmetic(Box::new(first), checked, zone))
    }

    fn prefixed(
        &mut self,
        prefix: Prefix,
        times: u32,
        operand: &tree::Expr<'s>,
        span: Span,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        if let (Prefix::Minus, 1, tree::ExprKind::Number) = (prefix, times, &operand.kind) {
            return self.number(operand.span, "-").map(ExprKind::Constant);
        }
        let zone = self.times.zone.clone();
        let apply = |operand: Expr| match prefix {
            Prefix::Not => ExprKind::Not(Box::new(operand)),
            Prefix::Minus => {
                let zero = Expr { kind: ExprKind::Constant(Value::Int(0)), span };
                ExprKind::Arithmetic(Box::new(zero), vec![(Arithmetic::Subtract, operand)], zone.clone())
            }
        };
        // A prefix converts its operand to a Boolean or a number, so two do not cancel out. Three are the same as one.
        let once = apply(self.operand(operand, context)?);
        if times % 2 == 1 { Some(once) } else { self.fold_constants(Expr { kind: once, span }).map(apply) }
    }
}

/// Whether it reads nothing itself, and has only constant operands. A `[*]` stays, since tests treat it specially.
pub(super) fn is_foldable(expr: &Expr) -> bool {
    expr.dependency().is_none() && !expr.is_many() && expr.children().all(|child| child.constant().is_some())
}

/// Whether it is a `concat` or `text` of constants that are all present, so that a missing result means too long.
fn joins_present_values(expr: &Expr) -> bool {
    let ExprKind::Call(function, parts) = &expr.kind else { return false };
    matches!(function.name(), Function::CONCAT | Function::TEXT)
        && parts.iter().filter_map(Expr::constant).all(|part| !part.is_missing())
}

fn into_constant(expr: Expr) -> Option<Value<'static>> {
    if let ExprKind::Constant(value) = expr.kind { Some(value) } else { None }
}
