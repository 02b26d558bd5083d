//! Fetches the records that an event will need into the processor's cache, a few events early.
//!
//! With very many attempts, an event waits for memory several times in a row: for a table's slot,
//! the key, its run, and the run's first event. Here each of those is asked for a few events after
//! the one before it, so the waits overlap. Nothing is changed, so a wrong guess is harmless.

use super::Engine;
use super::cascade::State;
use super::detector::Store;
use super::keys::key_of;
use super::scope::Alone;
use crate::event::{Event, Nanos};
use crate::optimisations::Optimisation;

/// With fewer runs than this, they are in the cache anyway.
const MANY_RUNS: usize = 2_000;
/// How many chases begin between one fetch and the next that depends on it.
const LAG: usize = 2;
const STAGES: usize = 4;
const EVENTS_AHEAD: usize = 20;

#[derive(Debug, Default)]
pub struct Foresight {
    /// The latest chases, each with its store.
    chases: [(u32, Chase); STAGES * LAG],
    newest: usize,
    /// Changes when an alarm has been taken.
    first_due: Nanos,
}

/// What has been fetched, and is to be read next.
#[derive(Clone, Copy, Debug, Default)]
enum Chase {
    KeySlot(u32),
    IndexSlot(u32),
    Key(u32),
    Run(u32),
    #[default]
    Over,
}

#[inline]
fn fetch<T>(record: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in [0, size_of::<T>() / 2, size_of::<T>() - 1] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(record).cast::<i8>().wrapping_add(offset)) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = record;
}

impl Chase {
    #[inline]
    fn onward(self, Store { keys, runs, trails, .. }: &Store) -> Option<Chase> {
        let run = match self {
            Chase::KeySlot(hash) => {
                return keys.table.find(hash, |_| true).inspect(|&key| fetch(&keys.records[key])).map(Chase::Key);
            }
            Chase::IndexSlot(hash) => {
                runs.index.find(hash, |_| true).inspect(|&run| fetch(&runs.indexed[run as usize]))?
            }
            Chase::Key(key) => keys.records[key].buckets.first()?.first,
            Chase::Run(run) => {
                let first = runs.records[run].attempt;
                fetch(&trails.held.events[first]);
                trails.held.values_of(first).first().into_iter().for_each(fetch);
                return None;
            }
            Chase::Over => return None,
        };
        fetch(&runs.records[run]);
        Some(Chase::Run(run))
    }
}

impl Foresight {
    #[inline]
    fn begin(&mut self, store: u32, chase: Chase, stores: &[Store]) {
        self.newest = (self.newest + 1) % self.chases.len();
        self.chases[self.newest] = (store, chase);
        for stage in 1..STAGES {
            let (store, chase) = &mut self.chases[self.newest.wrapping_sub(stage * LAG) % (STAGES * LAG)];
            *chase = chase.onward(&stores[*store as usize]).unwrap_or_default();
        }
    }
}

impl State {
    /// The same for the runs whose alarms are next.
    #[inline]
    fn foresee_alarms(&self) {
        let upcoming = |stage: usize| {
            let wake = self.agenda.upcoming(stage * LAG)?;
            Some((wake, &self.stores[self.detectors[wake.rule as usize].store as usize]))
        };
        if let Some(wake) = self.agenda.upcoming(4 * LAG) {
            fetch(&self.detectors[wake.rule as usize].store);
        }
        if let Some((wake, store)) = upcoming(3) {
            fetch(store.runs.alarms.of(wake.sleeper));
        }
        let wanted = |stage| {
            let (wake, store) = upcoming(stage).filter(|(wake, store)| store.runs.alarms.is_set(*wake))?;
            Some((store.runs.records.get(wake.sleeper)?, store))
        };
        wanted(2).into_iter().for_each(|(run, _)| fetch(run));
        if let Some((run, store)) = wanted(1) {
            fetch(&store.keys.records[run.key]);
            fetch(&store.trails.held.events[run.attempt]);
        }
    }
}

impl Engine {
    /// How many events ahead of [`Engine::push`] to call [`Engine::foresee`], if it would pay now.
    pub fn foresight(&self) -> Option<usize> {
        let scattered = |store: &Store| store.keys.table.len().max(store.runs.index.len()) >= MANY_RUNS;
        let pays = self.state.stores.iter().take(64).any(scattered);
        (pays && self.program.optimisations.has(Optimisation::Foresight)).then_some(EVENTS_AHEAD)
    }

    #[inline]
    pub fn foresee(&mut self, event: &Event<'_>) {
        let (program, state) = (&*self.program, &mut self.state);
        if state.agenda.first_due() != self.foresight.first_due {
            self.foresight.first_due = state.agenda.first_due();
            state.foresee_alarms();
        }
        for concern in program.dispatch.rules(event, &mut self.concerned) {
            let (id, store) = (concern.acts_as as usize, state.detectors[concern.rule as usize].store);
            let Store { keys, runs, .. } = &state.stores[store as usize];
            let Some((text, _)) = key_of(event, &program.rules[id].key, &mut state.key_room) else { continue };
            let key_hash = keys.hash(concern.rule, text);
            if keys.table.len() >= MANY_RUNS {
                fetch(keys.table.first_slot(key_hash));
                self.foresight.begin(store, Chase::KeySlot(key_hash), &state.stores);
            } else if runs.index.len() >= MANY_RUNS {
                let mut probed = program.machines[id].plan.probed.iter();
                let probed = probed.find(|(kind, _)| kind.is_none_or(|kind| kind == event.header.kind));
                if let Some(hash) =
                    probed.and_then(|(_, value)| runs.index_entry(key_hash, &value.value(&Alone(event))))
                {
                    fetch(runs.index.first_slot(hash));
                    self.foresight.begin(store, Chase::IndexSlot(hash), &state.stores);
                }
            }
        }
    }
}
