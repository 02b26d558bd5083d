//! Fetches the records that an event will need into the processor's cache, a few events early.
//!
//! With very many attempts or rules, an event waits for memory several times in a row: for a hash table's
//! slot, the key, its run, and the run's first event. Here each of those is asked for a few events
//! after the one before it, so the waits overlap. Nothing is changed, so a wrong guess is harmless.

use super::cascade::Cascade;
use super::group::Group;
use super::matchers::{AnyMatcher, Matcher};
use super::scope::EventScope;
use super::state::ids::{GroupId, Handle, KeyId, LoopSetId, RunId};
use super::state::key_text::key_text;
use crate::compile::{Candidate, Program};
use crate::event::{Event, Nanos, TypeId};
use crate::optimisations::Optimisation;
use crate::prefetch::fetch;

/// A hash table with fewer entries than this is in the cache anyway.
const LARGE_TABLE: usize = 2_000;
/// The same for a table of keys or of runs, whose records are small.
const MANY_KEYS: usize = 8_000;
/// How many groups are looked at to find a large table.
const SAMPLED_GROUPS: usize = 64;
/// How many lookups begin between one fetch and the next that depends on it.
const LAG: usize = 2;
const RING_SIZE: usize = 16;
const EVENTS_AHEAD: usize = 28;
/// How many fetches a lookup takes from the rule index, from a key, and from the key of a sliding window.
const STAGES_FROM_RULE_INDEX: usize = 6;
const STAGES_FROM_KEY: usize = 4;
const STAGES_FROM_KEY_OF_WINDOW: usize = 5;

/// How many events ahead to prefetch, or `None` if everything is in the cache anyway.
pub fn distance(cascade: &Cascade, program: &Program) -> Option<usize> {
    let is_large = |group: &Group| {
        let indexed_runs = group.matcher.runs().map_or(0, |runs| runs.index.len());
        let has_loops = group.store.history.loops.live() >= LARGE_TABLE;
        has_loops || group.store.keys.table.len().max(indexed_runs) >= MANY_KEYS
    };
    let pays = program.rules.len() >= LARGE_TABLE || cascade.groups.iter().take(SAMPLED_GROUPS).any(is_large);
    if pays && program.optimisations.has(Optimisation::Prefetch) { Some(EVENTS_AHEAD) } else { None }
}

#[derive(Debug, Default)]
pub struct Prefetcher {
    /// A ring of the lookups that are under way.
    lookups: [Lookup; RING_SIZE],
    newest: usize,
    /// When the first timer was due at the last call. A change shows that the timer queue has moved on.
    first_due: Nanos,
    /// Working space.
    key_text: String,
}

/// How far one event's lookup has got: what has been fetched, and is to be read next.
#[derive(Clone, Copy, Debug, Default)]
enum Lookup {
    RuleSlot {
        kind: TypeId,
        hash: u32,
    },
    Rule {
        kind: TypeId,
        child: u32,
    },
    KeySlot {
        group: GroupId,
        hash: u32,
    },
    RunSlot {
        group: GroupId,
        hash: u32,
    },
    Key {
        group: GroupId,
        key: KeyId,
    },
    Run {
        group: GroupId,
        run: RunId,
    },
    Window {
        group: GroupId,
        set: LoopSetId,
    },
    WindowEnds {
        group: GroupId,
        set: LoopSetId,
    },
    #[default]
    Done,
}

impl Lookup {
    /// Reads what was fetched, and fetches what that points to. Gives `None` at the end of the chain.
    #[inline]
    fn advance(self, cascade: &Cascade, program: &Program) -> Option<Lookup> {
        let groups = &cascade.groups;
        match self {
            Lookup::RuleSlot { kind, hash } => {
                let child = program.dispatch.index(kind).fetch_child(hash)?;
                Some(Lookup::Rule { kind, child })
            }
            Lookup::Rule { kind, child } => {
                let candidate = program.dispatch.index(kind).first_item(child)?;
                fetch(&cascade.rules[candidate.rule].group);
                let group = cascade.rules[candidate.representative].group;
                let keys = &groups[group].store.keys;
                // The event is no longer at hand, so this finds the key only of a rule that has no `by`.
                let hash = keys.hash(candidate.rule, "");
                keys.table.fetch_slot(hash);
                Some(Lookup::KeySlot { group, hash })
            }
            Lookup::KeySlot { group, hash } => {
                let keys = &groups[group].store.keys;
                let key = KeyId(keys.table.find(hash, |_| true)?);
                fetch(&keys[key]);
                Some(Lookup::Key { group, key })
            }
            Lookup::RunSlot { group, hash } => {
                let runs = groups[group].matcher.runs()?;
                let run = runs.index.first(hash)?;
                runs.index.prefetch_entry(run);
                fetch(&runs[run]);
                Some(Lookup::Run { group, run })
            }
            Lookup::Key { group, key } if matches!(groups[group].matcher, AnyMatcher::SlidingWindow(_)) => {
                let set = groups[group].store.keys[key].loops;
                fetch(groups[group].store.history.loops.get(set)?);
                Some(Lookup::Window { group, set })
            }
            Lookup::Window { group, set } => {
                groups[group].store.history.loops[set].first()?.fetch_ends();
                Some(Lookup::WindowEnds { group, set })
            }
            Lookup::WindowEnds { group, set } => {
                let history = &groups[group].store.history;
                history.loops[set].first()?.fetch_oldest_event(&history.events);
                None
            }
            Lookup::Key { group, key } => {
                let run = groups[group].store.keys[key].buckets.first()?.first;
                fetch(&groups[group].matcher.runs()?[run]);
                Some(Lookup::Run { group, run })
            }
            Lookup::Run { group, run } => {
                let first_event = groups[group].matcher.runs()?[run].first_event;
                let events = &groups[group].store.history.events;
                fetch(&events[first_event]);
                fetch(events.values_of(first_event).first()?);
                None
            }
            Lookup::Done => None,
        }
    }
}

