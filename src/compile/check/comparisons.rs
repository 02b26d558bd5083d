//! Comparisons, and the tests `in`, `matches`, `like` and `ilike`.

use std::sync::Arc;

use super::checker::Checker;
use super::expression::{Context, is_foldable};
use crate::compile::expr::wildcard::Case;
use crate::compile::expr::{Attribute, ConstantSet, Expr, ExprKind, Function, NoEvents, TextPatterns};
use crate::event::{Comparison, Value};
use crate::syntax::tree::{self, Test};
use crate::syntax::{Diagnostic, Span, quote};

impl<'s> Checker<'s> {
    pub(super) fn test(
        &mut self,
        test: Test,
        left: &tree::Expr<'s>,
        right: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let span = left.span.to(right.span);
        if let (Test::Compare(comparison), tree::ExprKind::Null) = (test, &right.kind) {
            let not = if comparison == Comparison::Equal { "not " } else { "" };
            let meant = format!("{not}has({})", self.sources.snippet(left.span));
            self.diagnostics.push(Diagnostic::error("a comparison with `null` is never true", span).write(&meant));
            return None;
        }
        let tested = self.operand(left, context).map(Box::new);
        if let Some(ExprKind::Call(function, _)) = tested.as_ref().map(|tested| &tested.kind)
            && function.name() == Function::SPLIT
            && matches!((test, &right.kind), (Test::Like { .. } | Test::Matches { .. }, _) | (_, tree::ExprKind::Text))
        {
            self.warning(left.span, "this is a list, which is never like a text", "to test each part, add `[*]`");
        }
        let (kind, negated) = match test {
            Test::Compare(comparison) => (self.comparison(comparison, tested, right, context)?, false),
            Test::In { negated } => (self.membership(tested, right, context)?, negated),
            Test::Matches { negated } => (self.search(tested, right, context)?, negated),
            Test::Like { negated, ignores_case } => {
                let case = if ignores_case { Case::Ignored } else { Case::Matters };
                (self.wildcard(tested, right, case, context)?, negated)
            }
        };
        let kind = of_any_value(kind, span);
        if !negated {
            return Some(kind);
        }
        let positive = Expr { kind, span };
        let is_constant = is_foldable(&positive);
        let negative = Expr { kind: ExprKind::NegatedTest(Box::new(positive)), span };
        Some(if is_constant { ExprKind::Constant(Value::Bool(negative.holds(&NoEvents))) } else { negative.kind })
    }

    fn comparison(
        &mut self,
        comparison: Comparison,
        left: Option<Box<Expr>>,
        right: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let right = self.operand(right, context)?;
        let left = left?;
        self.warn_of_comparison(&left, &right);
        if let (Comparison::Equal | Comparison::NotEqual, Some(constant)) = (comparison, right.constant()) {
            self.warn_of_other_case(&left, constant, right.span);
        }
        Some(ExprKind::Compare(comparison, left, Box::new(right), self.times.zone.clone()))
    }

    fn warn_of_comparison(&mut self, left: &Expr, right: &Expr) {
        let written = self.sources.snippet(right.span);
        let read_as_field = || format!("{} is read as the name of a field", quote(written));
        let is_time = matches!(left.kind, ExprKind::Read(_, Attribute::Time | Attribute::Began));
        let is_no_time = |constant: &Value<'_>| constant.instant(&self.times.zone).is_none();
        let (message, help) = match written {
            "True" | "TRUE" | "False" | "FALSE" => (read_as_field(), "write `true` or `false` in lower case"),
            "NULL" | "None" | "nil" | "undefined" => (read_as_field(), "test for a missing value with `has(x)`"),
            _ if is_time && right.constant().is_some_and(is_no_time) => (
                "a time compares only with another time".to_owned(),
                "write one as \"2025-03-30T09:00\", or use `hour(time)`, `weekday(time)` or `number(time)`",
            ),
            _ if right.is_many() => (
                "on the right of a comparison this is one list, not each of its values".to_owned(),
                "put it on the left",
            ),
            _ => return,
        };
        self.warning(right.span, message, help);
    }

    /// `lower(x) like "Sec*"`. `wanted` is a text or a list of them.
    pub(super) fn warn_of_other_case(&mut self, tested: &Expr, wanted: &Value<'_>, span: Span) {
        let ExprKind::Call(function, _) = &tested.unnamed().kind else { return };
        let convert: fn(&str) -> String = match function.name() {
            Function::LOWER => str::to_lowercase,
            Function::UPPER => str::to_uppercase,
            _ => return,
        };
        let items = wanted.items_or_self();
        let texts = items.iter().filter(|item| matches!(item, Value::Text(_))).filter_map(Value::text);
        if let Some(text) = texts.into_iter().find(|text| convert(text) != *text) {
            let message = format!("the result of `{}` never fits {}", function.name(), quote(&text));
            self.warning(span, message, "to ignore case, test the value itself with `ilike`");
        }
    }

