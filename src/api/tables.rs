//! Reads a table's rows, and gives a table its rows from memory.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Engine, Error, ErrorKind, Rules};
use crate::codec::{Frame, Unreadable, is_object};
use crate::compile::RuleId;
use crate::compile::rule::Rule;
use crate::engine::{RowView, TableState, rows_by_key, with_key_text};
use crate::event::{Value, json};
use crate::pipeline::{LoadedRows, RowLoader};
use crate::syntax::quote;

/// A row of a table. It prints as the line of JSON that `cantab run --tables` would write.
#[derive(Clone, PartialEq, Eq)]
pub struct Row {
    json: String,
}

impl Row {
    fn new(row: RowView<'_>) -> Row {
        Row { json: row.to_json() }
    }

    /// One JSON object: `type`, then `began` and `time`, which say since when it has been so, the key and the columns.
    /// Rows that were set have no time until the next event.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Reads [`Row::json`] into a type of your own.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        super::detection::parse(&self.json)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.json)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Row({})", self.json)
    }
}

/// Tables.
impl Engine {
    /// All the rows of a table, in the order of their keys.
    pub fn rows(&self, table: &str) -> Result<Vec<Row>, Error> {
        Ok(rows_by_key(&[self.table(table)?]).map(Row::new).collect())
    }

    /// The row with this key, if there is one. A key of several parts is a tuple, and a table with no key takes `&()`.
    ///
    /// ```
    /// # use serde_json::json;
    /// let rules = cantab::Rules::compile("table Spend by card { from c: Charge  emit total: sum(c.amount) }")?;
    /// let mut engine = cantab::Engine::new(&rules);
    /// engine.push(&json!({"type": "Charge", "time": 1, "card": 7, "amount": 20}))?;
    /// engine.push(&json!({"type": "Charge", "time": 2, "card": 7, "amount": 5}))?;
    /// assert!(engine.row("Spend", &7)?.unwrap().json().ends_with(r#""card":7,"total":25}"#));
    /// assert_eq!(engine.row("Spend", &8)?, None);
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn row(&self, table: &str, key: &(impl Serialize + ?Sized)) -> Result<Option<Row>, Error> {
        let table = self.table(table)?;
        let text = serde_json::to_string(key).map_err(|error| Error::new(ErrorKind::BadRow, error))?;
        let whole = json::parse(&text);
        let parts: Vec<Value<'_>> = match table.key_length {
            1 => vec![whole.borrowed()],
            _ if whole.is_missing() => Vec::new(),
            _ => whole.items_or_self().into_owned(),
        };
        if parts.len() != table.key_length {
            let cause =
                format!("the key of {} has {} parts; give them as a tuple", quote(&table.name), table.key_length);
            return Err(Error::new(ErrorKind::BadRow, cause));
        }
        Ok(with_key_text(&parts, |key| table.row(key)).map(Row::new))
    }

    /// Gives a table that is `from` a file these rows, in place of those that it had. An engine reads no file unasked.
    ///
    /// Each row serialises as an object with the fields of the key. Of two with one key the later counts. Lookups see
    /// the rows at once, and their differences from the old ones are changes just before the next event.
    ///
    /// ```
    /// # use serde_json::json;
    /// let rules = cantab::Rules::compile(r#"
    ///     table Limits by customer { from "limits.csv" }
    ///     rule Over by customer { match Charge(amount > Limits[customer].most) }"#)?;
    /// let mut engine = cantab::Engine::new(&rules);
    /// engine.set_rows("Limits", [json!({"customer": "acme", "most": 100})])?;
    /// assert_eq!(engine.push(&json!({"type": "Charge", "time": 1, "customer": "acme", "amount": 101}))?.len(), 1);
    /// # Ok::<(), cantab::Error>(())
    /// ```
    pub fn set_rows(&mut self, table: &str, rows: impl IntoIterator<Item = impl Serialize>) -> Result<(), Error> {
        let mut loader = loader_for(&self.rules, table)?;
        for (number, row) in (1..).zip(rows) {
            let bad_row = |cause: &dyn fmt::Display| Error::new(ErrorKind::BadRow, format!("row {number}: {cause}"));
            let object = serde_json::to_string(&row).map_err(|error| bad_row(&error))?;
            if !is_object(&object) {
                return Err(bad_row(&"it is not an object; use a struct or a map"));
            }
            loader.add_object(number, &object).map_err(|Unreadable { cause, .. }| bad_row(&cause))?;
        }
        self.stage.set_rows(&loader.finish(Vec::new()));
        Ok(())
    }

    /// As [`Engine::set_rows`], with the rows of a frame.
    pub fn set_frame(&mut self, table: &str, rows: &dyn Frame) -> Result<(), Error> {
        self.stage.set_rows(&rows_of_frame(&self.rules, table, rows)?);
        Ok(())
    }

    fn table(&self, name: &str) -> Result<&TableState, Error> {
        self.stage.engine.tables().named(name).ok_or_else(|| unknown_table(name))
    }
}

fn unknown_table(name: &str) -> Error {
    Error::new(ErrorKind::UnknownTable, format!("the rules have no table {}", quote(name)))
}

fn loader_for<'r>(rules: &'r Rules, table: &str) -> Result<RowLoader<'r>, Error> {
    let program = &rules.plan.program;
    let is_named = |(_, rule): &(RuleId, &Rule)| rule.name == table && rule.is_current();
    let (id, definition) = program.tables().find(is_named).ok_or_else(|| unknown_table(table))?;
    if definition.table_file().is_none() {
        let cause = format!("{} gets its rows from events; only one that is `from` a file is given them", quote(table));
        return Err(Error::new(ErrorKind::UnknownTable, cause));
    }
    Ok(RowLoader::new(program, id, rules.limits.max_rows))
}

pub(super) fn rows_of_frame(rules: &Rules, table: &str, frame: &dyn Frame) -> Result<LoadedRows, Error> {
    let mut loader = loader_for(rules, table)?;
    loader.add_frame(frame).map_err(|Unreadable { line, cause, .. }| {
        Error::new(ErrorKind::BadRow, format!("the table {}, row {}: {cause}", quote(table), line - 1))
    })?;
    Ok(loader.finish(Vec::new()))
}
