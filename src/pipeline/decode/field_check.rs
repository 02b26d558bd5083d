//! Finds values that the rules can do nothing with, such as text for a number. Those would keep them from firing with no
//! other sign.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::codec::{Batch, Problem, Warning, excerpt};
use crate::compile::Program;
use crate::compile::expr::{Subject, Usage};
use crate::compile::rule::KeyPart;
use crate::event::time::may_be_iso;
use crate::event::{Cell, FieldId, Number, TypeId};
use crate::help::{Help, Setting, help};

/// The types of event in which the rules use a field in some way. `None` is any type.
type Uses = BTreeMap<(FieldId, Usage), BTreeSet<Option<TypeId>>>;

pub struct FieldCheck {
    program: Arc<Program>,
    /// Those that have not been warned of yet.
    uses: Uses,
    keys: Vec<KeyCheck>,
}

/// A field that is a key. A list is a key like any other, but not the same as one of its items.
struct KeyCheck {
    field: FieldId,
    has_single_value: bool,
    first_list: Option<Problem>,
}

impl KeyCheck {
    /// The warning, once the field has been both.
    fn check(&mut self, batch: &Batch, program: &Program) -> Option<Problem> {
        let is_single = |cell: &Cell| !matches!(cell, Cell::Missing | Cell::Json(_));
        self.has_single_value = self.has_single_value || batch.column(self.field).any(is_single);
        if self.first_list.is_none() && batch.from_json {
            let row = batch.column(self.field).position(|cell| !suits(cell, &batch.text, Usage::Single))?;
            let path = &program.schema.paths()[self.field.index()];
            let list = excerpt(&batch.cells_of(row)[self.field.index()].value(&batch.text).identity());
            let cause = format!("the key `{path}` is one value in some records, and here is the list {list}");
            let help = format!(
                "a list is not the same key as its items; to take its first, write `by k: {path}[0] ?? {path}`"
            );
            let mut warning = Problem::warning(batch.rows[row].line, Warning::UnsuitedValue, cause, help);
            warning.origin.input = batch.input;
            self.first_list = Some(warning);
        }
        self.first_list.clone().filter(|_| self.has_single_value)
    }
}

impl FieldCheck {
    pub fn new(program: &Arc<Program>) -> FieldCheck {
        let key_fields: BTreeSet<FieldId> = program
            .rules
            .iter()
            .flat_map(|rule| &rule.key)
            .filter_map(|part| if let KeyPart::Field(field) = part { Some(*field) } else { None })
            .collect();
        let keys = key_fields.into_iter().map(|field| KeyCheck { field, has_single_value: false, first_list: None });
        FieldCheck { uses: uses_of_fields(program), keys: keys.collect(), program: Arc::clone(program) }
    }

    /// A warning for each field that has such a value for the first time. `batch` is resolved.
    pub fn check(&mut self, batch: &Batch) -> Vec<Problem> {
        let mut warnings = BTreeMap::new();
        for (&(field, usage), kinds) in &self.uses {
            // Only JSON has lists.
            if usage == Usage::Single && !batch.from_json {
                continue;
            }
            let mut unsuited =
                batch.column(field).zip(&batch.rows).filter(|(cell, _)| !suits(cell, &batch.text, usage));
            let found = unsuited.find(|(_, row)| kinds.contains(&None) || kinds.contains(&Some(row.kind)));
            let Some((cell, row)) = found else { continue };
            let (cause, help) =
                describe(&self.program.schema.paths()[field.index()].to_string(), cell, &batch.text, usage);
            let mut warning = Problem::warning(row.line, Warning::UnsuitedValue, cause, help);
            warning.origin.input = batch.input;
            warnings.insert(field, warning);
        }
        warnings.extend(self.keys.iter_mut().filter_map(|key| Some((key.field, key.check(batch, &self.program)?))));
        if !warnings.is_empty() {
            self.keys.retain(|key| !warnings.contains_key(&key.field));
            self.uses.retain(|(field, _), _| !warnings.contains_key(field));
        }
        warnings.into_values().collect()
    }
}

#[inline]
fn suits(cell: &Cell, text: &str, usage: Usage) -> bool {
    match (cell, usage) {
        (Cell::Json(range), _) => !range.of(text).starts_with('['),
        (Cell::Text(range), Usage::Number) => Number::plain(range.of(text)).is_some(),
        (Cell::Text(range), Usage::NumberOrTime) => {
            may_be_iso(range.of(text)) || Number::plain(range.of(text)).is_some()
        }
        (Cell::Text(range), Usage::Time) => may_be_iso(range.of(text)),
        (Cell::Int(_) | Cell::Float(_) | Cell::Spelled(..), Usage::Time) => false,
        _ => true,
    }
}

fn describe(path: &str, cell: &Cell, text: &str, usage: Usage) -> (String, Help) {
    let value = excerpt(&cell.value(text).identity());
    match (cell, usage) {
        (Cell::Json(_), _) => (
            format!("the rules use `{path}` as one value, but {value} is a list"),
            format!("to test each of its items, write `{path}[*]`").into(),
        ),
        _ if usage == Usage::Time || usage == Usage::NumberOrTime && looks_like_a_date(&value) => (
            format!("the rules use `{path}` as a time, but {value} is not written as one"),
            format!("read it with `time({path})`, or `time({path}, \"%d/%m/%Y\")` with its format").into(),
        ),
        _ => (
            format!("the rules use `{path}` as a number, but {value} is text"),
            help!("write numbers plainly, as in -1234.5, with no unit; in a table, check ", Setting::Decimal),
        ),
    }
}

/// Such as `31/01/2025`.
fn looks_like_a_date(text: &str) -> bool {
    text.matches(['/', '-', ':']).count() >= 2
}

fn uses_of_fields(program: &Program) -> Uses {
    let mut uses = Uses::new();
    for rule in &program.rules {
        let of_atoms = rule.atoms.iter().filter_map(|atom| Some((atom.condition.as_ref()?, Some(atom))));
        let of_key = rule.key.iter().filter_map(|part| part.expression());
        let of_any_event = rule.result_expressions().chain(of_key).map(|expr| (expr, None));
        // Each use with the label that it is read from, or `None` if that may be any of the rule's events.
        let mut of_other_events = BTreeSet::new();
        for (expr, own_atom) in of_atoms.chain(of_any_event) {
            for read in expr.reads().fields().filter(|read| read.usage != Usage::Anything) {
                let used = (read.field, read.usage);
                match (read.subject, own_atom) {
                    (Subject::This, Some(atom)) => uses.entry(used).or_default().insert(atom.kind),
                    (Subject::Label(label), _) => of_other_events.insert((used, Some(label))),
                    _ => of_other_events.insert((used, None)),
                };
            }
        }
        for (used, label) in of_other_events {
            let atoms = rule.atoms.iter().filter(|atom| label.is_none() || atom.label == label);
            uses.entry(used).or_default().extend(atoms.map(|atom| atom.kind));
        }
    }
    uses
}
