//! The keys and events of one rule, or of all the rules of one shape.

use super::history::History;
use super::ids::EventId;
use super::keys::Keys;

#[derive(Debug, Default)]
pub struct Store {
    pub keys: Keys,
    pub history: History,
    /// The event of the current turn, once something has stored it. Otherwise `NONE`.
    pub current_event: EventId,
}

impl Store {
    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let key_texts: usize = self.keys.records.all().map(|(_, key)| key.text.len()).sum();
        // The hash table takes about as much again as the keys' records.
        2 * self.keys.records.memory() + key_texts + self.history.memory()
    }
}
