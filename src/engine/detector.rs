//! One rule's live state, and what an event or an instant does to it.

use std::cell::Cell;
use std::ops::AddAssign;

use super::agenda::{Agenda, Wake};
use super::deferred::Buffers;
use super::detection::Detection;
use super::held::{EventId, HeldEvent, Place};
use super::keys::{KeyId, Keys, Spelling, key_of};
use super::memory::Memory;
use super::observe::{Note, Observer};
use super::report::Match;
use super::runs::{RunId, Runs};
use super::scope::Alone;
use super::slab::NONE;
use super::step::Moves;
use super::trails::{Trail, Trails};
use crate::compile::automaton::Automaton;
use crate::compile::rule::{AtomId, Rule};
use crate::compile::{Concern, Machine, Program, RuleId};
use crate::event::{Event, Nanos};
use crate::optimisations::Optimisation;

/// What has become of one rule's events and attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub detections: u64,
    pub suppressed: u64,
    /// Events that fit one of its atoms but lacked a key field.
    pub keyless: u64,
    /// Attempts that another attempt's detection ended.
    pub ended_by_detection: u64,
    pub waiting: u64,
    /// Attempts and remembered keys given up to stay within the limit.
    pub dropped: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.detections += other.detections;
        self.suppressed += other.suppressed;
        self.keyless += other.keyless;
        self.ended_by_detection += other.ended_by_detection;
        self.waiting += other.waiting;
        self.dropped += other.dropped;
    }
}

/// What is one rule's alone. The fields that every turn reads come first, in one line of the cache.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct Detector {
    pub store: u32,
    /// See [`Concern::acts_as`].
    pub acts_as: RuleId,
    /// Its share of the store.
    pub size: Size,
    /// That of its latest event.
    pub place: Place,
    /// Spares a rule with no `by` the search for its one key. It may have been freed since.
    last_key: KeyId,
    /// Some event has begun before its `time`.
    pub seen_intervals: bool,
    pub tally: Tally,
    pub look_behinds: Vec<Memory>,
    pub suppressions: Option<Box<Memory>>,
    /// Attempts to drop next if the limit is reached, the oldest last.
    pub next_to_drop: Vec<(Place, EventId)>,
}

/// The keys, runs and events of one rule, or of all the rules of one shape. Thousands of rules that
/// each hold a little then reuse the same few records, which stay in the processor's cache.
#[derive(Debug, Default)]
pub struct Store {
    pub keys: Keys,
    pub runs: Runs,
    pub trails: Trails,
    /// Used in place of runs by rules that defer their search.
    pub buffers: Buffers,
    pub last_race: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub runs: usize,
    pub events: usize,
}

/// Working space that all of an engine's rules use in turn.
#[derive(Debug, Default)]
pub struct Scratch {
    /// Counts turns, so that `fits` and the marks on runs need never be cleared.
    pub turn: u64,
    /// For each atom, twice the turn in which it was last tested, plus the answer.
    pub fits: Vec<Cell<u64>>,
    pub candidates: Vec<RunId>,
    pub moves: Moves,
    pub matches: Vec<Match>,
    /// The keys that this turn may have emptied.
    pub touched_keys: Vec<KeyId>,
    /// The rules that have dropped state since the last input event or instant.
    pub overflowed: Vec<RuleId>,
}

/// One rule at one event or one instant. Its methods are spread over this module's neighbours.
pub struct Turn<'a> {
    pub concern: Concern,
    pub program: &'a Program,
    /// The rule that it acts as.
    pub rule: &'a Rule,
    pub machine: &'a Machine,
    pub automaton: &'a Automaton,
    pub limit: usize,
    pub own: &'a mut Detector,
    pub live: &'a mut Store,
    /// The share of the store that other rules have.
    pub others: Size,
    pub scratch: &'a mut Scratch,
    pub agenda: &'a mut Agenda,
    pub emit: &'a mut dyn FnMut(&Detection<'_>),
    pub observer: Option<&'a dyn Observer>,
    pub now: Nanos,
    /// `None` at an instant.
    pub event: Option<&'a Event<'a>>,
    /// The event's key. `key_room` holds it if it is not simply the text of one field.
    pub key_text: &'a str,
    pub key_room: Option<&'a mut String>,
    pub spelling: Spelling,
    /// The event, once something has taken it.
    pub held: EventId,
}

