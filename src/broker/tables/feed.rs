//! Decides what becomes of each table's changes, and gathers those that its mirror needs.

use std::sync::{Arc, Weak};

use foldhash::HashMap;

use super::mirror::{Mirror, RowChange, Update};
use super::readers::TableReaders;
use crate::broker::log::segment::Seq;
use crate::compile::RuleId;
use crate::compile::table::REMOVED;
use crate::engine::{Detection, Engine, RowView, TableState, with_key_text};
use crate::event::{Path, PathStep, Value};

/// To be applied once its transaction is stored.
pub struct MirrorUpdate {
    mirror: Arc<Mirror>,
    update: Update,
}

impl MirrorUpdate {
    pub fn apply(self) {
        self.mirror.lock().apply(self.update);
    }
}

#[derive(Default)]
pub struct TableFeed {
    readers: TableReaders,
    /// That of the readers when it last looked, unless the rules have changed since.
    version: Option<u64>,
    /// The tables whose changes it gets.
    watched: HashMap<RuleId, WatchedTable>,
    /// By the table's name.
    mirrors: HashMap<String, FedMirror>,
}

struct WatchedTable {
    key_length: usize,
    is_logged: bool,
}

struct FedMirror {
    mirror: Weak<Mirror>,
    /// It needs all the rows, and not just those that have changed.
    is_stale: bool,
    /// By key: the number of its latest change, and that change if it was a removal.
    changed: HashMap<Arc<str>, (u64, Option<RowChange>)>,
    change_count: u64,
}

impl TableFeed {
    pub fn new(readers: TableReaders) -> TableFeed {
        TableFeed { readers, ..TableFeed::default() }
    }

    /// For when rows have changed and no change has said so, or the engine is another.
    pub fn mark_stale(&mut self, is_affected: impl Fn(&str) -> bool) {
        self.version = None;
        self.mirrors.iter_mut().for_each(|(name, fed)| fed.is_stale |= is_affected(name));
    }

    /// Has the engine give just the changes that somebody reads. The log goes on at `next`.
    #[inline]
    pub fn follow_readers(&mut self, engine: &mut Engine, next: Seq) {
        let version = self.readers.version();
        if self.version.replace(version) != Some(version) {
            self.watch_tables(engine, next);
        }
    }

    #[cold]
    fn watch_tables(&mut self, engine: &mut Engine, next: Seq) {
        for (name, mirror) in self.readers.mirrors().into_iter().filter(|(_, mirror)| mirror.strong_count() > 0) {
            if self.mirrors.get(&name).is_none_or(|fed| !fed.mirror.ptr_eq(&mirror)) {
                self.mirrors
                    .insert(name, FedMirror { mirror, is_stale: true, changed: HashMap::default(), change_count: 0 });
            }
        }
        self.watched.clear();
        let tables: Vec<RuleId> = engine.tables().iter().map(|table| table.rule).collect();
        for id in tables {
            let TableState { name, key_length, .. } = engine.table(id);
            let is_logged = self.readers.start_logging(name, next);
            if is_logged || self.mirrors.contains_key(name) {
                self.watched.insert(id, WatchedTable { key_length: *key_length, is_logged });
            }
            engine.watch(id, self.watched.contains_key(&id));
        }
    }

    /// `None` if it is no table's change. Otherwise says whether it is to be logged.
    #[inline]
    pub fn note(&mut self, change: &Detection<'_>) -> Option<bool> {
        let table = self.watched.get(&change.rule?)?;
        if let Some(fed) = self.mirrors.get_mut(change.name).filter(|fed| !fed.is_stale) {
            let key: Vec<Value<'_>> =
                change.fields[..table.key_length].iter().map(|(_, part)| part.borrowed()).collect();
            with_key_text(&key, |key| {
                fed.note(key, change);
                Some(())
            });
        }
        Some(table.is_logged)
    }

    pub fn take_updates(&mut self, engine: &Engine) -> Vec<MirrorUpdate> {
        let mut updates = Vec::new();
        let count = self.mirrors.len();
        self.mirrors.retain(|name, fed| {
            let Some(mirror) = fed.mirror.upgrade() else { return false };
            updates.extend(fed.take_update(engine.tables().named(name)).map(|update| MirrorUpdate { mirror, update }));
            true
        });
        if self.mirrors.len() < count {
            self.version = None;
        }
        updates
    }
}

impl FedMirror {
    /// A row that is still there is read once, at the end of the transaction.
    fn note(&mut self, key: &str, change: &Detection<'_>) {
        self.change_count += 1;
        let is_removal = change.fields.last().is_some_and(|(path, _)| is_removed(path));
        let removal = is_removal.then(|| RowChange {
            key: key.into(),
            json: change.to_json().into(),
            time: Some(change.time),
            is_removal,
        });
        match self.changed.get_mut(key) {
            Some(latest) => *latest = (self.change_count, removal),
            None => _ = self.changed.insert(key.into(), (self.change_count, removal)),
        }
    }

    fn take_update(&mut self, table: Option<&TableState>) -> Option<Update> {
        let mut changed = Vec::from_iter(std::mem::take(&mut self.changed));
        if std::mem::take(&mut self.is_stale) {
            let rows =
                table.iter().flat_map(|table| table.keys().filter_map(|key| Some(copy(key.into(), table.row(key)?))));
            return Some(Update::AllRows(rows.collect(), table.map(|table| table.key_length)));
        }
        let table = table.filter(|_| !changed.is_empty())?;
        changed.sort_unstable_by_key(|(_, (number, _))| *number);
        let latest = |(key, (_, removal)): (Arc<str>, (_, Option<_>))| {
            removal.or_else(|| Some(copy(Arc::clone(&key), table.row(&key)?)))
        };
        Some(Update::Changes(changed.into_iter().filter_map(latest).collect()))
    }
}

fn is_removed(path: &Path) -> bool {
    matches!(&path.0[..], [PathStep::Name(name)] if name == REMOVED)
}

fn copy(key: Arc<str>, row: RowView<'_>) -> RowChange {
    RowChange { key, json: row.to_json().into(), time: row.time, is_removal: false }
}
