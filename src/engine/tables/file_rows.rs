//! The rows that a table is given from outside. They never change, so engines share them.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::OnceLock;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use smallvec::SmallVec;

use super::stored::is_same;
use crate::compile::expr::{Attribute, Networks, Scope, Subject, parse_network};
use crate::compile::rule::{KeyPart, Rule};
use crate::compile::table::OF_A_CHANGE;
use crate::engine::state::key_text::join_key;
use crate::event::{Cell, Path, PathStep, Schema, TextRange, Value, json};
use crate::hash_table::HashTable;

/// The texts are found by 32-bit offsets.
const MAX_BYTES: usize = 1 << 31;
/// How many rows ahead a key's slot is fetched while the index is built.
const FETCH_AHEAD: usize = 16;

#[derive(Debug)]
pub struct Column {
    pub path: Path,
    pub in_changes: Path,
}

#[derive(Clone, Copy, Debug)]
struct FileRow {
    key: TextRange,
    /// Its cells. Those of the key come first.
    start: u32,
    end: u32,
}

#[derive(Debug, Default)]
pub struct FileRows {
    /// The parts of the key, then the other columns.
    columns: Vec<Column>,
    key_length: usize,
    rows: Vec<FileRow>,
    cells: Vec<Cell>,
    column_of_cell: Vec<u32>,
    text: String,
    index: HashTable,
    seed: RandomState,
    networks: OnceLock<Networks>,
}

impl FileRows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    #[inline]
    fn hash(&self, key: &str) -> u32 {
        self.seed.hash_one(key.as_bytes()) as u32
    }

    #[inline]
    pub fn find(&self, key: &str) -> Option<usize> {
        self.index.find(self.hash(key), |row| self.key(row as usize) == key).map(|row| row as usize)
    }

    #[inline]
    pub fn key(&self, row: usize) -> &str {
        self.rows[row].key.of(&self.text)
    }

    pub fn key_values(&self, row: usize) -> impl Iterator<Item = Value<'_>> {
        self.cells(row).take(self.key_length).map(|(_, value)| value)
    }

    /// Each with the index of its column.
    #[inline]
    pub fn cells(&self, row: usize) -> impl Iterator<Item = (usize, Value<'_>)> {
        let FileRow { start, end, .. } = self.rows[row];
        (start as usize..end as usize).map(|at| (self.column_of_cell[at] as usize, self.cells[at].value(&self.text)))
    }

    #[inline]
    pub fn fields(&self, row: usize) -> impl Iterator<Item = (&Column, Value<'_>)> {
        self.cells(row).map(|(column, value)| (&self.columns[column], value))
    }

    /// The order of the columns does not matter.
    pub fn is_same_row(&self, row: usize, other: &FileRows, other_row: usize) -> bool {
        let agree = |(column, value): &(&Column, Value<'_>), (other_column, other_value): &(&Column, Value<'_>)| {
            column.path == other_column.path && is_same(value, other_value)
        };
        if self.cells(row).count() != other.cells(other_row).count() {
            return false;
        }
        let mut pairs = self.fields(row).zip(other.fields(other_row)).skip(self.key_length);
        pairs.all(|(own, beside)| agree(&own, &beside) || other.fields(other_row).any(|any| agree(&own, &any)))
    }

    pub fn has_address(&self, address: IpAddr) -> bool {
        let gather = || Networks::of((0..self.len()).filter_map(|row| parse_network(self.key(row))).collect());
        self.networks.get_or_init(gather).has_address(address)
    }
}

/// Why a row cannot be added.
#[derive(Debug, PartialEq, Eq)]
pub enum BadRow {
    /// It lacks this part of the key.
    Keyless(Path),
    TooLarge,
}

/// A row that had the key of an earlier one, and took its place.
pub struct RepeatedKey {
    /// Its index as it was added.
    pub added: usize,
    pub row: usize,
}

pub struct FileRowsBuilder<'a> {
    table: &'a Rule,
    schema: &'a Schema,
    rows: FileRows,
    column_ids: HashMap<String, usize>,
    key_text: String,
}

