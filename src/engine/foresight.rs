//! Fetches the records that an event will need into the processor's cache, a few events early.
//!
//! With very many attempts or rules, an event waits for memory several times in a row: for a table's
//! slot, the key, its run, and the run's first event. Here each of those is asked for a few events
//! after the one before it, so the waits overlap. Nothing is changed, so a wrong guess is harmless.

use super::Engine;
use super::cascade::State;
use super::detector::Store;
use super::keys::key_of;
use super::scope::Alone;
use crate::compile::{Concern, Program};
use crate::event::{Event, Nanos, TypeId};
use crate::optimisations::Optimisation;
use crate::prefetch::fetch;

/// A table with fewer entries than this is in the cache anyway.
const MANY: usize = 2_000;
/// How many chases begin between one fetch and the next that depends on it.
const LAG: usize = 2;
const RING: usize = 16;
const EVENTS_AHEAD: usize = 28;

#[derive(Debug, Default)]
pub struct Foresight {
    chases: [Chase; RING],
    newest: usize,
    /// Changes when an alarm has been taken.
    first_due: Nanos,
}

/// What has been fetched, and is to be read next: a hash or an id, in a type's index or in a store.
#[derive(Clone, Copy, Debug, Default)]
enum Chase {
    RuleSlot(TypeId, u32),
    Rule(TypeId, u32),
    KeySlot(u32, u32),
    IndexSlot(u32, u32),
    Key(u32, u32),
    Run(u32, u32),
    #[default]
    Over,
}

impl Chase {
    #[inline]
    fn onward(self, state: &State, program: &Program) -> Option<Chase> {
        let stored = |store: u32| &state.stores[store as usize];
        let to_run = |store, run| {
            fetch(&stored(store).runs.records[run]);
            Chase::Run(store, run)
        };
        Some(match self {
            Chase::RuleSlot(kind, hash) => Chase::Rule(kind, program.dispatch.index(kind).fetch_child(hash)?),
            Chase::Rule(kind, child) => {
                let concern = program.dispatch.index(kind).first_item(child)?;
                fetch(&state.detectors[concern.rule as usize].store);
                // The event has gone by, so this finds the key only of a rule that has no `by`.
                let store = state.detectors[concern.acts_as as usize].store;
                let hash = stored(store).keys.hash(concern.rule, "");
                stored(store).keys.table.fetch_slot(hash);
                Chase::KeySlot(store, hash)
            }
            Chase::KeySlot(store, hash) => {
                let key = stored(store).keys.table.find(hash, |_| true)?;
                fetch(&stored(store).keys.records[key]);
                Chase::Key(store, key)
            }
            Chase::IndexSlot(store, hash) => {
                let run = stored(store).runs.index.find(hash, |_| true)?;
                fetch(&stored(store).runs.indexed[run as usize]);
                to_run(store, run)
            }
            Chase::Key(store, key) => to_run(store, stored(store).keys.records[key].buckets.first()?.first),
            Chase::Run(store, run) => {
                let (first, held) = (stored(store).runs.records[run].attempt, &stored(store).trails.held);
                fetch(&held.events[first]);
                held.values_of(first).first().into_iter().for_each(fetch);
                return None;
            }
            Chase::Over => return None,
        })
    }
}

impl Foresight {
    /// Adds a chase of so many stages, and takes the earlier ones a stage further.
    #[inline]
    fn begin<const STAGES: usize>(&mut self, chase: Chase, state: &State, program: &Program) {
        self.newest = (self.newest + 1) % RING;
        self.chases[self.newest] = chase;
        for stage in 1..STAGES {
            let chase = &mut self.chases[self.newest.wrapping_sub(stage * LAG) % RING];
            *chase = chase.onward(state, program).unwrap_or_default();
        }
    }
}

impl State {
    /// The same for the runs whose alarms are next.
    fn foresee_alarms(&self) {
        let upcoming = |stage: usize| {
            let wake = self.agenda.upcoming(stage * LAG)?;
            Some((wake, &self.stores[self.detectors[wake.rule as usize].store as usize]))
        };
        if let Some(wake) = self.agenda.upcoming(4 * LAG) {
            fetch(&self.detectors[wake.rule as usize].store);
        }
        if let Some((wake, store)) = upcoming(3) {
            store.runs.alarms.fetch(wake.sleeper);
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
    /// How many events ahead of [`Engine::push`] to call [`Engine::prefetch`], if it would pay now.
    pub fn prefetch_distance(&self) -> Option<usize> {
        let scattered = |store: &Store| store.keys.table.len().max(store.runs.index.len()) >= MANY;
        let pays = self.program.rules.len() >= MANY || self.state.stores.iter().take(64).any(scattered);
        (pays && self.program.optimisations.has(Optimisation::Prefetch)).then_some(EVENTS_AHEAD)
    }

    #[inline]
    pub fn prefetch(&mut self, event: &Event<'_>) {
        let (program, state, kind) = (&*self.program, &mut self.state, event.header.kind);
        self.foresight.foresee_alarms(state);
        if let Some(hash) = program.dispatch.index(kind).fetch_slot(event, MANY) {
            return self.foresight.begin::<6>(Chase::RuleSlot(kind, hash), state, program);
        }
        for &concern in program.dispatch.rules(event, &mut self.concerned) {
            self.foresight.foresee_key(event, concern, state, program);
        }
    }
}

impl Foresight {
    #[inline]
    pub fn foresee_alarms(&mut self, state: &State) {
        if state.agenda.first_due() != self.first_due {
            self.first_due = state.agenda.first_due();
            state.foresee_alarms();
        }
    }

    #[inline]
    pub fn foresee_key(&mut self, event: &Event<'_>, concern: Concern, state: &mut State, program: &Program) {
        let kind = event.header.kind;
        let (id, store) = (concern.acts_as as usize, state.detectors[concern.rule as usize].store);
        let Store { keys, runs, .. } = &state.stores[store as usize];
        let Some((text, _)) = key_of(event, &program.rules[id].key, &mut state.key_room) else { return };
        let key_hash = keys.hash(concern.rule, text);
        let chase = if keys.table.len() >= MANY {
            keys.table.fetch_slot(key_hash);
            Chase::KeySlot(store, key_hash)
        } else {
            let probed = program.machines[id].plan.probed.iter().find(|(own, _)| own.is_none_or(|own| own == kind));
            let value = probed.filter(|_| runs.index.len() >= MANY).map(|(_, value)| value);
            let Some(hash) = value.and_then(|value| runs.index_entry(key_hash, &value.value(&Alone(event, None))))
            else {
                return;
            };
            runs.index.fetch_slot(hash);
            Chase::IndexSlot(store, hash)
        };
        self.begin::<4>(chase, state, program);
    }
}
