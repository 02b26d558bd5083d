//! Fields with fixed names, as a table's header or a regular expression's groups give them.

use foldhash::HashMap;

use super::plan::{DecodePlan, Slot};
use super::raw_field::{RawField, object_of};

/// One record's fields, by position.
pub trait Fields<'t> {
    fn field(&self, position: usize) -> RawField<'t>;

    /// All from this position on are missing.
    fn end(&self) -> usize {
        usize::MAX
    }
}

impl<'t, F: Fn(usize) -> RawField<'t>> Fields<'t> for F {
    fn field(&self, position: usize) -> RawField<'t> {
        self(position)
    }
}

#[derive(Clone)]
pub struct Columns {
    /// Spelled as the rules spell them, where they read them.
    pub names: Vec<String>,
    /// The position of each column that is read, and where it goes.
    pub wanted: Vec<(usize, Slot)>,
    /// The positions of those whose values rules tell apart.
    identifiers: Vec<usize>,
}

impl Columns {
    /// A path reads the column of exactly its name or else, if `any_case`, one whose name differs in case.
    pub fn new(mut names: Vec<String>, any_case: bool, plan: &DecodePlan) -> Columns {
        let positions = |spell: fn(&str) -> String| -> HashMap<String, usize> {
            names.iter().enumerate().rev().map(|(position, name)| (spell(name), position)).collect()
        };
        let exact = positions(str::to_owned);
        let folded = positions(str::to_lowercase);
        let mut wanted = Vec::new();
        for (slot, path) in plan.paths.iter().enumerate().filter(|(_, path)| !path.0.is_empty()) {
            let name = path.to_string();
            let mut found = exact.get(&name);
            if found.is_none() && any_case {
                found = folded.get(&name.trim().to_lowercase());
            }
            if let Some(&position) = found {
                wanted.push((position, slot));
                if plan.date_slots.is_none_or(|slots| slot != slots.date && slot != slots.zone)
                    || plan.cell_slots.contains(&slot)
                {
                    names[position] = name;
                }
            }
        }
        let is_identifier = |slot: Slot| plan.uses[slot].as_identifier;
        let identifiers = wanted.iter().filter(|(_, slot)| is_identifier(*slot)).map(|(position, _)| *position);
        Columns { names, identifiers: identifiers.collect(), wanted }
    }

    #[inline(always)]
    pub fn fill<'t>(&self, row: &impl Fields<'t>, found: &mut [RawField<'t>]) {
        for &(position, slot) in &self.wanted {
            found[slot] = row.field(position);
        }
    }

    /// All of a record, as an object.
    pub fn to_json(&self, row: &dyn Fields<'_>) -> String {
        let named = self.names.iter().take(row.end()).enumerate().map(|(position, name)| {
            let field = row.field(position);
            (name, if self.identifiers.contains(&position) { field.keeping_digits() } else { field })
        });
        object_of(named.filter(|(name, field)| !name.is_empty() && !field.is_missing()))
    }

    /// The column that fills `slot`.
    pub fn position(&self, slot: Slot) -> Option<usize> {
        self.wanted.iter().find(|(_, filled)| *filled == slot).map(|(position, _)| *position)
    }
}