impl<'a> FileRowsBuilder<'a> {
    pub fn new(table: &'a Rule, schema: &'a Schema) -> FileRowsBuilder<'a> {
        let rows = FileRows { key_length: table.key.len(), ..FileRows::default() };
        let mut builder =
            FileRowsBuilder { table, schema, rows, column_ids: HashMap::default(), key_text: String::new() };
        for path in table.key.iter().map(|part| part.path(schema)) {
            builder.column_ids.insert(path.to_string(), builder.rows.columns.len());
            builder.rows.columns.push(Column { in_changes: path.clone(), path });
        }
        builder
    }

    pub fn rows(&self) -> &FileRows {
        &self.rows
    }

    /// The index of the column with this name, which is added if it is new.
    pub fn column(&mut self, name: &str) -> usize {
        if let Some(&known) = self.column_ids.get(name) {
            return known;
        }
        let in_changes =
            if OF_A_CHANGE.contains(&name) { Path::name(&format!("row_{name}")) } else { Path::name(name) };
        self.rows.columns.push(Column { path: Path::name(name), in_changes });
        self.column_ids.insert(name.to_owned(), self.rows.columns.len() - 1);
        self.rows.columns.len() - 1
    }

    /// Works out the key of a record, whose `cells` each have the index of their column. Gives the index of its row.
    pub fn add_record(&mut self, cells: &[(usize, Value<'_>)]) -> Result<usize, BadRow> {
        let table = self.table;
        let record = RecordScope { cells, builder: self };
        let key: SmallVec<[_; 2]> = table.key.iter().map(|part| record.key_part(part)).collect();
        self.add_row(&key, cells)
    }

    /// As [`FileRowsBuilder::add_record`], with the key given.
    pub fn add_row(&mut self, key: &[Value<'_>], cells: &[(usize, Value<'_>)]) -> Result<usize, BadRow> {
        let rows = &mut self.rows;
        if let Some(part) = (0..rows.key_length).find(|part| key.get(*part).is_none_or(Value::is_missing)) {
            return Err(BadRow::Keyless(rows.columns[part].path.clone()));
        }
        let others = cells.iter().filter(|(column, value)| *column >= rows.key_length && !value.is_missing());
        let start = rows.cells.len();
        for (column, value) in key.iter().enumerate().chain(others.map(|(column, value)| (*column, value))) {
            if rows.text.len() + value.heap_size() > MAX_BYTES || rows.cells.len() > MAX_BYTES {
                return Err(BadRow::TooLarge);
            }
            rows.cells.push(Cell::store(value, &mut rows.text));
            rows.column_of_cell.push(column as u32);
        }
        let key = match rows.cells.get(start) {
            Some(Cell::Text(only)) if rows.key_length == 1 => *only,
            _ => {
                join_key(key.iter().map(Value::borrowed), &mut self.key_text);
                TextRange::store(&self.key_text, &mut rows.text)
            }
        };
        rows.rows.push(FileRow { key, start: start as u32, end: rows.cells.len() as u32 });
        Ok(rows.rows.len() - 1)
    }

    /// `networks` are those of the keys, if they are known already.
    pub fn finish(self, networks: Option<Networks>) -> (FileRows, Vec<RepeatedKey>) {
        let mut rows = FileRows { networks: networks.map_or(OnceLock::new(), OnceLock::from), ..self.rows };
        let hashes: Vec<u32> = (0..rows.len()).map(|row| rows.hash(rows.key(row))).collect();
        rows.index.reserve(hashes.len());
        let mut repeated = Vec::new();
        for (added, &hash) in hashes.iter().enumerate() {
            if let Some(&later) = hashes.get(added + FETCH_AHEAD) {
                rows.index.fetch_slot(later);
            }
            let row = match rows.index.find(hash, |row| rows.key(row as usize) == rows.key(added)) {
                Some(earlier) => {
                    repeated.push(RepeatedKey { added, row: earlier as usize });
                    earlier as usize
                }
                None => {
                    rows.index.insert(hash, (added - repeated.len()) as u32);
                    added - repeated.len()
                }
            };
            rows.rows[row] = rows.rows[added];
        }
        rows.rows.truncate(hashes.len() - repeated.len());
        (rows, repeated)
    }
}

/// What a key's expressions see of a record.
struct RecordScope<'r, 'v> {
    cells: &'v [(usize, Value<'v>)],
    builder: &'r FileRowsBuilder<'r>,
}

impl<'v> RecordScope<'_, 'v> {
    fn key_part(&self, part: &KeyPart) -> Value<'v> {
        match part {
            KeyPart::Field(field) => self.find(&self.builder.schema.paths()[field.index()]),
            computed => computed.value(self).into_owned(),
        }
    }

    fn find(&self, path: &Path) -> Value<'v> {
        let member = |name: &str| {
            let wanted = self.builder.column_ids.get(name)?;
            self.cells.iter().rfind(|(column, _)| column == wanted).map(|(_, value)| value.borrowed())
        };
        match &path.0[..] {
            [PathStep::Name(name)] => member(name).unwrap_or_default(),
            steps => json::find_member(steps, member),
        }
    }
}

impl Scope for RecordScope<'_, '_> {
    fn read(&self, _: Subject, attribute: Attribute) -> Value<'_> {
        match attribute {
            Attribute::Field(field) => self.find(&self.builder.schema.paths()[field.index()]),
            Attribute::Time => self.find(&Path::name("time")),
            Attribute::Began => self.find(&Path::name("began")),
        }
    }
}
