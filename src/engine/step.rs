//! Runs the automaton: works out every move that an event or an instant offers a run.

use std::cell::RefCell;

use super::detector::Turn;
use super::held::AttemptId;
use super::keys::KeyId;
use super::observe::{Cause, Note};
use super::races::{Claim, Win};
use super::runs::{Progress, Registers, RunId, Stance};
use super::scope::RunScope;
use super::slab::NONE;
use super::trails::{Piece, Take, Trail};
use crate::compile::automaton::{Arrival, Edge, Guard, Lane, Leaf, Leaves, Position, StateId, Way, Ways};
use crate::compile::plan::LoopId;
use crate::compile::rule::{AtomId, ConditionId, Select};

/// What a meter is charged for looking at a run, and for moving one along an edge.
const STEPS_TO_VISIT: usize = 4;
const STEPS_TO_FOLLOW: usize = 10;

/// The moves of one attempt, held back until its races are settled.
#[derive(Debug, Default)]
pub struct Moves {
    pub sources: Vec<Source>,
    pub successors: Vec<Progress>,
    pub wins: Vec<Win>,
    pub claims: Vec<Claim>,
    /// Each `where` that was tested, how it came out, and the loop that the trail then ended in, if any.
    pub answers: RefCell<Vec<(ConditionId, bool, Option<LoopId>)>>,
    /// Races with higher ids were opened by these moves.
    pub races_before: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// `NONE` for the start of an attempt.
    pub run: RunId,
    /// The ways on which it goes on waiting.
    pub idle: Ways,
    /// Its successors end here, and begin where those of the source before it end.
    pub successors_end: usize,
}

/// Whose run is moving.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub key: KeyId,
    pub attempt: AttemptId,
}

impl<'a> Turn<'a> {
    /// Applies the event or the instant to a run, and to the others of its attempt if they can
    /// affect each other. Says whether the run just went round its loop.
    #[inline]
    pub fn visit(&mut self, id: RunId) -> bool {
        let run = &self.live.runs.records[id];
        if run.seen == self.scratch.turn || run.progress.stance.ways == 0 || !self.live.trails.spend(STEPS_TO_VISIT) {
            return false;
        }
        let (owner, stance) = (Owner { key: run.key, attempt: run.attempt }, run.progress.stance);
        let alone = (run.in_attempt.before, run.in_attempt.after) == (NONE, NONE);
        if let Some(direct) = self.direct(stance.state, stance.ways).filter(|_| alone) {
            self.catch_up(id);
            self.live.runs.records[id].seen = self.scratch.turn;
            return self.visit_directly(id, &direct, owner);
        }
        self.visit_generally(id, owner)
    }

    fn visit_generally(&mut self, id: RunId, owner: Owner) -> bool {
        let stance = self.live.runs.records[id].progress.stance;
        let together = self.automaton.has_races || self.machine.plan.ambiguous;
        let mut next = if together { self.live.trails.held.events[owner.attempt].runs } else { id };
        let mut changed = false;
        self.begin_moves();
        while next != NONE {
            self.catch_up(next);
            let run = &mut self.live.runs.records[next];
            run.seen = self.scratch.turn;
            let (progress, after) = (std::mem::take(&mut run.progress), run.in_attempt.after);
            let idle = self.offer(&progress, owner);
            changed |= idle != progress.stance.ways;
            self.live.runs.records[next].progress = progress;
            let moves = &mut self.scratch.moves;
            moves.sources.push(Source { run: next, idle, successors_end: moves.successors.len() });
            next = if together { after } else { NONE };
        }
        let moves = &mut self.scratch.moves;
        if !changed && moves.successors.is_empty() && moves.wins.is_empty() {
            moves.sources.clear();
            return false;
        }
        let matches = self.scratch.matches.len();
        let replaced = self.commit(owner);
        replaced && matches == self.scratch.matches.len() && self.live.runs.records[id].progress.stance == stance
    }

    /// Offers the event to a new attempt.
    #[inline]
    pub fn start(&mut self, key: KeyId) {
        let Some(event) = self.event else { return };
        let owner = Owner { key, attempt: self.hold(event) };
        if !self.start_directly(owner) {
            self.start_generally(owner);
        }
    }

