//! A hash table of ids. The caller keeps the records, and compares them.
//!
//! Each slot has its hash beside its id, so that a miss, a removal and growth read nothing but the table. The slot for
//! a hash can also be fetched ahead of its use, which hashbrown cannot do. `benches/libraries.rs` measures the two.

use crate::prefetch::fetch;

/// The id of no record.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Slot {
    hash: u32,
    id: u32,
}

const EMPTY: Slot = Slot { hash: 0, id: NONE };

/// Open addressing with linear probing. It is a power of two long, and at most half full.
#[derive(Debug)]
pub struct HashTable {
    slots: Vec<Slot>,
    count: usize,
}

impl Default for HashTable {
    fn default() -> Self {
        HashTable { slots: vec![EMPTY; 4], count: 0 }
    }
}

impl HashTable {
    #[inline]
    fn wrapped(&self, index: usize) -> usize {
        index & (self.slots.len() - 1)
    }

    /// Where the search for `hash` stops: at the first slot that `is_match` accepts, or at an empty one.
    #[inline(always)]
    fn probe(&self, hash: u32, mut is_match: impl FnMut(Slot) -> bool) -> usize {
        let mut index = self.wrapped(hash as usize);
        while self.slots[index].id != NONE && !is_match(self.slots[index]) {
            index = self.wrapped(index + 1);
        }
        index
    }

    /// The first id with this hash that `is_match` accepts.
    #[inline(always)]
    pub fn find(&self, hash: u32, mut is_match: impl FnMut(u32) -> bool) -> Option<u32> {
        let index = self.probe(hash, |slot| slot.hash == hash && is_match(slot.id));
        match self.slots[index].id {
            NONE => None,
            id => Some(id),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    /// Makes `id` the only one for `hash`, and gives the one that was, or [`NONE`].
    #[inline]
    pub fn replace(&mut self, hash: u32, id: u32) -> u32 {
        let index = self.probe(hash, |slot| slot.hash == hash);
        if self.slots[index].id == NONE {
            self.insert(hash, id);
            return NONE;
        }
        std::mem::replace(&mut self.slots[index].id, id)
    }

    /// Starts to bring the slot for `hash` into the processor's cache.
    #[inline]
    pub fn fetch_slot(&self, hash: u32) {
        fetch(&self.slots[self.wrapped(hash as usize)]);
    }

    /// Other ids may have the same hash.
    #[inline]
    pub fn insert(&mut self, hash: u32, id: u32) {
        self.count += 1;
        if 2 * self.count > self.slots.len() {
            self.grow(2 * self.slots.len());
        }
        self.put(Slot { hash, id });
    }

    #[inline]
    fn put(&mut self, slot: Slot) {
        let index = self.probe(slot.hash, |_| false);
        self.slots[index] = slot;
    }

    /// Makes room for so many more.
    pub fn reserve(&mut self, count: usize) {
        let length = (2 * (self.count + count)).next_power_of_two();
        if length > self.slots.len() {
            self.grow(length);
        }
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        let larger = vec![EMPTY; length];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if slot.id != NONE {
                self.put(slot);
            }
        }
    }

    /// Says whether it was there.
    #[inline]
    pub fn remove(&mut self, hash: u32, id: u32) -> bool {
        let mut hole = self.probe(hash, |slot| slot.id == id);
        if self.slots[hole].id == NONE {
            return false;
        }
        // Later slots whose search passes through the hole move back into it.
        let mut index = self.wrapped(hole + 1);
        while self.slots[index].id != NONE {
            let from_home = self.wrapped(index.wrapping_sub(self.slots[index].hash as usize));
            if from_home >= self.wrapped(index.wrapping_sub(hole)) {
                self.slots[hole] = self.slots[index];
                hole = index;
            }
            index = self.wrapped(index + 1);
        }
        self.slots[hole] = EMPTY;
        self.count -= 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::HashTable;

    #[test]
    fn agrees_with_a_set_when_hashes_crowd_together() {
        let mut table = HashTable::default();
        let mut set = BTreeSet::new();
        let mut random = fastrand::Rng::with_seed(1);
        let hash = |id: u32| (id % 23).wrapping_sub(9);
        for _ in 0..20_000 {
            let id = random.u32(..200);
            assert_eq!(table.find(hash(id), |other| other == id), set.get(&id).copied());
            if random.bool() {
                assert_eq!(table.remove(hash(id), id), set.remove(&id));
            } else if set.insert(id) {
                table.insert(hash(id), id);
            }
        }
    }
}
