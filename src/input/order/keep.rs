//! Saves a sequencer with the events that it holds, for a later run whose inputs and rules may differ.

use foldhash::HashMap;

use super::clock::NEVER;
use super::{HELD_IN_A_BATCH, Sequencer};
use crate::event::{Cell, Nanos, TextRange, TypeId};
use crate::input::batch::{Batch, Role, Row};
use crate::input::chunk::Layout;
use crate::input::json::is_object;
use crate::input::plan::DecodePlan;
use crate::input::reread::Rereader;
use crate::input::saved::{SavedCell, SavedEvent, SavedLayout, SavedOrder, SavedRecord, SavedRole};

impl Sequencer {
    /// The latest time of any event that was taken.
    pub fn newest(&self) -> Option<Nanos> {
        Some(self.clock.newest).filter(|time| *time != NEVER)
    }

    /// The consumer has been told that nothing at or before `time` will follow.
    pub fn close_through(&mut self, time: Nanos) {
        self.time = self.time.max(time.saturating_add(1));
    }

    pub fn save(&self, now: Nanos) -> SavedOrder {
        let (schema, clock) = (&self.plan.program.schema, &self.clock);
        let (mut held, mut layouts) = (Vec::new(), Vec::new());
        let mut layout_numbers = HashMap::<SavedLayout, u32>::default();
        for run in self.queue.waiting_after(0) {
            let layout = *layout_numbers.entry(run.batch.layout.save()).or_insert_with_key(|layout| {
                layouts.push(layout.clone());
                layouts.len() as u32 - 1
            });
            held.extend(run.rows.map(|index| save_event(run.batch, index, layout, &self.plan)));
        }
        held.sort_by_key(|event| (event.input, event.time));
        let is_live = (0..self.inputs.len()).any(|input| clock.is_live(input));
        SavedOrder {
            time: self.time,
            newest: clock.newest,
            silence: if is_live { now.saturating_sub(clock.last_arrival).max(0) } else { 0 },
            sources: self.position(now).sources,
            fields: schema.paths().iter().map(ToString::to_string).collect(),
            layouts,
            held,
        }
    }

    /// For a new sequencer that has its inputs. `renumber` gives the input that now stands for a saved one.
    pub fn restore(&mut self, saved: &SavedOrder, renumber: impl Fn(u32) -> u32, now: Nanos) {
        let plan = std::sync::Arc::clone(&self.plan);
        let schema = &plan.program.schema;
        let column = |path: String| saved.fields.iter().position(|field| *field == path);
        let mut columns: Vec<_> = schema.paths().iter().map(|path| column(path.to_string())).collect();
        columns.resize(plan.width(), None);
        let layouts: Vec<_> = saved.layouts.iter().map(|layout| Layout::restore(layout, &plan)).collect();
        let layout_number = |event: &SavedEvent| event.record.as_ref().map(|record| record.layout as usize);
        let are_alike = |a: &SavedEvent, b: &SavedEvent| a.input == b.input && layout_number(a) == layout_number(b);
        let mut rereader = Rereader::new(&plan);
        for events in saved.held.chunk_by(are_alike).flat_map(|run| run.chunks(HELD_IN_A_BATCH)) {
            let layout = layout_number(&events[0]).and_then(|number| layouts.get(number)?.as_ref());
            let input = renumber(events[0].input);
            let mut batch = Box::<Batch>::default();
            batch.reset(input, plan.width());
            for event in events {
                match (event.role, &event.record, layout) {
                    (SavedRole::Report, Some(report), _) if is_object(&report.text) => {
                        batch.rows.push(restore_row(event, &plan));
                        batch.add_report_cells(&report.text, &plan);
                    }
                    (_, Some(record), Some(layout)) if let Some(read) = rereader.read(event, &record.text, layout) => {
                        batch.append(read, 0..1);
                    }
                    _ => {
                        batch.rows.push(restore_row(event, &plan));
                        for column in &columns {
                            let value = column.and_then(|at| event.values.get(at)).unwrap_or(&SavedCell::Missing);
                            batch.cells.push(restore_cell(value, &mut batch.text));
                        }
                    }
                }
            }
            (batch.input, batch.layout) = (input, layout.cloned().unwrap_or_default());
            self.enqueue(batch);
        }
        self.restore_sources(&saved.sources);
        (self.time, self.clock.newest) = (saved.time, saved.newest);
        self.clock.last_arrival = now.saturating_sub(saved.silence);
        self.inputs.iter_mut().for_each(|input| input.last_time = Some(saved.newest).filter(|time| *time != NEVER));
    }
}

fn save_event(batch: &Batch, index: usize, layout: u32, plan: &DecodePlan) -> SavedEvent {
    let schema = &plan.program.schema;
    let Row { time, began, kind, copies, role, .. } = batch.rows[index];
    let role = match role {
        Role::Typed => SavedRole::Typed,
        Role::Untyped => SavedRole::Untyped,
        Role::Heartbeat => SavedRole::Heartbeat,
        Role::Report => SavedRole::Report,
    };
    let name = schema.type_name(kind).filter(|_| kind != TypeId::OTHER).map(str::to_owned);
    let cells = &batch.cells_of(index)[..schema.paths().len()];
    let values = cells.iter().map(|cell| save_cell(*cell, &batch.text)).collect();
    let text = batch.record(index, plan.record_cell);
    let record = (!text.is_empty()).then_some(SavedRecord { layout, text });
    SavedEvent { input: batch.input, role, name, began, time, copies, values, record }
}

fn restore_row(saved: &SavedEvent, plan: &DecodePlan) -> Row {
    let role = match saved.role {
        SavedRole::Typed => Role::Typed,
        SavedRole::Untyped => Role::Untyped,
        SavedRole::Heartbeat => Role::Heartbeat,
        SavedRole::Report => Role::Report,
    };
    let kind = saved.name.as_deref().map_or(TypeId::OTHER, |name| plan.program.schema.type_id(name));
    let SavedEvent { time, began, copies, .. } = *saved;
    Row { time, began, line: 0, kind, copies, source: 0, role, stamped: false }
}

fn save_cell(cell: Cell, text: &str) -> SavedCell {
    match cell {
        Cell::Missing => SavedCell::Missing,
        Cell::Bool(truth) => SavedCell::Bool(truth),
        Cell::Int(integer) => SavedCell::Int(integer),
        Cell::Float(float) => SavedCell::Float(float),
        Cell::Spelled(near, digits) => SavedCell::Spelled(near, digits.of(text).into()),
        Cell::Text(range) => SavedCell::Text(range.of(text).into()),
        Cell::Time(time) => SavedCell::Time(time),
        Cell::Json(range) => SavedCell::Json(range.of(text).into()),
    }
}

fn restore_cell(saved: &SavedCell, text: &mut String) -> Cell {
    match saved {
        SavedCell::Missing => Cell::Missing,
        SavedCell::Bool(truth) => Cell::Bool(*truth),
        SavedCell::Int(integer) => Cell::Int(*integer),
        SavedCell::Float(float) => Cell::Float(*float),
        SavedCell::Spelled(near, digits) => Cell::Spelled(*near, TextRange::store(digits, text)),
        SavedCell::Text(value) => Cell::Text(TextRange::store(value, text)),
        SavedCell::Time(time) => Cell::Time(*time),
        SavedCell::Json(value) => Cell::Json(TextRange::store(value, text)),
    }
}
