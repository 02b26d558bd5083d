//! Records with small ids. A freed record keeps its buffers for the next user.

use std::ops::{Index, IndexMut};

pub use crate::hash_table::NONE;

#[derive(Debug, Default)]
pub struct Slab<T> {
    records: Vec<T>,
    free: Vec<u32>,
}

impl<T: Default> Slab<T> {
    /// A record that is new, or as it was when it was freed.
    #[inline]
    pub fn claim(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.records.push(T::default());
            self.records.len() as u32 - 1
        })
    }

    #[inline]
    pub fn insert(&mut self, record: T) -> u32 {
        let id = self.claim();
        self[id] = record;
        id
    }

    #[inline]
    pub fn free(&mut self, id: u32) {
        self.free.push(id);
    }

    #[inline]
    pub fn live(&self) -> usize {
        self.records.len() - self.free.len()
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<&T> {
        self.records.get(id as usize)
    }

    /// Without what the records point to.
    pub fn memory(&self) -> usize {
        size_of_val(&self.records[..]) + size_of_val(&self.free[..])
    }

    /// Every record, freed ones too.
    pub fn all(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.records)
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.records[id as usize]
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.records[id as usize]
    }
}

/// The entry for `id` in a table beside a slab, which grows on demand.
#[inline]
pub fn beside<T: Default>(table: &mut Vec<T>, id: u32) -> &mut T {
    if table.len() <= id as usize {
        table.resize_with(id as usize + 1, T::default);
    }
    &mut table[id as usize]
}
