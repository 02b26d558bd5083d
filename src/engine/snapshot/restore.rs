//! Rebuilds an engine from a snapshot, for the same rules or for changed ones.

use std::sync::Arc;

use foldhash::HashMap;

use super::format::{SavedAttempt, SavedMemory, SavedPiece, SavedRule, SavedState, SavedStep, SavedTake, Snapshot};
use super::stance::Stances;
use super::{Changes, SnapshotError};
use crate::compile::check::check;
use crate::compile::{Program, RuleId, meaning};
use crate::engine::deferred::{Buffered, atoms};
use crate::engine::detector::{Tally, Turn};
use crate::engine::held::{EventId, Place};
use crate::engine::keys::{KeyId, join_key};
use crate::engine::memory::Memory;
use crate::engine::runs::Progress;
use crate::engine::slab::{NONE, beside};
use crate::engine::step::Owner;
use crate::engine::trails::{Stretch, Take, Trail};
use crate::engine::{Engine, EngineOptions, Outlet};
use crate::event::{Schema, Value};
use crate::syntax::Sources;

const INCONSISTENT: SnapshotError = SnapshotError::Damaged("its parts do not agree with each other or with its rules");

impl Engine {
    /// Rules whose meaning is unchanged carry on; the others start afresh.
    pub fn restore(
        program: Arc<Program>,
        options: EngineOptions,
        snapshot: &Snapshot,
    ) -> Result<(Engine, Changes), SnapshotError> {
        let is_unchanged = unchanged(&program, snapshot)?;
        let mut saved: HashMap<&str, &SavedRule> = snapshot.rules.iter().map(|rule| (&rule.name[..], rule)).collect();
        let (mut engine, mut changes) = (Engine::new(Arc::clone(&program), options), Changes::default());
        engine.state.clock = snapshot.clock;
        for (id, rule) in program.rules.iter().enumerate() {
            match saved.remove(&rule.name[..]) {
                None => &mut changes.added,
                Some(_) if !is_unchanged[id] => &mut changes.changed,
                Some(state) if !state.is_consistent(rule.key.len()) => return Err(INCONSISTENT),
                Some(state) => {
                    engine.add_rule_state(id as RuleId, state, 1..).ok_or(INCONSISTENT)?;
                    &mut changes.kept
                }
            }
            .push(rule.name.clone());
        }
        let names = snapshot.rules.iter().map(|rule| &rule.name);
        changes.removed = names.filter(|name| saved.contains_key(&name[..])).cloned().collect();
        Ok((engine, changes))
    }

    /// Adds the state of some of the rules of another engine, which has this program and clock, and other keys.
    pub fn absorb(&mut self, other: &Engine, is_wanted: impl Fn(RuleId) -> bool) {
        for (rule, (saved, places)) in (0..).zip(other.save_rules()).filter(|(rule, _)| is_wanted(*rule)) {
            self.add_rule_state(rule, &saved, places.into_iter()).expect("it was just saved");
        }
    }

    /// `places` has one for each saved event.
    fn add_rule_state(&mut self, rule: RuleId, saved: &SavedRule, places: impl Iterator<Item = Place>) -> Option<()> {
        self.state.last_overflow.extend(saved.last_overflow.map(|time| (rule, time)));
        let restore = |turn: &mut Turn<'_>| Restorer::restore(turn, saved, places, &self.program.schema);
        let mut outlet = Outlet { sink: &mut |_| {}, observer: None };
        self.state.with_turn(rule.into(), None, &self.program, &mut outlet, restore)
    }
}

/// For each of the program's rules, whether the snapshot has one of that name and meaning.
fn unchanged(program: &Program, snapshot: &Snapshot) -> Result<Vec<bool>, SnapshotError> {
    if program.sources.files().map(|(_, text)| text).eq(snapshot.sources.iter().map(|(_, text)| text)) {
        return Ok(vec![true; program.rules.len()]);
    }
    let mut sources = Sources::default();
    snapshot.sources.iter().for_each(|(name, text)| sources.add(name, text));
    let old = check(&sources, &program.overrides).0.ok_or(SnapshotError::Damaged("its rules do not compile"))?;
    let meanings: HashMap<_, _> = old.rules.iter().map(|rule| (&rule.name, meaning(rule, &old.schema))).collect();
    Ok(program.rules.iter().map(|rule| meanings.get(&rule.name) == Some(&meaning(rule, &program.schema))).collect())
}

