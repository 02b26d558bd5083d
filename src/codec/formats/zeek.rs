//! Zeek's logs: cells between tabs, under directives that give their names and types.

use super::directives::{self, DirectedFormat, Directives, RowDecoder};
use crate::codec::columns::Columns;
use crate::codec::escapes::Escapes;
use crate::codec::plan::{DecodePlan, Slot};
use crate::codec::raw_field::RawField;
use crate::codec::row_builder::RowBuilder;
use crate::compile::settings::Format;
use crate::event::json;
use crate::event::time::seconds_from_1970;

pub static ZEEK: DirectedFormat =
    DirectedFormat { marks: &["#separator", "#fields\t"], layout: directives::layout::<ZeekDecoder> };

/// The name of the log, as in Zeek's own JSON. It is also the type, unless a column gives that.
const PATH_FIELD: &str = "_path";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Number,
    Bool,
}

#[derive(Clone, Copy)]
struct ColumnType {
    kind: Kind,
    /// It is a set or a vector of those.
    is_list: bool,
}

impl ColumnType {
    fn named(name: &str) -> ColumnType {
        let item = name.split_once('[').map(|(_, item)| item.trim_end_matches(']'));
        let kind = match item.unwrap_or(name) {
            "bool" => Kind::Bool,
            "count" | "int" | "port" | "double" | "interval" | "time" | "" => Kind::Number,
            _ => Kind::Text,
        };
        ColumnType { kind, is_list: item.is_some() }
    }
}

struct ZeekDecoder {
    separator: u8,
    set_separator: String,
    empty: String,
    unset: String,
    path: String,
    /// The row's own, and then [`PATH_FIELD`] and the type, which no row has a cell for.
    columns: Columns,
    /// One for each of the row's own.
    types: Vec<ColumnType>,
    /// The columns that are lists and are read.
    lists: Vec<usize>,
    /// The column `ts`, and where its time goes.
    time: Option<(usize, Slot)>,
}

impl RowDecoder for ZeekDecoder {
    const FORMAT: Format = Format::Zeek;
    const DIRECTIVES: &'static [&'static str] =
        &["#separator", "#set_separator", "#empty_field", "#unset_field", "#path", "#fields", "#types"];
    const FIELDS: &'static str = "#fields";

    fn new(directives: &Directives, plan: &DecodePlan) -> Option<ZeekDecoder> {
        let mut written = String::new();
        Escapes::Zeek
            .unescape(directives.value("#separator").unwrap_or_default().trim_start_matches(' '), &mut written);
        let separator = written.bytes().next().filter(|byte| byte.is_ascii() && *byte != b'\n').unwrap_or(b'\t');
        let setting = |name: &str| directives.value(name)?.strip_prefix(char::from(separator));
        let mut names: Vec<String> =
            setting("#fields")?.trim_end().split(char::from(separator)).map(String::from).collect();
        let mut type_names = setting("#types").unwrap_or_default().trim_end().split(char::from(separator));
        let types: Vec<_> = names.iter().map(|_| ColumnType::named(type_names.next().unwrap_or_default())).collect();
        let time = names.iter().position(|name| name == "ts").zip(plan.own_time_slot());
        for added in [PATH_FIELD, "type"] {
            if !names.iter().any(|name| name == added) {
                names.push(added.into());
            }
        }
        let mut columns = Columns::new(names, false, plan);
        // The time goes straight to its slot, so `ts` need not be read again as one of the usual fields.
        columns
            .wanted
            .retain(|(_, slot)| time.is_none() || plan.cell_slots.contains(slot) || !plan.time_slots.contains(slot));
        let is_read =
            |position: &usize| plan.whole_cell.is_some() || columns.wanted.iter().any(|(it, _)| it == position);
        Some(ZeekDecoder {
            separator,
            set_separator: setting("#set_separator").filter(|it| !it.is_empty()).unwrap_or(",").into(),
            empty: setting("#empty_field").unwrap_or("(empty)").into(),
            unset: setting("#unset_field").unwrap_or("-").into(),
            path: setting("#path").unwrap_or_default().trim_end().into(),
            lists: (0..types.len()).filter(|position| types[*position].is_list).filter(is_read).collect(),
            columns,
            types,
            time,
        })
    }

    fn column_names(&self) -> &[String] {
        &self.columns.names
    }

    fn decode<'t>(&self, rows: impl Iterator<Item = &'t str>, out: &mut RowBuilder<'_>) {
        let mut cells = Vec::with_capacity(self.types.len());
        let mut found = out.empty_fields();
        let mut lists = vec![String::new(); self.types.len()];
        out.each_record(rows, |record, out| {
            directives::split_row(record, self.separator, &mut cells);
            if directives::check_width(&mut cells, self.types.len(), record, out) {
                if self.lists.is_empty() {
                    return self.add(&cells, &[], &mut found, record, out);
                }
                for &position in &self.lists {
                    self.write_list(cells[position], self.types[position].kind, &mut lists[position]);
                }
                self.add(&cells, &lists, &mut out.empty_fields(), record, out);
            }
        });
    }
}

impl ZeekDecoder {
    #[inline(always)]
    fn add<'t>(
        &'t self,
        cells: &[&'t str],
        lists: &'t [String],
        found: &mut [RawField<'t>],
        record: &str,
        out: &mut RowBuilder<'_>,
    ) {
        let row = |position: usize| match (cells.get(position), self.types.get(position)) {
            (Some(cell), Some(ColumnType { is_list: true, .. })) if *cell != self.unset => {
                RawField::Json(&lists[position])
            }
            (Some(cell), Some(column)) => self.value(cell, column.kind),
            _ if self.path.is_empty() => RawField::Missing,
            _ => RawField::Text(&self.path),
        };
        self.columns.fill(&row, found);
        // Any other spelling of `ts` is read as the settings say.
        if let Some((position, slot)) = self.time {
            found[slot] = seconds_from_1970(cells[position]).map_or(RawField::Text(cells[position]), RawField::Time);
        }
        out.add_filled(&self.columns, &row, found, record);
    }

    #[inline(always)]
    fn value<'t>(&self, cell: &'t str, kind: Kind) -> RawField<'t> {
        match kind {
            _ if cell == self.unset => RawField::Missing,
            Kind::Bool => RawField::Bool(cell == "T"),
            Kind::Number => RawField::Tabular(cell),
            Kind::Text if cell == self.empty => RawField::Text(""),
            Kind::Text if cell.as_bytes().contains(&b'\\') => RawField::Backslashed(cell, Escapes::Zeek),
            Kind::Text => RawField::Text(cell),
        }
    }

    /// Overwrites `list` with its JSON.
    fn write_list(&self, cell: &str, kind: Kind, list: &mut String) {
        list.clear();
        let items = cell.split(&*self.set_separator).filter(|_| cell != self.empty);
        json::write_joined(['[', ']'], items, list, |item, out| self.value(item, kind).write_json(out));
    }
}
