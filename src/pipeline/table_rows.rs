//! Makes a table's rows of its file's bytes, of JSON objects, or of a frame.

use std::sync::Arc;

use ipnet::IpNet;

use crate::codec::{self, DecodeOptions, Frame, Problem, RowOptions, RowSink, Unreadable, Warning, excerpt};
use crate::compile::expr::{Expr, ExprKind, Function, Networks, parse_network};
use crate::compile::rule::{KeyPart, Rule};
use crate::compile::settings::Format;
use crate::compile::{Program, RuleId};
use crate::engine::{BadRow, FileRows, FileRowsBuilder};
use crate::event::{Path, Value};
use crate::help::{Help, Setting, help};

#[derive(Clone)]
pub struct LoadedRows {
    pub table: RuleId,
    pub rows: Arc<FileRows>,
    pub warnings: Vec<Problem>,
}

/// Gathers the rows of one table.
pub struct RowLoader<'p> {
    program: &'p Program,
    table: RuleId,
    builder: FileRowsBuilder<'p>,
    max_rows: usize,
    /// Present if a rule takes the keys for networks.
    networks: Option<Vec<IpNet>>,
    /// That of each record.
    lines: Vec<u64>,
}

impl<'p> RowLoader<'p> {
    pub fn new(program: &'p Program, table: RuleId, max_rows: usize) -> RowLoader<'p> {
        let definition = &program.rules[table];
        let has_networks = lookups_of(program, definition).any(|kind| matches!(kind, ExprKind::InTableNetworks(..)));
        RowLoader {
            program,
            table,
            builder: FileRowsBuilder::new(definition, &program.schema),
            max_rows,
            networks: has_networks.then(Vec::new),
            lines: Vec::new(),
        }
    }

    /// Any record that cannot be a row fails it, since a list with a hole in it gives wrong answers.
    pub fn read_file(mut self, bytes: &[u8], options: &DecodeOptions) -> Result<LoadedRows, Unreadable> {
        let known = self.known_fields();
        let file = self.program.rules[self.table].table_file().expect("it is a table from a file");
        let program = self.program;
        let keys = &known[..program.rules[self.table].key.iter().flat_map(KeyPart::fields).count().min(known.len())];
        let named = program.named_inputs.iter().find(|named| codec::is_input_named(&file.path, &named.glob));
        let settings = named.map_or(&program.input, |named| &named.settings);
        let options = &RowOptions { max_record: options.max_record, settings, keys };
        let mut warnings = Vec::new();
        if file.is_list() {
            codec::read_list(bytes, &known[0], options, &mut self)?;
        } else {
            let format = codec::format_of_file_name(&file.path).unwrap_or(Format::Jsonl);
            warnings = codec::read_rows(bytes, format, &known, options, &mut self)?;
        }
        Ok(self.finish(warnings))
    }

    /// `object` is valid JSON.
    pub fn add_object(&mut self, number: u64, object: &str) -> Result<(), Unreadable> {
        let mut cells = Vec::new();
        codec::add_members(object, self, &mut cells);
        self.row(number, &cells)
    }

    /// An error's line is its row, counted from 1.
    pub fn add_frame(&mut self, frame: &dyn Frame) -> Result<(), Unreadable> {
        let (zone, dates) = (self.program.input.timezone.as_ref(), self.date_keys());
        let columns: Vec<_> = frame.columns().iter().map(|name| (self.column(name), dates.contains(name))).collect();
        let mut values = Vec::new();
        for row in 0..frame.row_count() {
            let mut cells = Vec::new();
            for (position, &(column, is_date)) in columns.iter().enumerate() {
                frame.read(position, row..row + 1, &mut values);
                cells.push((column, codec::table_value(values.pop().unwrap_or_default(), zone, is_date)));
            }
            cells.sort_by_key(|(column, _)| *column);
            cells.dedup_by_key(|(column, _)| *column);
            self.row(row as u64 + 1, &cells)?;
        }
        Ok(())
    }

    /// The parts of the key that some rule looks up with `date(…)`.
    fn date_keys(&self) -> Vec<String> {
        let table = &self.program.rules[self.table];
        let keys = lookups_of(self.program, table).map(|lookup| match lookup {
            ExprKind::Lookup(_, key) => &key[..],
            ExprKind::InTable(key, _) => std::slice::from_ref(&**key),
            _ => &[],
        });
        let is_date =
            |part: &Expr| matches!(&part.unnamed().kind, ExprKind::Call(it, _) if it.name() == Function::DATE);
        let dates = keys.flat_map(|key| key.iter().zip(&table.key)).filter(|(given, _)| is_date(given));
        dates.map(|(_, part)| part.path(&self.program.schema).to_string()).collect()
    }

    pub fn finish(self, mut warnings: Vec<Problem>) -> LoadedRows {
        let (rows, repeated) = self.builder.finish(self.networks.map(Networks::of));
        if let Some((first, others)) = repeated.split_first() {
            let key = Vec::from_iter(rows.key_values(first.row).map(|value| value.identity().into_owned())).join(",");
            let others =
                if others.is_empty() { "".into() } else { format!(", and {} more rows repeat a key", others.len()) };
            let cause = format!("the key {} has come before{others}; the later row counts", excerpt(&key));
            warnings.push(Problem::warning(
                self.lines[first.added],
                Warning::KeyTwice,
                cause,
                "keep one row for each key",
            ));
        }
        LoadedRows { table: self.table, rows: Arc::new(rows), warnings }
    }

    /// Those of its key first. It is empty if the key has none.
    fn known_fields(&self) -> Vec<Path> {
        let (program, table) = (self.program, &self.program.rules[self.table]);
        let paths = program.schema.paths();
        let mut known: Vec<Path> =
            table.key.iter().flat_map(KeyPart::fields).map(|id| paths[id.index()].clone()).collect();
        if known.is_empty() {
            return known;
        }
        known.extend(lookups_of(program, table).filter_map(|kind| match kind {
            ExprKind::Lookup(lookup, _) => Some(lookup.column.clone()),
            _ => None,
        }));
        if program.dispatch.is_read(table.kind) {
            known.extend_from_slice(paths);
        }
        known.retain(|path| !path.0.is_empty());
        known
    }
}

fn lookups_of<'p>(program: &'p Program, table: &'p Rule) -> impl Iterator<Item = &'p ExprKind> {
    let lookups = program.current_rules().flat_map(Rule::lookups);
    lookups.filter(|(name, _)| name.kind == table.kind).map(|(_, lookup)| &lookup.kind)
}

impl RowSink for RowLoader<'_> {
    fn column(&mut self, name: &str) -> usize {
        self.builder.column(name)
    }

