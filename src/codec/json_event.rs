//! Events as a broker keeps them, which is as JSON text, and from that back to cells for any schema.

use smallvec::{SmallVec, smallvec};

use super::batch::Batch;
use super::formats::json::extract::FieldExtractor;
use super::formats::json::lookup;
use super::formats::json::scan::Scanner;
use super::plan::{DecodePlan, Slot};
use super::raw_field::RawField;
use crate::event::{Cell, Event, Header, Nanos, Origin, Path, TypeId};

#[derive(Clone, Copy, Debug)]
pub struct JsonEvent<'a> {
    /// Its type. Empty if it has none.
    pub name: &'a str,
    pub began: Nanos,
    pub time: Nanos,
    /// One valid object.
    pub json: &'a str,
}

/// Builds some fields of a [`JsonEvent`].
pub struct Projector {
    /// `None` if no cell needs a look inside the JSON.
    extractor: Option<FieldExtractor>,
    slot_count: usize,
    /// By cell.
    sources: Vec<CellSource>,
    /// Those of the last event.
    cells: Vec<Cell>,
    text: String,
}

#[derive(Clone, Copy)]
enum CellSource {
    Field(Slot),
    /// The event's name. If this field spells the same, it is taken as it is, so that a number stays a number.
    Type(Slot),
    WholeEvent,
    Missing,
}

impl Projector {
    /// `type_field` is the field that gave records their types, if that is not `type`.
    pub fn new(paths: &[Path], type_field: Option<&Path>) -> Projector {
        Projector::with_holes(paths.iter().map(Some), type_field)
    }

    /// For the rows of this plan's batches.
    pub fn for_plan(plan: &DecodePlan) -> Projector {
        let mut paths: Vec<Option<&Path>> = plan.program.schema.paths().iter().map(Some).collect();
        paths.resize(plan.width(), None);
        Projector::with_holes(paths.into_iter(), plan.program.input.type_field.as_ref())
    }

    /// A cell with no path is always missing.
    pub fn with_holes<'p>(paths: impl Iterator<Item = Option<&'p Path>>, type_field: Option<&Path>) -> Projector {
        let type_path = Path::name("type");
        let mut wanted = Vec::<Path>::new();
        let mut slots = foldhash::HashMap::<Path, Slot>::default();
        let mut slot_of = |path: &Path| {
            *slots.entry(path.clone()).or_insert_with(|| {
                wanted.push(path.clone());
                wanted.len() - 1
            })
        };
        let sources = paths.map(|path| match path {
            None => CellSource::Missing,
            Some(path) if path.0.is_empty() => CellSource::WholeEvent,
            Some(path) if *path == type_path => CellSource::Type(slot_of(type_field.unwrap_or(path))),
            Some(path) => CellSource::Field(slot_of(path)),
        });
        Projector {
            sources: sources.collect(),
            extractor: if wanted.is_empty() { None } else { Some(FieldExtractor::new(&wanted)) },
            slot_count: wanted.len(),
            cells: Vec::new(),
            text: String::new(),
        }
    }

    pub fn event(&mut self, record: &JsonEvent<'_>, kind: TypeId, derived: bool) -> Event<'_> {
        let mut cells = std::mem::take(&mut self.cells);
        let mut text = std::mem::take(&mut self.text);
        cells.clear();
        text.clear();
        self.append(record.name, record.json, &mut cells, &mut text);
        self.cells = cells;
        self.text = text;
        let header = Header { kind, began: record.began, time: record.time, derived, origin: Origin::default() };
        Event { header, cells: &self.cells, text: &self.text }
    }

    /// Has [`Projector::find`] find this field too, and gives its slot.
    #[cfg(feature = "server")]
    pub fn also_find(&mut self, path: Path) -> Slot {
        let mut wanted = self.extractor.take().map(|extractor| extractor.paths).unwrap_or_default();
        let slot = wanted.iter().position(|other| *other == path).unwrap_or(wanted.len());
        wanted.extend((slot == wanted.len()).then_some(path));
        (self.extractor, self.slot_count) = (Some(FieldExtractor::new(&wanted)), wanted.len());
        slot
    }

    /// Appends the cells of the event that has this type and this JSON.
    pub fn append(&mut self, name: &str, json: &str, cells: &mut Vec<Cell>, text: &mut String) {
        // A detection can wrap its events past the limit on nesting. Its fields up to there are still found.
        let (found, _) = self.find(json);
        self.store(&found, name, json, cells, text);
    }

    /// The fields of the object that `text` starts with, by slot. Also gives its end, if it was read and is valid.
    #[inline(always)]
    pub fn find<'t>(&mut self, text: &'t str) -> (SmallVec<[RawField<'t>; 8]>, Option<usize>) {
        let mut found = smallvec![RawField::Missing; self.slot_count];
        let scanner = Scanner { text, spans_lines: true };
        let end = self.extractor.as_mut().and_then(|extractor| extractor.read(scanner, 0, &mut found).ok());
        (found, end)
    }

    #[inline(always)]
    pub fn store(&self, found: &[RawField<'_>], name: &str, json: &str, cells: &mut Vec<Cell>, text: &mut String) {
        cells.extend(self.sources.iter().map(|source| {
            let field = match *source {
                CellSource::Field(slot) => found[slot],
                CellSource::Type(slot) if found[slot].text().as_deref().unwrap_or_default() == name => found[slot],
                CellSource::Type(_) => RawField::Text(name),
                CellSource::WholeEvent => RawField::Json(json),
                CellSource::Missing => RawField::Missing,
            };
            field.store(text)
        }));
    }

    /// Builds a batch's cells again, for the `new` plan that this is of. Each event keeps its type and its times.
    pub fn rebuild(&mut self, batch: &mut Batch, old: &DecodePlan, new: &DecodePlan) {
        let mut cells = Vec::new();
        let mut text = String::new();
        for index in 0..batch.len() {
            let (name, json) = old.name_and_json(&batch.event(index, batch.width));
            self.append(&name, json, &mut cells, &mut text);
            batch.rows[index].kind = new.program.schema.type_id(&name);
        }
        batch.cells = cells;
        batch.text = text;
        batch.width = new.width();
    }
}

/// Appends the cells of a `sys.Late` or a `sys.Rejected`, from its JSON.
pub fn add_report_cells(batch: &mut Batch, report: &str, plan: &DecodePlan) {
    for path in plan.program.schema.paths() {
        let field = lookup::find(report, &path.0).map_or(RawField::Missing, RawField::of_json);
        batch.cells.push(field.store(&mut batch.text));
    }
    if plan.record_cell.is_some() {
        batch.cells.push(RawField::Text(report).store(&mut batch.text));
    }
}
