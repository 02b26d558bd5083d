//! Writes an engine's state down. Equal states give equal bytes.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::format::{
    SavedAttempt, SavedEvent, SavedMemory, SavedPath, SavedPiece, SavedRule, SavedRun, SavedState, SavedStep,
    SavedValue, Snapshot,
};
use crate::compile::automaton::{Position, Way};
use crate::compile::expr::Attribute;
use crate::compile::plan::LoopId;
use crate::compile::rule::Rule;
use crate::compile::{Machine, Program, RuleId};
use crate::engine::Engine;
use crate::engine::detector::{Detector, Store};
use crate::engine::held::{EventId, Place};
use crate::engine::keys::{KeyId, Spelling};
use crate::engine::memory::Memory;
use crate::engine::runs::Run;
use crate::engine::slab::{NONE, beside};
use crate::engine::trails::{Piece, Stretch, Take};

impl Engine {
    pub fn save(&self) -> Snapshot {
        let sources = self.program.sources.files().map(|(name, text)| (name.into(), text.into())).collect();
        Snapshot { sources, clock: self.state.clock, rules: self.save_rules().map(|(rule, _)| rule).collect() }
    }

    /// Each rule, with the places of its events.
    pub(super) fn save_rules(&self) -> impl Iterator<Item = (SavedRule, Vec<Place>)> {
        let program = &*self.program;
        let mut events = vec![Vec::new(); program.rules.len()];
        for (id, event) in self.state.stores.iter().flat_map(|store| store.trails.held.in_use()) {
            events[event.rule as usize].push((event.place, id));
        }
        let mut numbers = Vec::new();
        events.into_iter().enumerate().map(move |(id, mut events)| {
            events.sort_unstable();
            let (rule, machine, own) = (&program.rules[id], &program.machines[id], &self.state.detectors[id]);
            let (live, sequences, saved) =
                (&self.state.stores[own.store as usize], HashMap::default(), SavedRule::default());
            let saver = Saver { rule, machine, own, live, numbers: &mut numbers, sequences, saved };
            let last_overflow = self.state.last_overflow.get(&(id as RuleId)).copied();
            let saved = SavedRule { last_overflow, ..saver.save(&events, program) };
            (saved, events.into_iter().map(|(place, _)| place).collect())
        })
    }
}

struct Saver<'a> {
    rule: &'a Rule,
    machine: &'a Machine,
    own: &'a Detector,
    live: &'a Store,
    /// For each held event, its index in the order seen.
    numbers: &'a mut Vec<u32>,
    sequences: HashMap<(u32, LoopId), u32>,
    saved: SavedRule,
}

