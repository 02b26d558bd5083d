//! The types that differ in version 1, and their migration. It did not keep the records of held events.

use serde::Deserialize;

use super::{Bookmark, SavedCell, SavedRole};

#[derive(Deserialize)]
pub struct SavedFeed {
    files: Vec<Bookmark>,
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

impl From<SavedFeed> for super::SavedFeed {
    fn from(SavedFeed { files, inputs, order }: SavedFeed) -> super::SavedFeed {
        let SavedOrder { time, newest, silence, sources, fields, held } = order;
        let held = held.into_iter().map(super::SavedEvent::from).collect();
        let order = super::SavedOrder { time, newest, silence, sources, fields, layouts: Vec::new(), held };
        super::SavedFeed { files, inputs, order }
    }
}

impl From<SavedEvent> for super::SavedEvent {
    fn from(SavedEvent { input, role, name, began, time, copies, values }: SavedEvent) -> super::SavedEvent {
        super::SavedEvent { input, role, name, began, time, copies, values, record: None }
    }
}
