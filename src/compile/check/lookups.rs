//! Checks lookups in tables: `T[key].column`, `x in T` and `cidr(ip, T)`.

use std::sync::Arc;

use super::checker::Checker;
use super::expression::Context;
use crate::compile::expr::{Expr, ExprKind, Lookup, TableName};
use crate::compile::table::{REMOVED, TableShape};
use crate::event::{Path, PathStep};
use crate::syntax::tree;
use crate::syntax::{Diagnostic, MAX_NESTING, Span, quote, too_deep};

/// A path that starts with the name of a table.
pub(super) struct TablePath {
    name: String,
    /// How many of the path's steps that name takes.
    steps: usize,
}

impl<'s> Checker<'s> {
    /// A name may have dots, so the longest that fits counts.
    pub(super) fn table_path(&self, path: &tree::Path<'s>) -> Option<TablePath> {
        if self.tables.is_empty() && !self.tables_may_have_changed {
            return None;
        }
        let mut name = String::new();
        let mut found = None;
        for (index, step) in path.steps().enumerate() {
            match step {
                tree::PathStep::Name(word) => name.extend([if index == 0 { "" } else { "." }, word]),
                tree::PathStep::Key if self.tables_may_have_changed => return Some(TablePath { name, steps: index }),
                _ => break,
            }
            if self.tables.contains_key(&name) {
                found = Some(TablePath { name: name.clone(), steps: index + 1 });
            }
        }
        found
    }

    pub(super) fn lookup(
        &mut self,
        TablePath { name, steps }: TablePath,
        path: &tree::Path<'s>,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        if context.place.labels().is_some_and(|labels| labels.id(path.head).is_some()) {
            self.error(path.span, format!("{} is both a label and a table", quote(path.head)), "rename the label");
            return None;
        }
        if context.depth == MAX_NESTING {
            self.diagnostics.push(too_deep("expression", path.span));
            return None;
        }
        let has_key = matches!(path.steps().nth(steps), Some(tree::PathStep::Key | tree::PathStep::Index(_)));
        let key = self.operands(if has_key { &path.key } else { &[] }, context.bracketed())?;
        self.check_key_length(&name, key.len(), path.span)?;
        if let Some(many) = key.iter().find(|part| part.is_many()) {
            let help = format!("to ask whether any has a row, write {}", quote(&format!("x[*] in {name}")));
            self.error(many.span, "`[*]` gives many values, and a key takes one", help);
            return None;
        }
        let (column, each) = self.split_at_stars(path.steps().skip(steps + usize::from(has_key)), path.span)?;
        self.check_column(&name, &column, path.span)?;
        let lookup = ExprKind::Lookup(Arc::new(Lookup { table: self.table_name(name), column }), key);
        Some(if each.is_empty() {
            lookup
        } else {
            ExprKind::Each(Box::new(Expr { kind: lookup, span: path.span }), each)
        })
    }

    /// The table, if the expression is just the name of one that has a key. That is reported unless the key has one part.
    pub(super) fn table_of_keys(&mut self, tree: &tree::Expr<'s>) -> Option<Arc<TableName>> {
        let tree::ExprKind::Path(path) = &tree.kind else { return None };
        let TablePath { name, .. } = self.table_path(path).filter(|table| table.steps == path.steps().count())?;
        self.check_key_length(&name, 1, path.span);
        Some(Arc::new(self.table_name(name)))
    }

    /// `part` is a part of the language that may have no lookup.
    pub(super) fn refuse_lookups(&mut self, expr: &Expr, part: &str) {
        if !self.tables.is_empty()
            && let Some((_, lookup)) = expr.lookups().next()
        {
            let help = "look it up in the `emit` of a `private rule`, and use that rule's field here";
            self.error(lookup.span, format!("{part} cannot look up a table"), help);
        }
    }

    fn table_name(&mut self, name: String) -> TableName {
        TableName { kind: self.schema.add_type(&name), name }
    }

    fn shape_to_check(&self, name: &str) -> Option<&TableShape> {
        self.tables.get(name).filter(|_| !self.tables_may_have_changed)
    }

    fn check_key_length(&mut self, name: &str, given: usize, span: Span) -> Option<()> {
        let Some(TableShape { key, .. }) = self.shape_to_check(name).filter(|shape| shape.key.len() != given) else {
            return Some(());
        };
        let whole_row = format!("{name}[{}]", key.join(", "));
        let (message, help) = if key.is_empty() {
            (
                format!("{} has no key", quote(name)),
                format!("it has one row: write {}", quote(&format!("{name}.column"))),
            )
        } else {
            let help =
                format!("write {}, or {}", quote(&format!("{whole_row}.column")), quote(&format!("has({whole_row})")));
            (format!("the key of {} is {}", quote(name), quote(&key.join(", "))), help)
        };
        self.error(span, message, format!("{help}; for a field of that name, start with `this.`"));
        None
    }

    fn check_column(&mut self, table: &str, column: &Path, span: Span) -> Option<()> {
        let Some(TableShape { key, columns: Some(columns), .. }) = self.shape_to_check(table) else { return Some(()) };
        let Some(PathStep::Name(head)) = column.0.first() else { return Some(()) };
        let known = || key.iter().chain(columns).map(String::as_str).chain(["time"]);
        let is_head_of = |name: &str| name == head || name.split(['.', '[']).next() == Some(head);
        if known().chain(["began", "type"]).any(is_head_of) {
            return Some(());
        }
        let error = Diagnostic::error(format!("{} has no column {}", quote(table), quote(head)), span);
        let error = if head == REMOVED {
            error.help("only a change has that; a row that is gone is missing")
        } else {
            let columns: Vec<String> = known().take(20).map(quote).collect();
            error.help(format!("it has {}", columns.join(", "))).or_respell(head, known())
        };
        self.diagnostics.push(error);
        None
    }
}
