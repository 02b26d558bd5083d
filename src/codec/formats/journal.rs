//! The systemd journal, as `journalctl -o json` writes it. Each entry also gets its time, and syslog's fields.

use std::sync::Arc;

use super::json::decode::ObjectReader;
use super::json::{self, lookup};
use super::syslog::{FACILITIES, SEVERITIES};
use crate::codec::format::{FoundLayout, InputFormat, InputStart, Layout};
use crate::codec::plan::{DecodePlan, Slot};
use crate::codec::problem::Unreadable;
use crate::codec::raw_field::{RawField, object_of};
use crate::codec::row_builder::RowBuilder;
use crate::codec::simd::small_integer;
use crate::compile::settings::Format;
use crate::event::Path;

pub struct JournalFormat;

impl InputFormat for JournalFormat {
    fn find_layout(&self, start: &InputStart<'_>) -> Result<Option<FoundLayout>, Unreadable> {
        let has_documents = json::starts_with_document(start);
        Ok(has_documents
            .map(|has_documents| json::layout::<Entries>(Format::Journal, has_documents, start.plan).into()))
    }

    fn line_layout(&self, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(json::layout::<Entries>(Format::Journal, false, plan))
    }

    fn restore_layout(&self, _: &str, plan: &DecodePlan) -> Option<Arc<dyn Layout>> {
        Some(json::layout::<Entries>(Format::Journal, true, plan))
    }
}

#[derive(Clone, Copy)]
enum Conversion {
    Text,
    Number,
    Microseconds,
    /// A number's name in this list.
    Name(&'static [&'static str]),
}

/// Each added field, with the journal's fields that give it. The first that an entry has counts.
const ADDED: [(&str, &[&str], Conversion); 9] = [
    ("time", &["__REALTIME_TIMESTAMP", "_SOURCE_REALTIME_TIMESTAMP"], Conversion::Microseconds),
    ("host", &["_HOSTNAME"], Conversion::Text),
    ("app", &["SYSLOG_IDENTIFIER", "_COMM"], Conversion::Text),
    ("pid", &["_PID", "SYSLOG_PID"], Conversion::Number),
    ("message", &["MESSAGE"], Conversion::Text),
    ("severity", &["PRIORITY"], Conversion::Number),
    ("severity_name", &["PRIORITY"], Conversion::Name(&SEVERITIES)),
    ("facility", &["SYSLOG_FACILITY"], Conversion::Number),
    ("facility_name", &["SYSLOG_FACILITY"], Conversion::Name(&FACILITIES)),
];

struct AddedField {
    name: &'static str,
    conversion: Conversion,
    /// Among the fields that are found.
    sources: Vec<Slot>,
    slots: Vec<Slot>,
}

struct Entries {
    /// Those that are wanted.
    added: Vec<AddedField>,
    own_paths: Vec<Path>,
}

impl ObjectReader for Entries {
    fn new(plan: &DecodePlan) -> Entries {
        let mut own_paths = Vec::new();
        let mut added = Vec::new();
        for (name, source_names, conversion) in ADDED {
            let slots: Vec<Slot> = plan.slots_by_name.get(name).collect();
            if slots.is_empty() && plan.whole_cell.is_none() {
                continue;
            }
            let mut slot_of = |name: &&str| {
                let path = Path::name(name);
                plan.paths.iter().chain(&own_paths).position(|known| *known == path).unwrap_or_else(|| {
                    own_paths.push(path);
                    plan.paths.len() + own_paths.len() - 1
                })
            };
            added.push(AddedField {
                name,
                conversion,
                sources: source_names.iter().map(&mut slot_of).collect(),
                slots,
            });
        }
        Entries { added, own_paths }
    }

    fn own_paths(&self) -> Vec<Path> {
        self.own_paths.clone()
    }

    #[inline(always)]
    fn add<'t>(&self, found: &mut [RawField<'t>], record: &'t str, out: &mut RowBuilder<'_>) {
        for field in found.iter_mut() {
            if let RawField::Json(list) = *field {
                *field = text_of_bytes(list).unwrap_or(*field);
            }
        }
        for added in &self.added {
            let Some(value) = added.value(found) else { continue };
            for slot in &added.slots {
                found[*slot] = value;
            }
        }
        if out.add(&found[..out.plan.paths.len()], record) && out.plan.whole_cell.is_some() {
            out.set_whole(&self.whole(found, record));
        }
    }
}

impl Entries {
    fn whole(&self, found: &[RawField<'_>], record: &str) -> String {
        let added = self.added.iter().filter_map(|added| Some((added.name.into(), added.value(found)?)));
        let own = lookup::members(record)
            .map(|(name, value)| (name, text_of_bytes(value).unwrap_or(RawField::of_json(value))));
        object_of(added.chain(own))
    }
}

/// A value that is not printable text is written as the list of its bytes.
fn text_of_bytes(value: &str) -> Option<RawField<'_>> {
    let starts_with_number =
        value.strip_prefix('[')?.trim_ascii_start().starts_with(|first: char| first.is_ascii_digit());
    (starts_with_number && serde_json::from_str::<Vec<u8>>(value).is_ok()).then_some(RawField::Bytes(value))
}

impl AddedField {
    #[inline(always)]
    fn value<'t>(&self, found: &[RawField<'t>]) -> Option<RawField<'t>> {
        let source = match self.sources.iter().map(|slot| found[*slot]).find(|field| !field.is_missing())? {
            // An entry may have a field more than once.
            RawField::Json(list) => {
                let first = lookup::items(list).next()?;
                text_of_bytes(first).unwrap_or(RawField::of_json(first))
            }
            single => single,
        };
        let number = || small_integer(source.text()?.as_bytes());
        match self.conversion {
            Conversion::Text => Some(source),
            Conversion::Number => number().map(RawField::Int),
            Conversion::Microseconds => number()?.checked_mul(1000).map(RawField::Time),
            Conversion::Name(names) => names.get(usize::try_from(number()?).ok()?).map(|name| RawField::Text(name)),
        }
    }
}
