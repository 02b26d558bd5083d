//! A copy of a table that keeps only the latest change of each row, in the order of those changes.
//!
//! So a reader that is behind, by however much, is given each row at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;

use crate::engine::NetworkSet;
use crate::event::Nanos;

/// It remembers this many removals, or as many as it has rows.
const MIN_REMOVALS: usize = if cfg!(test) { 4 } else { 100_000 };

/// A row's latest change.
#[derive(Clone, Debug)]
pub struct RowChange {
    /// The text of its key.
    pub key: Arc<str>,
    pub json: Arc<str>,
    pub time: Option<Nanos>,
    pub is_removal: bool,
}

/// What a transaction did to a table.
#[derive(Debug)]
pub enum Update {
    Changes(Vec<RowChange>),
    /// It has just these rows. Their keys have so many parts, or `None` if there is no such table.
    AllRows(Vec<RowChange>, Option<usize>),
}

#[derive(Debug)]
pub struct Mirror(Mutex<MirrorState>);

#[derive(Debug, Default)]
pub struct MirrorState {
    /// `None` if there is no such table, or not yet.
    pub key_length: Option<usize>,
    /// Each with the number of its change.
    by_key: BTreeMap<Arc<str>, (u64, RowChange)>,
    by_number: BTreeMap<u64, Arc<str>>,
    removals: BTreeSet<u64>,
    latest: u64,
    /// It has every removal after this change.
    complete_after: u64,
    /// Made when `cidr` first asks.
    networks: Option<NetworkSet>,
}

/// How far one reader has got.
#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub after: u64,
    /// The reader has no row that was removed by this change.
    joined_at: u64,
}

impl Mirror {
    pub fn new(first_number: u64) -> Mirror {
        Mirror(Mutex::new(MirrorState { latest: first_number, complete_after: first_number, ..MirrorState::default() }))
    }

    pub fn lock(&self) -> MutexGuard<'_, MirrorState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MirrorState {
    pub fn apply(&mut self, update: Update) {
        let changes = match update {
            Update::Changes(changes) => changes,
            Update::AllRows(rows, key_length) => {
                self.key_length = key_length;
                self.removals_to_leave(&rows).into_iter().chain(rows).collect()
            }
        };
        for change in changes {
            if self.row(&change.key).map_or(!change.is_removal, |row| row.json != change.json) {
                self.add(change);
            }
        }
        while self.removals.len() > MIN_REMOVALS.max(self.by_key.len() - self.removals.len())
            && let Some(oldest) = self.removals.pop_first()
        {
            self.by_number.remove(&oldest).inspect(|key| _ = self.by_key.remove(key));
            self.complete_after = oldest;
        }
    }

    fn removals_to_leave(&self, rows: &[RowChange]) -> Vec<RowChange> {
        if self.by_key.is_empty() {
            return Vec::new();
        }
        let kept: HashSet<&str> = rows.iter().map(|row| &*row.key).collect();
        let removal = |row: &RowChange| RowChange {
            json: format!(r#"{},"removed":true}}"#, &row.json[..row.json.len() - 1]).into(),
            is_removal: true,
            ..row.clone()
        };
        self.rows_after(None).filter(|row| !kept.contains(&*row.key)).map(removal).collect()
    }

    fn add(&mut self, change: RowChange) {
        self.latest += 1;
        let (key, is_removal) = (Arc::clone(&change.key), change.is_removal);
        let mut was_there = false;
        if let Some((number, before)) = self.by_key.insert(Arc::clone(&key), (self.latest, change)) {
            self.by_number.remove(&number);
            self.removals.remove(&number);
            was_there = !before.is_removal;
        }
        match (&mut self.networks, was_there, is_removal) {
            (Some(networks), false, false) => networks.add(&key),
            (Some(networks), true, true) => networks.remove(&key),
            _ => {}
        }
        self.by_number.insert(self.latest, key);
        self.removals.extend(is_removal.then_some(self.latest));
    }

    pub fn row(&self, key: &str) -> Option<&RowChange> {
        self.by_key.get(key).map(|(_, row)| row).filter(|row| !row.is_removal)
    }

    /// In the order of their keys' texts.
    pub fn rows_after(&self, key: Option<&str>) -> impl Iterator<Item = &RowChange> {
        let range = self.by_key.range::<str, _>((key.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
        range.map(|(_, (_, row))| row).filter(|row| !row.is_removal)
    }

    pub fn has_address(&mut self, address: IpAddr) -> bool {
        let networks = self.networks.take().unwrap_or_else(|| {
            let mut networks = NetworkSet::default();
            self.rows_after(None).for_each(|row| networks.add(&row.key));
            networks
        });
        self.networks.insert(networks).contains(address)
    }

    /// For a reader that has no rows.
    pub fn start(&self) -> Cursor {
        Cursor { after: 0, joined_at: self.latest }
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// Gives `take` the changes after the cursor, for as long as it returns `true`, and says whether those were all.
    /// `None` if the reader may have missed a removal, or has read another mirror. It then has to start afresh.
    pub fn read(&self, cursor: &mut Cursor, mut take: impl FnMut(u64, &RowChange) -> bool) -> Option<bool> {
        if !(self.complete_after..=self.latest).contains(&cursor.after.max(cursor.joined_at)) {
            return None;
        }
        for (&number, key) in self.by_number.range(cursor.after + 1..) {
            cursor.after = number;
            let (_, change) = &self.by_key[key];
            let is_news = !change.is_removal || number > cursor.joined_at;
            if is_news && !take(number, change) {
                return Some(false);
            }
        }
        cursor.after = self.latest;
        Some(true)
    }
}

impl Cursor {
    /// For a reader that has had the changes up to this one.
    pub fn after(number: u64) -> Cursor {
        Cursor { after: number, joined_at: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_at_any_pace_ends_with_the_table_and_gets_no_row_twice_in_a_read() {
        let mut random = fastrand::Rng::with_seed(1);
        let mirror = Mirror::new(1_000);
        let mut mirror = mirror.lock();
        let (mut table, mut copy, mut cursor) = (BTreeMap::new(), BTreeMap::new(), mirror.start());
        let mut restarts = 0;
        for version in 0..5_000 {
            let key: Arc<str> = random.u8(..20).to_string().into();
            let change = RowChange {
                key,
                json: format!(r#"{{"v":{version}}}"#).into(),
                time: None,
                is_removal: random.u8(..3) > 0,
            };
            _ = if change.is_removal {
                table.remove(&change.key)
            } else {
                table.insert(change.key.clone(), change.clone())
            };
            mirror.apply(if random.u8(..9) == 0 {
                Update::AllRows(table.values().cloned().collect(), Some(1))
            } else {
                Update::Changes(vec![change])
            });
            if random.u8(..20) > 0 {
                continue;
            }
            let mut seen = BTreeSet::new();
            let is_all = mirror.read(&mut cursor, |_, change| {
                assert!(seen.insert(change.key.clone()));
                _ = if change.is_removal {
                    copy.remove(&change.key)
                } else {
                    copy.insert(change.key.clone(), change.json.clone())
                };
                random.u8(..10) > 0
            });
            match is_all {
                Some(true) => assert!(copy.values().eq(table.values().map(|row| &row.json))),
                Some(false) => {}
                None => (cursor, copy, restarts) = (mirror.start(), BTreeMap::new(), restarts + 1),
            }
        }
        assert!((1..200).contains(&restarts), "{restarts}");
    }
}
