//! Expressions: names resolved, and whatever is constant worked out.

use std::sync::Arc;

use super::Checker;
use super::labels::Labels;
use crate::compile::expr::{Attribute, ConstantSet, Expr, ExprKind, Function, Scope, Subject};
use crate::compile::rule::LabelId;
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
pub struct Setting<'l, 's> {
    pub place: Place<'l, 's>,
    /// How many brackets are open.
    pub depth: usize,
    pub in_aggregate: bool,
}

impl Setting<'_, '_> {
    pub fn bracketed(self) -> Self {
        Setting { depth: self.depth + 1, ..self }
    }
}

impl<'s> Checker<'s> {
    /// If it is refused, a stand-in that is not constant.
    pub(super) fn expression(&mut self, tree: &tree::Expr<'s>, place: Place<'_, 's>) -> Expr {
        let checked = self.operand(tree, Setting { place, depth: 0, in_aggregate: false });
        checked.unwrap_or(Expr { kind: ExprKind::Or(Vec::new()), span: tree.span })
    }

    /// `None` once an error has been reported.
    pub(super) fn operand(&mut self, tree: &tree::Expr<'s>, setting: Setting<'_, 's>) -> Option<Expr> {
        use tree::ExprKind as Written;
        let span = tree.span;
        let opens_bracket = matches!(tree.kind, Written::Group(_) | Written::List(_) | Written::Call(..));
        if opens_bracket && setting.depth == MAX_NESTING {
            self.diagnostics.push(too_deep("expression", span));
            return None;
        }
        let kind = match &tree.kind {
            Written::Group(inner) => return self.operand(inner, setting.bracketed()),
            Written::Path(path) => self.read(path, setting.place),
            Written::Call(name, arguments) => self.call(name, arguments, span, setting.bracketed()),
            Written::List(items) => self.operands(items, setting.bracketed()).map(ExprKind::List),
            Written::And(terms) => self.operands(terms, setting).map(ExprKind::And),
            Written::Or(terms) => self.operands(terms, setting).map(ExprKind::Or),
            Written::Default(choices) => self.operands(choices, setting).map(ExprKind::Default),
            Written::Arithmetic(first, terms) => self.arithmetic(first, terms, setting),
            Written::Prefixed(prefix, times, operand) => self.prefixed(*prefix, *times, operand, span, setting),
            Written::Test(test, left, right) => self.test(*test, left, right, setting),
            _ => self.literal(tree).map(ExprKind::Constant),
        };
        self.folded(Expr { kind: kind?, span })
    }

