//! What to take from each record, worked out once from the program.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::TimeZone;

use super::colours;
use super::declarations::Declarations;
use super::file_names::{Rotation, is_input_named};
use super::pairs::SlotsByName;
use crate::compile::Program;
use crate::compile::field_uses::{FieldUse, field_uses};
use crate::compile::settings::InputSettings;
use crate::event::time::{TimeFormat, TimeFormatError, Zone};
use crate::event::{Cell, Event, Path, TypeId};
use crate::help::Setting;

pub const HEARTBEAT: &str = "sys.Heartbeat";
pub const TIME_FIELDS: [&str; 4] = ["time", "timestamp", "@timestamp", "ts"];

#[derive(Clone, Debug)]
pub struct DecodeOptions {
    /// The most bytes in one record.
    pub max_record: usize,
    /// The sources whose slowest the clock follows, and the field that names a record's source.
    pub wait_for: Vec<String>,
    pub source_field: Path,
    /// Keep each record's text until its turn, in case it is late or has to be saved.
    pub keep_records: bool,
    /// The machine's zone, if the input is live and that is not UTC.
    pub local_zone: Option<TimeZone>,
    /// By number, as they were given.
    pub input_names: Vec<Arc<str>>,
    /// Sets aside the records whose own type is a rule's name. A broker does that itself, after its other checks.
    pub refuses_rule_names: bool,
    /// Whole events say which input and line they came from.
    pub shows_origin: bool,
}

impl Default for DecodeOptions {
    fn default() -> DecodeOptions {
        DecodeOptions {
            max_record: 1 << 20,
            wait_for: Vec::new(),
            source_field: Path::name("source"),
            keep_records: false,
            local_zone: None,
            input_names: Vec::new(),
            refuses_rule_names: false,
            shows_origin: false,
        }
    }
}

/// A position among [`DecodePlan::paths`].
pub type Slot = usize;

/// For the inputs of one `input` block. It is immutable, and shared by every thread. The rows of all blocks are alike.
pub struct DecodePlan {
    pub program: Arc<Program>,
    pub options: DecodeOptions,
    pub settings: InputSettings,
    /// 0 for the plain block, and then the named ones in order.
    pub block: usize,
    /// Only the plain block's plan has them.
    named: Vec<Arc<DecodePlan>>,
    /// Every path that a decoder looks for, once each.
    pub paths: Vec<Path>,
    /// For formats whose fields have flat names.
    pub slots_by_name: SlotsByName,
    /// By slot.
    pub uses: Vec<FieldUse>,
    /// Those whose use is [`FieldUse::as_identifier`].
    pub identifier_slots: Vec<Slot>,
    /// The slot that fills each of the schema's cells.
    pub cell_slots: Vec<Slot>,
    pub type_slot: Slot,
    /// The first of these that a record has is its time.
    pub time_slots: Vec<Slot>,
    /// The further parts of a time that is in several fields.
    pub time_part_slots: Vec<Slot>,
    /// Present unless the settings name the time's field.
    pub date_slots: Option<DateSlots>,
    pub began_slot: Slot,
    pub unpack_slot: Option<Slot>,
    pub source_slot: Option<Slot>,
    /// The [`Row::source`](super::Row::source) of each source that the clock waits for.
    pub sources: HashMap<String, u16>,
    /// The cells of the type's name, the whole event and the input's name, if anything reads them.
    pub type_cell: Option<usize>,
    pub whole_cell: Option<usize>,
    pub input_name_cell: Option<usize>,
    /// After the schema's cells, if records are kept.
    pub record_cell: Option<usize>,
    /// For each type, whether a rule makes it.
    pub is_derived: Vec<bool>,
    pub time_format: TimeFormat,
    pub zone: Zone,
    /// It takes the place of `zone` in a format whose stamps are in local time. A `timezone` setting overrides it.
    pub local_zone: Option<Zone>,
    pub declarations: Arc<Declarations>,
    /// The rules or the settings look for a terminal's codes, so those stay in the records.
    pub keeps_colours: bool,
}

/// The fields that complete a time of day.
#[derive(Clone, Copy)]
pub struct DateSlots {
    /// It may also stand in for the time.
    pub date: Slot,
    pub zone: Slot,
}

/// What is the same for every block.
struct Shared {
    declarations: Arc<Declarations>,
    field_uses: Vec<FieldUse>,
    keeps_colours: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{} takes at most 65,534 sources", Setting::WaitFor)]
    TooManySources,
    #[error(transparent)]
    TimeFormat(#[from] TimeFormatError),
}

impl DecodePlan {
    /// The plan of the plain `input` block, which has those of the named ones.
    pub fn new(program: Arc<Program>, options: DecodeOptions) -> Result<DecodePlan, SettingsError> {
        let shared = Shared {
            declarations: Arc::new(Declarations::new(&program, program.optimisations)),
            field_uses: field_uses(&program),
            keeps_colours: program.sources.files().any(|(_, text)| colours::is_expected_by(text)),
        };
        let mut plan = DecodePlan::of_block(&program, 0, &program.input, &options, &shared)?;
        for (block, named) in (1..).zip(&program.named_inputs) {
            plan.named.push(Arc::new(DecodePlan::of_block(&program, block, &named.settings, &options, &shared)?));
        }
        Ok(plan)
    }

