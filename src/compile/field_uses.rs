//! What the rules take each field to be. That settles the meaning of a cell whose spelling leaves it open.

use foldhash::HashSet;

use super::Program;
use super::expr::{Aggregate, Attribute, Expr, ExprKind, Function, Usage};
use super::rule::KeyPart;
use crate::event::{FieldId, Path, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FieldUse {
    /// Rules calculate with it, or order it.
    pub as_number: bool,
    /// Rules tell its values apart: it is a key, or is in `distinct` or `set`.
    pub as_identifier: bool,
    /// Rules ask whether it is true.
    pub as_truth: bool,
}

/// One for each field of the schema. A field that a rule emits has the uses of the name that it is emitted under.
pub fn field_uses(program: &Program) -> Vec<FieldUse> {
    let mut numbers = HashSet::default();
    let mut identifiers = HashSet::default();
    let of_declarations = program.declarations.iter().map(|declaration| &declaration.condition);
    for expr in program.rules.iter().flat_map(|rule| rule.expressions()).chain(of_declarations) {
        let reads = expr.reads();
        let of_numbers = reads.fields().filter(|read| matches!(read.usage, Usage::Number | Usage::NumberOrTime));
        numbers.extend(of_numbers.map(|read| read.field));
        add_identifiers(expr, &mut identifiers);
    }
    for part in program.rules.iter().flat_map(|rule| &rule.key) {
        match part {
            KeyPart::Field(field) => _ = identifiers.insert(*field),
            KeyPart::Computed(computed) => add_passed_on(&computed.1, &mut identifiers),
        }
    }
    // A rule runs before those that read it, so this goes from readers to what they read.
    for (name, expr) in program.rules.iter().rev().flat_map(|rule| &rule.emit) {
        let Some(emitted) = program.schema.field_id(&Path::name(name)) else { continue };
        for fields in [&mut numbers, &mut identifiers] {
            if fields.contains(&emitted) {
                add_passed_on(expr, fields);
            }
        }
    }
    let truths = truth_fields(program);
    let fields = (0..program.schema.paths().len() as u32).map(FieldId);
    let use_of = |field| FieldUse {
        as_number: numbers.contains(&field),
        as_identifier: identifiers.contains(&field),
        as_truth: truths.contains(&field),
    };
    fields.map(use_of).collect()
}

/// Those that stand alone as a condition, or are compared with `true` or `false`.
fn truth_fields(program: &Program) -> HashSet<FieldId> {
    let mut fields = HashSet::default();
    let of_declarations = || program.declarations.iter().map(|declaration| &declaration.condition);
    let of_steps = program.rules.iter().flat_map(|rule| &rule.atoms).filter_map(|atom| atom.condition.as_ref());
    let of_wheres = program.rules.iter().flat_map(|rule| &rule.conditions);
    of_steps.chain(of_wheres).chain(of_declarations()).for_each(|condition| add_passed_on(condition, &mut fields));
    let all = program.rules.iter().flat_map(|rule| rule.expressions()).chain(of_declarations());
    for expr in all.flat_map(Expr::descendants) {
        let is_truth = |operand: &Expr| matches!(operand.constant(), Some(Value::Bool(_)));
        let truth_count = match &expr.kind {
            ExprKind::Not(_) | ExprKind::And(_) | ExprKind::Or(_) => usize::MAX,
            ExprKind::Compare(..) if expr.children().any(is_truth) => 2,
            ExprKind::Call(function, _) if function.name() == Function::IF => 1,
            _ => 0,
        };
        expr.children().take(truth_count).for_each(|operand| add_passed_on(operand, &mut fields));
    }
    fields
}

fn add_identifiers(expr: &Expr, fields: &mut HashSet<FieldId>) {
    let tells_apart = matches!(
        expr.kind,
        ExprKind::Aggregate(Aggregate::Distinct | Aggregate::Set, ..) | ExprKind::Lookup(..) | ExprKind::InTable(..)
    );
    for operand in expr.children() {
        if tells_apart {
            add_passed_on(operand, fields);
        }
        add_identifiers(operand, fields);
    }
}

/// The fields whose values `expr` may give unchanged.
fn add_passed_on(expr: &Expr, fields: &mut HashSet<FieldId>) {
    match &expr.kind {
        ExprKind::Read(_, Attribute::Field(field)) => _ = fields.insert(*field),
        ExprKind::Named(_)
        | ExprKind::Default(_)
        | ExprKind::List(_)
        | ExprKind::Aggregate(Aggregate::First | Aggregate::Last, ..) => {
            for operand in expr.children() {
                add_passed_on(operand, fields);
            }
        }
        _ => {}
    }
}
