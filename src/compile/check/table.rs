//! Checks a table's declaration.

use super::checker::Checker;
use super::key::Key;
use super::labels::Labels;
use super::pattern::PatternChecker;
use crate::compile::expr::{Expr, ExprKind, Subject};
use crate::compile::rule::{Atom, LabelId, Pattern, Rule};
use crate::compile::table::{REMOVED, Table, TableFile, TablePlan, TableShape, without_compression};
use crate::event::Path;
use crate::syntax::Span;
use crate::syntax::tree::{self, Item, ItemKind, TableClause, TableSource, Word};

impl<'s> Checker<'s> {
    /// A table may be looked up anywhere in any file, also before its declaration.
    pub(super) fn declare_tables(&mut self, items: &[Item<'s>]) {
        for item in items {
            let ItemKind::Table(table) = &item.kind else { continue };
            let name_of = |part: &tree::KeyPart<'s>| match part {
                tree::KeyPart::Field(path) => path.field().unwrap_or_default().to_string(),
                tree::KeyPart::Computed(name, _) => name.name().to_owned(),
            };
            let name = table.name.dotted().into_owned();
            let key = table.key.iter().map(name_of).collect();
            let shape = TableShape { name: name.clone(), key, columns: column_names(&table.source) };
            self.tables.entry(name).or_insert(shape);
        }
    }

    pub(super) fn table(&mut self, tree: &tree::Table<'s>, span: Span) -> Rule {
        let label = if let TableSource::Events { label, .. } = &tree.source { *label } else { None };
        let labels = Labels::of_table(label);
        let Key { parts, names } = self.key(&tree.key, &labels);
        self.refuse_removed(names.iter().filter(|(name, _)| *name == Path::name(REMOVED)).map(|(_, span)| *span));
        let mut rule = Rule { private: true, key: parts, ..self.empty_rule(&tree.name, span) };
        let table = match &tree.source {
            TableSource::File(path) => Table::File(self.table_file(*path, &rule)),
            TableSource::Events { events, clauses, .. } => {
                Table::Events(self.table_plan(&mut rule, labels, events, clauses, &names))
            }
        };
        Rule { table: Some(Box::new(table)), ..rule }
    }

    fn table_file(&mut self, written: Word<'s>, rule: &Rule) -> TableFile {
        let path = self.text(written.span).unwrap_or_default().into_owned();
        let name = path.to_lowercase();
        let extension = without_compression(&name).rsplit_once('.').map_or("", |(_, extension)| extension);
        if !TableFile::EXTENSIONS.contains(&extension) {
            let help = format!("its name ends in .{}", TableFile::EXTENSIONS.join(", ."));
            self.error(written.span, "the name of this file does not say what format it has", help);
        }
        let table = TableFile { path, span: written.span };
        if table.is_list() && rule.key.iter().flat_map(|part| part.fields()).count() != 1 {
            let help = "key it by one field, as in `table Blocked by ip`, or use a CSV file";
            self.error(written.span, "a `.txt` file has one key on each line", help);
        }
        table
    }

    fn table_plan(
        &mut self,
        rule: &mut Rule,
        labels: Labels<'s>,
        events: &tree::OneOf<'s>,
        clauses: &[(Word<'s>, TableClause<'s>)],
        key: &[(Path, Span)],
    ) -> TablePlan {
        let mut patterns = PatternChecker::new(self, labels);
        let mut plan = TablePlan { taken: patterns.one_of(events, "from"), ..TablePlan::default() };
        for (index, (keyword, clause)) in clauses.iter().enumerate() {
            if let Some((first, _)) = clauses[..index].iter().find(|(first, _)| first.text == keyword.text) {
                let message = format!("this table has two `{}` clauses", keyword.text);
                patterns.checker.duplicate_error(message, first.span, keyword.span, "join them, or keep one");
                break;
            }
            match clause {
                TableClause::Within(length) => plan.within = Some(patterns.checker.fixed_duration(length)),
                TableClause::Keep(count) => plan.keep = patterns.checker.count_to_keep(*count),
                TableClause::Unless(events) => plan.removing = patterns.one_of(events, "unless"),
                TableClause::Emit(outputs) => {
                    rule.emit = patterns.checker.outputs(outputs, key, &patterns.labels);
                    let names = outputs.iter().filter_map(tree::Output::name);
                    patterns.checker.refuse_removed(names.filter(|(name, _)| *name == REMOVED).map(|(_, span)| span));
                }
            }
        }
        let PatternChecker { labels, mut atoms, .. } = patterns;
        for atom in plan.taken.iter() {
            atoms[atom].label = labels.names.first().map(|_| LabelId::default());
        }
        atoms.iter().for_each(|atom| self.check_table_condition(atom));
        for (_, column) in &rule.emit {
            self.check_table_column(column);
            plan.add_column(column);
        }
        rule.pattern = Pattern::Either(plan.taken.iter().map(Pattern::Atom).collect());
        rule.labels = labels.names.iter().map(|&name| name.to_owned()).collect();
        rule.atoms = atoms;
        plan
    }

    fn count_to_keep(&mut self, written: Word<'s>) -> Option<u32> {
        let count = self.count(written)?;
        if count == 0 {
            self.error(written.span, "this table would keep no event", "write `keep 1` for just the newest");
        }
        Some(count)
    }

    fn refuse_removed(&mut self, places: impl Iterator<Item = Span>) {
        for span in places {
            self.error(span, format!("a table's change has its own `{REMOVED}`"), "give it another name");
        }
    }

    fn check_table_condition(&mut self, atom: &Atom) {
        if let Some(condition) = atom.condition.as_ref().filter(|it| !it.reads().only_this_event(atom.label)) {
            let help = "for what the row holds so far, look it up, as in `v > T[key].most`";
            self.error(condition.span, "a table's condition reads only the event itself", help);
        }
    }

    fn check_table_column(&mut self, column: &Expr) {
        self.refuse_lookups(column, "a column");
        for expr in column.descendants() {
            match &expr.kind {
                ExprKind::Read(Subject::Prev, _) => {
                    let help = "with `keep 2`, `first(e.x)` is that of the event before the newest";
                    self.error(expr.span, "a column cannot read `prev`", help);
                }
                ExprKind::Aggregate(_, label, operand) if !operand.reads().only_label(*label) => {
                    let help = "put the label before each field, as in `sum(c.price * c.count)`";
                    self.error(operand.span, "an aggregate in a table reads only its own events", help);
                }
                _ => {}
            }
        }
    }
}

fn column_names(source: &TableSource<'_>) -> Option<Vec<String>> {
    let TableSource::Events { clauses, .. } = source else { return None };
    let mut names = Vec::new();
    for (_, clause) in clauses {
        if let TableClause::Emit(outputs) = clause {
            names.extend(outputs.iter().filter_map(tree::Output::name).map(|(name, _)| name.to_owned()));
        }
    }
    Some(names)
}