    fn of_block(
        program: &Arc<Program>,
        block: usize,
        settings: &InputSettings,
        options: &DecodeOptions,
        shared: &Shared,
    ) -> Result<DecodePlan, SettingsError> {
        let schema = &program.schema;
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
        let (time_slots, time_part_slots) = match settings.time_fields.as_deref() {
            Some([first, others @ ..]) => (vec![slot_of(first)], others.iter().map(&mut slot_of).collect()),
            Some([]) | None => (TIME_FIELDS.map(|name| slot_of(&Path::name(name))).into(), Vec::new()),
        };
        let date_slots = settings
            .time_fields
            .is_none()
            .then(|| DateSlots { date: slot_of(&Path::name("date")), zone: slot_of(&Path::name("tz")) });
        let unpack_slot = settings.unpack.as_ref().map(&mut slot_of);
        let began_slot = slot_of(settings.began_field.as_ref().unwrap_or(&Path::name("began")));
        let source_slot = (!options.wait_for.is_empty()).then(|| slot_of(&options.source_field));
        let cell_slots = schema.paths().iter().map(|path| if *path == type_path { type_slot } else { slot_of(path) });
        let cell_slots: Vec<Slot> = cell_slots.collect();
        if options.wait_for.len() >= usize::from(u16::MAX) {
            return Err(SettingsError::TooManySources);
        }
        let keeps_records = options.keep_records || schema.type_id("sys.Late") != TypeId::OTHER;
        let mut is_derived = vec![false; schema.type_count()];
        for rule in &program.rules {
            is_derived[rule.kind.index()] = true;
        }
        let local_zone = match (&settings.timezone, &options.local_zone) {
            (None, Some(zone)) => Some(Zone::new(Some(zone.clone()))),
            _ => None,
        };
        let mut uses = vec![FieldUse::default(); paths.len()];
        for (slot, field_use) in cell_slots.iter().zip(&shared.field_uses) {
            uses[*slot] = *field_use;
        }
        let mut regexes = settings.line.iter().chain(&settings.starts);
        Ok(DecodePlan {
            settings: settings.clone(),
            block,
            named: Vec::new(),
            slots_by_name: SlotsByName::new(&paths),
            identifier_slots: (0..paths.len()).filter(|slot| uses[*slot].as_identifier).collect(),
            uses,
            time_part_slots,
            date_slots,
            unpack_slot,
            keeps_colours: shared.keeps_colours
                || regexes.any(|regex| colours::is_expected_by(&regex.hir().to_string())),
            local_zone,
            is_derived,
            paths,
            type_slot,
            time_slots,
            began_slot,
            source_slot,
            sources: options.wait_for.iter().cloned().zip(1..).collect(),
            type_cell: schema.field_id(&type_path).map(|id| id.index()),
            whole_cell: schema.field_id(&Path::default()).map(|id| id.index()),
            input_name_cell: schema.field_id(&Path::of_input_name()).map(|id| id.index()),
            record_cell: keeps_records.then_some(cell_slots.len()),
            cell_slots,
            time_format: settings.time_format.as_deref().map_or(Ok(TimeFormat::Any), TimeFormat::new)?,
            zone: Zone::new(settings.timezone.clone()),
            declarations: Arc::clone(&shared.declarations),
            options: options.clone(),
            program: Arc::clone(program),
        })
    }

    /// The plan of the first named block that fits the input's name or its last part, or else that of the log of which
    /// it is a rotation. If none does, it is this one.
    pub fn for_input(self: &Arc<Self>, name: &str) -> &Arc<DecodePlan> {
        let block_for = |name: &str| {
            self.program.named_inputs.iter().zip(&self.named).find(|(named, _)| is_input_named(name, &named.glob))
        };
        if self.named.is_empty() || name.is_empty() {
            return self;
        }
        block_for(name).or_else(|| block_for(&Rotation::of(name).log)).map_or(self, |(_, plan)| plan)
    }

    /// Empty if the options do not list it.
    pub fn input_name(&self, input: u32) -> &str {
        self.options.input_names.get(input as usize).map_or("", |name| name)
    }

    /// The plan that has this [`DecodePlan::block`].
    pub fn of_same_program(&self, block: usize) -> &DecodePlan {
        block.checked_sub(1).and_then(|index| self.named.get(index)).map_or(self, |named| named)
    }

    /// Where a format puts the time that it finds by itself. `None` if the settings name another field.
    pub fn own_time_slot(&self) -> Option<Slot> {
        self.settings.time_fields.is_none().then_some(self.time_slots[0])
    }

    /// Whether anything needs a record's text or all its fields.
    pub fn keeps_whole_records(&self) -> bool {
        self.whole_cell.is_some() || self.record_cell.is_some()
    }

    /// For a sample, which is read as `run` reads a file.
    pub fn of_samples(program: Program) -> Result<DecodePlan, SettingsError> {
        DecodePlan::new(Arc::new(program), DecodeOptions { refuses_rule_names: true, ..DecodeOptions::default() })
    }

    /// How many cells a row has.
    pub fn width(&self) -> usize {
        self.cell_slots.len() + usize::from(self.record_cell.is_some())
    }

    /// How many of a row's cells are the schema's.
    #[inline]
    pub fn field_count(&self) -> usize {
        self.cell_slots.len()
    }

    /// An event's type, which is empty if it has none, and its JSON. The plan has to have cells for both.
    #[inline]
    pub fn name_and_json<'e>(&self, event: &Event<'e>) -> (Cow<'e, str>, &'e str) {
        let cell = |cell: Option<usize>| event.cells[cell.expect("it is a broker's plan")];
        let name = match cell(self.type_cell) {
            Cell::Text(range) => range.of(event.text).into(),
            other => other.value(event.text).text().unwrap_or_default().into_owned().into(),
        };
        let json = if let Cell::Json(range) = cell(self.whole_cell) { range.of(event.text) } else { "{}" };
        (name, json)
    }

    /// The names under which a record's time is looked for, for messages.
    pub fn time_names(&self) -> String {
        let names: Vec<String> = self.time_slots.iter().map(|slot| format!("`{}`", self.paths[*slot])).collect();
        match names.split_last() {
            Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            _ => names.concat(),
        }
    }
}
