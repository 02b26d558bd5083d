//! Explores a pattern's terms until no new one turns up, and numbers them as positions and states.

use foldhash::HashMap;

use super::budget::{Budget, TooLarge};
use super::derivation::{Derivation, Effects, Successor};
use super::stored_name::stored_name;
use super::term::{Frame, Term};
use super::{
    Arm, Arrival, Automaton, Branch, BranchSet, Edge, Guard, Idle, Leaf, LeafSet, PatternLayout, Position, Register,
    State, StateId, Target, Watch, Write, set_bits,
};

/// A step with more than `max_branches` successors leads to several states.
pub fn build(layout: &PatternLayout, max_branches: usize, budget: &mut Budget) -> Result<Automaton, TooLarge> {
    let mut builder = Builder { layout, max_branches, budget, found: Found::default() };
    let successors = builder.derivation(0, true).enter(layout.root(), Effects::default())?;
    let start = builder.arrival(successors, 0)?;
    let mut positions = Vec::new();
    // Building a position can find more terms.
    while let Some((term, choice_count)) = builder.found.terms.get(positions.len()).cloned() {
        positions.push(builder.position(&term, choice_count)?);
    }
    let mut states = builder.found.states;
    for state in &mut states {
        state.watches = watches(state, &positions);
    }
    let has_choices = states.iter().flat_map(|state| &state.branches).any(|branch| !branch.choices.is_empty());
    let has_split_states = positions.iter().flat_map(|at| &at.edges).any(|edge| edge.arrival.targets.len() > 1);
    let first_branches = start.targets.iter().flat_map(|target| &states[target.state].branches);
    let first_edges = first_branches.filter_map(|branch| branch.position).flat_map(|id| &positions[id as usize].edges);
    let mut opening: Vec<_> = first_edges.flat_map(|edge| edge.takes.iter().copied()).collect();
    opening.sort_unstable();
    opening.dedup();
    Ok(Automaton { start, opening, states, positions, registers: layout.registers, has_choices, has_split_states })
}

struct Builder<'a> {
    layout: &'a PatternLayout,
    max_branches: usize,
    budget: &'a mut Budget,
    found: Found,
}

