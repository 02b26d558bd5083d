//! Explores a pattern's terms until no new one turns up, and numbers them as positions and states.

use foldhash::HashMap;

use super::outline::outline;
use super::term::{Branch, Derivation, Frame, Route, Term};
use super::{
    Arrival, Automaton, Edge, Guard, Idle, Lane, Layout, Leaf, Leaves, Position, Register, State, StateId, Target,
    Watch, Way, Ways, Write, members,
};

/// The automaton would take more work to build than one rule may have.
#[derive(Debug)]
pub struct TooLarge;

/// Builds within `budget`, which is counted in parts of terms. A state gets at most `width` ways.
pub fn build(layout: &Layout, width: usize, budget: &mut usize) -> Result<Automaton, TooLarge> {
    let mut builder = Builder { layout, width, budget, found: Found::default() };
    let mut derivation = builder.derivation(0, true);
    let branches = derivation.enter(layout.root(), Route::default())?;
    let start = builder.arrive(branches, 0)?;
    let mut positions = Vec::new();
    while let Some((term, races)) = builder.found.terms.get(positions.len()).cloned() {
        positions.push(builder.position(&term, races)?);
    }
    let mut states = builder.found.states;
    states.iter_mut().for_each(|state| state.watches = watches(state, &positions));
    let has_races = states.iter().flat_map(|state| &state.ways).any(|way| !way.races.is_empty());
    let has_split_states = positions.iter().flat_map(|at| &at.edges).any(|edge| edge.arrival.targets.len() > 1);
    let first_ways = start.targets.iter().flat_map(|target| &states[target.state as usize].ways);
    let first_edges = first_ways.filter_map(|way| way.position).flat_map(|id| &positions[id as usize].edges);
    let mut opening: Vec<_> = first_edges.flat_map(|edge| edge.takes.iter().copied()).collect();
    opening.sort_unstable();
    opening.dedup();
    Ok(Automaton {
        start,
        opening,
        states,
        positions,
        registers: layout.registers as usize,
        has_races,
        has_split_states,
    })
}

struct Builder<'a> {
    layout: &'a Layout,
    width: usize,
    budget: &'a mut usize,
    found: Found,
}

#[derive(Default)]
struct Found {
    /// Each position's term, and how many races it is in.
    terms: Vec<(Term, u32)>,
    position_ids: HashMap<Term, u32>,
    states: Vec<State>,
    state_ids: HashMap<State, StateId>,
}

/// Numbers things in the order in which they are first seen.
#[derive(Default)]
struct Numbering {
    originals: Vec<u32>,
    numbers: HashMap<u32, u32>,
}

impl Numbering {
    fn number(&mut self, original: u32) -> u32 {
        *self.numbers.entry(original).or_insert_with(|| {
            self.originals.push(original);
            self.originals.len() as u32 - 1
        })
    }
}

/// What a term waits for, and the registers that it reads.
fn survey(term: &Term) -> Position {
    fn visit(term: &Term, floor: Option<Register>, position: &mut Position) {
        match *term {
            Term::Done(_) => {}
            Term::Awaiting(atom) => position.leaves.push(Leaf::Atom { atom, floor }),
            Term::Timer(clock) => {
                position.registers.push(clock.register);
                position.leaves.push(Leaf::Timer(clock));
            }
            Term::Sides(ref sides) => sides.iter().for_each(|side| visit(side, floor, position)),
            Term::Inside(Frame::Floor(register), ref inner) => {
                position.registers.push(register);
                visit(inner, Some(register), position);
            }
            Term::Inside(ref frame, ref inner) => {
                if let Frame::Deadline(clock) = *frame {
                    position.registers.push(clock.register);
                    position.deadlines.push(clock);
                }
                position.registers.extend(frame.counter());
                visit(inner, floor, position);
            }
        }
    }
    let mut position = Position::default();
    visit(term, None, &mut position);
    position
}