impl Saver<'_> {
    fn save(mut self, in_order: &[(Place, EventId)], program: &Program) -> SavedRule {
        (0..).zip(in_order).for_each(|(number, &(_, id))| *beside(self.numbers, id) = number);
        let (own, kept, held) = (self.own, &self.machine.plan.kept, &self.live.trails.held);
        let event = |&(_, id): &(Place, EventId)| SavedEvent {
            time: held.events[id].time,
            length: held.events[id].time.saturating_sub(held.events[id].began),
            values: kept.iter().map(|&field| SavedValue::of(held.read(id, Attribute::Field(field), kept))).collect(),
        };
        let events = in_order.iter().map(event).collect();
        let first_events = in_order.iter().copied().filter(|&(_, id)| held.events[id].runs != NONE);
        let attempts: Vec<_> = first_events.map(|(_, id)| self.attempt(id)).collect();
        let outlines = self.machine.automaton.positions.iter().map(|position| position.outline.clone());
        let (tally, parts) = (own.tally, self.rule.key.len());
        SavedRule {
            name: self.rule.name.clone(),
            counts: [tally.detections, tally.suppressed, tally.keyless, tally.ended_by_detection, tally.dropped],
            seen_intervals: own.seen_intervals,
            look_behinds: own.look_behinds.iter().map(|memory| save_memory(memory, parts)).collect(),
            suppressions: own.suppressions.as_deref().map(|memory| save_memory(memory, parts)),
            fields: kept.iter().map(|field| SavedStep::of(&program.schema.paths()[field.index()])).collect(),
            outlines: if attempts.is_empty() { Vec::new() } else { outlines.collect() },
            events,
            attempts,
            ..self.saved
        }
    }

    fn attempt(&mut self, first: EventId) -> SavedAttempt {
        let (live, held) = (self.live, &self.live.trails.held);
        let link = held.events[first].runs;
        let (key, state) = if self.machine.plan.deferral.is_some() {
            (link, self.combinations(link, held.events[first].place))
        } else {
            let runs = live.runs.of_attempt(first, held).map(|run| self.run(&live.runs.records[run]));
            (live.runs.records[link].key, SavedState::Runs(runs.collect()))
        };
        let values = held.key_values(first, &live.keys.records[key].text, self.rule.key.len());
        SavedAttempt {
            first_event: self.numbers[first as usize],
            key: values.into_iter().map(SavedValue::of).collect(),
            state,
        }
    }

    /// The buffered events after the attempt's first, up to and including the next attempt's.
    fn combinations(&self, key: KeyId, place: Place) -> SavedState {
        let buffer = &self.live.buffers.by_key[key as usize];
        let own = buffer.starts.partition_point(|start| start.place < place);
        let until = buffer.starts.get(own + 1).map_or(Place::MAX, |next| next.place);
        let mut later = BTreeMap::<u32, u64>::new();
        for (atom, queue) in buffer.by_atom.iter().enumerate() {
            let after = queue.range(queue.partition_point(|entry| entry.place <= place)..);
            for entry in after.take_while(|entry| entry.place <= until) {
                *later.entry(self.numbers[entry.event as usize]).or_default() |= 1 << atom;
            }
        }
        SavedState::Combinations { first_fits: buffer.starts[own].fits, later: later.into_iter().collect() }
    }

    fn run(&mut self, run: &Run) -> SavedRun {
        let (live, automaton) = (self.live, &*self.machine.automaton);
        let mut pieces: Vec<Piece> = live.trails.pieces(&run.progress.trail).collect();
        let (mut registers, mut arrived) = (run.progress.registers.clone(), run.progress.arrived);
        if let Some(lag) = live.lag(run) {
            lag.make_up(&mut pieces[0], &mut registers, &mut arrived, &self.machine.plan);
        }
        let (own, races) = registers.split_at(automaton.registers);
        let path = |(_, way, position): (_, &Way, &Position)| {
            let mut registers = own.to_vec();
            way.write(&mut registers, arrived);
            SavedPath {
                outline: way.position.unwrap_or_default(),
                values: position.registers.iter().map(|&register| registers[register as usize]).collect(),
                races: way.races.iter().map(|&race| races[race as usize]).collect(),
            }
        };
        let paths = automaton.waiting(run.progress.stance.state, run.progress.stance.ways).map(path).collect();
        let trail = pieces.into_iter().rev().filter_map(|piece| match piece {
            Piece::Nothing => None,
            Piece::One(take, _) => Some(SavedPiece::One(self.take(take))),
            Piece::Stretch(stretch) => Some(self.range(stretch)),
        });
        SavedRun { trail: trail.collect(), paths }
    }

    fn take(&self, take: Take) -> (u32, u32) {
        (self.numbers[take.event as usize], take.atom)
    }

    fn range(&mut self, stretch: Stretch) -> SavedPiece {
        let (tape, next) = (self.live.trails.tape(stretch), self.saved.sequences.len() as u32);
        let sequence = *self.sequences.entry((stretch.reel, stretch.tape)).or_insert(next);
        if sequence == next {
            let takes = tape.all_takes().map(|take| self.take(take)).collect();
            self.saved.sequences.push(takes);
        }
        SavedPiece::Range { sequence, start: tape.offset(stretch.start) as u32, length: stretch.length }
    }
}

fn save_memory(memory: &Memory, parts: usize) -> SavedMemory {
    let split = |key| Spelling::default().values(key, parts).map(|part| part.identity().into_owned()).collect();
    let mut times: Vec<_> = memory.times.iter().map(|(key, &time)| (split(key), time)).collect();
    times.sort_unstable();
    let Memory { forgotten_until, after_sweep, margin, .. } = *memory;
    SavedMemory { times, forgotten_until, after_sweep: after_sweep as u64, margin }
}
