//! One table of either kind, and how its rows are read.

use super::from_events::EventTable;
use super::from_file::FileTable;
use super::row_view::RowView;
use super::rows::RowStore;
use super::stored::Stored;
use crate::compile::table::{REMOVED, Table};
use crate::compile::{Program, RuleId};
use crate::engine::state::ids::RowId;
use crate::engine::state::key_text::key_order;
use crate::event::{Nanos, Path, PathStep, Value};

#[derive(Debug)]
pub struct TableState {
    pub name: String,
    pub rule: RuleId,
    pub key_length: usize,
    /// The parts of the key, then the columns that the rules give it.
    fields: Vec<Path>,
    removed: Path,
    /// Its changes go to the sink too.
    pub is_watched: bool,
    pub(in crate::engine) contents: Contents,
}

#[derive(Debug)]
pub enum Contents {
    Events(Box<EventTable>),
    File(FileTable),
}

impl TableState {
    pub(super) fn new(id: RuleId, program: &Program) -> TableState {
        let rule = &program.rules[id];
        let contents = match rule.table.as_deref() {
            Some(Table::Events(plan)) => Contents::Events(Box::new(EventTable::new(rule, plan))),
            _ => Contents::File(FileTable::default()),
        };
        TableState {
            name: rule.name.clone(),
            rule: id,
            key_length: rule.key.len(),
            fields: program.rule_programs[id].outputs.clone(),
            removed: Path::name(REMOVED),
            is_watched: false,
            contents,
        }
    }

    pub fn row_count(&self) -> usize {
        match &self.contents {
            Contents::Events(table) => table.rows.len(),
            Contents::File(table) => table.rows.len(),
        }
    }

    /// Whether it is from a file, and has been given its rows.
    pub fn is_loaded(&self) -> bool {
        matches!(&self.contents, Contents::File(table) if table.is_loaded)
    }

    /// The text of each row's key. The least recently changed, or the file's first, is first.
    pub fn keys(&self) -> Box<dyn Iterator<Item = &str> + '_> {
        match &self.contents {
            Contents::Events(table) => Box::new(table.rows.order.iter().map(|id| table.rows[id].key.as_str())),
            Contents::File(table) => Box::new((0..table.rows.len()).map(|row| table.rows.key(row))),
        }
    }

    /// As it is now.
    pub fn row(&self, key: &str) -> Option<RowView<'_>> {
        match &self.contents {
            Contents::Events(table) => table
                .rows
                .find(key)
                .filter(|id| table.rows[*id].is_present)
                .map(|id| self.latest_change(&table.rows, id)),
            Contents::File(table) => table.rows.find(key).map(|row| self.file_change(table, row)),
        }
    }

    pub(super) fn had_row(&self, key: &str) -> bool {
        match &self.contents {
            Contents::Events(table) => {
                table.rows.find(key).is_some_and(|id| table.rows.before_the_moment(id).is_some())
            }
            Contents::File(table) => table.rows.find(key).is_some(),
        }
    }

    #[inline]
    pub(super) fn look_up(&self, key: &str, path: &Path) -> Option<Value<'_>> {
        match &self.contents {
            Contents::Events(table) => {
                let id = table.rows.find(key)?;
                let (columns, time) = table.rows.before_the_moment(id)?;
                Some(match self.fields[self.key_length..].iter().position(|column| column == path) {
                    Some(index) => columns[index].value(),
                    None => self.event_row(&table.rows, id, columns, time).read(path),
                })
            }
            Contents::File(table) => {
                let row = table.rows.find(key)?;
                if let Some((_, value)) = table.rows.fields(row).find(|(column, _)| column.path == *path) {
                    return Some(value);
                }
                // A cell that is empty is missing, even in a column called `time`.
                if matches!(path.0[..], [PathStep::Name(_)]) && table.rows.columns().iter().any(|it| it.path == *path) {
                    return None;
                }
                let fields = table.rows.fields(row).map(|(column, value)| (&column.path, value));
                Some(self.view(table.announced[row].time(), fields).read(path))
            }
        }
    }

    fn view<'a>(&'a self, time: Option<Nanos>, fields: impl Iterator<Item = (&'a Path, Value<'a>)>) -> RowView<'a> {
        RowView { table: &self.name, rule: self.rule, time, fields: fields.collect() }
    }

    fn event_row<'a>(&'a self, rows: &'a RowStore, id: RowId, columns: &'a [Stored], time: Nanos) -> RowView<'a> {
        let values = rows.key_values(id).into_iter().chain(columns.iter().map(Stored::value));
        self.view(Some(time), self.fields.iter().zip(values))
    }

    pub(in crate::engine) fn latest_change<'a>(&'a self, rows: &'a RowStore, id: RowId) -> RowView<'a> {
        let mut change = self.event_row(rows, id, rows.columns(id), rows[id].changed.time);
        if !rows[id].is_present {
            change.fields.push((&self.removed, Value::Bool(true)));
        }
        change
    }

    pub(in crate::engine) fn file_change<'a>(&'a self, table: &'a FileTable, row: usize) -> RowView<'a> {
        let fields = table.rows.fields(row).map(|(column, value)| (&column.in_changes, value));
        self.view(table.announced[row].time(), fields)
    }

    pub(in crate::engine) fn file_removal<'a>(&'a self, key: &'a [Stored], time: Nanos) -> RowView<'a> {
        let key = self.fields.iter().zip(key.iter().map(Stored::value));
        self.view(Some(time), key.chain([(&self.removed, Value::Bool(true))]))
    }
}

/// The rows of a table, which engines may have between them, in the order of their keys.
pub fn rows_by_key<'a>(parts: &[&'a TableState]) -> impl Iterator<Item = RowView<'a>> + use<'a> {
    let mut keys: Vec<_> = parts.iter().flat_map(|&part| part.keys().map(move |key| (key, part))).collect();
    keys.sort_unstable_by(|(one, part), (other, _)| key_order(one, other, part.key_length));
    keys.into_iter().filter_map(|(key, part)| part.row(key))
}