impl Builder<'_> {
    fn derivation(&mut self, races: u32, at_start: bool) -> Derivation<'_> {
        let (layout, budget) = (self.layout, &mut *self.budget);
        Derivation { layout, budget, at_start, next_race: races, wins: Vec::new(), idle: Idle::default() }
    }

    fn spend(&mut self, work: usize) -> Result<(), TooLarge> {
        self.derivation(0, false).spend(work)
    }

    fn position(&mut self, term: &Term, races: u32) -> Result<Position, TooLarge> {
        let mut position = Position { outline: outline(term), ..survey(term) };
        let mut resting = self.derivation(races, false);
        resting.step(term, &mut 0)?;
        position.idle = resting.idle;
        for leaves in self.simultaneous(&position.leaves)? {
            let mut derivation = self.derivation(races, false);
            let branches = derivation.step(term, &mut { leaves })?.unwrap_or_default();
            let Derivation { wins, idle, .. } = derivation;
            let takes = members(leaves).filter_map(|index| match position.leaves[index] {
                Leaf::Atom { atom, .. } => Some(atom),
                Leaf::Timer(_) => None,
            });
            let (takes, arrival) = (takes.collect(), self.arrive(branches, races)?);
            position.edges.push(Edge { leaves, takes, idle, wins: simplest(wins), arrival });
        }
        Ok(position)
    }

    /// The sets of leaves that can step together: timers, or atoms that one event's type allows.
    fn simultaneous(&mut self, leaves: &[Leaf]) -> Result<Vec<Leaves>, TooLarge> {
        if leaves.len() >= Leaves::BITS as usize {
            return Err(TooLarge);
        }
        let (mut timers, mut any, mut typed) = (0, 0, HashMap::<u32, Leaves>::default());
        for (index, leaf) in leaves.iter().enumerate() {
            *match *leaf {
                Leaf::Timer(_) => &mut timers,
                Leaf::Atom { atom, .. } => match self.layout.atom_types[atom as usize] {
                    Some(kind) => typed.entry(kind).or_default(),
                    None => &mut any,
                },
            } |= 1 << index;
        }
        let mut sets = Vec::new();
        for group in typed.into_values().map(|group| group | any).chain([any, timers]) {
            self.spend(leaves.len() << group.count_ones())?;
            let subsets = std::iter::successors(Some(group), |subset| Some(subset.checked_sub(1)? & group));
            sets.extend(subsets.filter(|&subset| subset != 0));
        }
        sets.sort_unstable();
        sets.dedup();
        Ok(sets)
    }

    /// Makes states of the branches of one step, whose first `inherited` races are older than it.
    fn arrive(&mut self, branches: Vec<Branch>, inherited: u32) -> Result<Arrival, TooLarge> {
        let mut races = Numbering::default();
        let mut targets = Vec::new();
        let mut branches = branches.into_iter().peekable();
        while branches.peek().is_some() {
            let mut state = State { ways: Vec::new(), accepting: 0, watches: Vec::new(), live_registers: Vec::new() };
            let mut ties: Vec<(Lane, Ways)> = Vec::new();
            for (term, route) in branches.by_ref().take(self.width) {
                self.spend(4 + term.size() + route.guards.len())?;
                let bit = 1 << state.ways.len();
                for &lane in &route.finished {
                    match ties.iter_mut().find(|(tied, _)| *tied == lane) {
                        Some((_, ways)) => *ways |= bit,
                        None => ties.push((lane, bit)),
                    }
                }
                let way = self.way(term, route, &mut races, &mut state.live_registers);
                state.accepting |= if way.position.is_none() { bit } else { 0 };
                state.ways.push(way);
            }
            state.live_registers.sort_unstable();
            state.live_registers.dedup();
            let Found { states, state_ids, .. } = &mut self.found;
            let state = *state_ids.entry(state).or_insert_with_key(|state| {
                states.push(state.clone());
                states.len() as StateId - 1
            });
            targets.push(Target { state, ties });
        }
        Ok(Arrival { targets, races: races.originals.iter().map(|&race| (race < inherited).then_some(race)).collect() })
    }

    fn way(&mut self, mut term: Term, route: Route, races: &mut Numbering, live: &mut Vec<Register>) -> Way {
        let Route { guards, mut writes, .. } = route;
        if let Term::Done(_) = term {
            return Way { guards, writes: Vec::new(), position: None, races: Vec::new() };
        }
        let read = survey(&term).registers;
        writes.retain(|(register, _)| read.contains(register));
        let replaced = |register| writes.iter().any(|&write| write.0 == register && write.1 != Write::Increment);
        live.extend(read.iter().filter(|&&register| !replaced(register)));

        let mut own = Numbering::default();
        term.rename_races(&mut |race| own.number(race));
        let Found { terms, position_ids, .. } = &mut self.found;
        let position = *position_ids.entry(term).or_insert_with_key(|term| {
            terms.push((term.clone(), own.originals.len() as u32));
            terms.len() as u32 - 1
        });
        let races = own.originals.iter().map(|&race| races.number(race)).collect();
        Way { guards, writes, position: Some(position), races }
    }
}

/// Drops each win that repeats another, or that one with no guards makes needless.
fn simplest(mut wins: Vec<(Vec<Guard>, Lane)>) -> Vec<(Vec<Guard>, Lane)> {
    wins.sort_by_key(|(guards, lane)| (lane.race, lane.lane, guards.len()));
    wins.dedup_by(|(guards, lane), (kept, kept_lane)| lane == kept_lane && guards.starts_with(kept));
    wins
}

fn watches(state: &State, positions: &[Position]) -> Vec<Watch> {
    let mut watches: Vec<Watch> = Vec::new();
    for (index, way) in state.ways.iter().enumerate() {
        let Some(position) = way.position.map(|id| &positions[id as usize]) else { continue };
        let awaited = position.leaves.iter().filter_map(|leaf| match *leaf {
            Leaf::Atom { atom, floor } => Some((atom, floor.is_some())),
            Leaf::Timer(_) => None,
        });
        let vetoes = position.idle.vetoes.iter().map(|&atom| (atom, false));
        watches.extend(awaited.chain(vetoes).map(|(atom, floored)| Watch { atom, ways: 1 << index, floored }));
    }
    watches.sort_by_key(|watch| watch.atom);
    watches.dedup_by(|watch, kept| {
        let same = watch.atom == kept.atom;
        if same {
            kept.ways |= watch.ways;
            kept.floored |= watch.floored;
        }
        same
    });
    watches
}
