//! Events as a broker keeps them, which is as JSON text, and from that back to cells for any schema.
//!
//! The plans here are a broker's: they have a cell for the type and one for the whole event.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};

use super::batch::{Batch, Role, Row};
use super::json::scan::Scanner;
use super::json::shape::Shape;
use super::plan::{DecodePlan, HEARTBEAT};
use super::problem::{Problem, ProblemKind, Reason, excerpt};
use super::raw::{DecimalMark, Raw};
use crate::event::time::format_time;
use crate::event::{Cell, Event, Header, Nanos, Origin, Path, TextRange, TypeId};

#[derive(Clone, Copy, Debug)]
pub struct JsonEvent<'a> {
    /// Its type. Empty if it has none.
    pub name: &'a str,
    pub began: Nanos,
    pub time: Nanos,
    /// One valid object.
    pub json: &'a str,
}

/// A record that waits for its turn.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldEvent {
    pub name: compact_str::CompactString,
    pub began: Nanos,
    pub time: Nanos,
    pub json: String,
    pub copies: u32,
}

/// Builds some fields of a record.
pub struct Projector {
    /// `None` if no cell needs a look inside the JSON.
    shape: Option<Shape>,
    fillings: Vec<Filling>,
    slots: usize,
    cells: Vec<Cell>,
    text: String,
}

#[derive(Clone, Copy)]
enum Filling {
    Slot(usize),
    /// The record's name, as this slot spells it if it does.
    Type(usize),
    Whole,
    Nothing,
}

impl Projector {
    /// `type_field` is the field that gave records their types, if that is not `type`.
    pub fn new(paths: &[Path], type_field: Option<&Path>) -> Projector {
        Projector::with_holes(paths.iter().map(Some), type_field)
    }

    /// A cell with no path is always missing.
    pub fn with_holes<'p>(paths: impl Iterator<Item = Option<&'p Path>>, type_field: Option<&Path>) -> Projector {
        let (type_path, mut wanted) = (Path::name("type"), Vec::<Path>::new());
        let mut slots = foldhash::HashMap::<Path, usize>::default();
        let mut slot = |path: &Path| {
            *slots.entry(path.clone()).or_insert_with(|| {
                wanted.push(path.clone());
                wanted.len() - 1
            })
        };
        let fillings = paths.map(|path| match path {
            None => Filling::Nothing,
            Some(path) if path.0.is_empty() => Filling::Whole,
            Some(path) if *path == type_path => Filling::Type(slot(type_field.unwrap_or(path))),
            Some(path) => Filling::Slot(slot(path)),
        });
        let (fillings, cells, text) = (fillings.collect(), Vec::new(), String::new());
        Projector {
            shape: (!wanted.is_empty()).then(|| Shape::new(&wanted)),
            fillings,
            slots: wanted.len(),
            cells,
            text,
        }
    }

    pub fn event(&mut self, record: &JsonEvent<'_>, kind: TypeId, derived: bool) -> Event<'_> {
        let (mut cells, mut text) = (std::mem::take(&mut self.cells), std::mem::take(&mut self.text));
        cells.clear();
        text.clear();
        self.append(record, &mut cells, &mut text);
        (self.cells, self.text) = (cells, text);
        let header = Header { kind, began: record.began, time: record.time, derived, origin: Origin::default() };
        Event { header, cells: &self.cells, text: &self.text }
    }

    fn append(&mut self, record: &JsonEvent<'_>, cells: &mut Vec<Cell>, text: &mut String) {
        let mut found: SmallVec<[Raw<'_>; 8]> = smallvec![Raw::Missing; self.slots];
        if let Some(shape) = &mut self.shape {
            // A detection can wrap its events past the limit on nesting. Its fields up to there are still found.
            _ = shape.read(Scanner { text: record.json, spans_lines: true }, 0, &mut found);
        }
        cells.extend(self.fillings.iter().map(|filling| {
            let raw = match *filling {
                Filling::Slot(slot) => found[slot],
                Filling::Type(slot) if found[slot].text().as_deref().unwrap_or_default() == record.name => found[slot],
                Filling::Type(_) => Raw::Text(record.name),
                Filling::Whole => Raw::Json(record.json),
                Filling::Nothing => Raw::Missing,
            };
            raw.store(DecimalMark::Point, text)
        }));
    }
}

impl DecodePlan {
    /// An event's type, which is empty if it has none, and its JSON.
    #[inline]
    pub fn name_and_json<'e>(&self, event: &Event<'e>) -> (Cow<'e, str>, &'e str) {
        let cell = |cell: Option<usize>| event.cells[cell.expect("it is a broker's plan")];
        let name = match cell(self.type_cell) {
            Cell::Text(range) => range.of(event.text).into(),
            other => other.value(event.text).text().unwrap_or_default().into_owned().into(),
        };
        (name, if let Cell::Json(range) = cell(self.whole_cell) { range.of(event.text) } else { "{}" })
    }

    /// Whether a rule makes this type.
    pub fn is_rule(&self, name: &str) -> bool {
        self.is_derived[self.program.schema.type_id(name).index()]
    }

    pub(super) fn projector(&self) -> Projector {
        let paths = self.program.schema.paths().iter().map(Some).chain(self.record_cell.map(|_| None));
        Projector::with_holes(paths, self.program.input.type_field.as_ref())
    }
}

