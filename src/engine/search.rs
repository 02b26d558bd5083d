//! Spells out the matches that an event completes for a rule that kept only its events.
//!
//! The search goes depth first through sets of events, earliest first, which is the order of
//! reporting. If taking an event leads nowhere, taking a later one for the same step cannot either,
//! unless a veto lies between them. So dead ends are tried once, and time follows the output.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::deferred::{Buffered, Queue, atoms, remove};
use super::detector::{Store, Turn};
use super::held::Place;
use super::keys::KeyId;
use super::observe::Cause;
use super::runs::{Progress, Registers, Stance};
use super::slab::NONE;
use super::step::Owner;
use super::trails::{Piece, Take, Trail};
use crate::compile::automaton::{Arrival, Edge, StateId, Way, Ways, members};
use crate::compile::plan::Deferral;
use crate::compile::rule::{AtomId, Report};

/// An edge that one run of a level may follow, with an event whose place is in `from..=to`.
struct Opening<'a> {
    run: usize,
    way: &'a Way,
    edge: &'a Edge,
    from: Place,
    to: Place,
}

/// The runs that took one set of events, the last of them `after`.
struct Level<'a> {
    after: Buffered,
    runs: SmallVec<[Progress; 1]>,
    openings: SmallVec<[Opening<'a>; 2]>,
    /// Some set below it reached the end of the pattern.
    fruitful: bool,
}

type Future = (StateId, Ways, Registers);

struct Search<'a> {
    deferral: &'a Deferral,
    key: KeyId,
    last: Buffered,
    levels: Vec<Level<'a>>,
    /// For runs with this future, the places from which nothing completes.
    barren: HashMap<Future, std::ops::Range<Place>>,
}

/// The first entry at or after `place`.
fn next_in(queue: Option<&Queue>, place: Place) -> Option<Buffered> {
    queue?.get(queue?.partition_point(|entry| entry.place < place)).copied()
}

impl<'a> Turn<'a> {
    pub fn search(&mut self, deferral: &'a Deferral, key: KeyId, last: Buffered) {
        let mut search = self.begin_search(deferral, key, last);
        // A `where` can turn down any number of combinations, so that work has the limit of live state.
        let mut refusals_left = self.limit;
        while let Some(level) = search.levels.last() {
            let Some(entry) = self.next_entry(key, level, search.levels.len() == 1) else {
                self.retreat(&mut search);
                continue;
            };
            let runs = self.take_buffered(&mut search, entry);
            if entry.place < last.place {
                search.levels.push(self.level(key, entry, runs));
                continue;
            }
            let first = search.levels.get(1).map_or(entry, |level| level.after);
            let (complete, reported) = self.complete(&search, first, &runs);
            self.release_all(runs);
            search.levels.last_mut().into_iter().for_each(|level| level.fruitful |= complete);
            if complete && !reported {
                refusals_left = refusals_left.saturating_sub(1);
                self.count_dropped(u64::from(refusals_left == 0));
            }
            let levels_to_keep = match self.rule.report {
                _ if refusals_left == 0 => 0,
                Report::Disjoint | Report::Serial if reported => 0,
                Report::Each if reported => 1,
                _ => search.levels.len(),
            };
            for level in search.levels.drain(levels_to_keep..) {
                self.release_all(level.runs);
            }
        }
    }