    fn start_generally(&mut self, owner: Owner) {
        let start = &self.automaton.start;
        let registers = self.registers_on(start, Registers::from_elem(0, self.automaton.registers), |_| 0);
        let mut progress = Progress { arrived: self.now, registers, ..Progress::default() };
        self.begin_moves();
        for target in &start.targets {
            progress.stance = self.stance_in(target.state, &progress.registers, &progress.trail, owner);
            self.offer(&progress, owner);
        }
        let moves = &mut self.scratch.moves;
        moves.sources.push(Source { run: NONE, idle: 0, successors_end: moves.successors.len() });
        self.commit(owner);
    }

    #[inline]
    pub fn begin_moves(&mut self) {
        self.scratch.moves.answers.get_mut().clear();
        self.scratch.moves.races_before = self.live.last_race;
    }

    pub fn wake(&mut self, run: RunId) {
        self.scratch.touched_keys.push(self.live.runs.records[run].key);
        self.visit(run);
        // A run that the meter kept from moving would be woken again at once, for ever.
        if self.live.trails.spend(0) {
            self.set_alarm(run);
        }
    }

    /// Follows every edge that is open to the run, and gives the ways on which it may also stay.
    #[inline]
    fn offer(&mut self, run: &Progress, owner: Owner) -> Ways {
        let select = self.rule.select;
        let mut idle = 0;
        for (bit, way, position) in self.automaton.waiting(run.stance.state, run.stance.ways) {
            let fitting = self.fitting(run, way, position);
            let may_pass = select == Select::Any && self.event.is_some();
            if fitting != 0 && may_pass {
                for edge in position.edges.iter().filter(|edge| edge.leaves & !fitting == 0) {
                    self.follow(run, way, edge, owner);
                }
            } else if let Some(edge) = position.edge(fitting) {
                self.follow(run, way, edge, owner);
                continue;
            }
            match self.cause_to_close(run, way, position) {
                Some(cause) => self.note_closed(owner, cause),
                None => idle |= bit,
            }
        }
        idle
    }

    /// Why a way that has not moved cannot go on waiting.
    #[inline]
    pub fn cause_to_close(&self, run: &Progress, way: &Way, position: &Position) -> Option<Cause> {
        if self.event.is_none() {
            let over = position.deadlines.iter().find(|clock| run.due(way, clock) <= self.now);
            return over.map(|clock| Cause::WindowOver(clock.duration));
        }
        let cancelled = self.veto(&position.idle.vetoes, &run.trail).map(Cause::Cancelled);
        cancelled.or((self.rule.select == Select::Strict).then_some(Cause::Interrupted))
    }

    #[inline]
    pub fn fitting(&self, run: &Progress, way: &Way, position: &Position) -> Leaves {
        let mut fitting = 0;
        for (index, leaf) in position.leaves.iter().enumerate() {
            let fits = match (*leaf, self.event) {
                (Leaf::Atom { atom, floor }, Some(event)) if self.may_fit(atom) => {
                    let floor = floor.map(|floor| way.time(floor, &run.registers, run.arrived));
                    let overlapped = floor.filter(|&floor| event.header.began <= floor);
                    overlapped.inspect(|&floor| self.note(self.key_text, || Note::Overlaps { atom, floor })).is_none()
                        && self.fits_run(atom, &run.trail)
                }
                (Leaf::Timer(clock), None) => run.due(way, &clock) == self.now,
                _ => false,
            };
            fitting |= Leaves::from(fits) << index;
        }
        fitting
    }

    /// The tests of an atom that read the run's earlier events.
    #[inline]
    pub fn fits_run(&self, atom: AtomId, trail: &Trail) -> bool {
        self.machine.plan.atoms[atom as usize].split.as_ref().is_none_or(|split| {
            let tested = self.event.map(|event| (event, self.machine.plan.atoms[atom as usize].label));
            let scope = RunScope { tested, ..self.scope(trail) };
            let fits = split.personal.iter().all(|part| part.holds(&scope));
            if !fits {
                self.note(self.key_text, || Note::Unfit { atom, scope: &scope });
            }
            fits
        })
    }

    #[inline]
    fn veto(&self, vetoes: &[AtomId], trail: &Trail) -> Option<AtomId> {
        vetoes.iter().copied().find(|&atom| self.may_fit(atom) && self.fits_run(atom, trail))
    }

    #[inline]
    pub fn scope<'s>(&'s self, trail: &'s Trail) -> RunScope<'s> {
        RunScope { rule: self.rule, plan: &self.machine.plan, trails: &self.live.trails, trail, tested: None }
    }