impl Batch {
    pub(super) fn held(&self, index: usize, plan: &DecodePlan) -> HeldEvent {
        let (name, json) = plan.name_and_json(&self.event(index, self.width));
        let Row { began, time, copies, .. } = self.rows[index];
        HeldEvent { name: name.into(), began, time, json: json.into(), copies }
    }

    /// `held` is in time order.
    pub(super) fn of_held(held: &[HeldEvent], plan: &DecodePlan) -> Box<Batch> {
        let (mut batch, mut projector) = (Box::<Batch>::default(), plan.projector());
        batch.reset(0, plan.width());
        for HeldEvent { name, began, time, json, copies } in held {
            let role = match name.as_str() {
                "" => Role::Untyped,
                HEARTBEAT => Role::Heartbeat,
                _ if name.starts_with("sys.") => Role::Report,
                _ => Role::Typed,
            };
            let (began, time, copies, kind) = (*began, *time, *copies, plan.program.schema.type_id(name));
            batch.rows.push(Row { time, began, line: 0, kind, copies, source: 0, role, stamped: false });
            projector.append(&JsonEvent { name, began, time, json }, &mut batch.cells, &mut batch.text);
        }
        batch
    }

    /// Builds the cells again, for other rules. Each record keeps the type and the times that it was given.
    pub fn change_plan(&mut self, old: &DecodePlan, new: &DecodePlan) {
        self.reproject(old, new, &mut new.projector());
    }

    pub(super) fn reproject(&mut self, old: &DecodePlan, new: &DecodePlan, projector: &mut Projector) {
        let (mut cells, mut text) = (Vec::new(), String::new());
        for index in 0..self.len() {
            let (name, json) = old.name_and_json(&self.event(index, self.width));
            projector.append(&JsonEvent { name: &name, began: 0, time: 0, json }, &mut cells, &mut text);
            self.rows[index].kind = new.program.schema.type_id(&name);
        }
        (self.cells, self.text, self.width) = (cells, text, new.width());
    }

