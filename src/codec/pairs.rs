//! What the formats share in which each record names its own fields, as `key=value`.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::plan::{DecodePlan, Slot};
use super::raw_field::RawField;
use super::row_builder::RowBuilder;
use crate::event::{Path, json};

pub trait PairSyntax {
    /// Visits each field of `text`. If that is not in this syntax, it visits none and returns false.
    fn each_pair<'t>(text: &'t str, visit: impl FnMut(&'t str, RawField<'t>)) -> bool;
}

/// The slots that a field of a given name fills.
pub struct SlotsByName {
    slots: HashMap<String, SmallVec<[Slot; 2]>>,
    /// For each first byte, a bit for each length that a name has. Most names are ruled out by this.
    lengths: Box<[u64; 256]>,
}

impl SlotsByName {
    pub fn new(paths: &[Path]) -> SlotsByName {
        let mut by_name = SlotsByName { slots: HashMap::default(), lengths: Box::new([0; 256]) };
        for (slot, path) in paths.iter().enumerate() {
            let name = path.to_string();
            let Some(first) = name.bytes().next() else { continue };
            by_name.lengths[usize::from(first)] |= 1 << (name.len() % 64);
            by_name.slots.entry(name).or_default().push(slot);
        }
        by_name
    }

    #[inline(always)]
    pub fn get(&self, name: &str) -> &[Slot] {
        match name.bytes().next() {
            Some(first) if self.lengths[usize::from(first)] & 1 << (name.len() % 64) != 0 => {
                self.slots.get(name).map_or(&[], |slots| slots)
            }
            _ => &[],
        }
    }
}

/// Puts the fields that rules read in `found`, and says whether `text` is in the syntax.
#[inline(always)]
pub fn fill<'t, S: PairSyntax>(text: &'t str, plan: &DecodePlan, found: &mut [RawField<'t>]) -> bool {
    S::each_pair(text, |name, value| {
        for slot in plan.slots_by_name.get(name) {
            found[*slot] = value;
        }
    })
}

/// All its fields, as an object. Of two with one name the last counts.
pub fn to_json<S: PairSyntax>(text: &str, plan: &DecodePlan) -> String {
    let mut pairs = Vec::new();
    let mut positions = HashMap::default();
    S::each_pair(text, |name, value| {
        let is_identifier = plan.slots_by_name.get(name).iter().any(|slot| plan.uses[*slot].as_identifier);
        let position = *positions.entry(name).or_insert(pairs.len());
        if position == pairs.len() {
            pairs.push((name, value));
        }
        pairs[position].1 = if is_identifier { value.keeping_digits() } else { value };
    });
    pairs.retain(|(_, value)| !value.is_missing());
    let mut object = String::new();
    json::write_joined(['{', '}'], pairs, &mut object, |(name, value), out| {
        json::write_text(name, out);
        out.push(':');
        value.write_json(out);
    });
    object
}

/// Adds a record, or returns false if it is not in the syntax. `found` is working space.
#[inline(always)]
pub fn add_record<'t, S: PairSyntax>(record: &'t str, found: &mut [RawField<'t>], out: &mut RowBuilder<'_>) -> bool {
    // The names of a chunk's first records are enough for a warning to suggest one.
    const RECORDS_WITH_NAMES_NOTED: usize = 8;
    const MAX_NAMES_NOTED: usize = 1024;
    let text = record.trim_start_matches('\u{feff}');
    found.fill(RawField::Missing);
    if !fill::<S>(text, out.plan, found) {
        return false;
    }
    if out.batch.len() < RECORDS_WITH_NAMES_NOTED && out.batch.new_fields.len() < MAX_NAMES_NOTED {
        S::each_pair(text, |name, _| out.batch.new_fields.push(name.into()));
    }
    if out.add_spelled(found, record) && out.plan.whole_cell.is_some() {
        out.set_whole(&to_json::<S>(text, out.plan));
    }
    true
}
