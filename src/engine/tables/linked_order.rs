//! A doubly linked list of ids.

use crate::engine::state::ids::Id;
use crate::engine::state::slab::SideTable;

#[derive(Clone, Copy, Debug, Default)]
struct Links<I> {
    before: I,
    after: I,
}

/// The default of an id is its `NONE`.
#[derive(Debug, Default)]
pub struct LinkedOrder<I> {
    links: SideTable<I, Links<I>>,
    first: I,
    last: I,
}

impl<I: Id + Default + PartialEq> LinkedOrder<I> {
    #[inline]
    pub fn first(&self) -> Option<I> {
        present(self.first)
    }

    pub fn iter(&self) -> impl Iterator<Item = I> {
        std::iter::successors(self.first(), |id| present(self.links[*id].after))
    }

    #[inline]
    pub fn push(&mut self, id: I) {
        *self.links.entry(id) = Links { before: self.last, after: I::default() };
        match present(self.last) {
            Some(last) => self.links[last].after = id,
            None => self.first = id,
        }
        self.last = id;
    }

    #[inline]
    pub fn remove(&mut self, id: I) {
        let Links { before, after } = self.links[id];
        match present(before) {
            Some(before) => self.links[before].after = after,
            None => self.first = after,
        }
        match present(after) {
            Some(after) => self.links[after].before = before,
            None => self.last = before,
        }
    }
}

#[inline]
fn present<I: Default + PartialEq>(id: I) -> Option<I> {
    (id != I::default()).then_some(id)
}