#[derive(Default)]
struct Found {
    /// Each position's term, and how many choices it is in.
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

/// A position with just what the term waits for and the registers that it reads.
fn unlinked_position(term: &Term) -> Position {
    fn visit(term: &Term, floor: Option<Register>, position: &mut Position) {
        match *term {
            Term::Done(_) => {}
            Term::Awaiting(atom) => position.leaves.push(Leaf::Atom { atom, floor }),
            Term::Timer(clock) => {
                position.registers.push(clock.register);
                position.leaves.push(Leaf::Timer(clock));
            }
            Term::Sides(ref sides) => {
                for side in sides {
                    visit(side, floor, position);
                }
            }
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
    fn derivation(&mut self, choice_count: u32, at_start: bool) -> Derivation<'_> {
        Derivation {
            layout: self.layout,
            budget: self.budget,
            at_start,
            next_choice: choice_count,
            wins: Vec::new(),
            idle: Idle::default(),
        }
    }

    fn position(&mut self, term: &Term, choice_count: u32) -> Result<Position, TooLarge> {
        let mut position = Position { stored_name: stored_name(term), ..unlinked_position(term) };
        // A step of no leaves finds what holds while nothing moves.
        let mut resting = self.derivation(choice_count, false);
        resting.step(term, &mut 0)?;
        position.idle = resting.idle;
        for leaves in self.simultaneous(&position.leaves)? {
            let mut derivation = self.derivation(choice_count, false);
            let mut unvisited = leaves;
            let successors = derivation.step(term, &mut unvisited)?.unwrap_or_default();
            let Derivation { wins, idle, .. } = derivation;
            let takes = set_bits(leaves).filter_map(|index| position.leaves[index].atom()).collect();
            let arrival = self.arrival(successors, choice_count)?;
            position.edges.push(Edge { leaves, takes, idle, wins: simplify_wins(wins), arrival });
        }
        Ok(position)
    }

    /// The sets of leaves that can step together: timers, or atoms that one event's type allows.
    fn simultaneous(&mut self, leaves: &[Leaf]) -> Result<Vec<LeafSet>, TooLarge> {
        if leaves.len() >= LeafSet::BITS as usize {
            return Err(TooLarge);
        }
        let mut timers: LeafSet = 0;
        let mut any_type: LeafSet = 0;
        let mut by_type: HashMap<u32, LeafSet> = HashMap::default();
        for (index, leaf) in leaves.iter().enumerate() {
            let bit = 1 << index;
            match *leaf {
                Leaf::Timer(_) => timers |= bit,
                Leaf::Atom { atom, .. } => match self.layout.atom_types[atom] {
                    Some(kind) => *by_type.entry(kind).or_default() |= bit,
                    None => any_type |= bit,
                },
            }
        }
        let mut sets = Vec::new();
        for group in by_type.into_values().map(|group| group | any_type).chain([any_type, timers]) {
            self.budget.spend(leaves.len() << group.count_ones())?;
            // Counts down through every subset of the group but the empty one.
            let mut subset = group;
            while subset != 0 {
                sets.push(subset);
                subset = (subset - 1) & group;
            }
        }
        sets.sort_unstable();
        sets.dedup();
        Ok(sets)
    }

    /// Makes states of the successors of one step. The choices numbered below `inherited` were open before that step.
    fn arrival(&mut self, successors: Vec<Successor>, inherited: u32) -> Result<Arrival, TooLarge> {
        let mut choices = Numbering::default();
        let mut targets = Vec::new();
        let mut successors = successors.into_iter().peekable();
        while successors.peek().is_some() {
            let mut state =
                State { branches: Vec::new(), accepting: 0, watches: Vec::new(), live_registers: Vec::new() };
            let mut ties: Vec<(Arm, BranchSet)> = Vec::new();
            for (term, effects) in successors.by_ref().take(self.max_branches) {
                self.budget.spend(4 + term.size() + effects.guards.len())?;
                let bit = 1 << state.branches.len();
                for &arm in &effects.finished {
                    match ties.iter_mut().find(|(tied, _)| *tied == arm) {
                        Some((_, branches)) => *branches |= bit,
                        None => ties.push((arm, bit)),
                    }
                }
                let branch = self.branch(term, effects, &mut choices, &mut state.live_registers);
                if branch.position.is_none() {
                    state.accepting |= bit;
                }
                state.branches.push(branch);
            }
            state.live_registers.sort_unstable();
            state.live_registers.dedup();
            let Found { states, state_ids, .. } = &mut self.found;
            let state = *state_ids.entry(state).or_insert_with_key(|state| {
                states.push(state.clone());
                StateId::from_index(states.len() - 1)
            });
            targets.push(Target { state, ties });
        }
        let continued = |&choice: &u32| if choice < inherited { Some(choice) } else { None };
        Ok(Arrival { targets, choices: choices.originals.iter().map(continued).collect() })
    }

    /// Makes a branch of one successor, and adds to `live` the registers whose old values it reads.
    fn branch(
        &mut self,
        mut term: Term,
        effects: Effects,
        choices: &mut Numbering,
        live: &mut Vec<Register>,
    ) -> Branch {
        let Effects { guards, mut writes, .. } = effects;
        if let Term::Done(_) = term {
            return Branch { guards, writes: Vec::new(), position: None, choices: Vec::new() };
        }
        let read = unlinked_position(&term).registers;
        writes.retain(|(register, _)| read.contains(register));
        let replaced =
            |register| writes.iter().any(|&(written, write)| written == register && write != Write::Increment);
        live.extend(read.iter().filter(|&&register| !replaced(register)));
        live.extend(
            writes.iter().filter_map(|&(_, write)| if let Write::Copy(source) = write { Some(source) } else { None }),
        );

        // Terms that differ only in the numbers of their choices are one position.
        let mut own = Numbering::default();
        term.renumber_choices(&mut |choice| own.number(choice));
        let Found { terms, position_ids, .. } = &mut self.found;
        let position = *position_ids.entry(term).or_insert_with_key(|term| {
            terms.push((term.clone(), own.originals.len() as u32));
            terms.len() as u32 - 1
        });
        let choices = own.originals.iter().map(|&choice| choices.number(choice)).collect();
        Branch { guards, writes, position: Some(position), choices }
    }
}

/// Drops each win whose guards begin with all those of a shorter or equal win of the same arm.
fn simplify_wins(mut wins: Vec<(Vec<Guard>, Arm)>) -> Vec<(Vec<Guard>, Arm)> {
    wins.sort_by_key(|(guards, arm)| (arm.choice, arm.arm, guards.len()));
    wins.dedup_by(|(guards, arm), (kept, kept_arm)| arm == kept_arm && guards.starts_with(kept));
    wins
}

fn watches(state: &State, positions: &[Position]) -> Vec<Watch> {
    let mut watches: Vec<Watch> = Vec::new();
    for (index, branch) in state.branches.iter().enumerate() {
        let Some(position) = branch.position.map(|id| &positions[id as usize]) else { continue };
        let awaited = position.leaves.iter().filter_map(|leaf| match *leaf {
            Leaf::Atom { atom, floor } => Some((atom, floor.is_some())),
            Leaf::Timer(_) => None,
        });
        let vetoes = position.idle.vetoes.iter().map(|&atom| (atom, false));
        watches.extend(awaited.chain(vetoes).map(|(atom, follows_semicolon)| Watch {
            atom,
            branches: 1 << index,
            follows_semicolon,
        }));
    }
    watches.sort_by_key(|watch| watch.atom);
    watches.dedup_by(|watch, kept| {
        let same = watch.atom == kept.atom;
        if same {
            kept.branches |= watch.branches;
            kept.follows_semicolon |= watch.follows_semicolon;
        }
        same
    });
    watches
}
