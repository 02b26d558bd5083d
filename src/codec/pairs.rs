//! What the formats share in which each record names its own fields, as `key=value`.

use compact_str::{CompactString, ToCompactString};
use foldhash::HashMap;

use super::plan::{DecodePlan, Slot};
use super::raw_field::{RawField, object_of};
use super::row_builder::RowBuilder;
use crate::event::Path;

pub trait PairSyntax {
    /// Visits each field of `text`. If that is not in this syntax, it visits none and returns false.
    fn each_pair<'t>(text: &'t str, visit: impl FnMut(&'t str, RawField<'t>)) -> bool;
}

/// The slots that a field of a given name fills.
pub struct SlotsByName {
    /// By [`bucket_of`]. Most names find theirs empty.
    buckets: Box<[Vec<(CompactString, Slot)>; BUCKETS]>,
}

const BUCKETS: usize = 512;

/// Only the rules' own names are in the buckets, so no input can make one long.
#[inline(always)]
fn bucket_of(name: &str) -> usize {
    let bytes = name.as_bytes();
    let byte = |at: usize| usize::from(bytes.get(at).copied().unwrap_or(0));
    (byte(0) * 31 + byte(bytes.len() / 2) * 7 + byte(bytes.len().wrapping_sub(1)) + bytes.len() * 67) % BUCKETS
}

impl SlotsByName {
    pub fn new(paths: &[Path]) -> SlotsByName {
        let mut buckets = Box::new([const { Vec::new() }; BUCKETS]);
        for (slot, path) in paths.iter().enumerate().filter(|(_, path)| !path.0.is_empty()) {
            let name = path.to_compact_string();
            buckets[bucket_of(&name)].push((name, slot));
        }
        SlotsByName { buckets }
    }

    #[inline(always)]
    pub fn get(&self, name: &str) -> impl Iterator<Item = Slot> {
        self.buckets[bucket_of(name)].iter().filter(move |(known, _)| known == name).map(|(_, slot)| *slot)
    }
}

/// Puts the fields that rules read in `found`, and says whether `text` is in the syntax.
#[inline(always)]
pub fn fill<'t, S: PairSyntax>(text: &'t str, plan: &DecodePlan, found: &mut [RawField<'t>]) -> bool {
    S::each_pair(
        text,
        #[inline(always)]
        |name, value| {
            for slot in plan.slots_by_name.get(name) {
                found[slot] = value;
            }
        },
    )
}

/// All its fields, as an object. Of two with one name the last counts.
pub fn to_json<S: PairSyntax>(text: &str, plan: &DecodePlan) -> String {
    let mut pairs = Vec::new();
    let mut positions = HashMap::default();
    S::each_pair(text, |name, value| {
        let is_identifier = plan.slots_by_name.get(name).any(|slot| plan.uses[slot].as_identifier);
        let position = *positions.entry(name).or_insert(pairs.len());
        if position == pairs.len() {
            pairs.push((name, value));
        }
        pairs[position].1 = if is_identifier { value.keeping_digits() } else { value };
    });
    pairs.retain(|(_, value)| !value.is_missing());
    object_of(pairs)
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