    fn follow(&mut self, run: &Progress, way: &Way, edge: &Edge, owner: Owner) {
        if !self.live.trails.spend(STEPS_TO_FOLLOW) {
            return;
        }
        if let Some(atom) = self.veto(&edge.idle.vetoes, &run.trail) {
            return self.note_closed(owner, Cause::Cancelled(atom));
        }
        self.note_about(owner, |attempt| match self.automaton.timer_on(way, edge) {
            Some(clock) => Note::Rang { attempt, duration: clock.duration },
            None => Note::Took { attempt, atoms: &edge.takes },
        });
        let (own, races) = run.registers.split_at(self.automaton.registers);
        let race = |index: u32| races[way.races[index as usize] as usize];
        let mut registers = Registers::from_slice(own);
        way.write(&mut registers, run.arrived);
        let mut registers = self.registers_on(&edge.arrival, registers, race);

        let mut trail = self.live.trails.copy(&run.trail);
        if let Some(event) = self.event {
            let event = self.hold(event);
            trail = edge.takes.iter().fold(trail, |trail, &atom| self.take(trail, Take { event, atom }, owner));
        }
        for (guards, Lane { race: index, lane }) in &edge.wins {
            if race(*index) != 0 && self.passes(guards, &registers, &trail, owner) {
                self.scratch.moves.wins.push(Win { race: race(*index), lane: *lane });
            }
        }
        let mut trail = Some(trail);
        for (index, target) in edge.arrival.targets.iter().enumerate() {
            let Some(whole) = &trail else { break };
            let stance = self.stance_in(target.state, &registers, whole, owner);
            if stance.ways == 0 {
                self.note_reached(owner, whole);
                continue;
            }
            let (trail, registers) = match trail.take_if(|_| index + 1 == edge.arrival.targets.len()) {
                Some(trail) => (trail, std::mem::take(&mut registers)),
                None => {
                    (trail.as_ref().map(|trail| self.live.trails.copy(trail)).unwrap_or_default(), registers.clone())
                }
            };
            let Moves { successors, claims, .. } = &mut self.scratch.moves;
            let claim = |lane: Lane, ways, tie| Claim {
                successor: successors.len(),
                race: race(lane.race),
                lane: lane.lane,
                ways,
                tie,
            };
            claims.extend(edge.idle.lanes.iter().map(|&lane| claim(lane, Ways::MAX, false)));
            claims.extend(target.ties.iter().map(|&(lane, ways)| claim(lane, ways, true)));
            successors.push(Progress { stance, arrived: self.now, registers, trail });
        }
        if let Some(unused) = trail {
            self.live.trails.release(unused);
        }
    }

    /// Adds the ids of the arrival's races to a run's counts and times.
    #[inline]
    fn registers_on(&mut self, arrival: &Arrival, mut registers: Registers, race: impl Fn(u32) -> i64) -> Registers {
        for inherited in &arrival.races {
            self.live.last_race += 1;
            registers.push(inherited.map_or(self.live.last_race, &race));
        }
        registers
    }

    /// The stance of a run that comes to `state`: the ways whose guards it passes.
    #[inline]
    pub fn stance_in(&self, state: StateId, registers: &[i64], trail: &Trail, owner: Owner) -> Stance {
        let mut ways = 0;
        for (index, way) in self.automaton.state(state).ways.iter().enumerate() {
            ways |= Ways::from(self.passes(&way.guards, registers, trail, owner)) << index;
        }
        Stance { state, ways, riding: 0 }
    }

    #[inline]
    pub fn passes(&self, guards: &[Guard], registers: &[i64], trail: &Trail, owner: Owner) -> bool {
        guards.iter().all(|guard| {
            let Guard::Where(condition) = *guard else { return guard.allows_count(registers) };
            let scope = self.scope(trail);
            let answer = scope.satisfies(condition);
            if !answer {
                self.note_about(owner, |attempt| Note::Unmet {
                    attempt,
                    condition,
                    events: self.live.trails.length(trail),
                    scope: &scope,
                });
            }
            let in_loop = match trail.last {
                Piece::Stretch(stretch) if stretch.whole => Some(stretch.tape),
                _ => None,
            };
            self.scratch.moves.answers.borrow_mut().push((condition, answer, in_loop));
            answer
        })
    }
}