    /// Writes the time of arrival into JSON records that had no time, so that subscribers can see it.
    pub fn write_stamps(&mut self, plan: &DecodePlan) {
        let (Some(cell), true) = (plan.whole_cell, self.from_json) else { return };
        let mut stamp = (Nanos::MIN, String::new());
        for (index, row) in self.rows.iter().enumerate().filter(|(_, row)| row.stamped) {
            let whole = &mut self.cells[index * self.width + cell];
            let Cell::Json(range) = *whole else { continue };
            if stamp.0 != row.time {
                stamp = (row.time, format!(r#""time":"{}"}}"#, format_time(row.time)));
            }
            let open = range.of(&self.text).trim_end()[..].strip_suffix('}').unwrap_or("{").trim_end().len();
            let start = self.text.len() as u32;
            self.text.extend_from_within(range.start as usize..range.start as usize + open);
            self.text.extend([if open > 1 { "," } else { "" }, &stamp.1]);
            *whole = Cell::Json(TextRange { start, end: self.text.len() as u32 });
        }
    }

    /// Only a rule makes events of its own type.
    pub fn refuse_rule_names(&mut self, plan: &DecodePlan) {
        if self.rows.iter().any(|row| plan.is_derived[row.kind.index()]) {
            let cause = |name: &str| format!("its type {} is the name of a rule", excerpt(name));
            self.refuse_rows(plan, Reason::Other, |_, _, name| {
                plan.is_rule(name).then(|| (cause(name), "rename the type or the rule"))
            });
        }
    }

    /// Rejects each record for whose type `refusal` gives a cause and a remedy.
    pub fn refuse_types(&mut self, plan: &DecodePlan, refusal: impl Fn(&str) -> Option<(String, &'static str)>) {
        self.refuse_rows(plan, Reason::NotPermitted, |_, _, name| refusal(name));
    }

    /// `refusal` gets each row's index and its type.
    fn refuse_rows(
        &mut self,
        plan: &DecodePlan,
        reason: Reason,
        mut refusal: impl FnMut(&Batch, usize, &str) -> Option<(String, &'static str)>,
    ) {
        let mut kept = Vec::with_capacity(self.len());
        for index in 0..self.len() {
            let (name, json) = plan.name_and_json(&self.event(index, self.width));
            let Some((cause, help)) = refusal(self, index, &name) else {
                kept.push(index as u32);
                continue;
            };
            let problem = Problem::new(self.rows[index].line, ProblemKind::Rejected, cause, help);
            self.problems.push(Problem { record: json.into(), reason, ..problem });
        }
        if kept.len() < self.len() {
            self.reorder(&kept);
            self.problems.sort_by_key(|problem| problem.origin.line);
        }
    }

    /// The bytes that its events take here, and that the copies of the repeated ones will take in a log.
    pub fn size_with_repeats(&self, plan: &DecodePlan) -> usize {
        self.size() + (0..self.len()).map(|index| self.size_of_repeats(index, plan)).sum::<usize>()
    }

    fn size_of_repeats(&self, index: usize, plan: &DecodePlan) -> usize {
        match self.rows[index].copies as usize {
            0 | 1 => 0,
            copies => (copies - 1) * (size_of::<Row>() + plan.name_and_json(&self.event(index, self.width)).1.len()),
        }
    }

    /// Rejects the repeated messages whose copies would take more than `room` bytes, with those before them.
    pub fn refuse_repeats_beyond(&mut self, mut room: usize, plan: &DecodePlan) {
        if self.rows.iter().all(|row| row.copies <= 1) {
            return;
        }
        self.refuse_rows(plan, Reason::OverLimit, |batch, index, _| {
            match room.checked_sub(batch.size_of_repeats(index, plan)) {
                Some(left) => {
                    room = left;
                    None
                }
                None => Some((
                    "`message repeated` stands for more events than can be taken at once".into(),
                    "turn off the logger's reduction of repeated messages",
                )),
            }
        });
    }

    /// Keeps as many rejections as there is `room` for, and says how many others there were.
    pub fn limit_rejections(&mut self, room: &mut usize) -> u64 {
        let before = self.problems.len();
        self.problems.retain(|problem| {
            let is_kept = problem.kind != ProblemKind::Rejected || *room > 0;
            *room = room.saturating_sub(usize::from(problem.kind == ProblemKind::Rejected));
            is_kept
        });
        self.problems.shrink_to_fit();
        (before - self.problems.len()) as u64
    }
}
