//! Finds text where the rules expect a number, which would keep them from firing with no other sign.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::codec::{Batch, Problem, Warning, excerpt};
use crate::compile::Program;
use crate::compile::expr::{Aggregate, Attribute, Expr, ExprKind, Subject};
use crate::event::{Cell, Comparison, FieldId, Number, TypeId, Value};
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
        let of_rule = rule.conditions.iter().chain(rule.emit.iter().map(|(_, expr)| expr)).map(|expr| (expr, None));
        let mut uses = BTreeSet::new();
        for (expr, atom) in of_atoms.chain(of_rule) {
            for (subject, field) in expr.descendants().flat_map(numeric_operands) {
                match (subject, atom) {
                    (Subject::This, Some(atom)) => _ = fields.entry(field).or_default().insert(atom.kind),
                    (Subject::Label(label), _) => _ = uses.insert((field, Some(label))),
                    _ => _ = uses.insert((field, None)),
                }
            }
        }
        for (field, label) in uses {
            let atoms = rule.atoms.iter().filter(|atom| label.is_none() || atom.label == label);
            fields.entry(field).or_default().extend(atoms.map(|atom| atom.kind));
        }
    }
    fields
}

/// The fields that this one operation takes for numbers.
fn numeric_operands(expr: &Expr) -> impl Iterator<Item = (Subject, FieldId)> {
    let is_number =
        |operand: &Expr| matches!(operand.constant(), Some(Value::Int(_) | Value::Float(_) | Value::Spelled(..)));
    let is_numeric = match &expr.kind {
        ExprKind::Compare(Comparison::Equal | Comparison::NotEqual, ..) => false,
        ExprKind::Compare(_, left, right) => is_number(left) || is_number(right),
        ExprKind::Aggregate(Aggregate::Sum | Aggregate::Avg, ..) | ExprKind::Arithmetic(..) => true,
        _ => false,
    };
    expr.children().filter(move |_| is_numeric).filter_map(|operand| match operand.kind {
        ExprKind::Read(subject, Attribute::Field(field)) => Some((subject, field)),
        _ => None,
    })
}