    fn membership(
        &mut self,
        tested: Option<Box<Expr>>,
        list: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        if let Some(table) = self.table_of_keys(list) {
            return Some(ExprKind::InTable(tested?, table));
        }
        let name = self.constant_name(list);
        if let Some(set) = name.and_then(|name| self.constants.sets.get(name)) {
            return Some(ExprKind::InSet(tested?, set.clone()));
        }
        let checked = self.operand(list, context)?;
        if let (Some(tested), Some(items)) = (&tested, checked.constant()) {
            self.warn_of_other_case(tested, items, list.span);
        }
        match checked {
            Expr { kind: ExprKind::Constant(Value::List(items)), .. } => {
                let set = Arc::new(ConstantSet::new(items, &self.times.zone));
                if let Some(name) = name {
                    self.constants.sets.insert(name, set.clone());
                }
                Some(ExprKind::InSet(tested?, set))
            }
            Expr { kind: ExprKind::Constant(_), .. } => {
                let help = "write a list as `[1, 2]`; to look inside a text, use `contains(text, part)`";
                self.error(list.span, "`in` needs a list", help);
                None
            }
            list => Some(ExprKind::In(tested?, Box::new(list), self.times.zone.clone())),
        }
    }

    fn search(
        &mut self,
        tested: Option<Box<Expr>>,
        source: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let name = self.constant_name(source);
        if let Some(regexes) = name.and_then(|name| self.constants.regexes.get(name)) {
            return Some(ExprKind::Matches(tested?, regexes.clone()));
        }
        let is_text = |item: &Value<'_>| matches!(item, Value::Text(_));
        let regexes: Arc<[_]> = match self.operand(source, context)?.kind {
            ExprKind::Constant(Value::Text(text)) => [self.regex(&text, source.span)?].into(),
            ExprKind::Constant(Value::List(items)) if items.iter().all(is_text) => {
                let span_of = |index: usize| match &source.kind {
                    tree::ExprKind::List(written) => written[index].span,
                    _ => source.span,
                };
                let sources = items.iter().filter_map(Value::text).zip((0..).map(span_of));
                self.regex_list(&sources.collect::<Vec<_>>())?.into()
            }
            _ => {
                let help = "write it in 'quotes', or use `like` or `contains` with a field";
                self.error(source.span, "`matches` needs a regular expression that is constant text", help);
                return None;
            }
        };
        if let Some(name) = name {
            self.constants.regexes.insert(name, regexes.clone());
        }
        Some(ExprKind::Matches(tested?, regexes))
    }

    fn wildcard(
        &mut self,
        tested: Option<Box<Expr>>,
        pattern: &tree::Expr<'s>,
        case: Case,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let name = self.constant_name(pattern);
        if let Some(patterns) = name.and_then(|name| self.constants.wildcards.get(&(name, case))) {
            return Some(ExprKind::LikeAny(tested?, patterns.clone()));
        }
        let pattern = self.operand(pattern, context)?;
        let tested = tested?;
        let Some(constant) = pattern.constant() else { return Some(ExprKind::Like(tested, Box::new(pattern), case)) };
        if matches!(constant, Value::Text(text) if !text.contains(['*', '?']) && text.contains('%')) {
            self.warning(
                pattern.span,
                "`%` is not a wildcard",
                "write `*` for any text, and `?` for any one character",
            );
        }
        if case == Case::Matters {
            self.warn_of_other_case(&tested, constant, pattern.span);
            if !matches!(constant, Value::List(_)) {
                return Some(ExprKind::Like(tested, Box::new(pattern), case));
            }
        }
        let patterns =
            Arc::new(TextPatterns::of_wildcards(constant.items_or_self().iter().filter_map(Value::text), case));
        if let Some(name) = name {
            self.constants.wildcards.insert((name, case), patterns.clone());
        }
        Some(ExprKind::LikeAny(tested, patterns))
    }
}

/// Makes a test whose first operand has `[*]` a test of each of those values.
pub(super) fn of_any_value(test: ExprKind, span: Span) -> ExprKind {
    let test = Expr { kind: test, span };
    if test.children().next().is_some_and(Expr::is_many) { ExprKind::AnyValue(Box::new(test)) } else { test.kind }
}
