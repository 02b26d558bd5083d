//! Finds runs by the value that they wait for. A run that waits for `id == order.id` is filed under its `order.id`.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::engine::state::ids::RunId;
use crate::engine::state::slab::SideTable;
use crate::event::Value;
use crate::event::time::Zone;
use crate::hash_table::HashTable;
use crate::prefetch::fetch;

/// A run's links in a doubly linked list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    pub before: RunId,
    pub after: RunId,
}

impl Neighbours {
    pub const NONE: Neighbours = Neighbours { before: RunId::NONE, after: RunId::NONE };
}

/// The runs of a linked list, from `first` until `after` gives `NONE`.
#[inline]
pub fn follow_list(first: RunId, after: impl Fn(RunId) -> RunId) -> impl Iterator<Item = RunId> {
    let unless_none = |run| if run == RunId::NONE { None } else { Some(run) };
    std::iter::successors(unless_none(first), move |&run| unless_none(after(run)))
}

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    /// `None` if the run is not in the index.
    hash: Option<u32>,
    neighbours: Neighbours,
}

/// A list of runs for each hash of a key and a value. Values are not compared, so a list may have a few other runs.
#[derive(Debug, Default)]
pub struct RunIndex {
    first_runs: HashTable,
    entries: SideTable<RunId, Entry>,
    seed: RandomState,
}

impl RunIndex {
    /// How many lists there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.first_runs.len()
    }

    /// `None` for a value that equals nothing. Text that spells a time in `zone` is filed with that time.
    #[inline]
    pub fn hash(&self, key_hash: u32, value: &Value<'_>, zone: &Zone) -> Option<u32> {
        if let Some(instant) = value.instant(zone) {
            return Some(self.seed.hash_one((key_hash, instant)) as u32);
        }
        Some(self.seed.hash_one((key_hash, value.equality_hash(&self.seed)?)) as u32)
    }

    #[inline]
    pub fn first(&self, hash: u32) -> Option<RunId> {
        self.first_runs.find(hash, |_| true).map(RunId)
    }

    /// The runs of the key that are filed under `value`, and perhaps a few others.
    #[inline]
    pub fn waiting_for(&self, key_hash: u32, value: &Value<'_>, zone: &Zone) -> impl Iterator<Item = RunId> {
        let first = self.hash(key_hash, value, zone).and_then(|hash| self.first(hash));
        follow_list(first.unwrap_or(RunId::NONE), |run| self.entries[run].neighbours.after)
    }

    #[inline]
    pub fn insert(&mut self, id: RunId, hash: u32) {
        let after = RunId(self.first_runs.replace(hash, id.0));
        *self.entries.entry(id) = Entry { hash: Some(hash), neighbours: Neighbours { before: RunId::NONE, after } };
        if after != RunId::NONE {
            self.entries[after].neighbours.before = id;
        }
    }

    /// Does nothing if the run is not in the index.
    #[inline]
    pub fn remove(&mut self, id: RunId) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let Some(hash) = entry.hash.take() else { return };
        let Neighbours { before, after } = entry.neighbours;
        if before != RunId::NONE {
            self.entries[before].neighbours.after = after;
        } else if after != RunId::NONE {
            self.first_runs.replace(hash, after.0);
        } else {
            self.first_runs.remove(hash, id.0);
        }
        if after != RunId::NONE {
            self.entries[after].neighbours.before = before;
        }
    }

    #[inline]
    pub fn prefetch_slot(&self, hash: u32) {
        self.first_runs.fetch_slot(hash);
    }

    #[inline]
    pub fn prefetch_entry(&self, run: RunId) {
        fetch(&self.entries[run]);
    }
}
