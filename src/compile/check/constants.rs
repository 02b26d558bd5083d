//! `let`: constants, and named expressions that read an event.

use std::sync::Arc;

use foldhash::HashMap;

use super::checker::{Checker, Definition};
use super::dependency_order;
use super::expression::Place;
use crate::compile::expr::{self, Named};
use crate::event::Value;
use crate::help::format_size;
use crate::syntax::tree::{Expr, ExprKind, Item, ItemKind, Word};
use crate::syntax::{Diagnostic, MAX_NESTING, Span, nearest, quote, too_deep};

/// The most bytes that copies of constants may take. Constants that each double the last would soon fill the memory.
const MAX_BYTES_COPIED: usize = 128 << 20;

/// The most levels of operations that an expression may have with its names written out. Evaluation recurses that deep.
const MAX_NAMED_DEPTH: usize = 256;

struct Let<'t, 's> {
    name: Word<'s>,
    value: &'t Expr<'s>,
}

impl<'s> Checker<'s> {
    /// A constant may be used anywhere in any file, also before its `let`.
    pub(super) fn define_constants(&mut self, items: &[Item<'s>]) {
        let mut lets: Vec<Let<'_, 's>> = Vec::new();
        let mut indexes: HashMap<&str, usize> = HashMap::default();
        for item in items {
            let (ItemKind::Let(name, _) | ItemKind::BrokenLet(name)) = &item.kind else { continue };
            // It is declared first, so that the uses of a broken constant add no second error.
            self.constants.values.insert(without_dollar(name.text), None);
            let ItemKind::Let(_, value) = &item.kind else { continue };
            if let Some(&first) = indexes.get(without_dollar(name.text)) {
                let message = format!("{} is defined twice", quote(name.text));
                self.duplicate_error(message, lets[first].name.span, name.span, "rename one, or remove it");
            } else {
                indexes.insert(without_dollar(name.text), lets.len());
                lets.push(Let { name: *name, value });
            }
        }
        let order = dependency_order::sort(lets.len(), |index| {
            let mut uses = Vec::new();
            lets[index].value.walk(&mut |expr| {
                if let Some(name) = self.constant_name(expr)
                    && let Some(&used) = indexes.get(without_dollar(name))
                {
                    uses.push((used, expr.span));
                }
            });
            uses.into_iter()
        });
        for cycle in &order.cycles {
            let error = cycle.error("constants are defined in a cycle", |index| lets[index].name.text);
            self.diagnostics.push(error.help("give one of them a value of its own"));
        }
        for index in order.sorted {
            let Let { name, value } = lets[index];
            let definition = self.definition(value);
            self.constants.values.insert(without_dollar(name.text), definition);
        }
    }

    fn definition(&mut self, tree: &Expr<'s>) -> Option<Definition<'s>> {
        self.constants.path_heads = Some(Vec::new());
        let value = self.checked_expression(tree, Place::Event);
        let mut heads = self.constants.path_heads.take().unwrap_or_default();
        match value? {
            expr::Expr { kind: expr::ExprKind::Constant(value), .. } if list_depth(&value) > MAX_NESTING => {
                self.diagnostics.push(too_deep("list", tree.span));
                None
            }
            expr::Expr { kind: expr::ExprKind::Constant(value), .. } => Some(Definition::Value(value)),
            value => {
                let named = Named::new(value, self.constants.named_count);
                if named.extent.depth > MAX_NAMED_DEPTH {
                    let message =
                        format!("with its names written out, this is deeper than the limit of {MAX_NAMED_DEPTH}");
                    self.error(tree.span, message, "join many names in one `and` or `or`, not one inside another");
                    return None;
                }
                self.constants.named_count += 1;
                heads.sort_unstable();
                heads.dedup();
                Some(Definition::Expression(Arc::new(named), heads.into()))
            }
        }
    }

    /// The constant's name, if the expression is just a constant.
    pub(super) fn constant_name(&self, tree: &Expr<'s>) -> Option<&'s str> {
        match tree.kind {
            ExprKind::ConstantName => Some(self.sources.snippet(tree.span)),
            _ => None,
        }
    }

    /// What the `$name` at `span` stands for.
    pub(super) fn constant(&mut self, span: Span, place: Place<'_, 's>) -> Option<expr::ExprKind> {
        let name = self.sources.snippet(span);
        if self.constants.bytes_copied > MAX_BYTES_COPIED || self.diagnostics.is_full() {
            return None;
        }
        let Some(known) = self.constants.values.get(without_dollar(name)) else {
            let error = Diagnostic::error(format!("there is no constant called {}", quote(name)), span);
            self.diagnostics.push(match nearest(without_dollar(name), self.constants.values.keys().copied()) {
                Some(near) => error.respell(name, &format!("${near}")),
                None => error.help(format!("define it: {}", quote(&format!("let {name} = …")))),
            });
            return None;
        };
        // A constant with no value has had its error reported.
        let (named, heads) = match known.clone()? {
            Definition::Value(value) => return self.charge_copy(value, span).map(expr::ExprKind::Constant),
            Definition::Expression(named, heads) => (named, heads),
        };
        if let Some(head) = heads.iter().find(|head| place.labels().is_some_and(|labels| labels.id(head).is_some())) {
            let help = format!("a `let` reads only the event: write the test here, or `this.{head}` there for a field");
            self.error(span, format!("{} reads {}, which is a label of this rule", quote(name), quote(head)), help);
            return None;
        }
        if let Some(own_heads) = &mut self.constants.path_heads {
            own_heads.extend(heads.iter());
        }
        // It is shared, not copied, but whatever walks the expression goes through it at each use.
        self.charge(named.extent.operations * size_of::<expr::Expr>(), span).then_some(expr::ExprKind::Named(named))
    }

    /// Counts a copied or computed value against [`MAX_BYTES_COPIED`]. Only the first to pass it is reported.
    pub(super) fn charge_copy(&mut self, value: Value<'static>, span: Span) -> Option<Value<'static>> {
        self.charge(size_of::<Value<'_>>() + value.heap_size(), span).then_some(value)
    }

    fn charge(&mut self, bytes: usize, span: Span) -> bool {
        let before = self.constants.bytes_copied;
        self.constants.bytes_copied += bytes;
        if self.constants.bytes_copied <= MAX_BYTES_COPIED {
            return true;
        }
        if before <= MAX_BYTES_COPIED {
            let help = "make them smaller; a list is not copied where it stands alone after `in`, `like` or `matches`";
            let limit = format_size(MAX_BYTES_COPIED);
            self.error(span, format!("the constants, written out at each use, pass the limit of {limit}"), help);
        }
        false
    }
}

/// A `let` that lacked its `$` has been reported, and still defines the name.
fn without_dollar(name: &str) -> &str {
    name.trim_start_matches('$')
}

fn list_depth(value: &Value<'_>) -> usize {
    if let Value::List(items) = value { 1 + items.iter().map(list_depth).max().unwrap_or(0) } else { 0 }
}