/// Each method gives `None` if the saved state is inconsistent.
struct Restorer<'t, 'a> {
    turn: &'t mut Turn<'a>,
    saved: &'t SavedRule,
    events: Vec<EventId>,
    /// Each sequence that has been met: its key, and where it lies on a tape, if it is on one.
    sequences: HashMap<u32, (KeyId, Option<Stretch>)>,
    stances: Stances<'a>,
}

impl<'t, 'a> Restorer<'t, 'a> {
    fn restore(
        turn: &'t mut Turn<'a>,
        saved: &'t SavedRule,
        places: impl Iterator<Item = Place>,
        schema: &Schema,
    ) -> Option<()> {
        let (own, live) = (&mut *turn.own, &mut *turn.live);
        let [detections, suppressed, keyless, ended_by_detection, dropped] = saved.counts;
        own.tally += Tally { detections, suppressed, keyless, ended_by_detection, dropped, waiting: 0 };
        own.seen_intervals |= saved.seen_intervals;
        let memories = own.look_behinds.iter_mut().chain(own.suppressions.as_deref_mut());
        memories.zip(saved.look_behinds.iter().chain(&saved.suppressions)).for_each(restore_memory);

        let column = |path| saved.fields.iter().position(|field| *field == SavedStep::of(path));
        let columns: Vec<_> =
            turn.machine.plan.kept.iter().map(|field| column(&schema.paths()[field.index()])).collect();
        let mut events = Vec::with_capacity(saved.events.len());
        for (event, place) in saved.events.iter().zip(places) {
            own.place = own.place.max(place);
            let value = |column: &Option<usize>| {
                column.and_then(|at| event.values.get(at)).map_or(Value::Missing, |v| v.value())
            };
            let began = event.time.saturating_sub(event.length);
            events.push(live.trails.held.hold(turn.concern.rule, place, began, event.time, columns.iter().map(value)));
        }
        if events.is_empty() {
            return saved.attempts.is_empty().then_some(());
        }

        let stances = Stances::new(&turn.machine.automaton, &saved.outlines);
        let mut restorer = Restorer { turn, saved, events, sequences: HashMap::default(), stances };
        let keys: Vec<KeyId> = saved.attempts.iter().map(|attempt| restorer.attempt(attempt)).collect::<Option<_>>()?;
        let Restorer { turn, events, .. } = restorer;
        for key in keys {
            match &turn.machine.plan.deferral {
                Some(deferral) => turn.tidy_buffer(key, deferral.window),
                None => turn.tidy(key),
            }
        }
        events.into_iter().for_each(|event| turn.live.trails.held.release(event));
        Some(())
    }

    fn attempt(&mut self, saved: &SavedAttempt) -> Option<KeyId> {
        let (attempt, live) = (*self.events.get(saved.first_event as usize)?, &mut *self.turn.live);
        let (mut text, values) = (String::new(), || saved.key.iter().map(|value| value.value()));
        let spelling = join_key(values(), &mut text).filter(|_| saved.key.len() == self.turn.rule.key.len())?;
        live.trails.held.spell_key(attempt, spelling, values());
        let hash = live.keys.hash(self.turn.concern.rule, &text);
        let key = live
            .keys
            .find(self.turn.concern.rule, &text, hash)
            .unwrap_or_else(|| live.keys.insert(self.turn.concern.rule, &text, hash));
        let owner = Owner { key, attempt };
        match (&saved.state, &self.turn.machine.plan.deferral) {
            (SavedState::Combinations { first_fits, later }, Some(_)) => {
                self.combinations(owner, *first_fits, later)?
            }
            (SavedState::Runs(runs), None) => {
                for run in runs {
                    let trail =
                        run.trail.iter().try_fold(Trail::default(), |trail, &piece| self.piece(trail, piece, owner))?;
                    let forms = self.stances.solve(&run.paths)?;
                    if forms.iter().any(|progress| self.has_overdue_timer(progress)) {
                        return None;
                    }
                    let alone = runs.len() == 1 && forms.len() == 1;
                    for mut progress in forms {
                        let races = progress.registers[self.turn.machine.automaton.registers..].iter();
                        self.turn.live.last_race = races.copied().fold(self.turn.live.last_race, i64::max);
                        progress.trail = self.turn.live.trails.copy(&trail);
                        progress.stance.riding =
                            if alone { self.turn.loop_to_ride(progress.stance.state, &progress.trail) } else { 0 };
                        self.turn.place(progress, NONE, owner);
                    }
                    self.turn.live.trails.release(trail);
                }
            }
            _ => return None,
        }
        Some(key)
    }