impl Prefetcher {
    /// Adds a lookup of so many stages, and takes the earlier ones a stage further.
    #[inline]
    fn begin<const STAGES: usize>(&mut self, lookup: Lookup, cascade: &Cascade, program: &Program) {
        self.newest = (self.newest + 1) % RING_SIZE;
        self.lookups[self.newest] = lookup;
        for stage in 1..STAGES {
            let lookup = &mut self.lookups[self.newest.wrapping_sub(stage * LAG) % RING_SIZE];
            *lookup = lookup.advance(cascade, program).unwrap_or(Lookup::Done);
        }
    }

    /// Begins a lookup in the rule index if that is large for the event's type, and says whether it is.
    #[inline]
    pub fn fetch_through_rule_index(&mut self, event: &Event<'_>, cascade: &Cascade, program: &Program) -> bool {
        let kind = event.header.kind;
        let Some(hash) = program.dispatch.index(kind).fetch_slot(event, LARGE_TABLE) else { return false };
        self.begin::<STAGES_FROM_RULE_INDEX>(Lookup::RuleSlot { kind, hash }, cascade, program);
        true
    }

    /// Begins a lookup among the rule's keys if they are many, or else in its index of runs if that is large.
    #[inline]
    pub fn fetch_for_rule(&mut self, event: &Event<'_>, candidate: Candidate, cascade: &Cascade, program: &Program) {
        let representative = candidate.representative.index();
        let group = cascade.rules[candidate.rule].group;
        let Group { store, matcher } = &cascade.groups[group];
        let Some(key) = key_text(event, &program.rules[representative].key, &mut self.key_text) else { return };
        let key_hash = store.keys.hash(candidate.rule, key);
        let lookup = if store.keys.table.len() >= LARGE_TABLE {
            store.keys.table.fetch_slot(key_hash);
            Lookup::KeySlot { group, hash: key_hash }
        } else if let Some(runs) = matcher.runs()
            && runs.index.len() >= LARGE_TABLE
        {
            let mut prefetch_values = program.rule_programs[representative].plan.prefetch_values.iter();
            let Some((_, expr)) = prefetch_values.find(|(kind, _)| kind.is_none_or(|kind| kind == event.header.kind))
            else {
                return;
            };
            let scope = EventScope::of(event);
            let zone = &program.rules[representative].zone;
            let Some(hash) = runs.index.hash(key_hash, &expr.value(&scope), zone) else { return };
            runs.index.prefetch_slot(hash);
            Lookup::RunSlot { group, hash }
        } else {
            return;
        };
        match matcher {
            AnyMatcher::SlidingWindow(_) => self.begin::<STAGES_FROM_KEY_OF_WINDOW>(lookup, cascade, program),
            _ => self.begin::<STAGES_FROM_KEY>(lookup, cascade, program),
        }
    }

    #[inline]
    pub fn fetch_for_timers(&mut self, cascade: &Cascade) {
        if cascade.timers.first_due() != self.first_due {
            self.first_due = cascade.timers.first_due();
            fetch_for_upcoming_timers(cascade);
        }
    }
}

/// The nearer a timer is, the further along its chain this fetches: the rule, the alarm, the run, then its key and
/// first event.
fn fetch_for_upcoming_timers(cascade: &Cascade) {
    let upcoming = |stage: usize| cascade.timers.upcoming(stage * LAG).filter(|timer| timer.target != Handle::NONE);
    let run_to_wake = |stage: usize| {
        let timer = upcoming(stage)?;
        let Group { store, matcher } = cascade.group_of(timer.rule);
        if !matcher.alarms().is_current(timer) {
            return None;
        }
        Some((&matcher.runs()?[timer.target.run()], store))
    };
    if let Some(timer) = upcoming(4) {
        fetch(&cascade.rules[timer.rule].group);
    }
    if let Some(timer) = upcoming(3) {
        cascade.group_of(timer.rule).matcher.alarms().prefetch(timer.target);
    }
    if let Some((run, _)) = run_to_wake(2) {
        fetch(run);
    }
    if let Some((run, store)) = run_to_wake(1) {
        fetch(&store.keys[run.key]);
        fetch(&store.history.events[run.first_event]);
    }
}
