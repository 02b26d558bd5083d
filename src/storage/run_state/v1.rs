//! The types that differ in version 1, and their migration. It did not keep the records of held events.

use serde::Deserialize;

use super::format::{self, SavedBookmark, SavedCell, SavedRole};

#[derive(Deserialize)]
pub struct SavedCheckpoint {
    files: Vec<SavedBookmark>,
    inputs: Vec<String>,
    order: SavedOrder,
}

#[derive(Deserialize)]
struct SavedOrder {
    time: i64,
    newest: i64,
    silence: i64,
    sources: Vec<(String, i64)>,
    fields: Vec<String>,
    held: Vec<SavedEvent>,
}

#[derive(Deserialize)]
struct SavedEvent {
    input: u32,
    role: SavedRole,
    name: Option<String>,
    began: i64,
    time: i64,
    copies: u32,
    values: Vec<SavedCell>,
}

impl From<SavedCheckpoint> for format::SavedCheckpoint {
    fn from(SavedCheckpoint { files, inputs, order }: SavedCheckpoint) -> format::SavedCheckpoint {
        let SavedOrder { time, newest, silence, sources, fields, held } = order;
        let held = held.into_iter().map(format::SavedEvent::from).collect();
        let order = format::SavedOrder { time, newest, silence, sources, fields, layouts: Vec::new(), held };
        format::SavedCheckpoint { files, inputs, order }
    }
}

impl From<SavedEvent> for format::SavedEvent {
    fn from(SavedEvent { input, role, name, began, time, copies, values }: SavedEvent) -> format::SavedEvent {
        format::SavedEvent { input, role, name, began, time, copies, values, record: None }
    }
}