    fn row(&mut self, line: u64, cells: &[(usize, Value<'_>)]) -> Result<(), Unreadable> {
        let refuse = |cause: String, help: Help| Err(Unreadable { line, cause, help });
        self.lines.push(line);
        let row = match self.builder.add_record(cells) {
            Ok(row) => row,
            Err(BadRow::Keyless(part)) => {
                return refuse(format!("this row has no `{part}`"), "give every row its key".into());
            }
            Err(BadRow::TooLarge) => {
                return refuse("the rows are past the limit of 2 GiB".into(), "leave columns out".into());
            }
        };
        if row == self.max_rows {
            let cause = format!("there are more rows than the limit of {}", self.max_rows);
            return refuse(cause, help!("raise it with ", Setting::MaxRows));
        } else if let Some(networks) = &mut self.networks {
            let key = self.builder.rows().key(row);
            let Some(network) = parse_network(key) else {
                let help = "`cidr` reads this table, so write each key as in 10.0.0.0/8 or 2001:db8::1";
                return refuse(format!("{} is neither a network nor an address", excerpt(key)), help.into());
            };
            networks.push(network);
        }
        Ok(())
    }
}

/// The columns that rules look up, and that no row of a table that has some rows has.
pub fn absent_columns(program: &Program, loaded: &LoadedRows) -> Vec<String> {
    let has_column = |wanted: &str| {
        let leads_into = |outer: &str, inner: &str| {
            inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let mut names = loaded.rows.columns().iter().map(|column| column.path.to_string());
        ["", "time", "began", "type"].contains(&wanted)
            || names.any(|name| leads_into(&name, wanted) || leads_into(wanted, &name))
    };
    let mut absent = Vec::new();
    for kind in lookups_of(program, &program.rules[loaded.table]).filter(|_| !loaded.rows.is_empty()) {
        if let ExprKind::Lookup(lookup, _) = kind {
            absent.extend(Some(lookup.column.to_string()).filter(|name| !has_column(name) && !absent.contains(name)));
        }
    }
    absent
}
