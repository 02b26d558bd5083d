//! Lists of records that are addressed by id.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::ids::Id;

/// Gives out ids and reuses them. A freed record keeps its contents, so its next user can reuse its buffers.
#[derive(Debug, Default)]
pub struct Slab<I, T> {
    records: Vec<T>,
    free: Vec<I>,
}

impl<I: Id, T: Default> Slab<I, T> {
    /// A record that is new, or as it was when it was freed.
    #[inline]
    pub fn claim(&mut self) -> I {
        if let Some(id) = self.free.pop() {
            return id;
        }
        self.records.push(T::default());
        I::from_position(self.records.len() as u32 - 1)
    }

    #[inline]
    pub fn insert(&mut self, record: T) -> I {
        let id = self.claim();
        self[id] = record;
        id
    }

    #[inline]
    pub fn free(&mut self, id: I) {
        self.free.push(id);
    }

    /// How many records are in use.
    #[inline]
    pub fn live(&self) -> usize {
        self.records.len() - self.free.len()
    }

    #[inline]
    pub fn get(&self, id: I) -> Option<&T> {
        self.records.get(id.position())
    }

    /// Its size in bytes, without what the records point to.
    pub fn memory(&self) -> usize {
        size_of_val(&self.records[..]) + size_of_val(&self.free[..])
    }

    /// Every record, freed ones too.
    pub fn all(&self) -> impl Iterator<Item = (I, &T)> {
        (0..).map(I::from_position).zip(&self.records)
    }
}

impl<I: Id, T> Index<I> for Slab<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.records[id.position()]
    }
}

impl<I: Id, T> IndexMut<I> for Slab<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.records[id.position()]
    }
}

/// More data for the records of a slab. It is kept apart so that rules which do not need it do not pay for it.
#[derive(Debug, Default)]
pub struct SideTable<I, T> {
    entries: Vec<T>,
    ids: PhantomData<I>,
}

impl<I: Id, T: Default> SideTable<I, T> {
    /// Grows the table if it does not reach `id` yet.
    #[inline]
    pub fn entry(&mut self, id: I) -> &mut T {
        if self.entries.len() <= id.position() {
            self.entries.resize_with(id.position() + 1, T::default);
        }
        &mut self.entries[id.position()]
    }

    #[inline]
    pub fn get(&self, id: I) -> Option<&T> {
        self.entries.get(id.position())
    }

    #[inline]
    pub fn get_mut(&mut self, id: I) -> Option<&mut T> {
        self.entries.get_mut(id.position())
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries.iter()
    }
}

impl<I: Id, T> Index<I> for SideTable<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.entries[id.position()]
    }
}

impl<I: Id, T> IndexMut<I> for SideTable<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.entries[id.position()]
    }
}
