//! The rows of an engine's tables.
//!
//! A *moment* is one input event or one instant's timers, with all that is derived from it. Rows change at once, but a
//! lookup sees them as they were before the moment, which lasts until the next one begins.

pub(super) mod aggregates;
pub(super) mod exact_sum;
mod file_rows;
pub(super) mod from_events;
pub(super) mod from_file;
pub(super) mod held;
mod linked_order;
mod networks;
mod percentile;
mod row_view;
pub(super) mod rows;
pub(super) mod stored;
mod table;

use std::net::IpAddr;
use std::ops::{Index, IndexMut};

pub use file_rows::{BadRow, FileRows, FileRowsBuilder};
use foldhash::HashMap;
pub use networks::NetworkSet;
pub use row_view::RowView;
pub(super) use table::Contents;
pub use table::{TableState, rows_by_key};

use super::state::ids::{Id, TableId};
use super::state::key_text::join_key;
use crate::compile::Program;
use crate::compile::expr::{Rows, TableName};
use crate::event::{Path, Value};

#[derive(Debug, Default)]
pub struct Tables {
    /// In running order.
    states: Vec<TableState>,
    by_kind: Vec<TableId>,
    by_name: HashMap<String, TableId>,
    /// Those that the present moment has changed.
    pub(super) changed: Vec<TableId>,
    /// A table from a file may have something to announce.
    pub(super) has_news: bool,
}

impl Tables {
    pub(super) fn new(program: &Program) -> Tables {
        let mut tables = Tables::default();
        for (rule, definition) in program.tables() {
            let id = TableId::from_position(tables.states.len() as u32);
            tables.by_kind.resize(program.schema.type_count(), TableId::NONE);
            tables.by_kind[definition.kind.index()] = id;
            tables.by_name.insert(definition.name.clone(), id);
            tables.has_news |= definition.table_file().is_some();
            tables.states.push(TableState::new(rule, program));
        }
        tables
    }

    pub fn iter(&self) -> impl Iterator<Item = &TableState> {
        self.states.iter()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = TableId> + use<> {
        (0..self.states.len() as u32).map(TableId)
    }

    pub fn named(&self, name: &str) -> Option<&TableState> {
        self.by_name.get(name).map(|id| &self[*id])
    }

    /// Call it when a table from a file has got other rows.
    pub(super) fn look_for_news(&mut self) {
        let has_news =
            |state: &TableState| matches!(&state.contents, Contents::File(file) if !file.is_loaded || file.has_news());
        self.has_news = self.states.iter().any(has_news);
    }

    #[inline]
    pub(super) fn end_moment(&mut self) {
        while let Some(id) = self.changed.pop() {
            if let Contents::Events(table) = &mut self[id].contents {
                table.rows.end_moment();
            }
        }
    }

    /// A subscriber's lookups number the types in their own way, so the name has to agree too.
    #[inline]
    fn looked_up(&self, table: &TableName) -> Option<&TableState> {
        let guessed = self.by_kind.get(table.kind.index()).and_then(|id| self.states.get(id.position()));
        guessed.filter(|state| state.name == table.name).or_else(|| self.named(&table.name))
    }
}

/// Calls `read` with the text of a key, unless a part of it is missing.
#[inline]
pub fn with_key_text<T>(key: &[Value<'_>], read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    match key {
        [] => read(""),
        [Value::Text(text)] => read(text),
        [Value::Int(integer)] => read(itoa::Buffer::new().format(*integer)),
        _ => {
            let mut text = String::with_capacity(64);
            join_key(key.iter().map(Value::borrowed), &mut text)?;
            read(&text)
        }
    }
}

impl Rows for Tables {
    fn read(&self, table: &TableName, key: &[Value<'_>], column: &Path) -> Value<'_> {
        let table = self.looked_up(table).filter(|table| table.key_length == key.len());
        table.and_then(|table| with_key_text(key, |key| table.look_up(key, column))).unwrap_or_default()
    }

    fn has_row(&self, table: &TableName, key: &[Value<'_>]) -> bool {
        let table = self.looked_up(table).filter(|table| table.key_length == key.len());
        table.is_some_and(|table| with_key_text(key, |key| Some(table.had_row(key))) == Some(true))
    }

    fn has_address(&self, table: &TableName, address: IpAddr) -> bool {
        self.looked_up(table).is_some_and(|table| match &table.contents {
            Contents::Events(table) => table.rows.has_address(address),
            Contents::File(table) => table.rows.has_address(address),
        })
    }
}

impl Index<TableId> for Tables {
    type Output = TableState;

    #[inline]
    fn index(&self, id: TableId) -> &TableState {
        &self.states[id.position()]
    }
}

impl IndexMut<TableId> for Tables {
    #[inline]
    fn index_mut(&mut self, id: TableId) -> &mut TableState {
        &mut self.states[id.position()]
    }
}
