//! `unpack`: the fields inside one text of a record join the record's own.

use foldhash::HashSet;

use super::formats::cef::Cef;
use super::formats::json::extract::FieldExtractor;
use super::formats::json::lookup;
use super::formats::json::scan::Scanner;
use super::formats::logfmt::{self, Logfmt};
use super::pairs::{self, PairSyntax};
use super::plan::DecodePlan;
use super::raw_field::RawField;
use super::row_builder::RowBuilder;
use super::row_times::Likeness;
use crate::compile::settings::Packing;
use crate::event::{PathStep, json};

/// One thread's working space, for one plan.
pub struct Unpacker {
    extractor: FieldExtractor,
    /// The fields that the last record gained, as an object. Empty if it gained none, or nothing wants whole events.
    last: String,
}

impl Unpacker {
    pub fn new(plan: &DecodePlan) -> Unpacker {
        Unpacker { extractor: FieldExtractor::new(&plan.paths), last: String::new() }
    }

    /// `object`, with the fields that the last record gained, if there were any.
    pub fn join_last(&self, object: &str) -> Option<String> {
        if self.last.is_empty() {
            return None;
        }
        let gained: Vec<_> = lookup::members(&self.last).filter(|(_, value)| *value != "null").collect();
        let names: HashSet<&str> = gained.iter().map(|(name, _)| &**name).collect();
        let kept: Vec<_> = lookup::members(object).filter(|(name, _)| !names.contains(&**name)).collect();
        let mut joined = String::new();
        json::write_joined(['{', '}'], kept.iter().chain(&gained), &mut joined, |(name, value), out| {
            json::write_text(name, out);
            out.extend([":", value]);
        });
        Some(joined)
    }

    /// Says whether `text` is in the form that the settings name.
    fn read<'t>(&mut self, text: &'t str, plan: &DecodePlan, inner: &mut [RawField<'t>]) -> bool {
        match plan.settings.unpack_as.unwrap_or_default() {
            Packing::Json => {
                // rsyslog's mark for a message that is JSON.
                let object = text.strip_prefix("@cee:").unwrap_or(text).trim_start();
                let scanner = Scanner { text: object, spans_lines: true };
                let is_object = object.starts_with('{') && self.extractor.read(scanner, 0, inner) == Ok(object.len());
                if is_object && plan.whole_cell.is_some() {
                    self.last += object;
                }
                is_object
            }
            Packing::Logfmt => logfmt::starts_with_pair(text) && self.read_pairs::<Logfmt>(text, plan, inner),
            Packing::Cef => self.read_pairs::<Cef>(text, plan, inner),
        }
    }

    fn read_pairs<'t, S: PairSyntax>(&mut self, text: &'t str, plan: &DecodePlan, inner: &mut [RawField<'t>]) -> bool {
        if !pairs::fill::<S>(text, plan, inner) {
            return false;
        }
        for &slot in &plan.identifier_slots {
            inner[slot] = inner[slot].keeping_digits();
        }
        if plan.whole_cell.is_some() {
            self.last = pairs::to_json::<S>(text, plan);
        }
        true
    }
}

impl RowBuilder<'_> {
    #[inline(never)]
    pub(super) fn add_unpacked(&mut self, outer: &[RawField<'_>], record: &str) -> bool {
        let plan = self.plan;
        let packed = plan.unpack_slot.and_then(|slot| outer[slot].text());
        let mut found = self.few_empty_fields();
        let Some(unpacker) = &mut self.unpacker else { return false };
        unpacker.last.clear();
        let text = packed.as_deref().unwrap_or_default().trim();
        if !unpacker.read(text, plan, &mut found) {
            return self.add_as_found(outer, record);
        }
        self.batch.new_fields.append(&mut unpacker.extractor.new_names);
        for (slot, (inner, outer)) in found.iter_mut().zip(outer).enumerate().filter(|(_, (_, it))| !it.is_missing()) {
            let is_outer_kept = match &plan.paths[slot].0[..] {
                // A duration that is called `time` does not take the place of the record's time.
                _ if plan.time_slots.contains(&slot) => Likeness::of(inner, plan) < Likeness::Count,
                // An inner object takes the place of the outer one of its name, with all that is in it.
                [first @ PathStep::Name(_), _, ..] if inner.is_missing() => {
                    lookup::find(text, std::slice::from_ref(first)).is_none()
                }
                _ => inner.is_missing(),
            };
            if is_outer_kept {
                *inner = *outer;
            }
        }
        self.add_as_found(&found, record)
    }
}
