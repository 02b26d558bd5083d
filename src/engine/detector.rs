//! One rule's live state, and what an event or an instant does to it.

use super::agenda::Agenda;
use super::deferred::Buffers;
use super::detection::Detection;
use super::held::{EventId, Place};
use super::keys::{KeyId, Keys, Spelling, key_of};
use super::memory::Memory;
use super::observe::{Note, Observer};
use super::report::Match;
use super::runs::{RunId, Runs};
use super::scope::Alone;
use super::slab::NONE;
use super::step::Moves;
use super::trails::{Trail, Trails};
use crate::compile::rule::{AtomId, Rule};
use crate::compile::{Machine, RuleId};
use crate::event::{Event, FieldId, Nanos};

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

#[derive(Debug, Default)]
pub struct Detector {
    pub place: Place,
    pub keys: Keys,
    pub runs: Runs,
    pub trails: Trails,
    /// Used in place of runs by a rule that defers its search.
    pub buffers: Buffers,
    pub last_race: i64,
    /// Some event has begun before its `time`.
    pub seen_intervals: bool,
    pub tally: Tally,
    pub look_behinds: Vec<Memory>,
    pub suppressions: Option<Box<Memory>>,
    /// Attempts to drop next if the limit is reached, the oldest last.
    pub next_to_drop: Vec<(Place, EventId)>,
}

/// Working space that all of an engine's rules use in turn.
#[derive(Debug, Default)]
pub struct Scratch {
    /// Counts turns, so that `fits` need never be cleared.
    pub turn: u64,
    /// For each atom, twice the turn in which it was last tested, plus the answer.
    pub fits: Vec<u64>,
    pub candidates: Vec<RunId>,
    pub moves: Moves,
    pub matches: Vec<Match>,
    /// The keys that this turn may have emptied.
    pub touched_keys: Vec<KeyId>,
}

/// One rule at one event or one instant. Its methods are spread over this module's neighbours.
pub struct Turn<'a> {
    pub id: RuleId,
    pub rule: &'a Rule,
    pub machine: &'a Machine,
    pub whole: Option<FieldId>,
    pub limit: usize,
    pub live: &'a mut Detector,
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
    pub fn new(rule: &Rule) -> Detector {
        Detector {
            look_behinds: rule.look_behinds.iter().map(|behind| Memory::new(behind.reach)).collect(),
            suppressions: rule.suppress.map(|suppress| Box::new(Memory::new(Some(suppress.nanos)))),
            ..Detector::default()
        }
    }

    /// The attempts that still have runs.
    pub fn attempts(&self) -> impl Iterator<Item = (Place, EventId)> {
        let events = self.trails.held.events.all();
        events.filter(|(_, event)| event.runs != NONE).map(|(id, event)| (event.place, id))
    }
}

impl Turn<'_> {
    #[inline]
    pub fn on_event(&mut self) {
        let Some(event) = self.event else { return };
        self.begin();
        let Some((text, spelling)) = self.key_room.take().and_then(|room| key_of(event, &self.rule.key, room)) else {
            self.note("", || Note::Keyless);
            self.observer = None;
            self.live.tally.keyless += u64::from((0..self.rule.atoms.len() as AtomId).any(|atom| self.may_fit(atom)));
            return;
        };
        (self.key_text, self.spelling) = (text, spelling);
        self.note(text, || Note::Seen);
        self.live.seen_intervals |= event.header.began < event.header.time;

        let automaton = &*self.machine.automaton;
        let mut opening = automaton.start.targets.iter().flat_map(|target| &automaton.state(target.state).watches);
        let mut opens = opening.any(|watch| self.may_fit(watch.atom));
        if !self.live.look_behinds.is_empty() {
            opens = self.look_behind(event, text, opens);
        }
        if !opens && self.live.keys.records.live() == 0 {
            return;
        }
        let hash = self.live.keys.hash(text);
        let key = match self.live.keys.find(text, hash) {
            Some(key) => key,
            None if opens => self.live.keys.insert(text, hash),
            None => return,
        };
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

    /// `woken` had alarms set for now.
    pub fn on_instant(&mut self, woken: &[u32]) {
        self.begin();
        for &sleeper in woken {
            if !self.live.runs.alarms.is_set(sleeper, self.now) {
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

    #[inline]
    fn begin(&mut self) {
        self.live.place += 1;
        self.scratch.turn += 1;
    }

    /// Whether the event has the atom's type and passes the tests that are the same for all runs.
    #[inline]
    pub fn may_fit(&mut self, id: AtomId) -> bool {
        let (Some(event), atom) = (self.event, &self.rule.atoms[id as usize]) else { return false };
        if atom.kind.map_or(event.header.derived, |kind| kind != event.header.kind) {
            return false;
        }
        let Some(condition) = &atom.condition else { return true };
        if self.scratch.fits[id as usize] >> 1 != self.scratch.turn {
            let holds = match &self.machine.plan.atoms[id as usize].split {
                Some(split) => split.shared.iter().all(|part| part.holds(&Alone(event))),
                None => condition.holds(&Alone(event)),
            };
            self.scratch.fits[id as usize] = self.scratch.turn << 1 | u64::from(holds);
            if !holds {
                let scope = Alone(event);
                self.note(self.key_text, || Note::Unfit { atom: id, scope: &scope });
            }
        }
        self.scratch.fits[id as usize] & 1 == 1
    }

    /// Notes the event for later look-behinds, and says whether it may still open an attempt.
    fn look_behind(&mut self, event: &Event<'_>, key: &str, mut opens: bool) -> bool {
        // An interval reaches back from when it began, so once there are any, nothing lapses.
        let needed_from = if self.live.seen_intervals { Nanos::MIN } else { self.now };
        let mut unsure = false;
        for (index, behind) in self.rule.look_behinds.iter().enumerate() {
            let fits = self.may_fit(behind.atom) && self.fits_run(behind.atom, &Trail::default());
            let memory = &self.live.look_behinds[index];
            match memory.reaches_to(key) {
                Some(until) if opens && event.header.began <= until => {
                    self.note(key, || Note::Blocked { look_behind: index, seen: memory.times[key] });
                    opens = false;
                }
                Some(_) => {}
                None => unsure |= event.header.began <= memory.forgotten_until,
            }
            if fits {
                let memory = &mut self.live.look_behinds[index];
                self.live.tally.dropped += memory.remember(key, self.now, needed_from, self.limit);
            }
        }
        self.live.tally.dropped += u64::from(opens && unsure);
        opens
    }

    /// Stores the event, if that is still to do.
    #[inline]
    pub fn hold(&mut self, event: &Event<'_>) -> EventId {
        if self.held == NONE {
            let (header, held, value) = (event.header, &mut self.live.trails.held, |&field| event.field(field));
            self.held = held.hold(self.live.place, header.began, header.time, self.machine.plan.kept.iter().map(value));
            held.spell_key(self.held, self.spelling, self.rule.key.iter().map(value));
        }
        self.held
    }

    /// Frees what the key no longer needs, and the key itself if nothing waits.
    #[inline]
    pub fn tidy(&mut self, id: KeyId) {
        let Detector { keys, trails, .. } = &mut *self.live;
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
