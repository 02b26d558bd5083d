//! `let` constants.

use foldhash::HashMap;

use super::checker::Checker;
use super::dependency_order;
use super::expression::Place;
use crate::compile::expr;
use crate::event::Value;
use crate::help::format_size;
use crate::syntax::tree::{Expr, ExprKind, Item, ItemKind, Word};
use crate::syntax::{MAX_NESTING, Span, nearest, quote, too_deep};

/// The most bytes that copies of constants may take. Constants that each double the last would soon fill the memory.
const MAX_BYTES_COPIED: usize = 128 << 20;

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
            let expr::ExprKind::Constant(result) = self.expression(value, Place::Constant).kind else { continue };
            if list_depth(&result) > MAX_NESTING {
                self.diagnostics.push(too_deep("list", value.span));
            } else {
                self.constants.values.insert(without_dollar(name.text), Some(result));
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

    /// A copy of the value of the constant that is named at `span`.
    pub(super) fn constant(&mut self, span: Span) -> Option<Value<'static>> {
        let name = self.sources.snippet(span);
        if self.constants.bytes_copied > MAX_BYTES_COPIED || self.diagnostics.is_full() {
            return None;
        }
        let Some(known) = self.constants.values.get(without_dollar(name)) else {
            let help = match nearest(without_dollar(name), self.constants.values.keys().copied()) {
                Some(near) => format!("did you mean {}?", quote(&format!("${near}"))),
                None => format!("define it: {}", quote(&format!("let {name} = …"))),
            };
            self.error(span, format!("there is no constant called {}", quote(name)), help);
            return None;
        };
        // A constant with no value has had its error reported.
        let value = known.clone()?;
        self.charge_copy(value, span)
    }

    /// Counts a copied or computed value against [`MAX_BYTES_COPIED`]. Only the first to pass it is reported.
    pub(super) fn charge_copy(&mut self, value: Value<'static>, span: Span) -> Option<Value<'static>> {
        let before = self.constants.bytes_copied;
        self.constants.bytes_copied += size_of::<Value<'_>>() + value.heap_size();
        if self.constants.bytes_copied <= MAX_BYTES_COPIED {
            return Some(value);
        }
        if before <= MAX_BYTES_COPIED {
            let help = "make them smaller; a list is not copied where it stands alone after `in`";
            let limit = format_size(MAX_BYTES_COPIED);
            self.error(span, format!("the constants, written out at each use, pass the limit of {limit}"), help);
        }
        None
    }
}

/// A `let` that lacked its `$` has been reported, and still defines the name.
fn without_dollar(name: &str) -> &str {
    name.trim_start_matches('$')
}

fn list_depth(value: &Value<'_>) -> usize {
    if let Value::List(items) = value { 1 + items.iter().map(list_depth).max().unwrap_or(0) } else { 0 }
}