impl Detector {
    pub fn new(rule: &Rule, store: u32, acts_as: RuleId) -> Detector {
        Detector {
            store,
            acts_as,
            look_behinds: rule.look_behinds.iter().map(|behind| Memory::new(behind.reach)).collect(),
            suppressions: rule.suppress.map(|suppress| Box::new(Memory::new(Some(suppress.nanos)))),
            ..Detector::default()
        }
    }
}

impl Size {
    #[inline]
    pub fn less(self, other: Size) -> Size {
        Size { runs: self.runs - other.runs, events: self.events - other.events }
    }
}

impl Store {
    #[inline]
    pub fn size(&self) -> Size {
        Size { runs: self.runs.records.live() + self.buffers.attempts, events: self.trails.held.events.live() }
    }

    /// The first events of the attempts that still have runs.
    pub fn attempts(&self) -> impl Iterator<Item = (EventId, &HeldEvent)> {
        self.trails.held.events.all().filter(|(_, event)| event.runs != NONE)
    }

    /// One rule's attempts, the oldest last.
    pub fn attempts_of(&self, rule: RuleId) -> Vec<(Place, EventId)> {
        let own = self.attempts().filter(|(_, first)| first.rule == rule);
        let mut attempts: Vec<_> = own.map(|(id, first)| (first.place, id)).collect();
        attempts.sort_unstable_by(|a, b| b.cmp(a));
        attempts
    }
}

