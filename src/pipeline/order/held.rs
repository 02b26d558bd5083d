//! Events that wait for their turn, in a form that outlives their batches and their rules.

use std::sync::Arc;

use compact_str::CompactString;

use crate::codec::{
    Batch, Chunk, DecodePlan, Decoder, Finisher, HEARTBEAT, Layout, LayoutId, Projector, Role, Row, add_report_cells,
    is_object, restore_layout,
};
use crate::event::{Cell, Nanos, TypeId};

/// How many restored events share a batch.
const BATCH_SIZE: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct HeldEvent {
    pub input: u32,
    /// 0 unless a broker has made it the event's number.
    pub line: u64,
    /// That of its batch. Only a broker stores it.
    pub tie_break: u32,
    pub role: Role,
    /// Its type. Empty if it has none, or if that is not known.
    pub name: CompactString,
    pub began: Nanos,
    pub time: Nanos,
    pub copies: u32,
    pub content: HeldContent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HeldContent {
    /// The whole event. A broker has told its publisher how it was read, so new rules do not read it another way.
    Json(String),
    /// The record as it was written, so that edited rules and settings read it afresh.
    Record(Box<HeldRecord>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeldRecord {
    /// Its text is empty if it was not kept. That of a report is JSON, whatever the layout.
    pub text: String,
    pub layout: LayoutId,
    /// What it was decoded to, which stands in if it cannot be read again: a cell for each of these paths.
    pub fields: Arc<[String]>,
    pub cells: Vec<Cell>,
    /// What the cells point into.
    pub cell_text: String,
}

impl HeldEvent {
    /// An event of a broker's one input.
    pub fn of_json(name: &str, began: Nanos, time: Nanos, copies: u32, json: String) -> HeldEvent {
        let role = match name {
            "" => Role::Untyped,
            HEARTBEAT => Role::Heartbeat,
            _ if name.starts_with("sys.") => Role::Report,
            _ => Role::Typed,
        };
        HeldEvent {
            input: 0,
            line: 0,
            tie_break: 0,
            role,
            name: name.into(),
            began,
            time,
            copies,
            content: HeldContent::Json(json),
        }
    }

    /// Its JSON, or its record.
    pub fn text(&self) -> &str {
        match &self.content {
            HeldContent::Json(json) => json,
            HeldContent::Record(record) => &record.text,
        }
    }

    /// `plan` has cells for the type and for the whole event.
    pub(super) fn as_json(batch: &Batch, index: usize, plan: &DecodePlan) -> HeldEvent {
        let (name, json) = plan.name_and_json(&batch.event(index, batch.width));
        let Row { began, time, copies, line, .. } = batch.rows[index];
        HeldEvent { line, ..HeldEvent::of_json(&name, began, time, copies, json.into()) }
    }

    /// `fields` are the paths of the plan's schema.
    pub(super) fn as_record(batch: &Batch, index: usize, plan: &DecodePlan, fields: &Arc<[String]>) -> HeldEvent {
        let mut record = Box::new(HeldRecord {
            text: batch.record(index, plan.record_cell),
            layout: batch.layout.clone(),
            fields: Arc::clone(fields),
            cells: Vec::new(),
            cell_text: String::new(),
        });
        let cells = &batch.cells_of(index)[..fields.len()];
        Cell::copy_all(cells, &batch.text, &mut record.cells, &mut record.cell_text);
        let Row { kind, role, began, time, copies, .. } = batch.rows[index];
        let name = if kind == TypeId::OTHER { "" } else { plan.program.schema.type_name(kind).unwrap_or_default() };
        let content = HeldContent::Record(record);
        HeldEvent { input: batch.input, line: 0, tie_break: 0, role, name: name.into(), began, time, copies, content }
    }

    fn row(&self, plan: &DecodePlan) -> Row {
        let HeldEvent { line, role, began, time, copies, .. } = *self;
        let kind = plan.program.schema.type_id(&self.name);
        Row { time, began, line, kind, copies, source: 0, role, stamped: false }
    }

    fn record(&self) -> Option<&HeldRecord> {
        match &self.content {
            HeldContent::Json(_) => None,
            HeldContent::Record(record) => Some(record),
        }
    }

    fn can_share_batch(&self, other: &HeldEvent) -> bool {
        (self.input, self.tie_break) == (other.input, other.tie_break)
            && match (self.record(), other.record()) {
                (Some(own), Some(other)) => own.layout == other.layout && Arc::ptr_eq(&own.fields, &other.fields),
                (own, other) => own.is_none() && other.is_none(),
            }
    }
}

/// Builds the events' rows for `plan`, whichever plan they were held under.
pub(super) fn to_batches(held: &[HeldEvent], plan: &Arc<DecodePlan>) -> impl Iterator<Item = Box<Batch>> {
    let mut projector = None;
    let mut record_reader = None;
    let groups = held.chunk_by(HeldEvent::can_share_batch).flat_map(|alike| alike.chunks(BATCH_SIZE));
    groups.map(move |events| {
        let mut batch = Box::<Batch>::default();
        batch.reset(events[0].input, plan.width());
        batch.tie_break = events[0].tie_break;
        if let Some(first) = events[0].record() {
            record_reader.get_or_insert_with(|| RecordReader::new(plan)).add_all(events, first, &mut batch);
        } else {
            let projector = projector.get_or_insert_with(|| Projector::for_plan(plan));
            for event in events {
                batch.rows.push(event.row(plan));
                projector.append(&event.name, event.text(), &mut batch.cells, &mut batch.text);
            }
        }
        batch
    })
}

/// Decodes batches again for other rules, from the records that they have kept.
pub struct Redecoder {
    old: Arc<DecodePlan>,
    /// The paths of the old schema.
    fields: Arc<[String]>,
    reader: RecordReader,
}

impl Redecoder {
    pub fn new(old: &Arc<DecodePlan>, new: &Arc<DecodePlan>) -> Redecoder {
        Redecoder { old: Arc::clone(old), fields: fields_of(old), reader: RecordReader::new(new) }
    }

    /// Each row keeps its times, its line and its source.
    pub fn rebuild(&mut self, batch: &mut Batch) {
        let events = (0..batch.len()).map(|index| HeldEvent::as_record(batch, index, &self.old, &self.fields));
        let events: Vec<HeldEvent> = events.collect();
        let mut new = Batch::default();
        new.reset(batch.input, self.reader.plan.width());
        if let Some(first) = events.first().and_then(HeldEvent::record) {
            self.reader.add_all(&events, first, &mut new);
        }
        for (row, decoded) in batch.rows.iter_mut().zip(new.rows) {
            *row = Row { kind: decoded.kind, role: decoded.role, ..*row };
        }
        (batch.cells, batch.text, batch.width) = (new.cells, new.text, new.width);
        batch.shadowed.clear();
    }
}

pub(super) fn fields_of(plan: &DecodePlan) -> Arc<[String]> {
    plan.program.schema.paths().iter().map(ToString::to_string).collect()
}

/// Decodes held records again, so that edited rules find the types and fields that only they name.
struct RecordReader {
    plan: Arc<DecodePlan>,
    decoder: Decoder,
    finisher: Finisher,
    chunk: Chunk,
    decoded: Batch,
}

impl RecordReader {
    fn new(plan: &Arc<DecodePlan>) -> RecordReader {
        RecordReader {
            plan: Arc::clone(plan),
            decoder: Decoder::new(Arc::clone(plan)),
            finisher: Finisher::default(),
            chunk: Chunk::default(),
            decoded: Batch::default(),
        }
    }

    /// The events all have the layout and the fields of `first`.
    fn add_all(&mut self, events: &[HeldEvent], first: &HeldRecord, batch: &mut Batch) {
        batch.layout = first.layout.clone();
        let plan = Arc::clone(self.plan.for_input(self.plan.input_name(batch.input)));
        let layout = restore_layout(&first.layout, &plan);
        let sender_field = plan.settings.sender_field.as_ref().map(ToString::to_string);
        let sender_cell = first.fields.iter().position(|field| Some(field) == sender_field.as_ref());
        let saved_cells = self.saved_cell_of_each(&first.fields);
        for (event, record) in events.iter().filter_map(|event| Some((event, event.record()?))) {
            let sender = sender_cell.and_then(|cell| Some(record.cells.get(cell)?.value(&record.cell_text)));
            self.chunk.sender = sender.and_then(|sender| sender.text()?.parse().ok());
            if event.role == Role::Report && is_object(&record.text) {
                batch.rows.push(event.row(&self.plan));
                add_report_cells(batch, &record.text, &self.plan);
            } else if layout.as_ref().is_some_and(|layout| self.decode(event, layout, &plan)) {
                batch.append(&self.decoded, 0..1);
            } else {
                batch.rows.push(event.row(&self.plan));
                let saved = |index: &Option<usize>| record.cells.get((*index)?).copied();
                let cells: Vec<Cell> = saved_cells.iter().map(|index| saved(index).unwrap_or(Cell::Missing)).collect();
                Cell::copy_all(&cells, &record.cell_text, &mut batch.cells, &mut batch.text);
            }
        }
    }

    /// For each cell of a row, where `fields` has its path.
    fn saved_cell_of_each(&self, fields: &[String]) -> Vec<Option<usize>> {
        let paths = self.plan.program.schema.paths().iter().map(ToString::to_string);
        let mut cells: Vec<_> = paths.map(|path| fields.iter().position(|field| *field == path)).collect();
        cells.resize(self.plan.width(), None);
        cells
    }

    /// Says whether the record can be read with the settings that there are now. It keeps the times that it was put
    /// in order by.
    fn decode(&mut self, event: &HeldEvent, layout: &Arc<dyn Layout>, plan: &DecodePlan) -> bool {
        self.chunk.set_record(event.text(), Arc::clone(layout), plan);
        self.chunk.input = event.input;
        self.chunk.arrival = Some(event.time);
        self.decoder.decode_records(&self.chunk, &mut self.decoded);
        let [row] = &mut self.decoded.rows[..] else { return false };
        *row = Row { kind: row.kind, role: row.role, ..event.row(&self.plan) };
        self.finisher.finish(&mut self.decoded, plan);
        true
    }
}
