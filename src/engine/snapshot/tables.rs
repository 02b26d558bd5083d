//! Saves and restores a table's rows. Restoring gives `None` if they are not those of this table.

use std::sync::Arc;

use super::format::SavedValue;
use super::table_format::{SavedAnnouncement, SavedFileRow, SavedHeld, SavedRow, SavedTable};
use super::table_totals;
use crate::compile::rule::Rule;
use crate::compile::table::TablePlan;
use crate::engine::state::ids::RowId;
use crate::engine::state::key_text::join_key;
use crate::engine::state::slab::SideTable;
use crate::engine::tables::from_events::{EventTable, TableTurn};
use crate::engine::tables::from_file::{Announced, FileTable};
use crate::engine::tables::held::HeldEvent;
use crate::engine::tables::rows::Changed;
use crate::engine::tables::stored::Stored;
use crate::engine::tables::{Contents, FileRowsBuilder};
use crate::event::Schema;

pub fn save(contents: &Contents, rule: &Rule) -> SavedTable {
    match contents {
        Contents::Events(table) => save_from_events(table, rule.table_plan().is_some_and(TablePlan::holds_events)),
        Contents::File(table) => save_from_file(table, rule.key.len()),
    }
}

pub fn restore(saved: &SavedTable, rule: &Rule, schema: &Schema) -> Option<Contents> {
    match (saved, rule.table_plan()) {
        (SavedTable::FromEvents { rows, held }, Some(plan)) => {
            restore_from_events(rows, held, rule, plan).map(Box::new).map(Contents::Events)
        }
        (SavedTable::FromFile { is_loaded, columns, rows, gone }, None) => {
            let gone = gone.iter().map(|key| stored(key, rule.key.len())).collect::<Option<_>>()?;
            let table = restore_from_file(columns, rows, rule, schema)?;
            Some(Contents::File(FileTable { gone, is_loaded: *is_loaded, ..table }))
        }
        _ => None,
    }
}

fn saved(values: &[Stored]) -> Vec<SavedValue> {
    values.iter().map(|value| SavedValue::of(value.value())).collect()
}

fn stored(values: &[SavedValue], expected_count: usize) -> Option<Vec<Stored>> {
    (values.len() == expected_count).then(|| values.iter().map(|value| Stored::new(&value.value())).collect())
}

fn save_from_events(table: &EventTable, holds_events: bool) -> SavedTable {
    let mut places: SideTable<RowId, u32> = SideTable::default();
    let mut rows = Vec::with_capacity(table.rows.len());
    for id in table.rows.order.iter() {
        let row = &table.rows[id];
        *places.entry(id) = rows.len() as u32;
        rows.push(SavedRow {
            key: table.rows.key_values(id).into_iter().map(SavedValue::of).collect(),
            time: row.changed.time,
            cause: row.changed.cause,
            columns: saved(table.rows.columns(id)),
            of_newest: saved(table.of_newest.of(id)),
            totals: (!holds_events)
                .then(|| (row.count, table.aggregates.of(id).iter().map(table_totals::save).collect())),
        });
    }
    let save_held = |id| {
        let HeldEvent { time, number, row, .. } = table.held.records[id];
        SavedHeld { row: places[row], time, number, operands: saved(table.held.operands.of(id)) }
    };
    SavedTable::FromEvents { rows, held: table.held.order.iter().map(save_held).collect() }
}

fn restore_from_events(rows: &[SavedRow], held: &[SavedHeld], rule: &Rule, plan: &TablePlan) -> Option<EventTable> {
    let mut table = EventTable::new(rule, plan);
    let mut text = String::new();
    let mut ids = Vec::with_capacity(rows.len());
    for row in rows {
        let key = || row.key.iter().map(SavedValue::value);
        let types = join_key(key(), &mut text)?;
        if row.key.len() != rule.key.len()
            || table.rows.find(&text).is_some()
            || row.totals.is_some() == plan.holds_events()
        {
            return None;
        }
        let id = table.rows.insert(&text);
        table.rows.set_key(id, types, key());
        table.of_newest.set(id, stored(&row.of_newest, plan.of_newest.len())?.into_iter());
        table.reset_aggregates(plan, id);
        if let Some((count, totals)) = &row.totals {
            table.rows[id].count = table_totals::checked_count(*count)?;
            table_totals::restore(totals, plan, table.aggregates.of_mut(id))?;
            table.kept_values += table.aggregates.of(id).iter().map(|running| running.kept_count()).sum::<usize>();
        }
        ids.push(id);
    }
    if !held.is_sorted_by_key(|event| event.time) || !plan.holds_events() && !held.is_empty() {
        return None;
    }
    for SavedHeld { row, time, number, operands } in held {
        let event = HeldEvent::new(*time, *number, *ids.get(*row as usize)?);
        table.add(plan, event, &mut stored(operands, plan.operands.len())?);
    }
    for (row, id) in rows.iter().zip(ids) {
        let changed = Changed { time: row.time, cause: row.cause };
        table.rows.change(id, &mut stored(&row.columns, rule.emit.len())?, changed);
        // A rewind may have taken some of its events.
        if plan.holds_events() && table.rows[id].count > 0 {
            table.update_columns(&TableTurn { rule, plan, now: row.time, event_number: 0 }, id, row.cause);
        }
        table.rows.end_moment();
    }
    table.changed.clear();
    Some(table)
}

fn save_from_file(table: &FileTable, key_length: usize) -> SavedTable {
    let save_row = |(row, announced): (usize, &Announced)| SavedFileRow {
        key: table.rows.key_values(row).map(SavedValue::of).collect(),
        cells: (table.rows.cells(row).skip(key_length))
            .map(|(column, value)| ((column - key_length) as u32, SavedValue::of(value)))
            .collect(),
        announced: match *announced {
            Announced::Never => SavedAnnouncement::Never,
            Announced::Outdated => SavedAnnouncement::Outdated,
            Announced::At(time) => SavedAnnouncement::At(time),
        },
    };
    SavedTable::FromFile {
        is_loaded: table.is_loaded,
        columns: table.rows.columns().iter().skip(key_length).map(|column| column.path.to_string()).collect(),
        rows: table.announced.iter().enumerate().map(save_row).collect(),
        gone: table.gone.iter().map(|key| saved(key)).collect(),
    }
}

fn restore_from_file(columns: &[String], rows: &[SavedFileRow], rule: &Rule, schema: &Schema) -> Option<FileTable> {
    let mut builder = FileRowsBuilder::new(rule, schema);
    let columns: Vec<usize> = columns.iter().map(|name| builder.column(name)).collect();
    let mut announced = Vec::with_capacity(rows.len());
    for row in rows {
        let key: Vec<_> = row.key.iter().map(SavedValue::value).collect();
        let cells = row.cells.iter().map(|(column, value)| Some((*columns.get(*column as usize)?, value.value())));
        if key.len() != rule.key.len()
            || builder.add_row(&key, &cells.collect::<Option<Vec<_>>>()?) != Ok(announced.len())
        {
            return None;
        }
        announced.push(match row.announced {
            SavedAnnouncement::Never => Announced::Never,
            SavedAnnouncement::Outdated => Announced::Outdated,
            SavedAnnouncement::At(time) => Announced::At(time),
        });
    }
    let (rows, repeated) = builder.finish(None);
    repeated.is_empty().then(|| FileTable { rows: Arc::new(rows), announced, ..FileTable::default() })
}
