//! Items with small ids, which are used again.

pub struct Slots<T> {
    pub items: Vec<Option<T>>,
    free: std::collections::BTreeSet<u32>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Slots { items: Vec::new(), free: Default::default() }
    }
}

impl<T> Slots<T> {
    pub fn insert(&mut self, item: T) -> u32 {
        let id = self.free.pop_first().unwrap_or_else(|| {
            self.items.push(None);
            self.items.len() as u32 - 1
        });
        self.items[id as usize] = Some(item);
        id
    }

    pub fn remove(&mut self, id: u32) {
        self.items[id as usize] = None;
        self.free.insert(id);
    }

    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    #[inline]
    pub fn get(&mut self, id: u32) -> &mut T {
        self.items[id as usize].as_mut().expect("the id is in use")
    }
}
