//! The events that pulls have passed over. Their text stays in the log.

use std::collections::{BTreeMap, BTreeSet};

use super::key_order::Key;
use crate::broker::{Place, Seq};

/// So many numbers of the log make one stored block.
const BLOCK: u64 = 1024;
/// What an item takes in a B-tree that is filled in order, whose nodes are then a little over half full.
const ENTRY_BYTES: usize = 62;
pub const PLACE_BYTES: usize = 32;
pub const HASHED_PLACE_BYTES: usize = 46;

#[derive(Clone, Copy)]
pub struct Entry {
    pub seq: Seq,
    pub key: Option<Key>,
}

pub struct Waiting {
    entries: BTreeMap<Place, Entry>,
    /// Those that no earlier event of their key holds back. It is `None` if there are no keys.
    ready: Option<BTreeSet<Place>>,
    /// Those that were stored, and have yet to be read again. They come after the entries.
    unread: BTreeSet<Place>,
    /// The blocks that differ from the store's, each with the version in which it last changed.
    changed: BTreeMap<u64, u64>,
    version: u64,
}

impl Waiting {
    pub fn new(unread: Vec<Place>, has_keys: bool) -> Waiting {
        let (entries, ready) = (BTreeMap::new(), has_keys.then(BTreeSet::new));
        Waiting { entries, ready, unread: unread.into_iter().collect(), changed: BTreeMap::new(), version: 0 }
    }

    pub fn len(&self) -> usize {
        self.entries.len() + self.unread.len()
    }

    pub fn bytes(&self) -> usize {
        let places = self.ready.as_ref().map_or(0, BTreeSet::len) + self.unread.len();
        self.entries.len() * ENTRY_BYTES + places * PLACE_BYTES
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.entries.keys().chain(&self.unread).copied()
    }

    pub fn get(&self, place: Place) -> Option<Entry> {
        self.entries.get(&place).copied()
    }

    /// Those that have been read, with their numbers.
    pub fn read_from(&self, place: Place) -> impl Iterator<Item = (Place, Seq)> {
        self.entries.range(place..).map(|(place, entry)| (*place, entry.seq))
    }

    pub fn is_ready(&self, place: Place) -> bool {
        self.ready.as_ref().map_or_else(|| self.entries.contains_key(&place), |ready| ready.contains(&place))
    }

    pub fn first_ready_from(&self, place: Place) -> Option<Place> {
        match &self.ready {
            Some(ready) => ready.range(place..).next().copied(),
            None => self.read_from(place).next().map(|(place, _)| place),
        }
    }

    /// Says whether it is waiting, and was held back.
    pub fn make_ready(&mut self, place: Place) -> bool {
        self.entries.contains_key(&place) && self.ready.as_mut().is_some_and(|ready| ready.insert(place))
    }

    pub fn is_unread(&self, place: Place) -> bool {
        self.unread.contains(&place)
    }

    pub fn add(&mut self, place: Place, entry: Entry, is_ready: bool) {
        self.entries.insert(place, entry);
        if is_ready {
            self.make_ready(place);
        }
        if !self.unread.remove(&place) {
            self.mark_changed(place);
        }
    }

    pub fn remove(&mut self, place: Place) -> Option<Entry> {
        let entry = self.entries.remove(&place);
        if entry.is_some() || self.unread.remove(&place) {
            self.mark_changed(place);
        }
        if let Some(ready) = &mut self.ready {
            ready.remove(&place);
        }
        entry
    }

    pub fn forget_unread_before(&mut self, end: Place) {
        while let Some(&place) = self.unread.first().filter(|place| **place < end) {
            self.remove(place);
        }
    }

    fn mark_changed(&mut self, place: Place) {
        self.changed.insert(place.seq / BLOCK, self.version);
    }

    /// Gives those blocks, or all that are not empty, and their version.
    pub fn changed_blocks(&mut self, wants_all: bool) -> (Vec<(u64, Vec<Place>)>, u64) {
        let mut numbers: BTreeSet<u64> = self.changed.keys().copied().collect();
        if wants_all {
            numbers.extend(self.places().map(|place| place.seq / BLOCK));
        }
        let block = |number: u64| {
            let range = Place::before(number * BLOCK)..Place::before((number + 1) * BLOCK);
            let read = self.entries.range(range.clone()).map(|(place, _)| place);
            (number, read.chain(self.unread.range(range)).copied().collect())
        };
        let blocks = numbers.into_iter().map(block).collect();
        self.version += 1;
        (blocks, self.version - 1)
    }

    pub fn confirm_stored(&mut self, version: u64) {
        self.changed.retain(|_, changed_in| *changed_in > version);
    }
}
