//! Counts what the input had, and finds the types and fields that the rules expect and it lacked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;

use super::field_check::FieldCheck;
use crate::codec::{Batch, DecodePlan, Problem, Role, block_for_types, excerpt};
use crate::compile::Program;
use crate::compile::expr::{Attribute, Expr, ExprKind};
use crate::compile::rule::{KeyPart, Rule};
use crate::compile::table::REMOVED;
use crate::event::{Cell, FieldId, INPUT_NAME, Origin, Path, PathStep, TypeId};
use crate::help::{Help, Setting, help};

/// How many of the input's names of types, and of fields, are remembered.
const MAX_NAMES: usize = 1 << 16;
/// How many of them are compared with a name that was not found.
const MAX_COMPARED: usize = 4096;
/// How many missing types, and fields, are reported.
const MAX_REPORTED: usize = 20;

pub struct InputSummary {
    plan: Arc<DecodePlan>,
    /// Records, readable or not.
    pub read: u64,
    pub untyped: u64,
    /// By type.
    is_seen: Vec<bool>,
    unseen_fields: Vec<FieldId>,
    field_check: FieldCheck,
    unsuited: Vec<Problem>,
    /// For the type of a declaration that a record fitted, the type that an earlier declaration gave that record.
    shadowed: BTreeMap<TypeId, TypeId>,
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
        InputSummary {
            read: 0,
            untyped: 0,
            is_seen: vec![false; plan.program.schema.type_count()],
            unseen_fields: fields_expected_of_input(&plan.program),
            field_check: FieldCheck::new(&plan.program),
            unsuited: Vec::new(),
            shadowed: BTreeMap::new(),
            type_names: BTreeSet::new(),
            field_names: BTreeSet::new(),
            plan,
        }
    }

    /// For new rules. The counts carry on, and so do the types and fields that have come.
    pub fn change_plan(&mut self, plan: Arc<DecodePlan>) {
        let new = InputSummary { read: self.read, untyped: self.untyped, ..InputSummary::new(Arc::clone(&plan)) };
        let old = std::mem::replace(self, new);
        let (schema, old_schema) = (&plan.program.schema, &old.plan.program.schema);
        let seen = (0..old.is_seen.len()).filter(|kind| old.is_seen[*kind]);
        let seen = seen.filter_map(|kind| old_schema.type_name(TypeId(kind as u32)));
        for name in seen.chain(old.type_names.iter().map(CompactString::as_str)) {
            self.is_seen[schema.type_id(name).index()] = true;
        }
        self.unseen_fields.retain(|field| {
            let path = &schema.paths()[field.index()];
            match old_schema.field_id(path) {
                Some(old_field) => old.unseen_fields.contains(&old_field),
                None => !old.field_names.contains(&*path.to_string()),
            }
        });
    }

    /// `batch` is resolved.
    pub fn observe(&mut self, batch: &Batch) {
        self.read += (batch.len() + batch.rejections().count()) as u64;
        let mut untyped = 0;
        for row in &batch.rows {
            self.is_seen[row.kind.index()] = true;
            untyped += u64::from(row.role == Role::Untyped);
        }
        self.untyped += untyped;
        self.unseen_fields.retain(|field| batch.column(*field).all(|cell| matches!(cell, Cell::Missing)));
        self.unsuited.extend(self.field_check.check(batch));
        for &(later, earlier) in &batch.shadowed {
            self.shadowed.entry(later).or_insert(earlier);
        }
        remember(&mut self.type_names, &batch.new_types);
        remember(&mut self.field_names, &batch.new_fields);
    }

    /// The warnings about values so far, which [`InputSummary::mismatches`] then leaves out.
    #[cfg(feature = "server")]
    pub fn take_unsuited(&mut self) -> Vec<Problem> {
        std::mem::take(&mut self.unsuited)
    }

    /// Nothing, if there were no events to judge by.
    pub fn mismatches(&self) -> Vec<Mismatch> {
        if !self.is_seen.contains(&true) {
            return Vec::new();
        }
        let types = self.unseen_types().into_iter().take(MAX_REPORTED).map(|kind| self.missing_type(kind));
        let fields = self.unseen_fields.iter().take(MAX_REPORTED).map(|field| self.missing_field(*field));
        let unsuited = self.unsuited.iter().cloned();
        let unsuited =
            unsuited.map(|Problem { origin, cause, help, .. }| Mismatch { origin: Some(origin), cause, help });
        types.chain(self.types_in_another_case().take(MAX_REPORTED)).chain(fields).chain(unsuited).collect()
    }

    /// The input's types that no rule names, though one names the same letters, and the input had that too.
    fn types_in_another_case(&self) -> impl Iterator<Item = Mismatch> {
        let program = &*self.plan.program;
        let seen = (1..self.is_seen.len())
            .filter(|kind| self.is_seen[*kind])
            .map(|kind| type_name(program, TypeId(kind as u32)));
        let by_letters: BTreeMap<String, &str> = seen.map(|name| (name.to_lowercase(), name)).collect();
        let unnamed = self.type_names.iter().filter(|name| program.schema.type_id(name) == TypeId::OTHER);
        unnamed.filter_map(move |name| {
            let named = by_letters.get(name.to_lowercase().as_str())?;
            let cause = format!("some records have the type {}, which is not `{named}`", excerpt(name));
            let help = format!("if they mean the same, declare `event {named} where type ilike \"{named}\"`").into();
            Some(Mismatch { origin: None, cause, help })
        })
    }

    /// Those that the rules name, and that neither a rule nor Cantab makes.
    fn unseen_types(&self) -> BTreeSet<TypeId> {
        let program = &*self.plan.program;
        let named = program.rules.iter().flat_map(|rule| &rule.atoms).filter_map(|atom| atom.kind);
        let from_input =
            named.filter(|kind| !self.plan.is_derived[kind.index()] && !type_name(program, *kind).starts_with("sys."));
        from_input.filter(|kind| !self.is_seen[kind.index()]).collect()
    }

    fn missing_type(&self, kind: TypeId) -> Mismatch {
        let program = &*self.plan.program;
        let name = type_name(program, kind);
        if let Some(&earlier) = self.shadowed.get(&kind) {
            let earlier = type_name(program, earlier);
            let cause = format!("each record that fitted `{name}` went to an earlier declaration, such as `{earlier}`");
            let help = format!("the first that fits wins, so put `event {name}` before `event {earlier}`").into();
            return Mismatch { origin: None, cause, help };
        }
        if program.declarations.iter().any(|declaration| declaration.kind == kind) {
            let cause = format!("no record fitted the declaration of `{name}`");
            return Mismatch { origin: None, cause, help: Help::default() };
        }
        let help = if self.type_names.is_empty() {
            let block = block_for_types(self.field_names.iter().take(MAX_COMPARED).map(CompactString::as_str));
            let example = block.map_or_else(String::new, |block| format!("{block} or "));
            help!(
                "no record had a type: name its field with ",
                example,
                Setting::TypeField,
                ", or declare it with `event`"
            )
        } else {
            suggest(name, self.type_names.iter().filter(|other| program.schema.type_id(other) == TypeId::OTHER))
        };
        Mismatch { origin: None, cause: format!("the input had no event of type `{name}`"), help }
    }

    fn missing_field(&self, field: FieldId) -> Mismatch {
        let name = self.plan.program.schema.paths()[field.index()].to_string();
        let help = suggest(&name, self.field_names.iter().filter(|other| **other != name));
        Mismatch { origin: None, cause: format!("no event in the input had the field `{name}`"), help }
    }
}

