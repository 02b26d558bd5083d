//! Sends a neighbour the tables that it mirrors: their rows, and then each row's latest change.

use std::convert::Infallible;
use std::sync::Arc;

use super::error::LinkError;
use super::message::{FollowedTable, Message, Rows};
use super::session::{Latest, Session, first_of};
use crate::broker::{Cursor, Mirror, Viewer};
use crate::compile::Program;

pub const MAX_TABLES: usize = 256;
const FULL_MESSAGE: usize = 64 << 10;

struct SentTable {
    name: String,
    /// `None` if the neighbour may not see it.
    mirror: Option<Arc<Mirror>>,
    /// `None` if the neighbour has to start afresh.
    cursor: Option<Cursor>,
    /// Whether it is there, if the neighbour has been told all that there is to tell.
    told: Option<bool>,
}

pub async fn run(session: &Session<'_>, viewer: &Viewer, latest: &Latest) -> Result<Infallible, LinkError> {
    let followed = first_of(&latest.follow).await;
    if followed.len() > MAX_TABLES {
        return Err(LinkError::malformed("its list of tables"));
    }
    let mut tables = Vec::new();
    for FollowedTable { name, after } in followed {
        let mirror = if viewer.types.permit(&name) { Some(session.links.tables.mirror(&name).await?) } else { None };
        tables.push(SentTable { name, mirror, cursor: after.map(Cursor::after), told: None });
    }
    loop {
        let has_changed = session.links.shared.table_changes.notified();
        let mut has_sent = false;
        for table in &mut tables {
            if let Some(message) = table.next_message(&session.links.shared.plan.get().program) {
                session.outbox.send(&message).await;
                has_sent = true;
            }
        }
        if !has_sent {
            has_changed.await;
        }
    }
}

impl SentTable {
    fn next_message(&mut self, program: &Program) -> Option<Message> {
        let Some(mirror) =
            self.mirror.as_ref().map(|mirror| mirror.lock()).filter(|mirror| mirror.key_length.is_some())
        else {
            self.cursor = None;
            return (self.told.replace(false) != Some(false)).then(|| Message::NoTable(self.name.clone()));
        };
        let is_from_file = program.table_files().any(|(id, _)| program.rules[id].name == self.name);
        let mut rows = Rows { table: self.name.clone(), is_from_file, ..Rows::default() };
        let mut bytes = 0;
        rows.is_all = loop {
            rows.is_reset = self.cursor.is_none();
            let is_all = mirror.read(self.cursor.get_or_insert(mirror.start()), |_, change| {
                bytes += change.key.len() + change.json.len();
                rows.changes.push((change.key.to_string(), (!change.is_removal).then(|| change.json.to_string())));
                bytes < FULL_MESSAGE
            });
            match is_all {
                Some(is_all) => break is_all,
                None => self.cursor = None,
            }
        };
        rows.after = self.cursor.map_or(0, |cursor| cursor.after);
        let was_told_all = std::mem::replace(&mut self.told, rows.is_all.then_some(true)) == Some(true);
        (!was_told_all || rows.is_reset || !rows.changes.is_empty()).then_some(Message::Rows(rows))
    }
}
