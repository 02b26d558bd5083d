//! The keys and events of one rule, or of all the rules of one shape.

use super::history::History;
use super::ids::{EventId, KeyId, LoopSetId};
use super::keys::Keys;
use super::loops::LoopEvents;

#[derive(Debug, Default)]
pub struct Store {
    pub keys: Keys,
    pub history: History,
    /// The event of the current turn, once something has stored it. Otherwise `NONE`.
    pub current_event: EventId,
}

impl Store {
    /// The key's shared loops, of which its rule has `count`. They are made if it has none.
    #[inline]
    pub fn loops_of(&mut self, key: KeyId, count: usize) -> LoopSetId {
        let key = &mut self.keys[key];
        if key.loops == LoopSetId::NONE {
            key.loops = self.history.loops.claim();
            self.history.loops[key.loops].reserve_exact(count);
            self.history.loops[key.loops].resize_with(count, LoopEvents::new);
        }
        key.loops
    }

    /// For a key whose loops have no events left.
    #[inline]
    pub fn free_loops(&mut self, key: KeyId) {
        let set = std::mem::replace(&mut self.keys[key].loops, LoopSetId::NONE);
        self.history.loops[set].clear();
        self.history.loops.free(set);
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let key_texts: usize = self.keys.records.all().map(|(_, key)| key.text.len()).sum();
        // The hash table takes about as much again as the keys' records.
        2 * self.keys.records.memory() + key_texts + self.history.memory()
    }
}