    fn begin_search(&mut self, deferral: &'a Deferral, key: KeyId, last: Buffered) -> Search<'a> {
        let (automaton, mut runs) = (self.automaton, SmallVec::new());
        self.arrive(&automaton.start, Registers::from_elem(0, automaton.registers), Trail::default(), &mut runs);
        let mut root = self.level(key, Buffered { place: 0, event: NONE, fits: 0 }, runs);
        root.openings.iter_mut().for_each(|opening| opening.to = Place::MAX);
        Search { deferral, key, last, levels: vec![root], barren: HashMap::default() }
    }

    /// Tells the observer how far an attempt can get by taking each event that brings it further.
    /// Gives the veto that then cancelled it, if one did.
    #[cold]
    pub fn note_furthest(&mut self, key: KeyId, start: Buffered) -> Option<Cause> {
        let (deferral, automaton) = (self.machine.plan.deferral.as_ref()?, self.automaton);
        let mut search = self.begin_search(deferral, key, Buffered { place: Place::MAX, ..start });
        let (mut next, mut passed) = (Some(start), HashSet::default());
        while let Some(entry) = next {
            let runs = self.take_buffered(&mut search, entry);
            runs.iter().for_each(|run| self.note_reached(Owner { key, attempt: start.event }, &run.trail));
            let waits = |run: &&Progress| automaton.waiting(run.stance.state, run.stance.ways).next().is_some();
            let further = runs.iter().filter(waits).filter(|run| passed.insert(self.future(run))).count() > 0;
            search.levels.push(self.level(key, entry, runs));
            if !further {
                self.retreat(&mut search);
            }
            next = search.levels[1..].last().and_then(|level| self.next_entry(key, level, false));
        }
        let openings = search.levels[1..].last().map_or(&[][..], |level| &level.openings);
        let closed_at = openings.iter().map(|opening| opening.to).max().filter(|&place| place != Place::MAX);
        search.levels.into_iter().for_each(|level| self.release_all(level.runs));
        let queues = &self.live.buffers.by_key[key as usize].by_atom;
        let closed_by =
            |&atom: &usize| next_in(queues.get(atom), closed_at.unwrap_or(0)).map(|entry| entry.place) == closed_at;
        closed_at.and(atoms(deferral.vetoes).find(closed_by)).map(|atom| Cause::Cancelled(atom as AtomId))
    }

    /// Whether vetoes have closed every way on for an attempt, whichever events it takes.
    #[cold]
    pub fn is_cancelled(&mut self, deferral: &'a Deferral, key: KeyId, start: Buffered) -> bool {
        let mut search = self.begin_search(deferral, key, Buffered { place: Place::MAX, ..start });
        let runs = self.take_buffered(&mut search, start);
        search.levels.push(self.level(key, start, runs));
        let is_closed = |level: &&Level<'_>| level.openings.iter().all(|opening| opening.to != Place::MAX);
        while let Some(level) = search.levels[1..].last().filter(is_closed) {
            match self.next_entry(key, level, false) {
                Some(entry) => {
                    let runs = self.take_buffered(&mut search, entry);
                    search.levels.push(self.level(key, entry, runs));
                }
                None => self.retreat(&mut search),
            }
        }
        let is_cancelled = search.levels.len() == 1;
        search.levels.into_iter().for_each(|level| self.release_all(level.runs));
        is_cancelled
    }

    fn release_all(&mut self, runs: SmallVec<[Progress; 1]>) {
        runs.into_iter().for_each(|run| self.live.trails.release(run.trail));
    }

    /// The place of the first event after `place` that fits one of the atoms.
    fn next_veto(&self, key: KeyId, vetoes: impl Iterator<Item = usize>, place: Place) -> Place {
        let queues = &self.live.buffers.by_key[key as usize].by_atom;
        vetoes.filter_map(|atom| Some(next_in(queues.get(atom), place + 1)?.place)).min().unwrap_or(Place::MAX)
    }

    fn level(&self, key: KeyId, after: Buffered, runs: SmallVec<[Progress; 1]>) -> Level<'a> {
        let mut openings = SmallVec::new();
        for (index, run) in runs.iter().enumerate() {
            for (_, way, position) in self.automaton.waiting(run.stance.state, run.stance.ways) {
                let to = self.next_veto(key, position.idle.vetoes.iter().map(|&atom| atom as usize), after.place);
                openings.extend(position.edges.iter().map(|edge| Opening {
                    run: index,
                    way,
                    edge,
                    from: after.place + 1,
                    to,
                }));
            }
        }
        Level { after, runs, openings, fruitful: false }
    }

