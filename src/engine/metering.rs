//! The work and the memory of an engine whose rules are not trusted, such as a subscriber's pattern.

use super::Engine;
use super::detector::{Detector, Store};
use crate::compile::expr::Meter;

impl Engine {
    /// Runs `work` with so many steps for each rule, and says how many it took in all. If they run out it gives `None`:
    /// the engine has then skipped part of the work, and neither it nor what it has just emitted can be used.
    ///
    /// The search of a rule that has `select any` is not counted.
    pub fn metered(&mut self, steps: u64, work: impl FnOnce(&mut Engine)) -> Option<u64> {
        for store in &mut self.state.stores {
            store.trails.meter = Some(Meter::new(steps));
        }
        work(self);
        self.state.stores.iter_mut().map(|store| Some(steps - store.trails.meter.take()?.left()?)).sum()
    }

    /// About how many bytes its state takes. It walks all of that state.
    pub fn memory(&self) -> usize {
        let stores: usize = self.state.stores.iter().map(store_memory).sum();
        stores + self.state.detectors.iter().map(remembered_keys_memory).sum::<usize>()
    }
}

fn store_memory(store: &Store) -> usize {
    let key_texts: usize = store.keys.records.all().map(|(_, key)| key.text.len()).sum();
    // Tables, alarms and the like lie beside the keys and the runs, and take about as much again.
    2 * (store.keys.records.memory() + store.runs.records.memory()) + key_texts + store.trails.memory()
}

fn remembered_keys_memory(detector: &Detector) -> usize {
    let memories = detector.look_behinds.iter().chain(detector.suppressions.as_deref());
    memories.flat_map(|memory| memory.times.keys()).map(|key| 64 + key.len()).sum()
}