fn remember(known: &mut BTreeSet<CompactString>, new: &[CompactString]) {
    known.extend(new.iter().take(MAX_NAMES.saturating_sub(known.len())).cloned());
}

/// The fields that the `sys.` events have between them.
const FIELDS_OF_OWN_EVENTS: &str = "action added at_most changed count deliveries down_for dropped ended error event \
    filter finishing from input kept limit line link reason record removed rule seq subscription to token until";

/// The fields that the rules read, and that neither a rule nor Cantab gives.
pub fn fields_expected_of_input(program: &Program) -> Vec<FieldId> {
    let schema = &program.schema;
    // `emit e.user` only passes a field on, so it still has to come from somewhere.
    let is_passed_on = |name: &str, expr: &Expr| {
        let ExprKind::Read(_, Attribute::Field(field)) = expr.kind else { return false };
        schema.paths()[field.index()] == Path::name(name)
    };
    let is_made_of = |name: &str, expr: &Expr| {
        expr.reads().fields().any(|read| schema.paths()[read.field.index()] == Path::name(name))
    };
    let mut given = BTreeSet::from(["type", "time", "began", INPUT_NAME]);
    for rule in program.rules.iter().filter(|rule| program.dispatch.is_read(rule.kind)) {
        given.extend(rule.is_table().then_some(REMOVED));
        let made = rule.emit.iter().filter(|(name, expr)| !is_passed_on(name, expr));
        given.extend(made.map(|(name, _)| name.as_str()));
        let computed =
            rule.key.iter().filter_map(|part| if let KeyPart::Computed(part) = part { Some(&**part) } else { None });
        given.extend(computed.filter(|(name, expr)| !is_made_of(name, expr)).map(|(name, _)| name.as_str()));
    }
    if (1..schema.type_count() as u32).any(|kind| type_name(program, TypeId(kind)).starts_with("sys.")) {
        given.extend(FIELDS_OF_OWN_EVENTS.split_whitespace());
    }
    let is_expected = |path: &Path| matches!(path.0.first(), Some(PathStep::Name(name)) if !given.contains(&**name));
    // A field that only an unused `let` reads is in the schema too.
    let of_declarations = program.declarations.iter().map(|declaration| &declaration.condition);
    // Only its file knows what fields the changes of a table from a file have.
    let file_tables: BTreeSet<_> = program.table_files().map(|(id, _)| Some(program.rules[id].kind)).collect();
    let reads_no_file =
        |rule: &&Rule| rule.table_file().is_none() && rule.atoms.iter().all(|atom| !file_tables.contains(&atom.kind));
    let rules = || program.rules.iter().filter(reads_no_file);
    let expressions = rules().flat_map(|rule| rule.expressions()).chain(of_declarations);
    let mut read: BTreeSet<FieldId> = rules().flat_map(|rule| &rule.key).flat_map(KeyPart::fields).collect();
    for expr in expressions {
        read.extend(expr.reads().fields().map(|read| read.field));
    }
    let fields = (0..).map(FieldId).zip(schema.paths());
    fields.filter(|(field, path)| read.contains(field) && is_expected(path)).map(|(field, _)| field).collect()
}

fn type_name(program: &Program, kind: TypeId) -> &str {
    program.schema.type_name(kind).unwrap_or_default()
}

fn suggest<'a>(wanted: &str, names: impl Iterator<Item = &'a CompactString>) -> Help {
    const LIKELY: f64 = 0.5;
    let wanted = wanted.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let shares_a_part = name.len() > 1 && (name.contains(&wanted) || wanted.contains(&name));
        strsim::normalized_damerau_levenshtein(&wanted, &name).max(if shares_a_part { LIKELY } else { 0.0 })
    };
    let scored = names.take(MAX_COMPARED).filter(|name| !name.is_empty()).map(|name| (likeness(name), name));
    let best = scored.max_by(|(score, name), (other_score, other)| score.total_cmp(other_score).then(other.cmp(name)));
    match best {
        Some((LIKELY.., name)) => format!("did you mean {}?", excerpt(name)).into(),
        Some((_, name)) => format!("the nearest that it had is {}", excerpt(name)).into(),
        None => Help::default(),
    }
}
