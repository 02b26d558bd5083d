//! What the input had, held against what the rules expect of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::CompactString;

use super::batch::{Batch, Role};
use super::numbers::NumberCheck;
use super::plan::DecodePlan;
use super::problem::{Problem, ProblemKind, excerpt};
use crate::compile::Program;
use crate::compile::expr::{Attribute, Expr, ExprKind};
use crate::event::{Cell, FieldId, Origin, Path, PathStep, TypeId};
use crate::help::Help;

const MAX_NAMES: usize = 1 << 16;

pub struct InputSummary {
    plan: Arc<DecodePlan>,
    /// Records, readable or not.
    pub read: u64,
    pub untyped: u64,
    seen_kinds: Vec<bool>,
    unseen_fields: Vec<FieldId>,
    numbers: NumberCheck,
    non_numbers: Vec<Problem>,
    type_names: BTreeSet<CompactString>,
    field_names: BTreeSet<CompactString>,
}

/// Something that the rules will not find.
pub struct Mismatch {
    pub origin: Option<Origin>,
    pub cause: String,
    pub help: Help,
}

impl InputSummary {
    pub fn new(plan: Arc<DecodePlan>) -> InputSummary {
        let program = &*plan.program;
        let read = program.rules.iter().filter(|rule| program.dispatch.is_read(rule.kind));
        // `emit e.user` only passes a field on, so it still has to come from somewhere.
        let is_passed_on = |name: &str, expr: &Expr| {
            let ExprKind::Read(_, Attribute::Field(field)) = expr.kind else { return false };
            program.schema.paths()[field.index()] == Path::name(name)
        };
        let made = read.flat_map(|rule| &rule.emit).filter(|(name, expr)| !is_passed_on(name, expr));
        let emitted = made.map(|(name, _)| name.as_str());
        let mut not_from_input: BTreeSet<&str> = emitted.chain(["type", "time", "began"]).collect();
        if (1..program.schema.type_count()).any(|kind| type_name(program, kind).starts_with("sys.")) {
            not_from_input.extend(["input", "line", "error", "record", "rule", "dropped"]);
        }
        let is_from_input =
            |path: &Path| matches!(path.0.first(), Some(PathStep::Name(name)) if !not_from_input.contains(&**name));
        let fields = (0..).map(FieldId).zip(program.schema.paths());
        InputSummary {
            read: 0,
            untyped: 0,
            seen_kinds: vec![false; program.schema.type_count()],
            unseen_fields: fields.filter(|(_, path)| is_from_input(path)).map(|(field, _)| field).collect(),
            numbers: NumberCheck::new(&plan.program),
            non_numbers: Vec::new(),
            type_names: BTreeSet::new(),
            field_names: BTreeSet::new(),
            plan,
        }
    }

    /// `batch` is settled.
    pub fn observe(&mut self, batch: &Batch) {
        let rejected = batch.problems.iter().filter(|problem| problem.kind == ProblemKind::Rejected);
        self.read += (batch.len() + rejected.count()) as u64;
        let mut untyped = 0;
        for row in &batch.rows {
            self.seen_kinds[row.kind.index()] = true;
            untyped += u64::from(row.role == Role::Untyped);
        }
        self.untyped += untyped;
        self.unseen_fields.retain(|field| batch.column(*field).all(|cell| matches!(cell, Cell::Missing)));
        self.non_numbers.extend(self.numbers.check(batch));
        for (known, new) in [(&mut self.type_names, &batch.new_types), (&mut self.field_names, &batch.new_fields)] {
            known.extend(new.iter().take(MAX_NAMES.saturating_sub(known.len())).cloned());
        }
    }

    /// Nothing, if there were no events to judge by.
    pub fn mismatches(&self) -> Vec<Mismatch> {
        let program = &*self.plan.program;
        if !self.seen_kinds.contains(&true) {
            return Vec::new();
        }
        let path_of = |field: &FieldId| &program.schema.paths()[field.index()];
        let derived: BTreeSet<TypeId> = program.rules.iter().map(|rule| rule.kind).collect();
        let declared: BTreeSet<TypeId> = program.declarations.iter().map(|declaration| declaration.kind).collect();
        let atoms = program.rules.iter().flat_map(|rule| &rule.atoms);
        let named: BTreeSet<TypeId> =
            atoms.filter_map(|atom| atom.kind).filter(|kind| !derived.contains(kind)).collect();
        let unseen = named.into_iter().filter(|kind| !self.seen_kinds[kind.index()]);
        let types =
            unseen.map(|kind| (kind, type_name(program, kind.index()))).filter(|(_, name)| !name.starts_with("sys."));
        let types = types.map(|(kind, name)| match declared.contains(&kind) {
            true => (format!("no record fitted the declaration of `{name}`"), String::new()),
            false if self.type_names.is_empty() => {
                let help = "no record had a type: name its field with --type-field, or declare it with `event`";
                (format!("the input had no event of type `{name}`"), help.into())
            }
            false => {
                let others = self.type_names.iter().filter(|other| program.schema.type_id(other) == TypeId::OTHER);
                (format!("the input had no event of type `{name}`"), suggest(name, others))
            }
        });
        let fields = self.unseen_fields.iter().map(|field| {
            let name = path_of(field).to_string();
            let others = self.field_names.iter().filter(|other| **other != name);
            (format!("no event in the input had the field `{name}`"), suggest(&name, others))
        });
        let absent = types.take(20).chain(fields.take(20)).map(|(cause, help)| Mismatch {
            origin: None,
            cause,
            help: help.into(),
        });
        let non_numbers = self.non_numbers.iter().cloned();
        let non_numbers =
            non_numbers.map(|Problem { origin, cause, help, .. }| Mismatch { origin: Some(origin), cause, help });
        absent.chain(non_numbers).collect()
    }
}

fn type_name(program: &Program, kind: usize) -> &str {
    program.schema.type_name(TypeId(kind as u32)).unwrap_or_default()
}

fn suggest<'a>(wanted: &str, names: impl Iterator<Item = &'a CompactString>) -> String {
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let shares_a_part = name.len() > 1 && (name.contains(&wanted) || wanted.contains(&name));
        strsim::normalized_damerau_levenshtein(&wanted, &name).max(if shares_a_part { 0.5 } else { 0.0 })
    };
    let scored = names.take(4096).filter(|name| !name.is_empty()).map(|name| (likeness(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1))) {
        Some((0.5.., name)) => format!("did you mean {}?", excerpt(name)),
        Some((_, name)) => format!("the nearest that it had is {}", excerpt(name)),
        None => String::new(),
    }
}
