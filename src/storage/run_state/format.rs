//! A checkpoint as it is stored. A change to any of these types needs a new version of the format.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::codec::{LayoutId, Offsets, Role};
use crate::event::{Cell, TextRange};
use crate::pipeline::{
    Bookmark, Checkpoint, HeldContent, HeldEvent, HeldRecord, HoldState, OrderCheckpoint, OrderState,
};
pub use crate::storage::bookmark::SavedBookmark;

#[derive(Serialize, Deserialize)]
pub struct SavedCheckpoint {
    pub files: Vec<SavedBookmark>,
    pub inputs: Vec<String>,
    pub order: SavedOrder,
}

/// From version 3, it follows the checkpoint.
#[derive(Serialize, Deserialize)]
pub struct SecondPart {
    hold: i64,
    hold_sender: String,
    journalled: u64,
}

/// A time that nothing has set is `i64::MIN`.
#[derive(Serialize, Deserialize)]
pub struct SavedOrder {
    pub time: i64,
    pub newest: i64,
    /// How long a live clock had been moving by itself.
    pub silence: i64,
    pub sources: Vec<(String, i64)>,
    /// What each event's values are of.
    pub fields: Vec<String>,
    pub layouts: Vec<SavedLayout>,
    pub held: Vec<SavedEvent>,
}

/// An event that was read, and has not had its turn.
#[derive(Serialize, Deserialize)]
pub struct SavedEvent {
    pub input: u32,
    pub role: SavedRole,
    /// `None` if no rule names its type.
    pub name: Option<String>,
    pub began: i64,
    pub time: i64,
    pub copies: u32,
    pub values: Vec<SavedCell>,
    /// What the type and the values were decoded from. They stand in for it if it is absent or cannot be read again.
    pub record: Option<SavedRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedRecord {
    /// An index into [`SavedOrder::layouts`]. A report is always JSON.
    pub layout: u32,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct SavedLayout {
    /// Its name.
    format: String,
    header: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SavedRole {
    Typed,
    Untyped,
    Heartbeat,
    Report,
}

#[derive(Serialize, Deserialize)]
pub enum SavedCell {
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Spelled(f64, String),
    Text(String),
    Time(i64),
    Json(String),
}

impl From<&Checkpoint> for SavedCheckpoint {
    fn from(Checkpoint { files, inputs, order, .. }: &Checkpoint) -> SavedCheckpoint {
        SavedCheckpoint {
            files: files.iter().map(SavedBookmark::from).collect(),
            inputs: inputs.clone(),
            order: order.into(),
        }
    }
}

impl From<SavedCheckpoint> for Checkpoint {
    fn from(SavedCheckpoint { files, inputs, order }: SavedCheckpoint) -> Checkpoint {
        Checkpoint {
            files: files.into_iter().map(Bookmark::from).collect(),
            offsets: Offsets::new(),
            inputs,
            order: order.into(),
            journalled: 0,
        }
    }
}

impl SecondPart {
    pub fn of(checkpoint: &Checkpoint) -> SecondPart {
        let hold = &checkpoint.order.state.hold;
        SecondPart { hold: hold.span, hold_sender: hold.sender.clone(), journalled: checkpoint.journalled }
    }

    /// `None` if counting on from it could overflow.
    pub fn add_to(self, checkpoint: &mut Checkpoint) -> Option<()> {
        checkpoint.order.state.hold = HoldState::of(self.hold, self.hold_sender);
        checkpoint.journalled = self.journalled;
        (self.journalled < 1 << 62).then_some(())
    }
}

impl From<&OrderCheckpoint> for SavedOrder {
    /// Its events are all records, with the same fields.
    fn from(OrderCheckpoint { state, held }: &OrderCheckpoint) -> SavedOrder {
        let mut saved = SavedOrder {
            time: state.time,
            newest: state.newest,
            silence: state.wall.saturating_sub(state.last_arrival).max(0),
            sources: state.sources.clone(),
            fields: Vec::new(),
            layouts: Vec::new(),
            held: Vec::new(),
        };
        let mut layout_numbers = HashMap::<&LayoutId, u32>::default();
        for event in held {
            let HeldContent::Record(record) = &event.content else { unreachable!("a run holds records") };
            if saved.held.is_empty() {
                saved.fields = record.fields.to_vec();
            }
            let layout = *layout_numbers.entry(&record.layout).or_insert_with(|| {
                let LayoutId { format, header } = &record.layout;
                saved
                    .layouts
                    .push(SavedLayout { format: format.name().into(), header: header.as_deref().map(Into::into) });
                saved.layouts.len() as u32 - 1
            });
            saved.held.push(save_event(event, record, layout));
        }
        saved
    }
}

impl From<SavedOrder> for OrderCheckpoint {
    fn from(saved: SavedOrder) -> OrderCheckpoint {
        // Only the difference between the two wall times is stored.
        let state = OrderState {
            time: saved.time,
            newest: saved.newest,
            last_arrival: 0,
            wall: saved.silence,
            sources: saved.sources,
            hold: HoldState::default(),
            held: saved.held.len() as u64,
        };
        let restore_layout = |SavedLayout { format, header }| {
            Some(LayoutId { format: format.parse().ok()?, header: header.map(Arc::from) })
        };
        let layouts: Vec<_> = saved.layouts.into_iter().map(restore_layout).collect();
        let fields = Arc::from(saved.fields);
        let held = saved.held.into_iter().map(|event| restore_event(event, &layouts, &fields)).collect();
        OrderCheckpoint { state, held }
    }
}

fn save_event(event: &HeldEvent, record: &HeldRecord, layout: u32) -> SavedEvent {
    SavedEvent {
        input: event.input,
        role: match event.role {
            Role::Typed => SavedRole::Typed,
            Role::Untyped => SavedRole::Untyped,
            Role::Heartbeat => SavedRole::Heartbeat,
            Role::Report => SavedRole::Report,
        },
        name: if event.name.is_empty() { None } else { Some(event.name.to_string()) },
        began: event.began,
        time: event.time,
        copies: event.copies,
        values: record.cells.iter().map(|cell| save_cell(*cell, &record.cell_text)).collect(),
        record: if record.text.is_empty() { None } else { Some(SavedRecord { layout, text: record.text.clone() }) },
    }
}

/// A layout is `None` if its format is unknown.
fn restore_event(saved: SavedEvent, layouts: &[Option<LayoutId>], fields: &Arc<[String]>) -> HeldEvent {
    let written = saved.record.and_then(|record| Some((record.text, layouts.get(record.layout as usize)?.clone()?)));
    let (text, layout) = written.unwrap_or_default();
    let mut cell_text = String::new();
    let cells = saved.values.iter().map(|value| restore_cell(value, &mut cell_text)).collect();
    HeldEvent {
        tie_break: 0,
        input: saved.input,
        line: 0,
        role: match saved.role {
            SavedRole::Typed => Role::Typed,
            SavedRole::Untyped => Role::Untyped,
            SavedRole::Heartbeat => Role::Heartbeat,
            SavedRole::Report => Role::Report,
        },
        name: saved.name.unwrap_or_default().into(),
        began: saved.began,
        time: saved.time,
        copies: saved.copies,
        content: HeldContent::Record(Box::new(HeldRecord {
            text,
            layout,
            fields: Arc::clone(fields),
            cells,
            cell_text,
        })),
    }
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