    fn next_entry(&self, key: KeyId, level: &Level<'_>, at_start: bool) -> Option<Buffered> {
        let buffer = &self.live.buffers.by_key[key as usize];
        let next = |opening: &Opening<'_>| {
            let queue =
                if at_start { Some(&buffer.starts) } else { buffer.by_atom.get(opening.edge.takes[0] as usize) };
            next_in(queue, opening.from).filter(|entry| entry.place <= opening.to)
        };
        level.openings.iter().filter_map(next).min_by_key(|entry| entry.place)
    }

    /// The runs that come of the deepest level's taking `entry`.
    fn take_buffered(&mut self, search: &mut Search<'a>, entry: Buffered) -> SmallVec<[Progress; 1]> {
        let mut runs = SmallVec::new();
        let Some(level) = search.levels.last_mut() else { return runs };
        for opening in level.openings.iter_mut().filter(|opening| opening.from <= entry.place) {
            opening.from = entry.place + 1;
            if !opening.is_followed_by(entry) {
                continue;
            }
            let source = &level.runs[opening.run];
            let mut registers = source.registers.clone();
            opening.way.write(&mut registers, 0);
            let mut trail = self.live.trails.copy(&source.trail);
            for &atom in &opening.edge.takes {
                let label = self.rule.atoms[atom as usize].label.unwrap_or(NONE);
                trail = self.live.trails.append(trail, Piece::One(Take { event: entry.event, atom }, label));
            }
            self.arrive(&opening.edge.arrival, registers, trail, &mut runs);
        }
        if entry.place < search.last.place {
            let is_barren =
                |run: &Progress| search.barren.get(&self.future(run)).is_some_and(|at| at.contains(&entry.place));
            let barren: SmallVec<[bool; 4]> = runs.iter().map(is_barren).collect();
            for index in (0..runs.len()).rev().filter(|&index| barren[index]) {
                self.live.trails.release(runs.swap_remove(index).trail);
            }
        }
        if runs.len() > 1 && self.rule.conditions.is_empty() {
            runs.sort_by_cached_key(|run| (self.future(run), self.live.trails.rank(&run.trail)));
            for index in (1..runs.len()).rev() {
                if self.future(&runs[index]) == self.future(&runs[index - 1]) {
                    self.live.trails.release(runs.remove(index).trail);
                }
            }
        }
        runs
    }

    /// Adds a run for each target. `where` guards are left for [`Self::complete`].
    fn arrive(&mut self, arrival: &Arrival, registers: Registers, trail: Trail, runs: &mut SmallVec<[Progress; 1]>) {
        for target in &arrival.targets {
            let mut ways = 0;
            for (index, way) in self.automaton.state(target.state).ways.iter().enumerate() {
                ways |= Ways::from(way.guards.iter().all(|guard| guard.allows_count(&registers))) << index;
            }
            let (stance, trail) = (Stance { state: target.state, ways, riding: 0 }, self.live.trails.copy(&trail));
            runs.push(Progress { stance, arrived: 0, registers: registers.clone(), trail });
        }
        self.live.trails.release(trail);
    }

    fn future(&self, run: &Progress) -> Future {
        let live = &self.automaton.state(run.stance.state).live_registers;
        (run.stance.state, run.stance.ways, live.iter().map(|&register| run.registers[register as usize]).collect())
    }

    /// Leaves the deepest level. If it led nowhere, the edges into it are shut until the next veto.
    fn retreat(&mut self, search: &mut Search<'a>) {
        let Some(level) = search.levels.pop() else { return };
        if let Some(parent) = search.levels.last_mut() {
            parent.fruitful |= level.fruitful;
            if !level.fruitful {
                let until = self.next_veto(search.key, atoms(search.deferral.vetoes), level.after.place);
                let until = until.min(search.last.place);
                search.barren.extend(level.runs.iter().map(|run| (self.future(run), level.after.place..until)));
                let tried = |opening: &&mut Opening<'_>| {
                    opening.from == level.after.place + 1 && opening.is_followed_by(level.after)
                };
                parent.openings.iter_mut().filter(tried).for_each(|opening| opening.from = until);
            }
        }
        self.release_all(level.runs);
    }

    /// Whether any of the runs is at the pattern's end, and whether one was then reported.
    fn complete(&mut self, search: &Search<'_>, first: Buffered, runs: &[Progress]) -> (bool, bool) {
        self.begin_moves();
        let owner = Owner { key: search.key, attempt: first.event };
        let automaton = self.automaton;
        let ends = |run: &Progress| run.stance.ways & automaton.state(run.stance.state).accepting;
        let mut matches: SmallVec<[&Trail; 1]> = SmallVec::new();
        for run in runs {
            let ways = &automaton.state(run.stance.state).ways;
            let mut ending = members(ends(run));
            if ending.any(|way| self.passes(&ways[way].guards, &run.registers, &run.trail, owner)) {
                matches.push(&run.trail);
            }
        }
        if matches.len() > 1 {
            matches.sort_by_cached_key(|trail| self.live.trails.rank(trail));
        }
        if let Some(trail) = matches.first() {
            self.announce(owner, trail);
            self.end_buffered(search, first, trail);
        }
        (runs.iter().any(|run| ends(run) != 0), !matches.is_empty())
    }

    fn end_buffered(&mut self, search: &Search<'_>, first: Buffered, trail: &Trail) {
        let (key, held) = (search.key, &self.live.trails.held);
        let ended: Vec<Place> = match self.rule.report {
            Report::All => return,
            Report::Each => vec![first.place],
            Report::Disjoint => self.live.trails.takes(trail).map(|take| held.events[take.event].place).collect(),
            Report::Serial => {
                self.live.buffers.by_key[key as usize].starts.iter().rev().map(|start| start.place).collect()
            }
        };
        for &place in ended.iter().rev() {
            let was_waiting = self.end_buffered_attempt(key, place, Cause::Detection);
            self.own.tally.ended_by_detection += u64::from(was_waiting && place != first.place);
        }
        if self.rule.report == Report::Disjoint {
            let Store { buffers, trails, .. } = &mut *self.live;
            for (atom, &place) in
                atoms(search.deferral.continuing).flat_map(|atom| ended.iter().rev().map(move |place| (atom, place)))
            {
                let entry = buffers.by_key[key as usize].by_atom.get_mut(atom).and_then(|queue| remove(queue, place));
                entry.into_iter().for_each(|entry| trails.held.release(entry.event));
            }
        }
    }
}

impl Opening<'_> {
    fn is_followed_by(&self, entry: Buffered) -> bool {
        let fits = |atom: &AtomId| entry.fits >> atom & 1 == 1;
        entry.place <= self.to && self.edge.takes.iter().all(fits) && !self.edge.idle.vetoes.iter().any(fits)
    }
}