impl Turn<'_> {
    #[inline]
    pub fn on_event(&mut self) {
        let Some(event) = self.event else { return };
        self.scratch.turn += 1;
        self.own.place += 1;
        let Some((text, spelling)) = self.key_room.take().and_then(|room| key_of(event, &self.rule.key, room)) else {
            self.note("", || Note::Keyless);
            self.observer = None;
            self.own.tally.keyless += u64::from((0..self.rule.atoms.len() as AtomId).any(|atom| self.may_fit(atom)));
            return;
        };
        (self.key_text, self.spelling) = (text, spelling);
        self.note(text, || Note::Seen);
        self.own.seen_intervals |= event.header.began < event.header.time;

        let mut opens = self.automaton.opening.iter().any(|&atom| self.may_fit(atom));
        if !self.rule.look_behinds.is_empty() {
            opens = self.look_behind(event, text, opens);
        }
        if !opens && self.own.size.runs == 0 {
            return;
        }
        let Some(key) = self.key(text, opens) else { return };
        if let Some(deferral) = &self.machine.plan.deferral {
            self.buffer_and_search(deferral, key, opens);
        } else {
            self.move_runs(key);
            if opens {
                self.start(key);
            }
            self.report();
            self.tidy(key);
        }
        if self.held != NONE {
            self.live.trails.held.release(self.held);
            self.keep_within_limit();
        }
    }

    /// The record of the event's key, which is made if the event `opens` an attempt.
    #[inline]
    fn key(&mut self, text: &str, opens: bool) -> Option<KeyId> {
        let (keys, rule) = (&mut self.live.keys, self.concern.rule);
        let remembers = self.rule.key.is_empty() && self.program.optimisations.has(Optimisation::Memos);
        if !remembers || !keys.belongs_to(self.own.last_key, rule) {
            let hash = keys.hash(rule, text);
            self.own.last_key = keys.find(rule, text, hash).or_else(|| opens.then(|| keys.insert(rule, text, hash)))?;
        }
        Some(self.own.last_key)
    }

    /// `woken` had alarms set for now.
    pub fn on_instant(&mut self, woken: &[u32]) {
        self.scratch.turn += 1;
        // Observers tell instants apart by their places. Partitions count on only events having any.
        self.own.place += u64::from(self.observer.is_some());
        for &sleeper in woken {
            if !self.live.runs.alarms.is_set(Wake { due: self.now, rule: self.concern.rule, sleeper }) {
                continue;
            }
            self.live.runs.alarms.clear(sleeper);
            match &self.machine.plan.deferral {
                Some(deferral) => {
                    self.expire_buffered(deferral, sleeper, self.now);
                    self.tidy_buffer(sleeper, deferral.window);
                }
                None => self.wake(sleeper),
            }
        }
        self.report();
        while let Some(key) = self.scratch.touched_keys.pop() {
            self.tidy(key);
        }
        self.keep_within_limit();
    }

    /// Whether the event has the atom's type and passes the tests that are the same for all runs.
    #[inline]
    pub fn may_fit(&self, id: AtomId) -> bool {
        let (Some(event), atom) = (self.event, &self.machine.plan.atoms[id as usize]) else { return false };
        let Concern { rule, proven, acts_as } = self.concern;
        atom.kind.map_or(!event.header.derived, |kind| kind == event.header.kind)
            && (!atom.has_condition
                || proven.unbounded_shr(id) & 1 == 1
                || acts_as == rule && self.passes_shared_tests(id, event))
    }

    fn passes_shared_tests(&self, id: AtomId, event: &Event<'_>) -> bool {
        let (known, scope) = (&self.scratch.fits[id as usize], Alone(event, self.live.trails.meter.as_ref()));
        if known.get() >> 1 != self.scratch.turn {
            let tests = match &self.machine.plan.atoms[id as usize].split {
                Some(split) => &split.shared,
                None => self.rule.atoms[id as usize].condition.as_slice(),
            };
            let holds = tests.iter().all(|test| test.holds(&scope));
            known.set(self.scratch.turn << 1 | u64::from(holds));
            if !holds {
                self.note(self.key_text, || Note::Unfit { atom: id, scope: &scope });
            }
        }
        known.get() & 1 == 1
    }

    /// Notes the event for later look-behinds, and says whether it may still open an attempt.
    fn look_behind(&mut self, event: &Event<'_>, key: &str, mut opens: bool) -> bool {
        if opens && event.header.began < self.now {
            let length = self.now.saturating_sub(event.header.began);
            self.own.look_behinds.iter_mut().for_each(|memory| memory.allow_for_interval(length));
        }
        let mut unsure = false;
        for (index, behind) in self.rule.look_behinds.iter().enumerate() {
            let fits = self.may_fit(behind.atom) && self.fits_run(behind.atom, &Trail::default());
            let memory = &self.own.look_behinds[index];
            match memory.reaches_to(key) {
                Some(until) if opens && event.header.began <= until => {
                    self.note(key, || Note::Blocked { look_behind: index, seen: memory.times[key] });
                    opens = false;
                }
                Some(_) => {}
                None => unsure |= event.header.began <= memory.forgotten_until,
            }
            if fits {
                let dropped = self.own.look_behinds[index].remember(key, self.now, self.limit);
                self.count_dropped(dropped);
            }
        }
        self.count_dropped(u64::from(opens && unsure));
        opens
    }

    /// Stores the event, if that is still to do.
    #[inline]
    pub fn hold(&mut self, event: &Event<'_>) -> EventId {
        if self.held == NONE {
            let (header, held, value) = (event.header, &mut self.live.trails.held, |&field| event.field(field));
            self.held = held.hold(
                self.concern.rule,
                self.own.place,
                header.began,
                header.time,
                self.machine.plan.kept.iter().map(value),
            );
            held.spell_key(self.held, self.spelling, self.rule.key.iter().map(value));
        }
        self.held
    }

    /// Frees what the key no longer needs, and the key itself if nothing waits.
    #[inline]
    pub fn tidy(&mut self, id: KeyId) {
        let Store { keys, trails, .. } = &mut *self.live;
        let key = &mut keys.records[id];
        if key.reel != NONE {
            trails.reels[key.reel].iter_mut().for_each(|tape| tape.trim(&mut trails.held));
            if key.buckets.is_empty() {
                trails.reels[key.reel].clear();
                trails.reels.free(std::mem::replace(&mut key.reel, NONE));
            }
        }
        if key.buckets.is_empty() {
            keys.remove(id);
        }
    }
}
