//! Checks expressions: resolves their names, and evaluates their constant parts.

use std::sync::Arc;

use super::checker::Checker;
use super::labels::Labels;
use crate::compile::expr::{Attribute, ConstantSet, Expr, ExprKind, Function, NoEvents, Subject};
use crate::event::{Arithmetic, Comparison, Path, PathStep, Value};
use crate::syntax::tree::{self, Prefix, Test};
use crate::syntax::{Diagnostic, MAX_NESTING, Span, quote, too_deep};

/// Where an expression stands, which says what it may read.
#[derive(Clone, Copy)]
pub enum Place<'l, 's> {
    Constant,
    /// A test of one event, outside any rule.
    Event,
    Rule(&'l Labels<'s>),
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
        let checked = self.operand(tree, Context { place, depth: 0, in_aggregate: false });
        checked.unwrap_or(Expr { kind: ExprKind::Or(Vec::new()), span: tree.span })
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
            Written::Path(path) => self.read(path, context.place),
            Written::Call(name, arguments) => self.call(name, arguments, span, context.bracketed()),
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
            Written::ConstantName => self.constant(span).map(ExprKind::Constant),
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
        let is_word = |term: &&Expr| matches!(term.constant(), Some(text @ Value::Text(_)) if text.number().is_none());
        if let Some(text) = std::iter::once(&first).chain(checked.iter().map(|(_, term)| term)).find(is_word) {
            let warning = Diagnostic::warning("arithmetic on text gives a missing value", text.span);
            self.diagnostics.push(warning.help("join texts with `concat(a, b)`"));
        }
        Some(ExprKind::Arithmetic(Box::new(first), checked))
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
        let apply = |operand: Expr| match prefix {
            Prefix::Not => ExprKind::Not(Box::new(operand)),
            Prefix::Minus => {
                let zero = Expr { kind: ExprKind::Constant(Value::Int(0)), span };
                ExprKind::Arithmetic(Box::new(zero), vec![(Arithmetic::Subtract, operand)])
            }
        };
        // A prefix converts its operand to a Boolean or a number, so two do not cancel out. Three are the same as one.
        let once = apply(self.operand(operand, context)?);
        if times % 2 == 1 { Some(once) } else { self.fold_constants(Expr { kind: once, span }).map(apply) }
    }

    fn test(
        &mut self,
        test: Test,
        left: &tree::Expr<'s>,
        right: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let span = left.span.to(right.span);
        if let (Test::Compare(comparison), tree::ExprKind::Null) = (test, &right.kind) {
            let not = if comparison == Comparison::Equal { "not " } else { "" };
            let help = format!("write {}", quote(&format!("{not}has({})", self.sources.snippet(left.span))));
            self.error(span, "a comparison with `null` is never true", help);
            return None;
        }
        let tested = self.operand(left, context).map(Box::new);
        let (kind, negated) = match test {
            Test::Compare(comparison) => {
                let right = self.operand(right, context)?;
                let left = tested?;
                self.warn_of_comparison(&left, &right);
                (ExprKind::Compare(comparison, left, Box::new(right)), false)
            }
            Test::In { negated } => (self.membership(tested, right, context)?, negated),
            Test::Matches { negated } => (self.search(tested, right, context)?, negated),
            Test::Like { negated } => (self.wildcard(tested, right, context)?, negated),
        };
        if !negated {
            return Some(kind);
        }
        let positive = Expr { kind, span };
        let is_constant = is_foldable(&positive);
        let negative = Expr { kind: ExprKind::NegatedTest(Box::new(positive)), span };
        Some(if is_constant { ExprKind::Constant(Value::Bool(negative.holds(&NoEvents))) } else { negative.kind })
    }

    fn warn_of_comparison(&mut self, left: &Expr, right: &Expr) {
        let written = self.sources.snippet(right.span);
        let read_as_field = || format!("{} is read as the name of a field", quote(written));
        let is_time = matches!(left.kind, ExprKind::Read(_, Attribute::Time | Attribute::Began));
        let (message, help) = match written {
            "True" | "TRUE" | "False" | "FALSE" => (read_as_field(), "write `true` or `false` in lower case"),
            "NULL" | "None" | "nil" | "undefined" => (read_as_field(), "test for a missing value with `has(x)`"),
            _ if is_time && right.constant().is_some() => (
                "a time compares only with another time".to_owned(),
                "use `hour(time)` or `weekday(time)`, or `number(time)` for the seconds since 1970",
            ),
            _ => return,
        };
        self.diagnostics.push(Diagnostic::warning(message, right.span).help(help));
    }

    fn membership(
        &mut self,
        tested: Option<Box<Expr>>,
        list: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let name = self.constant_name(list);
        if let Some(set) = name.and_then(|name| self.constants.sets.get(name)) {
            return Some(ExprKind::InSet(tested?, set.clone()));
        }
        match self.operand(list, context)? {
            Expr { kind: ExprKind::Constant(Value::List(items)), .. } => {
                let set = Arc::new(ConstantSet::new(items));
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
            list => Some(ExprKind::In(tested?, Box::new(list))),
        }
    }

    fn search(
        &mut self,
        tested: Option<Box<Expr>>,
        source: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let ExprKind::Constant(Value::Text(text)) = self.operand(source, context)?.kind else {
            let help = "write it in 'quotes', or use `like` or `contains` with a field";
            self.error(source.span, "`matches` needs a regular expression that is constant text", help);
            return None;
        };
        let regex = self.regex(&text, source.span)?;
        Some(ExprKind::Matches(tested?, regex))
    }

    fn wildcard(
        &mut self,
        tested: Option<Box<Expr>>,
        pattern: &tree::Expr<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let pattern = self.operand(pattern, context)?;
        match pattern.constant() {
            Some(Value::List(_)) => {
                self.error(pattern.span, "`like` takes one pattern, not a list", "join several with `or`");
                return None;
            }
            Some(Value::Text(text)) if !text.contains(['*', '?']) && text.contains('%') => {
                let warning = Diagnostic::warning("`%` is not a wildcard", pattern.span);
                self.diagnostics.push(warning.help("write `*` for any text, and `?` for any one character"));
            }
            _ => {}
        }
        Some(ExprKind::Like(tested?, Box::new(pattern)))
    }

    fn read(&mut self, path: &tree::Path<'s>, place: Place<'_, 's>) -> Option<ExprKind> {
        let subject = match named_subject(path, place) {
            Ok(subject) => subject,
            Err(error) => {
                self.diagnostics.push(*error);
                return None;
            }
        };
        let field = self.field_path(path, usize::from(subject.is_some()))?;
        let attribute = match &field.0[..] {
            [PathStep::Name(name)] if name == "time" => Attribute::Time,
            [PathStep::Name(name)] if name == "began" => Attribute::Began,
            _ => Attribute::Field(self.schema.add_field(&field)),
        };
        Some(ExprKind::Read(subject.unwrap_or(Subject::This), attribute))
    }

    /// The field that `path` names after its first `skipped` steps.
    pub(super) fn field_path(&mut self, path: &tree::Path<'s>, skipped: usize) -> Option<Path> {
        /// As deep as a JSON record may be.
        const MAX_STEPS: usize = 128;
        if path.rest.len() >= MAX_STEPS + skipped {
            self.error(path.span, "this path is longer than the limit of 128 steps", "no record is nested that deep");
            return None;
        }
        let field = path.field(skipped);
        if field.is_none() {
            self.error(path.span, "an index is a whole number", "the first item is `[0]`");
        }
        field
    }
}

