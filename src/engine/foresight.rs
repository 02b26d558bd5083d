//! Fetches a key's records into the processor's cache a few events before they are needed.
//!
//! With very many keys, an event waits for memory four times in a row: the table's slot, the key,
//! its run, and the run's first event. Here each of those is asked for a few events after the one
//! before it, so the waits of many events overlap. Nothing is changed, so a wrong guess is harmless.

use super::Engine;
use super::keys::key_of;
use super::slab::NONE;
use crate::event::Event;
use crate::optimisations::Optimisation;

/// With fewer keys than this, they are in the cache anyway.
const MANY_KEYS: usize = 4_000;
/// How many events pass between one fetch and the next that depends on it.
const LAG: usize = 4;

#[derive(Debug, Default)]
pub struct Foresight {
    /// For each of the latest events, its store, and how far the chase has got there.
    chases: [(u32, u32); 4 * LAG],
    next: usize,
}

#[inline]
fn fetch<T>(record: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of::<T>()).step_by(64).chain([size_of::<T>() - 1]) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(record).cast::<i8>().wrapping_add(offset)) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = record;
}

impl Engine {
    /// How many events ahead of [`Engine::push`] to call [`Engine::foresee`], if it would pay now.
    pub fn foresight(&self) -> Option<usize> {
        let pays = self.state.stores.iter().take(64).any(|store| store.keys.records.live() >= MANY_KEYS);
        (pays && self.program.optimisations.has(Optimisation::Foresight)).then_some(4 * LAG)
    }

    #[inline]
    pub fn foresee(&mut self, event: &Event<'_>) {
        let (program, state, Foresight { chases, next }) = (&*self.program, &mut self.state, &mut self.foresight);
        *next = (*next + 1) % chases.len();
        chases[*next] = (NONE, NONE);
        for concern in program.dispatch.rules(event, &mut self.concerned) {
            let (rule, detector) = (&program.rules[concern.rule as usize], &state.detectors[concern.rule as usize]);
            let keys = &state.stores[detector.store as usize].keys;
            if keys.records.live() >= MANY_KEYS
                && let Some((text, _)) = key_of(event, &rule.key, &mut state.key_room)
            {
                let hash = keys.hash(concern.rule, text);
                fetch(keys.table.first_slot(hash));
                chases[*next] = (detector.store, hash);
            }
        }
        for stage in 1..=3 {
            let (store, found) = &mut chases[(*next + chases.len() - stage * LAG) % chases.len()];
            let Some(live) = state.stores.get(*store as usize) else { continue };
            let onward = match stage {
                1 => live.keys.table.find(*found, |_| true).inspect(|&key| fetch(&live.keys.records[key])),
                2 => (live.keys.records.get(*found).and_then(|key| key.buckets.first()))
                    .map(|bucket| bucket.first)
                    .inspect(|&run| fetch(&live.runs.records[run])),
                _ => (live.runs.records.get(*found).map(|run| run.attempt))
                    .inspect(|&first| fetch(&live.trails.held.events[first])),
            };
            (*store, *found) = onward.map_or((NONE, NONE), |onward| (*store, onward));
        }
    }
}
