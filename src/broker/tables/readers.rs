//! Which types subscribers have named, and which tables have mirrors. The broker looks here before each piece of work.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;

use super::mirror::Mirror;
use crate::broker::log::segment::Seq;

/// Its clones share one state.
#[derive(Clone, Debug, Default)]
pub struct TableReaders(Arc<SharedReaders>);

#[derive(Debug, Default)]
struct SharedReaders {
    /// Counts the changes that the broker has to act on.
    version: AtomicU64,
    state: Mutex<Readers>,
}

#[derive(Debug, Default)]
struct Readers {
    /// Any of these may become a table when the rules change.
    named: HashMap<Arc<str>, NamedType>,
    mirrors: HashMap<String, Weak<Mirror>>,
}

#[derive(Debug, Default)]
struct NamedType {
    subscribers: usize,
    /// If it is a table, where the log began to have all its changes.
    logged_from: Option<Seq>,
}

/// While it lasts, the changes of any table with one of its names are logged.
#[derive(Debug)]
pub struct NamedTypes {
    readers: TableReaders,
    names: Vec<Arc<str>>,
}

impl TableReaders {
    fn state(&self) -> MutexGuard<'_, Readers> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn version(&self) -> u64 {
        self.0.version.load(Ordering::SeqCst)
    }

    fn note_change(&self) {
        self.0.version.fetch_add(1, Ordering::SeqCst);
    }

    pub fn name<'n>(&self, names: impl Iterator<Item = &'n str>) -> Arc<NamedTypes> {
        let names: Vec<Arc<str>> = names.map(Arc::from).collect();
        let mut state = self.state();
        for name in &names {
            let named = state.named.entry(Arc::clone(name)).or_default();
            named.subscribers += 1;
            if named.subscribers == 1 {
                self.note_change();
            }
        }
        Arc::new(NamedTypes { readers: self.clone(), names })
    }

    /// A new one is empty until the broker's next output has been applied. It numbers its changes from `first_number`.
    pub fn mirror(&self, table: &str, first_number: u64) -> Arc<Mirror> {
        let mirrors = &mut self.state().mirrors;
        if let Some(mirror) = mirrors.get(table).and_then(Weak::upgrade) {
            return mirror;
        }
        mirrors.retain(|_, mirror| mirror.strong_count() > 0);
        let mirror = Arc::new(Mirror::new(first_number));
        mirrors.insert(table.into(), Arc::downgrade(&mirror));
        self.note_change();
        mirror
    }

    pub(super) fn mirrors(&self) -> Vec<(String, Weak<Mirror>)> {
        self.state().mirrors.iter().map(|(name, mirror)| (name.clone(), Weak::clone(mirror))).collect()
    }

    /// Says whether a subscriber names the table. If so, its changes are logged from `next` on.
    pub(super) fn start_logging(&self, table: &str, next: Seq) -> bool {
        self.state().named.get_mut(table).map(|named| named.logged_from.get_or_insert(next)).is_some()
    }
}

impl NamedTypes {
    /// Whether the log may lack changes after `first` of the tables that it names. `end` is where the log ends.
    pub fn may_miss_changes(&self, first: Seq, end: Seq, is_table: impl Fn(&str) -> bool) -> bool {
        let state = self.readers.state();
        let mut tables = self.names.iter().filter(|name| is_table(name));
        tables.any(|name| first < state.named[name].logged_from.unwrap_or(end).min(end))
    }
}

impl Drop for NamedTypes {
    fn drop(&mut self) {
        let mut state = self.readers.state();
        for name in &self.names {
            match state.named.get_mut(name) {
                Some(NamedType { subscribers: count @ 2.., .. }) => *count -= 1,
                _ => {
                    state.named.remove(name);
                    self.readers.note_change();
                }
            }
        }
    }
}
