//! Finds text where the rules expect a number, which would keep them from firing with no other sign.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::codec::{Batch, Problem, Warning, excerpt};
use crate::compile::Program;
use crate::compile::expr::Subject;
use crate::event::{Cell, FieldId, Number, TypeId};
use crate::help::{Setting, help};

pub struct NumberCheck {
    program: Arc<Program>,
    /// Fields that the rules take for numbers, and in which types, until one holds other text. `None` is any type.
    fields: BTreeMap<FieldId, BTreeSet<Option<TypeId>>>,
}

impl NumberCheck {
    pub fn new(program: &Arc<Program>) -> NumberCheck {
        NumberCheck { fields: numeric_fields(program), program: Arc::clone(program) }
    }

    /// A warning for each field that holds text for the first time. `batch` is resolved.
    pub fn check(&mut self, batch: &Batch) -> Vec<Problem> {
        let mut warnings = Vec::new();
        self.fields.retain(|field, kinds| {
            let texts = batch.column(*field).zip(&batch.rows).filter_map(|(cell, row)| match cell {
                Cell::Text(range) => Some((range.of(&batch.text), row)),
                _ => None,
            });
            let mut wrong = texts.filter(|(text, row)| {
                Number::plain(text).is_none() && (kinds.contains(&None) || kinds.contains(&Some(row.kind)))
            });
            let Some((text, row)) = wrong.next() else { return true };
            let path = &self.program.schema.paths()[field.index()];
            let cause = format!("the rules use `{path}` as a number, but {} is text", excerpt(text));
            let help = help!(
                "write numbers plainly, as in -1234.5, with no unit or thousands separator, or use ",
                Setting::DecimalComma
            );
            let mut warning = Problem::warning(row.line, Warning::NotANumber, cause, help);
            warning.origin.input = batch.input;
            warnings.push(warning);
            false
        });
        warnings
    }
}

fn numeric_fields(program: &Program) -> BTreeMap<FieldId, BTreeSet<Option<TypeId>>> {
    let mut fields = BTreeMap::<_, BTreeSet<_>>::new();
    for rule in &program.rules {
        let of_atoms = rule.atoms.iter().filter_map(|atom| Some((atom.condition.as_ref()?, Some(atom))));
        let of_results = rule.result_expressions().map(|expr| (expr, None));
        // Each field with the label that it is read from, or `None` if that may be any of the rule's events.
        let mut of_other_events = BTreeSet::new();
        for (expr, own_atom) in of_atoms.chain(of_results) {
            for read in expr.reads().fields().filter(|read| read.as_number) {
                match (read.subject, own_atom) {
                    (Subject::This, Some(atom)) => fields.entry(read.field).or_default().insert(atom.kind),
                    (Subject::Label(label), _) => of_other_events.insert((read.field, Some(label))),
                    _ => of_other_events.insert((read.field, None)),
                };
            }
        }
        for (field, label) in of_other_events {
            let atoms = rule.atoms.iter().filter(|atom| label.is_none() || atom.label == label);
            fields.entry(field).or_default().extend(atoms.map(|atom| atom.kind));
        }
    }
    fields
}