/// The event that the path starts by naming, as `a.`, `prev.` and `this.` do. Fails if it cannot be read there.
fn named_subject(path: &tree::Path<'_>, place: Place<'_, '_>) -> Result<Option<Subject>, Box<Diagnostic>> {
    let head = if path.is_dotted() { path.head } else { "" };
    let (subject, error) = match place {
        Place::Constant => {
            let error = Diagnostic::error("a constant cannot read a field", path.span);
            return Err(error.help("put text in \"quotes\"; to name a condition, write `event Name where …`").into());
        }
        Place::Event if head == "prev" => {
            let error = Diagnostic::error("`prev` means nothing outside a rule", path.span);
            return Err(error.help("for a field of that name, start with `this.`").into());
        }
        Place::Rule(labels) if let Some(label) = labels.id(head) => {
            (Subject::Label(label), labels.error_in_reading(label, path.span))
        }
        Place::Rule(labels) if head == "prev" => (Subject::Prev, labels.error_in_reading_prev(path.span)),
        Place::Event | Place::Rule(_) if head == "this" => (Subject::This, None),
        Place::Event | Place::Rule(_) => return Ok(None),
    };
    match error {
        Some(error) => Err(error.into()),
        None => Ok(Some(subject)),
    }
}

/// Whether it reads nothing itself, and has only constant operands.
fn is_foldable(expr: &Expr) -> bool {
    expr.dependency().is_none() && expr.children().all(|child| child.constant().is_some())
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
