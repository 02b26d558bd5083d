//! What to take from each record, worked out once from the program.

use std::sync::Arc;

use encoding_rs::Encoding;
use foldhash::HashMap;

use super::declare::Declarations;
use crate::compile::Program;
use crate::event::time::{TimeFormat, Zone};
use crate::event::{Path, TypeId};

pub const HEARTBEAT: &str = "sys.Heartbeat";
pub const TIME_FIELDS: [&str; 4] = ["time", "timestamp", "@timestamp", "ts"];

#[derive(Clone, Debug)]
pub struct DecodeOptions {
    /// The most bytes in one record.
    pub max_record: usize,
    /// For input with no byte-order mark. `None` is UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// In tables, a comma marks decimals and a point marks thousands.
    pub decimal_comma: bool,
    /// The sources whose slowest the clock follows, and the field that names a record's source.
    pub wait_for: Vec<String>,
    pub source_field: Path,
    /// Keep each record's text until its turn, in case it is late or has to be saved.
    pub keep_records: bool,
}

impl Default for DecodeOptions {
    fn default() -> DecodeOptions {
        DecodeOptions {
            max_record: 1 << 20,
            encoding: None,
            decimal_comma: false,
            wait_for: Vec::new(),
            source_field: Path::name("source"),
            keep_records: false,
        }
    }
}

/// A position among [`DecodePlan::paths`].
pub type Slot = usize;

/// Immutable, and shared by every input and thread.
pub struct DecodePlan {
    pub program: Arc<Program>,
    pub options: DecodeOptions,
    /// Every path that a decoder looks for, once each.
    pub(super) paths: Vec<Path>,
    /// The slot that fills each of the schema's cells.
    pub(super) cell_slots: Vec<Slot>,
    pub(super) type_slot: Slot,
    /// The first of these that a record has is its time.
    pub(super) time_slots: Vec<Slot>,
    pub(super) began_slot: Slot,
    pub(super) source_slot: Option<Slot>,
    pub(super) sources: HashMap<String, u16>,
    pub(super) type_cell: Option<usize>,
    pub(super) whole_cell: Option<usize>,
    /// After the schema's cells, if records are kept.
    pub(super) record_cell: Option<usize>,
    /// By type: a rule makes it.
    pub(super) is_derived: Vec<bool>,
    pub(super) time_format: TimeFormat,
    pub(super) zone: Zone,
    pub(super) declarations: Declarations,
}

impl DecodePlan {
    /// The error says which setting is at fault.
    pub fn new(program: Arc<Program>, options: DecodeOptions) -> Result<DecodePlan, String> {
        let (settings, schema) = (&program.input, &program.schema);
        let mut paths = Vec::new();
        let mut slots: HashMap<Path, Slot> = HashMap::default();
        let mut slot_of = |path: &Path| {
            *slots.entry(path.clone()).or_insert_with(|| {
                paths.push(path.clone());
                paths.len() - 1
            })
        };
        let type_path = Path::name("type");
        let type_slot = slot_of(settings.type_field.as_ref().unwrap_or(&type_path));
        let time_slots = match &settings.time_field {
            Some(path) => vec![slot_of(path)],
            None => TIME_FIELDS.map(|name| slot_of(&Path::name(name))).into(),
        };
        let began_slot = slot_of(settings.began_field.as_ref().unwrap_or(&Path::name("began")));
        let source_slot = (!options.wait_for.is_empty()).then(|| slot_of(&options.source_field));
        let cell_slots = schema.paths().iter().map(|path| if *path == type_path { type_slot } else { slot_of(path) });
        let cell_slots: Vec<Slot> = cell_slots.collect();
        if options.wait_for.len() >= usize::from(u16::MAX) {
            return Err("--wait-for takes at most 65,534 sources".into());
        }
        let keeps_records = options.keep_records || schema.type_id("sys.Late") != TypeId::OTHER;
        let mut is_derived = vec![false; schema.type_count()];
        program.rules.iter().for_each(|rule| is_derived[rule.kind.index()] = true);
        Ok(DecodePlan {
            is_derived,
            paths,
            type_slot,
            time_slots,
            began_slot,
            source_slot,
            sources: options.wait_for.iter().cloned().zip(1..).collect(),
            type_cell: schema.field_id(&type_path).map(|id| id.index()),
            whole_cell: schema.field_id(&Path::default()).map(|id| id.index()),
            record_cell: keeps_records.then_some(cell_slots.len()),
            cell_slots,
            time_format: settings.time_format.as_deref().map_or(Ok(TimeFormat::Any), TimeFormat::new)?,
            zone: Zone::new(settings.timezone.clone()),
            declarations: Declarations::new(&program, program.optimisations),
            options,
            program,
        })
    }

    /// How many cells a row has.
    pub(super) fn width(&self) -> usize {
        self.cell_slots.len() + usize::from(self.record_cell.is_some())
    }

    /// The names under which a record's time is looked for, for messages.
    pub(super) fn time_names(&self) -> String {
        let names: Vec<String> = self.time_slots.iter().map(|slot| format!("`{}`", self.paths[*slot])).collect();
        match names.split_last() {
            Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            _ => names.concat(),
        }
    }
}