    /// Checks them all, even after one has failed.
    pub(super) fn operands(&mut self, trees: &[tree::Expr<'s>], setting: Setting<'_, 's>) -> Option<Vec<Expr>> {
        let mut checked = Vec::with_capacity(trees.len());
        for tree in trees {
            checked.extend(self.operand(tree, setting));
        }
        (checked.len() == trees.len()).then_some(checked)
    }

    fn literal(&mut self, tree: &tree::Expr<'s>) -> Option<Value<'static>> {
        match tree.kind {
            tree::ExprKind::Number => self.number(tree.span, ""),
            tree::ExprKind::Duration => self.seconds(tree.span),
            tree::ExprKind::Text => self.text(tree.span).map(|text| Value::Text(text.into_owned().into())),
            tree::ExprKind::Constant => self.constant(tree.span),
            tree::ExprKind::Bool(truth) => Some(Value::Bool(truth)),
            _ => {
                let help = "`null` in the input is a missing value: test for it with `has(x)`, or replace it with `??`";
                self.refuse(tree.span, "`null` is not a value", help);
                None
            }
        }
    }

    fn folded(&mut self, expr: Expr) -> Option<Expr> {
        let span = expr.span;
        if expr.children().any(|child| child.constant().is_none()) {
            return Some(expr);
        }
        let value = match expr.kind {
            ExprKind::Constant(_) | ExprKind::Read(..) | ExprKind::Count(_) => return Some(expr),
            ExprKind::List(items) => Value::List(items.into_iter().filter_map(into_constant).collect()),
            ExprKind::Call(Function::Concat | Function::Text, ref parts)
                if parts.iter().all(|part| !part.value(&NoEvents).is_missing())
                    && expr.value(&NoEvents).is_missing() =>
            {
                self.refuse(span, "this text is longer than the limit of 16 MiB", "make it from smaller parts");
                return None;
            }
            _ => self.charge(expr.value(&NoEvents).into_owned(), span)?,
        };
        Some(Expr { kind: ExprKind::Constant(value), span })
    }

    fn arithmetic(
        &mut self,
        first: &tree::Expr<'s>,
        terms: &[(Arithmetic, tree::Expr<'s>)],
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let (first, mut checked) = (self.operand(first, setting), Vec::with_capacity(terms.len()));
        for (operator, term) in terms {
            checked.extend(self.operand(term, setting).map(|term| (*operator, term)));
        }
        let first = first.filter(|_| checked.len() == terms.len())?;
        let is_word = |term: &&Expr| matches!(term.constant(), Some(text @ Value::Text(_)) if text.number().is_none());
        if let Some(text) = std::iter::once(&first).chain(checked.iter().map(|(_, term)| term)).find(is_word) {
            let doubt = Diagnostic::warning("arithmetic on text gives a missing value", text.span);
            self.diagnostics.push(doubt.help("join texts with `concat(a, b)`"));
        }
        Some(ExprKind::Arithmetic(Box::new(first), checked))
    }

    fn prefixed(
        &mut self,
        prefix: Prefix,
        times: u32,
        operand: &tree::Expr<'s>,
        span: Span,
        setting: Setting<'_, 's>,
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
        // Twice is not the same as never, since it gives a truth value or a number; but thrice is once.
        let once = apply(self.operand(operand, setting)?);
        if times % 2 == 1 { Some(once) } else { self.folded(Expr { kind: once, span }).map(apply) }
    }

    fn test(
        &mut self,
        test: Test,
        left: &tree::Expr<'s>,
        right: &tree::Expr<'s>,
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let span = left.span.to(right.span);
        if let (Test::Compare(comparison), tree::ExprKind::Null) = (test, &right.kind) {
            let not = if comparison == Comparison::Equal { "not " } else { "" };
            let help = format!("write {}", quote(&format!("{not}has({})", self.sources.snippet(left.span))));
            self.refuse(span, "a comparison with `null` is never true", help);
            return None;
        }
        let tested = self.operand(left, setting).map(Box::new);
        let (kind, negated) = match test {
            Test::Compare(comparison) => {
                let (right, left) = (self.operand(right, setting)?, tested?);
                self.doubt_comparison(&left, &right);
                (ExprKind::Compare(comparison, left, Box::new(right)), false)
            }
            Test::In { negated } => (self.membership(tested, right, setting)?, negated),
            Test::Matches { negated } => (self.search(tested, right, setting)?, negated),
            Test::Like { negated } => (self.wildcard(tested, right, setting)?, negated),
        };
        if !negated {
            return Some(kind);
        }
        let positive = Expr { kind, span };
        let is_constant = positive.children().all(|child| child.constant().is_some());
        let negative = Expr { kind: ExprKind::Fails(Box::new(positive)), span };
        Some(if is_constant { ExprKind::Constant(Value::Bool(negative.holds(&NoEvents))) } else { negative.kind })
    }

    fn doubt_comparison(&mut self, left: &Expr, right: &Expr) {
        let written = self.sources.snippet(right.span);
        let doubt = |message: String, help: &str| Diagnostic::warning(message, right.span).help(help);
        let as_field = || format!("{} is read as the name of a field", quote(written));
        self.diagnostics.push(match (&left.kind, &right.kind, written) {
            (.., "True" | "TRUE" | "False" | "FALSE") => doubt(as_field(), "write `true` or `false` in lower case"),
            (.., "NULL" | "None" | "nil" | "undefined") => doubt(as_field(), "test for a missing value with `has(x)`"),
            (ExprKind::Read(_, Attribute::Time | Attribute::Began), ExprKind::Constant(_), _) => doubt(
                "a time compares only with another time".into(),
                "use `hour(time)` or `weekday(time)`, or `number(time)` for the seconds since 1970",
            ),
            _ => return,
        });
    }

    /// The name of the constant that this is, under which what is built from it can be shared.
    pub(super) fn constant_name(&self, tree: &tree::Expr<'s>) -> Option<&'s str> {
        matches!(tree.kind, tree::ExprKind::Constant).then(|| self.sources.snippet(tree.span))
    }

    fn membership(
        &mut self,
        tested: Option<Box<Expr>>,
        list: &tree::Expr<'s>,
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let name = self.constant_name(list);
        if let Some(set) = name.and_then(|name| self.constants.sets.get(name)) {
            return Some(ExprKind::InSet(tested?, set.clone()));
        }
        match self.operand(list, setting)? {
            Expr { kind: ExprKind::Constant(Value::List(items)), .. } => {
                let set = Arc::new(ConstantSet::new(items));
                self.constants.sets.extend(name.map(|name| (name, set.clone())));
                Some(ExprKind::InSet(tested?, set))
            }
            Expr { kind: ExprKind::Constant(_), .. } => {
                let help = "write a list as `[1, 2]`; to look inside a text, use `contains(text, part)`";
                self.refuse(list.span, "`in` needs a list", help);
                None
            }
            list => Some(ExprKind::In(tested?, Box::new(list))),
        }
    }

    fn search(
        &mut self,
        tested: Option<Box<Expr>>,
        source: &tree::Expr<'s>,
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let ExprKind::Constant(Value::Text(text)) = self.operand(source, setting)?.kind else {
            let help = "write it in 'quotes', or use `like` or `contains` with a field";
            self.refuse(source.span, "`matches` needs a regular expression that is constant text", help);
            return None;
        };
        let regex = self.regex(&text, source.span)?;
        Some(ExprKind::Matches(tested?, regex))
    }

    fn wildcard(
        &mut self,
        tested: Option<Box<Expr>>,
        pattern: &tree::Expr<'s>,
        setting: Setting<'_, 's>,
    ) -> Option<ExprKind> {
        let pattern = self.operand(pattern, setting)?;
        match pattern.constant() {
            Some(Value::List(_)) => {
                self.refuse(pattern.span, "`like` takes one pattern, not a list", "join several with `or`");
                return None;
            }
            Some(Value::Text(text)) if !text.contains(['*', '?']) && text.contains('%') => {
                let doubt = Diagnostic::warning("`%` is not a wildcard", pattern.span);
                self.diagnostics.push(doubt.help("write `*` for any text, and `?` for any one character"));
            }
            _ => {}
        }
        Some(ExprKind::Like(tested?, Box::new(pattern)))
    }

    fn read(&mut self, path: &tree::Path<'s>, place: Place<'_, 's>) -> Option<ExprKind> {
        let (span, head) = (path.span, if path.is_dotted() { path.head } else { "" });
        let (subject, fault) = match place {
            Place::Constant => {
                let fault = Diagnostic::error("a constant cannot read a field", span);
                (None, Some(fault.help("put text in \"quotes\"; to name a condition, write `event Name where …`")))
            }
            Place::Rule(labels) if let Some(label) = labels.id(head) => {
                (Some(Subject::Label(label)), labels.fault_in_reading(label, span))
            }
            Place::Rule(labels) if head == "prev" => (Some(Subject::Prev), labels.fault_in_reading_prev(span)),
            Place::Event if head == "prev" => {
                let fault = Diagnostic::error("`prev` means nothing outside a rule", span);
                (None, Some(fault.help("for a field of that name, start with `this.`")))
            }
            _ => ((head == "this").then_some(Subject::This), None),
        };
        if let Some(fault) = fault {
            self.diagnostics.push(fault);
            return None;
        }
        let field = self.field_path(path, usize::from(subject.is_some()))?;
        let attribute = match &field.0[..] {
            [PathStep::Name(name)] if name == "time" => Attribute::Time,
            [PathStep::Name(name)] if name == "began" => Attribute::Began,
            _ => Attribute::Field(self.schema.add_field(&field)),
        };
        Some(ExprKind::Read(subject.unwrap_or(Subject::This), attribute))
    }

    pub(super) fn field_path(&mut self, path: &tree::Path<'s>, skipped: usize) -> Option<Path> {
        /// As deep as a JSON record may be.
        const MAX_STEPS: usize = 128;
        if path.rest.len() >= MAX_STEPS + skipped {
            self.refuse(path.span, "this path is longer than the limit of 128 steps", "no record is nested that deep");
            return None;
        }
        let field = path.field(skipped);
        if field.is_none() {
            self.refuse(path.span, "an index is a whole number", "the first item is `[0]`");
        }
        field
    }
}

fn into_constant(expr: Expr) -> Option<Value<'static>> {
    if let ExprKind::Constant(value) = expr.kind { Some(value) } else { None }
}

/// The scope of a constant expression.
struct NoEvents;

impl Scope for NoEvents {
    fn read(&self, _: Subject, _: Attribute) -> Value<'_> {
        Value::Missing
    }

    fn count(&self, _: LabelId) -> usize {
        0
    }

    fn each(&self, _: LabelId, _: &mut dyn FnMut(&dyn Scope)) {}
}