    /// A timer rings only at its own instant, so one from before the clock would be looked at for ever.
    fn has_overdue_timer(&self, run: &Progress) -> bool {
        let mut ways = self.turn.machine.automaton.waiting(run.stance.state, run.stance.ways);
        ways.any(|(_, way, position)| position.timers().any(|timer| run.due(way, &timer) < self.turn.now))
    }

    fn combinations(&mut self, Owner { key, attempt }: Owner, first_fits: u64, later: &[(u32, u64)]) -> Option<()> {
        let (buffers, held) = (&mut self.turn.live.buffers, &mut self.turn.live.trails.held);
        beside(&mut buffers.by_key, key);
        buffers.open(key, Buffered { place: held.events[attempt].place, event: attempt, fits: first_fits }, held);
        for &(event, fits) in later {
            let event = *self.events.get(event as usize)?;
            let place = held.events[event].place;
            let mut newest = buffers.by_key[key as usize].by_atom.iter().filter_map(|queue| queue.back());
            if newest.any(|entry| entry.place >= place) {
                return None;
            }
            buffers.push(key, Buffered { place, event, fits }, atoms(fits), held);
        }
        Some(())
    }

    fn take(&self, (event, atom): SavedTake) -> Option<Take> {
        self.turn.rule.atoms.get(atom as usize)?;
        Some(Take { event: *self.events.get(event as usize)?, atom })
    }

    fn piece(&mut self, trail: Trail, piece: SavedPiece, owner: Owner) -> Option<Trail> {
        let (sequence, start, length) = match piece {
            SavedPiece::One(take) => return self.take(take).map(|take| self.turn.take_alone(trail, take, owner)),
            SavedPiece::Range { sequence, start, length } => (sequence, start, length),
        };
        let all = self.saved.sequences.get(sequence as usize)?;
        let range = all.get(start as usize..start as usize + length as usize).filter(|range| !range.is_empty())?;
        if !self.sequences.contains_key(&sequence) {
            let takes: Vec<Take> = all.iter().map(|&take| self.take(take)).collect::<Option<_>>()?;
            let taped: Option<Vec<_>> =
                takes.into_iter().map(|take| self.turn.record_on_tape(take, owner.key)).collect();
            let follows = |[earlier, later]: &[Stretch; 2]| (earlier.tape, earlier.end()) == (later.tape, later.start);
            if taped.as_ref().is_some_and(|stretches| !stretches.array_windows().all(follows)) {
                return None;
            }
            self.sequences.insert(sequence, (owner.key, taped.map(|stretches| stretches[0])));
        }
        match self.sequences[&sequence] {
            (key, _) if key != owner.key => None,
            (_, Some(first)) => {
                let stretch = Stretch { start: first.start.wrapping_add(start), length, ..first };
                Some(self.turn.live.trails.append_taped(trail, stretch, &self.turn.machine.plan))
            }
            (_, None) => range.iter().try_fold(trail, |trail, &take| self.piece(trail, SavedPiece::One(take), owner)),
        }
    }
}

fn restore_memory((memory, saved): (&mut Memory, &SavedMemory)) {
    let mut text = String::new();
    for (parts, time) in &saved.times {
        join_key(parts.iter().map(|part| Value::Text(part.into())), &mut text);
        memory.times.insert(text.as_str().into(), *time);
    }
    (memory.forgotten_until, memory.after_sweep) = (saved.forgotten_until, saved.after_sweep as usize);
    memory.margin = saved.margin;
}
